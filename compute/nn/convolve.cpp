// A convolution is a matrix product: a row for each pixel, a term for each tap and input channel,
// and a column for each output channel. With the channels last, the left matrix is read straight
// from the padded input. The weights' gradient is the same product with rows and terms swapped.
#include <omp.h>

#include <cstring>

#include <starling/in_parallel.hpp>

#include "core/crowding.hpp"
#include "nn/kernels.hpp"
#include "nn/tile.hpp"

namespace starling::nn {
namespace {

using Offsets = std::vector<std::ptrdiff_t>;
using Axis = Window::Axis;

/// Of the weights that the tiles pass over together, which stay in the level 2 cache.
constexpr Index weight_block_floats = (sizeof(void*) == 4 ? 64 << 10 : 192 << 10) / 4;
/// The same for errors in the level 1 cache.
constexpr Index error_block_floats = 4096;
constexpr Index pixels_in_a_block = 256;

Range even_part(Index total, Index parts, Index part) {
  return {total * part / parts, total * (part + 1) / parts};
}

/// Some samples with their padding, and where the windows lie in them.
class Patches {
 public:
  Patches(const Convolving& work, Range samples) : work_(work), samples_(samples.size()) {
    data = work.x + samples.begin * work.window.count(&Axis::in) * work.inputs;
    const auto is_bare = [](const Axis& axis) {
      return axis.before == 0 && axis.spread == 1 && axis.padded() <= axis.in;
    };
    const bool pads = !std::ranges::all_of(work.window.axes, is_bare);
    steps_[3] = work.inputs;
    for (int i = 2; i >= 0; --i) steps_[i] = steps_[i + 1] * (pads ? axis(i).padded() : axis(i).in);
    if (pads) pad();
  }

  /// Of each window's first element.
  Offsets pixels() const { return grid(samples_, &Axis::out, &Axis::stride, axis(2).out); }
  /// The rows of windows, each with a step of `pixel_step`.
  std::vector<Segment> lines() const {
    return segments(grid(samples_, &Axis::out, &Axis::stride, 1), axis(2).out * pixel_step());
  }
  Index pixel_step() const { return axis(2).stride * work_.inputs; }

  /// The elements of a window, for the first group.
  std::vector<Segment> taps() const {
    const bool joins = work_.groups == 1 && axis(2).dilation == 1;
    return segments(grid(1, &Axis::kernel, &Axis::dilation, joins ? 1 : axis(2).kernel),
                    joins ? axis(2).kernel * work_.inputs : work_.inputs / work_.groups);
  }
  Offsets elements() const {
    Offsets all;
    for (const auto [begin, end] : taps()) {
      for (std::ptrdiff_t at = begin; at < end; ++at) all.push_back(at);
    }
    return all;
  }

  const float* data;

 private:
  const Axis& axis(int i) const { return work_.window.axes[i]; }

  Offsets grid(Index samples, Window::Member count, Window::Member step, Index across) const {
    Offsets all(narrow<std::size_t>(samples * axis(0).*count * axis(1).*count * across));
    const auto x_step = static_cast<std::ptrdiff_t>(axis(2).*step * steps_[3]);
    auto next = all.begin();
    for (Index n = 0; n < samples; ++n) {
      for (Index z = 0; z < axis(0).*count; ++z) {
        for (Index y = 0; y < axis(1).*count; ++y) {
          auto at = static_cast<std::ptrdiff_t>(n * steps_[0] + z * axis(0).*step * steps_[1] +
                                                y * axis(1).*step * steps_[2]);
          for (Index x = 0; x < across; ++x, at += x_step) *next++ = at;
        }
      }
    }
    return all;
  }

  static std::vector<Segment> segments(const Offsets& starts, Index length) {
    std::vector<Segment> all;
    all.reserve(starts.size());
    for (const std::ptrdiff_t start : starts)
      all.push_back({start, start + static_cast<std::ptrdiff_t>(length)});
    return all;
  }

