"""What leaves the checkout: the installed tree, the Debian package, and a user's own app."""

import json
import math
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from program import BUILD, ENVIRONMENT, MPIRUN, ROOT

pytestmark = pytest.mark.skipif(BUILD != ROOT / "build", reason="they install build/")
STARS = [(30, 40), (100, 25), (64, 90), (140, 100), (20, 110)]


def output_of(*command, cwd=None, **variables):
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={**ENVIRONMENT, **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def assert_counts_stars(program, folder):
    y, x = np.mgrid[:128, :160]
    sky = np.random.default_rng(1).normal(30, 2, x.shape)
    for column, row in STARS:
        sky += 150 * np.exp(-((x - column) ** 2 + (y - row) ** 2) / 4)
    for name in ("sky.tif", "sky.png"):
        Image.fromarray(sky.round().astype(np.uint8)).save(folder / name)
        command = [program, "stars", name, "--threshold", 8, "--preview", "seen.png", "--json"]
        assert json.loads(output_of(*MPIRUN, "-n", 2, *command, cwd=folder))["stars"] == len(STARS)
        Image.open(folder / "seen.png").load()
    # Video is written by a module, which the program must find beside itself.
    output_of(program, "nbody", "--plummer", 8, "--steps", 2, "--animate", "film.avi", cwd=folder)


def dynamic_entries(binary, tag):
    return re.findall(rf"^\s*(?:{tag})\s+(.*)$", output_of("objdump", "-p", binary), re.MULTILINE)


def build_example(folder, *options, example="examples/pi"):
    source = shutil.copytree(ROOT / example, folder / "my app")
    build = source / "build"
    output_of("cmake", "-S", source, "-B", build, "-G", "Ninja", *options)
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", 1)
    output_of("cmake", "--build", build, "--parallel", jobs, CCACHE_BASEDIR=str(folder))
    return build


def pi_of(program, steps, ranks=1, threads=1):
    command = [program, "--steps", steps, "--threads", threads, "--json"]
    report = json.loads(output_of(*MPIRUN, "-n", ranks, *command))
    assert (report["ranks"], report["threads"]) == (ranks, threads)
    return report["pi"]


@pytest.fixture
def prefix(tmp_path):
    """An installed tree that has since been moved."""
    output_of("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    return (tmp_path / "first").rename(tmp_path / "moved here")


def test_the_installed_program_counts_stars_with_its_own_modules(prefix, tmp_path):
    program = prefix / "bin/starling"
    for binary in (program, BUILD / "starling"):
        (run_path,) = dynamic_entries(binary, "RPATH|RUNPATH")
        # An empty or relative entry would let the current folder supply libraries.
        assert all(entry.startswith(("$ORIGIN/", "/usr/lib/")) for entry in run_path.split(":"))
    assert_counts_stars(program, tmp_path)


def test_only_the_public_headers_are_installed_and_they_are_complete(prefix):
    include = prefix / "include"
    assert [folder.name for folder in include.iterdir()] == ["starling"]
    output_of("g++", "-std=c++20", "-E", "-I", include, *include.rglob("*.hpp"))


def test_the_package_counts_stars_and_depends_on_all_that_it_loads(tmp_path):
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("starling_*.deb")
    output_of("dpkg-deb", "--extract", package, tmp_path / "root")
    program = tmp_path / "root/usr/bin/starling"
    assert_counts_stars(program, tmp_path)

    field = output_of("dpkg-deb", "--field", package, "Depends")
    depends = [entry.split()[0] for entry in field.split(",")]
    assert not [name for name in depends if name.endswith("-dev")]
    supplied = {os.path.basename(path) for path in output_of("dpkg", "-L", *depends).splitlines()}
    assert {"mpirun.openmpi", "mpirun.mpich"} & supplied
    modules = list((tmp_path / "root/usr/lib/starling").iterdir())
    assert modules
    packages = tmp_path / "root/usr/lib/python3/dist-packages"
    script = "import starling; starling.nbody(plummer=8, steps=2, animate='python.avi')"
    output_of(*MPIRUN, "-n", 2, sys.executable, "-c", script, cwd=tmp_path, PYTHONPATH=packages)
    for binary in [program, *modules, packages / "starling/_core.so"]:
        assert set(dynamic_entries(binary, "NEEDED")) <= supplied, binary.name


def test_an_outside_project_builds_the_example_with_find_package(prefix, tmp_path):
    build = build_example(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert f"Starling_DIR:PATH={prefix}/" in (build / "CMakeCache.txt").read_text()
    assert pi_of(build / "pi", 1_000_000, ranks=2) == pytest.approx(math.pi, abs=1e-12)


def test_one_function_builds_an_outside_app_for_real_and_simulated_runs(prefix, tmp_path):
    build = build_example(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", example="examples/jacobi")
    words = [build / "jacobi", "--size", 9, "--out", tmp_path / "plate.png", "--json"]
    real = json.loads(output_of(*MPIRUN, "-n", 2, *words))
    assert real["mean"] == pytest.approx(0.25, abs=1e-5)
    assert "libcfitsio" not in " ".join(dynamic_entries(BUILD / "examples/heat/heat", "NEEDED"))
    if not (BUILD / "modules/libstarling_simulated.so").exists():
        pytest.skip("this build has no SimGrid")
    simulate = [prefix / "bin/starling", "simulate", "--nodes", 3, "--"]
    simulated = json.loads(output_of(*simulate, *words))
    assert simulated["simulated"] and (simulated["mean"], simulated["ranks"]) == (real["mean"], 3)


def test_each_simulated_rank_has_its_own_inline_variables(prefix, tmp_path):
    if not (BUILD / "modules/libstarling_simulated.so").exists():
        pytest.skip("this build has no SimGrid")
    source = tmp_path / "source"
    source.mkdir()
    shutil.copy(ROOT / "examples/jacobi/CMakeLists.txt", source)
    (source / "jacobi.cpp").write_text("""
        #include <starling/app.hpp>
        inline int visits = 0;
        struct Visit : starling::App {
          Description describe() const override { return {"visit", "Count", ""}; }
          void declare(starling::Options&) override {}
          void run(starling::Job& job) override {
            ++visits;
            job.world.barrier();
            job.report.add("visits", visits);
          }
        };
        int main(int argc, char** argv) {
          Visit app;
          return starling::run(argc, argv, app);
        }""")
    build = build_example(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", example=source)
    simulate = [prefix / "bin/starling", "simulate", "--nodes", 3, "--"]
    assert json.loads(output_of(*simulate, build / "jacobi", "--json"))["visits"] == 1


def test_an_app_of_release_0_1_builds_and_runs_as_it_is(prefix, tmp_path):
    released = "tests/released/0.1.0/heat"
    build = build_example(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", example=released)
    words = [build / "heat", "--size", 61, "--steps", 40, "--json"]
    (heat,) = {json.loads(output_of(*MPIRUN, "-n", ranks, *words))["heat"] for ranks in (1, 3)}
    angle = math.pi / 60
    assert heat == pytest.approx(((1 + 4 * math.cos(angle)) / 5) ** 40 / math.tan(angle / 2) ** 2)


@pytest.mark.fetched
def test_an_outside_project_fetches_starling_and_builds_only_what_it_links(tmp_path):
    # A repository of the files as they are now, committed or not.
    repository = tmp_path / "starling"
    shutil.copytree(ROOT, repository, ignore=shutil.ignore_patterns("build", "build-*", ".*"))
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "All"]):
        output_of(*git, *step)

    build = build_example(tmp_path, f"-DSTARLING_URL={repository.as_uri()}")
    assert pi_of(build / "pi", 1_000_000, ranks=2) == pytest.approx(math.pi, abs=1e-12)
    built = {path.name for path in build.rglob("libstarling_*")}
    linked = ["core", "cluster", "compute", "gles", "npu", "runtime"]
    assert built == {f"libstarling_{name}.a" for name in linked}
    cache = (build / "CMakeCache.txt").read_text()
    assert not re.findall(r"(?im)^\w*(?:tiff|jpeg|fitsio|wcs|opencv|cairo|gtest)\w*:", cache)


@pytest.mark.parametrize("steps", [3, 100_003])
def test_the_example_gives_the_midpoint_sum_with_the_same_bits_on_any_split(steps):
    splits = [(1, 1), (2, 3), (5, 1)]
    (answer,) = {pi_of(BUILD / "examples/pi/pi", steps, *split) for split in splits}
    heights = [4 / (1 + ((step + 0.5) / steps) ** 2) for step in range(steps)]
    assert answer == pytest.approx(math.fsum(heights) / steps, abs=1e-13)
