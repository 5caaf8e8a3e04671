#include <fmt/core.h>

#include <cstdlib>

#include "cluster/job.hpp"
#include "cluster/session.hpp"

namespace starling {
namespace {

const World* running = nullptr;

/// Ends the process at the first failed check, since the other ranks would wait for this one.
class EndAtFirstFailure : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& test) override { test_ = test.name(); }

  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (!result.failed()) return;
    fmt::print(stderr, "{} failed on rank {} of {}, at line {}:\n{}\n", test_, world().rank(),
               world().size(), result.line_number(), result.message());
    std::_Exit(1);
  }

  std::string test_;
};

}  // namespace

const World& world() {
  return *running;
}

}  // namespace starling

int main(int argc, char** argv) {
  using namespace starling;
  testing::InitGoogleTest(&argc, argv);
  int status = 0;
  const auto run_tests = [&](const World& ranks) {
    running = &ranks;
    take_cores(ranks, 1);
    auto& listeners = testing::UnitTest::GetInstance()->listeners();
    if (!ranks.is_root()) delete listeners.Release(listeners.default_result_printer());
    listeners.Append(new EndAtFirstFailure);
    status = RUN_ALL_TESTS();
  };
  const auto print = [](const std::string& why) { fmt::print(stderr, "{}\n", why); };
  return run_session(run_tests, print) != 0 ? 1 : status;
}
