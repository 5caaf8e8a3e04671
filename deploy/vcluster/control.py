"""Acts on the virtual cluster that this machine is part of.

A LINK is a node's name, or a stack's for the cable from its switch to that of stack1.
"""

# This file is also the command `vcluster` on every machine, so it stands alone.

import argparse
import json
import os
import socket
import sys
from typing import Any

SHARED = "/run/vcluster"
ACTIONS = {
    "cut": ("Pull the cable", ["link"]),
    "mend": ("Plug the cable in again", ["link"]),
    "rate": ("Set the link's rate each way, in Mbit/s", ["link", "mbit"]),
    "traffic": ("Print the bytes sent and received over the link", ["link"]),
    "freeze": ("Stop all the node's processes; its kernel still answers", ["node"]),
    "thaw": ("Let them go on", ["node"]),
    "kill": ("Cut the node's power", ["node"]),
    "boot": ("Start a killed node again, with its files", ["node"]),
    "slow": ("Let the node use only a share of its cores' time, 0.01 to 1", ["node", "share"]),
}


def address_in(folder: int) -> str:
    """A socket's address is limited to 108 bytes, which the folder's own path may pass."""
    return f"/proc/self/fd/{folder}/control"


def ask(shared: str, *request: str | float) -> dict[str, Any]:
    """The keeper's answer, which holds either a `result` or an `error`."""
    folder = os.open(shared, os.O_PATH)
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(address_in(folder))
            connection.sendall(json.dumps(request).encode() + b"\n")
            with connection.makefile() as answer:
                return dict(json.loads(answer.readline() or '{"error": "the cluster has ended"}'))
    finally:
        os.close(folder)


def main() -> int:
    parser = argparse.ArgumentParser(prog="vcluster", description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    for name, (purpose, operands) in ACTIONS.items():
        action = actions.add_parser(name, help=purpose, description=purpose)
        action.add_argument(operands[0], metavar=operands[0].upper())
        for number in operands[1:]:
            action.add_argument(number, metavar=number.upper(), type=float)
    answer = ask(SHARED, *vars(parser.parse_args()).values())
    if "error" in answer:
        print(f"vcluster: error: {answer['error']}", file=sys.stderr)
        return 2
    if answer["result"]:
        print(*answer["result"])
    return 0


if __name__ == "__main__":
    sys.exit(main())
