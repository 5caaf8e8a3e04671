#include "context.hpp"

#include <dlfcn.h>
#include <gmock/gmock.h>

#include "egl.hpp"
#include "gles/paths.hpp"
#include "vertex_pass.hpp"

namespace starling::gles {
namespace {

using testing::HasSubstr;

/// A draw whose result is its texture.
Draw copying(const Texture& from, const Texture& to) {
  return {.shader = {.fragment = "shaders/exact.frag",
                     .generated = shader_text("shaders/exact.glsl") + R"(
                         uniform sampler2D from;
                         float32 starling_result() {
                           return float32(bytes_of(texture2D(from, at[0])));
                         })"},
          .target = &to,
          .rows = {0, to.rows()},
          .columns = {0, to.columns()},
          .textures = {{"from", &from}},
          .coordinates = {texel_of(from)}};
}

TEST(Context, NamesASoftwareRendererAsSuch) {
  const Renderer renderer = Context().renderer();
  if (!renderer.name.starts_with("llvmpipe")) GTEST_SKIP() << "the renderer is " << renderer.name;
  EXPECT_TRUE(renderer.software);
}

TEST(Context, TakesThePathThatTheMeasuredPrecisionAllows) {
  const Variable unforced("STARLING_GLES_PRECISION", "");
  const Renderer renderer = Context().renderer();
  EXPECT_THAT(renderer.fragment_bits, testing::AnyOf(11, 24));
  EXPECT_EQ(renderer.precision == Precision::high, renderer.fragment_bits == 24);
  if (renderer.fragment_bits < 24) {
    EXPECT_THAT(failure_of([] { Context({.precision = Precision::high}); }),
                HasSubstr("cannot compute in high precision"));
  }
}

TEST(Context, TakesAPathFromTheEnvironment) {
  const Variable medium("STARLING_GLES_PRECISION", "medium");
  EXPECT_FALSE(Context().highp());
  const Variable wrong("STARLING_GLES_PRECISION", "low");
  EXPECT_THROW(Context(), InputError);
}

TEST(Context, BytesOfAnyShapeAndStrideSurviveDrawsCutIntoAnyJobs) {
  for_all(8, [](Random& random) {
    const Index fragments_in_a_job = between(random, 3, random.below(2) == 0 ? 15 : 900);
    Context context({.precision = Precision::medium, .job_instructions = 100 * fragments_in_a_job});
    const auto bytes = random_grid<std::uint8_t>(random, between(random, 1, 30), 130, 0, 256);
    const auto part = bytes.view().part({0, bytes.rows()}, {0, between(random, 1, 128)});
    const Texture from = context.upload(as_bytes(part));
    const Texture to = context.texture(from.rows(), from.columns());
    Grid<std::uint8_t> back(part.rows(), part.columns());
    context.draw(copying(from, to), as_bytes(back.view()));
    EXPECT_EQ(values_of(back.view()), values_of(part));
    EXPECT_GE(context.counts().jobs * fragments_in_a_job, to.rows() * to.columns());
  });
}

TEST(Context, AResultThatLooksLikeAMarkIsNoFailure) {
  Context context;
  std::array<std::uint32_t, 4> texels{marks[0], marks[1], 0, marks[0]};
  const auto expected = texels;
  const View<std::byte> bytes = as_bytes(View(texels.data(), 1, 4));
  const Texture from = context.upload(bytes);
  texels = {};
  context.draw(copying(from, context.texture(1, 4)), bytes);
  EXPECT_EQ(texels, expected);
  EXPECT_EQ(context.counts().failures, 0);

  context.gl().DrawArrays = [](auto...) {};
  EXPECT_THROW(context.draw(copying(from, context.texture(1, 4))), Unfinished);
}

TEST(Context, TwoContextsTakeTurns) {
  std::array<Context, 2> contexts;
  std::array bytes{std::byte{1}, std::byte{2}};
  const Texture first = contexts[0].upload({&bytes[0], 1, 1});
  const Texture second = contexts[1].upload({&bytes[1], 1, 1});
  contexts[0].draw(copying(first, contexts[0].texture(1, 1)), {&bytes[1], 1, 1});
  contexts[1].draw(copying(second, contexts[1].texture(1, 1)), {&bytes[0], 1, 1});
  EXPECT_THAT(bytes, testing::ElementsAre(std::byte{2}, std::byte{1}));
}

TEST(Context, WithoutEglSaysWhatToInstall) {
  const Variable missing("STARLING_EGL_LIBRARY", "libEGL-absent.so.1");
  EXPECT_THAT(failure_of([] { Context(); }),
              testing::AllOf(HasSubstr("libEGL-absent.so.1"), HasSubstr("Install libegl1"),
                             HasSubstr("--backend cpu")));
}

TEST(Context, AResetOfTheGpuLeavesAllLaterWorkUnfinished) {
  Context context;
  const Texture from = context.texture(1, 1);
  const Texture to = context.texture(1, 1);
  context.gl().GetGraphicsResetStatus = []() -> GLenum { return GL_UNKNOWN_CONTEXT_RESET_EXT; };
  EXPECT_THAT(failure_of([&] { context.draw(copying(from, to)); }), HasSubstr("context was lost"));
  context.gl().GetGraphicsResetStatus = nullptr;
  EXPECT_THROW(context.draw(copying(from, to)), Unfinished);
}

TEST(Context, AContextThatEglHasDestroyedIsReportedAsLost) {
  Context context;
  const Texture texture = context.texture(1, 1);
  void* egl = dlopen("libEGL.so.1", RTLD_LAZY);
  const auto call = [&]<class Function>(Function* /*type*/, const char* name, auto... arguments) {
    return reinterpret_cast<Function*>(dlsym(egl, name))(arguments...);
  };
  EGLDisplay display = call(PFNEGLGETCURRENTDISPLAYPROC(), "eglGetCurrentDisplay");
  EGLContext current = call(PFNEGLGETCURRENTCONTEXTPROC(), "eglGetCurrentContext");
  call(PFNEGLMAKECURRENTPROC(), "eglMakeCurrent", display, nullptr, nullptr, nullptr);
  call(PFNEGLDESTROYCONTEXTPROC(), "eglDestroyContext", display, current);
  EXPECT_THAT(failure_of([&] { context.texture(1, 1); }), HasSubstr("context was lost"));
}

TEST(Context, AFailedAllocationIsReportedAndLeavesTheContextUsable) {
  Context context;
  const Gl driver = context.gl();
  static GLenum error = GL_NO_ERROR;
  context.gl().TexImage2D = [](auto...) { error = GL_OUT_OF_MEMORY; };
  context.gl().GetError = [] { return std::exchange(error, GL_NO_ERROR); };
  EXPECT_THAT(failure_of([&] { context.texture(1024, 1024); }),
              HasSubstr("no memory left for a texture of 4"));
  context.gl() = driver;
  EXPECT_EQ(context.texture(2, 2).rows(), 2);
}

// The Mali's driver links a vertex shader that is too long, and then passes over its draws.
TEST(VertexPass, ADrawThatTheDriverPassesOverIsAnError) {
  Context context;
  VertexPass pass(context, 1);
  const Draw draw{.shader = {.fragment = "shaders/kernel.frag",
                             .vertex = "shaders/kernel.vert",
                             .generated_vertex = R"(attribute vec4 input0;
                                 float starling_result() { return input0.z; })"}};
  Grid<float> point(1, 4, 0.3F);
  Grid<float> result(1, 1);
  pass.run(draw, point.view(), result.view());
  EXPECT_EQ(result(0, 0), 0.3F);
  context.gl().DrawArrays = [](auto...) {};
  EXPECT_THROW(pass.run(draw, point.view(), result.view()), Unfinished);
}

}  // namespace
}  // namespace starling::gles
