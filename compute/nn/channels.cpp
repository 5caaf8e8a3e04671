// The kernels in which each lane of a vector is a channel of its own.
#include <cstring>

#include <starling/in_parallel.hpp>

#include "core/crowding.hpp"
#include "nn/kernels.hpp"
#include "nn/taps.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/channels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "nn/lanes.hpp"

HWY_BEFORE_NAMESPACE();
namespace starling::nn::HWY_NAMESPACE {

void finish(const Convolving& work, Index first, Index pixels, Range channels) {
  const Finish f = work.finish;
  float* const y = work.y;
  const auto next = static_cast<Place>(pixels * work.outputs);
  for (Index pixel = first; pixel < first + pixels; ++pixel) {
    const auto row = static_cast<Place>(pixel * work.outputs);
    const auto body = [=](auto d, Place c) HWY_ATTR {
      auto sum = hn::LoadU(d, y + row + c);
      if (f.scales != nullptr) {
        sum = hn::Mul(hn::ConvertTo(d, hn::BitCast(hn::RebindToSigned<decltype(d)>(), sum)),
                      hn::LoadU(d, f.scales + c));
      }
      if (f.biases != nullptr) sum = hn::Add(sum, hn::LoadU(d, f.biases + c));
      if (f.residual != nullptr) {
        sum = hn::Add(sum, hn::LoadU(d, f.residual + row + c));
        fetch(f.residual + row + c + next);
      }
      sum = clamped(d, sum, f.clamp);
      if (f.mask != nullptr)
        sum = hn::IfThenElseZero(hn::Gt(hn::LoadU(d, f.mask + row + c), hn::Zero(d)), sum);
      hn::StoreU(sum, d, y + row + c);
    };
    across(channels.end, body, static_cast<Place>(channels.begin));
  }
}

void depthwise_gradient(const Convolving& work, float* gradient, const Windows& windows) {
  const float* const errors = work.y + windows.pixel * work.outputs;
  const auto error_step = static_cast<Place>(windows.pixel_step * work.outputs);
  for (const Tap tap : windows.taps) {
    across(work.outputs, [=, x = work.x + windows.input + tap.input](auto d, Place c) HWY_ATTR {
      auto sum = hn::LoadU(d, gradient + tap.weight + c);
      for (Place i = 0; i < windows.count; ++i) {
        sum = hn::MulAdd(hn::LoadU(d, x + i * windows.input_step + c),
                         hn::LoadU(d, errors + i * error_step + c), sum);
      }
      hn::StoreU(sum, d, gradient + tap.weight + c);
    });
  }
}

void pool_windows(const Pooling& work, const Windows& windows) {
  const std::span<const Tap> taps = windows.taps;
  for (Place i = 0; i < windows.count; ++i) {
    const float* x = work.x + windows.input + i * windows.input_step;
    float* y = work.y + (windows.pixel + i) * work.channels;
    if (work.divisors.empty()) {
      across(work.channels, [=](auto d, Place c) HWY_ATTR {
        auto most = hn::Set(d, -Clamp::none);
        for (const Tap tap : taps) {
          const auto value = hn::LoadU(d, x + tap.input + c);
          most = hn::IfThenElse(hn::Or(hn::Gt(value, most), hn::IsNaN(value)), value, most);
        }
        hn::StoreU(most, d, y + c);
      });
      continue;
    }
    across(work.channels,
           [=, factor = 1 / work.divisors[windows.place + i]](auto d, Place c) HWY_ATTR {
             auto sum = hn::Zero(d);
             for (const Tap tap : taps) sum = hn::Add(sum, hn::LoadU(d, x + tap.input + c));
             hn::StoreU(hn::Mul(sum, hn::Set(d, factor)), d, y + c);
           });
  }
}

/// The first tap that has the maximum takes the whole error.
void pool_windows_back(const Pooling& work, const Windows& windows, const float* errors,
                       float* input_errors, bool rectified) {
  const std::span<const Tap> taps = windows.taps;
  const bool is_mean = !work.divisors.empty();
  for (Place i = 0; i < windows.count; ++i) {
    const Place input = windows.input + i * windows.input_step;
    const auto output = static_cast<Place>((windows.pixel + i) * work.channels);
    const float factor = is_mean ? 1 / work.divisors[windows.place + i] : 1;
    across(work.channels, [=, x = work.x + input, y = work.y + output](auto d, Place c) HWY_ATTR {
      const auto most = hn::LoadU(d, y + c);
      auto error = hn::Mul(hn::LoadU(d, errors + output + c), hn::Set(d, factor));
      if (rectified) error = hn::IfThenElseZero(hn::Gt(most, hn::Zero(d)), error);
      for (const Tap tap : taps) {
        auto share = error;
        if (!is_mean) {
          const auto wins = hn::Eq(hn::LoadU(d, x + tap.input + c), most);
          share = hn::IfThenElseZero(wins, error);
          error = hn::IfThenZeroElse(wins, error);
        }
        float* to = input_errors + input + tap.input + c;
        hn::StoreU(hn::Add(hn::LoadU(d, to), share), d, to);
      }
    });
  }
}

void scale_rows(View<const float> x, const float* more, View<const float> factors, Clamp clamp,
                float* out) {
  const auto width = static_cast<Place>(x.columns());
  for (Place at = 0; at < x.rows() * width; at += width) {
    across(width, [=](auto d, Place c) HWY_ATTR {
      auto value = hn::MulAdd(hn::LoadU(d, x.data() + at + c), hn::LoadU(d, &factors(0, c)),
                              hn::LoadU(d, &factors(1, c)));
      if (more != nullptr)
        value = hn::MulAdd(hn::LoadU(d, more + at + c), hn::LoadU(d, &factors(2, c)), value);
      hn::StoreU(clamped(d, value, clamp), d, out + at + c);
    });
  }
}

// Short runs stay in the cache from one vector to the next, and keep the rounding errors small.
void sum_rows(View<const float> x, const float* factors, float* sums, float* products) {
  const auto width = static_cast<Place>(x.columns());
  const auto end = static_cast<Place>(x.rows()) * width;
  for (Place first = 0; first < end; first += 32 * width) {
    across(width, [=, last = std::min(first + 32 * width, end)](auto d, Place c) HWY_ATTR {
      auto sum = hn::Zero(d);
      auto product = hn::Zero(d);
      for (Place at = first + c; at < last; at += width) {
        const auto value = hn::LoadU(d, x.data() + at);
        sum = hn::Add(sum, value);
        if (factors != nullptr) product = hn::MulAdd(value, hn::LoadU(d, factors + at), product);
      }
      hn::StoreU(hn::Add(hn::LoadU(d, sums + c), sum), d, sums + c);
      if (factors != nullptr)
        hn::StoreU(hn::Add(hn::LoadU(d, products + c), product), d, products + c);
    });
  }
}

// A signed byte is an unsigned one less 128, with its top bit turned.
void quantize_run(std::span<const float> x, float scale, int zero, bool is_signed, std::byte* out) {
  const int shift = is_signed ? 128 : 0;
  across(std::ssize(x), [=](auto d, Place at) HWY_ATTR {
    const hn::RebindToSigned<decltype(d)> words;
    const hn::Rebind<std::uint8_t, decltype(d)> bytes;
    const auto ratio =
        clamped(d, hn::Div(hn::LoadU(d, x.data() + at), hn::Set(d, scale)), {-512, 512});
    // Adding 1.5 × 2^23 rounds to a whole number, which is then the float's last bits.
    const auto whole = hn::BitCast(words, hn::Add(ratio, hn::Set(d, 0x1.8p23F)));
    const auto level =
        hn::DemoteTo(bytes, hn::Sub(whole, hn::Set(words, 0x4B400000 - zero - shift)));
    hn::StoreU(hn::Xor(level, hn::Set(bytes, static_cast<std::uint8_t>(shift))), bytes,
               reinterpret_cast<std::uint8_t*>(out) + at);
  });
}

void dequantize_run(const std::byte* x, float scale, int zero, bool is_signed,
                    std::span<float> out) {
  const int shift = is_signed ? 128 : 0;
  across(std::ssize(out), [=](auto d, Place at) HWY_ATTR {
    const hn::RebindToSigned<decltype(d)> words;
    const hn::Rebind<std::uint8_t, decltype(d)> bytes;
    const auto level = hn::Xor(hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(x) + at),
                               hn::Set(bytes, static_cast<std::uint8_t>(shift)));
    const auto steps = hn::Sub(hn::PromoteTo(words, level), hn::Set(words, zero + shift));
    hn::StoreU(hn::Mul(hn::ConvertTo(d, steps), hn::Set(d, scale)), d, out.data() + at);
  });
}

}  // namespace starling::nn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starling::nn {

