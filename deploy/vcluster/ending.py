"""How a keeper learns that its time is up: by SIGTERM, or by the end of its standard input."""

import os
import select
import signal
import socket
import threading
from collections.abc import Iterator


def ignore() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _interrupt(*_: object) -> None:
    ignore()
    raise SystemExit


def _follow_owner() -> None:
    while os.read(0, 1):
        pass
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def watch() -> int:
    """Has the end raise SystemExit, and returns a descriptor that is readable from then on.

    The exception alone is not enough: Python drops one that is raised in a finalizer.
    """
    ended, bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(bell)
    signal.signal(signal.SIGTERM, _interrupt)
    threading.Thread(target=_follow_owner, daemon=True).start()
    return ended


def connections(listener: socket.socket, ended: int) -> Iterator[socket.socket]:
    while ended not in select.select([listener, ended], [], [])[0]:
        yield listener.accept()[0]
