#include <array>

#include "compute/conformance.hpp"

namespace starling {
namespace {

constexpr float nan = std::numeric_limits<float>::quiet_NaN();

Grid<float> signed_grid(Random& random, Index rows, Index columns) {
  return random_grid<float>(random, rows, columns, -1, 1);
}

double error_of(const Grid<float>& actual, const Grid<float>& expected) {
  return relative_error(values_of(actual.view()), values_of(expected.view()));
}

Range some_of(Random& random, Index total) {
  const Index begin = random.below(total);
  return {begin, between(random, begin + 1, total)};
}

/// Now and then one size is long enough for the product to be cut into blocks.
struct Sizes {
  explicit Sizes(Random& random)
      : neurons(between(random, 1, 20)),
        inputs(between(random, 1, random.below(6) == 0 ? 1100 : 70)),
        samples(between(random, 1, inputs < 20 ? 600 : 40)) {}

  Index neurons;
  Index inputs;
  Index samples;
};

/// Parameters and moments. The same seed gives the same values.
struct State {
  State(Index rows, Index columns, Random random)
      : values(signed_grid(random, rows, columns)),
        first(signed_grid(random, rows, columns)),
        second(random_grid<float>(random, rows, columns, 0, 1)) {}

  Parameters part(Range rows) {
    return {values.view().part(rows), first.view().part(rows), second.view().part(rows)};
  }
  Parameters all() { return part({0, values.rows()}); }

