"""Each diagnosis is provoked on a node, beside a sound one that must not get it."""

import json
import re
from pathlib import Path

import pytest
from program import PROGRAM


def examine(stack, status=0):
    result = stack.run("starling", "doctor", "--hosts", "/etc/starling/hosts", "--json")
    assert result.returncode == status, result.stdout + result.stderr
    return {node["host"]: node for node in json.loads(result.stdout)["nodes"]}


def problems(node):
    assert all(finding["fix"] for finding in node["findings"])
    return {finding["kind"]: finding["problem"] for finding in node["findings"]}


def test_this_machine_alone_is_examined(starling):
    report = starling.json("doctor")
    (node,) = report["nodes"]
    assert report["ok"] and report["command"] == "doctor" and node["starling"] == report["version"]
    total = int(Path("/proc/meminfo").read_text().split()[1]) * 1024
    assert 0 < node["memory_bytes"] < total


def test_a_bound_process_without_a_gpu_is_told_both_with_the_fix(starling):
    if len(list(Path("/sys/devices/system/cpu").glob("cpu[0-9]*"))) < 2:
        pytest.skip("this machine has one core")
    prefix = ["taskset", "-c", "0", "env", "STARLING_EGL_LIBRARY=absent.so"]
    text = starling.run("doctor", prefix=prefix).stdout
    assert re.search(r"warning: jobs are bound to 1 of its \d+ cores\n +fix: ", text)
    assert re.search(r"warning: no GPU .*\n +fix: ", text)


@pytest.mark.cluster
def test_nodes_that_cannot_take_a_job_are_told_apart(cluster):
    stack = cluster(6, program=PROGRAM[-1])

    def cover(node, path, command):
        script = f"p=$(realpath {path}); {command} >/other; chmod +x /other; mount --bind /other $p"
        stack.output("sh", "-ec", script, on=node)

    stack.cut("node2")
    cover("node3", "/usr/bin/starling", r"printf '#!/bin/sh\necho starling 0.0.7\n'")
    library = "$(ldd /usr/bin/starling | grep -oE '/[^ ]*libmpi(ch)?[.]so[^ ]*')"
    cover("node4", library, r"LC_ALL=C sed -E 's/(Open MPI v|MPICH Version:\s*)./\19/' $p")
    stack.output("rm", "/root/.ssh/authorized_keys", on="node5")
    nodes = examine(stack, status=1)
    assert [node["status"] == "error" for node in nodes.values()] == [0, 1, 1, 1, 1, 0]
    assert "does not answer" in problems(nodes["node2"])["unreachable"]
    assert "Starling 0.0.7" in problems(nodes["node3"])["starling_version"]
    assert re.search("has (Open MPI|MPICH) 9", problems(nodes["node4"])["mpi_version"])
    assert "SSH key" in problems(nodes["node5"])["unreachable"]


@pytest.mark.cluster
def test_what_slows_a_node_is_found_on_that_node(cluster):
    stack = cluster(3, program=PROGRAM[-1])
    stack.rate("node2", 40)
    stack.output("sh", "-ec", """
        echo 'ulimit -d 280000' >~/.bashrc
        mount -t tmpfs none /sys/class/thermal 2>/dev/null || mount -t tmpfs none /sys/class
        mkdir -p /sys/class/thermal/thermal_zone0; echo 91000 >/sys/class/thermal/thermal_zone0/temp
        cd /sys/devices/system; mount -t tmpfs none cpu/cpu0; mkdir cpu/cpu0/cpufreq
        echo 1368000 >cpu/cpu0/cpufreq/cpuinfo_max_freq
        echo 648000 >cpu/cpu0/cpufreq/scaling_max_freq
        mkdir -p ~/.openmpi; echo 'btl_tcp_if_include = wlan0' >~/.openmpi/mca-params.conf
    """, on="node2")
    nodes = examine(stack)
    sick, sound = problems(nodes["node2"]), problems(nodes["node3"])
    assert 20 < nodes["node2"]["bandwidth_mbit"] < 48 and "slow_link" in sick
    assert nodes["node3"]["bandwidth_mbit"] > 48 and nodes["node3"]["latency_us"] > 0
    assert "91 degrees" in sick["heat"] and "648 of 1368 MHz" in sick["clock"]
    assert re.fullmatch(r"only 2\d\d MB of memory is free", sick["memory"])
    assert not nodes["node2"]["mpi"].startswith("Open MPI") or "wlan0" in sick["interface"]
    assert not {"memory", "interface"} & set(sound)
