// A 16 x 1024 matrix times a 1024 x 16 one, in fp16, on a modelled Ascend A2. C is a single unit of
// the cube, so the only way to use more than one core is to give each a part of K.
#include <starling/app.hpp>
#include <starling/half.hpp>
#include <starling/npu.hpp>

using starling::from_half;
using starling::Index;
using starling::to_half;
namespace npu = starling::npu;

constexpr int side = 16;
constexpr Index depth = 1024;
constexpr Index half_bytes = 2;

/// A row-major product, with sums in fp32.
void multiply(std::span<const std::uint16_t> a, std::span<const std::uint16_t> b,
              std::span<float> c) {
  const std::size_t length = a.size() / side;
  for (std::size_t i = 0; i < c.size(); ++i) {
    c[i] = 0;
    for (std::size_t k = 0; k < length; ++k) {
      c[i] += from_half(a[i / side * length + k]) * from_half(b[k * side + i % side]);
    }
  }
}

struct Product {
  Product(Index parts, bool clears)
      : c(graph.add(npu::Array{"C", side * side * Index{sizeof(float)}, parts > 1 && clears})) {
    const Index length = depth / parts;
    for (Index part = 0; part < parts; ++part) {
      const std::string name = std::to_string(part);
      const Index run = length * half_bytes;
      const auto left = load("A " + name, a, {part * run, run, {{side, depth * half_bytes}}});
      const auto right = load("B " + name, b, {part * side * run, side * run});
      const auto sums = graph.add(npu::Fifo{"C " + name, side * side * Index{sizeof(float)}, 1});
      const auto body = [](const npu::Firing& firing) {
        multiply(firing.input<std::uint16_t>(0), firing.input<std::uint16_t>(1),
                 firing.output<float>(0));
      };
      graph.add(npu::Kernel{.name = "multiply " + name,
                            .inputs = {{left}, {right}},
                            .outputs = {{sums}},
                            .body = body,
                            .cycles = 62 + static_cast<double>(length) / side,
                            .kind = "cube"});
      graph.write({.array = c,
                   .fifo = sums,
                   .accumulate = parts > 1 ? npu::Accumulate::float32 : npu::Accumulate::none});
    }
  }

  /// From global memory into a buffer in L1, and from there on to the cube.
  npu::FifoId load(const std::string& name, npu::ArrayId array, const npu::Pattern& slice) {
    const auto to_l1 = graph.add(npu::Fifo{name + " to L1", slice.bytes(), 1});
    const auto to_l0 = graph.add(npu::Fifo{name + " to L0", slice.bytes(), 1});
    graph.read({.array = array, .fifo = to_l1, .patterns = {slice}});
    graph.forward(name + " in L1", to_l1, to_l0).depth = 1;
    return to_l0;
  }

  npu::Graph graph{.name = "split-K"};
  npu::ArrayId a = graph.add(npu::Array{"A", side* depth* half_bytes});
  npu::ArrayId b = graph.add(npu::Array{"B", depth* side* half_bytes});
  npu::ArrayId c;
};

struct SplitK : starling::App {
  std::string parts = "2";
  bool no_clear = false;

  Description describe() const override {
    return {.name = "npu-split-k",
            .summary = "Multiply 16x1024x16 on a modelled Ascend A2, with K cut into parts",
            .example = "npu-split-k --parts 2",
            .computes = false};
  }

  void declare(starling::Options& options) override {
    options.add("parts", parts, "N", "Parts of K, one to a core")
        .one_of({"1", "2", "4", "8", "16"});
    options.add_flag("no-clear", no_clear, "Leave out the clearing of C");
  }

  void run(starling::Job& job) override {
    // Eighths, whose sums are exact in any order.
    std::vector<std::uint16_t> a;
    std::vector<std::uint16_t> b;
    for (Index i = 0; i < side * depth; ++i) {
      a.push_back(to_half(static_cast<float>(i * i % 17 - 8) / 8));
      b.push_back(to_half(static_cast<float>(i * i % 13 - 6) / 8));
    }
    std::vector<float> c(side * side, 1e6F);  // whatever was there before

    const Product product(std::stoi(parts), !no_clear);
    const npu::Result result =
        npu::Design(product.graph, "ascend-a2")
            .run({.inputs = {{product.a, std::as_bytes(std::span(a))},
                             {product.b, std::as_bytes(std::span(b))}},
                  .outputs = {{product.c, std::as_writable_bytes(std::span(c))}}});

    std::vector<float> expected(c.size());
    multiply(a, b, expected);
    job.report.add("equals_the_plain_product", c == expected);
    job.report.add("modelled_us", result.modelled_us);
    job.report.add("modelled_bottleneck", result.bottleneck);
  }
};

int main(int argc, char** argv) {
  SplitK split_k;
  return starling::run(argc, argv, split_k);
}
