#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <cmath>

#include "catalog/fits_header.hpp"
#include "fits_datasum.hpp"
#include "fits_file.hpp"
#include "fits_tiles.hpp"
#include "formats.hpp"

namespace starling {
namespace {

constexpr Index most_hdus = 10000;
constexpr Index most_planes = Index{1} << 20;

/// One HDU of a FITS file. CFITSIO reads its header, and its tiles if it is compressed.
class FitsHdu {
 public:
  FitsHdu(const Source& source, const ImageRequest& request)
      : source_(*source), request_(request), file_(*source), image_{.source = source} {}

  StoredImage open() {
    find_hdu();
    layout_.set_size(source_, axes_[0], axes_[1]);
    choose_planes();
    describe_numbers();
    if (file_.is_tile_compressed()) {
      list_tiles();
    } else {
      list_planes();
    }
    check_datasum();
    return layout_.has_unwieldy_blocks() ? decompress_blocks(image_, request_) : image_;
  }

  /// The first HDU after `place` that holds an image, such as another chip of a mosaic camera.
  std::optional<Index> next_image(Index place) {
    try {
      file_.move_to(place);
      for (Index hdu = place + 1; hdu < most_hdus; ++hdu) {
        file_.check_next_header();
        if (!file_.move_to(hdu)) break;
        if (holds_image() && !is_wcs_table(file_.text("EXTNAME"))) return hdu;
      }
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the image before it is whole
    }
    return std::nullopt;
  }

 private:
  bool holds_image() {
    int type = 0;
    int axis_count = 0;
    file_.call(fits_get_hdu_type, &type);
    if (type != IMAGE_HDU) return false;
    std::ranges::fill(axes_, 1);
    file_.call(fits_get_img_paramll, int{most_fits_axes}, &bitpix_, &axis_count, axes_.data());
    return axis_count >= 2 && axis_count <= most_fits_axes && std::ranges::min(axes_) > 0;
  }

  /// `--hdu` is a number, an EXTNAME, or an EXTNAME and an EXTVER with a comma between.
  bool is_asked_for(Index hdu) const {
    const std::string name =
        hdu == 0 && file_.text("EXTNAME").empty() ? "PRIMARY" : file_.text("EXTNAME");
    const std::string versioned = fmt::format("{},{}", name, file_.integer("EXTVER").value_or(1));
    const auto is = [&](const std::string& label) {
      return strcasecmp(label.c_str(), request_.hdu.c_str()) == 0;
    };
    return is(std::to_string(hdu)) || is(name) || is(versioned);
  }

  void find_hdu() {
    constexpr int most_listed = 8;
    std::string images;
    int image_count = 0;
    bool exists = false;
    LONGLONG end = 0;
    for (Index hdu = 0; hdu < most_hdus; ++hdu) {
      if (hdu > 0) file_.check_next_header();
      if (!file_.move_to(hdu)) break;
      file_.call(fits_get_hduaddrll, nullptr, nullptr, &end);
      const bool wanted = request_.hdu.empty() || is_asked_for(hdu);
      exists |= wanted;
      if (!holds_image()) continue;
      layout_.info.place = hdu;
      if (wanted) return;
      const std::string name = file_.text("EXTNAME");
      if (++image_count > most_listed) continue;
      images += fmt::format("{}{}{}", images.empty() ? "" : ", ", hdu,
                            name.empty() ? "" : " (" + name + ")");
    }
    if (images.empty()) {
      source_.require({0, std::max<Index>(end, round_up(source_.size(), FitsHeader::block_bytes))});
      throw NoImage(fmt::format(
          "cannot read {}: none of its HDUs holds an image; it is a table or a spectrum",
          request_.path));
    }
    source_.refuse(fmt::format("--hdu {} {}; its images are in {}{}", request_.hdu,
                               exists ? "holds no image" : "is not in the file", images,
                               image_count > most_listed ? " and more" : ""));
  }

