#include "commands.hpp"

// SimGrid calls this once for each rank, with the marked words that `starling simulate` gave it.
int main(int argc, char** argv) {
  std::vector<char*> words(argv, argv + argc);
  for (char*& word : std::span(words).subspan(1)) ++word;
  return starling::run_commands(argc, words.data(), starling::computing_commands());
}
