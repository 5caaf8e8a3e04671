"""numpy_product.py M K N single|double REPEATS prints the seconds of the fastest A @ B, as JSON."""

import json
import sys
import timeit

import numpy as np


def main(m: int, k: int, n: int, precision: str, repeats: int) -> None:
    random = np.random.default_rng(1)
    a, b, c = (random.uniform(-1, 1, shape).astype(precision) for shape in ((m, k), (k, n), (m, n)))
    seconds = min(timeit.repeat(lambda: np.matmul(a, b, out=c), number=1, repeat=repeats))
    print(json.dumps({"seconds": seconds, "version": np.__version__}))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4], int(sys.argv[5]))
