#include <opencv2/imgproc.hpp>

#include "lettering.hpp"

void starling_draw_letters(const char* text, const starling::View<std::uint8_t>& coverage) {
  cv::Mat image(static_cast<int>(coverage.rows()), static_cast<int>(coverage.columns()), CV_8UC1,
                coverage.data(), static_cast<std::size_t>(coverage.stride()));
  constexpr int font = cv::FONT_HERSHEY_SIMPLEX;
  const int baseline = image.rows * 2 / 3;
  cv::putText(image, text, {1, baseline}, font, cv::getFontScaleFromHeight(font, baseline - 2), 255,
              1, cv::LINE_AA);
}
