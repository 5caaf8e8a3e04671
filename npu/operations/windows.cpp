#include "operations/windows.hpp"

#include <fmt/format.h>

#include <cmath>

#include "operations/farm.hpp"

namespace starling::npu {
namespace {

/// What one launch may stage in the host's memory.
constexpr Index bytes_a_launch = 32 << 20;
/// A smaller window is not worth another core.
constexpr Index least_area = 1024;

struct Size {
  Index rows = 0;
  Index columns = 0;
};

/// Where a plane's window lies in a block.
struct Slot {
  Index offset = 0;
  Index rows = 0;
  Index row_bytes = 0;

  template <class Byte>
  View<Byte> in(std::span<Byte> block) const {
    return {block.data() + offset, rows, row_bytes};
  }
};

Slot slot_of(const Windowed& operation, const Plane& plane, Size window, Index offset) {
  const Index other_columns = plane.per_row ? 0 : operation.columns - window.columns;
  return {offset, plane.bytes.rows() - operation.rows + window.rows,
          plane.bytes.columns() - other_columns * plane.pixel_bytes};
}

/// The planes' windows, one after another.
struct Layout {
  Layout(const Chip& chip, const Windowed& operation, const std::vector<Plane>& planes,
         Size window) {
    for (const Plane& plane : planes) {
      slots.push_back(slot_of(operation, plane, window, bytes));
      bytes += block_bytes(chip, slots.back().rows * slots.back().row_bytes);
    }
  }

