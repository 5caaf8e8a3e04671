#pragma once

#include "context.hpp"
#include "egl.hpp"

namespace starling::gles {

/// The attributes that a vertex may have.
constexpr int most_attributes = 4;

/// A linked program, which lasts as long as its context.
struct Context::Program {
  Program(const Gl& gl, const std::string& name, const ProgramSource& source);

  void set(const Gl& gl, const std::string& uniform, std::span<const float> values) const;
  void set_sampler(const Gl& gl, const std::string& uniform, int unit) const;

  struct Uniform {
    GLint location = 0;
    GLenum type = 0;
  };

  GLuint id = 0;
  std::map<std::string, Uniform> uniforms;
};

}  // namespace starling::gles
