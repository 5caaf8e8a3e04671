#include <cstdio>

#include "fuzz/parsers.hpp"

// Runs a harness on the files named, without a fuzzer, and prints a 1 for each one accepted.
int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) std::putchar(starling::parse_file(argv[i]) ? '1' : '0');
}
