#include "dnn/scheme.hpp"

#include "dnn/sharing.hpp"

namespace starling::dnn {
namespace {

constexpr Index even_portion = 1000;

void put_rows(ByteWriter& state, View<const float> rows) {
  for (Index row = 0; row < rows.rows(); ++row) state.put_all(rows.row(row));
}

void get_rows(ByteReader& state, View<float> rows) {
  for (Index row = 0; row < rows.rows(); ++row) {
    const std::vector<float> values = state.get_all<float>();
    if (std::ssize(values) != rows.columns()) throw Error("the checkpoint has other layers");
    std::ranges::copy(values, rows.row(row).begin());
  }
}

}  // namespace

Scheme::Scheme(const Job& job, Network& network, const Feed& feed,
               const std::function<int(const Layer&)>& slices_for)
    : world_(job.world),
      device_(job.device),
      network_(network),
      feed_(feed),
      portions_(even_portion * world_.size(), world_.size()),
      errors_(network.size()) {
  for (std::size_t layer = 0; layer < network.size(); ++layer) {
    const Partition cuts(network[layer].neurons(), slices_for(network[layer]));
    for (int part = 0; part < cuts.parts() && !cuts[part].empty(); ++part) {
      Slice slice{layer, cuts[part], Partition(cuts[part].size(), world_.size())};
      for (Grid<float>& moments : slice.moments) {
        moments = Grid<float>(slice.of(world_.rank()).size(), network[layer].stride(), 0);
      }
      slices_.push_back(std::move(slice));
    }
  }
}

bool Scheme::move_neurons(Balancer& balancer, double least_gain) {
  const auto speeds = balancer.after_step(static_cast<double>(portions_[world_.rank()].size()));
  const auto portions = speeds ? better_shares(portions_, *speeds, least_gain) : std::nullopt;
  if (!portions) return false;
  synchronize();
  portions_ = *portions;
  for (Slice& slice : slices_) {
    const Index stride = network_[slice.layer].stride();
    const Partition before = std::exchange(slice.shares, shares_of(slice.neurons.size()));
    for (Grid<float>& moments : slice.moments) {
      const std::vector<float> moved =
          reshare(world_, moments.values(), before.scaled(stride), slice.shares.scaled(stride));
      moments.reshape(slice.of(world_.rank()).size(), stride);
      std::ranges::copy(moved, moments.values().begin());
    }
  }
  return true;
}

void Scheme::reshape(Index samples) {
  activations_.reshape(network_, samples);
  for (std::size_t layer = 0; layer < network_.size(); ++layer) {
    errors_[layer].reshape(network_[layer].neurons(), samples);
  }
}

Parameters Scheme::parameters_of(Slice& slice) {
  const View<float> values = network_[slice.layer].parameters(slice.of(world_.rank()));
  const Range columns{0, values.columns()};
  return {values, columns_of(slice.moments[0], columns), columns_of(slice.moments[1], columns)};
}

void Scheme::publish(const Slice& slice) {
  Layer& layer = network_[slice.layer];
  world_.all_gather_in_place(layer.storage(slice.neurons), slice.shares.scaled(layer.stride()));
}

// A row for each neuron, without padding: all the weights, then all of each kind of moment.
void Scheme::save(ByteWriter& state) {
  synchronize();
  for (const Layer& layer : network_) {
    if (world_.is_root()) put_rows(state, layer.parameters(layer.all()));
  }
  for (const std::size_t kind : {0, 1}) {
    for (const Slice& slice : slices_) {
      const Layer& layer = network_[slice.layer];
      const std::vector<float> all = world_.gather(slice.moments.at(kind).values());
      if (!world_.is_root()) continue;
      put_rows(state, {all.data(), slice.neurons.size(), layer.inputs() + 1, layer.stride()});
    }
  }
}

void Scheme::restore(ByteReader& state) {
  for (Layer& layer : network_) {
    if (world_.is_root()) get_rows(state, layer.parameters(layer.all()));
  }
  share_network(world_, network_);
  for (const std::size_t kind : {0, 1}) {
    for (Slice& slice : slices_) {
      const Layer& layer = network_[slice.layer];
      Grid<float> all(world_.is_root() ? slice.neurons.size() : 0, layer.stride(), 0);
      get_rows(state, columns_of(all, {0, layer.inputs() + 1}));
      std::ranges::copy(world_.scatter(all.values(), slice.shares.scaled(layer.stride())),
                        slice.moments.at(kind).values().begin());
    }
  }
}

}  // namespace starling::dnn
