#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>

#include <starling/bytes.hpp>

#include "gles/gles_device.hpp"
#include "shader_source.hpp"

namespace starling::gles {

class Context;
class EglContext;
struct Gl;

/// The least power of two that holds so many texels. Coordinates computed in a fragment shader are
/// exact only in textures with such sides.
Index side_for(Index texels);

/// RGBA bytes on the GPU, sampled at the nearest texel and clamped at the edges. It must not
/// outlive its context.
class Texture {
 public:
  Texture() = default;

  Index rows() const { return rows_; }
  Index columns() const { return columns_; }

 private:
  friend class Context;
  struct Delete {
    unsigned name;
    void operator()(Context* context) const;
  };
  unsigned name() const { return owner_.get_deleter().name; }

  std::unique_ptr<Context, Delete> owner_;
  Index rows_ = 0;
  Index columns_ = 0;
};

/// The varying `at[i]`: (x, y) × scale + offset, where the target's first texel has its centre at
/// (0.5, 0.5).
struct Coordinate {
  std::array<float, 2> scale{1, 1};
  std::array<float, 2> offset{0, 0};
};

/// The centre of the texel of `texture` that lies so many columns and rows past the target's.
Coordinate texel_of(const Texture& texture, Index columns = 0, Index rows = 0);

/// One run of a program over a rectangle of the target.
struct Draw {
  Shader shader;
  const Texture* target = nullptr;
  Range rows;
  Range columns;
  /// By the sampler's name. At most 8, and never the target.
  std::vector<std::pair<std::string, const Texture*>> textures;
  std::vector<Coordinate> coordinates;  ///< At most 8.
  /// Floats, vectors or arrays of them, by name. One that the program does not use is passed over.
  std::vector<std::pair<std::string, std::vector<float>>> uniforms;
  /// At least the Mali instructions that one fragment, or one point, executes. The draw is cut into
  /// jobs by it.
  Index instructions = 100;
  /// With these, points are drawn and not the rectangle. A row is a vertex, and each four of its
  /// columns are an attribute: `input0`, `input1` and so on.
  View<const float> points;
  /// The texels of the rectangle that no point covers. They must come through the draw unchanged.
  Index spare_texels = 0;
};

/// What a draw's rectangle holds beforehand. A texel that keeps the first is tried with the second.
constexpr std::array<std::uint32_t, 2> marks{0xffa5c3d9, 0x7f9b6e27};

/// For work that the CPU cannot take over: calls `work` again if it throws Unfinished, but not for
/// ever.
template <class Work>
void with_retries(Work work) {
  for (int tries_left = 2;; --tries_left) {
    try {
      return work();
    } catch (const Unfinished&) {
      if (tries_left == 0) throw;
    }
  }
}

/// A program that the driver refused, with the compiler's own words.
class CompileError : public Error {
 public:
  CompileError(const std::string& shader, const std::string& compiler_log);

  std::string log;
};

/// A headless OpenGL ES 2.0 context, for one thread. Work that the GPU did not finish is thrown as
/// Unfinished, and any other failure as Error.
class Context {
 public:
  explicit Context(const Settings& settings = {});
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  const Renderer& renderer() const { return renderer_; }
  bool highp() const { return renderer_.precision == Precision::high; }
  /// The longest side of a texture here: a power of two, at most `largest_side`.
  Index side() const { return settings_.side; }
  /// The vectors of uniforms that a vertex shader may have: at least 128.
  Index vertex_uniforms() const { return vertex_uniforms_; }
  const Counts& counts() const { return counts_; }

  /// A texture whose contents are undefined.
  Texture texture(Index rows, Index columns);
  /// Fills the texture from the given texel on, with four bytes of a row to a texel. A last texel
  /// that is not whole is completed with zeros.
  void write(const Texture& texture, View<const std::byte> bytes, Index row = 0, Index column = 0);
  /// A texture with sides that are powers of two, which starts with these bytes.
  Texture upload(View<const std::byte> bytes);

  /// Compiles the program now, and not at its first draw.
  void compile(const Shader& shader, Index coordinates);
  /// Returns when the GPU has drawn every texel. `result` takes the rectangle's bytes from its
  /// first texel on, and its rows need not be whole texels.
  void draw(const Draw& draw, View<std::byte> result = {});

  /// The driver's functions, which tests replace to make it fail.
  Gl& gl();

 private:
  friend struct Texture::Delete;
  struct Program;

  void enter();
  void check();
  [[noreturn]] void lost();
  void attach(const Texture& target);
  const Program& program_of(const Shader& shader, Index coordinates);
  void draw_over(const Draw& draw, std::uint32_t mark, Grid<std::uint32_t>& texels);
  void draw_rectangle(const Draw& draw);
  void draw_points(const Draw& draw);
  void submit(unsigned primitive, View<const float> vertices);
  void choose_precision(std::optional<Precision> asked);

  Settings settings_;
  std::unique_ptr<EglContext> egl_;
  std::map<std::pair<Shader, Index>, std::unique_ptr<Program>> programs_;
  Renderer renderer_;
  int vertex_uniforms_ = 0;
  Counts counts_;
  bool is_lost_ = false;
  Grid<std::byte> staging_;
  Grid<std::uint32_t> drawn_;
};

}  // namespace starling::gles
