#pragma once

#include "library.hpp"

namespace starling {

/// Null if FFmpeg will not write such a file.
std::unique_ptr<VideoLibrary::Encoder> make_ffmpeg_encoder(const std::string& path,
                                                           VideoCodec codec, const VideoInfo& info,
                                                           VideoLibrary::PacketSink witness);

}  // namespace starling
