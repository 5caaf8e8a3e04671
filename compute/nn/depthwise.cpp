// Convolutions in which each channel is a group of its own, on floats and on bytes.
#include <cstring>

#include "nn/kernels.hpp"
#include "nn/taps.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/depthwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "nn/lanes.hpp"
#include "nn/rounder.hpp"

HWY_BEFORE_NAMESPACE();
namespace starling::nn::HWY_NAMESPACE {

namespace {

/// The arithmetic of one vector of channels.
template <class D>
struct OfFloats {
  using Sum = hn::Vec<D>;

  static HWY_INLINE Sum weight(const float* from) { return hn::LoadU(D(), from); }
  HWY_INLINE Sum input(const float* from) const { return hn::LoadU(D(), from); }
  static HWY_INLINE void add(Sum x, Sum weight, Sum& sum) { sum = hn::MulAdd(x, weight, sum); }
};

/// The same for two vectors of int32. An input is a level less its zero.
struct OfLevels {
  struct Sum {
    Words first, second;
  };
#if HWY_ARCH_ARM
  explicit OfLevels(int level) : zero(vdup_n_s8(static_cast<std::int8_t>(level))) {}

  static HWY_INLINE int16x8_t weight(const std::int16_t* from) {
    return vld1q_s16(from);
  }
  HWY_INLINE int16x8_t input(const std::int8_t* from) const {
    return vsubl_s8(vld1_s8(from), zero);
  }
  static HWY_INLINE void add(int16x8_t x, int16x8_t weight, Sum& sum) {
    sum.first.raw = vmlal_s16(sum.first.raw, vget_low_s16(x), vget_low_s16(weight));
    sum.second.raw = vmlal_s16(sum.second.raw, vget_high_s16(x), vget_high_s16(weight));
  }

  int8x8_t zero;
#else
  explicit OfLevels(int level) : zero(level) {}

  template <class Narrow>
  static HWY_INLINE Sum weight(const Narrow* from) {
    const hn::Rebind<Narrow, WordTag> d;
    return {hn::PromoteTo(WordTag(), hn::LoadU(d, from)),
            hn::PromoteTo(WordTag(), hn::LoadU(d, from + word_lanes))};
  }
  HWY_INLINE Sum input(const std::int8_t* from) const {
    const auto [first, second] = weight(from);
    return {hn::Sub(first, hn::Set(WordTag(), zero)), hn::Sub(second, hn::Set(WordTag(), zero))};
  }
  static HWY_INLINE void add(const Sum& x, const Sum& weight, Sum& sum) {
    sum.first = hn::Add(sum.first, hn::Mul(x.first, weight.first));
    sum.second = hn::Add(sum.second, hn::Mul(x.second, weight.second));
  }

  int zero;
#endif
};

/// `count` neighbouring windows, which share the loads of the weights. If their taps come in runs
/// of `run` neighbouring pixels, and the windows lie `stride` pixels apart, they share inputs too.
template <class Input, int count, int run = 1, int stride = 1>
class Group {
 public:
  static constexpr int size = count;

  Group(const Windows& windows, Place channels)
      : taps_(windows.taps), pitch_(run == 1 ? windows.input_step : channels) {
    // A Cortex-A7 fetches one stream by itself, and here are a dozen. So each pass over a vector of
    // channels asks for a line of some pixel: the next group's, or its own if pixels are long.
    constexpr Place line = 64 / sizeof(Input);
    const bool are_long = channels >= 12 * line;
    for (int turn = 0; turn < turns; ++turn) {
      ahead_[0][turn] = turn * pitch_ + (are_long ? line : pixels * pitch_);
      ahead_[1][turn] = ahead_[0][turn] + (are_long || stride > 1 ? turns * pitch_ : 0);
      ahead_[2][turn] = turn * channels + (are_long ? line : count * channels);
    }
  }

  /// Adds the products of the channels from `c` on, whose outputs will go to `y`.
  template <class Math, class Weight>
  HWY_INLINE void weigh(const Math& math, const Input* x, const Weight* weights, Place c,
                        const Input* y, typename Math::Sum (&sums)[count]) const {
    const auto turn = static_cast<std::size_t>(c) / (sizeof(Input) == 1 ? 8 : 4) % turns;
    const Place near = ahead_[0][turn], far = ahead_[1][turn];
    const Place pitch = pitch_;
    if (y != nullptr) fetch(y + c + ahead_[2][turn]);
    x += c;
    weights += c;
#pragma GCC unroll 1
    for (const Tap *tap = taps_.data(), *end = tap + taps_.size(); tap != end; tap += run) {
      const Input* from = x + tap->input;
      fetch(from + near);
      if (pixels > turns) fetch(from + far);
      decltype(Math::weight(weights)) own[run];
      STARLING_UNROLL for (int j = 0; j < run; ++j) own[j] = Math::weight(weights + tap[j].weight);
      auto next = math.input(from);
      _Pragma("GCC unroll 9") for (int pixel = 0; pixel < pixels; ++pixel) {
        const auto value = next;
        if (pixel + 1 < pixels) next = math.input(from += pitch);
        STARLING_UNROLL for (int i = 0; i < count; ++i) {
          const int j = pixel - i * stride;
          if (j >= 0 && j < run) Math::add(value, own[j], sums[i]);
        }
      }
    }
  }

