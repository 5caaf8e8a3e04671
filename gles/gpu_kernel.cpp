#include <fmt/core.h>

#include <cmath>

#include "kernel_source.hpp"
#include "vertex_pass.hpp"

namespace starling::detail {
namespace {

using namespace gles;

/// Whole numbers are floats on the Mali.
constexpr std::int32_t largest_whole = 1 << 24;

/// A thread's kernels share one context, which lasts as long as any of them.
std::shared_ptr<Context> shared_context() {
  thread_local std::weak_ptr<Context> current;
  auto context = current.lock();
  if (!context) current = context = std::make_shared<Context>();
  return context;
}

Index size_of(const auto& values) {
  return std::visit([](auto span) { return static_cast<Index>(span.size()); }, values);
}

class CompiledKernel : public GpuProgram {
 public:
  CompiledKernel(KernelSource kernel, const GpuOptions& options)
      : source(std::move(kernel)), instructions(std::max<Index>(options.instructions, 1)) {
    try {
      context->compile(source.shader(), options.exact ? 1 : 0);
    } catch (const CompileError& error) {
      throw Error(source.explain(error, context->highp()));
    }
  }

  std::string renderer() const override {
    return context->renderer().name + (context->renderer().software ? ", software" : "");
  }

 protected:
  /// The CPU cannot run a kernel's body, so a draw that fails is made again.
  template <class Work>
  void insist_on(Work draw) const {
    try {
      with_retries(draw);
    } catch (const Unfinished& failure) {
      throw Error(source.message(fmt::format(
          "the GPU did not run this kernel: {}. Split a long body in two, as a Mali-400 holds 512 "
          "instructions, and raise GpuOptions::instructions for long loops",
          failure.what())));
    }
  }

  KernelSource source;
  Index instructions;
  std::shared_ptr<Context> context = shared_context();
};

/// An element is a vertex, with the arguments as its attributes.
class VertexKernel final : public CompiledKernel {
 public:
  using CompiledKernel::CompiledKernel;

  void run(std::span<const GpuInput> inputs, GpuTypes::Output output) override {
    const Index length = size_of(output);
    for (Index first = 0; first < length; first += pass_.most_points()) {
      const Index count = std::min(pass_.most_points(), length - first);
      Grid<float> points(count, round_up(std::ssize(inputs) + 2, 4), 0);
      for (Index column = 2; const GpuInput& input : inputs) {
        const View<float> attribute = points.view().part({0, count}, {column, column + 1});
        std::visit([&](auto values) { load(values, first, input.is_array, attribute); },
                   input.values);
        ++column;
      }
      Grid<float> results(count, 1);
      const Draw draw{.shader = source.shader(), .instructions = instructions};
      insist_on([&] { pass_.run(draw, points.view(), results.view()); });
      std::visit([&](auto values) { store(results.values(), values.data() + first); }, output);
    }
  }

 private:
  void require_exact(double whole) const {
    if (std::abs(whole) <= largest_whole) return;
    throw Error(source.message(
        fmt::format("{} is beyond ±{}, the range of a GPU kernel's int", whole, largest_whole)));
  }

  template <class T>
  void load(std::span<const T> values, Index first, bool is_array, View<float> attribute) const {
    for (Index i = 0; i < attribute.rows(); ++i) {
      const T value = values.data()[is_array ? first + i : 0];
      if constexpr (std::is_same_v<T, std::int32_t>) require_exact(value);
      attribute(i, 0) = static_cast<float>(value);
    }
  }

  template <class T>
  void store(std::span<const float> results, T* values) const {
    for (double result : results) {
      if constexpr (std::is_integral_v<T>) {
        using Limits = std::numeric_limits<T>;
        result = std::clamp<double>(result, Limits::min(), Limits::max());
        require_exact(result);
      }
      *values++ = static_cast<T>(result);
    }
  }

  VertexPass pass_{*context, 1};
};

/// An element is a fragment, with a texture for each argument.
class ExactKernel final : public CompiledKernel {
 public:
  using CompiledKernel::CompiledKernel;

  void run(std::span<const GpuInput> inputs, GpuTypes::Output output) override {
    const auto results = std::get<std::span<float>>(output);
    const Index length = std::ssize(results);
    const Index side = context->side();
    for (Index first = 0; first < length;) {
      // Whole rows as long as they last, and then one row of the rest.
      const Index columns = std::min(side, length - first);
      const Index rows = std::min(side, (length - first) / columns);
      run_tile(inputs, first, {results.data() + first, rows, columns});
      first += rows * columns;
    }
  }

 private:
  void run_tile(std::span<const GpuInput> inputs, Index first, View<float> results) {
    const Texture target = context->texture(side_for(results.rows()), side_for(results.columns()));
    Draw draw{.shader = source.shader(),
              .target = &target,
              .rows = {0, results.rows()},
              .columns = {0, results.columns()},
              .coordinates = {texel_of(target)},
              .instructions = instructions};
    std::vector<Texture> textures(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const float* values = std::get<std::span<const float>>(inputs[i].values).data();
      textures[i] = context->upload(
          as_bytes(inputs[i].is_array ? View(values + first, results.rows(), results.columns())
                                      : View(values, 1, 1)));
      draw.textures.emplace_back(fmt::format("input{}", i), &textures[i]);
    }
    insist_on([&] { context->draw(draw, as_bytes(results)); });
  }
};

}  // namespace

std::unique_ptr<GpuProgram> compile_for_gpu(const std::vector<bool>& is_float,
                                            const std::string& parameters, const GpuCode& body,
                                            const GpuOptions& options) {
  KernelSource source(is_float, parameters, body, options.exact);
  if (options.exact) return std::make_unique<ExactKernel>(std::move(source), options);
  return std::make_unique<VertexKernel>(std::move(source), options);
}

Index length_of(std::span<const GpuInput> inputs) {
  std::optional<Index> length;
  for (const GpuInput& input : inputs) {
    if (!input.is_array) continue;
    if (length && *length != size_of(input.values)) {
      throw Error(fmt::format("a GPU kernel's arrays must have one length, not {} and {}", *length,
                              size_of(input.values)));
    }
    length = size_of(input.values);
  }
  return length.value_or(1);
}

}  // namespace starling::detail
