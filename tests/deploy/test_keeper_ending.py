"""A keeper ends with its owner, wherever in its work the news finds it."""

import subprocess
import sys

from deploy.vcluster.cluster import ROOT

INTERRUPTED_IN_A_FINALIZER = """
import socket, time
from deploy.vcluster import ending

class Slow:
    def __del__(self):
        print("finalizing", flush=True)
        time.sleep(60)

ended = ending.watch()
Slow()
print("served", len(list(ending.connections(socket.create_server(("127.0.0.1", 0)), ended))))
"""


def test_it_ends_although_python_drops_the_exception():
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTED_IN_A_FINALIZER], cwd=ROOT, text=True,
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
    ) as keeper:
        try:
            assert keeper.stdout.readline() == "finalizing\n"
            output, errors = keeper.communicate(timeout=90)
        finally:
            keeper.kill()
    assert "Exception ignored" in errors and output == "served 0\n"
