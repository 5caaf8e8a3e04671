#include "dnn/inference.hpp"

namespace starling::dnn {

Score Score::of(std::span<const Verdict> verdicts, std::span<const std::int32_t> labels) {
  Score score;
  for (std::size_t at = 0; at < verdicts.size(); ++at) {
    score.add({1, verdicts[at].loss, verdicts[at].label == labels[at] ? 1.0 : 0.0});
  }
  return score;
}

void Score::add(const Score& more) {
  samples += more.samples;
  loss += more.loss;
  right += more.right;
}

void Activations::reshape(const Network& network, Index samples) {
  grids_.resize(network.size() + 1);
  grids_[0].reshape(network[0].inputs(), samples);
  for (std::size_t layer = 0; layer < network.size(); ++layer) {
    grids_[layer + 1].reshape(network[layer].neurons(), samples);
  }
}

void Activations::forward(Device& device, const Network& network, std::size_t layer, Range neurons,
                          Range samples) {
  device.run(Dense{.weights = network[layer].weights(neurons),
                   .biases = network[layer].biases(neurons),
                   .inputs = columns_of(grids_[layer], samples),
                   .outputs = grids_[layer + 1].view().part(neurons, samples),
                   .rectify = layer + 1 < network.size()});
}

std::vector<Verdict> judge(Device& device, View<const float> logits,
                           std::span<const std::int32_t> labels, View<float> errors, float scale) {
  std::vector<float> losses(labels.size());
  device.run(SoftmaxLoss{logits, labels, errors, losses, scale});
  std::vector<Verdict> verdicts;
  verdicts.reserve(labels.size());
  for (const float loss : losses) {
    const Index sample = std::ssize(verdicts);
    std::int32_t best = 0;
    for (std::int32_t label = 1; label < logits.rows(); ++label) {
      best = logits(label, sample) > logits(best, sample) ? label : best;
    }
    verdicts.push_back({best, loss});
  }
  return verdicts;
}

std::vector<Verdict> classify(Device& device, const Network& network, const Feed& feed, Picks picks,
                              const std::function<void(Index samples)>& done) {
  // Enough samples to repay reading the weights, in at most some 16 MB of activations.
  Index rows = network[0].inputs();
  for (const Layer& layer : network) rows += layer.neurons();
  const Index block = std::clamp<Index>((Index{4} << 20) / rows, 1, 128);

  std::vector<Verdict> verdicts;
  Activations activations;
  Grid<float> errors;
  for (Index first = 0; first < std::ssize(picks); first += block) {
    const Picks some = part_of(picks, Range{first, first + block}.within({0, std::ssize(picks)}));
    const Index count = std::ssize(some);
    activations.reshape(network, count);
    errors.reshape(network.back().neurons(), count);
    feed.load(device, some, activations[0].view());
    for (std::size_t layer = 0; layer < network.size(); ++layer) {
      activations.forward(device, network, layer, network[layer].all(), {0, count});
    }
    std::ranges::copy(
        judge(device, activations.logits().view(), feed.labels(some), errors.view(), 1),
        std::back_inserter(verdicts));
    done(count);
  }
  return verdicts;
}

}  // namespace starling::dnn
