#include "compute/conformance.hpp"

#include <gmock/gmock.h>
#include <hwy/targets.h>

namespace starling {
namespace {

std::vector<DeviceUnderTest> devices_under_test() {
  // Debian's armhf libhwy detects no NEON, though that is the baseline the code is built for.
  hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() | HWY_STATIC_TARGET);
  std::vector<DeviceUnderTest> devices;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    devices.push_back({std::string("cpu_") + hwy::TargetName(target), make_cpu_device, target});
  }
  hwy::SetSupportedTargetsForTest(0);
  return devices;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Devices, Conformance, testing::ValuesIn(devices_under_test()),
                         [](const auto& test) { return test.param.name; });

TEST_P(Conformance, DispatchesToTheInstructionSetUnderTest) {
  EXPECT_EQ(simd_target(), hwy::TargetName(GetParam().simd_target));
}

TEST(CpuDevice, DispatchesToNeonOnArmAndToTheWidestVectorsElsewhere) {
#if defined(__arm__) || defined(__aarch64__)
  EXPECT_THAT(simd_target(), testing::StrCaseEq("NEON"));
#else
  EXPECT_EQ(simd_target(), hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()));
#endif
}

class ThresholdOnlyDevice : public Device {
 public:
  std::string name() const override { return "partial"; }
  bool supports(const Operation& operation) const override {
    return std::holds_alternative<MeanThreshold>(operation);
  }
  void run(const Operation& operation) override { make_naive_device()->run(operation); }
};

TEST(Dispatcher, FallsBackToTheCpuAndSaysSo) {
  Dispatcher dispatcher(std::make_unique<ThresholdOnlyDevice>());
  const Grid<std::uint8_t> image(3, 3, 7);
  Grid<std::uint8_t> mask(1, 1);
  const Grid<float> pixel(1, 1, 3);
  Grid<float> filtered(1, 1);
  const std::vector<float> taps{2};

  dispatcher.run(MeanThreshold{image.view(), mask.view(), 3, 1});
  dispatcher.run(MatchedFilter{pixel.view(), filtered.view(), taps});

  EXPECT_EQ(mask(0, 0), 255);
  EXPECT_EQ(filtered(0, 0), 12);
  const std::set<std::pair<std::string, std::string>> expected{{"mean_threshold", "partial"},
                                                               {"matched_filter", "cpu"}};
  EXPECT_EQ(dispatcher.ran_on(), expected);
}

}  // namespace starling
