"""`launch` on this machine alone, where it needs no sshd."""

import json
import os
import re
import shutil
import signal
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
from example_apps import example, path_of
from program import ENVIRONMENT, HANG_SECONDS, ROOT, Starling
from rehearsal import command, wait_until
from terminal import shown_by

NBODY = ["nbody", "--plummer", 2000, "--steps", 300, "--threads", 1, "--out", "out.csv"]
LAUNCH = ["launch", "--hosts", "hosts"]


@pytest.fixture(autouse=True)
def hosts(tmp_path):
    (tmp_path / "hosts").write_text("localhost slots=2\n")


class Launched:
    """A launch under way. A variable marks every process that descends from it."""

    def __init__(self, starling, *words):
        self.folder, token = starling.folder, uuid.uuid4().hex
        self.mark = f"STARLING_TEST={token}".encode()
        self.process = subprocess.Popen(
            starling.command(*LAUNCH, *words), cwd=self.folder, text=True, start_new_session=True,
            env={**ENVIRONMENT, "STARLING_TEST": token},
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
        )

    def processes(self, name=None):
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                is_ours = self.mark in (entry / "environ").read_bytes().split(b"\0")
                if is_ours and name in (None, (entry / "comm").read_text().strip()):
                    found.append(int(entry.name))
        return sorted(set(found) - {self.process.pid})

    def saved(self):
        wait_until(lambda: self.process.poll() is not None
                   or list(self.folder.glob(".starling-job-*/checkpoint")))
        return self

    def finish(self):
        output, errors = self.process.communicate(timeout=HANG_SECONDS)
        wait_until(lambda: not self.processes())
        return self.process.returncode, output, errors


def files_in(folder):
    return sorted(path.name for path in folder.iterdir())


def shell(starling, script, *options):
    return starling.run(*LAUNCH, *options, "--", "sh", "-c", script)


RANK = "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}"


@pytest.mark.parametrize("prefix", [[], ["starling"]])
def test_a_job_gives_its_own_report_and_leaves_only_its_output(starling, prefix):
    job = ["nbody", "--plummer", 50, "--out", "out.csv"]
    report = starling.json(*LAUNCH, "--", *prefix, *job)
    assert (report["command"], report["ranks"]) == ("nbody", 2)
    assert files_in(starling.folder) == ["hosts", "out.csv"]
    assert report["checksum"] == starling.json(*job)["checksum"]


def test_a_terminal_shows_each_node_live_and_is_left_with_the_result(starling):
    job = starling.command(*LAUNCH, "--", *command("crawl", "--steps", 200))
    shown = shown_by(job, 60, starling.folder)
    assert re.search(r"\n\w+ \[#+ *\] +\d+% 0:0\d left", shown)
    assert re.search(r"\n  localhost +.* compute", shown)
    assert max(map(len, re.split(r"[\r\n]|\033\[\w+", shown[shown.index("%"):]))) < 60
    assert "steps: 200" in shown and shown.endswith("\033[J")


def test_a_users_app_resumes_after_a_rank_is_killed(starling):
    words = ["--size", 300, "--steps", 20_000, "--threads", 1]
    job = Launched(starling, "--", path_of("heat"), *words, "--checkpoint-every", 0.05, "--json")
    os.kill(job.saved().processes("heat")[-1], signal.SIGKILL)
    status, output, errors = job.finish()
    assert status == 0 and "resuming on 1 node" in errors
    report = json.loads(output)
    assert report["resumed_from"] > 0 and report["heat"] == example("heat", *words)["heat"]
    assert files_in(starling.folder) == ["hosts"]


def test_ranks_are_given_exactly_or_refused(starling):
    job = ["--", "matmul", "--size", 8]
    assert starling.json(*LAUNCH, "--ranks", 1, *job)["ranks"] == 1
    assert starling.json(*LAUNCH, "--ranks-per-node", 3, *job)["ranks"] == 3
    assert "room for 2 and not 3" in starling.error(*LAUNCH, "--ranks", 3, *job, status=1)


