#include <array>
#include <bit>
#include <numeric>

#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "filter/color.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starling::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// The channels' rules, repeated along a row. On either side of its threshold, every rule turns x
/// into `(x & kept) | added`, so the channels need not be taken apart.
template <class Sample>
struct Pattern {
  static constexpr std::size_t period = 192 / sizeof(Sample);  // whole pixels and whole vectors
  using Samples = std::array<Sample, period>;
  struct Side {
    Samples kept{};
    Samples added{};
  };

  explicit Pattern(const ColorThreshold<Sample>& operation) {
    using Bits = hwy::MakeUnsigned<Sample>;
    const auto all = std::bit_cast<Sample>(static_cast<Bits>(~Bits{0}));
    for (std::size_t x = 0; x < period; ++x) {
      using enum ThresholdType;
      const auto [type, threshold, maximum] = operation.rules[x % operation.channels];
      thresholds[x] = threshold;
      if (type == binary) above.added[x] = maximum;
      if (type == binary_inverse) below.added[x] = maximum;
      if (type == truncate) above.added[x] = threshold;
      if (type == to_zero || type == keep) above.kept[x] = all;
      if (type == truncate || type == to_zero_inverse || type == keep) below.kept[x] = all;
    }
  }

  alignas(64) Samples thresholds{};
  Side above;
  Side below;
};

/// One vector's worth of a pattern.
template <class D>
struct Rules {
  using Sample = hn::TFromD<D>;

  HWY_INLINE void load(const Pattern<Sample>& pattern, std::size_t phase) {
    threshold = hn::Load(D(), &pattern.thresholds[phase]);
    kept_above = hn::Load(D(), &pattern.above.kept[phase]);
    added_above = hn::Load(D(), &pattern.above.added[phase]);
    kept_below = hn::Load(D(), &pattern.below.kept[phase]);
    added_below = hn::Load(D(), &pattern.below.added[phase]);
  }

  HWY_INLINE void apply(const Sample* from, Sample* to) const {
    const auto x = hn::LoadU(D(), from);
    hn::StoreU(hn::IfThenElse(hn::Gt(x, threshold), hn::OrAnd(added_above, x, kept_above),
                              hn::OrAnd(added_below, x, kept_below)),
               D(), to);
  }

  hn::Vec<D> threshold, kept_above, added_above, kept_below, added_below;
};

template <class Sample>
void threshold_row(const Pattern<Sample>& pattern, std::span<const Sample> from, Sample* to) {
  using D = hn::ScalableTag<Sample>;
  constexpr std::size_t lanes = hn::MaxLanes(D());
  constexpr std::size_t phases = std::lcm(lanes, 12) / lanes;  // until pixels and vectors realign
  std::array<Rules<D>, phases> rules;
  for (std::size_t k = 0; k < phases; ++k) rules[k].load(pattern, k * lanes);
  std::size_t x = 0;
  while (x + phases * lanes <= from.size()) {
#pragma GCC unroll 3
    for (std::size_t k = 0; k < phases; ++k, x += lanes) rules[k].apply(&from[x], to + x);
  }
  for (std::size_t k = 0; x + lanes <= from.size(); ++k, x += lanes)
    rules[k].apply(&from[x], to + x);
  for (Rules<hn::CappedTag<Sample, 1>> one; x < from.size(); ++x) {
    one.load(pattern, x % 12);
    one.apply(&from[x], to + x);
  }
}

template <class Sample>
void threshold(const ColorThreshold<Sample>& operation) {
  const Pattern<Sample> pattern(operation);
#pragma omp parallel for schedule(static)
  for (Index y = 0; y < operation.image.rows(); ++y) {
    threshold_row(pattern, operation.image.row(y), &operation.result(y, 0));
  }
}

// Highway dispatches to functions, not to templates.
constexpr auto& threshold_u8 = threshold<std::uint8_t>;
constexpr auto& threshold_u16 = threshold<std::uint16_t>;
constexpr auto& threshold_f32 = threshold<float>;

using Words = hn::ScalableTag<std::uint16_t>;
using WordVector = hn::Vec<Words>;
using Octets = hn::Rebind<std::uint8_t, Words>;
using OctetVector = hn::Vec<Octets>;

/// `count` hues from `first` up that do not pass 255, or with `outside` all ones, all the others.
struct Arc {
  explicit Arc(HueRange range)
      : first(range.low <= range.high ? range.low : static_cast<std::uint16_t>(range.high + 1)),
        count(static_cast<std::uint16_t>(range.low <= range.high ? range.high - range.low + 1
                                                                 : range.low - range.high - 1)),
        outside(range.low <= range.high ? 0 : 0xffff) {}

  std::uint16_t first;
  std::uint16_t count;
  std::uint16_t outside;
};

