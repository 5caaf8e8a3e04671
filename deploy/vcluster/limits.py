"""A node's memory cap and share of the processor, by control groups where they may be made."""

import os
import time
from contextlib import suppress
from pathlib import Path

from .plan import ClusterError, Unavailable

CGROUPS = Path("/sys/fs/cgroup")
# Short, so that a slowed node is slow at any moment and does not run in fits.
PERIOD_US = 10_000
LEAST_QUOTA_US = 1_000


def parent_group(controller: str) -> Path | None:
    """Where this user may make a group that has the controller."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = {name: path for _, names, path in (line.split(":", 2) for line in lines)
           for name in names.split(",")}
    if controller in own:
        group = CGROUPS / controller / own[controller].lstrip("/")
        return group if os.access(group, os.W_OK) else None
    # In version 2 a group that holds processes hands no controller down, so nodes go beside it.
    group = CGROUPS / Path(own.get("", "/")).parent.relative_to("/")
    with suppress(OSError):
        handed_down = (group / "cgroup.subtree_control").read_text().split()
        if controller in handed_down and os.access(group / "cgroup.procs", os.W_OK):
            return group
    return None


def remove_group(group: Path) -> None:
    """A killed process stays in its group for a moment."""
    deadline = time.monotonic() + 10
    while group.exists() and time.monotonic() < deadline:
        try:
            group.rmdir()
        except OSError:
            time.sleep(0.01)


class Limits:
    def __init__(self, name: str, memory_mb: int, cores: list[int], ledger: Path) -> None:
        """Each group is entered in the ledger before it is made, for whoever clears up."""
        self._bytes = memory_mb << 20
        self._cores = cores
        self._groups = {
            controller: parent / name
            for controller in ("memory", "cpu")
            if (parent := parent_group(controller))
        }
        for group in set(self._groups.values()):
            with ledger.open("a") as entries:
                print(group, file=entries)
            group.mkdir()
        self._set("memory", {
            "memory.max": self._bytes,
            "memory.swap.max": 0,
            "memory.limit_in_bytes": self._bytes,
            "memory.memsw.limit_in_bytes": self._bytes,
        })

    def _set(self, controller: str, values: dict[str, int | str]) -> None:
        """A group has the files of one version only."""
        for name, value in values.items():
            if controller in self._groups and (self._groups[controller] / name).exists():
                (self._groups[controller] / name).write_text(str(value))

    @property
    def memory_cap(self) -> str:
        """Whether the cap holds for the node as a whole or for each process."""
        return "node" if "memory" in self._groups else "process"

    def prefix(self) -> list[str]:
        """Words that put the command after them under the limits."""
        words = ["taskset", "--cpu-list", ",".join(map(str, self._cores))]
        for group in set(self._groups.values()):
            words += ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(group / "cgroup.procs")]
        return words if "memory" in self._groups else [*words, "prlimit", f"--data={self._bytes}"]

    def slow(self, share: float) -> None:
        if not 0.01 <= share <= 1:
            raise ClusterError(f"a node's share of its speed is from 0.01 to 1, not {share:g}")
        if "cpu" not in self._groups:
            raise Unavailable("slowing a node takes a control group for the CPU; run as root")
        busy = share * len(self._cores)
        period = max(PERIOD_US, round(LEAST_QUOTA_US / busy))
        quota = round(busy * period)
        self._set("cpu", {
            "cpu.max": f"{quota if share < 1 else 'max'} {period}",
            "cpu.cfs_period_us": period,
            "cpu.cfs_quota_us": quota if share < 1 else -1,
        })