def test_arguments_arrive_as_text(starling):
    words = ["a b", "$(touch x)", "`y`", ":", "--mca", "'", '"', "\\", "", "*", "two\nlines", "é"]
    result = starling.run(*LAUNCH, "--ranks", 1, "--", "printf", "<%s>", *words)
    assert result.stdout == "".join(f"<{word}>" for word in words)
    assert files_in(starling.folder) == ["hosts"]


def test_bad_input_gets_one_message_and_no_second_try(starling):
    result = starling.run(*LAUNCH, "--", "stars", "absent.tif")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == starling.run("stars", "absent.tif").stderr
    assert files_in(starling.folder) == ["hosts"]


@pytest.mark.arm
@pytest.mark.parametrize("words, cause", [
    (["launch", "--hosts", "absent", "--", "stars"], "cannot read absent"),
    (LAUNCH, "COMMAND is missing"),
    ([*LAUNCH, "--", "strs"], "'strs' is neither a command"),
    ([*LAUNCH, "--", "./hosts"], "not an executable"),
    ([*LAUNCH, "--", "mpirun", "starling"], "leave it out"),
    ([*LAUNCH, "--group", "stack1", "--", "stars"], "only an inventory has groups"),
])
def test_bad_usage_is_refused(starling, words, cause):
    assert cause in starling.error(*words)


def test_a_group_of_slurms_nodes_is_refused(starling):
    slurm = ["env", "SLURM_JOB_NODELIST=localhost"]
    assert "no groups" in starling.error("launch", "--group", "a", "--", "stars", prefix=slurm)


def test_a_programs_own_status_passes_through_while_other_ranks_wait(starling):
    result = shell(starling, f"[ {RANK} = 0 ] && exec sleep 600; echo ran >>log; exit 7")
    assert (result.returncode, result.stderr) == (7, "")
    assert (starling.folder / "log").read_text() == "ran\n"


@pytest.mark.parametrize("name, options, runs", [("KILL", ["--restarts", 2], 3), ("ABRT", [], 2)])
def test_retries_are_bounded(starling, name, options, runs):
    result = shell(starling, f"ulimit -c 0; echo >>log; kill -{name} $$", "--ranks", 1, *options)
    assert result.returncode == 128 + getattr(signal, f"SIG{name}")
    assert "giving up" in result.stderr
    assert (starling.folder / "log").read_text() == "\n" * runs


def test_ranks_keep_the_users_folder_for_temporary_files(starling, tmp_path):
    words = [*LAUNCH, "--ranks", 1, "--", "sh", "-c", 'echo "${TMPDIR-unset}"']
    assert starling.run(*words, prefix=["env", "-u", "TMPDIR"]).stdout == "unset\n"
    assert starling.run(*words, prefix=["env", f"TMPDIR={tmp_path}"]).stdout == f"{tmp_path}\n"


def test_json_from_a_failed_run_is_dropped(starling):
    script = "echo {}; [ -e again ] || { touch again; kill -KILL $$; }"
    result = shell(starling, script, "--ranks", 1, "--json")
    assert (result.returncode, result.stdout) == (0, "{}\n")


def test_what_a_rank_leaves_running_is_ended(starling):
    job = Launched(starling, "--", "sh", "-c", "setsid sleep 600 >/dev/null 2>&1 &")
    assert job.finish()[0] == 0


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return Starling(tmp_path_factory.mktemp("undisturbed")).json(*NBODY)["checksum"]