/// All ones where the hue is in either arc, found without dividing. Truncating 85 n / d is flooring
/// it after adding d - 1 to a negative 85 n. So the hue is floor(turn / d) for a whole `turn` below
/// 256 d, which fits 16 bits, and comparing hues is comparing `turn` with multiples of d.
HWY_INLINE OctetVector wanted(OctetVector red, OctetVector green, OctetVector blue,
                              const std::array<Arc, 2>& arcs) {
  const Words d;
  const hn::RebindToSigned<Words> s;
  const auto r = hn::PromoteTo(s, red);
  const auto g = hn::PromoteTo(s, green);
  const auto b = hn::PromoteTo(s, blue);
  const auto one = hn::Set(s, 1);
  const auto most = hn::Max(r, hn::Max(g, b));
  const auto chroma = hn::Max(hn::Sub(most, hn::Min(r, hn::Min(g, b))), one);
  const auto is_red = hn::Eq(most, r);
  const auto is_green = hn::Eq(most, g);
  const auto lean =
      hn::IfThenElse(is_red, hn::Sub(g, b), hn::IfThenElse(is_green, hn::Sub(b, r), hn::Sub(r, g)));
  const auto flooring = hn::And(hn::ShiftRight<15>(lean), hn::Sub(chroma, one));
  const auto half =
      hn::ShiftRight<1>(hn::Add(hn::Mul(lean, hn::Set(s, 85)), hn::Add(flooring, chroma)));
  const auto origin = hn::IfThenElse(is_red, hn::And(hn::ShiftRight<15>(half), hn::Set(s, 256)),
                                     hn::IfThenElse(is_green, hn::Set(s, 85), hn::Set(s, 170)));
  const WordVector unit = hn::BitCast(d, chroma);
  const WordVector turn = hn::Add(hn::BitCast(d, half), hn::Mul(hn::BitCast(d, origin), unit));
  const auto within = [&](Arc arc) HWY_ATTR {
    const WordVector along = hn::Sub(turn, hn::Mul(unit, hn::Set(d, arc.first)));
    const auto inside = hn::Lt(along, hn::Mul(unit, hn::Set(d, arc.count)));
    return hn::Xor(hn::VecFromMask(d, inside), hn::Set(d, arc.outside));
  };
  return hn::TruncateTo(Octets(), hn::Or(within(arcs[0]), within(arcs[1])));
}

template <int channels>
HWY_INLINE void detect_at(const std::array<Arc, 2>& arcs, const std::uint8_t* from,
                          std::uint8_t* to) {
  const Octets d;
  OctetVector r, g, b, alpha;
  if constexpr (channels == 3) hn::LoadInterleaved3(d, from, r, g, b);
  if constexpr (channels == 4) hn::LoadInterleaved4(d, from, r, g, b, alpha);
  const OctetVector mask = wanted(r, g, b, arcs);
  r = hn::And(r, mask);
  g = hn::And(g, mask);
  b = hn::And(b, mask);
  if constexpr (channels == 3) hn::StoreInterleaved3(r, g, b, d, to);
  if constexpr (channels == 4) hn::StoreInterleaved4(r, g, b, alpha, d, to);
}

template <int channels>
void detect_row(const std::array<Arc, 2> arcs, std::span<const std::uint8_t> from,
                std::uint8_t* to) {
  constexpr std::size_t step = hn::MaxLanes(Octets()) * channels;
  std::size_t x = 0;
  for (; x + step <= from.size(); x += step) detect_at<channels>(arcs, &from[x], to + x);
  if (x == from.size()) return;
  std::array<std::uint8_t, step> last{};
  std::ranges::copy(from.subspan(x), last.begin());
  detect_at<channels>(arcs, last.data(), last.data());
  std::copy_n(last.begin(), from.size() - x, to + x);
}

void detect(const ColorDetect& operation) {
  const std::array arcs{Arc(operation.hues[0]), Arc(operation.hues[1])};
  const auto row = operation.channels == 3 ? detect_row<3> : detect_row<4>;
#pragma omp parallel for schedule(static)
  for (Index y = 0; y < operation.image.rows(); ++y)
    row(arcs, operation.image.row(y), &operation.result(y, 0));
}

}  // namespace starling::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starling::cpu {

HWY_EXPORT(threshold_u8);
HWY_EXPORT(threshold_u16);
HWY_EXPORT(threshold_f32);
HWY_EXPORT(detect);

void run(const ColorThreshold<std::uint8_t>& operation) {
  HWY_DYNAMIC_DISPATCH(threshold_u8)(operation);
}

void run(const ColorThreshold<std::uint16_t>& operation) {
  HWY_DYNAMIC_DISPATCH(threshold_u16)(operation);
}

void run(const ColorThreshold<float>& operation) {
  HWY_DYNAMIC_DISPATCH(threshold_f32)(operation);
}

void run(const ColorDetect& operation) {
  HWY_DYNAMIC_DISPATCH(detect)(operation);
}

}  // namespace starling::cpu
#endif
