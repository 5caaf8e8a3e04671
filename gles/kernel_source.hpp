#pragma once

#include <starling/gpu_kernel.hpp>

#include "context.hpp"

namespace starling::gles {

/// A user's function, and the shader around it.
class KernelSource {
 public:
  KernelSource(const std::vector<bool>& is_float, const std::string& parameters, GpuCode body,
               bool exact);

  const Shader& shader() const { return shader_; }
  /// "FILE:LINE: " and the message, about the kernel as a whole.
  std::string message(std::string_view text) const;
  /// The compiler's first complaint, with the user's own file and line.
  std::string explain(const CompileError& error, bool highp) const;

 private:
  GpuCode body_;
  bool exact_;
  Shader shader_;
};

}  // namespace starling::gles
