"""A node's memory cap and share of the processor, by control groups where they may be made."""

import os
import time
from pathlib import Path

from .plan import ClusterError, Unavailable

CGROUPS = Path("/sys/fs/cgroup")
CONTROLLERS = {"memory", "cpu"}
# Short, so that a slowed node is slow at any moment and does not run in fits.
PERIOD_US = 10_000
LEAST_QUOTA_US = 1_000


def handed_down(group: Path) -> set[str]:
    """The controllers of the version 2 groups that this user may make in that one, and enter."""
    if not os.access(group / "cgroup.procs", os.W_OK):
        return set()
    return CONTROLLERS & set((group / "cgroup.subtree_control").read_text().split())


def parent_groups(membership: str, root: Path = CGROUPS) -> dict[str, Path]:
    """Where to make a group for each controller, given the text of /proc/self/cgroup."""
    lines = (line.split(":", 2) for line in membership.splitlines())
    own = {name: path.lstrip("/") for _, names, path in lines for name in names.split(",")}
    if version_1 := {name: root / name / own[name] for name in CONTROLLERS & own.keys()}:
        return {name: group for name, group in version_1.items() if os.access(group, os.W_OK)}
    # In version 2 a process is in one group only, and a group that holds processes hands no
    # controller down. So nodes go under the nearest ancestor of those that offer most.
    ancestors = [root / ancestor for ancestor in Path(own.get("", "")).parents] or [root]
    best = max(ancestors, key=lambda group: len(handed_down(group)))
    return dict.fromkeys(handed_down(best), best)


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
        parents = parent_groups(Path("/proc/self/cgroup").read_text())
        self._groups = {controller: parent / name for controller, parent in parents.items()}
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
