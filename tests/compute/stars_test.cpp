#include "compute/conformance.hpp"

namespace starling {
namespace {

TEST_P(Conformance, MeanThresholdEqualsItsTwin) {
  for_all(40, [&](Random& random) {
    const bool wide = random.below(8) == 0;
    const int block = static_cast<int>(2 * between(random, 1, wide ? 3 : 30) + 1);
    const Index rows = between(random, 1, 6);
    const Index columns = wide ? between(random, 2040, 4200) : between(random, 1, 70);
    // A narrow range of values puts many pixels right at their mean.
    const double spread = random.below(2) == 0 ? 3 : 256;
    const auto image =
        random_grid<std::uint8_t>(random, rows + block - 1, columns + block - 1, 256 - spread, 256);
    const int offset =
        static_cast<int>(between(random, -1, 1) * (random.below(8) == 0 ? 1 << 30 : 1));
    Grid<std::uint8_t> actual(rows, columns);
    Grid<std::uint8_t> expected(rows, columns);

    device->run(MeanThreshold{image.view(), actual.view(), block, offset});
    twin->run(MeanThreshold{image.view(), expected.view(), block, offset});

    EXPECT_EQ(values_of(actual.view()), values_of(expected.view()));
  });
}

TEST_P(Conformance, MeanThresholdDoesNotOverflowOnWhiteWithTheLargestBlock) {
  constexpr int block = MeanThreshold::largest_block;
  const Grid<std::uint8_t> white(block, block + 39, 255);
  Grid<std::uint8_t> mask(1, 40);
  for (const int offset : {0, 1}) {
    device->run(MeanThreshold{white.view(), mask.view(), block, offset});
    EXPECT_EQ(values_of(mask.view()), std::vector<std::uint8_t>(40, offset * 255));
  }
}

TEST_P(Conformance, MeanThresholdRefusesAMissingHalo) {
  const Grid<std::uint8_t> image(4, 4, 0);
  Grid<std::uint8_t> mask(4, 4);
  EXPECT_THROW(device->run(MeanThreshold{image.view(), mask.view(), 3}), Error);
}

TEST_P(Conformance, MatchedFilterAgreesWithItsTwinAndIgnoresTheSplit) {
  for_all(20, [&](Random& random) {
    const Index radius = between(random, 0, 7);
    const bool wide = random.below(4) == 0;
    const Index rows = between(random, 1, wide ? 3 : 70);
    const Index columns = between(random, 1, wide ? 1100 : 40);
    const auto taps = random_grid<float>(random, 1, radius + 1, 0, 1);
    const auto image = random_grid<float>(random, rows + 2 * radius, columns + 2 * radius, 0, 1000);
    Grid<float> actual(rows, columns);
    Grid<float> expected(rows, columns);
    device->run(MatchedFilter{image.view(), actual.view(), taps.values()});
    twin->run(MatchedFilter{image.view(), expected.view(), taps.values()});
    EXPECT_LT(relative_error(values_of(actual.view()), values_of(expected.view())), 1e-6);

    const Range some_rows{random.below(rows), rows};
    const Range some_columns{random.below(columns), columns};
    Grid<float> part(some_rows.size(), some_columns.size());
    device->run(MatchedFilter{image.view().part(some_rows.widened(radius).shifted(radius),
                                                some_columns.widened(radius).shifted(radius)),
                              part.view(), taps.values()});
    EXPECT_EQ(values_of(part.view()), values_of(actual.view().part(some_rows, some_columns)));
  });
}

}  // namespace
}  // namespace starling
