#include <omp.h>

#include "compute/conformance.hpp"

namespace starling {
namespace {

/// Bodies in a cube, a quarter of them massless.
template <class T>
Grid<T> random_bodies(Random& random, Index count) {
  Grid<T> bodies = random_grid<T>(random, 4, count, -1, 1);
  for (T& mass : bodies.view().row(3)) mass = std::max<T>(mass + T{0.5}, 0);
  return bodies;
}

template <class Sum, class T>
void expect_twin_and_any_split(Device& device, Device& twin, Index components, double tolerance) {
  for_all(12, [&](Random& random) {
    const Index count = between(random, 1, random.below(4) == 0 ? 200 : 40);
    const Grid<T> bodies = random_bodies<T>(random, count);
    const auto softening = static_cast<T>(random.below(2) == 0 ? 0 : 0.1);
    // The order of a ring: each share meets its later bodies, the other shares, its earlier ones.
    const auto sum_in_shares = [&](Device& on, std::vector<Range> shares) {
      Grid<T> sums(components, count, 0);
      for (std::size_t turn = 0; turn < shares.size(); ++turn) {
        const auto meet = [&](Range sources, Sources acting) {
          on.run(Sum{{bodies.view().part({0, 3}, shares[0]), bodies.view().part({0, 4}, sources),
                      sums.view().part({0, components}, shares[0]), softening, acting}});
        };
        meet(shares[0], Sources::after_target);
        for (const Range other : std::span(shares).subspan(1)) meet(other, Sources::all);
        meet(shares[0], Sources::before_target);
        std::ranges::rotate(shares, shares.begin() + 1);
      }
      return values_of(sums.view());
    };
    const auto whole = sum_in_shares(device, {{0, count}});
    EXPECT_LT(relative_error(whole, sum_in_shares(twin, {{0, count}})), tolerance);

    const Index cut = between(random, 0, count);
    const Index next_cut = between(random, cut, count);
    const int threads = omp_get_max_threads();
    omp_set_num_threads(static_cast<int>(between(random, 1, 4)));
    EXPECT_EQ(whole, sum_in_shares(device, {{0, cut}, {cut, next_cut}, {next_cut, count}}));
    omp_set_num_threads(threads);
  });
}

TEST_P(Conformance, SingleAccelerationsAgreeWithTheirTwinAndIgnoreTheSplit) {
  expect_twin_and_any_split<Accelerations<float>, float>(*device, *twin, 3, 1e-6);
}

TEST_P(Conformance, DoubleAccelerationsAgreeWithTheirTwinAndIgnoreTheSplit) {
  expect_twin_and_any_split<Accelerations<double>, double>(*device, *twin, 3, 2e-15);
}

TEST_P(Conformance, PotentialsAgreeWithTheirTwinAndIgnoreTheSplit) {
  expect_twin_and_any_split<Potentials, double>(*device, *twin, 1, 2e-15);
}

/// The worst relative error in the pull of a unit mass, at distances from 1/reach to reach.
template <class T>
double worst_error_of_one_pull(Device& device, double reach) {
  constexpr Index count = 4000;
  Random random(1);
  Grid<T> targets(3, count, 0);
  for (T& x : targets.view().row(0)) x = static_cast<T>(-std::pow(reach, random.uniform(-1, 1)));
  Grid<T> source(4, 1, 0);
  source(3, 0) = 1;
  Grid<T> pulls(3, count, 0);
  device.run(Accelerations<T>{{targets.view(), source.view(), pulls.view()}});
  double worst = 0;
  for (Index i = 0; i < count; ++i) {
    const double error = std::abs(double{pulls(0, i)} * targets(0, i) * targets(0, i) - 1);
    if (!(error <= worst)) worst = std::isnan(error) ? HUGE_VAL : error;
  }
  return worst;
}

TEST_P(Conformance, OnePullFollowsTheInverseSquareOverTheWholeStatedRange) {
  EXPECT_LT(worst_error_of_one_pull<float>(*device, 1e10), 1.5e-6);
  EXPECT_LT(worst_error_of_one_pull<double>(*device, 1e18), 2e-15);
}

TEST_P(Conformance, OnlyASourceWithMassSpoilsATargetThatSitsOnIt) {
  for (const double mass : {0.0, 1.0}) {
    Grid<double> source(4, 1, 0.5);
    source(3, 0) = mass;
    Grid<double> pull(3, 1, 7);
    device->run(Accelerations<double>{{source.view().part({0, 3}), source.view(), pull.view()}});
    EXPECT_TRUE(mass == 0 ? pull(0, 0) == 7 : !std::isfinite(pull(0, 0))) << pull(0, 0);
  }
}

TEST_P(Conformance, AccelerationsRefuseTooFewSums) {
  const Grid<float> bodies(4, 5, 1);
  Grid<float> sums(3, 4);
  EXPECT_THROW(
      device->run(Accelerations<float>{{bodies.view().part({0, 3}), bodies.view(), sums.view()}}),
      Error);
}

}  // namespace
}  // namespace starling
