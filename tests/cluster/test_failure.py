"""An error on any rank, at any point, ends the job with one message and leaves nothing behind."""

import re
import signal
import subprocess

import pytest
from program import ENVIRONMENT, HANG_SECONDS
from rehearsal import command, rehearse, wait_until

ON_ANY_RANK = ["waiting", "busy", "reporting", "transferring", "overlap-compute"]
ON_ANY_RANK += ["overlap-communicate", "work", "last"]
CASES = [(scene, culprits) for scene in ON_ANY_RANK for culprits in ("0", "2", "12")]
CASES += [("pack", "0"), ("collect", "0"), ("waiting", "012")]


@pytest.mark.parametrize("scene, culprits", CASES)
def test_a_failure_is_one_line_with_nothing_from_mpirun(tmp_path, scene, culprits):
    result = rehearse(tmp_path, "fail", scene, "--culprits", culprits, ranks=3)
    assert re.fullmatch(f"rehearsal: error: rank [{culprits}] failed\n", result.stderr)
    assert (result.returncode, result.stdout) == (2, "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("ranks", [None, 1])
@pytest.mark.parametrize("scene", ["waiting", "pack", "work", "collect"])
def test_a_lone_rank_fails_in_the_same_way(tmp_path, scene, ranks):
    result = rehearse(tmp_path, "fail", scene, "--culprits", 0, ranks=ranks)
    assert (result.returncode, result.stderr) == (2, "rehearsal: error: rank 0 failed\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.arm
def test_a_worker_ends_a_job_whose_first_rank_is_busy(tmp_path):
    result = rehearse(tmp_path, "fail", "busy", "--culprits", 1, ranks=2)
    assert result.returncode == 2
    assert result.stderr.count("rehearsal: error: rank 1 failed\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("scene", ["waiting", "busy", "work"])
def test_ranks_with_different_faults_all_exit_with_the_status_of_the_one_reported(tmp_path, scene):
    # Each wrapper stays until all have written, because mpirun kills the rest when one leaves.
    record = '"$@"; echo $? >>statuses; until [ $(wc -l <statuses) = 5 ]; do sleep 0.02; done'
    arguments = ["fail", scene, "--culprits", 1234, "--fault", "mixed"]
    result = rehearse(tmp_path, *arguments, ranks=5, wrapper=["sh", "-c", record, "sh"])
    (reported,) = re.findall(r"error: rank (\d) failed", result.stderr)
    assert (tmp_path / "statuses").read_text().split() == ["2" if int(reported) % 2 else "1"] * 5


@pytest.mark.parametrize(
    "fault, cause",
    [("other", "failed"), ("memory", "ran out of memory"), ("number", "threw something")],
)
def test_what_is_not_the_users_fault_has_status_1(tmp_path, fault, cause):
    result = rehearse(tmp_path, "fail", "waiting", "--culprits", 1, "--fault", fault, ranks=2)
    assert result.returncode == 1
    assert re.fullmatch(f"rehearsal: error: rank 1 {cause}.*\n", result.stderr)


@pytest.mark.open_mpi
def test_mpirun_still_reports_a_rank_that_is_killed(tmp_path):
    arguments = ["fail", "waiting", "--culprits", 1, "--fault", "crash"]
    result = rehearse(tmp_path, *arguments, ranks=2)
    assert result.returncode != 0
    assert "signal 9" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_failure_keeps_the_file_of_an_earlier_run(tmp_path):
    (tmp_path / "result.txt").write_text("earlier")
    assert rehearse(tmp_path, "fail", "last", "--culprits", 1, ranks=2).returncode == 2
    assert (tmp_path / "result.txt").read_text() == "earlier"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_removes_the_unfinished_file(tmp_path, number):
    words = command("fail", "busy", wrapper=["env", "--default-signal"])
    with subprocess.Popen(words, cwd=tmp_path, env=ENVIRONMENT) as process:
        wait_until(lambda: any(path.stat().st_size for path in tmp_path.iterdir()))
        process.send_signal(number)
        assert process.wait(HANG_SECONDS) == -number
    assert not list(tmp_path.iterdir())
