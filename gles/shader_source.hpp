#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <starling/view.hpp>

namespace starling::gles {

/// A `.frag`, `.vert` or `.glsl` file, embedded at build time and named by its path under gles/.
struct ShaderFile {
  std::string_view name;
  std::string_view text;
};

std::span<const ShaderFile> shader_files();

/// The file, with each line `#include "name"` replaced by that file.
std::string shader_text(std::string_view name);

/// One variant of a program.
struct Shader {
  std::string fragment;  ///< A file, which follows shaders/prelude.glsl.
  /// Macros for both stages, beside HIGHP (0 or 1) and COORDINATES.
  std::vector<std::pair<std::string, Index>> defines;
  /// GLSL that is made at run time, and goes between the prelude and the file.
  std::string generated;
  std::string vertex = "shaders/rectangle.vert";
  std::string generated_vertex;  ///< Goes before the vertex shader's file.

  auto operator<=>(const Shader&) const = default;
};

/// The whole text of both stages.
struct ProgramSource {
  std::string vertex;
  std::string fragment;
};

ProgramSource source_of(const Shader& shader, bool highp, Index coordinates);

}  // namespace starling::gles
