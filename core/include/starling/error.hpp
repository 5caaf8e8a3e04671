#pragma once

#include <concepts>
#include <stdexcept>
#include <string>
#include <utility>

namespace starling {

/// A failure that is not the user's fault, such as a full disk. Thrown on any rank, it ends every
/// rank with exit status 1, and its message is printed once.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Bad usage or bad input: exit status 2. The message names the file or option, the cause and,
/// where there is one, the remedy.
class InputError : public Error {
 public:
  using Error::Error;
};

/// Converts between integer types, and throws where the value does not fit. Sizes in Starling are
/// 64-bit, while `size_t` on a board is not.
template <std::integral To, std::integral From>
To narrow(From value) {
  if (!std::in_range<To>(value)) {
    throw Error("the size " + std::to_string(value) + " is too large for this node");
  }
  return static_cast<To>(value);
}

}  // namespace starling
