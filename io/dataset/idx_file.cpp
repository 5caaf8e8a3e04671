#include "dataset/idx_file.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include <bit>
#include <cmath>

#include <starling/input_file.hpp>

#include "io/big_endian.hpp"

namespace starling {
namespace {

enum Type { u8 = 0x08, i8 = 0x09, i16 = 0x0b, i32 = 0x0c, f32 = 0x0d, f64 = 0x0e };

constexpr int most_dimensions = 8;
constexpr double best_gzip_ratio = 1032;
constexpr Index values_per_read = 1 << 16;
constexpr const char* truncated = "the file is truncated; copy or download it again";

std::size_t idx_size(int type) {
  if (type == u8 || type == i8) return 1;
  if (type == i32 || type == f32) return 4;
  return type == i16 ? 2 : type == f64 ? 8 : 0;
}

float idx_value(int type, std::uint64_t bits) {
  if (type == i8) return static_cast<std::int8_t>(bits);
  if (type == i16) return static_cast<std::int16_t>(bits);
  if (type == i32) return static_cast<float>(static_cast<std::int32_t>(bits));
  if (type == f32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  return static_cast<float>(std::bit_cast<double>(bits));
}

}  // namespace

IdxFile::IdxFile(std::string path) : path_(std::move(path)), stream_(nullptr, gzclose) {
  const InputFile file(path_);
  stream_.reset(gzopen(path_.c_str(), "rbe"));
  if (!stream_) refuse(std::generic_category().message(errno));
  gzbuffer(stream_.get(), 1 << 17);

  std::array<std::uint8_t, 4> word{};
  read_values(word);
  type_ = word[2];
  const int dimensions = word[3];
  if (word[0] != 0 || word[1] != 0 || idx_size(type_) == 0 || dimensions < 1 ||
      dimensions > most_dimensions) {
    refuse("it does not start as an IDX file does; download it again");
  }
  read_values(word);
  count_ = static_cast<Index>(from_big_endian(word));
  for (int dimension = 1; dimension < dimensions; ++dimension) {
    read_values(word);
    shape_.push_back(static_cast<Index>(from_big_endian(word)));
    width_ *= shape_.back();
    if (width_ > Dataset::most_features) {
      refuse(fmt::format("its header gives an item more than {} values", Dataset::most_features));
    }
  }
  if (count_ == 0 || width_ == 0) refuse("it holds no samples");
  const double ratio = gzdirect(stream_.get()) != 0 ? 1 : best_gzip_ratio;
  if (static_cast<double>(count_ * width_) > static_cast<double>(file.size()) * ratio) {
    refuse(truncated);
  }
}

bool IdxFile::holds_bytes() const {
  return type_ == u8;
}

void IdxFile::refuse(const std::string& cause) const {
  refuse_to_read(path_, cause);
}

std::size_t IdxFile::read(std::span<std::uint8_t> bytes) {
  const std::size_t count = gzfread(bytes.data(), 1, bytes.size(), stream_.get());
  int error = Z_OK;
  gzerror(stream_.get(), &error);
  if (error == Z_BUF_ERROR) refuse(truncated);
  if (error == Z_ERRNO) refuse(std::generic_category().message(errno));
  note_input(path_);
  if (error != Z_OK) refuse("its compressed data is corrupt; copy or download it again");
  return count;
}

void IdxFile::read_values(std::span<std::uint8_t> bytes) {
  if (read(bytes) != bytes.size()) refuse(truncated);
}

void IdxFile::append_to(Samples& samples) {
  const std::size_t size = idx_size(type_);
  std::vector<std::uint8_t> block;
  for (Index left = count_ * width_; left > 0; left -= values_per_read) {
    block.resize(narrow<std::size_t>(std::min(left, values_per_read)) * size);
    read_values(block);
    if (holds_bytes()) {
      samples.append(block);
      continue;
    }
    std::vector<float> reals;
    for (std::size_t at = 0; at < block.size(); at += size) {
      reals.push_back(idx_value(type_, from_big_endian(std::span(block).subspan(at, size))));
      if (!std::isfinite(reals.back())) refuse("it holds a value that is NaN or infinite");
    }
    samples.append(reals);
  }
  // Reading on to the end is also what makes zlib compare its checksum.
  if (read(std::span(block).first(1)) != 0) {
    refuse(fmt::format("it is longer than the {} items that its header gives", count_));
  }
}

}  // namespace starling