HWY_EXPORT(finish);
HWY_EXPORT(depthwise_gradient);
HWY_EXPORT(pool_windows);
HWY_EXPORT(pool_windows_back);
HWY_EXPORT(scale_rows);
HWY_EXPORT(sum_rows);
HWY_EXPORT(quantize_run);
HWY_EXPORT(dequantize_run);

void finish_sums(const Convolving& work, Index first, Index pixels, Range channels) {
  HWY_DYNAMIC_DISPATCH(finish)(work, first, pixels, channels);
}

void sum_depthwise_gradient(const Convolving& work, View<float> gradient) {
  const auto kernel = HWY_DYNAMIC_DISPATCH(depthwise_gradient);
  std::fill_n(gradient.data(), gradient.rows() * gradient.columns(), 0.F);
  const Taps taps(work.window, work.inputs);
  for (Index line = 0; line < work.samples * taps.lines(); ++line) {
    taps.slide(line, [&](const Windows& windows) { kernel(work, gradient.data(), windows); });
  }
}

void pool(const Pooling& work) {
  const auto kernel = HWY_DYNAMIC_DISPATCH(pool_windows);
  const Taps taps(work.window, work.channels);
  taps.share_lines(work.samples, [&](Index line) {
    taps.slide(line, [&](const Windows& windows) { kernel(work, windows); });
  });
}