 private:
  static constexpr int pixels = (count - 1) * stride + run;
  static constexpr int turns = 4;

  std::span<const Tap> taps_;
  Place pitch_;
  std::array<std::array<Place, turns>, 3> ahead_{};  // two inputs and an output
};

/// Calls `body(group, first, end)` for all the windows, with the widest groups that suit them.
template <class Input, class Body>
HWY_INLINE void in_groups(const Windows& windows, Place channels, const Body& body) {
  const std::span<const Tap> taps = windows.taps;
  const auto come_in = [&](std::size_t run) {
    bool do_so = taps.size() % run == 0;
    for (std::size_t at = 0; do_so && at < taps.size(); at += run) {
      for (std::size_t j = at + 1; j < at + run; ++j)
        do_so &= taps[j].input == taps[j - 1].input + channels;
    }
    return do_so;
  };
  const bool in_threes = come_in(3);
  const Place grouped = windows.count / 4 * 4;
  if (in_threes && windows.input_step == channels) {
    body(Group<Input, 4, 3, 1>(windows, channels), 0, grouped);
  } else if (in_threes && windows.input_step == 2 * channels) {
    body(Group<Input, 4, 3, 2>(windows, channels), 0, grouped);
  } else {
    body(Group<Input, 4>(windows, channels), 0, grouped);
  }
  if (in_threes) return body(Group<Input, 1, 3>(windows, channels), grouped, windows.count);
  if (come_in(2)) return body(Group<Input, 1, 2>(windows, channels), grouped, windows.count);
  body(Group<Input, 1>(windows, channels), grouped, windows.count);
}

template <class Group>
HWY_NOINLINE void weigh_floats(const Convolving& work, const float* weights, const Windows& windows,
                               const Group& group, Place first) {
  const auto channels = static_cast<Place>(work.outputs);
  const float* const x = work.x + windows.input + first * windows.input_step;
  float* const y = work.y + (windows.pixel + first * windows.pixel_step) * channels;
  const Place y_step = windows.pixel_step * channels;
  const float* const biases = work.finish.biases;
  const Clamp clamp = work.finish.clamp;
  across(channels, [=, &group](auto d, Place c) HWY_ATTR {
    hn::Vec<decltype(d)> sums[Group::size];
    STARLING_UNROLL for (auto& sum : sums) sum =
        biases != nullptr ? hn::LoadU(d, biases + c) : hn::Zero(d);
    group.weigh(OfFloats<decltype(d)>(), x, weights, c, y, sums);
    STARLING_UNROLL for (int i = 0; i < Group::size; ++i)
        hn::StoreU(clamped(d, sums[i], clamp), d, y + i * y_step + c);
  });
}

/// For the last channels if they fill no vector, and for sums that are to become floats.
HWY_NOINLINE void store_apart(const Convolving& work, const std::int32_t* sums, Place output,
                              Place c) {
  const auto count = static_cast<std::size_t>(std::min<Index>(2 * word_lanes, work.outputs - c));
  if (work.levels == nullptr) return void(std::memcpy(work.y + output + c, sums, 4 * count));
  std::array<std::byte, 2 * word_lanes> levels{};
  Rounder(work.rounding, c)
      .store<2>(hn::LoadU(WordTag(), sums), hn::LoadU(WordTag(), sums + word_lanes), levels.data());
  std::memcpy(work.levels + output + c, levels.data(), count);
}

/// It reads whole vectors, also past the last channel.
template <class Group>
HWY_NOINLINE void weigh_levels(const Convolving& work, const std::int8_t* x,
                               const std::int16_t* weights, const Windows& windows,
                               const Group& group, Place first) {
  constexpr Place width = 2 * word_lanes;
  const WordTag d;
  const auto channels = static_cast<Place>(work.outputs);
  const Place output = (windows.pixel + first * windows.pixel_step) * channels;
  const Place y_step = windows.pixel_step * channels;
  const OfLevels math(work.zero);
  const std::int32_t* const starts = work.starts;
  std::byte* const y = work.levels != nullptr ? work.levels + output : nullptr;
  x += windows.input + first * windows.input_step;
  const auto weigh = [&](Place c, OfLevels::Sum(&sums)[Group::size]) HWY_ATTR
      __attribute__((always_inline)) {
    STARLING_UNROLL for (auto& sum : sums)
        sum = {hn::LoadU(d, starts + c), hn::LoadU(d, starts + c + word_lanes)};
    group.weigh(math, x, weights, c, reinterpret_cast<const std::int8_t*>(y), sums);
  };
  Place c = 0;
  for (; y != nullptr && c + width <= channels; c += width) {
    OfLevels::Sum sums[Group::size];
    weigh(c, sums);
    const Rounder rounder(work.rounding, c);
    STARLING_UNROLL for (int i = 0; i < Group::size; ++i)
        rounder.store<2>(sums[i].first, sums[i].second, y + i * y_step + c);
  }
  for (; c < channels; c += width) {
    OfLevels::Sum sums[Group::size];
    weigh(c, sums);
    std::array<std::int32_t, Group::size * width> all;
    STARLING_UNROLL for (int i = 0; i < Group::size; ++i) {
      hn::StoreU(sums[i].first, d, &all[i * width]);
      hn::StoreU(sums[i].second, d, &all[i * width + word_lanes]);
    }
    for (int i = 0; i < Group::size; ++i)
      store_apart(work, &all[i * width], output + i * y_step, c);
  }
}

}  // namespace

void depthwise_floats(const Convolving& work, const float* weights, const Windows& windows) {
  in_groups<float>(windows, static_cast<Place>(work.outputs),
                   [&](const auto& group, Place first, Place end) HWY_ATTR {
                     for (; first < end; first += group.size)
                       weigh_floats(work, weights, windows, group, first);
                   });
}

void depthwise_levels(const Convolving& work, const std::int8_t* x, const std::int16_t* weights,
                      const Windows& windows) {
  in_groups<std::int8_t>(windows, static_cast<Place>(work.outputs),
                         [&](const auto& group, Place first, Place end) HWY_ATTR {
                           for (; first < end; first += group.size)
                             weigh_levels(work, x, weights, windows, group, first);
                         });
}

/// It is a window of two taps, in which each element is a channel.
void sum_levels(const LevelSum& work, std::span<std::byte> out) {
  constexpr std::size_t width = 2 * word_lanes;
  const auto repeated = [](auto value) {
    std::array<decltype(value), width> all{};
    all.fill(value);
    return all;
  };
  const auto [a, b] = work.terms;
  const auto a_weights = repeated(a.weight), b_weights = repeated(b.weight);
  const auto factors = repeated(work.factor);
  const auto offsets = repeated(static_cast<std::int16_t>(work.zero));
  const Rounder rounder({.factors = factors.data(),
                         .offsets = offsets.data(),
                         .flip = static_cast<std::int8_t>(work.is_signed ? 0 : -128)},
                        0);
  const auto a_weight = OfLevels::weight(a_weights.data()),
             b_weight = OfLevels::weight(b_weights.data());
  const OfLevels of_a(a.zero), of_b(b.zero);
  std::array<std::byte, width> last{};
  for (std::size_t at = 0; at < out.size(); at += width) {
    OfLevels::Sum sum{hn::Zero(WordTag()), hn::Zero(WordTag())};
    OfLevels::add(of_a.input(a.levels + at), a_weight, sum);
    OfLevels::add(of_b.input(b.levels + at), b_weight, sum);
    fetch(a.levels + at + 128);
    fetch(b.levels + at + 128);
    rounder.store<2>(sum.first, sum.second, at + width <= out.size() ? &out[at] : last.data());
  }
  std::ranges::copy(std::span(last).first(out.size() % width),
                    out.last(out.size() % width).begin());
}

}  // namespace starling::nn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starling::nn {

