#include "row_converter.hpp"

#include <bit>
#include <cmath>
#include <cstring>

#include <starling/half.hpp>

#include "row_kernels.hpp"

namespace starling {
namespace {

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

template <class T>
const T* as(const std::byte* bytes) {
  return reinterpret_cast<const T*>(bytes);
}

template <class T>
T* room_for(Buffer& buffer, Index count) {
  return reinterpret_cast<T*>(buffer.sized(count * Index{sizeof(T)}).data());
}

/// Calls `use` with a value of the unsigned type of `size` bytes.
template <class Use>
void with_unsigned(Index size, Use use) {
  if (size == 1) use(std::uint8_t{});
  if (size == 2) use(std::uint16_t{});
  if (size == 4) use(std::uint32_t{});
  if (size == 8) use(std::uint64_t{});
}

/// Calls `use` with a pointer to the samples as their own type.
template <class Use>
void with_samples(const std::byte* native, SampleType type, Use use) {
  if (type == SampleType::u8) use(as<std::uint8_t>(native));
  if (type == SampleType::u16) use(as<std::uint16_t>(native));
  if (type == SampleType::f32) use(as<float>(native));
}

int sample_bytes(const Encoding& encoding) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(encoding.bits + 7) / 8));
}

template <class Sample>
void unpack_bits(const std::byte* packed, int first_bit, int bits, int count, Sample* samples) {
  using Window = std::conditional_t<sizeof(Sample) <= 2, unsigned, std::uint64_t>;
  auto window = std::to_integer<Window>(*packed++);
  int held = 8 - first_bit;
  for (int i = 0; i < count; ++i) {
    for (; held < bits; held += 8) window = window << 8 | std::to_integer<unsigned>(*packed++);
    held -= bits;
    samples[i] = static_cast<Sample>(window >> held & ((Window{1} << bits) - 1));
  }
}

float sample_of_half(std::uint16_t half) {
  return (half & 0x7c00) == 0x7c00 ? not_a_number : from_half(half);
}

template <class Stored>
void scale_to_floats(const Stored* stored, int count, const Encoding& encoding, float* values) {
  const double scale = encoding.scale;
  const double zero = encoding.zero;
  if (scale == 1 && zero == 0) {
    for (int i = 0; i < count; ++i) values[i] = static_cast<float>(stored[i]);
  } else {
    for (int i = 0; i < count; ++i) {
      values[i] = static_cast<float>(zero + scale * static_cast<double>(stored[i]));
    }
  }
  if constexpr (std::integral<Stored>) {
    if (!encoding.has_blank || !std::in_range<Stored>(encoding.blank)) return;
    const auto blank = static_cast<Stored>(encoding.blank);
    for (int i = 0; i < count; ++i) values[i] = stored[i] == blank ? not_a_number : values[i];
  } else if (encoding.has_blank) {
    const auto blank = static_cast<Stored>(encoding.float_blank);
    for (int i = 0; i < count; ++i) values[i] = stored[i] == blank ? not_a_number : values[i];
  }
}

void to_floats(const std::byte* stored, int count, const Encoding& encoding, float* values) {
  const auto scale = [&](auto kind) {
    scale_to_floats(as<decltype(kind)>(stored), count, encoding, values);
  };
  if (encoding.number == Number::unsigned_integer) {
    with_unsigned(sample_bytes(encoding), scale);
  } else if (encoding.number == Number::signed_integer) {
    with_unsigned(sample_bytes(encoding), [&]<class T>(T) { scale(std::make_signed_t<T>{}); });
  } else if (encoding.bits == 16) {
    std::transform(as<std::uint16_t>(stored), as<std::uint16_t>(stored) + count, values,
                   sample_of_half);
    if (!encoding.has_blank) return;
    std::replace(values, values + count, static_cast<float>(encoding.float_blank), not_a_number);
  } else {
    encoding.bits == 32 ? scale(float{}) : scale(double{});
  }
}

/// Black ink darkens what the other three leave.
template <class Sample>
void cmyk_to_rgb(const Sample* inks, int pixels, Sample* rgb) {
  constexpr unsigned top = std::numeric_limits<Sample>::max();
  for (int x = 0; x < pixels; ++x, inks += 4) {
    for (int c = 0; c < 3; ++c) {
      *rgb++ = static_cast<Sample>((top - inks[3]) * (top - inks[c]) / top);
    }
  }
}

