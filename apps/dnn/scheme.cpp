#include "dnn/scheme.hpp"

#include <starling/spread.hpp>

namespace starling::dnn {
namespace {

using nn::Call;
using nn::Tensor;
using nn::Value;

/// More groups serve more ranks. Each costs a copy of a convolution's gradient.
Index group_size(const Learner& learner, Index batch) {
  constexpr Index most_groups = 32;
  constexpr Index most_floats = Index{8} << 20;
  Index largest = 0;
  for (const nn::Node& node : learner.network().nodes) {
    if (node.op == "Conv" || node.op == "BatchNormalization")
      largest = std::max(largest, learner.network().values[node.inputs[1]].count());
  }
  return largest == 0 ? 1
                      : divide_up(batch, std::clamp<Index>(most_floats / largest, 4, most_groups));
}

/// A tensor of samples by features, as a matrix with a column for each sample.
View<float> by_columns(const Tensor& tensor) {
  return tensor.transposed().matrix();
}

/// Gives each rank the block that it wants of a matrix. This rank's own lies in `values`.
View<const float> fetch(const World& world, View<float> values,
                        const std::function<Block(int)>& held,
                        const std::function<Block(int)>& wanted, Grid<float>& room) {
  if (world.size() == 1) return values;
  const Block own = wanted(world.rank());
  room.reshape(own.rows.size(), own.columns.size());
  redistribute(world, Spread<float>::of(held, values, held(world.rank())),
               Spread<float>::of(wanted, room.view(), own));
  return room.view();
}

/// Makes the node's kernels run inside `around`, which may hand them a narrower call.
void wrap(nn::Node& node, const std::function<void(Call, const nn::Operator::Kernel&)>& around) {
  nn::Operator op = nn::operator_of(node);
  for (nn::Operator::Kernel* kernel : {&op.plain, &op.tuned, &op.composed}) {
    if (*kernel) *kernel = [around, inner = *kernel](Call& call) { around(call, inner); };
  }
  node.custom = std::make_shared<const nn::Operator>(std::move(op));
}

void narrow_inputs(Call& call, std::initializer_list<std::size_t> places, int axis, Range part) {
  for (const std::size_t place : places) {
    if (call.has(place)) call.inputs[place] = call.inputs[place].part(axis, part);
  }
}

}  // namespace

Scheme::Scheme(const Job& job, Parallel parallel, Learner& learner, const Feed& feed, Index batch)
    : world_(job.world),
      device_(job.device),
      learner_(learner),
      feed_(feed),
      splits_layers_(parallel == Parallel::model && job.world.size() > 1),
      group_(group_size(learner, batch)) {
  plan(batch);
}

Range Scheme::samples_of(int rank) const {
  return Range{groups_[rank].begin * group_, groups_[rank].end * group_}.within({0, total_});
}

Partition Scheme::sample_shares() const {
  std::vector<Index> sizes(world_.size());
  for (int rank = 0; rank < world_.size(); ++rank) sizes[rank] = samples_of(rank).size();
  return Partition::of_sizes(sizes);
}

void Scheme::plan(Index samples) {
  const Partition groups = learner_.shares_of(divide_up(samples, group_));
  if (samples == total_ && fractions_of(groups) == fractions_of(groups_)) return;
  program_.reset();
  total_ = samples;
  groups_ = groups;

  nn::Graph graph = learner_.network();
  nn::Batch batch{total_, held_by(world_.rank()), group_};
  graph.values[graph.inputs[0]] = input_for(graph.values[graph.inputs[0]], batch.own.size());
  for (const auto& [value, weights] : learner_.places()) graph.inputs.push_back(value);
  if (!splits_layers_ && world_.size() > 1)
    batch.gather = std::bind_front(&Scheme::add_gathering, this);
  nn::Tape tape(std::move(graph), batch, std::bind_front(&Scheme::add_update, this));
  for (nn::Node& node : tape.graph.nodes) {
    if (splits_layers_) split_layer(tape.graph, node);
  }
  error_ = tape.error;
  seed_ = tape.seed;
  tape.graph.values[error_] =
      Tensor::described(nn::Type::float32, tape.shape(error_), nn::samples_last);
  program_.emplace(std::move(tape.graph), device_);
}

Score Scheme::forward(Picks batch, const Variation& variation) {
  plan(std::ssize(batch));
  batch_ = batch;
  variation_ = variation;
  nn::Program& program = *program_;
  const nn::Graph& network = learner_.network();
  const Range held = held_by(world_.rank());
  feed_.load(device_, part_of(batch, held), program[network.inputs[0]], variation);
  *program[seed_].as<std::uint64_t>() = variation.seed;
  program.run({0, program.steps_until(network.outputs[0])});

  const Tensor outputs = nn::arranged(program[network.outputs[0]], nn::samples_last);
  std::vector<Verdict> verdicts(batch.size());
  std::ranges::copy(feed_.judge(device_, part_of(batch, held), by_columns(outputs),
                                by_columns(program[error_]), 1 / static_cast<float>(total_)),
                    verdicts.data() + held.begin);
  if (!splits_layers_) world_.all_gather_in_place(verdicts, sample_shares());
  return feed_.score_of(batch, verdicts, true);
}

void Scheme::backward(const StepRule& rule) {
  rule_ = rule;
  program_->run({program_->steps_until(learner_.network().outputs[0]), program_->steps()});
}

Value Scheme::add_gathering(nn::Graph& graph, Value groups) const {
  const auto shapes = [this](Call& call) {
    call.give(nn::Type::float32, {groups_.total(), call.in(0).shape[1]});
  };
  const auto gather = [this](Call& call) {
    nn::copy(call.in(0), call.out().part(0, groups_[world_.rank()]));
    world_.all_gather_in_place(call.out().values(), groups_.scaled(call.out().shape[1]));
  };
  return graph.add(
      nn::node_of({.name = "gather_groups", .shapes = shapes, .composed = gather}, {groups}));
}

// A dense layer is cut by neurons. Going back it is cut by its inputs, which are the neurons of the
// layer before. A convolution is cut by samples.
void Scheme::split_layer(const nn::Graph& graph, nn::Node& node) {
  const bool is_forward = node.op == "Gemm";
  if ((is_forward || node.op == DenseBackward::name) &&
      learner_.places().contains(node.inputs[1])) {
    // The first layer's errors go no further back, so only their owners need them.
    const nn::Node& first = graph.nodes[0];
    const bool gathers = is_forward || first.op != "Gemm" || graph.nodes[1].op != "Relu" ||
                         graph.nodes[2].op != "Gemm" ||
                         graph.nodes[2].inputs[1] != node.inputs[1] ||
                         graph.nodes[2].inputs[0] != graph.nodes[1].outputs[0] ||
                         graph.nodes[1].inputs[0] != first.outputs[0];
    wrap(node, [=, this](Call call, const nn::Operator::Kernel& kernel) {
      const Tensor whole = call.out();
      const Partition shares = learner_.shares_of(whole.shape[1]);
      narrow_inputs(call, {1, 2}, is_forward ? 0 : 1, shares[world_.rank()]);
      call.outputs[0] = whole.part(1, shares[world_.rank()]);
      if (call.out().count() > 0) kernel(call);
      if (gathers) world_.all_gather_in_place(whole.values(), shares.scaled(total_));
    });
  } else if (node.op == "Conv" || node.op == "conv_gradient") {
    wrap(node, [this, is_gradient = node.op != "Conv"](Call call,
                                                       const nn::Operator::Kernel& kernel) {
      const Tensor whole = call.out();
      const Range own = samples_of(world_.rank());
      is_gradient ? narrow_inputs(call, {0, 1}, 0, own) : narrow_inputs(call, {0, 3, 4}, 0, own);
      call.outputs[0] = whole.part(0, is_gradient ? groups_[world_.rank()] : own);
      kernel(call);
      if (!is_gradient)
        world_.all_gather_in_place(whole.values(), sample_shares().scaled(whole.count() / total_));
    });
  }
}

void Scheme::add_update(nn::Graph& graph, const nn::Gradient& gradient) {
  using enum nn::Gradient::Kind;
  Weights* weights = learner_.places().at(gradient.parameter);
  const auto shapes = [kind = gradient.kind](Call& call) {
    for (std::size_t place = 0; place < 2 && kind == factors; ++place)
      call.arrange(place, nn::samples_last);
  };
  const auto update = [this, weights, kind = gradient.kind,
                       is_first = gradient.inputs == graph.inputs[0]](Call& call) {
    if (kind == factors) return update_dense(*weights, call, is_first);
    if (kind != mean) return update_by_terms(*weights, call.in(0), kind == whole);
    for (const float* latest = call.in(0).as<float>(); float& value : weights->storage.values())
      value += (*latest++ - value) / 10;
  };
  graph.add(nn::node_of({.name = "update", .shapes = shapes, .composed = update},
                        {gradient.value, gradient.inputs}),
            0);
}

// The gradient is the errors times the inputs. These two travel, and a neuron's owner multiplies
// them over the whole batch.
void Scheme::update_dense(Weights& weights, const Call& call, bool is_first) {
  const Range own = weights.owners[world_.rank()];
  const Range batch{0, total_};
  const Range neurons{0, weights.rows()};
  const Range features{0, weights.columns - 1};
  View<const float> errors = by_columns(call.in(0));
  View<const float> inputs = by_columns(call.in(1));
  if (splits_layers_) {
    errors = errors.part(own);
  } else if (world_.size() > 1) {
    errors = fetch(
        world_, by_columns(call.in(0)),
        [&](int rank) {
          return Block{neurons, samples_of(rank)};
        },
        [&](int rank) {
          return Block{weights.owners[rank], batch};
        },
        received_[0]);
    if (is_first) {
      // Every rank has the data, so the first layer's inputs need never travel.
      received_[1].reshape(features.size(), total_);
      Tensor all =
          Tensor::described(nn::Type::float32, {total_, features.size()}, nn::samples_last);
      all.data = reinterpret_cast<std::byte*>(received_[1].values().data());
      feed_.load(device_, batch_, all, variation_);
      inputs = received_[1].view();
    } else {
      inputs = fetch(
          world_, by_columns(call.in(1)),
          [&](int rank) {
            return Block{features, samples_of(rank)};
          },
          [&](int) {
            return Block{features, batch};
          },
          received_[1]);
    }
  }
  if (!own.empty())
    device_.run(DenseUpdate{errors, inputs, weights.share_of(world_.rank()), rule_});
  if (!splits_layers_) return learner_.publish(weights);
  if (is_first) return;
  // A rank needs only its own rows, and the columns through which it carries errors back.
  const Block whole{neurons, features};
  const Partition columns = learner_.shares_of(features.size());
  redistribute(world_,
               Spread<float>::of(
                   [&](int rank) {
                     return Block{weights.owners[rank], features};
                   },
                   weights.values(), whole),
               Spread<float>::of(
                   [&](int rank) {
                     return Block{neurons, columns[rank]};
                   },
                   weights.values(), whole));
}

// A row's owner gets the terms of all the groups, and adds them in their order.
void Scheme::update_by_terms(Weights& weights, const Tensor& terms, bool is_whole) {
  const Index size = weights.rows() * weights.columns;
  const Partition elements = weights.owners.scaled(weights.columns);
  const Range own = groups_[world_.rank()];
  View<const float> all =
      View<const float>(terms.as<float>(), 1, size).part({0, 1}, elements[world_.rank()]);
  if (!is_whole) {
    const View<float> held(terms.as<float>() + (splits_layers_ ? own.begin * size : 0), own.size(),
                           size);
    all = fetch(
        world_, held,
        [&](int rank) {
          return Block{groups_[rank], {0, size}};
        },
        [&](int rank) {
          return Block{{0, groups_.total()}, elements[rank]};
        },
        received_[0]);
  }
  std::vector<View<const float>> gradients;
  for (Index term = 0; term < all.rows() && !all.empty(); ++term) {
    gradients.emplace_back(&all(term, 0), all.columns() / weights.columns, weights.columns);
  }
  StepRule rule = rule_;
  if (weights.role != Weights::Role::layer) rule.decay = 0;
  if (!gradients.empty())
    device_.run(OptimizerStep{gradients, weights.share_of(world_.rank()), rule});
  learner_.publish(weights);
}

}  // namespace starling::dnn
