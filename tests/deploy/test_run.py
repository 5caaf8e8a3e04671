"""./run, in a copy whose PATH holds stand-ins for apt and the build tools."""

import shutil
import subprocess

import pytest
from program import ROOT

REAL_TOOLS = "awk bash cat dirname env grep mkdir mktemp nproc readlink rm sort".split()
STAND_INS = {
    "dpkg-query": 'while read -r name; do echo "installed $name"; done <"$HOME/installed"',
    "apt-get": '[[ " $* " != *" install "* ]] || printf "%s\\n" "$@" >>"$HOME/installed"',
    "apt-cache": 'echo "$2"',
    "sudo": 'exec "$@"',
    "cmake": "",
    "ctest": "",
    "mpirun": '[[ $OMPI_ALLOW_RUN_AS_ROOT_CONFIRM && $OMPI_MCA_rmaps_base_oversubscribe ]]',
}


class Machine:
    def __init__(self, home):
        self.home = home
        self.checkout = home / "my projects/starling"
        shutil.copytree(ROOT / "scripts", self.checkout / "scripts")
        shutil.copy(ROOT / "run", self.checkout)
        (home / "installed").touch()
        (home / "bin").mkdir()
        for tool in REAL_TOOLS:
            (home / "bin" / tool).symlink_to(shutil.which(tool))
        for tool, body in STAND_INS.items():
            self.stand_in(tool, body)
        (self.checkout / "build").mkdir()
        self.stand_in(self.checkout / "build/starling", "")

    def stand_in(self, tool, body):
        path = self.home / "bin" / tool
        path.write_text(f'#!/bin/bash\necho "{path.name} $*" >>"$HOME/calls"\n{body}\n')
        path.chmod(0o755)

    def run(self, *arguments):
        (self.home / "calls").write_text("")
        return subprocess.run(
            [self.checkout / "run", *arguments],
            cwd="/",
            env={"PATH": str(self.home / "bin"), "HOME": str(self.home)},
            capture_output=True,
            text=True,
        )

    def calls(self, tool):
        lines = (self.home / "calls").read_text().splitlines()
        return [line.split()[1:] for line in lines if line.split()[0] == tool]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_the_demo_installs_and_builds_nothing_for_tests_and_names_its_picture(machine):
    result = machine.run("demo")
    assert result.returncode == 0, result.stderr
    installed = machine.calls("apt-get")[-1]
    assert {"g++", "cmake", "mpi-default-bin", "ccache"} <= set(installed)
    assert not [name for name in installed if "gtest" in name or "python" in name]
    assert "-DSTARLING_BUILD_TESTS=OFF" in machine.calls("cmake")[0]
    (job,) = machine.calls("mpirun")
    assert job[:2] == ["-n", "2"]
    assert str(machine.checkout / job[job.index("--preview") + 1]) in result.stdout


def test_the_examples_are_built_without_the_test_programs(machine):
    assert machine.run("examples").returncode == 0
    assert machine.calls("cmake")[-1][-3:] == ["--target", "starling", "examples/all"]


def test_the_option_tables_are_replaced_only_if_the_program_succeeds(machine):
    page = machine.checkout / "docs/reference/options.md"
    page.parent.mkdir(parents=True)
    machine.stand_in(machine.checkout / "build/starling", 'echo "$*"')
    assert machine.run("manual").returncode == 0
    machine.stand_in(machine.checkout / "build/starling", "echo half; false")
    assert machine.run("manual").returncode != 0
    assert page.read_text() == "manual markdown\n"


def test_apt_is_not_called_when_nothing_is_missing(machine):
    machine.run("build")
    assert machine.run("build").returncode == 0
    assert machine.calls("apt-get") == []


def test_only_what_is_missing_is_installed(machine):
    machine.run("build")
    installed = machine.home / "installed"
    installed.write_text(installed.read_text().replace("\ncmake\n", "\ncmake-data\n"))
    machine.run("build")
    assert machine.calls("apt-get")[-1][-2:] == ["--no-install-recommends", "cmake"]


def test_a_package_that_is_not_needed_and_not_offered_is_done_without(machine):
    machine.stand_in("apt-cache", "")
    assert machine.run("build").returncode == 0
    assert "libsimgrid-dev" not in machine.calls("apt-get")[-1]


def test_a_failed_install_stops_the_run_and_names_the_packages(machine):
    machine.stand_in("apt-get", "exit 100")
    result = machine.run("demo")
    assert result.returncode == 1
    assert "mpi-default-dev" in result.stderr.splitlines()[-1]
    assert machine.calls("cmake") == []


def test_a_failed_build_stops_the_demo(machine):
    machine.stand_in("cmake", '[[ $1 != --build ]]')
    assert machine.run("demo").returncode != 0
    assert machine.calls("starling") == []


def test_a_failure_in_the_cpp_tests_fails_the_run_though_the_others_pass(machine):
    (machine.checkout / "test_passing.py").write_text("def test_passing(): pass")
    machine.stand_in("ctest", "exit 8")
    result = machine.run("test")
    assert "1 passed" in result.stdout
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1] == "run: error: tests failed in: ctest"


@pytest.mark.parametrize(
    "arguments",
    [["tset"], ["demo", "now"], ["build", "mips"], ["lint", "absent.cpp"], ["deploy", "no.yml"]],
)
def test_a_mistyped_command_is_refused_before_anything_is_installed(machine, arguments):
    result = machine.run(*arguments)
    assert result.returncode == 2
    (message,) = result.stderr.splitlines()
    assert arguments[-1] in message
    assert machine.calls("apt-get") == []


@pytest.mark.parametrize("megabytes, jobs", [(300, 1), (900, 1), (2800, 3), (64000, 4)])
def test_build_jobs_are_limited_by_memory_and_by_cores(machine, megabytes, jobs):
    (machine.home / "bin/nproc").unlink()
    machine.stand_in("nproc", "echo 4")
    with open(machine.checkout / "scripts/build.sh", "a") as script:
        script.write(f"available_megabytes() {{ echo {megabytes}; }}\n")
    machine.run("build")
    assert machine.calls("cmake")[-1][-2:] == ["--parallel", str(jobs)]
