#include "backends/backend.hpp"

namespace starling {

Backend start_gles(const BackendRequest& /*request*/) {
  throw InputError("--backend: this build has no gles device");
}

}  // namespace starling
