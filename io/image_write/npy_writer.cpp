#include <limits>

#include <starling/io/matrix.hpp>

#include "image_write/formats.hpp"

namespace starling {
namespace {

Bytes encode_npy(const ImageInfo& /*info*/, View<const std::byte> rows) {
  Bytes bytes;
  bytes.reserve(narrow<std::size_t>(rows.rows() * rows.columns()));
  for (Index y = 0; y < rows.rows(); ++y)
    bytes.insert(bytes.end(), rows.row(y).begin(), rows.row(y).end());
  return bytes;
}

class NpyImageWriter final : public ImageWriter {
 public:
  NpyImageWriter(OutputFile& file, const ImageInfo& info, Index /*band_rows*/) : file_(file) {
    std::vector<Index> shape{info.height, info.width};
    if (info.channels > 1) shape.push_back(info.channels);
    const std::string header =
        npy_header(shape, info.type == SampleType::f32 ? 'f' : 'u', size_of(info.type));
    file_.write_at(0, std::as_bytes(std::span(header)));
    end_ = std::ssize(header);
    file_.append_in_memory(info.height * info.row_bytes());
  }

  void append(std::span<const std::byte> band) override {
    file_.write_at(end_, band);
    end_ += std::ssize(band);
  }
  void finish() override {}

  void save(ByteWriter& state) const override { state.put(end_); }
  void restore(ByteReader& state) override { end_ = state.get<Index>(); }

 private:
  OutputFile& file_;
  Index end_ = 0;
};

}  // namespace

const WrittenFormat written_npy{"NumPy",         "copy",
                                SampleType::f32, std::numeric_limits<Index>::max(),
                                encode_npy,      open_writer<NpyImageWriter>};

}  // namespace starling
