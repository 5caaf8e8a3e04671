#pragma once

#include "apps/shared_image.hpp"
#include "filter/settings.hpp"
#include "io/video.hpp"

namespace starling {

// Both are collective, and leave their report on rank 0.

/// Shares out the image's bands, and writes them from the top down.
void filter_image(Job& job, const FilterSettings& settings, const ImageChoice& input,
                  const std::string& output);

/// Shares out the video's frames, and writes them in order.
void filter_video(Job& job, const FilterSettings& settings, const ImageChoice& input,
                  const std::string& output, VideoCodec codec);

}  // namespace starling
