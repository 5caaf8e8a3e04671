"""The armhf package, installed by armhf's own apt in a root that has little else, under qemu."""

import json
import subprocess

import numpy as np
import pytest
from PIL import Image
from program import ROOT

pytestmark = pytest.mark.arm_package

STARS = [(30, 40), (100, 25), (64, 90), (140, 100), (20, 110)]
LONG = 3600


def test_the_armhf_package_installs_in_a_clean_root_and_counts_stars(cluster, tmp_path):
    config = ROOT / "build-armhf/CPackConfig.cmake"
    if not config.exists():
        pytest.skip("there is no armhf build; ./run test-arm makes one")
    cpack = ["env", "DEB_HOST_ARCH=armhf", "cpack", "--config", config, "-B", tmp_path]
    subprocess.run(cpack, check=True, capture_output=True)
    (package,) = tmp_path.glob("starling_*_armhf.deb")

    y, x = np.mgrid[:128, :160]
    sky = np.random.default_rng(1).normal(30, 2, x.shape)
    for column, row in STARS:
        sky += 150 * np.exp(-((x - column) ** 2 + (y - row) ** 2) / 4)
    Image.fromarray(sky.round().astype(np.uint8)).save(tmp_path / "sky.tif")

    board = cluster(1, architecture="armhf", minimal=True, memory_mb=2048)
    assert board.output("dpkg", "--print-architecture") == "armhf\n"
    apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--yes", "--no-install-recommends"]
    board.output(*apt, "update", timeout=LONG)
    board.output(*apt, "install", package, timeout=LONG)

    count = ["starling", "stars", "sky.tif", "--threshold", 8, "--catalog", "stars.csv", "--json"]
    for launcher, ranks in [([], 1), (["mpirun", "--oversubscribe", "-n", 2], 2)]:
        report = json.loads(board.output(*launcher, *count, "--preview", "seen.png"))
        assert (report["ranks"], report["stars"]) == (ranks, len(STARS))
        found = np.loadtxt(tmp_path / "stars.csv", delimiter=",", skiprows=1, usecols=(0, 1))
        assert sorted(map(tuple, found.round().tolist())) == sorted(STARS)

    # What is loaded on demand: video and its lettering, and Mesa with the Mali's driver.
    board.output("starling", "nbody", "--plummer", 8, "--steps", 2, "--animate", "film.avi")
    board.output("starling", "filter", "sobel", "sky.tif", "edges.png", "--backend", "gles")
    board.output("test", "-e", "/usr/lib/arm-linux-gnueabihf/dri/lima_dri.so")
    board.output("ssh", "-V")
