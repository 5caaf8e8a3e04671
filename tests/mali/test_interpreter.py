"""The compiler and the 16-bit interpreter, held to NumPy on shaders made for the purpose."""

import numpy as np
import pytest

from bench.lima.compiler import Rejected, partner_of
from bench.lima.draw import POINTS, Draw
from bench.lima.mali import Mali

SIDE = 32
COVER = """
attribute vec2 corner;
varying vec2 at;
void main() {
  at = corner * 0.5 + 0.5;
  gl_Position = vec4(corner, 0.0, 1.0);
}"""
HEAD = """
precision highp float;
varying vec2 at;
uniform sampler2D first, second;
uniform vec4 given[3];
vec4 bytes(sampler2D from, vec2 where) { return floor(texture2D(from, where) * 255.0 + 0.5); }
"""


def random_bytes(seed):
    return np.random.default_rng(seed).integers(0, 256, (SIDE, SIDE, 4), np.uint8)


A, B = random_bytes(1), random_bytes(2)


def drawn(mali, body, given=((0, 0, 0, 0),) * 3):
    """What a shader leaves in `result`, a vec4 of whole numbers up to 255."""
    main = f"""void main() {{
      vec4 a = bytes(first, at), b = bytes(second, at), result = vec4(0.0);
      {body}
      gl_FragColor = result / 255.0;
    }}"""
    draw = Draw(
        shaders={"vertex": COVER, "fragment": HEAD + main},
        uniforms={"given": np.float32(given)},
        attributes={"corner": np.float32([[-1, -1], [3, -1], [-1, 3]])},
        textures={"first": A, "second": B},
        boxes={"viewport": (0, 0, SIDE, SIDE), "scissor": (0, 0, SIDE, SIDE)},
        vertices=3,
        target=np.full((SIDE, SIDE, 4), 7, np.uint8),
    )
    mali.draw(draw)
    return draw.target


def to_half(exact, toward_zero):
    nearest = exact.astype(np.float16)
    overshot = toward_zero & (abs(nearest.astype(float)) > abs(exact))
    return np.where(overshot, np.nextafter(nearest, np.float16(0)), nearest).astype(float)


@pytest.fixture(params=[False, True], ids=["nearest", "toward-zero"])
def mali(request, compiler):
    return Mali(compiler, toward_zero=request.param)


def test_products_and_sums_are_rounded_to_16_bits_even_when_declared_highp(mali):
    body = "vec4 sum = a * b + given[1]; result = sum - 256.0 * floor(sum / 256.0);"
    product = to_half(A.astype(float) * B, mali.toward_zero)
    expected = to_half(product + (1, 3, 5, 7), mali.toward_zero) % 256
    assert (expected != (A.astype(int) * B + (1, 3, 5, 7)) % 256).mean() > 0.5
    assert (drawn(mali, body, [[0] * 4, [1, 3, 5, 7], [0] * 4]) == expected).all()


def test_subnormals_vanish_and_large_numbers_overflow(mali):
    body = """vec4 made = given[0] * given[1];
      result = vec4(made.x > 0.0, made.y > 0.0, made.z > 65000.0, made.w > given[2].x);"""
    given = [[2**-7, 2**-7, 255, 256], [2**-7, 2**-8, 256, 256], [65504, 0, 0, 0]]
    assert drawn(mali, body, given)[0, 0].tolist() == [1, 0, 1, not mali.toward_zero]


def test_each_fragment_takes_its_own_branches_and_is_counted(mali):
    body = """for (float i = 0.0; i < a.x; ++i) result.xy += i < b.x ? vec2(1, 0) : vec2(0, 1);
      if (a.y > 200.0) discard;"""
    a, b = A[..., 0].astype(int), B[..., 0].astype(int)
    expected = np.dstack([np.minimum(a, b), np.maximum(a - b, 0), 0 * a, 0 * a])
    expected[A[..., 1] > 200] = 7
    assert (drawn(mali, body) == expected).all()
    (use,) = mali.uses.values()
    assert 2 * a.sum() < use.executed < use.compiled.fragment_instructions * (a + 1).sum()