  /// Whether the header leaves an axis undescribed or calls it colour. Frequency, velocity,
  /// polarisation and time are all named by CTYPE, or at least have a unit or a starting value.
  bool may_be_colour(int axis) const {
    const auto keyword = [&](const char* name) { return fmt::format("{}{}", name, axis + 1); };
    const std::string type = file_.text(keyword("CTYPE"));
    if (strncasecmp(type.c_str(), "RGB", 3) == 0 || strncasecmp(type.c_str(), "COLO", 4) == 0) {
      return true;
    }
    const double start = file_.number(keyword("CRVAL")).value_or(0);
    return type.empty() && file_.text(keyword("CUNIT")).empty() && (start == 0 || start == 1);
  }

  /// Three planes that may be red, green and blue are taken as that, unless one is asked for.
  void choose_planes() {
    Index planes = 1;
    for (int axis = 2; axis < most_fits_axes; ++axis) {
      if (axes_[axis] > most_planes / planes) {
        source_.refuse(fmt::format("its header claims more than {} planes", most_planes));
      }
      planes *= axes_[axis];
    }
    layout_.codec_place = request_.page.value_or(0);
    if (layout_.codec_place >= planes) {
      source_.refuse(fmt::format(
          "it has no --page {}; the planes of HDU {} are numbered from 0 to {}, and --hdu chooses "
          "another HDU",
          layout_.codec_place, layout_.info.place, planes - 1));
    }
    if (request_.page || planes == 1) return;
    const auto plane_axis = std::find(axes_.begin() + 2, axes_.end(), planes) - axes_.begin();
    if (planes == 3 && may_be_colour(static_cast<int>(plane_axis))) {
      layout_.info.channels = encoding_.samples = encoding_.samples_used = 3;
      encoding_.colour = Colour::rgb;
      encoding_.planar = true;
    } else {
      request_.warn(fmt::format("{} is a cube of {} planes; reading the first (see --page)",
                                source_.path(), planes));
    }
  }

  void describe_numbers() {
    const bool integer = bitpix_ > 0;
    encoding_.bits = std::abs(bitpix_);
    encoding_.big_endian = true;
    encoding_.number = !integer       ? Number::floating_point
                       : bitpix_ == 8 ? Number::unsigned_integer
                                      : Number::signed_integer;
    const double scale = encoding_.scale = file_.number("BSCALE").value_or(1);
    const double zero = encoding_.zero = file_.number("BZERO").value_or(0);
    const std::optional<Index> blank = file_.integer("BLANK");
    encoding_.has_blank =
        integer && (blank || file_.integer("ZBLANK") || file_.column("ZBLANK") != 0);
    encoding_.blank = blank.value_or(0);

    ImageInfo& info = layout_.info;
    const bool plain = scale == 1 && !encoding_.has_blank;
    info.type = plain && bitpix_ == 8 && zero == 0        ? SampleType::u8
                : plain && bitpix_ == 16 && zero == 32768 ? SampleType::u16
                                                          : SampleType::f32;
    layout_.shading.depth = info.type == SampleType::f32 ? 0 : bitpix_;
    layout_.shading.rounds = info.type == SampleType::u16 && info.channels == 3;
    if (integer) {
      const double lowest = bitpix_ == 8 ? 0 : -std::ldexp(1, bitpix_ - 1);
      const double highest = lowest + std::ldexp(1, bitpix_) - 1;
      info.saturation = zero + std::max(scale * lowest, scale * highest);
      info.quantum = std::abs(scale);
    }
    for (const char* keyword : {"SATURATE", "SATLEVEL", "SATURLEV", "SAT_LEV", "SATLEV"}) {
      const double level = file_.number(keyword).value_or(0);
      if (level <= 1) continue;  // a flag, or a placeholder
      info.saturation = std::min(info.saturation, level);
      break;
    }
  }

  Index data_start() const {
    LONGLONG start = 0;
    file_.call(fits_get_hduaddrll, nullptr, &start, nullptr);
    return start;
  }

