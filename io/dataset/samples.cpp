#include <starling/bytes.hpp>
#include <starling/io/dataset.hpp>
#include <starling/memory.hpp>

#include "image_read/byte_source.hpp"

namespace starling {
namespace {

constexpr Index piece_bytes = Index{1} << 18;

/// At least 0.
template <class T>
float largest_of(std::span<const T> values) {
  T largest = 0;
  for (const T value : values) largest = std::max(largest, value);
  return largest;
}

}  // namespace

Samples::Samples(std::string source, Index width, Index expected_bytes, int sharers)
    : width_(width), room_(available_memory(sharers) / 4) {
  store_ =
      std::make_shared<Scratch>(std::move(source), expected_bytes <= room_ ? expected_bytes : 0,
                                expected_bytes <= room_ ? room_ : 0);
}

Samples::Samples(std::string source, Index width, std::span<const std::uint8_t> values)
    : store_(std::make_shared<Scratch>(std::move(source), std::as_bytes(values))),
      width_(width),
      largest_(largest_of(values)) {}

Samples::Samples(std::string source, Index width, std::span<const float> values)
    : store_(std::make_shared<Scratch>(std::move(source), std::as_bytes(values))),
      width_(width),
      are_bytes_(false),
      largest_(largest_of(values)) {}

Index Samples::count() const {
  return store_ ? store_->size() / row_bytes() : 0;
}

void Samples::append(std::span<const std::uint8_t> bytes) {
  if (are_bytes_) {
    if (largest_ < 255) largest_ = std::max(largest_, largest_of(bytes));
    store_->append(std::as_bytes(bytes));
    return;
  }
  std::vector<float> reals(bytes.begin(), bytes.end());
  for (float& value : reals) value /= divisor;
  append(reals);
}

void Samples::append(std::span<const float> reals) {
  if (std::exchange(are_bytes_, false)) {
    const auto old = std::exchange(store_, std::make_shared<Scratch>(store_->path(), 0, room_));
    largest_ = 0;
    for (Index first = 0; first < old->size(); first += piece_bytes) {
      std::vector<std::uint8_t> bytes(
          narrow<std::size_t>(std::min(piece_bytes, old->size() - first)));
      old->read_at(first, std::as_writable_bytes(std::span(bytes)));
      append(bytes);
    }
  }
  largest_ = std::max(largest_, largest_of(reals));
  store_->append(std::as_bytes(reals));
}

const std::byte* Samples::memory() const {
  Buffer unused;
  return store_->descriptor() < 0 ? store_->fetch({0, store_->size()}, unused).data() : nullptr;
}

void Samples::read(Index first, std::span<std::byte> rows) const {
  store_->read_at(first * row_bytes(), rows);
}

void Samples::read(Index first, std::span<float> values) const {
  if (!are_bytes_) return read(first, std::as_writable_bytes(values));
  Buffer buffer;
  const auto bytes = store_->fetch({first * width_, std::ssize(values)}, buffer);
  std::ranges::transform(bytes, values.begin(),
                         [](std::byte byte) { return std::to_integer<std::uint8_t>(byte); });
}

std::uint64_t Samples::checksum(std::uint64_t seed) const {
  Buffer buffer;
  return checksum_of_pieces(
      [&, first = Index{0}]() mutable {
        const Extent piece{first, std::min(piece_bytes, store_->size() - first)};
        first = piece.end();
        return store_->fetch(piece, buffer);
      },
      seed);
}

}  // namespace starling
