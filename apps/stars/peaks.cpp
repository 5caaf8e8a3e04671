#include "stars/request.hpp"

namespace starling::stars {
void count_stars(Job&, const Request&, SharedImage&, Outputs&) {
  throw InputError("only --method adaptive is available");
}
}  // namespace starling::stars