  void pad() {
    thread_local Grid<float> memory;
    memory.reshape(1, samples_ * steps_[0]);
    float* line = memory.values().data();
    const auto source = [&](int i, Index place) {
      Axis dense = axis(i);
      dense.stride = 1;
      return dense.source(place, 0);
    };
    const Index channels = work_.inputs;
    const Axis& across = axis(2);
    const Index run = across.spread == 1 ? across.in : 1;
    for (Index n = 0; n < samples_; ++n) {
      for (Index z = 0; z < axis(0).padded(); ++z) {
        for (Index y = 0; y < axis(1).padded(); ++y, line += steps_[2]) {
          float* filled = line;
          const float* from = data + ((n * axis(0).in + source(0, z)) * axis(1).in + source(1, y)) *
                                         across.in * channels;
          for (Index x = 0; x < across.in && source(0, z) >= 0 && source(1, y) >= 0; x += run) {
            const Index place = x * across.spread + across.before;
            const Range to = Range{place, place + run}.within({0, across.padded()});
            if (to.empty()) continue;
            std::fill(filled, line + to.begin * channels, work_.blank);
            std::memcpy(line + to.begin * channels, from + (x + to.begin - place) * channels,
                        static_cast<std::size_t>(4 * to.size() * channels));
            filled = line + to.end * channels;
          }
          std::fill(filled, line + steps_[2], work_.blank);
        }
      }
    }
    data = memory.values().data();
  }

