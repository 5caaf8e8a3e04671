// A stand-in for libEGL. Every call goes on to the real library except glDrawArrays, which sends
// all that the draw depends on to the socket $STARLING_MALI_SOCKET, and takes the target's new
// pixels from there. A record is a line "KIND NAME A B SIZE" and then SIZE bytes.
#define _GNU_SOURCE
#include <EGL/egl.h>
#include <GLES2/gl2.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { longest_name = 128, most_textures = 1 << 16 };

// ES 2.0 cannot be asked for a texture's size, so each is noted when it is made.
static struct sized_texture {
  EGLContext context;
  GLint name;
  GLsizei columns, rows;
} textures[most_textures];

static FILE* requests;
static FILE* answers;

static void fail(const char* cause) {
  fprintf(stderr, "simulated Mali: %s\n", cause);
  _exit(1);
}

static GLint state(GLenum name) {
  GLint value = 0;
  glGetIntegerv(name, &value);
  return value;
}

static struct sized_texture* entry_of(GLint name) {
  const EGLContext context = eglGetCurrentContext();
  for (struct sized_texture* entry = textures; entry < textures + most_textures; ++entry) {
    if (entry->context == NULL) *entry = (struct sized_texture){context, name};
    if (entry->context == context && entry->name == name) return entry;
  }
  fail("too many textures");
  return NULL;
}

static void make_texture(GLenum target, GLint level, GLint layout, GLsizei columns, GLsizei rows,
                         GLint border, GLenum format, GLenum type, const void* pixels) {
  if (format != GL_RGBA || type != GL_UNSIGNED_BYTE) fail("a texture is not of RGBA bytes");
  struct sized_texture* entry = entry_of(state(GL_TEXTURE_BINDING_2D));
  entry->columns = columns;
  entry->rows = rows;
  glTexImage2D(target, level, layout, columns, rows, border, format, type, pixels);
}

static void open_socket(void) {
  struct sockaddr_un address = {AF_UNIX};
  const char* path = getenv("STARLING_MALI_SOCKET");
  snprintf(address.sun_path, sizeof address.sun_path, "%s", path == NULL ? "" : path);
  const int link = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (connect(link, (struct sockaddr*)&address, sizeof address) != 0) fail("nothing listens");
  requests = fdopen(link, "w");
  answers = fdopen(link, "r");
}

static void record(const char* kind, const char* name, int a, int b, const void* data,
                   size_t size) {
  fprintf(requests, "%s %s %d %d %zu\n", kind, name, a, b, size);
  fwrite(data, 1, size, requests);
}

static void send_shaders(GLuint program) {
  GLuint shaders[2];
  glGetAttachedShaders(program, 2, NULL, shaders);
  for (int i = 0; i < 2; ++i) {
    GLint stage, length;
    glGetShaderiv(shaders[i], GL_SHADER_TYPE, &stage);
    glGetShaderiv(shaders[i], GL_SHADER_SOURCE_LENGTH, &length);
    char* text = malloc(length);
    glGetShaderSource(shaders[i], length, &length, text);
    record("shader", stage == GL_VERTEX_SHADER ? "vertex" : "fragment", 0, 0, text, length);
    free(text);
  }
}

static void send_texture(const char* sampler, GLint unit) {
  const GLint active = state(GL_ACTIVE_TEXTURE), bound = state(GL_FRAMEBUFFER_BINDING);
  glActiveTexture(GL_TEXTURE0 + unit);
  const GLenum settings[][2] = {{GL_TEXTURE_MIN_FILTER, GL_NEAREST},
                                {GL_TEXTURE_MAG_FILTER, GL_NEAREST},
                                {GL_TEXTURE_WRAP_S, GL_CLAMP_TO_EDGE},
                                {GL_TEXTURE_WRAP_T, GL_CLAMP_TO_EDGE}};
  const struct sized_texture* texture = entry_of(state(GL_TEXTURE_BINDING_2D));
  for (int i = 0; i < 4 && texture->name != 0; ++i) {
    GLint value;
    glGetTexParameteriv(GL_TEXTURE_2D, settings[i][0], &value);
    if (value != (GLint)settings[i][1]) fail("a texture is filtered or repeats");
  }
  const size_t size = (size_t)4 * texture->rows * texture->columns;
  void* pixels = malloc(size);
  GLuint framebuffer;
  glGenFramebuffers(1, &framebuffer);
  glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
  glFramebufferTexture2D(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, texture->name, 0);
  if (size > 0)
    glReadPixels(0, 0, texture->columns, texture->rows, GL_RGBA, GL_UNSIGNED_BYTE, pixels);
  record("texture", sampler, texture->rows, texture->columns, pixels, size);
  free(pixels);
  glBindFramebuffer(GL_FRAMEBUFFER, bound);
  glDeleteFramebuffers(1, &framebuffer);
  glActiveTexture(active);
}

