#include <array>

#include "core/crowding.hpp"
#include "kernels.hpp"
#include "matrix/microkernel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "network/gather_batch.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starling::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A tile is scaled into the level 1 cache, and transposed from there in whole cache lines.
constexpr Index tile_samples = 16;
constexpr Index tile_features = 256;

template <class D>
HWY_INLINE hn::Vec<D> load_floats(D d, const float* from) {
  return hn::LoadU(d, from);
}

template <class D>
HWY_INLINE hn::Vec<D> load_floats(D d, const std::uint8_t* from) {
  const auto bytes = hn::LoadU(hn::Rebind<std::uint8_t, D>(), from);
  return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), bytes));
}

template <class T>
void scale(std::span<const T> values, const float* offsets, const float* factors, float* out) {
  const hn::ScalableTag<float> d;
  std::size_t x = 0;
  for (; x + hn::Lanes(d) <= values.size(); x += hn::Lanes(d)) {
    const auto centred = hn::Sub(load_floats(d, &values[x]), hn::LoadU(d, offsets + x));
    hn::StoreU(hn::Mul(centred, hn::LoadU(d, factors + x)), d, out + x);
  }
  for (; x < values.size(); ++x) out[x] = (static_cast<float>(values[x]) - offsets[x]) * factors[x];
}

template <class T>
void gather_tile(const GatherBatch<T>& operation, Range batch, Range features) {
  const auto& [samples, picks, offsets, factors, inputs] = operation;
  HWY_ALIGN std::array<float, tile_samples * tile_features> storage;
  const View<float> tile(storage.data(), batch.size(), features.size(), tile_features);
  const View<const T> columns = samples.part({0, samples.rows()}, features);
  for (Index row = 0; row < batch.size(); ++row) {
    // Shuffled samples lie far apart, where the processor would not fetch them by itself.
    const auto at = static_cast<std::size_t>(batch.begin + row);
    const std::span<const T> later = columns.row(picks[std::min(at + 16, picks.size() - 1)]);
    for (std::size_t x = 0; x < later.size(); x += cache_line / sizeof(T)) hwy::Prefetch(&later[x]);
    scale(columns.row(picks[at]), offsets.data() + features.begin, factors.data() + features.begin,
          &tile(row, 0));
  }
  microkernel<float>().transpose(tile, inputs.part(features, batch));
}

template <class T>
void gather(const GatherBatch<T>& operation) {
  const Range features{0, operation.inputs.rows()};
  const Range batch{0, operation.inputs.columns()};
#pragma omp parallel for if (repays_threads(features.end * batch.end, 16385))
  for (Index first = 0; first < batch.end; first += tile_samples) {
    for (Index top = 0; top < features.end; top += tile_features) {
      gather_tile(operation, Range{first, first + tile_samples}.within(batch),
                  Range{top, top + tile_features}.within(features));
    }
  }
}

void gather_bytes(const GatherBatch<std::uint8_t>& operation) {
  gather(operation);
}

void gather_floats(const GatherBatch<float>& operation) {
  gather(operation);
}

}  // namespace starling::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starling::cpu {

HWY_EXPORT(gather_bytes);
HWY_EXPORT(gather_floats);

void run(const GatherBatch<std::uint8_t>& operation) {
  HWY_DYNAMIC_DISPATCH(gather_bytes)(operation);
}

void run(const GatherBatch<float>& operation) {
  HWY_DYNAMIC_DISPATCH(gather_floats)(operation);
}

}  // namespace starling::cpu
#endif
