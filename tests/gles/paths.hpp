#pragma once

#include <cstdlib>

#include "gles/gles_device.hpp"
#include "property.hpp"

namespace starling::gles {

/// Both precision paths, or just the one that a 16-bit GPU has. Without OpenGL ES it is both, so
/// that the tests fail and say why.
inline std::vector<Precision> paths() {
  static const bool has_high = [] {
    try {
      return make_device()->renderer().precision == Precision::high;
    } catch (const Error&) {
      return true;
    }
  }();
  if (has_high) return {Precision::medium, Precision::high};
  return {Precision::medium};
}

inline std::string name_of_path(const testing::TestParamInfo<Precision>& test) {
  return test.param == Precision::high ? "high" : "medium";
}

/// Sets an environment variable for a while.
class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value, 1);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

/// The message of the Error that `action` throws.
template <class Action>
std::string failure_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no failure";
}

}  // namespace starling::gles
