#include "stars/star_mask.hpp"

#include <cmath>

#include "stars/request.hpp"

namespace starling::stars {
namespace {

constexpr double largest_radius = 160;

/// The whole numbers within `reach` of `centre`.
Range whole_numbers(double centre, double reach) {
  return {std::llround(std::ceil(centre - reach)), std::llround(std::floor(centre + reach)) + 1};
}

}  // namespace

StarMask::StarMask(OutputFile& file, Block region)
    : path_(file.path()),
      region_(region),
      band_rows_(std::clamp<Index>(2'000'000 / region.columns.size() / 16 * 16, 16, 256)),
      writer_(ImageWriter::open(file, mask_of(region), band_rows_)),
      top_(region.rows.begin) {}

Range StarMask::next_rows() const {
  return Range{top_, top_ + band_rows_}.within(region_.rows);
}

void StarMask::add(std::span<const Star> stars) {
  for (const Star& star : stars) {
    while (star.y - largest_radius > static_cast<double>(top_ + band_rows_)) write_band();
    if ((star.flags & Star::extended) == 0) stars_.push_back(star);
  }
}

void StarMask::finish() {
  while (!next_rows().empty()) write_band();
  writer_->finish();
}

void StarMask::save(ByteWriter& state) const {
  state.put(top_);
  state.put_all(std::vector(stars_.begin(), stars_.end()));
  writer_->save(state);
}

void StarMask::restore(ByteReader& state) {
  top_ = state.get<Index>();
  std::ranges::copy(state.get_all<Star>(), std::back_inserter(stars_));
  writer_->restore(state);
}

void StarMask::write_band() {
  const Range rows = next_rows();
  band_.reshape(rows.size(), region_.columns.size());
  std::ranges::fill(band_.values(), 0);
  while (!stars_.empty() && stars_.front().y + largest_radius < static_cast<double>(rows.begin)) {
    stars_.pop_front();
  }
  for (const Star& star : stars_) {
    const double radius = std::clamp<double>(star.fwhm, 1, largest_radius);
    const Range disc = whole_numbers(star.y, radius).within(rows);
    for (Index y = disc.begin; y < disc.end; ++y) {
      const double half_chord =
          std::sqrt(std::max(0.0, radius * radius - std::pow(static_cast<double>(y) - star.y, 2)));
      const Range chord = whole_numbers(star.x, half_chord).within(region_.columns);
      std::ranges::fill(part_of(band_.view(), {rows, region_.columns}, {{y, y + 1}, chord}).row(0),
                        255);
    }
  }
  writer_->append(encode_band(path_, mask_of(region_), as_bytes(band_.view())));
  top_ = rows.end;
}

}  // namespace starling::stars
