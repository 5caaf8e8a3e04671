"""Steps the bodies of a CSV file with REBOUND, and prints its pair forces a second."""

import csv
import sys
import time

import rebound


def main(path: str, steps: int, softening: float) -> None:
    simulation = rebound.Simulation()
    simulation.integrator = "leapfrog"
    simulation.gravity = "basic"
    simulation.softening = softening
    simulation.dt = 0.01
    with open(path) as file:
        for row in csv.DictReader(file):
            body = {name: float(value) for name, value in row.items()}
            simulation.add(m=body.pop("mass"), **body)
    started = time.perf_counter()
    simulation.steps(steps)
    print(simulation.N * (simulation.N - 1) * steps / (time.perf_counter() - started))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
