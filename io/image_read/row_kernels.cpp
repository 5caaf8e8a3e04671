#include "image_read/row_kernels.hpp"

#include <array>
#include <cmath>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image_read/row_kernels.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starling::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Words = hn::ScalableTag<std::uint16_t>;

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr float red_share = red_weight / 16384.0F;
constexpr float green_share = green_weight / 16384.0F;
constexpr float blue_share = blue_weight / 16384.0F;

/// Pixels come straight from the page cache, and the processor fetches ahead only within a page.
HWY_INLINE void fetch_ahead(const void* pixels, int bytes) {
  constexpr int distance = HWY_ARCH_X86 ? 4096 : 256;
  for (int at = 0; at < bytes; at += 64)
    hwy::Prefetch(static_cast<const char*>(pixels) + distance + at);
}

/// GCC turns a product with a constant that it can see into four or five shifts and additions.
HWY_INLINE hn::Vec<Words> hidden(std::uint16_t weight) {
  const volatile std::uint16_t unseen = weight;
  return hn::Set(Words(), unseen);
}

struct Weights {
  hn::Vec<Words> red, green, blue;

  HWY_INLINE hn::Vec<Words> sum(hn::Vec<Words> r, hn::Vec<Words> g, hn::Vec<Words> b) const {
    return hn::Add(hn::Add(hn::Mul(r, red), hn::Mul(g, green)), hn::Mul(b, blue));
  }
};

/// `grey_of` in 16-bit lanes. The weights' low bytes sum to 256 and their high bytes to 63, so
/// neither half of the sum overflows.
HWY_INLINE hn::Vec<Words> grey_words(const Weights& low, const Weights& high, hn::Vec<Words> red,
                                     hn::Vec<Words> green, hn::Vec<Words> blue) {
  const auto rounded = hn::Add(high.sum(red, green, blue), hn::Set(Words(), 32));
  return hn::ShiftRight<6>(hn::Add(rounded, hn::ShiftRight<8>(low.sum(red, green, blue))));
}

void rgb8_to_grey8(const std::uint8_t* rgb, int pixels, std::uint8_t* grey) {
  int x = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<std::uint8_t> d8;
  const Words d;
  const int lanes = static_cast<int>(hn::Lanes(d8));
  const Weights low{hidden(red_weight % 256), hidden(green_weight % 256),
                    hidden(blue_weight % 256)};
  const Weights high{hidden(red_weight / 256), hidden(green_weight / 256),
                     hidden(blue_weight / 256)};
  const auto low_byte = hn::Set(d, 255);
  for (; x + lanes <= pixels; x += lanes) {
    fetch_ahead(rgb + 3 * x, 3 * lanes);
    hn::Vec<decltype(d8)> r, g, b;
    hn::LoadInterleaved3(d8, rgb + 3 * x, r, g, b);
    const auto red = hn::BitCast(d, r), green = hn::BitCast(d, g), blue = hn::BitCast(d, b);
    const auto even = grey_words(low, high, hn::And(red, low_byte), hn::And(green, low_byte),
                                 hn::And(blue, low_byte));
    const auto odd = grey_words(low, high, hn::ShiftRight<8>(red), hn::ShiftRight<8>(green),
                                hn::ShiftRight<8>(blue));
    hn::StoreU(hn::BitCast(d8, hn::Or(even, hn::ShiftLeft<8>(odd))), d8, grey + x);
  }
#endif
  for (; x < pixels; ++x) grey[x] = grey_of(rgb[3 * x], rgb[3 * x + 1], rgb[3 * x + 2]);
}

template <class Sample>
HWY_INLINE hn::Vec<Floats> load_floats(const Sample* samples) {
  const Floats d;
  if constexpr (std::is_same_v<Sample, float>) {
    return hn::LoadU(d, samples);
  } else {
    const auto narrow_lanes = hn::LoadU(hn::Rebind<Sample, Floats>(), samples);
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<Floats>(), narrow_lanes));
  }
}

template <class Sample>
HWY_INLINE void store_light(hn::Vec<Floats> values, float* light) {
  const Floats d;
  if constexpr (std::is_same_v<Sample, float>) {
    values = hn::IfThenElse(hn::IsFinite(values), values, hn::Set(d, not_a_number));
  }
  hn::StoreU(values, d, light);
}

/// Converts whole vectors of RGB pixels, and returns how many pixels that was.
template <class Sample>
int rgb_vectors_to_light(const Sample* rgb, int pixels, float* light) {
  const hn::ScalableTag<Sample> ds;
  const Floats d;
  constexpr int batch = 64;  // a whole number of vectors of any type
  int x = 0;
  for (; x + batch <= pixels; x += batch) {
    fetch_ahead(rgb + 3 * x, 3 * batch * sizeof(Sample));
    HWY_ALIGN Sample planes[3][batch];
    for (std::size_t i = 0; i < batch; i += hn::Lanes(ds)) {
      hn::Vec<decltype(ds)> red, green, blue;
      hn::LoadInterleaved3(ds, rgb + 3 * (x + i), red, green, blue);
      hn::Store(red, ds, planes[0] + i);
      hn::Store(green, ds, planes[1] + i);
      hn::Store(blue, ds, planes[2] + i);
    }
    for (std::size_t i = 0; i < batch; i += hn::Lanes(d)) {
      const auto red = hn::Mul(load_floats(planes[0] + i), hn::Set(d, red_share));
      const auto green = hn::Mul(load_floats(planes[1] + i), hn::Set(d, green_share));
      const auto blue = hn::Mul(load_floats(planes[2] + i), hn::Set(d, blue_share));
      store_light<Sample>(hn::Add(hn::Add(red, green), blue), light + x + i);
    }
  }
  return x;
}

