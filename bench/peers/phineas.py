"""The PHINEAS cluster's star count: mpirun -n N python3 phineas.py IMAGE

The first rank reads the whole image as grey and sends each rank a slice of rows, with no halo. Each
counts the pixels that OpenCV's adaptive threshold marks, and the first prints the sum.
"""

import sys

import cv2
import numpy as np
from mpi4py import MPI

BLOCK = 59
OFFSET = 0


def main() -> None:
    world = MPI.COMM_WORLD
    slices = np.array_split(cv2.imread(sys.argv[1], 0), world.size) if world.rank == 0 else []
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
    mask = cv2.adaptiveThreshold(mine, 255, method, cv2.THRESH_BINARY, BLOCK, OFFSET)
    total = world.reduce(cv2.countNonZero(mask))
    if world.rank == 0:
        print(total)


if __name__ == "__main__":
    main()