template <class Sample>
void to_unsigned(const Sample* stored, int pixels, const Encoding& encoding, Sample* values) {
  const int channels = encoding.samples_used;
  const int count = pixels * channels;
  const unsigned top = (1U << encoding.bits) - 1;
  if (encoding.colour == Colour::cmyk) return cmyk_to_rgb(stored, pixels, values);
  // FITS writes unsigned values as signed ones, less half their range.
  const unsigned sign = encoding.number == Number::signed_integer ? top / 2 + 1 : 0;
  for (int i = 0; i < count; ++i) values[i] = static_cast<Sample>(stored[i] ^ sign);
  if (encoding.colour == Colour::inverted_grey) {
    for (int i = 0; i < count; i += channels) values[i] = static_cast<Sample>(top - values[i]);
  }
  if (encoding.bits < 8) {
    const unsigned factor = (255U << 16) / top + 1;  // exact, as no value exceeds 127
    for (int i = 0; i < count; ++i) values[i] = static_cast<Sample>(values[i] * factor >> 16);
  }
}

/// A signed sample is taken as the unsigned one with the same bits, as OpenCV takes it.
template <class Sample>
void to_eight_bits(const Sample* samples, int count, Shading shading, std::uint8_t* shades) {
  const auto bits = [&](int i) { return static_cast<std::uint16_t>(static_cast<int>(samples[i])); };
  if (shading.rounds) {
    for (int i = 0; i < count; ++i) shades[i] = static_cast<std::uint8_t>((bits(i) + 128U) / 257);
  } else {
    const int shift = shading.depth - 8;
    for (int i = 0; i < count; ++i) shades[i] = static_cast<std::uint8_t>(bits(i) >> shift);
  }
}

void stretch(const float* light, int pixels, Shading shading, std::uint8_t* grey) {
  const float gain = 255 / (shading.white - shading.black);
  for (int x = 0; x < pixels; ++x) {
    const float level = (light[x] - shading.black) * gain + 0.5F;
    grey[x] = static_cast<std::uint8_t>(level > 0 ? std::min(level, 255.0F) : 0);  // NaN gives 0
  }
}

void mirror(std::byte* row, int pixels, Index size) {
  if (size == 1 || size == 2 || size == 4) {
    return with_unsigned(size, [&]<class T>(T) {
      std::reverse(reinterpret_cast<T*>(row), reinterpret_cast<T*>(row) + pixels);
    });
  }
  std::byte* right = row + (pixels - 1) * size;
  for (std::byte* left = row; left < right; left += size, right -= size) {
    std::swap_ranges(left, left + size, right);
  }
}

}  // namespace

void RowConverter::convert(const StoredRow& row, PixelForm form, std::byte* pixels) {
  const std::byte* native = native_values(interleaved_samples(row), row.pixels);
  const Index size = pixel_bytes(layout_.info, form);
  if (form == PixelForm::grey8) {
    write_grey8(native, row.pixels, reinterpret_cast<std::uint8_t*>(pixels));
  } else if (form == PixelForm::light) {
    write_light(native, row.pixels, reinterpret_cast<float*>(pixels));
  } else if (layout_.info.is_widened) {
    const auto* samples = as<std::uint16_t>(native);
    std::transform(samples, samples + row.pixels * size / 2,
                   reinterpret_cast<std::uint16_t*>(pixels),
                   [shading = layout_.shading](auto sample) { return shading.widened(sample); });
  } else {
    std::copy_n(native, row.pixels * size, pixels);
  }
  if (layout_.orientation.mirrored) mirror(pixels, row.pixels, size);
}

/// One plane's samples, each in whole bytes, aligned and in this machine's order.
const std::byte* RowConverter::whole_samples(const StoredRow& row, int plane) {
  const Encoding& encoding = layout_.encoding;
  const std::byte* stored = row.planes[plane];
  const int size = sample_bytes(encoding);
  const int count = row.pixels * (encoding.planar ? 1 : encoding.samples);
  const bool packed = encoding.bits != 8 * size;
  const bool swapped = encoding.big_endian && size > 1;
  if (!packed && !swapped && reinterpret_cast<std::uintptr_t>(stored) % size == 0) return stored;

  auto* whole = room_for<std::byte>(whole_, Index{count} * size);
  if (packed) {
    with_unsigned(size, [&]<class T>(T) {
      unpack_bits(stored, row.first_bit, encoding.bits, count, reinterpret_cast<T*>(whole));
    });
    if (encoding.bits == 24 && !encoding.big_endian) {
      for (int i = 0; i < count; ++i) std::swap(whole[4 * i], whole[4 * i + 2]);
    }
  } else if (swapped) {
    swap_bytes(stored, count, size, whole);
  } else {
    std::copy_n(stored, count * size, whole);
  }
  return whole;
}

