// Lets libFuzzer follow code that GCC has compiled, so that the sanitizers' build serves for
// fuzzing too. GCC calls a hook at each basic block, and libFuzzer reads counters in a section of
// this name.

#include <cstdint>

namespace {

constexpr std::uintptr_t counter_count = 1 << 16;
[[gnu::section("__libfuzzer_extra_counters")]] std::uint8_t counters[counter_count];

}  // namespace

// libFuzzer has a hook of this name that only aborts, so the linker sends the calls here.
extern "C" [[gnu::no_sanitize("address", "undefined")]] void __wrap___sanitizer_cov_trace_pc() {
  const auto place = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0)) -
                     reinterpret_cast<std::uintptr_t>(counters);
  ++counters[(place ^ (place >> 16)) % counter_count];
}
