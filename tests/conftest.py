import inspect
import re
import signal

import pytest
from program import IS_MPICH, SHARED, Starling


def pytest_configure():
    # A shell's & and nohup make a process ignore these, and the jobs under test would inherit that.
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        ranks = getattr(item, "callspec", None) and item.callspec.params.get("ranks")
        if ranks != 1 and re.search(r"\branks\b|\blaunch\b", inspect.getsource(item.function)):
            item.add_marker("ranks")
        if IS_MPICH and item.get_closest_marker("open_mpi"):
            item.add_marker(pytest.mark.skip("is about Open MPI's own behaviour"))


@pytest.fixture
def starling(tmp_path):
    return Starling(tmp_path)


@pytest.fixture
def shared():
    """The folder of outside data, which the project does not ship."""
    if not SHARED.is_dir():
        pytest.skip("the outside data is absent; set STARLING_SHARED to its folder")
    return SHARED
