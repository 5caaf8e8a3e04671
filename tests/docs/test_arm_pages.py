"""The manual's commands that need the armhf build."""

import pytest
from pages import blocks_run_by, type_in
from program import ROOT

from bench.cycles import model

pytestmark = pytest.mark.arm_package


@pytest.mark.parametrize("text", blocks_run_by(__file__), ids=lambda text: text.split()[-1])
def test_the_commands_succeed(text, tmp_path):
    if not (ROOT / "build-armhf/examples/heat/heat").exists():
        pytest.skip("there is no armhf build; ./run test-arm makes it")
    if "./run" in text and not model.is_available():
        pytest.skip("the cycle counter needs a qemu-arm that takes plugins")
    for name in ("run", "build-armhf"):
        (tmp_path / name).symlink_to(ROOT / name)
    type_in(tmp_path, text)
