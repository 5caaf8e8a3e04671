#include "program.hpp"

#include <fmt/core.h>

namespace starling::gles {
namespace {

template <class Get>
std::string log_of(GLuint object, Get get) {
  std::string log(4096, '\0');
  GLsizei length = 0;
  get(object, narrow<GLsizei>(log.size()), &length, log.data());
  log.resize(length);
  return log.erase(log.find_last_not_of('\n') + 1);
}

/// Returns the compiler's complaint, if it has one.
std::optional<std::string> add_stage(const Gl& gl, GLuint program, GLenum stage,
                                     const std::string& text) {
  const GLuint shader = gl.CreateShader(stage);
  const char* characters = text.c_str();
  gl.ShaderSource(shader, 1, &characters, nullptr);
  gl.CompileShader(shader);
  gl.AttachShader(program, shader);
  gl.DeleteShader(shader);  // It lives until the program is deleted.
  GLint compiled = 0;
  gl.GetShaderiv(shader, GL_COMPILE_STATUS, &compiled);
  return compiled != 0 ? std::nullopt : std::optional(log_of(shader, gl.GetShaderInfoLog));
}

std::optional<std::string> link(const Gl& gl, GLuint program) {
  for (int attribute = 0; attribute < most_attributes; ++attribute) {
    gl.BindAttribLocation(program, attribute, fmt::format("input{}", attribute).c_str());
  }
  gl.LinkProgram(program);
  GLint linked = 0;
  gl.GetProgramiv(program, GL_LINK_STATUS, &linked);
  return linked != 0 ? std::nullopt : std::optional(log_of(program, gl.GetProgramInfoLog));
}

}  // namespace

CompileError::CompileError(const std::string& shader, const std::string& compiler_log)
    : Error(fmt::format("the GPU's driver cannot compile {}: {}", shader, compiler_log)),
      log(compiler_log) {}

Context::Program::Program(const Gl& gl, const std::string& name, const ProgramSource& source)
    : id(gl.CreateProgram()) {
  auto complaint = add_stage(gl, id, GL_VERTEX_SHADER, source.vertex);
  if (!complaint) complaint = add_stage(gl, id, GL_FRAGMENT_SHADER, source.fragment);
  if (!complaint) complaint = link(gl, id);
  if (complaint) {
    gl.DeleteProgram(id);
    throw CompileError(name, *complaint);
  }

  GLint count = 0;
  gl.GetProgramiv(id, GL_ACTIVE_UNIFORMS, &count);
  for (GLint index = 0; index < count; ++index) {
    std::array<char, 256> text{};
    GLint size = 0;
    GLenum type = 0;
    gl.GetActiveUniform(id, index, text.size(), nullptr, &size, &type, text.data());
    const std::string uniform(text.data());
    uniforms[uniform.substr(0, uniform.find('['))] = {gl.GetUniformLocation(id, text.data()), type};
  }
}

void Context::Program::set(const Gl& gl, const std::string& uniform,
                           std::span<const float> values) const {
  const auto found = uniforms.find(uniform);
  if (found == uniforms.end()) return;
  const auto [location, type] = found->second;
  const auto count = narrow<GLsizei>(values.size());
  switch (type) {
    case GL_FLOAT:
      return gl.Uniform1fv(location, count, values.data());
    case GL_FLOAT_VEC2:
      return gl.Uniform2fv(location, count / 2, values.data());
    case GL_FLOAT_VEC3:
      return gl.Uniform3fv(location, count / 3, values.data());
    case GL_FLOAT_VEC4:
      return gl.Uniform4fv(location, count / 4, values.data());
    default:
      throw Error(fmt::format("the uniform {} is not made of floats", uniform));
  }
}

void Context::Program::set_sampler(const Gl& gl, const std::string& uniform, int unit) const {
  const auto found = uniforms.find(uniform);
  if (found != uniforms.end()) gl.Uniform1i(found->second.location, unit);
}

}  // namespace starling::gles