// Each element of an array goes as 16 floats, whatever its type.
static void send_uniforms(GLuint program) {
  GLint count;
  glGetProgramiv(program, GL_ACTIVE_UNIFORMS, &count);
  for (GLint index = 0; index < count; ++index) {
    char name[longest_name], element[longest_name + 16];
    GLint length;
    GLenum type;
    glGetActiveUniform(program, index, sizeof name, NULL, &length, &type, name);
    name[strcspn(name, "[")] = 0;
    GLfloat(*values)[16] = calloc(length, sizeof *values);
    for (GLint i = 0; i < length; ++i) {
      snprintf(element, sizeof element, "%s[%d]", name, i);
      glGetUniformfv(program, glGetUniformLocation(program, i == 0 ? name : element), values[i]);
    }
    if (type == GL_SAMPLER_2D) {
      send_texture(name, (GLint)values[0][0]);
    } else {
      record("uniform", name, length, type, values, length * sizeof *values);
    }
    free(values);
  }
}

static void send_attributes(GLuint program, GLint first, GLsizei vertices) {
  GLint count;
  glGetProgramiv(program, GL_ACTIVE_ATTRIBUTES, &count);
  for (GLint index = 0; index < count; ++index) {
    char name[longest_name];
    GLint length, enabled, buffer, type, width, stride;
    GLenum declared;
    glGetActiveAttrib(program, index, sizeof name, NULL, &length, &declared, name);
    const GLint location = glGetAttribLocation(program, name);
    glGetVertexAttribiv(location, GL_VERTEX_ATTRIB_ARRAY_ENABLED, &enabled);
    glGetVertexAttribiv(location, GL_VERTEX_ATTRIB_ARRAY_BUFFER_BINDING, &buffer);
    glGetVertexAttribiv(location, GL_VERTEX_ATTRIB_ARRAY_TYPE, &type);
    glGetVertexAttribiv(location, GL_VERTEX_ATTRIB_ARRAY_SIZE, &width);
    glGetVertexAttribiv(location, GL_VERTEX_ATTRIB_ARRAY_STRIDE, &stride);
    if (!enabled || buffer != 0 || type != GL_FLOAT) fail("an attribute is not an array of floats");
    void* values;
    glGetVertexAttribPointerv(location, GL_VERTEX_ATTRIB_ARRAY_POINTER, &values);
    if (stride == 0) stride = 4 * width;
    record("attribute", name, width, stride, (char*)values + (size_t)first * stride,
           (size_t)(vertices - 1) * stride + 4 * width);
  }
}

static void draw(GLenum primitive, GLint first, GLsizei vertices) {
  if (vertices == 0) return;
  if (glIsEnabled(GL_DITHER) || glIsEnabled(GL_BLEND)) fail("dithering or blending is on");
  if (requests == NULL) open_socket();
  const GLuint program = state(GL_CURRENT_PROGRAM);
  send_shaders(program);
  send_uniforms(program);
  send_attributes(program, first, vertices);

  GLint target, viewport[4], box[4];
  glGetFramebufferAttachmentParameteriv(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0,
                                        GL_FRAMEBUFFER_ATTACHMENT_OBJECT_NAME, &target);
  glGetIntegerv(GL_VIEWPORT, viewport);
  glGetIntegerv(glIsEnabled(GL_SCISSOR_TEST) ? GL_SCISSOR_BOX : GL_VIEWPORT, box);
  const struct sized_texture* texture = entry_of(target);
  if (box[0] + box[2] > texture->columns) box[2] = texture->columns - box[0];
  if (box[1] + box[3] > texture->rows) box[3] = texture->rows - box[1];
  const size_t size = (size_t)4 * box[2] * box[3];
  void* pixels = malloc(size);
  glReadPixels(box[0], box[1], box[2], box[3], GL_RGBA, GL_UNSIGNED_BYTE, pixels);
  record("box", "viewport", 0, 0, viewport, sizeof viewport);
  record("box", "scissor", 0, 0, box, sizeof box);
  record("draw", "target", primitive, vertices, pixels, size);
  fflush(requests);

  if (fread(pixels, 1, size, answers) != size) fail("the draw was refused");
  const GLint bound = state(GL_TEXTURE_BINDING_2D);
  glBindTexture(GL_TEXTURE_2D, target);
  glTexSubImage2D(GL_TEXTURE_2D, 0, box[0], box[1], box[2], box[3], GL_RGBA, GL_UNSIGNED_BYTE,
                  pixels);
  glBindTexture(GL_TEXTURE_2D, bound);
  free(pixels);
}

typedef __eglMustCastToProperFunctionPointerType Function;

Function eglGetProcAddress(const char* name) {
  if (strcmp(name, "glDrawArrays") == 0) return (Function)draw;
  if (strcmp(name, "glTexImage2D") == 0) return (Function)make_texture;
  if (strcmp(name, "glDrawElements") == 0) fail("glDrawElements would pass the interpreter by");
  Function (*real)(const char*) = dlsym(RTLD_NEXT, "eglGetProcAddress");
  return real(name);
}