template <class Sample>
void samples_to_light(const std::byte* native, int pixels, int channels, float* light) {
  const auto* samples = reinterpret_cast<const Sample*>(native);
  const int lanes = static_cast<int>(hn::Lanes(Floats()));
  int x = channels == 3 ? rgb_vectors_to_light(samples, pixels, light) : 0;
  for (; channels == 1 && x + lanes <= pixels; x += lanes) {
    store_light<Sample>(load_floats(samples + x), light + x);
  }
  for (; x < pixels; ++x) {
    const Sample* pixel = samples + x * channels;
    float value = pixel[0];
    if (channels >= 3) value = value * red_share + pixel[1] * green_share + pixel[2] * blue_share;
    light[x] = std::isfinite(value) ? value : not_a_number;
  }
}

void to_light(const std::byte* native, int pixels, int channels, SampleType type, float* light) {
  if (type == SampleType::u8) samples_to_light<std::uint8_t>(native, pixels, channels, light);
  if (type == SampleType::u16) samples_to_light<std::uint16_t>(native, pixels, channels, light);
  if (type == SampleType::f32) samples_to_light<float>(native, pixels, channels, light);
}

void swap_bytes(const std::byte* from, int count, int size, std::byte* to) {
  const int bytes = count * size;
  int at = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<std::uint8_t> d;
  const int lanes = static_cast<int>(hn::Lanes(d));
  const auto order = hn::And(
      hn::Xor(hn::Iota(d, 0), hn::Set(d, static_cast<std::uint8_t>(size - 1))), hn::Set(d, 15));
  for (; at + lanes <= bytes; at += lanes) {
    const auto values = hn::LoadU(d, reinterpret_cast<const std::uint8_t*>(from) + at);
    hn::StoreU(hn::TableLookupBytes(values, order), d, reinterpret_cast<std::uint8_t*>(to) + at);
  }
#endif
  for (; at < bytes; ++at) to[at] = from[at ^ (size - 1)];
}

#if HWY_TARGET != HWY_SCALAR
/// Each lane becomes the sum of itself and of the lanes a whole number of steps below it.
template <int step_bytes, class D>
HWY_INLINE hn::Vec<D> running_sums(D d, hn::Vec<D> values) {
  if constexpr (step_bytes >= 16) {
    return values;
  } else {
    return running_sums<2 * step_bytes>(d,
                                        hn::Add(values, hn::ShiftLeftBytes<step_bytes>(d, values)));
  }
}
#endif

/// Sums whole vectors of a row, and returns how many samples that was.
template <int samples, class Sample>
int sum_vectors([[maybe_unused]] Sample* row, [[maybe_unused]] int count) {
  int at = 0;
#if HWY_TARGET != HWY_SCALAR
  constexpr int step_bytes = samples * sizeof(Sample);
  constexpr int lanes = 16 / sizeof(Sample);
  const hn::Full128<Sample> d;
  // Each byte of a vector carries on from the last pixel's worth of the vector before it.
  std::array<std::uint8_t, 16> sources{};
  for (int i = 0; i < 16; ++i) {
    sources[i] = static_cast<std::uint8_t>(16 - step_bytes + i % step_bytes);
  }
  const auto carry = hn::BitCast(d, hn::LoadU(hn::Full128<std::uint8_t>(), sources.data()));
  for (auto sums = hn::Zero(d); at + lanes <= count; at += lanes) {
    sums = hn::Add(running_sums<step_bytes>(d, hn::LoadU(d, row + at)),
                   hn::TableLookupBytes(sums, carry));
    hn::StoreU(sums, d, row + at);
  }
#endif
  return at;
}

template <class Sample>
void sum_row(std::byte* bytes, int pixels, int samples) {
  auto* row = reinterpret_cast<Sample*>(bytes);
  const int count = pixels * samples;
  int at = 0;
  if constexpr (sizeof(Sample) <= 4) {
    if (samples == 1) at = sum_vectors<1>(row, count);
    if (samples == 2) at = sum_vectors<2>(row, count);
    if (samples == 3) at = sum_vectors<3>(row, count);
    if (samples == 4) at = sum_vectors<4>(row, count);
  }
  for (at = std::max(at, samples); at < count; ++at) {
    row[at] = static_cast<Sample>(row[at] + row[at - samples]);
  }
}

void sum_differences(std::byte* row, int pixels, int samples, int size) {
  if (size == 1) sum_row<std::uint8_t>(row, pixels, samples);
  if (size == 2) sum_row<std::uint16_t>(row, pixels, samples);
  if (size == 4) sum_row<std::uint32_t>(row, pixels, samples);
  if (size == 8) sum_row<std::uint64_t>(row, pixels, samples);
}

}  // namespace starling::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starling {

HWY_EXPORT(rgb8_to_grey8);
HWY_EXPORT(to_light);
HWY_EXPORT(swap_bytes);
HWY_EXPORT(sum_differences);

void rgb8_to_grey8(const std::uint8_t* rgb, int pixels, std::uint8_t* grey) {
  HWY_DYNAMIC_DISPATCH(rgb8_to_grey8)(rgb, pixels, grey);
}

void to_light(const std::byte* native, int pixels, int channels, SampleType type, float* light) {
  HWY_DYNAMIC_DISPATCH(to_light)(native, pixels, channels, type, light);
}

void swap_bytes(const std::byte* from, int count, int size, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(swap_bytes)(from, count, size, to);
}

void sum_differences(std::byte* row, int pixels, int samples, int size) {
  HWY_DYNAMIC_DISPATCH(sum_differences)(row, pixels, samples, size);
}

}  // namespace starling
#endif
