#pragma once

#include <functional>
#include <string_view>

#include <starling/io/image_writer.hpp>

namespace starling {

/// A format that images can be written in.
struct WrittenFormat {
  std::string_view name;
  std::string_view effort;  ///< The kind of work that `encode` is charged as.
  SampleType deepest;
  Index longest_side;
  Bytes (*encode)(const ImageInfo& info, View<const std::byte> rows);
  std::unique_ptr<ImageWriter> (*open)(OutputFile& file, const ImageInfo& info, Index band_rows);
  Index block_rows = 1;  ///< Every band but the last has a multiple of it.
};

extern const WrittenFormat written_fits;
extern const WrittenFormat written_jpeg;
extern const WrittenFormat written_npy;
extern const WrittenFormat written_png;
extern const WrittenFormat written_tiff;

template <class Writer>
std::unique_ptr<ImageWriter> open_writer(OutputFile& file, const ImageInfo& info, Index band_rows) {
  return std::make_unique<Writer>(file, info, band_rows);
}

/// Encodes every `piece_rows` rows by themselves on the rank's threads, and lays the results end
/// to end for `ByteReader::get_bytes`.
Bytes encode_pieces(View<const std::byte> rows, Index piece_rows,
                    const std::function<Bytes(View<const std::byte>)>& encode);

}  // namespace starling
