import pytest
from program import SHARED, Starling


@pytest.fixture
def starling(tmp_path):
    return Starling(tmp_path)


@pytest.fixture
def shared():
    """The folder of outside data, which the project does not ship."""
    if not SHARED.is_dir():
        pytest.skip("the outside data is absent; set STARLING_SHARED to its folder")
    return SHARED
