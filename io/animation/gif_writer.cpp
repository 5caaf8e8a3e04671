#include "animation/gif_writer.hpp"

#include <gif_lib.h>

namespace starling {
namespace {

int collect(GifFileType* gif, const GifByteType* bytes, int count) {
  auto& encoded = *static_cast<Bytes*>(gif->UserData);
  const auto more = std::as_bytes(std::span(bytes, static_cast<std::size_t>(count)));
  encoded.insert(encoded.end(), more.begin(), more.end());
  return count;
}

}  // namespace

void GifWriter::Close::operator()(GifFileType* gif) const {
  EGifCloseFile(gif, nullptr);
}

GifWriter::GifWriter(OutputFile& file, int width, int height, int frames_per_second,
                     const Palette& palette)
    : file_(file),
      frames_per_second_(frames_per_second),
      gif_(EGifOpen(&encoded_, collect, nullptr)) {
  if (!gif_) throw std::bad_alloc();
  std::array<GifColorType, 256> colours{};
  std::ranges::transform(palette, colours.begin(), [](const auto& rgb) {
    return GifColorType{rgb[0], rgb[1], rgb[2]};
  });
  const ColorMapObject map{colours.size(), 8, false, colours.data()};
  EGifSetGifVersion(gif_.get(), true);
  require(EGifPutScreenDesc(gif_.get(), width, height, 8, 0, &map));

  constexpr std::string_view loop_extension = "NETSCAPE2.0";
  constexpr std::array<GifByteType, 3> for_ever{1, 0, 0};
  require(EGifPutExtensionLeader(gif_.get(), APPLICATION_EXT_FUNC_CODE));
  require(EGifPutExtensionBlock(gif_.get(), loop_extension.size(), loop_extension.data()));
  require(EGifPutExtensionBlock(gif_.get(), for_ever.size(), for_ever.data()));
  require(EGifPutExtensionTrailer(gif_.get()));
}

void GifWriter::append(View<std::uint8_t> frame) {
  const GraphicsControlBlock control{DISPOSE_DO_NOT, false, 100 / frames_per_second_,
                                     NO_TRANSPARENT_COLOR};
  std::array<GifByteType, 4> timing{};
  EGifGCBToExtension(&control, timing.data());
  require(EGifPutExtension(gif_.get(), GRAPHICS_EXT_FUNC_CODE, timing.size(), timing.data()));
  const int width = narrow<int>(frame.columns());
  require(EGifPutImageDesc(gif_.get(), 0, 0, width, narrow<int>(frame.rows()), false, nullptr));
  for (Index y = 0; y < frame.rows(); ++y) require(EGifPutLine(gif_.get(), &frame(y, 0), width));
  flush();
}

void GifWriter::finish() {
  gif_.reset();
  flush();
}

void GifWriter::require(int status) const {
  if (status != GIF_OK) {
    throw Error("cannot write " + file_.path() + ": " + GifErrorString(gif_->Error));
  }
}

void GifWriter::flush() {
  file_.write(encoded_);
  encoded_.clear();
}

}  // namespace starling
