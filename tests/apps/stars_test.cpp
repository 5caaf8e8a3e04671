#include <hwy/targets.h>

#include <cmath>

#include "property.hpp"
#include "stars/pixel_kernels.hpp"
#include "stars/seams.hpp"
#include "stars/tiling.hpp"

namespace starling::stars {
namespace {

constexpr float blank = std::numeric_limits<float>::quiet_NaN();

template <class Property>
void on_every_instruction_set(Property property) {
  hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() | HWY_STATIC_TARGET);
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    for_all(20, property);
  }
  hwy::SetSupportedTargetsForTest(0);
}

/// Random pixels, some of them blank, with the slack that the kernels need.
struct Patch {
  explicit Patch(Random& random)
      : rows(between(random, 1, 30)),
        columns(between(random, 1, 50)),
        memory(rows, columns + 3 * slack, 0) {
    auto light = random_grid<float>(random, rows, columns, -10, 10);
    for (float& value : light.values()) value = random.below(10) == 0 ? blank : value;
    for (Index y = 0; y < rows; ++y) copy_usable(light.view().row(y), &light(y, 0), &memory(y, 0));
  }
  View<float> pixels() { return memory.view().part({0, rows}, {0, columns}); }

  Index rows;
  Index columns;
  Grid<float> memory;
};

Gaussian random_star(Random& random, const Patch& patch) {
  const auto draw = [&](double low, double high) {
    return static_cast<float>(random.uniform(low, high));
  };
  const float minor = square(draw(0.3, 3));
  const Shape direction{draw(0, 1), draw(-1, 1), draw(0, 1)};
  return {draw(-1, static_cast<double>(patch.columns)), draw(-1, static_cast<double>(patch.rows)),
          1, direction.with_axes(minor * square(draw(1, Gaussian::most_elongation)), minor)};
}

double value_of(const Gaussian& star, Index y, Index x) {
  const float dx = static_cast<float>(x) - star.x;
  const float dy = static_cast<float>(y) - star.y;
  const bool covered = std::abs(dx) <= Gaussian::reach * std::sqrt(star.shape.xx) &&
                       std::abs(dy) <= Gaussian::reach * std::sqrt(star.shape.yy);
  return covered ? std::exp(-star.shape.inverse().form(dx, dy) / 2) : 0;
}

TEST(StarKernels, AModelIsDrawnAsItsFormulaSays) {
  on_every_instruction_set([](Random& random) {
    Patch patch(random);
    std::ranges::fill(patch.memory.values(), 0);
    const Gaussian first = random_star(random, patch);
    Gaussian second = first;
    second.x += 0.1F;
    add_gaussian(patch.pixels(), first, -1);
    swap_gaussians(patch.pixels(), first, second);
    for (Index y = 0; y < patch.rows; ++y) {
      for (Index x = 0; x < patch.memory.columns(); ++x) {
        ASSERT_NEAR(patch.memory(y, x), x < patch.columns ? -value_of(second, y, x) : 0, 1e-3);
      }
    }
  });
}

TEST(StarKernels, MomentsAreWeightedSumsOverThePixelsThatAreNotBlank) {
  on_every_instruction_set([](Random& random) {
    Patch patch(random);
    const Gaussian star = random_star(random, patch);
    std::array<double, 4> expected{};
    for (Index y = 0; y < patch.rows; ++y) {
      for (Index x = 0; x < patch.columns; ++x) {
        const double dx = static_cast<double>(x) - star.x;
        const double dy = static_cast<double>(y) - star.y;
        const double term = (patch.memory(y, x) - 1 - 2 * dx - 3 * dy) * value_of(star, y, x);
        if (std::isnan(term)) continue;
        expected = {expected[0] + term, expected[1] + term * dx, expected[2] + term * dx * dy,
                    expected[3] + term * dy * dy};
      }
    }
    const Moments moments = weighted_moments(patch.pixels(), star, {1, 2, 3});
    const std::array actual{moments.sum, moments.x, moments.second.xy, moments.second.yy};
    for (std::size_t i = 0; i < actual.size(); ++i) {
      EXPECT_NEAR(actual.at(i), expected.at(i), 0.05 + 2e-3 * std::abs(expected.at(i)));
    }
  });
}

TEST(StarKernels, HalvingAveragesWhatIsNotBlank) {
  on_every_instruction_set([](Random& random) {
    Patch patch(random);
    const auto mean = [](float a, float b) {
      return std::isnan(a) ? b : std::isnan(b) ? a : (a + b) / 2;
    };
    const auto column_mean = [&](Index y, Index x) {
      return mean(patch.memory(y, x), y + 1 < patch.rows ? patch.memory(y + 1, x) : blank);
    };
    Grid<float> half(divide_up(patch.rows, 2), patch.memory.columns());
    halve(patch.pixels(), half.view().part({0, half.rows()}, {0, divide_up(patch.columns, 2)}));
    for (Index y = 0; y < patch.rows; y += 2) {
      for (Index x = 0; x < patch.columns; x += 2) {
        const float expected = mean(column_mean(y, x), column_mean(y, x + 1));
        const float actual = half(y / 2, x / 2);
        ASSERT_TRUE(actual == expected || (std::isnan(actual) && std::isnan(expected)));
      }
    }
  });
}

TEST(Seams, EveryStarComesOutOnceAndInOrderThoughTilesDisagreeSlightly) {
  for_all(20, [](Random& random) {
    const Tiling tiling({.width = between(random, 700, 1700), .height = between(random, 200, 800)});
    std::vector<Star> truth;
    for (Index row = 0; row < tiling.rows(); ++row) {
      const Region tile = tiling.tile(row, 0);
      for (double along = 0; along < 300; along += 10) {
        const auto near = [&](Index seam) {
          return static_cast<double>(seam) - 0.5 + random.uniform(-0.3, 0.3);
        };
        truth.push_back({.x = along, .y = near(tile.rows.end), .fwhm = 3});
        if (along < 100)
          truth.push_back(
              {.x = near(tile.columns.end), .y = near(tile.rows.end) - along, .fwhm = 3});
      }
    }

    Stitcher stitcher;
    std::vector<Star> stars;
    for (Index row = 0; row < tiling.rows(); ++row) {
      std::vector<Sighting> sightings;
      for (Index column = 0; column < tiling.columns(); ++column) {
        for (Star star : truth) {
          star.x += random.uniform(-0.2, 0.2);
          star.y += random.uniform(-0.2, 0.2);
          if (const auto seen = sight(star, tiling.tile(row, column))) sightings.push_back(*seen);
        }
      }
      sort_by_position(sightings);
      std::ranges::copy(stitcher.add(tiling.tile(row, 0).rows, sightings),
                        std::back_inserter(stars));
    }
    std::ranges::copy(stitcher.finish(), std::back_inserter(stars));
    EXPECT_EQ(stars.size(), truth.size());
    EXPECT_TRUE(std::ranges::is_sorted(stars, {}, &Star::y));
  });
}

}  // namespace
}  // namespace starling::stars
