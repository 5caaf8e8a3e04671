#include <omp.h>

#include <array>
#include <cmath>
#include <future>

#include "compute/policy.hpp"
#include "sharing/slices.hpp"

namespace starling {
namespace {

/// What a device has done lately. Older rounds count for less, because boards heat up and slow
/// down.
struct Speed {
  double work = 0;
  double seconds = 0;

  void add(double more_work, double more_seconds) {
    work = work / 2 + more_work;
    seconds = seconds / 2 + more_seconds;
  }
  double value() const { return work / std::max(seconds, 1e-9); }
};

struct History {
  Speed cpu;
  Speed other;
  int rounds = 0;
};

class ShareBySpeed final : public PiecewisePolicy {
 public:
  explicit ShareBySpeed(Stopwatch stopwatch) : stopwatch_(std::move(stopwatch)) {}

  std::string name(const std::string& other) const override { return "cpu+" + other; }

  Used run_piece(const Operation& operation, Device& cpu, Device& other) override {
    const Slicing slicing = slicing_of(operation);
    History& history = histories_.at(operation.index());
    Used used;
    Range left{0, slicing.work > 0 ? slicing.count : 0};
    while (!left.empty()) {
      const auto [theirs, ours] = next_round(history, left, slicing);
      if (theirs.empty() || !other.supports(part_of(operation, theirs))) break;
      run_round(operation, {cpu, ours}, {other, theirs}, slicing.work, history);
      used = {used.cpu || !ours.empty(), true};
      left.begin = ours.end;
    }
    if (used.other && left.empty()) return used;
    cpu.run(used.other ? part_of(operation, left) : operation);
    return {true, used.other};
  }

 private:
  struct Share {
    Device& device;
    Range slices;
  };

  // The first round pays for compiling shaders, and so only the second tells the speeds.
  static constexpr int trial_rounds = 2;
  // Starting a second team of threads is worth it for no less.
  static constexpr double shortest_shared_seconds = 1e-3;

  /// The other device's slices, and the CPU's.
  static std::pair<Range, Range> next_round(const History& history, Range left, Slicing slicing) {
    if (left.size() < 2 && history.cpu.work == 0) return {};
    if (history.rounds < trial_rounds) {
      const Range theirs =
          Range{left.begin, left.begin + divide_up(slicing.count, 32)}.within(left);
      return {theirs, Range{theirs.end, theirs.end + divide_up(slicing.count, 8)}.within(left)};
    }
    const auto count = static_cast<double>(left.size());
    if (count * slicing.work < shortest_shared_seconds * history.cpu.value()) return {};
    const double part = history.other.value() / (history.other.value() + history.cpu.value());
    const Index middle = left.begin + static_cast<Index>(std::floor(count * part));
    return {{left.begin, middle}, {middle, left.end}};
  }

  /// A GPU's context belongs to the calling thread, so it is the CPU's share that moves to another.
  void run_round(const Operation& operation, Share cpu, Share other, double work,
                 History& history) {
    const int threads = omp_in_parallel() != 0 ? 1 : omp_get_max_threads();
    auto cpu_seconds = std::async(std::launch::async, [&] {
      omp_set_num_threads(threads);
      return cpu.slices.empty() ? 0 : stopwatch_(cpu.device, part_of(operation, cpu.slices));
    });
    const double other_seconds = stopwatch_(other.device, part_of(operation, other.slices));
    if (history.rounds == 1) history.other = {};
    history.other.add(work * static_cast<double>(other.slices.size()), other_seconds);
    history.cpu.add(work * static_cast<double>(cpu.slices.size()), cpu_seconds.get());
    history.rounds = std::min(history.rounds + 1, trial_rounds);
  }

  Stopwatch stopwatch_;
  std::array<History, std::variant_size_v<Operation>> histories_;
};

}  // namespace

std::unique_ptr<Policy> share_by_speed(Policy::Stopwatch stopwatch) {
  return std::make_unique<ShareBySpeed>(std::move(stopwatch));
}

}  // namespace starling
