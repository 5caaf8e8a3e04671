#include "filter/blanks.hpp"

#include <cmath>
#include <limits>

#include <starling/bytes.hpp>

namespace starling {
namespace {

/// Calls `use(y, x)` with the place of each blank pixel's first sample.
template <class Sample, class Use>
void for_each_blank(View<const std::byte> pixels, const ImageInfo& picture, Use use) {
  const auto samples = as<const Sample>(pixels);
  for (Index y = 0; y < samples.rows(); ++y) {
    for (Index x = 0; x < samples.columns(); x += picture.channels) {
      if (is_blank(&samples(y, x), picture.channels, picture.blank)) use(y, x);
    }
  }
}

template <class Sample>
void round_with_blanks(View<const float> values, const ImageInfo& result, View<Sample> samples) {
  constexpr float top = std::numeric_limits<Sample>::max();
  const auto mark = static_cast<Sample>(result.blank.value_or(0));
  for (Index y = 0; y < values.rows(); ++y) {
    for (Index x = 0; x < values.columns(); x += result.channels) {
      Sample* pixel = &samples(y, x);
      for (int c = 0; c < result.channels; ++c) {
        const float value = values(y, x + c);
        pixel[c] =
            std::isnan(value) ? mark : static_cast<Sample>(std::rint(std::clamp(value, 0.0F, top)));
      }
      if (!std::isnan(values(y, x)) && is_blank(pixel, result.channels, mark)) {
        std::fill_n(pixel, result.colours(), static_cast<Sample>(mark == 0 ? 1 : mark - 1));
      }
    }
  }
}

template <class Sample>
void apply_as_floats(const Filter& filter, const ImageInfo& picture, Range rows,
                     View<const std::byte> pixels, View<std::byte> filtered) {
  const auto samples = as<const Sample>(pixels);
  Grid<float> values(samples.rows(), samples.columns());
  for (Index y = 0; y < values.rows(); ++y) std::ranges::copy(samples.row(y), &values(y, 0));
  for_each_blank<Sample>(pixels, picture, [&](Index y, Index x) {
    std::fill_n(&values(y, x), picture.colours(), std::numeric_limits<float>::quiet_NaN());
  });
  Grid<float> results(filtered.rows(), as<Sample>(filtered).columns());
  filter.apply(rows, as_bytes(values.view()), as_bytes(results.view()));
  round_with_blanks<Sample>(results.view(), filter.result, as<Sample>(filtered));
}

}  // namespace

Filter on_integers_with_blanks(Filter of_floats, const ImageInfo& picture) {
  Filter filter = of_floats;
  filter.result.type = picture.type;
  const auto apply = picture.type == SampleType::u8 ? apply_as_floats<std::uint8_t>
                                                    : apply_as_floats<std::uint16_t>;
  filter.apply = std::bind_front(apply, std::move(of_floats), picture);
  return filter;
}

Filter with_blanks_as_black(Filter filter, const ImageInfo& picture) {
  filter.result.blank.reset();
  filter.apply = [apply = filter.apply, picture](Range rows, View<const std::byte> pixels,
                                                 View<std::byte> filtered) {
    apply(rows, pixels, filtered);
    const Index size = size_of(picture.type);
    const auto blacken = [&](Index y, Index x) {
      std::fill_n(&filtered(y, x * size), picture.colours() * size, std::byte{});
    };
    size == 1 ? for_each_blank<std::uint8_t>(pixels, picture, blacken)
              : for_each_blank<std::uint16_t>(pixels, picture, blacken);
  };
  return filter;
}

}  // namespace starling