  Grid<float> values;
  Grid<float> first;
  Grid<float> second;
};

StepRule random_rule(Random& random) {
  return {.kind = random.below(2) == 0 ? StepRule::Kind::adam : StepRule::Kind::sgd,
          .rate = 0.1F,
          .momentum = 0.8F,
          .memory = 0.9F,
          .decay = 0.05F};
}

template <class T>
void expect_gathers_as_twin(Device& device, Device& twin, Random& random) {
  const Index features = between(random, 1, 600);
  const auto samples = random_grid<T>(random, 9, features, 0, 256);
  const auto picks = random_grid<std::int32_t>(random, 1, between(random, 1, 40), 0, 9);
  const auto offsets = signed_grid(random, 1, features);
  const auto factors = signed_grid(random, 1, features);
  Grid<float> actual(features, picks.columns(), nan);
  Grid<float> expected(features, picks.columns());
  GatherBatch<T> gather{samples.view(), picks.values(), offsets.values(), factors.values(),
                        actual.view()};
  device.run(gather);
  gather.inputs = expected.view();
  twin.run(gather);
  EXPECT_EQ(values_of(actual.view()), values_of(expected.view()));
}

TEST_P(Conformance, GatherBatchEqualsItsTwin) {
  for_all(6, [&](Random& random) {
    expect_gathers_as_twin<std::uint8_t>(*device, *twin, random);
    expect_gathers_as_twin<float>(*device, *twin, random);
  });
}

TEST_P(Conformance, DenseAgreesWithItsTwinAndIgnoresTheSplit) {
  for_all(15, [&](Random& random) {
    const auto [neurons, inputs, samples] = Sizes(random);
    const auto weights = signed_grid(random, neurons, inputs);
    const auto biases = signed_grid(random, neurons, 1);
    const auto batch = signed_grid(random, inputs, samples);
    const bool rectify = random.below(2) == 0;
    Grid<float> actual(neurons, samples, nan);
    Grid<float> expected(neurons, samples);
    device->run(Dense{weights.view(), biases.view(), batch.view(), actual.view(), rectify});
    twin->run(Dense{weights.view(), biases.view(), batch.view(), expected.view(), rectify});
    EXPECT_LT(error_of(actual, expected), 1e-5);

    const Range rows = some_of(random, neurons);
    const Range columns = some_of(random, samples);
    Grid<float> part(rows.size(), columns.size());
    device->run(Dense{weights.view().part(rows), biases.view().part(rows),
                      batch.view().part({0, inputs}, columns), part.view(), rectify});
    EXPECT_EQ(values_of(part.view()), values_of(actual.view().part(rows, columns)));
  });
}

TEST_P(Conformance, DenseBackwardAgreesWithItsTwinAndIgnoresTheSplit) {
  for_all(15, [&](Random& random) {
    const auto [neurons, inputs, samples] = Sizes(random);
    const auto weights = signed_grid(random, neurons, inputs);
    const auto errors = signed_grid(random, neurons, samples);
    const auto batch = signed_grid(random, inputs, samples);
    Grid<float> actual(inputs, samples, nan);
    Grid<float> expected(inputs, samples);
    device->run(DenseBackward{weights.view(), errors.view(), batch.view(), actual.view()});
    twin->run(DenseBackward{weights.view(), errors.view(), batch.view(), expected.view()});
    EXPECT_LT(error_of(actual, expected), 1e-5);

    const Range some = some_of(random, inputs);
    Grid<float> part(some.size(), samples);
    device->run(DenseBackward{weights.view().part({0, neurons}, some), errors.view(),
                              batch.view().part(some), part.view()});
    EXPECT_EQ(values_of(part.view()), values_of(actual.view().part(some)));
  });
}

TEST_P(Conformance, DenseGradientAgreesWithItsTwin) {
  for_all(15, [&](Random& random) {
    const auto [neurons, inputs, samples] = Sizes(random);
    const auto errors = signed_grid(random, neurons, samples);
    const auto batch = signed_grid(random, inputs, samples);
    Grid<float> actual(neurons, inputs + 1, nan);
    Grid<float> expected(neurons, inputs + 1);
    device->run(DenseGradient{errors.view(), batch.view(), actual.view()});
    twin->run(DenseGradient{errors.view(), batch.view(), expected.view()});
    EXPECT_LT(error_of(actual, expected), 1e-5);
  });
}

TEST_P(Conformance, OptimizerStepAgreesWithItsTwin) {
  for_all(15, [&](Random& random) {
    const Index rows = between(random, 1, 9);
    const Index columns = between(random, 1, random.below(3) == 0 ? 2500 : 40);
    const auto terms = signed_grid(random, 3 * rows, columns);
    std::vector<View<const float>> gradients;
    for (Index term = random.below(3); term < 3; ++term) {
      gradients.push_back(terms.view().part({term * rows, (term + 1) * rows}));
    }
    const StepRule rule = random_rule(random);
    State actual(rows, columns, random);
    State expected(rows, columns, random);
    device->run(OptimizerStep{gradients, actual.all(), rule});
    twin->run(OptimizerStep{gradients, expected.all(), rule});
    EXPECT_LT(error_of(actual.values, expected.values), 1e-5);
    EXPECT_LT(error_of(actual.first, expected.first), 1e-5);
    EXPECT_LT(error_of(actual.second, expected.second), 1e-5);
  });
}

TEST_P(Conformance, DenseUpdateInAnySplitEqualsAGradientAndAStep) {
  for_all(15, [&](Random& random) {
    const auto [neurons, inputs, samples] = Sizes(random);
    const auto errors = signed_grid(random, neurons, samples);
    const auto batch = signed_grid(random, inputs, samples);
    const StepRule rule = random_rule(random);
    const Index cut = between(random, 0, neurons);
    State fused(neurons, inputs + 1, random);
    State apart(neurons, inputs + 1, random);
    State by_twin(neurons, inputs + 1, random);

    Grid<float> gradient(neurons, inputs + 1);
    device->run(DenseGradient{errors.view(), batch.view(), gradient.view()});
    const std::array<View<const float>, 1> terms{gradient.view()};
    device->run(OptimizerStep{terms, apart.all(), rule});
    for (const Range rows : {Range{0, cut}, Range{cut, neurons}}) {
      device->run(DenseUpdate{errors.view().part(rows), batch.view(), fused.part(rows), rule});
    }
    twin->run(DenseUpdate{errors.view(), batch.view(), by_twin.all(), rule});

    EXPECT_EQ(values_of(fused.values.view()), values_of(apart.values.view()));
    EXPECT_EQ(values_of(fused.first.view()), values_of(apart.first.view()));
    EXPECT_EQ(values_of(fused.second.view()), values_of(apart.second.view()));
    EXPECT_LT(error_of(fused.values, by_twin.values), 1e-5);
  });
}

TEST_P(Conformance, MomentsWithoutAGradientDecayToZeroAndAreNeverSubnormal) {
  const Grid<float> zero(1, 19, 0);
  const std::array terms{zero.view()};
  State state(1, 19, Random(1));
  for (int step = 0; step < 200; ++step) {
    device->run(
        OptimizerStep{terms, state.all(), {.rate = 0.01F, .momentum = 0.5F, .memory = 0.5F}});
    for (const Grid<float>* grid : {&state.values, &state.first, &state.second}) {
      for (const float value : grid->values()) ASSERT_TRUE(value == 0 || std::isnormal(value));
    }
  }
  EXPECT_EQ(values_of(state.first.view()), values_of(zero.view()));
  EXPECT_EQ(values_of(state.second.view()), values_of(zero.view()));
}

TEST_P(Conformance, SoftmaxLossAgreesWithItsTwinAndIgnoresTheSplit) {
  for_all(15, [&](Random& random) {
    const Index classes = between(random, 2, 12);
    const Index samples = between(random, 4, 70);
    const double reach = random.below(3) == 0 ? 500 : 5;
    const auto logits = random_grid<float>(random, classes, samples, -reach, reach);
    const auto labels = random_grid<std::int32_t>(random, 1, samples, -2, classes);
    const auto results_on = [&](Device& on, Range some) {
      Grid<float> results(classes + 1, some.size(), nan);
      on.run(SoftmaxLoss{logits.view().part({0, classes}, some),
                         labels.view().part({0, 1}, some).row(0), results.view().part({0, classes}),
                         results.view().row(classes), 0.25F});
      return results;
    };
    const Grid<float> actual = results_on(*device, {0, samples});
    const Grid<float> expected = results_on(*twin, {0, samples});
    for (const Range rows : {Range{0, classes}, Range{classes, classes + 1}}) {
      EXPECT_LT(relative_error(values_of(actual.view().part(rows)),
                               values_of(expected.view().part(rows))),
                1e-5);
    }
    const Range some = some_of(random, samples);
    EXPECT_EQ(values_of(results_on(*device, some).view()),
              values_of(actual.view().part({0, classes + 1}, some)));
  });
}

TEST_P(Conformance, ANanPassesThroughReluAndSoftmaxToTheLoss) {
  const Grid<float> weights(3, 1, 1);
  const Grid<float> inputs(1, 19, 1);
  const std::vector<std::int32_t> labels(19, 0);
  for (Index poisoned = 0; poisoned < 3; ++poisoned) {
    Grid<float> biases(3, 1, 0);
    biases(poisoned, 0) = nan;
    Grid<float> outputs(3, 19);
    Grid<float> errors(3, 19);
    std::vector<float> losses(19);
    device->run(Dense{weights.view(), biases.view(), inputs.view(), outputs.view(), true});
    device->run(SoftmaxLoss{outputs.view(), labels, errors.view(), losses});
    for (const float loss : losses) EXPECT_TRUE(std::isnan(loss));
  }
}

TEST_P(Conformance, NetworkOperationsRefuseShapesThatDoNotFit) {
  Grid<float> square(2, 2, 0);
  Grid<float> wide(2, 3, 0);
  State state(2, 2, Random(1));
  const std::vector<std::int32_t> missing{0, 2};
  const std::vector<float> two(2);
  EXPECT_THROW(
      device->run(GatherBatch<float>{square.view(), missing, two, two, state.values.view()}),
      Error);
  EXPECT_THROW(device->run(Dense{wide.view(), square.view(), square.view(), square.view()}), Error);
  EXPECT_THROW(device->run(DenseBackward{wide.view(), square.view(), square.view(), square.view()}),
               Error);
  EXPECT_THROW(device->run(DenseGradient{wide.view(), wide.view(), square.view()}), Error);
  EXPECT_THROW(device->run(DenseUpdate{wide.view(), wide.view(), state.all()}), Error);
  EXPECT_THROW(device->run(OptimizerStep{{}, state.all()}), Error);
  EXPECT_THROW(device->run(SoftmaxLoss{wide.view(), missing, wide.view()}), Error);
}

}  // namespace
}  // namespace starling
