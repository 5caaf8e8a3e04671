"""A switch for each stack, and the cables: to each node, and from each later stack to the first."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .plan import PC, PC_ADDRESS, ClusterError, Plan, require_rate
from .system import call, join_network

# The bucket holds a millisecond of traffic, and at least one frame. The queue is a switch's.
BUCKET_SECONDS = 0.001
FRAME_BYTES = 1600
QUEUE_MS = 20


class Network:
    """The switches are in the PC's namespace. A cable is named after the node or stack that it
    leads to, and so is its port on the switch."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self._folder = folder
        self._far_ends: dict[str, tuple[str, str]] = {}
        folder.mkdir()
        for name in [PC, *plan.names]:
            self.namespace(name).touch()
            call("unshare", f"--net={self.namespace(name)}", "ip", "link", "set", "lo", "up")
        self._batch("ip", PC, *self._wiring(plan))
        for name in plan.names:
            address = f"address add {plan.address_of(name)}/24 dev eth0"
            self._batch("ip", name, address, "link set eth0 up")
        for link in self._far_ends:
            self.rate(link, plan.mbit)

    def _wiring(self, plan: Plan) -> list[str]:
        steps = []
        for stack, names in plan.members().items():
            switch = f"sw-{stack}"
            steps += [f"link add {switch} up type bridge"]
            if stack != "stack1":
                self._far_ends[stack] = PC, f"up-{stack}"
                steps += [
                    f"link add {stack} type veth peer name up-{stack}",
                    f"link set {stack} master sw-stack1 up",
                    f"link set up-{stack} master {switch} up",
                ]
            for name in names:
                self._far_ends[name] = name, "eth0"
                steps += [
                    f"link add {name} type veth peer name eth0 netns ./{name}",
                    f"link set {name} master {switch} up",
                ]
        # A bridge's own address would otherwise follow those of its ports.
        steps += ["link set sw-stack1 address 02:00:00:00:00:fe"]
        return [*steps, f"address add {PC_ADDRESS}/24 dev sw-stack1"]

    def _batch(self, tool: str, place: str, *lines: str) -> str:
        enter = ["nsenter", f"--net={self.namespace(place)}"]
        return call(*enter, tool, "-batch", "-", stdin="\n".join(lines) + "\n", cwd=self._folder)

    def _port(self, link: str) -> str:
        if link not in self._far_ends:
            raise ClusterError(f"there is no link '{link}'; there are {', '.join(self._far_ends)}")
        return link

    def namespace(self, name: str) -> Path:
        return self._folder / name

    def listen(self, port: int) -> socket.socket:
        """A socket on the PC's address, which this process may serve from the host's network."""

        def inside() -> socket.socket:
            join_network(self.namespace(PC))
            return socket.create_server((PC_ADDRESS, port))

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(inside).result()

    def plug(self, link: str, plugged: bool) -> None:
        self._batch("ip", PC, f"link set dev {self._port(link)} {'up' if plugged else 'down'}")

    def rate(self, link: str, mbit: float) -> None:
        require_rate(mbit)
        bucket = max(2 * FRAME_BYTES, round(mbit * 1e6 / 8 * BUCKET_SECONDS))
        shape = f"root tbf rate {round(mbit * 1e6)}bit burst {bucket} latency {QUEUE_MS}ms"
        for place, device in [(PC, self._port(link)), self._far_ends[link]]:
            self._batch("tc", place, f"qdisc replace dev {device} {shape}")

    def traffic(self, link: str) -> tuple[int, int]:
        """The bytes that the far end has sent and received."""
        enter = ["nsenter", f"--net={self.namespace(PC)}"]
        (port,) = json.loads(call(*enter, "ip", "-j", "-s", "link", "show", self._port(link)))
        return port["stats64"]["rx"]["bytes"], port["stats64"]["tx"]["bytes"]
