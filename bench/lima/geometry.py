"""What comes before the fragment shader: the vertex shader, and the rasteriser.

The Mali's vertex processor has 32-bit floats, so llvmpipe stands in for it.
"""

import ctypes
import os
import re
from ctypes import byref, c_char_p, c_int, c_ssize_t, c_uint, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.lima.draw import POINTS, TRIANGLES, WIDTHS, Box, Draw

Doubles = NDArray[np.float64]

SURFACELESS, CLIENT_VERSION, NONE = 0x31DD, 0x3098, 0x3038
VERTEX_SHADER, FRAGMENT_SHADER, LINK_STATUS, FLOAT = 0x8B31, 0x8B30, 0x8B82, 0x1406
FEEDBACK_BUFFER, INTERLEAVED, STREAM_READ, MAP_READ = 0x8C8E, 0x8C8C, 0x88E1, 1
FRAMEBUFFER, RENDERBUFFER, RGBA8, COLOR_ATTACHMENT = 0x8D40, 0x8D41, 0x8058, 0x8CE0
RASTERIZER_DISCARD = 0x8C89


def address(array: NDArray[Any]) -> c_void_p:
    return c_void_p(array.ctypes.data)


class VertexProcessor:
    """Runs vertex shaders in an ES 3.0 context, whose transform feedback hands back the results."""

    def __init__(self) -> None:
        egl, self.gl = ctypes.CDLL("libEGL.so.1"), ctypes.CDLL("libGLESv2.so.2")
        egl.eglGetPlatformDisplay.restype = egl.eglCreateContext.restype = c_void_p
        self.gl.glMapBufferRange.restype = c_void_p
        display = c_void_p(egl.eglGetPlatformDisplay(SURFACELESS, None, None))
        egl.eglInitialize(display, None, None)
        context = egl.eglCreateContext(display, None, None, (c_int * 3)(CLIENT_VERSION, 3, NONE))
        if not context or not egl.eglMakeCurrent(display, None, None, c_void_p(context)):
            version = os.environ.get("MESA_GLES_VERSION_OVERRIDE")
            cause = f"MESA_GLES_VERSION_OVERRIDE is {version}" if version else "install Mesa"
            raise RuntimeError(f"there is no OpenGL ES 3.0 to run vertex shaders on: {cause}")
        self.programs: dict[tuple[str, ...], tuple[int, list[int]]] = {}
        self.prepare_feedback()

    def prepare_feedback(self) -> None:
        gl, name = self.gl, c_uint()
        gl.glGenBuffers(1, byref(name))
        gl.glBindBufferBase(FEEDBACK_BUFFER, 0, name)
        gl.glEnable(RASTERIZER_DISCARD)
        # Nothing is drawn into it, but GL wants a target.
        gl.glGenFramebuffers(1, byref(name))
        gl.glBindFramebuffer(FRAMEBUFFER, name)
        gl.glGenRenderbuffers(1, byref(name))
        gl.glBindRenderbuffer(RENDERBUFFER, name)
        gl.glRenderbufferStorage(RENDERBUFFER, RGBA8, 1, 1)
        gl.glFramebufferRenderbuffer(FRAMEBUFFER, COLOR_ATTACHMENT, RENDERBUFFER, name)

    def link(self, vertex: str, outputs: list[str]) -> tuple[int, list[int]]:
        """The program, and the number of floats in each output."""
        gl = self.gl
        program = int(gl.glCreateProgram())
        for stage, text in ((VERTEX_SHADER, vertex), (FRAGMENT_SHADER, "void main() {}")):
            shader = gl.glCreateShader(stage)
            gl.glShaderSource(shader, 1, byref(c_char_p(text.encode())), None)
            gl.glCompileShader(shader)
            gl.glAttachShader(program, shader)
        names = (c_char_p * len(outputs))(*(name.encode() for name in outputs))
        gl.glTransformFeedbackVaryings(program, len(outputs), names, INTERLEAVED)
        gl.glLinkProgram(program)
        linked, length, kind, widths = c_int(), c_int(), c_uint(), []
        gl.glGetProgramiv(program, LINK_STATUS, byref(linked))
        if not linked:
            raise RuntimeError(f"cannot capture the varyings {outputs}")
        for k in range(len(outputs)):
            gl.glGetTransformFeedbackVarying(program, k, 0, None, byref(length), byref(kind), None)
            widths.append(length.value * WIDTHS[kind.value])
        return program, widths

    def run(self, draw: Draw, outputs: list[str]) -> dict[str, Doubles]:
        """Each output, with a row for each vertex."""
        gl, key = self.gl, (draw.shaders["vertex"], *outputs)
        if key not in self.programs:
            self.programs[key] = self.link(key[0], outputs)
        program, widths = self.programs[key]
        gl.glUseProgram(program)
        for name, values in draw.uniforms.items():
            location = gl.glGetUniformLocation(program, name.encode())
            gl[f"glUniform{values.shape[1]}fv"](location, len(values), address(values))
        locations = [gl.glGetAttribLocation(program, name.encode()) for name in draw.attributes]
        for location, values in zip(locations, draw.attributes.values()):
            if location >= 0:
                gl.glVertexAttribPointer(location, values.shape[1], FLOAT, 0, 0, address(values))
                gl.glEnableVertexAttribArray(location)

        results = np.empty((draw.vertices, sum(widths)), np.float32)
        size = c_ssize_t(results.nbytes)
        gl.glBufferData(FEEDBACK_BUFFER, size, None, STREAM_READ)
        gl.glBeginTransformFeedback(POINTS)
        gl.glDrawArrays(POINTS, 0, draw.vertices)
        gl.glEndTransformFeedback()
        mapped = gl.glMapBufferRange(FEEDBACK_BUFFER, c_ssize_t(0), size, MAP_READ)
        ctypes.memmove(address(results), mapped, results.nbytes)
        gl.glUnmapBuffer(FEEDBACK_BUFFER)
        for location in locations:
            if location >= 0:
                gl.glDisableVertexAttribArray(location)
        if error := gl.glGetError():
            raise RuntimeError(f"the vertex shader gave GL error {error:#x}")
        return dict(zip(outputs, np.hsplit(results.astype(np.float64), np.cumsum(widths)[:-1])))

    def fragments(self, draw: Draw, varyings: dict[int, list[str]]) -> Doubles:
        """For each fragment, gl_FragCoord and then the varyings as the compiler has packed them."""
        pieces = [name for names in varyings.values() for name in names]
        wholes = {re.sub(r"\..*", "", name) for name in pieces}
        sizes = ["gl_PointSize"] if draw.primitive == POINTS else []
        outputs = self.run(draw, ["gl_Position", *sizes, *sorted(wholes)])
        packed = {
            4 + place: np.hstack([swizzled(outputs, name) for name in names])
            for place, names in varyings.items()
        }
        end = max((place + values.shape[1] for place, values in packed.items()), default=4)
        corners = np.zeros((draw.vertices, end + -end % 4))
        x, y, width, height = draw.boxes["viewport"]
        clip = outputs["gl_Position"]
        corners[:, :2] = (clip[:, :2] / clip[:, 3:] + 1) / 2 * (width, height) + (x, y)
        for place, values in packed.items():
            corners[:, place: place + values.shape[1]] = values
        if draw.primitive == POINTS:
            return rasterise_points(corners, outputs["gl_PointSize"], draw.boxes["scissor"])
        if draw.primitive == TRIANGLES:
            return rasterise_triangles(corners, draw.boxes["scissor"])
        raise RuntimeError("only points and triangles are drawn")


