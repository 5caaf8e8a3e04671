"""A running cluster's folder, and the removal of all that an ended one has left."""

import fcntl
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .limits import remove_group
from .plan import ClusterError, cache_folder

LEDGER = "groups"


@contextmanager
def locked(folder: Path, how: int = fcntl.LOCK_EX) -> Iterator[None]:
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, how)
        yield
    finally:
        os.close(handle)


def running_folder() -> Path:
    # The nodes' systems hold set-user-ID programs, which are not for this machine's other users.
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    (cache_folder() / "running").mkdir(exist_ok=True)
    return cache_folder() / "running"


def remove(folder: Path) -> None:
    if (folder / LEDGER).exists():
        for group in (folder / LEDGER).read_text().splitlines():
            remove_group(Path(group))
    for mount in [*folder.glob("networks/*"), *folder.glob("scratch/formats")]:
        subprocess.run(["umount", "--lazy", mount], stderr=subprocess.DEVNULL)
    subprocess.run(["rm", "-rf", "--one-file-system", folder])


def sweep() -> None:
    """Clears up after keepers that were killed themselves. A living one has its folder locked."""
    with locked(running_folder()):
        for folder in running_folder().iterdir():
            try:
                with locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    remove(folder)
            except (BlockingIOError, FileNotFoundError):
                continue


@contextmanager
def cluster_folder() -> Iterator[Path]:
    with locked(running_folder()):
        folder = Path(tempfile.mkdtemp(prefix="starling-", dir=running_folder()))
        handle = os.open(folder, os.O_RDONLY)
        fcntl.flock(handle, fcntl.LOCK_EX)
    try:
        yield folder
    finally:
        remove(folder)
        os.close(handle)


def clear_cache() -> None:
    with locked(running_folder()):
        if any(running_folder().iterdir()):
            raise ClusterError("a cluster is running, and uses the cache")
        remove(cache_folder())
