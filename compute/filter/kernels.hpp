#pragma once

#include <starling/operations/filter.hpp>

namespace starling {
struct FourierPlan;
}

namespace starling::cpu {
void run(const Convolution<std::uint8_t>& operation, const FourierPlan& plan);
void run(const Convolution<std::uint16_t>& operation, const FourierPlan& plan);
void run(const Convolution<std::uint8_t>& operation);
void run(const Convolution<std::uint16_t>& operation);
void run(const Convolution<float>& operation);
void run(const Sobel<std::uint8_t>& operation);
void run(const Sobel<std::uint16_t>& operation);
void run(const Sobel<float>& operation);
void run(const ColorThreshold<std::uint8_t>& operation);
void run(const ColorThreshold<std::uint16_t>& operation);
void run(const ColorThreshold<float>& operation);
void run(const ColorDetect& operation);
}  // namespace starling::cpu

namespace starling::naive {
template <class Sample>
void run(const Convolution<Sample>& operation);
template <class Sample>
void run(const Sobel<Sample>& operation);
template <class Sample>
void run(const ColorThreshold<Sample>& operation);
void run(const ColorDetect& operation);
}  // namespace starling::naive
