#include <fmt/core.h>

#include <starling/effort.hpp>
#include <starling/in_parallel.hpp>

#include "catalog/fits_header.hpp"
#include "image_write/formats.hpp"

namespace starling {
namespace {

const WrittenFormat& format_of(const std::string& path) {
  const std::string extension = extension_of(path);
  if (extension == ".tif" || extension == ".tiff") return written_tiff;
  if (is_fits_name(path)) return written_fits;
  if (extension == ".npy") return written_npy;
  if (extension == ".png") return written_png;
  if (extension == ".jpg" || extension == ".jpeg") return written_jpeg;
  throw InputError(
      fmt::format("cannot write {}: an image's name must end in .tif, .fits, .png or .jpg", path));
}

}  // namespace

void require_writable_image(const std::string& path, const ImageInfo& info) {
  const WrittenFormat& format = format_of(path);
  if (info.type > format.deepest) {
    throw InputError(fmt::format("cannot write {}: {} does not hold {} samples; use .tif or .fits",
                                 path, format.name,
                                 info.type == SampleType::f32 ? "floating-point" : "16-bit"));
  }
  if (std::max(info.width, info.height) > format.longest_side) {
    throw InputError(
        fmt::format("cannot write {}: {} holds at most {} pixels a side, not {} x {}; use {}", path,
                    format.name, format.longest_side, info.width, info.height,
                    &format == &written_tiff ? ".fits" : ".tif or .fits"));
  }
}

Index writable_band_rows(const std::string& path, Index rows) {
  return round_up(rows, format_of(path).block_rows);
}

Bytes encode_band(const std::string& path, const ImageInfo& info, View<const std::byte> rows) {
  const WrittenFormat& format = format_of(path);
  const Effort effort(format.effort, rows.rows() * rows.columns(), rows.rows());
  return format.encode(info, rows);
}

std::unique_ptr<ImageWriter> ImageWriter::open(OutputFile& file, const ImageInfo& info,
                                               Index band_rows) {
  require_writable_image(file.path(), info);
  return format_of(file.path()).open(file, info, band_rows);
}

Bytes encode_pieces(View<const std::byte> rows, Index piece_rows,
                    const std::function<Bytes(View<const std::byte>)>& encode) {
  std::vector<Bytes> pieces(narrow<std::size_t>(divide_up(rows.rows(), piece_rows)));
  in_parallel(pieces.size(), [&](std::size_t piece, int /*thread*/) {
    const Index top = static_cast<Index>(piece) * piece_rows;
    pieces[piece] = encode(rows.part({top, std::min(top + piece_rows, rows.rows())}));
  });

  std::size_t size = 0;
  for (const Bytes& piece : pieces) size += sizeof(Index) + piece.size();
  Bytes band;
  band.reserve(size);
  for (const Bytes& piece : pieces) {
    const Index length = std::ssize(piece);
    const auto label = std::as_bytes(std::span(&length, 1));
    band.insert(band.end(), label.begin(), label.end());
    band.insert(band.end(), piece.begin(), piece.end());
  }
  return band;
}

}  // namespace starling
