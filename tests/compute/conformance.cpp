#include "compute/conformance.hpp"

#include <hwy/targets.h>
#include <omp.h>

namespace starling {

// Three threads, so that the work is shared unevenly whatever the machine.
void Conformance::SetUp() {
  hwy::SetSupportedTargetsForTest(GetParam().simd_target);
  omp_set_num_threads(3);
}

void Conformance::TearDown() {
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace starling