void pool_back(const Pooling& work, const float* errors, float* input_errors, bool rectified) {
  const auto kernel = HWY_DYNAMIC_DISPATCH(pool_windows_back);
  const Taps taps(work.window, work.channels);
  const Index size = work.window.count(&Window::Axis::in) * work.channels;
  const auto back = [&](std::size_t item, int /*thread*/) {
    const auto sample = static_cast<Index>(item);
    std::fill_n(input_errors + sample * size, size, 0.F);
    for (Index line = sample * taps.lines(); line < (sample + 1) * taps.lines(); ++line) {
      taps.slide(line, [&](const Windows& windows) {
        kernel(work, windows, errors, input_errors, rectified);
      });
    }
  };
  in_parallel(narrow<std::size_t>(work.samples), back, repays_threads(work.samples * size, 32768));
}

void scale_channels(View<const float> x, const float* more, View<const float> factors, Clamp clamp,
                    float* out) {
  const Index rows = divide_up(16384, std::max<Index>(x.columns(), 1));
  const auto scale = [&](std::size_t item, int /*thread*/) {
    const Range some =
        Range{0, rows}.shifted(static_cast<Index>(item) * rows).within({0, x.rows()});
    const Index first = some.begin * x.columns();
    HWY_DYNAMIC_DISPATCH(scale_rows)
    (x.part(some), more != nullptr ? more + first : nullptr, factors, clamp, out + first);
  };
  in_parallel(narrow<std::size_t>(divide_up(x.rows(), rows)), scale,
              repays_threads(x.rows(), 2 * rows));
}

void sum_channels(View<const float> x, const float* factors, float* sums, float* products) {
  HWY_DYNAMIC_DISPATCH(sum_rows)(x, factors, sums, products);
}

void quantize_bytes(std::span<const float> x, float scale, int zero, bool is_signed,
                    std::byte* out) {
  HWY_DYNAMIC_DISPATCH(quantize_run)(x, scale, zero, is_signed, out);
}

void dequantize_bytes(const std::byte* x, float scale, int zero, bool is_signed,
                      std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(dequantize_run)(x, scale, zero, is_signed, out);
}

}  // namespace starling::nn
#endif
