#include <fmt/core.h>

#include <cmath>
#include <numbers>

#include <starling/effort.hpp>

#include "catalog/fits_header.hpp"
#include "catalog/formats.hpp"

namespace starling {
namespace {

// Small enough to stay in a board's cache, and large enough that a write costs little.
constexpr std::size_t batch_stars = 1024;
constexpr std::size_t write_bytes = 128 << 10;

std::unique_ptr<CatalogFormat> format_of(const std::string& path, CatalogColumns columns) {
  const std::string extension = extension_of(path);
  // No extension, as in /dev/stdout, means plain text.
  if (extension == ".csv" || extension.empty()) return make_csv_format(columns);
  if (is_fits_name(path)) return make_fits_table_format(columns);
  if (extension == ".reg") return make_regions_format();
  throw InputError(fmt::format(
      "cannot write {}: {} is not a catalogue format; end the name in .csv, .fits or .reg", path,
      extension));
}

class StreamedCatalog final : public CatalogWriter {
 public:
  StreamedCatalog(OutputFile& file, CatalogColumns columns)
      : file_(file), has_sky_(columns.sky), format_(format_of(file.path(), columns)) {
    file_.write(format_->header(0));
    kept_.bytes = file_.size();
  }

  void begin_image(StarOrigin origin) override { origin_ = std::move(origin); }

  void append(std::span<const Star> stars) override {
    const Effort effort("catalog_row", std::ssize(stars));
    rows_ += std::ssize(stars);
    while (!stars.empty()) {
      const auto batch = stars.first(std::min(stars.size(), batch_stars));
      stars = stars.subspan(batch.size());
      format_->add_rows(batch, positions_of(batch), origin_, pending_);
      if (pending_.size() >= write_bytes) {
        file_.write(pending_);
        pending_.clear();
      }
    }
  }

  void end_image(bool keep) override {
    if (!keep) {
      if (kept_.bytes < file_.size()) file_.truncate(kept_.bytes);
      pending_.resize(narrow<std::size_t>(kept_.bytes - file_.size()));
      rows_ = kept_.rows;
    }
    kept_ = {rows_, file_.size() + std::ssize(pending_)};
  }

  void finish() override {
    file_.write(pending_ + format_->trailer(rows_));
    const std::string header = format_->header(rows_);
    file_.write_at(0, std::as_bytes(std::span(header)));
  }

  void save(ByteWriter& state) const override {
    state.put(rows_);
    state.put(kept_);
    state.put_all(pending_);
  }

  void restore(ByteReader& state) override {
    rows_ = state.get<Index>();
    kept_ = state.get<Length>();
    pending_ = state.get_string();
  }

 private:
  struct Length {
    Index rows = 0;
    Index bytes = 0;
  };

  std::vector<SkyCoordinates::Position> positions_of(std::span<const Star> stars) const {
    if (!has_sky_) return {};
    if (origin_.sky) return origin_.sky->of(stars);
    return {stars.size(), {NAN, NAN}};
  }

  OutputFile& file_;
  bool has_sky_;
  StarOrigin origin_;
  std::unique_ptr<CatalogFormat> format_;
  std::string pending_;
  Index rows_ = 0;
  Length kept_;
};

}  // namespace

Magnitude::Magnitude(const Star& star, std::optional<double> zero_point) {
  if (!zero_point || !(star.flux > 0)) return;
  value = static_cast<float>(*zero_point - 2.5 * std::log10(double{star.flux}));
  error = static_cast<float>(2.5 / std::numbers::ln10 * star.flux_err / star.flux);
}

std::unique_ptr<CatalogWriter> CatalogWriter::open(OutputFile& file, CatalogColumns columns) {
  return std::make_unique<StreamedCatalog>(file, columns);
}

}  // namespace starling