  std::vector<Slot> slots;
  Index bytes = 0;
};

Index window_bytes(const Chip& chip, const Windowed& operation, Size window) {
  Index bytes = 0;
  for (const auto* planes : {&operation.inputs, &operation.outputs}) {
    for (const Plane& plane : *planes) {
      const Slot slot = slot_of(operation, plane, window, 0);
      bytes += block_bytes(chip, slot.rows * slot.row_bytes);
    }
  }
  return bytes;
}

Index parameter_bytes(const Chip& chip, const Windowed& operation) {
  return block_bytes(chip, std::ssize(operation.parameters) * Index{sizeof(float)});
}

/// The most that one descriptor moves, and so the largest block.
Index within_a_descriptor(const VectorUnit& unit, Index bytes) {
  return unit.kind->descriptor_bytes > 0 ? std::min(bytes, unit.kind->descriptor_bytes) : bytes;
}

/// The window that moves the fewest bytes, of those that fit and leave no core idle.
Size choose_window(const Chip& chip, const VectorUnit& unit, const Windowed& operation) {
  const Index room = unit.room - parameter_bytes(chip, operation);
  const Index halo = window_bytes(chip, operation, {1, 1});
  const Index area = std::max(divide_up(operation.rows * operation.columns, unit.cores),
                              std::max(least_area, halo / operation.inputs[0].pixel_bytes) /
                                  (operation.rows == 1 ? operation.inputs[0].bytes.rows() : 1));
  const auto evened = [](Index total, Index most) {
    return divide_up(total, divide_up(total, most));
  };
  Size best{1, 1};
  double least = HUGE_VAL;
  for (const Index buffers : {2, 1}) {
    const Index limit = within_a_descriptor(unit, room / buffers);
    for (Index most = 1; most < 2 * operation.rows; most += most / 2 + 1) {
      const Index rows = evened(operation.rows, most);
      if (window_bytes(chip, operation, {rows, 1}) > limit) break;
      Range widths{1, std::min(operation.columns, divide_up(area, rows)) + 1};
      while (widths.size() > 1) {
        const Index middle = widths.begin + widths.size() / 2;
        (window_bytes(chip, operation, {rows, middle}) <= limit ? widths.begin : widths.end) =
            middle;
      }
      const Size window{rows, evened(operation.columns, widths.begin)};
      // Short rows waste vectors, and a single buffer cannot overlap moving with computing.
      constexpr Index bytes_a_row = 32;
      const Index jobs =
          divide_up(operation.rows, rows) * divide_up(operation.columns, window.columns);
      const double cost =
          static_cast<double>(jobs * (3 - buffers)) *
          static_cast<double>(window_bytes(chip, operation, window) + rows * bytes_a_row + 256);
      if (cost < least) least = cost, best = window;
      if (rows >= area) break;
    }
  }
  return best;
}

Farm farm_of(const Chip& chip, const VectorUnit& unit, const Windowed& operation, Size window,
             const Layout& in, const Layout& out) {
  const double computing =
      static_cast<double>(window.rows * window.columns) *
      (operation.integer_operations / unit.integer_rate +
       (operation.float_operations > 0 ? operation.float_operations / unit.float_rate : 0));
  const double cycles =
      std::max(computing, static_cast<double>(out.bytes) / unit.kind->vector_bytes_per_cycle);
  const std::size_t parameters = operation.parameters.size();
  std::string variant =
      fmt::format("{} {} {}", reinterpret_cast<std::uintptr_t>(operation.body), cycles, parameters);
  for (const Layout* layout : {&in, &out}) {
    for (const Slot& slot : layout->slots)
      variant += fmt::format(" {}x{}", slot.rows, slot.row_bytes);
  }
  const auto body = [=, compute = operation.body](const Farm::Step& step) {
    Window views;
    for (const Slot& slot : in.slots) views.inputs.push_back(slot.in(step.input));
    for (const Slot& slot : out.slots) views.outputs.push_back(slot.in(step.output));
    views.parameters = {reinterpret_cast<const float*>(step.common.data()), parameters};
    compute(views);
  };
  return {.name = operation.name,
          .variant = variant,
          .input_bytes = in.bytes,
          .output_bytes = out.bytes,
          .common_bytes = parameter_bytes(chip, operation),
          .body = body,
          .cycles = [=](Index, Index) { return cycles; }};
}

/// The bytes of a plane that a slot holds for the window at `corner`.
View<std::byte> part_of(const Plane& plane, const Slot& slot, Size corner) {
  const Index left = plane.per_row ? 0 : corner.columns * plane.pixel_bytes;
  return plane.bytes.part(Range{0, slot.rows}.shifted(corner.rows).within({0, plane.bytes.rows()}),
                          Range{left, left + slot.row_bytes}.within({0, plane.bytes.columns()}));
}

}  // namespace

double least_share(const Chip& chip, const Windowed& operation) {
  const VectorUnit unit = VectorUnit::find(chip).value();
  const Index room = within_a_descriptor(unit, unit.room - parameter_bytes(chip, operation));
  if (room <= 0) return HUGE_VAL;
  return static_cast<double>(window_bytes(chip, operation, {1, 1})) / static_cast<double>(room);
}

void run_windowed(TileArray& array, const Windowed& operation) {
  if (operation.rows == 0 || operation.columns == 0) return;
  const Chip& chip = array.chip();
  const VectorUnit unit = VectorUnit::find(chip).value();
  const Size window = choose_window(chip, unit, operation);
  const Layout in(chip, operation, operation.inputs, window);
  const Layout out(chip, operation, operation.outputs, window);
  Farm farm = farm_of(chip, unit, operation, window, in, out);
  Bytes common(narrow<std::size_t>(farm.common_bytes));
  std::ranges::copy(std::as_bytes(std::span(operation.parameters)), common.begin());

  const Index across = divide_up(operation.columns, window.columns);
  const Index jobs = divide_up(operation.rows, window.rows) * across;
  const Index batch = round_up(bytes_a_launch / (in.bytes + out.bytes) + 1, unit.cores);
  for (Index first = 0; first < jobs; first += batch) {
    const auto corner = [&](Index job) {
      return Size{(first + job) / across * window.rows, (first + job) % across * window.columns};
    };
    const auto pack = [&](Index job, std::span<std::byte> block) {
      for (std::size_t i = 0; i < in.slots.size(); ++i) {
        copy(part_of(operation.inputs[i], in.slots[i], corner(job)), in.slots[i].in(block));
      }
    };
    const auto unpack = [&](Index job, std::span<const std::byte> block) {
      for (std::size_t i = 0; i < out.slots.size(); ++i) {
        const View<std::byte> part = part_of(operation.outputs[i], out.slots[i], corner(job));
        copy(out.slots[i].in(block).part({0, part.rows()}, {0, part.columns()}), part);
      }
    };
    farm.jobs = std::min(batch, jobs - first);
    run_farm(array, farm, common, pack, unpack);
  }
}

}  // namespace starling::npu
