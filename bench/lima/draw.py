"""One call of glDrawArrays, with all that its result depends on."""

from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Floats = NDArray[np.float32]
Box = tuple[int, ...]  # x, y, width, height

POINTS, TRIANGLES = 0, 4
# The floats in each type of uniform or varying, by its number in GL.
WIDTHS = {0x1406: 1, 0x8B50: 2, 0x8B51: 3, 0x8B52: 4}


@dataclass
class Draw:
    shaders: dict[str, str] = field(default_factory=dict)  # "vertex" and "fragment"
    uniforms: dict[str, Floats] = field(default_factory=dict)  # a row for each element
    attributes: dict[str, Floats] = field(default_factory=dict)  # a row for each vertex
    textures: dict[str, Pixels] = field(default_factory=dict)
    boxes: dict[str, Box] = field(default_factory=dict)  # "viewport" and "scissor"
    primitive: int = TRIANGLES
    vertices: int = 0
    target: Pixels = field(default_factory=lambda: np.zeros(0, np.uint8))  # inside the scissor


def read_draw(stream: BinaryIO) -> Draw | None:
    """Reads the records of egl_relay.c. Gives None when the program has ended."""
    draw = Draw()
    while line := stream.readline():
        kind, name, *numbers = line.decode().split()
        a, b, size = map(int, numbers)
        data = stream.read(size)
        if kind == "shader":
            draw.shaders[name] = data.decode()
        elif kind == "uniform":
            values = np.frombuffer(data, np.float32).reshape(a, 16)
            draw.uniforms[name] = values[:, : WIDTHS[b]].copy()
        elif kind == "attribute":
            values = np.frombuffer(data + bytes(b - 4 * a), np.float32)
            draw.attributes[name] = values.reshape(-1, b // 4)[:, :a].copy()
        elif kind == "texture":
            draw.textures[name] = np.frombuffer(data, np.uint8).reshape(a, b, 4)
        elif kind == "box":
            draw.boxes[name] = tuple(np.frombuffer(data, np.int32).tolist())
        else:
            draw.primitive, draw.vertices = a, b
            columns, rows = draw.boxes["scissor"][2:]
            draw.target = np.frombuffer(data, np.uint8).reshape(rows, columns, 4).copy()
            return draw
    return None
