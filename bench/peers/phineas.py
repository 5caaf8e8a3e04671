"""The PHINEAS cluster's star count: mpirun -n N python3 phineas.py IMAGE [BLOCK OFFSET]

The first rank reads the whole image as grey and sends each rank a slice of rows, with no halo. Each
counts the pixels that OpenCV's adaptive threshold marks, and the first prints the sum and the
seconds as JSON.
"""

import json
import sys

import cv2
import numpy as np
from mpi4py import MPI


def main(image: str, block: str = "59", offset: str = "0") -> None:
    world = MPI.COMM_WORLD
    world.Barrier()
    started = MPI.Wtime()
    slices = np.array_split(cv2.imread(image, 0), world.size) if world.rank == 0 else []
    shape = world.scatter([part.shape for part in slices])
    # The slices travel as buffers, which is faster than mpi4py's pickling.
    if world.rank == 0:
        mine = slices[0]
        for rank in range(1, world.size):
            world.Send(slices[rank], rank)
    else:
        mine = np.empty(shape, np.uint8)
        world.Recv(mine, 0)
    method = cv2.ADAPTIVE_THRESH_MEAN_C
    mask = cv2.adaptiveThreshold(mine, 255, method, cv2.THRESH_BINARY, int(block), float(offset))
    total = world.reduce(cv2.countNonZero(mask))
    if world.rank == 0:
        seconds, version = MPI.Wtime() - started, f"on OpenCV {cv2.__version__}"
        print(json.dumps({"answer": total, "seconds": seconds, "version": version}))


if __name__ == "__main__":
    main(*sys.argv[1:])
