#include <starling/app.hpp>

namespace starling {

void Report::add(std::string key, const Value& value) {
  values_.emplace_back(std::move(key), value);
}

}  // namespace starling
