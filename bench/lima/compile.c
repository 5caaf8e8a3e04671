// Reads pairs of a vertex and a fragment shader, each ended by a zero byte, and makes Mesa compile
// them. What Mesa prints for a pair is ended by a zero byte too.
#define _GNU_SOURCE
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GLES2/gl2.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// The vertex scheduler may never finish a shader that is too tangled.
enum { seconds_a_program = 240 };

static int start_context(void) {
  const EGLDisplay display = eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, NULL, NULL);
  const EGLint version[] = {EGL_CONTEXT_CLIENT_VERSION, 2, EGL_NONE};
  if (!eglInitialize(display, NULL, NULL)) return 0;
  const EGLContext context = eglCreateContext(display, NULL, EGL_NO_CONTEXT, version);
  return context != EGL_NO_CONTEXT && eglMakeCurrent(display, NULL, NULL, context);
}

static void bind_target(void) {
  GLuint texture, framebuffer;
  glGenTextures(1, &texture);
  glBindTexture(GL_TEXTURE_2D, texture);
  glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA, 1, 1, 0, GL_RGBA, GL_UNSIGNED_BYTE, NULL);
  glGenFramebuffers(1, &framebuffer);
  glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
  glFramebufferTexture2D(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, texture, 0);
  glViewport(0, 0, 1, 1);

  // Every sampler reads unit 0. An RGBA texture there spares the code a swizzle, as in real use.
  glGenTextures(1, &texture);
  glBindTexture(GL_TEXTURE_2D, texture);
  glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA, 1, 1, 0, GL_RGBA, GL_UNSIGNED_BYTE, "rgba");
}

static int attach_next_shader(GLuint program, GLenum stage) {
  char* source = NULL;
  size_t room = 0;
  if (getdelim(&source, &room, 0, stdin) < 0) return 0;
  const GLuint shader = glCreateShader(stage);
  glShaderSource(shader, 1, (const char**)&source, NULL);
  glCompileShader(shader);
  char log[4096];
  glGetShaderInfoLog(shader, sizeof log, NULL, log);
  fputs(log, stdout);
  glAttachShader(program, shader);
  glDeleteShader(shader);
  free(source);
  return 1;
}

// The back end runs only when something is drawn.
static void link_and_draw(GLuint program) {
  GLint linked;
  glLinkProgram(program);
  glGetProgramiv(program, GL_LINK_STATUS, &linked);
  if (linked) {
    glUseProgram(program);
    glDrawArrays(GL_TRIANGLES, 0, 3);
    glFinish();
  } else {
    char log[4096];
    glGetProgramInfoLog(program, sizeof log, NULL, log);
    puts(log);
  }
}

static void end_answer(void) {
  putchar(0);
  fflush(stdout);
}

int main(void) {
  stderr = stdout;  // Mesa prints to both, and their lines must not mix.
  if (!start_context()) return 1;
  bind_target();
  fputs((const char*)glGetString(GL_RENDERER), stdout);
  end_answer();
  for (;;) {
    const GLuint program = glCreateProgram();
    if (!attach_next_shader(program, GL_VERTEX_SHADER)) return 0;
    if (!attach_next_shader(program, GL_FRAGMENT_SHADER)) return 1;
    alarm(seconds_a_program);
    link_and_draw(program);
    alarm(0);
    glDeleteProgram(program);
    end_answer();
  }
}