@pytest.mark.parametrize("name, number", [
    ("starling", signal.SIGKILL), ("starling", signal.SIGSTOP),
    ("starling-keeper", signal.SIGKILL), ("starling-warden", signal.SIGKILL),
])
def test_a_job_resumes_after_one_of_its_processes_is_lost(starling, undisturbed, name, number):
    job = Launched(starling, "--patience", 2, "--", *NBODY, "--checkpoint-every", 0.01, "--json")
    os.kill(job.saved().processes(name)[-1], number)
    status, output, errors = job.finish()
    assert status == 0 and "resuming on 1 node" in errors, errors
    report = json.loads(output)
    assert "resumed_from" in report and report["checksum"] == undisturbed
    assert files_in(starling.folder) == ["hosts", "out.csv"]


def test_the_same_command_resumes_after_launch_is_killed(starling, undisturbed):
    words = ["--", *NBODY, "--checkpoint-every", 0.01]
    job = Launched(starling, *words).saved()
    os.killpg(job.process.pid, signal.SIGKILL)
    job.finish()
    report = starling.json(*LAUNCH, *words)
    assert "resumed_from" in report and report["checksum"] == undisturbed
    assert files_in(starling.folder) == ["hosts", "out.csv"]


def test_ctrl_c_saves_and_a_twin_of_a_running_job_is_refused(starling):
    words = ["--", "nbody", "--plummer", 100, "--steps", 10**9, "--checkpoint-every", 0.5]
    job = Launched(starling, "--ranks", 1, *words).saved()
    assert "already running" in starling.run(*LAUNCH, *words).stderr
    os.killpg(job.process.pid, signal.SIGINT)
    status, output, errors = job.finish()
    assert (status, output) == (1, "") and "interrupted" in errors and "resuming" not in errors
    assert list(starling.folder.glob(".starling-job-*/checkpoint"))


def test_a_program_is_started_by_the_mpi_that_it_was_built_with(starling):
    compilers = list(filter(shutil.which, ["mpicc.openmpi", "mpicc.mpich"]))
    for compiler in compilers:
        source = ROOT / "tests/deploy/launch_sum.c"
        subprocess.run([compiler, source, "-o", starling.folder / "sum"], check=True)
        result = starling.run(*LAUNCH, "--", "./sum")
        assert (result.returncode, result.stdout) == (0, "2 ranks, sum 3\n"), result.stderr
        result = starling.run(*LAUNCH, "--", "./sum", "abort")
        assert result.returncode == 5 and "starting again" not in result.stderr
    assert compilers


def test_an_inventory_gives_ssh_what_it_gives_ansible(starling, tmp_path):
    """A stand-in for ssh notes its arguments, and connects to nothing."""
    if not shutil.which("ansible-inventory"):
        pytest.skip("Ansible is not installed")
    (tmp_path / "hosts").write_text(
        "lone:2200\n[stack1]\nn[08:11]\n[stack2]\nn10 ansible_host=192.0.2.1\nr[a:e:2]:2203\n"
        "[boards:children]\nstack1\nstack2\n[all:vars]\nansible_user=any\nansible_port=2201\n"
        "[boards:vars]\nansible_user=pi\n[stack2:vars]\nansible_user=second\n"
        "[stack1:vars]\nansible_user=first\nansible_port=2202\n"
    )
    (tmp_path / "ssh").write_text(f'#!/bin/sh\necho "$@" >>{tmp_path}/calls\nexit 255\n')
    (tmp_path / "ssh").chmod(0o755)
    environment = {**ENVIRONMENT, "PATH": f"{tmp_path}:{os.environ['PATH']}", "LC_ALL": "C.UTF-8"}

    def output(command):
        return subprocess.run(command, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL,
                              capture_output=True, check=True).stdout

    expected = json.loads(output(["ansible-inventory", "-i", "hosts", "--list"]))["_meta"]
    roll = json.loads(output(starling.command(*LAUNCH, "--list", "--json")))
    assert {node["host"] for node in roll["absent"]} == set(expected["hostvars"])
    for name, host in expected["hostvars"].items():
        address = host.get("ansible_host", name)
        login = f"-l {host['ansible_user']} -p {host['ansible_port']} -- {address} "
        assert login in (tmp_path / "calls").read_text()
