#include "shader_source.hpp"

#include <fmt/core.h>

namespace starling::gles {

std::span<const ShaderFile> shader_files() {
  static const std::vector<ShaderFile> files{
#include "shader_files.inc"
  };
  return files;
}

std::string shader_text(std::string_view name) {
  const auto files = shader_files();
  const auto file = std::ranges::find(files, name, &ShaderFile::name);
  if (file == files.end()) throw Error(fmt::format("there is no shader {}", name));

  constexpr std::string_view directive = "#include \"";
  std::string text(file->text);
  for (auto at = text.find(directive); at != std::string::npos; at = text.find(directive, at)) {
    const auto first = at + directive.size();
    const auto quote = text.find('"', first);
    text.replace(at, quote + 1 - at, shader_text(text.substr(first, quote - first)));
  }
  return text;
}

ProgramSource source_of(const Shader& shader, bool highp, Index coordinates) {
  std::string head =
      fmt::format("#version 100\n#define HIGHP {:d}\n#define COORDINATES {}\n", highp, coordinates);
  for (const auto& [name, value] : shader.defines) {
    head += fmt::format("#define {} {}\n", name, value);
  }
  return {
      head + shader.generated_vertex + shader_text(shader.vertex),
      head + shader_text("shaders/prelude.glsl") + shader.generated + shader_text(shader.fragment)};
}

}  // namespace starling::gles
