import shutil

import pytest

from bench.lima.compiler import TOOLS, Compiler


@pytest.fixture(scope="session")
def compiler():
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        pytest.skip(f"the Mali's compiler needs {' and '.join(missing)}; ./run test installs them")
    with Compiler() as started:
        yield started