def swizzled(outputs: dict[str, Doubles], name: str) -> Doubles:
    whole, _, lanes = name.partition(".")
    return outputs[whole][:, ["xyzw".index(lane) for lane in lanes]] if lanes else outputs[whole]


def rasterise_points(points: Doubles, sizes: Doubles, scissor: Box) -> Doubles:
    x, y, width, height = scissor
    first = np.ceil(points[:, :2] - sizes / 2 - 0.5) + 0.5
    covered = []
    for step in np.ndindex(*[int(np.ceil(sizes.max()))] * 2):
        centres = first + step
        inside = (centres > (x, y)) & (centres < (x + width, y + height))
        inside &= centres < points[:, :2] + sizes / 2
        covered.append(np.hstack([centres, points[:, 2:]])[inside.all(axis=1)])
    return np.vstack(covered)


def rasterise_triangles(corners: Doubles, scissor: Box) -> Doubles:
    """There is no perspective."""
    x, y, width, height = scissor
    rows, columns = np.indices((height, width)).reshape(2, -1) + 0.5
    centres = np.column_stack([columns + x, rows + y, np.ones_like(rows)])
    covered = []
    for triangle in corners.reshape(-1, 3, corners.shape[1]):
        weights = centres @ np.linalg.inv(np.column_stack([triangle[:, :2], np.ones(3)]))
        inside = (weights >= 0).all(axis=1)
        # Measured from one corner, a varying that is the same at all three stays exact.
        values = triangle[0] + weights[inside, 1:] @ (triangle[1:] - triangle[0])
        values[:, :2] = centres[inside, :2]
        covered.append(values)
    return np.vstack(covered)