/// The samples that are used, pixel by pixel.
const std::byte* RowConverter::interleaved_samples(const StoredRow& row) {
  const Encoding& encoding = layout_.encoding;
  const int used = encoding.samples_used;
  const int step = encoding.planar ? 1 : encoding.samples;
  const std::byte* first =
      whole_samples(row, 0) + (encoding.planar ? 0 : encoding.first_used * sample_bytes(encoding));
  if (step == used) return first;
  with_unsigned(sample_bytes(encoding), [&]<class T>(T) {
    const int pixels = row.pixels;
    T* to = room_for<T>(interleaved_, pixels * used);
    for (int c = 0; c < used; ++c) {
      const T* from = encoding.planar && c > 0 ? as<T>(whole_samples(row, c)) : as<T>(first) + c;
      for (int x = 0; x < pixels; ++x) to[x * used + c] = from[x * step];
    }
  });
  return interleaved_.data();
}

const std::byte* RowConverter::native_values(const std::byte* samples, int pixels) {
  const Encoding& encoding = layout_.encoding;
  const ImageInfo& info = layout_.info;
  const int count = pixels * info.channels;
  const bool plain = encoding.colour == Colour::grey || encoding.colour == Colour::rgb;
  if (info.type == SampleType::f32) {
    const bool single = encoding.number == Number::floating_point && encoding.bits == 32;
    const bool as_stored = encoding.scale == 1 && encoding.zero == 0 && !encoding.has_blank;
    if (plain && single && as_stored) return samples;
    to_floats(samples, count, encoding, room_for<float>(native_, count));
  } else if (encoding.colour == Colour::palette) {
    auto* rgb = room_for<std::uint8_t>(native_, count);
    for (int x = 0; x < pixels; ++x) {
      std::memcpy(rgb + 3 * x, encoding.palette[as<std::uint8_t>(samples)[x]].data(), 3);
    }
  } else if (plain && encoding.number == Number::unsigned_integer && encoding.bits >= 8) {
    return samples;
  } else if (info.type == SampleType::u8) {
    to_unsigned(as<std::uint8_t>(samples), pixels, encoding,
                room_for<std::uint8_t>(native_, count));
  } else {
    to_unsigned(as<std::uint16_t>(samples), pixels, encoding,
                room_for<std::uint16_t>(native_, count));
  }
  return native_.data();
}

void RowConverter::write_grey8(const std::byte* native, int pixels, std::uint8_t* grey) {
  const Shading& shading = layout_.shading;
  const int channels = layout_.info.channels;
  if (shading.depth == 0) {
    auto* light = room_for<float>(shades_, pixels);
    write_light(native, pixels, light);
    return stretch(light, pixels, shading, grey);
  }
  const auto* shades = as<std::uint8_t>(native);
  if (layout_.info.type != SampleType::u8) {
    auto* reduced = room_for<std::uint8_t>(shades_, pixels * channels);
    with_samples(native, layout_.info.type, [&](const auto* samples) {
      to_eight_bits(samples, pixels * channels, shading, reduced);
    });
    shades = reduced;
  }
  if (channels == 1) return void(std::copy_n(shades, pixels, grey));
  if (channels == 3) return rgb8_to_grey8(shades, pixels, grey);
  for (int x = 0; x < pixels; ++x, shades += channels) {
    const int alpha = shading.multiplies_by_alpha ? shades[channels - 1] : 255;
    const auto shown = [&](int c) { return (shades[c] * alpha + 127) / 255; };
    grey[x] =
        channels == 2 ? static_cast<std::uint8_t>(shown(0)) : grey_of(shown(0), shown(1), shown(2));
  }
}

void RowConverter::write_light(const std::byte* native, int pixels, float* light) const {
  const int channels = layout_.info.channels;
  to_light(native, pixels, channels, layout_.info.type, light);
  const Shading& shading = layout_.shading;
  if (!shading.transparent_is_blank && !shading.blank) return;
  with_samples(native, layout_.info.type, [&](const auto* pixel) {
    for (int x = 0; x < pixels; ++x, pixel += channels) {
      const bool transparent = shading.transparent_is_blank && pixel[channels - 1] == 0;
      if (transparent || (shading.blank && is_blank(pixel, channels, *shading.blank))) {
        light[x] = not_a_number;
      }
    }
  });
}

}  // namespace starling
