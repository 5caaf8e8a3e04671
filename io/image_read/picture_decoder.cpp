#include "picture_decoder.hpp"

#include <opencv2/imgcodecs.hpp>

extern "C" starling::PictureDecoder starling_decode_picture;

void starling_decode_picture(const char* path, bool as_grey8,
                             const std::function<void(const starling::DecodedPicture&)>& take) {
  cv::Mat picture;
  try {
    picture = cv::imread(path, as_grey8 ? cv::IMREAD_GRAYSCALE | cv::IMREAD_IGNORE_ORIENTATION
                                        : cv::IMREAD_UNCHANGED);
  } catch (const cv::Exception& error) {
    if (error.code == cv::Error::StsNoMem) throw std::bad_alloc();
  }
  if (picture.empty()) return;
  const auto row_bytes = static_cast<starling::Index>(picture.step[0]);
  take({{picture.ptr<std::byte>(), picture.rows, row_bytes},
        picture.cols,
        picture.channels(),
        static_cast<int>(picture.elemSize1())});
}