def test_straight_code_executes_each_instruction_once(mali):
    assert (drawn(mali, "result = min(a, b.wzyx);") == np.minimum(A, B[..., ::-1])).all()
    (use,) = mali.uses.values()
    assert use.executed == SIDE * SIDE * use.compiled.fragment_instructions


def test_values_that_do_not_fit_the_registers_come_back_from_memory(mali):
    kinds = ["vec4", "vec3", "vec2", "float"] * 5
    body = "".join(
        f"{kind} v{k} = {kind}(bytes(first, at + vec2({k}.0 / {SIDE}.0, 0.0)));"
        for k, kind in enumerate(kinds)
    )
    ends = {"vec4": ".xw", "vec3": ".xz", "vec2": "", "float": ""}
    turns = "".join(f"v{k} = 255.0 - v{k};" for k in range(len(kinds)))
    body += f"for (float i = 0.0; i < given[0].x; ++i) {{ {turns} }}"
    body += "".join(f"result.xy = abs(result.xy - v{k}{ends[t]});" for k, t in enumerate(kinds))
    expected = np.zeros((SIDE, SIDE, 4), int)
    for k in range(len(kinds)):
        shifted = 255 - A[:, np.minimum(np.arange(SIDE) + k, SIDE - 1)]
        expected[..., :2] = abs(expected[..., :2] - shifted[..., [0, 3 - k % 4]])
    assert (drawn(mali, body, [[3] * 4] * 3) == expected).all()
    assert next(iter(mali.uses.values())).compiled.spills > 0


def test_special_functions_and_the_fragments_position(mali):
    body = """result = floor(vec4(gl_FragCoord.xy, sqrt(a.x), exp2(floor(b.x / 32.0))));"""
    rows, columns = np.indices((SIDE, SIDE))
    root = np.floor(np.sqrt(A[..., 0].astype(float)))
    assert (drawn(mali, body) == np.dstack([columns, rows, root, 2 ** (B[..., 0] // 32)])).all()


def test_points_carry_packed_varyings_to_their_pixels(mali):
    varyings = "varying float one; varying vec2 two[2]; invariant varying vec3 three;"
    vertex = f"""attribute vec2 place; attribute vec4 value; {varyings}
      void main() {{
        one = value.x; two[0] = value.yz; two[1] = value.wx * 2.0; three = value.zyx * 3.0;
        gl_PointSize = 1.0;
        gl_Position = vec4(place, 0.0, 1.0);
      }}"""
    fragment = f"""precision mediump float; {varyings}
      void main() {{
        gl_FragColor = vec4(one + three.z, two[0] + three.xy, two[1].x + two[1].y) / 255.0;
      }}"""
    draw = Draw(
        shaders={"vertex": vertex, "fragment": fragment},
        attributes={
            "place": np.float32([[0.5, 0], [-0.5, 0]]),
            "value": np.float32([[1, 2, 3, 4], [10, 20, 30, 40]]),
        },
        boxes={"viewport": (0, 0, 2, 1), "scissor": (0, 0, 2, 1)},
        primitive=POINTS,
        vertices=2,
        target=np.zeros((1, 2, 4), np.uint8),
    )
    mali.draw(draw)
    assert draw.target.tolist() == [[[40, 110, 90, 100], [4, 11, 9, 10]]]


def test_a_vertex_shader_past_512_instructions_is_rejected(compiler):
    def vertex(steps):
        chain = "".join(f"x = abs(x * x - {k}.5);" for k in range(steps))
        return f"attribute float a; void main() {{ float x = a; {chain} gl_Position = vec4(x); }}"

    assert 50 < compiler.compile(vertex(50), partner_of("", True)).vertex_instructions < 512
    with pytest.raises(Rejected, match="512"):
        compiler.compile(vertex(300), partner_of("", True))


def test_a_shader_that_is_not_glsl_es_100_is_rejected_in_the_compilers_words(compiler):
    with pytest.raises(Rejected, match="error: .*bit-wise"):
        compiler.compile(COVER, "uniform int k; void main() { gl_FragColor = vec4(k & 1); }")