  /// Of the bytes as they are stored, so for a compressed image of its table and its tiles.
  void check_datasum() const {
    const std::string stated = file_.text("DATASUM");
    if (!number_from(stated)) return;
    LONGLONG end = 0;
    file_.call(fits_get_hduaddrll, nullptr, nullptr, &end);
    const Extent data{data_start(), std::min<Index>(end, source_.size()) - data_start()};
    if (matches_datasum(stated, sum_words(source_, data, request_))) return;
    source_.require_unchanged();
    source_.refuse(fmt::format(
        "HDU {} does not match its checksum (DATASUM), so it is corrupt; copy or download it "
        "again, or delete that keyword if the pixels were changed on purpose",
        layout_.info.place));
  }

  void list_planes() {
    const Index size = layout_.block_bytes(0);
    Index offset = data_start();
    source_.require({offset, size});
    offset += layout_.codec_place * size;
    for (int plane = 0; plane < encoding_.planes(); ++plane, offset += size) {
      image_.blocks.push_back({offset, size});
      source_.require(image_.blocks.back());
    }
  }

  Index tile_side(int axis) const {
    return std::clamp<Index>(file_.parsed().tilesize[axis], 1, axes_[axis]);
  }

  /// Where a tile lies in the heap. One that could not be quantised is in another column.
  Extent heap_extent(Index tile, std::span<const int> columns) const {
    for (const int column : columns) {
      LONGLONG length = 0;
      LONGLONG offset = 0;
      if (column != 0) file_.call(fits_read_descriptll, column, tile + 1, &length, &offset);
      if (length <= 0 || length > source_.size() || offset < 0 || offset > source_.size()) continue;
      int type = 0;
      file_.call(fits_get_coltype, column, &type, nullptr, nullptr);
      return {offset, length * (std::abs(type) / 10)};  // a type's code is ten times its size
    }
    source_.refuse_as_damaged(fmt::format("tile {} is missing", tile));
  }

  void list_tiles() {
    encoding_ = Encoding::native(layout_.info);
    encoding_.planar = layout_.info.channels == 3;
    layout_.compression = Compression::cfitsio;
    layout_.block_width = tile_side(0);
    layout_.block_height = tile_side(1);
    layout_.check_blocks(source_);

    const Extent table{data_start(),
                       file_.integer("NAXIS1").value_or(0) * file_.integer("NAXIS2").value_or(0)};
    source_.require(table);
    const Index heap =
        table.offset + std::min(file_.integer("THEAP").value_or(table.size), source_.size());
    const std::array columns{file_.column("COMPRESSED_DATA"), file_.column("GZIP_COMPRESSED_DATA"),
                             file_.column("UNCOMPRESSED_DATA")};
    for (int plane = 0; plane < encoding_.planes(); ++plane) {
      const Index first = TileStack(file_, layout_, layout_.codec_place + plane).first;
      for (Index tile = 0; tile < layout_.blocks_across() * layout_.blocks_down(); ++tile) {
        const Extent extent = heap_extent(first + tile, columns);
        image_.blocks.push_back({heap + extent.offset, extent.size});
        source_.require(image_.blocks.back());
      }
    }
    const Recorder recorder(source_);
    FitsFile(recorder).move_to(layout_.info.place);
    recorder.note(whole_fits_records(table, source_));
    image_.preamble = recorder.excerpt();
  }

  const ByteSource& source_;
  const ImageRequest& request_;
  FitsFile file_;
  int bitpix_ = 0;
  std::array<LONGLONG, most_fits_axes> axes_{};
  StoredImage image_;
  Layout& layout_ = image_.layout;
  Encoding& encoding_ = layout_.encoding;
};

}  // namespace

StoredImage open_fits(const Source& source, const ImageRequest& request) {
  StoredImage image = FitsHdu(source, request).open();
  const Index place = image.layout.info.place;
  if (!request.hdu.empty()) return image;
  if (const auto other = FitsHdu(source, request).next_image(place)) {
    request.warn(fmt::format("{} has another image in HDU {}; reading only HDU {} (see --hdu)",
                             source->path(), *other, place));
  }
  return image;
}

}  // namespace starling