  const Convolving& work_;
  Index samples_;
  std::array<Index, 4> steps_{};  // from one sample, plane, line and pixel to the next
};

/// The output channels of one tile.
struct Panel {
  Index group = 0;
  Range channels;
  int vectors = 0;
  Index packed_before = 0;  // columns
};

std::vector<Panel> panels_of(const TileKernels& kernels, Index outputs, Index groups) {
  const Index each = outputs / groups;
  const Index vectors = divide_up(each, kernels.lanes);
  const Index count = divide_up(vectors, kernels.vectors);
  std::vector<Panel> panels;
  for (Index group = 0; group < groups; ++group) {
    for (Index at = 0; at < count; ++at) {
      const Range part = even_part(vectors, count, at);
      const Range channels =
          Range{part.begin * kernels.lanes, part.end * kernels.lanes}.within({0, each});
      panels.push_back({group, channels.shifted(group * each), static_cast<int>(part.size()),
                        (group * vectors + part.begin) * kernels.lanes});
    }
  }
  return panels;
}

/// Segments whose terms pass through the tiles together.
struct Stretches {
  std::span<const Segment> segments;
  Range terms;
};

std::vector<Stretches> blocks_of(std::span<const Segment> segments, Index step, Index most_terms) {
  const Index length = (segments[0].end - segments[0].begin) / step;
  const Index count = divide_up(std::ssize(segments), std::max<Index>(most_terms / length, 1));
  std::vector<Stretches> blocks;
  for (Index at = 0; at < count; ++at) {
    const Range part = even_part(std::ssize(segments), count, at);
    blocks.push_back({{segments.data() + part.begin, segments.data() + part.end},
                      {part.begin * length, part.end * length}});
  }
  return blocks;
}

/// Computes `c`, of sums or of levels, tile by tile. `tile` has all else, and its sums start from
/// `c` if it has no start. The next `ahead_bytes` are fetched along the way. If `done` is given, it
/// hears of the rows of each tile.
template <class Element>
void multiply_rows(const TileKernels& kernels, const Panel& panel, GatheredTile tile,
                   const std::ptrdiff_t* rows, View<Element> c, Index terms, Index ahead_bytes,
                   const std::function<void(int first, int height)>& done = {}) {
  const TileKernels::Size& size = kernels.sizes[panel.vectors - 1];
  const auto total = static_cast<int>(c.rows());
  const int tiles = (total + size.rows - 1) / size.rows;
  const bool continues = tile.start == nullptr;
  const bool is_ragged = c.columns() != Index{panel.vectors} * kernels.lanes;
  const int least = total / tiles;
  const int taller = total % tiles;
  // One tile takes its weights as fast as memory gives them, and a second stream would slow both.
  if (tiles == 1) ahead_bytes = 0;
  tile.ahead_step =
      static_cast<std::ptrdiff_t>(std::min<Index>(divide_up(ahead_bytes, terms * tiles), 64));
  for (int at = 0, first = 0; at < tiles; at += tile.count) {
    const int height = least + (at < taller ? 1 : 0);
    const bool fits = !is_ragged && (height + 1 >= size.rows || height == 1);
    tile.count = !fits || done ? 1 : (at < taller ? taller : tiles) - at;
    const View<Element> own = c.part({first, first + height});
    const auto multiply = [&](View<Element> sums) {
      tile.c = reinterpret_cast<std::byte*>(sums.data());
      tile.c_stride = static_cast<std::ptrdiff_t>(sums.stride() * Index{sizeof(Element)});
      if (continues) {
        tile.start = reinterpret_cast<const float*>(tile.c);
        tile.start_stride = static_cast<std::ptrdiff_t>(sums.stride());
      }
      size.multiply[height == size.rows ? 0 : height > 1 ? 1 : 2](tile);
    };
    tile.rows = rows + first;
    if (fits) {
      multiply(own);
    } else {
      // A tile that is too narrow or too low is computed in a copy, with its last row repeated.
      thread_local std::array<Element, std::size_t{TileKernels::most_rows} * TileKernels::widest>
          room{};
      std::array<std::ptrdiff_t, TileKernels::most_rows> repeated{};
      for (int i = 0; i < size.rows; ++i) repeated[i] = rows[first + std::min(i, height - 1)];
      tile.rows = repeated.data();
      const View<Element> edge(room.data(), height, c.columns(), TileKernels::widest);
      if (continues) starling::copy(own, edge);
      multiply(edge);
      starling::copy(edge, own);
    }
    if (done) done(first, height);
    first += tile.count * height;
    tile.ahead += tile.count * tile.ahead_step * terms;
  }
}

constexpr std::array<float, TileKernels::widest> no_biases{};

void convolve_samples(const Convolving& work, const float* packed, Range samples,
                      bool use_threads) {
  const Finish& finish = work.finish;
  const TileKernels& kernels = tile_kernels(work.operands);
  const Patches patches(work, samples);
  const Offsets pixels = patches.pixels();
  const std::vector<Segment> taps = patches.taps();
  const std::vector<Panel> panels = panels_of(kernels, work.outputs, work.groups);
  const Index depth = work.depth();
  // Levels have no room for a sum that is half done.
  const bool rounds = work.levels != nullptr;
  const std::vector<Stretches> blocks = blocks_of(
      taps, 1,
      rounds ? depth : weight_block_floats / (Index{kernels.lanes} * panels.back().vectors));
  const Index least_parts = use_threads ? divide_up(omp_get_max_threads(), std::ssize(panels)) : 1;
  const Index parts = std::min<Index>(
      round_up(divide_up(std::ssize(pixels), pixels_in_a_block), least_parts), std::ssize(pixels));
  const bool finishes_apart =
      !rounds && (finish.scales != nullptr || finish.residual != nullptr || finish.mask != nullptr);
  Convolving rest = work;
  if (finish.scales == nullptr) rest.finish.biases = nullptr;
  const float* const starts =
      finish.scales != nullptr ? reinterpret_cast<const float*>(work.starts) : finish.biases;
  const Index before = samples.begin * work.window.count(&Axis::out);

  // Few weights stay in the cache, and then it is the input that has to be fetched ahead.
  const bool streams_input = taps.size() == 1 && work.groups == 1 &&
                             depth * work.outputs <= weight_block_floats / 2 &&
                             patches.pixel_step() == depth;

  const auto multiply = [&](std::size_t item, int /*thread*/) {
    const Panel& panel = panels[item % panels.size()];
    const Range own =
        even_part(std::ssize(pixels), parts, static_cast<Index>(item / panels.size()));
    const Index first = before + own.begin;
    const int width = panel.vectors * kernels.lanes;
    const auto finish_rows = [&](int top, int height) {
      finish_sums(rest, first + top, height, panel.channels);
    };
    for (const auto& [segments, terms] : blocks) {
      const bool is_last = terms.end == depth;
      const float* weights = packed + panel.packed_before * depth + terms.begin * width;
      const float* const ahead =
          streams_input ? patches.data + (own.begin + kernels.sizes[panel.vectors - 1].rows) * depth
                        : weights + terms.size() * width;
      const Index ahead_bytes = 4 * terms.size() * (streams_input ? own.size() : width);
      const GatheredTile tile{
          .a = patches.data + panel.group * (work.inputs / work.groups),
          .segments = segments,
          .b = weights,
          .b_step = width,
          .start = terms.begin > 0     ? nullptr
                   : starts != nullptr ? starts + panel.channels.begin
                                       : no_biases.data(),
          .clamp = is_last && !finishes_apart ? finish.clamp : Clamp(),
          .rounding = rounds ? work.rounding.from(static_cast<std::ptrdiff_t>(panel.channels.begin))
                             : Rounding(),
          .ahead = reinterpret_cast<const char*>(ahead)};
      const auto into = [&, count = terms.size()](auto* y) {
        const View<std::remove_pointer_t<decltype(y)>> c(
            y + first * work.outputs + panel.channels.begin, own.size(), panel.channels.size(),
            work.outputs);
        multiply_rows(kernels, panel, tile, pixels.data() + own.begin, c, count, ahead_bytes,
                      is_last && finishes_apart
                          ? std::function<void(int, int)>(std::ref(finish_rows))
                          : nullptr);
      };
      rounds ? into(work.levels) : into(work.y);
    }
  };
  in_parallel(narrow<std::size_t>(parts) * panels.size(), multiply, use_threads);
}

/// Calls `use(pixels, matrix)` for runs of pixels, with the left matrix of a group laid out.
template <class Use>
void for_each_laid_out(const Convolving& work, Index group, const Use& use) {
  const Index each = work.window.count(&Axis::out);
  const Index most_pixels = std::max<Index>((Index{1} << 20) / work.depth(), 1);
  const Index at_once = std::max<Index>(most_pixels / each, 1);
  Grid<float> matrix;
  for (Index sample = 0; sample < work.samples; sample += at_once) {
    const Patches patches(work, Range{sample, sample + at_once}.within({0, work.samples}));
    const Offsets pixels = patches.pixels();
    const Offsets elements = patches.elements();
    for (Index first = 0; first < std::ssize(pixels); first += most_pixels) {
      const Range some = Range{first, first + most_pixels}.within({0, std::ssize(pixels)});
      matrix.reshape(some.size(), work.depth());
      for (Index row = 0; row < some.size(); ++row) {
        const float* window = patches.data + group * (work.inputs / work.groups) +
                              pixels[static_cast<std::size_t>(first + row)];
        std::ranges::transform(elements, &matrix(row, 0),
                               [&](std::ptrdiff_t at) { return window[at]; });
      }
      use(some.shifted(sample * each), matrix.view());
    }
  }
}

View<float> outputs_as_matrix(const Convolving& work) {
  return {work.y, work.samples * work.window.count(&Axis::out), work.outputs};
}

}  // namespace

Tensor pack_weights(View<const float> weights, Index groups, Operands operands) {
  const TileKernels& kernels = tile_kernels(operands);
  const Index width = groups * round_up(weights.columns() / groups, kernels.lanes);
  Tensor packed = Tensor::zeros(Type::float32, {weights.rows() * width});
  for (const Panel& panel : panels_of(kernels, weights.columns(), groups)) {
    float* first = packed.as<float>() + panel.packed_before * weights.rows();
    for (Index row = 0; row < weights.rows(); ++row) {
      std::memcpy(first + row * panel.vectors * kernels.lanes, &weights(row, panel.channels.begin),
                  static_cast<std::size_t>(4 * panel.channels.size()));
    }
  }
  const Index split = operands != Operands::floats && kernels.splits_halves ? packed.count() : 0;
  for (Index at = 0; at < split; at += 4) {
    std::array<std::int16_t, 8> v{};
    std::memcpy(v.data(), packed.data + 4 * at, sizeof v);
    v = {v[0], v[2], v[4], v[6], v[1], v[3], v[5], v[7]};
    std::memcpy(packed.data + 4 * at, v.data(), sizeof v);
  }
  return packed;
}

// A few samples at a time stay in the cache. The threads take whole runs of them if there are
// enough, and otherwise share each.
void convolve(const Convolving& work, const Tensor& packed) {
  const Index pixels = work.window.count(&Axis::out);
  const Index runs = divide_up(work.samples, std::max<Index>(pixels_in_a_block / pixels, 1));
  const bool use_threads =
      repays_threads(work.samples * pixels * work.depth() * work.outputs, 1 << 19);
  const bool by_runs = runs >= 4 * Index{omp_get_max_threads()};
  const auto run = [&](std::size_t at, int /*thread*/) {
    convolve_samples(work, packed.as<float>(),
                     even_part(work.samples, runs, static_cast<Index>(at)),
                     use_threads && !by_runs);
  };
  if (use_threads && by_runs) return in_parallel(narrow<std::size_t>(runs), run);
  for (std::size_t at = 0; std::cmp_less(at, runs); ++at) run(at, 0);
}

void sum_weight_gradient(const Convolving& work, View<float> gradient) {
  const TileKernels& kernels = tile_kernels(Operands::floats);
  const Patches patches(work, {0, work.samples});
  const Offsets elements = patches.elements();
  const std::vector<Segment> lines = patches.lines();
  for (const Panel& panel : panels_of(kernels, work.outputs, work.groups)) {
    for (const auto& [segments, pixels] :
         blocks_of(lines, patches.pixel_step(),
                   error_block_floats / (Index{panel.vectors} * kernels.lanes))) {
      const GatheredTile tile{
          .a = patches.data + panel.group * (work.inputs / work.groups),
          .segments = segments,
          .a_step = static_cast<std::ptrdiff_t>(patches.pixel_step()),
          .b = work.y + pixels.begin * work.outputs + panel.channels.begin,
          .b_step = static_cast<std::ptrdiff_t>(work.outputs),
          .start = pixels.begin > 0 ? nullptr : no_biases.data(),
          .ahead = reinterpret_cast<const char*>(work.y + pixels.end * work.outputs)};
      multiply_rows(kernels, panel, tile, elements.data(),
                    gradient.part({0, gradient.rows()}, panel.channels), pixels.size(),
                    4 * pixels.size() * work.outputs);
    }
  }
}

void convolve_on(Device& device, const Convolving& work, View<const float> weights,
                 std::uint64_t stamp) {
  const View<float> y = outputs_as_matrix(work);
  for (Index group = 0; group < work.groups; ++group) {
    const Range channels = even_part(work.outputs, work.groups, group);
    for_each_laid_out(work, group, [&](Range pixels, View<const float> matrix) {
      device.run(MatrixProduct<float>{.a = matrix,
                                      .b = weights.part({0, weights.rows()}, channels),
                                      .c = y.part(pixels, channels),
                                      .b_stamp = stamp,
                                      .purpose = "Conv"});
    });
  }
  finish_sums(work, 0, y.rows(), {0, work.outputs});
}

void sum_weight_gradient_on(Device& device, const Convolving& work, View<float> gradient) {
  for (Index group = 0; group < work.groups; ++group) {
    const Range channels = even_part(work.outputs, work.groups, group);
    for_each_laid_out(work, group, [&](Range pixels, View<const float> matrix) {
      device.run(MatrixProduct<float>{.a = matrix,
                                      .b = outputs_as_matrix(work).part(pixels, channels),
                                      .c = gradient.part({0, gradient.rows()}, channels),
                                      .transpose_a = true,
                                      .accumulate = pixels.begin > 0,
                                      .purpose = "conv_gradient"});
    });
  }
}

}  // namespace starling::nn
