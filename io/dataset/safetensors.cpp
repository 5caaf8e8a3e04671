#include "dataset/safetensors.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "io/half.hpp"

namespace starling {
namespace {

using Json = nlohmann::json;

constexpr Index length_bytes = 8;
constexpr Index longest_header = 32'000'000;
constexpr int deepest_header = 8;
constexpr Index values_per_block = 1 << 16;

Index size_of(const std::string& type) {
  return type == "F64" ? 8 : type == "F32" ? 4 : type == "F16" || type == "BF16" ? 2 : 0;
}

float value_of(std::uint64_t bits, Index size, bool is_half) {
  if (size == 8) return static_cast<float>(std::bit_cast<double>(bits));
  if (is_half) return from_half(static_cast<std::uint16_t>(bits));
  return std::bit_cast<float>(static_cast<std::uint32_t>(size == 2 ? bits << 16 : bits));
}

/// A discarded value if the text is not JSON. Whatever nests deeper than a header does is dropped.
Json parse(const std::string& text) {
  const auto shallow = [](int depth, auto, const Json&) { return depth < deepest_header; };
  return Json::parse(text, shallow, false);
}

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

bool is_list_of_sizes(const Json& json) {
  return json.is_array() && std::ranges::all_of(json, [](const Json& item) {
           return item.is_number_unsigned() && item.get<std::uint64_t>() < std::uint64_t{1} << 60;
         });
}

bool is_tensor(Json& entry) {
  return entry.is_object() && entry["dtype"].is_string() && is_list_of_sizes(entry["shape"]) &&
         is_list_of_sizes(entry["data_offsets"]) && entry["data_offsets"].size() == 2;
}

}  // namespace

SafetensorsFile::SafetensorsFile(const std::string& path) : file_(path) {
  const std::string start = file_.head(length_bytes + 1);
  if (start.size() <= length_bytes || start.back() != '{') {
    const bool pickled = start.starts_with("PK\3\4") || start.starts_with("\x80\2");
    refuse(pickled ? "it is a file of torch.save; save it with safetensors.torch.save_file instead"
                   : "it is not a safetensors file, or its header is corrupt");
  }
  Index length = 0;
  std::memcpy(&length, start.data(), sizeof length);
  if (length < 2 || length > std::min(longest_header, file_.size() - length_bytes)) {
    refuse("its header is corrupt or truncated: the length that it gives is impossible");
  }
  std::string header(narrow<std::size_t>(length), ' ');
  file_.read_at(length_bytes, std::as_writable_bytes(std::span(header)));
  parse_header(header, {length_bytes + length, file_.size()});
}

void SafetensorsFile::parse_header(const std::string& text, Range data) {
  Json header = parse(text);
  if (!header.is_object()) refuse("its header is corrupt: it is not valid JSON");
  for (const auto& [key, value] : header["__metadata__"].items()) {
    if (value.is_string()) metadata_[key] = value.get<std::string>();
  }
  header.erase("__metadata__");
  std::multimap<Index, Index> extents;
  for (const auto& [name, entry] : header.items()) {
    if (!is_tensor(entry)) refuse(fmt::format("its header is corrupt at the tensor {:.80}", name));
    const auto offsets = entry["data_offsets"].get<std::vector<Index>>();
    const Range bytes = Range{offsets[0], offsets[1]}.shifted(data.begin);
    if (bytes.end > data.end) refuse("the file is truncated; copy or download it again");
    tensors_[name] = {entry["dtype"].get<std::string>(), entry["shape"].get<std::vector<Index>>(),
                      bytes};
    auto expected = static_cast<double>(size_of(tensors_[name].type));
    for (const Index size : tensors_[name].shape) expected *= static_cast<double>(size);
    if (expected != 0 && expected != static_cast<double>(bytes.size())) {
      refuse(fmt::format("its header is corrupt: the shape of {:.80} does not fit its {} bytes",
                         name, bytes.size()));
    }
    if (!bytes.empty()) extents.emplace(bytes.begin, bytes.end);
  }
  for (const auto& [begin, end] : extents) {
    if (begin != data.begin) refuse("its header is corrupt: the tensors overlap or leave gaps");
    data.begin = end;
  }
}

void SafetensorsFile::refuse(const std::string& cause) const {
  throw InputError(fmt::format("cannot read the model {}: {}", file_.path(), cause));
}

void SafetensorsFile::read(const std::string& name, View<float> values) const {
  const Tensor& tensor = tensors_.at(name);
  const Index size = size_of(tensor.type);
  if (size == 0) {
    refuse(fmt::format("{} has the type {:.20}, not F32, F64, F16 or BF16", name, tensor.type));
  }
  const bool is_half = tensor.type == "F16";
  Bytes row(narrow<std::size_t>(values.columns() * size));
  for (Index y = 0; y < values.rows(); ++y) {
    file_.read_at(tensor.bytes.begin + y * std::ssize(row), row);
    for (Index x = 0; x < values.columns(); ++x) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, row.data() + x * size, static_cast<std::size_t>(size));
      values(y, x) = value_of(bits, size, is_half);
      if (!std::isfinite(values(y, x))) refuse(name + " holds NaN or infinite values");
    }
  }
}

void write_safetensors(OutputFile& file, std::span<const NamedTensor> tensors,
                       const std::map<std::string, std::string>& metadata) {
  Json header{{"__metadata__", metadata}};
  Index offset = 0;
  for (const auto& [name, shape, values] : tensors) {
    const Index end = offset + values.rows() * values.columns() * Index{sizeof(float)};
    header[name] = {{"dtype", "F32"}, {"shape", shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  // Padding keeps the tensors aligned for readers that map the file.
  std::string text = dump(header);
  const Index length = round_up(std::ssize(text), 8);
  text.resize(narrow<std::size_t>(length), ' ');
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(text);

  std::vector<float> block;
  for (const NamedTensor& tensor : tensors) {
    for (Index y = 0; y < tensor.values.rows(); ++y) {
      block.insert(block.end(), tensor.values.row(y).begin(), tensor.values.row(y).end());
      if (std::ssize(block) < values_per_block) continue;
      file.write(std::as_bytes(std::span(block)));
      block.clear();
    }
  }
  file.write(std::as_bytes(std::span(block)));
}

std::string list_to_text(const std::vector<std::string>& items) {
  return dump(Json(items));
}

std::vector<std::string> list_from_text(const std::string& text) {
  const Json list = parse(text);
  if (!list.is_array() || !std::ranges::all_of(list, &Json::is_string)) return {};
  return list.get<std::vector<std::string>>();
}

}  // namespace starling
