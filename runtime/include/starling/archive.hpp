#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <starling/world.hpp>

namespace starling {

class SavedState;

/// What a checkpoint holds. A struct is kept member by member, each under its own name.
template <class T>
concept KeptNumber = std::is_arithmetic_v<T> || std::is_enum_v<T>;

/// A job's state on its way into a checkpoint or out of one. One function of the app names the
/// values in order, and so serves both ways. Each is stored with its name, type and shape, and one
/// that does not match is refused. All calls but `keep_on_root` are collective.
class Archive {
 public:
  using Sides = std::vector<Index>;
  /// On rank 0, writes the bytes or fills them. Elsewhere it does nothing.
  using Move = std::function<void(std::span<std::byte>)>;

  const World& world() const { return world_; }
  bool is_loading() const { return mode_ == Mode::loading; }
  /// Before each save there is a pass that only measures, in which neither of these holds.
  bool is_saving() const { return mode_ == Mode::saving; }
  /// False for a checkpoint of Starling 0.1, which has the same values without their names.
  bool has_names() const { return has_names_; }
  /// While loading, whether the checkpoint holds a further value.
  bool has_more() const;

  /// A number, a fixed number of them or a vector of them, which is the same on every rank; or an
  /// `Array`. A vector takes the saved length.
  template <class T>
  void keep(const std::string& name, T& value) {
    if constexpr (requires { value.keep_in(*this, name); }) {
      value.keep_in(*this, name);
    } else {
      keep_on_root(name, value);
      if (is_loading()) world_.broadcast(value);
    }
  }

  /// The same for numbers that only rank 0 has.
  template <class T>
  void keep_on_root(const std::string& name, T& value) {
    if constexpr (std::ranges::contiguous_range<T>) {
      using Number = std::ranges::range_value_t<T>;
      if constexpr (requires { value.resize(0); }) {
        if (is_loading() && world_.is_root()) {
          value.resize(narrow<std::size_t>(saved_length(name, type_name<Number>())));
        }
      }
      stream<Number>(name, {std::ssize(value)},
                     [&](const Move& move) { move(std::as_writable_bytes(std::span(value))); });
    } else {
      stream<T>(name, {},
                [&](const Move& move) { move(std::as_writable_bytes(std::span(&value, 1))); });
    }
  }

  /// Numbers that `pass` moves a piece at a time, in row-major order.
  template <class T>
  void stream(const std::string& name, const Sides& shape,
              const std::function<void(const Move&)>& pass) {
    stream_bytes(name, type_name<T>(), sizeof(T), shape, pass);
  }

  /// For the runtime's own use. Only rank 0 has `saved`, and `put` is empty for measuring.
  Archive(World world, SavedState* saved);
  Archive(World world, Move put);
  Index size() const { return size_; }

 private:
  enum class Mode : std::uint8_t { loading, measuring, saving };

  template <class T>
  static std::string type_name() {
    static_assert(KeptNumber<T>,
                  "a checkpoint holds numbers: keep each member of a struct by itself");
    if (std::is_same_v<T, bool>) return "bool";
    if (std::is_same_v<T, char>) return "char";  // which is signed on x86, and not on ARM
    const char* kind = std::is_floating_point_v<T> ? "float"
                       : std::is_unsigned_v<T>     ? "uint"
                                                   : "int";
    return kind + std::to_string(8 * sizeof(T));
  }

  Index saved_length(const std::string& name, const std::string& type);
  void stream_bytes(const std::string& name, const std::string& type, Index element_bytes,
                    const Sides& shape, const std::function<void(const Move&)>& pass);
  const std::string& next_label();

  World world_;
  Mode mode_;
  bool has_names_ = true;
  SavedState* saved_ = nullptr;
  Move move_;
  std::string label_;  // read ahead
  Index size_ = 0;
};

}  // namespace starling
