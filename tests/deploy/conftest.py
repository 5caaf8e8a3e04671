from contextlib import ExitStack

import pytest

from deploy.vcluster import Cluster, Unavailable


def open_cluster(*arguments, **options):
    try:
        return Cluster(*arguments, **options)
    except Unavailable as reason:
        pytest.skip(f"no virtual cluster here: {reason}")


@pytest.fixture
def cluster(tmp_path):
    """Makes clusters whose head sees tmp_path, and closes them after the test."""
    with ExitStack() as opened:
        yield lambda *arguments, **options: opened.enter_context(
            open_cluster(*arguments, **{"folder": tmp_path, **options})
        )


@pytest.fixture(scope="module")
def lasting_cluster():
    """Makes clusters that last for all the tests of a file."""
    with ExitStack() as opened:
        yield lambda *arguments, **options: opened.enter_context(
            open_cluster(*arguments, **options)
        )
