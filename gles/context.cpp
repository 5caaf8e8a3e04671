#include "context.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <functional>
#include <numeric>

#include <starling/memory.hpp>

#include "program.hpp"

namespace starling::gles {
namespace {

constexpr int half_bits = 11;
constexpr int single_bits = 24;

[[noreturn]] void out_of_memory(std::string_view purpose) {
  throw Error(fmt::format(
      "the GPU has no memory left for {}. Run fewer ranks on that node, or use --backend cpu",
      purpose));
}

std::optional<Precision> precision_from_environment() {
  const char* value = std::getenv("STARLING_GLES_PRECISION");
  const std::string_view name = value == nullptr ? "" : value;
  if (name.empty()) return std::nullopt;
  if (name == "medium") return Precision::medium;
  if (name == "high") return Precision::high;
  throw InputError(fmt::format("STARLING_GLES_PRECISION: '{}' is not medium or high", name));
}

GLint gl_int(Index value) {
  return narrow<GLint>(value);
}

/// Whether GL can take the rows as they are: ES 2.0 knows no stride.
bool is_packed(View<const std::byte> bytes) {
  return bytes.columns() % 4 == 0 && (bytes.stride() == bytes.columns() || bytes.rows() == 1);
}

}  // namespace

Index side_for(Index texels) {
  return static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(texels)));
}

Coordinate texel_of(const Texture& texture, Index columns, Index rows) {
  const float across = 1 / static_cast<float>(texture.columns());
  const float down = 1 / static_cast<float>(texture.rows());
  return {{across, down}, {static_cast<float>(columns) * across, static_cast<float>(rows) * down}};
}

void Texture::Delete::operator()(Context* context) const {
  if (context->egl_->make_current()) context->gl().DeleteTextures(1, &name);
}

Context::Context(const Settings& settings) : settings_(settings), egl_(EglContext::open()) {
  enter();
  GLint side = 0;
  gl().GetIntegerv(GL_MAX_TEXTURE_SIZE, &side);
  gl().GetIntegerv(GL_MAX_VERTEX_UNIFORM_VECTORS, &vertex_uniforms_);
  settings_.side = std::min<Index>(settings_.side, std::bit_floor(narrow<unsigned>(side)));
  GLuint framebuffer = 0;
  gl().GenFramebuffers(1, &framebuffer);
  gl().BindFramebuffer(GL_FRAMEBUFFER, framebuffer);
  gl().Disable(GL_DITHER);
  gl().Enable(GL_SCISSOR_TEST);

  renderer_ = {egl_->renderer, egl_->software};
  choose_precision(settings.precision ? settings.precision : precision_from_environment());
  counts_ = {.failures = counts_.failures};
}

Context::~Context() = default;

Gl& Context::gl() {
  return egl_->gl;
}

void Context::choose_precision(std::optional<Precision> asked) {
  const Texture target = texture(1, 1);
  const Draw probe{.shader = {"shaders/precision.frag"},
                   .target = &target,
                   .rows = {0, 1},
                   .columns = {0, 1},
                   .uniforms = {{"ones", {1, 1, 1}}},
                   .instructions = 3000};
  std::array<std::uint8_t, 2> found{};
  with_retries([&] { draw(probe, as_bytes(View(found.data(), 1, 2))); });
  const auto [bits, sound] = found;
  const bool has_high = bits >= single_bits && sound != 0;
  renderer_.fragment_bits = bits;
  renderer_.precision = asked.value_or(has_high ? Precision::high : Precision::medium);
  if (highp() ? !has_high : bits < half_bits) {
    throw Error(fmt::format("{} has {}-bit significands, and cannot compute in {} precision",
                            renderer_.name, bits, highp() ? "high" : "medium"));
  }
}

void Context::enter() {
  if (is_lost_ || !egl_->make_current()) lost();
}

// A driver tells of a reset only for a while, but the textures are gone for good.
void Context::lost() {
  is_lost_ = true;
  ++counts_.failures;
  throw Unfinished(
      "the GPU's context was lost, as happens when the GPU is reset. See dmesg on that node");
}

void Context::check() {
  const GLenum error = gl().GetError();
  const auto reset = gl().GetGraphicsResetStatus;
  if (error == GL_CONTEXT_LOST_KHR || (reset != nullptr && reset() != GL_NO_ERROR)) lost();
  if (error == GL_OUT_OF_MEMORY) out_of_memory("its work");
  if (error != GL_NO_ERROR)
    throw Error(fmt::format("{} gave GL error {:#x}", renderer_.name, error));
}

