"""A cluster of virtual nodes on this machine. docs/reference/virtual-cluster.md is the manual.

Tests and benchmarks use `Cluster`, whose methods have the names of the faults there. In
tests/deploy/, the fixture `cluster` makes one, or skips the test if that is not allowed.

    with Cluster(3, program="build/starling", folder="results", memory_mb=512) as cluster:
        job = cluster.start("starling", "launch", "--", "nbody", "--plummer", 4000, "--steps", 500)
        cluster.cut("node3")
        print(job.communicate()[0], cluster.traffic("node1").sent)
"""

from .cluster import Cluster, Process, Traffic
from .plan import PC, ClusterError, Unavailable

__all__ = ["PC", "Cluster", "ClusterError", "Process", "Traffic", "Unavailable"]
