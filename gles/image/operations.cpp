#include "image/operations.hpp"

#include "image/filters.hpp"

namespace starling::gles::image {
namespace {

template <class Typed>
concept OnImages = requires(Context& context, const Typed& operation) {
  filter(context, operation);
};

/// The longest side of the window of pixels that one result depends on.
Index window_of(const MeanThreshold& operation) {
  return operation.block;
}

Index window_of(const MatchedFilter& operation) {
  return 2 * std::ssize(operation.taps) - 1;
}

template <class Sample>
Index window_of(const Convolution<Sample>& operation) {
  return std::max(operation.kernel.rows(), operation.kernel.columns());
}

Index window_of(const auto& /*operation*/) {
  return 3;
}

}  // namespace

bool supports(const Context& context, const Operation& operation) {
  return std::visit(
      [&]<class Typed>(const Typed& typed) {
        return OnImages<Typed> && window_of(typed) <= context.side();
      },
      operation);
}

void run(Context& context, const Operation& operation) {
  std::visit(
      [&]<class Typed>(const Typed& typed) {
        if constexpr (OnImages<Typed>) filter(context, typed);
      },
      operation);
}

}  // namespace starling::gles::image