Texture Context::texture(Index rows, Index columns) {
  if (std::min(rows, columns) < 1 || std::max(rows, columns) > side()) {
    throw Error(fmt::format("a texture cannot have {} x {} texels", columns, rows));
  }
  enter();
  GLuint name = 0;
  gl().GenTextures(1, &name);
  Texture made;
  made.owner_ = {this, Texture::Delete{name}};
  made.rows_ = rows;
  made.columns_ = columns;
  gl().BindTexture(GL_TEXTURE_2D, name);
  gl().TexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_NEAREST);
  gl().TexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MAG_FILTER, GL_NEAREST);
  gl().TexParameteri(GL_TEXTURE_2D, GL_TEXTURE_WRAP_S, GL_CLAMP_TO_EDGE);
  gl().TexParameteri(GL_TEXTURE_2D, GL_TEXTURE_WRAP_T, GL_CLAMP_TO_EDGE);
  check();
  gl().TexImage2D(GL_TEXTURE_2D, 0, GL_RGBA, gl_int(columns), gl_int(rows), 0, GL_RGBA,
                  GL_UNSIGNED_BYTE, nullptr);
  if (const GLenum error = gl().GetError(); error != GL_NO_ERROR) {
    if (error == GL_CONTEXT_LOST_KHR) lost();
    out_of_memory("a texture of " + size_text(static_cast<double>(4 * rows * columns)));
  }
  return made;
}

void Context::write(const Texture& texture, View<const std::byte> bytes, Index row, Index column) {
  if (bytes.empty()) return;
  const Index texels = divide_up(bytes.columns(), 4);
  if (!is_packed(bytes)) {
    staging_.reshape(bytes.rows(), 4 * texels);
    for (Index y = 0; y < bytes.rows(); ++y)
      std::fill_n(&staging_(y, 4 * texels - 4), 4, std::byte{});
    copy(bytes, staging_.view());
    bytes = staging_.view();
  }
  enter();
  gl().BindTexture(GL_TEXTURE_2D, texture.name());
  gl().TexSubImage2D(GL_TEXTURE_2D, 0, gl_int(column), gl_int(row), gl_int(texels),
                     gl_int(bytes.rows()), GL_RGBA, GL_UNSIGNED_BYTE, bytes.data());
  check();
  ++counts_.uploads;
}

Texture Context::upload(View<const std::byte> bytes) {
  Texture made = texture(side_for(bytes.rows()), side_for(divide_up(bytes.columns(), 4)));
  write(made, bytes);
  return made;
}

void Context::attach(const Texture& target) {
  gl().FramebufferTexture2D(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, target.name(), 0);
  if (gl().CheckFramebufferStatus(GL_FRAMEBUFFER) != GL_FRAMEBUFFER_COMPLETE) {
    check();
    throw Error(fmt::format("{} cannot draw into a texture of RGBA bytes", renderer_.name));
  }
}

const Context::Program& Context::program_of(const Shader& shader, Index coordinates) {
  std::pair key(shader, coordinates);
  if (const auto found = programs_.find(key); found != programs_.end()) return *found->second;
  try {
    auto program =
        std::make_unique<Program>(gl(), shader.fragment, source_of(shader, highp(), coordinates));
    return *programs_.emplace(std::move(key), std::move(program)).first->second;
  } catch (const CompileError&) {
    check();  // A lost context compiles nothing, and that is not the shader's fault.
    throw;
  }
}

void Context::compile(const Shader& shader, Index coordinates) {
  enter();
  program_of(shader, coordinates);
}

// The boards' drivers report no failed job, so the rectangle is filled with a mark, and a texel
// that keeps it was not drawn. Any bits can be a true result, though. A draw over another mark
// settles that: the two agree on just the texels that both drew.
void Context::draw(const Draw& draw, View<std::byte> result) {
  if (draw.rows.empty() || draw.columns.empty()) return;
  draw_over(draw, marks[0], drawn_);
  const std::span<const std::uint32_t> first = drawn_.values();
  if (std::ranges::count(first, marks[0]) != draw.spare_texels) {
    Grid<std::uint32_t> second;
    draw_over(draw, marks[1], second);
    const Index differing =
        std::transform_reduce(first.begin(), first.end(), second.values().begin(), Index{0},
                              std::plus<>(), std::not_equal_to<>());
    if (differing != draw.spare_texels) {
      ++counts_.failures;
      throw Unfinished(
          fmt::format("{} did not finish a draw. See dmesg on that node", renderer_.name));
    }
  }
  copy(as_bytes(drawn_.view()).part({0, result.rows()}, {0, result.columns()}), result);
}

