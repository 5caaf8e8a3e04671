#include "stars/unevenness.hpp"

#include <numeric>

namespace starling::stars {
namespace {

using Ring = std::array<float, cosines.size()>;

/// The residuals on a circle, less their mean.
Ring centred_ring(View<const float> residuals, const Gaussian& model, float radius) {
  Ring ring{};
  for (std::size_t turn = 0; turn < ring.size(); ++turn) {
    const Index x = std::lround(model.x + radius * cosines[turn]);
    const Index y = std::lround(model.y + radius * sine(turn));
    ring[turn] = residuals(std::clamp<Index>(y, 0, residuals.rows() - 1),
                           std::clamp<Index>(x, 0, residuals.columns() - 1));
  }
  const float mean = std::accumulate(ring.begin(), ring.end(), 0.0F) / ring.size();
  for (float& value : ring) value -= mean;
  return ring;
}

}  // namespace

// Two neighbouring rings share the sky's structure but not their noise.
float unevenness(View<const float> residuals, const Gaussian& model) {
  const float radius = 2.5F * std::sqrt(model.shape.major());
  const Ring inner = centred_ring(residuals, model, radius);
  const Ring outer = centred_ring(residuals, model, radius + 1.5F);
  const double shared = std::inner_product(inner.begin(), inner.end(), outer.begin(), 0.0,
                                           std::plus<>(), std::multiplies<double>());
  return shared > 0 ? static_cast<float>(std::sqrt(shared / inner.size())) : 0;
}

}  // namespace starling::stars
