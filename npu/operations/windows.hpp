#pragma once

#include <starling/bytes.hpp>

#include "npu/tile_array.hpp"

namespace starling::npu {

/// An input or output of a windowed operation. Rows and pixels beyond those of the operation's
/// domain are a halo, which every window carries.
struct Plane {
  /// A pixel has `channels` elements. Only the outputs are written to.
  template <class T>
  Plane(View<T> view, int channels = 1)  // NOLINT(google-explicit-constructor)
      : bytes(as_bytes(View(const_cast<std::remove_const_t<T>*>(view.data()), view.rows(),
                            view.columns(), view.stride()))),
        pixel_bytes(channels * Index{sizeof(T)}) {}

  View<std::byte> bytes;
  Index pixel_bytes;
  bool per_row = false;  ///< It has one pixel for each row, whatever the window's columns.
};

/// One window of each plane, in a core's memory. Past the domain's edges the inputs are zeros.
struct Window {
  template <class T>
  View<const T> input(std::size_t plane) const {
    return as<const T>(inputs[plane]);
  }
  template <class T>
  View<T> output(std::size_t plane) const {
    return as<T>(outputs[plane]);
  }

  std::vector<View<const std::byte>> inputs;
  std::vector<View<std::byte>> outputs;
  std::span<const float> parameters;

 private:
  template <class T, class Byte>
  static View<T> as(View<Byte> bytes) {
    return {reinterpret_cast<T*>(bytes.data()), bytes.rows(), bytes.columns() / Index{sizeof(T)}};
  }
};

/// An operation on a domain of pixels, any rectangle of which a core can compute by itself.
struct Windowed {
  std::string name;
  Index rows = 0;
  Index columns = 0;
  std::vector<Plane> inputs;
  std::vector<Plane> outputs;     ///< May be inputs too, if they have no halo.
  std::vector<float> parameters;  ///< Broadcast at each launch.
  /// What one pixel costs.
  double float_operations = 0;
  double integer_operations = 0;
  void (*body)(const Window&) = nullptr;
};

/// The share of a core's memory that the smallest window takes. Above 1 the operation cannot run.
double least_share(const Chip& chip, const Windowed& operation);

/// Cuts the domain into windows that fit a core, and runs them as a farm.
void run_windowed(TileArray& array, const Windowed& operation);

}  // namespace starling::npu
