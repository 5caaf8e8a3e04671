#include "backends/backend.hpp"

namespace starling {

Backend start_npu(const BackendRequest& /*request*/) {
  throw InputError("--backend: this build has no npu device");
}

}  // namespace starling
