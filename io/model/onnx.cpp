#include <fmt/core.h>

#include <filesystem>

#include <starling/input_file.hpp>
#include <starling/memory.hpp>

#include "io/module.hpp"
#include "model/protobuf/module.hpp"

namespace starling {
namespace {

namespace fs = std::filesystem;

/// Links are followed. A model that is itself a link may have its data beside its target.
std::string beside_model(const std::string& model, const std::string& name) {
  std::error_code error;
  const fs::path path = fs::path(model).parent_path() / name;
  const fs::path place = fs::weakly_canonical(fs::absolute(path), error);
  for (const fs::path& folder :
       {fs::absolute(model).parent_path(), fs::canonical(model, error).parent_path()}) {
    const fs::path way = place.lexically_relative(fs::canonical(folder, error));
    if (!way.empty() && *way.begin() != ".." && fs::path(name).is_relative() &&
        name.find('\0') == name.npos)
      return path;
  }
  throw InputError(
      fmt::format("it keeps weights in {:.100}, which is outside its own folder", name));
}

}  // namespace

OnnxFile read_onnx(const std::string& path, const std::function<bool(const std::string&)>& knows) {
  const InputFile file(path);
  if (2 * file.size() > available_memory()) {
    refuse_model(path, fmt::format("it needs {} of memory, more than this node has free",
                                   size_text(2 * static_cast<double>(file.size()))));
  }
  const auto read_external = [&](const std::string& name, Index offset,
                                 std::span<std::byte> bytes) {
    InputFile(beside_model(path, name)).read_at(offset, bytes);
  };
  auto* read = STARLING_FROM_MODULE("onnx", starling_read_onnx, "read ONNX");
  OnnxFile contents;
  try {
    read({file.descriptor(), knows, read_external}, contents);
  } catch (const InputError& error) {
    refuse_model(path, error.what());
  }
  file.require_unchanged();
  return contents;
}

void write_onnx(OutputFile& file, const OnnxFile& contents) {
  std::string bytes;
  STARLING_FROM_MODULE("onnx", starling_write_onnx, "write ONNX")(contents, bytes);
  file.write(bytes);
}

}  // namespace starling
