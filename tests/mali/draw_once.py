"""Draws one pixel with the fragment shader in its first argument, and prints the pixel's bytes.

The uniform `given` is (1, 2, 3, 4). With a second argument, dithering stays on, as it starts.
"""

import ctypes
import os
import sys
from ctypes import byref, c_char_p, c_float, c_int, c_uint, c_void_p

TEXTURE, FRAMEBUFFER, COLOR, RGBA, BYTE, FLOAT = 0xDE1, 0x8D40, 0x8CE0, 0x1908, 0x1401, 0x1406
SURFACELESS, ES_2, DITHER, TRIANGLES = 0x31DD, (0x3098, 2, 0x3038), 0xBD0, 4
STAGES = {
    0x8B31: "attribute vec4 corner; void main() { gl_Position = corner; }",
    0x8B30: sys.argv[1],
}

egl = ctypes.CDLL(os.environ.get("STARLING_EGL_LIBRARY", "libEGL.so.1"))
for function in egl.eglGetPlatformDisplay, egl.eglCreateContext, egl.eglGetProcAddress:
    function.restype = c_void_p
display = c_void_p(egl.eglGetPlatformDisplay(SURFACELESS, None, None))
egl.eglInitialize(display, None, None)
context = c_void_p(egl.eglCreateContext(display, None, None, (c_int * 3)(*ES_2)))
assert egl.eglMakeCurrent(display, None, None, context)


def gl(name, *arguments):
    return ctypes.CFUNCTYPE(c_int)(egl.eglGetProcAddress(f"gl{name}".encode()))(*arguments)


program = gl("CreateProgram")
for stage, text in STAGES.items():
    shader = gl("CreateShader", stage)
    gl("ShaderSource", shader, 1, byref(c_char_p(text.encode())), None)
    gl("CompileShader", shader)
    gl("AttachShader", program, shader)
gl("LinkProgram", program)
gl("UseProgram", program)
gl("Uniform4fv", gl("GetUniformLocation", program, b"given"), 1, (c_float * 4)(1, 2, 3, 4))

texture, framebuffer = c_uint(), c_uint()
gl("GenTextures", 1, byref(texture))
gl("BindTexture", TEXTURE, texture)
gl("TexImage2D", TEXTURE, 0, RGBA, 1, 1, 0, RGBA, BYTE, None)
gl("GenFramebuffers", 1, byref(framebuffer))
gl("BindFramebuffer", FRAMEBUFFER, framebuffer)
gl("FramebufferTexture2D", FRAMEBUFFER, COLOR, TEXTURE, texture, 0)
gl("Viewport", 0, 0, 1, 1)
if len(sys.argv) < 3:
    gl("Disable", DITHER)

corners, pixel = (c_float * 6)(-1, -1, 3, -1, -1, 3), (ctypes.c_ubyte * 4)()
gl("VertexAttribPointer", 0, 2, FLOAT, 0, 0, corners)
gl("EnableVertexAttribArray", 0)
gl("DrawArrays", TRIANGLES, 0, 3)
gl("ReadPixels", 0, 0, 1, 1, RGBA, BYTE, pixel)
print(*pixel)