// The CPU writes the mark, as a glClear would be part of the job and fail with it.
void Context::draw_over(const Draw& draw, std::uint32_t mark, Grid<std::uint32_t>& texels) {
  texels.reshape(draw.rows.size(), draw.columns.size());
  std::ranges::fill(texels.values(), mark);
  const GLint x = gl_int(draw.columns.begin);
  const GLint y = gl_int(draw.rows.begin);
  const GLint width = gl_int(texels.columns());
  const GLint height = gl_int(texels.rows());
  enter();
  gl().BindTexture(GL_TEXTURE_2D, draw.target->name());
  gl().TexSubImage2D(GL_TEXTURE_2D, 0, x, y, width, height, GL_RGBA, GL_UNSIGNED_BYTE,
                     texels.values().data());

  const Program& program = program_of(draw.shader, std::ssize(draw.coordinates));
  gl().UseProgram(program.id);
  for (int unit = 0; const auto& [name, texture] : draw.textures) {
    gl().ActiveTexture(GL_TEXTURE0 + unit);
    gl().BindTexture(GL_TEXTURE_2D, texture->name());
    program.set_sampler(gl(), name, unit++);
  }
  for (const auto& [name, values] : draw.uniforms) program.set(gl(), name, values);
  std::vector<float> maps;
  for (const auto& [scale, offset] : draw.coordinates) {
    maps.insert(maps.end(), {scale[0], scale[1], offset[0], offset[1]});
  }
  program.set(gl(), "coordinate_maps", maps);

  attach(*draw.target);
  gl().Viewport(0, 0, gl_int(draw.target->columns()), gl_int(draw.target->rows()));
  draw.points.empty() ? draw_rectangle(draw) : draw_points(draw);
  // This waits for the jobs, so none stays queued to hold its textures.
  gl().ReadPixels(x, y, width, height, GL_RGBA, GL_UNSIGNED_BYTE, texels.values().data());
  check();
  ++counts_.draws;
}

// Every job draws the same triangle, which covers the target, and the scissor picks its part. The
// varyings therefore do not depend on the cuts.
void Context::draw_rectangle(const Draw& draw) {
  const auto width = static_cast<float>(draw.target->columns());
  const auto height = static_cast<float>(draw.target->rows());
  const std::array<float, 12> corners{-1, -1, 0, 0, 3, -1, 2 * width, 0, -1, 3, 0, 2 * height};

  // The Mali shades 16 x 16 tiles, so jobs are whole tiles wherever the budget allows.
  constexpr Index tile = 16;
  const auto in_tiles = [](Index count) { return count < tile ? count : count / tile * tile; };
  const Index fragments = std::max<Index>(settings_.job_instructions / draw.instructions, 1);
  const Index rows = std::min(fragments, std::max(in_tiles(fragments / draw.columns.size()), tile));
  const Index columns = std::max(in_tiles(fragments / std::min(rows, draw.rows.size())),
                                 fragments / rows >= draw.columns.size() ? draw.columns.size() : 1);
  for (Index y = draw.rows.begin; y < draw.rows.end; y += rows) {
    for (Index x = draw.columns.begin; x < draw.columns.end; x += columns) {
      gl().Scissor(gl_int(x), gl_int(y), gl_int(std::min(columns, draw.columns.end - x)),
                   gl_int(std::min(rows, draw.rows.end - y)));
      submit(GL_TRIANGLES, {corners.data(), 3, 4});
    }
  }
}

void Context::draw_points(const Draw& draw) {
  gl().Scissor(gl_int(draw.columns.begin), gl_int(draw.rows.begin), gl_int(draw.columns.size()),
               gl_int(draw.rows.size()));
  const Index step = std::max<Index>(settings_.job_instructions / draw.instructions, 1);
  for (Index first = 0; first < draw.points.rows(); first += step) {
    submit(GL_POINTS, draw.points.part(Range{first, first + step}.within({0, draw.points.rows()})));
  }
}

void Context::submit(unsigned primitive, View<const float> vertices) {
  for (int attribute = 0; attribute < most_attributes; ++attribute) {
    if (4 * attribute < vertices.columns()) {
      gl().VertexAttribPointer(attribute, 4, GL_FLOAT, GL_FALSE, gl_int(4 * vertices.stride()),
                               &vertices(0, 4 * attribute));
      gl().EnableVertexAttribArray(attribute);
    } else {
      gl().DisableVertexAttribArray(attribute);
    }
  }
  gl().DrawArrays(primitive, 0, gl_int(vertices.rows()));
  gl().Flush();  // Ends the job.
  ++counts_.jobs;
}

}  // namespace starling::gles
