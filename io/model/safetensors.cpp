// A safetensors file is the length of a JSON header, the header, and the tensors' bytes.
#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include <starling/input_file.hpp>
#include <starling/io/model_file.hpp>

#include "io/widen_floats.hpp"
#include "model/json.hpp"

namespace starling {
namespace {

constexpr Index length_bytes = 8;
constexpr Index longest_header = 100'000'000;
constexpr Index values_per_block = 1 << 16;

Index float_size(const std::string& type) {
  return type == "F64" ? 8 : type == "F32" ? 4 : type == "F16" || type == "BF16" ? 2 : 0;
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

bool is_pickled(const std::string& start) {
  return start.starts_with("PK\3\4") || start.starts_with("\x80\2");
}

struct StoredTensor {
  std::string type;
  nn::Shape shape;
  Range bytes;  // in the file
};

/// Checks that the tensors fill `data`, the rest of the file.
std::map<std::string, StoredTensor> stored_tensors(Json& header, Range data) {
  std::map<std::string, StoredTensor> tensors;
  std::multimap<Index, Index> extents;
  for (const auto& [name, entry] : header.items()) {
    if (!is_tensor(entry))
      throw InputError(fmt::format("its header is corrupt at the tensor {:.80}", name));
    const auto offsets = entry["data_offsets"].get<std::vector<Index>>();
    const Range bytes = Range{offsets[0], offsets[1]}.shifted(data.begin);
    if (bytes.end > data.end) throw InputError("the file is truncated; copy or download it again");
    const StoredTensor& tensor =
        tensors[name] = {entry["dtype"].get<std::string>(), entry["shape"].get<nn::Shape>(), bytes};
    auto expected = static_cast<double>(float_size(tensor.type));
    for (const Index size : tensor.shape) expected *= static_cast<double>(size);
    if (expected != 0 && expected != static_cast<double>(bytes.size())) {
      throw InputError(
          fmt::format("its header is corrupt: the shape of {:.80} does not fit its {} bytes", name,
                      bytes.size()));
    }
    if (!bytes.empty()) extents.emplace(bytes.begin, bytes.end);
  }
  for (const auto& [begin, end] : extents) {
    if (begin != data.begin)
      throw InputError("its header is corrupt: the tensors overlap or leave gaps");
    data.begin = end;
  }
  return tensors;
}

nn::Tensor read_tensor(const InputFile& file, const std::string& name, const StoredTensor& stored) {
  const Index size = float_size(stored.type);
  if (size == 0) return {nn::Type::none, stored.shape};
  nn::Tensor tensor = nn::Tensor::zeros(nn::Type::float32, stored.shape);
  Bytes block;
  for (Index first = 0; first < tensor.count(); first += values_per_block) {
    const std::span values(tensor.as<float>() + first,
                           narrow<std::size_t>(std::min(values_per_block, tensor.count() - first)));
    block.resize(values.size() * narrow<std::size_t>(size));
    file.read_at(stored.bytes.begin + first * size, block);
    widen_floats(block, stored.type == "BF16", values);
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      throw InputError(name + " holds NaN or infinite values");
    }
  }
  return tensor;
}

}  // namespace

bool is_safetensors(const std::string& path) {
  const std::string start = InputFile(path).head(length_bytes + 1);
  // ONNX starts with its version, under the tag 8, and has no run of zeros so soon.
  return is_pickled(start) ||
         (start.size() > length_bytes && start.back() == '{' && (start[0] != 8 || start[7] == 0));
}

TensorFile read_safetensors(const std::string& path) {
  const InputFile file(path);
  const std::string start = file.head(length_bytes + 1);
  if (start.size() <= length_bytes || start.back() != '{') {
    refuse_model(path, is_pickled(start)
                           ? "it is a file of torch.save; export it with torch.onnx.export instead"
                           : "it is not a safetensors file, or its header is corrupt");
  }
  Index length = 0;
  std::memcpy(&length, start.data(), sizeof length);
  if (length < 2 || length > std::min(longest_header, file.size() - length_bytes)) {
    refuse_model(path,
                 "its header is corrupt or truncated: the length that it gives is impossible");
  }
  std::string text(narrow<std::size_t>(length), ' ');
  file.read_at(length_bytes, std::as_writable_bytes(std::span(text)));
  Json header = parse_json(text);
  if (!header.is_object()) refuse_model(path, "its header is corrupt: it is not valid JSON");
  TensorFile contents;
  for (const auto& [key, value] : header["__metadata__"].items()) {
    if (value.is_string()) contents.metadata[key] = value.get<std::string>();
  }
  header.erase("__metadata__");
  try {
    for (const auto& [name, stored] :
         stored_tensors(header, {length_bytes + length, file.size()})) {
      contents.tensors[name] = read_tensor(file, name, stored);
    }
  } catch (const InputError& error) {
    refuse_model(path, error.what());
  }
  return contents;
}

void write_safetensors(OutputFile& file, const TensorFile& contents) {
  Json header{{"__metadata__", contents.metadata}};
  Index offset = 0;
  for (const auto& [name, tensor] : contents.tensors) {
    const Index end = offset + std::ssize(tensor.bytes());
    header[name] = {{"dtype", "F32"}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  // Padding keeps the tensors aligned for readers that map the file.
  std::string text = json_text(header);
  const Index length = round_up(std::ssize(text), 8);
  text.resize(narrow<std::size_t>(length), ' ');
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(text);
  for (const auto& [name, tensor] : contents.tensors) file.write(tensor.bytes());
}

}  // namespace starling
