#include "sharing/slices.hpp"

#include <starling/bytes.hpp>

namespace starling {
namespace {

/// One operation's slicing and outputs, before and after it is narrowed to some of its slices.
class Cut {
 public:
  explicit Cut(Range slices) : slices_(slices) {}

  Slicing slicing;
  std::vector<View<std::byte>> outputs;

  void operator()(MeanThreshold& op) { image(op.image, op.mask, 1); }
  void operator()(MatchedFilter& op) { image(op.image, op.filtered, std::ssize(op.taps)); }
  void operator()(ColorDetect& op) { image(op.image, op.result, 1); }
  template <class Sample>
  void operator()(ColorThreshold<Sample>& op) {
    image(op.image, op.result, 1);
  }
  template <class Sample>
  void operator()(Sobel<Sample>& op) {
    image(op.image, op.edges, 1);
  }
  template <class Sample>
  void operator()(Convolution<Sample>& op) {
    image(op.image, op.filtered, op.kernel.rows() * op.kernel.columns());
  }

  template <class T>
  void operator()(MatrixProduct<T>& op) {
    measure(op.c.rows(), op.c.columns(), op.depth());
    op.transpose_a ? columns(op.a) : rows(op.a);
    writes(rows(op.c));
  }

  // By samples, so that each device keeps all the weights however the shares move.
  void operator()(Dense& op) {
    measure(op.inputs.columns(), op.weights.rows(), op.weights.columns());
    columns(op.inputs);
    writes(columns(op.outputs));
  }
  void operator()(DenseBackward& op) {
    measure(op.inputs.columns(), op.weights.rows(), op.weights.columns());
    columns(op.errors);
    columns(op.inputs);
    writes(columns(op.input_errors));
  }
  void operator()(DenseGradient& op) {
    measure(op.errors.rows(), op.inputs.rows(), op.inputs.columns());
    rows(op.errors);
    writes(rows(op.gradient));
  }
  void operator()(DenseUpdate& op) {
    measure(op.errors.rows(), op.inputs.rows(), op.inputs.columns());
    rows(op.errors);
    writes(rows(op.parameters.values));
    writes(rows(op.parameters.first_moments));
    writes(rows(op.parameters.second_moments));
  }

  template <class T>
  void operator()(Accelerations<T>& op) {
    // Otherwise a target's place among the sources matters.
    if (op.acting != Sources::all) return writes(op.sums);
    measure(op.targets.columns(), op.sources.columns(), 1);
    columns(op.targets);
    writes(columns(op.sums));
  }

  /// The rest cost about as much as moving their operands to another device.
  void operator()(auto& /*op*/) {}

 private:
  template <class In, class Out>
  void image(View<In>& input, View<Out>& output, Index taps) {
    measure(output.rows(), output.columns(), taps);
    const Index halo = input.rows() - output.rows();
    input = input.part({slices_.begin, slices_.end + halo});
    writes(rows(output));
  }

  void measure(Index count, Index width, Index depth) {
    slicing = {count, static_cast<double>(width) * static_cast<double>(depth)};
  }

  template <class T>
  View<T> rows(View<T>& view) const {
    return view = view.part(slices_);
  }

  template <class T>
  View<T> columns(View<T>& view) const {
    return view = view.part({0, view.rows()}, slices_);
  }

  template <class T>
  void writes(View<T> view) {
    outputs.push_back(as_bytes(view));
  }

  Range slices_;
};

Cut cut(Operation& operation, Range slices) {
  Cut result(slices);
  std::visit(result, operation);
  return result;
}

/// The pulls among one set of bodies form a triangle, which is a square between two triangles of
/// half the side. Each target still meets its sources in their order.
void add_pieces(const Accelerations<float>& triangle, Index longest_side,
                std::vector<Operation>& pieces) {
  const Index side = triangle.targets.columns();
  if (side <= longest_side) return pieces.push_back(triangle);
  const auto piece = [&](Range targets, Range sources, Sources acting) {
    return Accelerations<float>{{triangle.targets.part({0, 3}, targets),
                                 triangle.sources.part({0, 4}, sources),
                                 triangle.sums.part({0, 3}, targets), triangle.softening, acting}};
  };
  const Range first{0, side / 2};
  const Range second{side / 2, side};
  add_pieces(piece(first, first, triangle.acting), longest_side, pieces);
  pieces.emplace_back(triangle.acting == Sources::after_target
                          ? piece(first, second, Sources::all)
                          : piece(second, first, Sources::all));
  add_pieces(piece(second, second, triangle.acting), longest_side, pieces);
}

}  // namespace

std::vector<Operation> pieces_of(const Operation& operation) {
  const auto* gravity = std::get_if<Accelerations<float>>(&operation);
  if (gravity == nullptr || gravity->acting == Sources::all) return {operation};
  gravity->check();
  constexpr Index too_short_to_share = 256;
  std::vector<Operation> pieces;
  add_pieces(*gravity, std::max(divide_up(gravity->targets.columns(), 8), too_short_to_share),
             pieces);
  return pieces;
}

Slicing slicing_of(const Operation& operation) {
  std::visit([](const auto& typed) { typed.check(); }, operation);
  Operation part = operation;
  return cut(part, {0, 0}).slicing;
}

Operation part_of(const Operation& operation, Range slices) {
  Operation part = operation;
  cut(part, slices);
  return part;
}

std::vector<View<std::byte>> outputs_of(const Operation& operation) {
  Operation whole = operation;
  return cut(whole, {0, slicing_of(operation).count}).outputs;
}

void SavedOutputs::save(const Operation& operation) {
  outputs_ = outputs_of(operation);
  copies_.resize(outputs_.size());
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    copies_[i].reshape(outputs_[i].rows(), outputs_[i].columns());
    copy(outputs_[i], copies_[i].view());
  }
}

void SavedOutputs::restore() const {
  for (std::size_t i = 0; i < outputs_.size(); ++i) copy(copies_[i].view(), outputs_[i]);
}

}  // namespace starling