HWY_EXPORT(depthwise_floats);
HWY_EXPORT(depthwise_levels);
HWY_EXPORT(sum_levels);

namespace {

/// Finishes each line by `rest`, if that is given.
void weigh_lines(const Convolving& work, const std::function<void(const Windows&)>& weigh,
                 const Convolving* rest) {
  const Taps taps(work.window, work.inputs);
  const Index across = work.window.axes[2].out;
  taps.share_lines(work.samples, [&](Index line) {
    taps.slide(line, weigh);
    if (rest != nullptr) finish_sums(*rest, line * across, across, {0, work.outputs});
  });
}

}  // namespace

void convolve_depthwise(const Convolving& work, const float* weights) {
  const auto kernel = HWY_DYNAMIC_DISPATCH(depthwise_floats);
  Convolving sums = work;
  Convolving rest = work;
  rest.finish.biases = nullptr;
  const bool finishes_apart = work.finish.residual != nullptr || work.finish.mask != nullptr;
  if (finishes_apart) sums.finish.clamp = {};
  weigh_lines(
      work, [&](const Windows& windows) { kernel(sums, weights, windows); },
      finishes_apart ? &rest : nullptr);
}

void convolve_depthwise(const Convolving& work, const std::int8_t* x, const std::int16_t* weights) {
  const auto kernel = HWY_DYNAMIC_DISPATCH(depthwise_levels);
  weigh_lines(
      work, [&](const Windows& windows) { kernel(work, x, weights, windows); },
      work.levels == nullptr ? &work : nullptr);
}

void add_levels(const LevelSum& work, std::span<std::byte> out) {
  HWY_DYNAMIC_DISPATCH(sum_levels)(work, out);
}

}  // namespace starling::nn
#endif
