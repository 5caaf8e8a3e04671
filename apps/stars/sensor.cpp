// What a cutout does about the sensor's own marks: hot pixels and the colour filter.
#include "stars/cutout.hpp"
#include "stars/median.hpp"

namespace starling::stars {

bool Cutout::shows_mosaic() const {
  std::array<std::vector<float>, 4> differences;
  for_a_sample(height_ / 2, width_ / 2, 600, [&](Index y, Index x) {
    const std::array block{memory_(2 * y, 2 * x), memory_(2 * y, 2 * x + 1),
                           memory_(2 * y + 1, 2 * x), memory_(2 * y + 1, 2 * x + 1)};
    const float mean = (block[0] + block[1] + block[2] + block[3]) / 4;
    for (std::size_t i = 0; i < 4 && !std::isnan(mean); ++i)
      differences[i].push_back(block[i] - mean);
  });
  return std::ranges::any_of(differences, [&](std::vector<float>& offsets) {
    return offsets.size() > 100 && quantile(offsets, 0.5F) > 0.5F * noise_;
  });
}

// The weights 1, 2, 1 along each axis take equally much of each filter, whatever the colour of the
// light. They keep its sum and its centre.
void Cutout::blend_colours() {
  if (height_ < 2 || width_ < 2) return;
  const auto width = static_cast<int>(width_);
  std::vector<float> above(&memory_(1, 0), &memory_(1, width));
  std::vector<float> sums(above.size() + 2);
  for (Index y = 0; y < height_; ++y) {
    float* row = &memory_(y, 0);
    const float* below = y + 1 < height_ ? &memory_(y + 1, 0) : above.data();
    for (int x = 0; x < width; ++x) sums[x + 1] = above[x] + 2 * row[x] + below[x];
    std::copy_n(row, width, above.begin());
    sums[0] = sums[2];
    sums[width + 1] = sums[width - 1];
    for (int x = 0; x < width; ++x) row[x] = (sums[x] + 2 * sums[x + 1] + sums[x + 2]) / 16;
  }
}

/// The pixel a step away, or the opposite one if that lies beyond the edge.
float Cutout::beside(Pixel at, Pixel step) const {
  const auto inside = [](Index place, Index way, Index size) {
    const bool fits = place + way >= 0 && place + way < size;
    return std::clamp<Index>(fits ? place + way : place - way, 0, size - 1);
  };
  return memory_(inside(at.y, step.y, height_), inside(at.x, step.x, width_));
}

/// The mean of the four pixels at a distance.
float Cutout::mean_around(Pixel at, int apart) const {
  return (beside(at, {apart, 0}) + beside(at, {-apart, 0}) + beside(at, {0, apart}) +
          beside(at, {0, -apart})) /
         4;
}

/// From pixels of the same colour, and of the same band if there are bands.
float Cutout::sky_around(Pixel at) const {
  const int far = 2 * nearest(1 + seeing_.span());
  std::array<float, 8> ring{};
  for (int i = 0; i < 8; ++i) {
    const int along = (i % 2 == 0 ? 1 : -1) * (far + i / 2 * 2);
    const Point towards = compass.data()[2 * i];
    const Pixel way = seeing_.has(Seeing::row_bands) ? Pixel{along, 0}
                      : seeing_.has(Seeing::column_bands)
                          ? Pixel{0, along}
                          : Pixel{far * nearest(towards.x), far * nearest(towards.y)};
    const float value = beside(at, way);
    ring.data()[i] = std::isnan(value) ? level_ : value;
  }
  return quantile(ring, 0.5F);
}

// Along one axis at least, and it takes the mean of its neighbours along that axis. The track of a
// cosmic ray is several spikes.
bool Cutout::wipe_spike(Pixel at, float sky, float margin) {
  if (height_ < 2 || width_ < 2) return false;
  float& value = memory_(at.y, at.x);
  const float low = std::fmin(beside(at, {1, 0}) + beside(at, {-1, 0}),
                              beside(at, {0, 1}) + beside(at, {0, -1})) /
                    2;
  const float expected = seeing_.falloff * (value - sky);
  const float share = margin > 0 ? 0.35F : 0.35F + 0.3F * seeing_.falloff;
  if (!(value > sky && low - sky < std::min(share * expected, expected - margin))) return false;
  value = low;
  return true;
}

// A star may light only the pixels of one colour, or only those next to it, but not just one.
void Cutout::wipe_spike_in_mosaic(Pixel at, float sky) {
  const float rise = memory_(at.y, at.x) - sky;
  const float limit = 0.04F * rise + noise_;
  if (!(rise > 7 * noise_ && mean_around(at, 2) - sky < limit)) return;
  const float other_sky = (sky_around(at + Pixel{at.x > 0 ? -1 : 1, 0}) +
                           sky_around(at + Pixel{0, at.y > 0 ? -1 : 1})) /
                          2;
  if (mean_around(at, 1) - other_sky < limit) memory_(at.y, at.x) = mean_around(at, 2);
}

void Cutout::wipe_spikes() {
  const int apart = seeing_.has(Seeing::colour_mosaic) ? 2 : 1;
  for (int y = 0; y < height_; ++y) {
    const auto next = [&](int x) {
      return x < apart ? x : find_rise(pixels().row(y), x, apart, 3 * noise_);
    };
    for (int x = 0; x < width_; x = next(x + 1)) {
      const float sky = sky_around({x, y});
      const float rise = memory_(y, x) - sky;
      if (!(rise > 4 * noise_)) continue;
      if (apart == 2) {
        wipe_spike_in_mosaic({x, y}, sky);
      } else if (wipe_spike({x, y}, sky, 0) && rise > 7 * noise_) {
        const float share = (mean_around({x, y}, 1) - sky) / rise;
        if (!std::isnan(share)) spikes_.push_back(share);
      }
    }
  }
}

float Cutout::brightest_light() const {
  constexpr int most_hot_rows = 100;
  std::vector<RowSummary> rows = rows_;
  for (int tried = 0; tried < most_hot_rows; ++tried) {
    const auto row = std::ranges::max_element(rows, {}, &RowSummary::highest);
    const auto y = static_cast<int>(row - rows.begin());
    const float top = std::exchange(row->highest, -infinity);
    if (!(top > level_ + 10 * noise_)) break;
    const int x = find_value(pixels().row(y), 0, top, top);
    const auto is_dark = [&](Pixel side) {
      return std::abs(beside({x, y}, side) - level_) < 0.02F * (top - level_) + 3 * noise_;
    };
    if (!(is_dark({1, 0}) && is_dark({-1, 0}) && is_dark({0, 1}) && is_dark({0, -1}))) return top;
  }
  return highest_;
}

}  // namespace starling::stars
