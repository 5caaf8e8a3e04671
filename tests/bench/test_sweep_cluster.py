"""A sweep over a host file, on the virtual cluster."""

import json

import pytest
from program import PROGRAM

from deploy.vcluster import Cluster, Unavailable

pytestmark = pytest.mark.cluster

SWEEP = 'app = "stars"\noptions = "--method adaptive"\nsize = 1500\nrepeats = 1\npeers = false\n'


def test_a_sweep_spreads_over_the_nodes_of_a_host_file(tmp_path):
    try:
        cluster = Cluster(2, program=PROGRAM[-1], folder=tmp_path, cores=1)
    except Unavailable as reason:
        pytest.skip(f"no virtual cluster here: {reason}")
    (tmp_path / "s.toml").write_text(SWEEP + "threads = [1, 2]\nwarmup = 0")
    (tmp_path / "wide.toml").write_text(SWEEP + "ranks = 4")
    (tmp_path / "hosts").write_text("\n".join(cluster.nodes))
    options = ("--hosts", "hosts", "--out", "out")
    with cluster:
        cluster.output(PROGRAM[-1], "bench", "s.toml", *options, on="pc")
        assert cluster.traffic("node2").received > 500_000
        refused = cluster.run(PROGRAM[-1], "bench", "wide.toml", *options, on="pc")
    assert refused.returncode == 2 and "4 ranks need 4 nodes, and hosts gives 3" in refused.stderr

    results = json.loads((tmp_path / "out/results.json").read_text())
    assert [node["host"] for node in results["machine"]["nodes"][1:]] == cluster.nodes
    points = results["points"]
    assert [(p["ranks"], p["nodes"], p["status"]) for p in points] == [
        (count, count, "ok") for count in (1, 2, 3)
    ] * 2
    assert [p["labels"] for p in points if p["ranks"] == 3] == [[], ["oversubscribed"]]
