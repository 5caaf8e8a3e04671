"""The manual's commands work, its quotes and links are true, and its options are current."""

import json
import math
import re
import shutil

import cv2
import numpy as np
import pytest
from astropy.io import fits
from pages import PAGES, blocks_of, type_in
from program import BUILD, IS_MPICH, ROOT

GUIDES = [ROOT / "README.md", *sorted((ROOT / "docs/guides").glob("*.md"))]
TUTORIAL = ROOT / "docs/guides/tutorial.md"


def each_of(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda p: str(p.relative_to(ROOT)))


each_page = each_of(PAGES)


def lay_out_users_files(folder):
    """Small stand-ins for the files that the pages take a reader to have."""
    random = np.random.default_rng(1)
    sky = random.normal(100, 3, (240, 320)).astype(np.float32)
    sky[20::40, 20::40] += 2000
    sky = cv2.GaussianBlur(sky, (0, 0), 1.2) + random.normal(0, 2, sky.shape)
    picture = random.integers(0, 256, (48, 64, 3), np.uint8)
    for name in ("m31.tif", "andromeda.tif"):
        cv2.imwrite(str(folder / name), sky.astype(np.uint16))
    chips = [fits.ImageHDU(sky, name="SCI", ver=version) for version in (1, 2)]
    fits.HDUList([fits.PrimaryHDU(), *chips]).writeto(folder / "hubble.fits")
    for name in ("in.tif", "in.png", "photo.jpg", "photo.png"):
        cv2.imwrite(str(folder / name), picture)
    cv2.imwrite(str(folder / "shoe.png"), picture[:28, :28, 0])
    film = cv2.VideoWriter(str(folder / "in.mp4"), cv2.VideoWriter_fourcc(*"mp4v"), 25, (64, 48))
    for _ in range(5):
        film.write(picture)
    film.release()
    for name in "ab":
        matrix = random.normal(size=(4, 4))
        np.save(folder / f"{name}.npy", matrix)
        np.savetxt(folder / f"{name}.csv", matrix, delimiter=",")
    rows = [f"{random.normal(n % 2):.2f},{random.normal():.2f},{'ab'[n % 2]}" for n in range(60)]
    for name in ("flowers.csv", "new-flowers.csv"):
        (folder / name).write_text("\n".join(["petal,sepal,species", *rows, ""]))


def follow(page, folder):
    """What the page's commands print. A guide gets no file that a fresh checkout lacks."""
    blocks = [block for block in blocks_of(page) if block.is_commands]
    texts = [block.text for block in blocks if not (block.runner or block.is_not_run)]
    if texts:
        shutil.copytree(ROOT / "examples", folder / "examples")
        (folder / "build").symlink_to(ROOT / "build")
        if page not in GUIDES:
            lay_out_users_files(folder)
    variables = {"HOME": str(folder), "PYTHONPATH": str(BUILD / "python")}
    return "".join(type_in(folder, text, **variables).stdout for text in texts)


@each_of(page for page in PAGES if page != TUTORIAL)
def test_the_commands_of_a_page_succeed_in_order(page, tmp_path):
    follow(page, tmp_path)


def heat_of(size):
    """The tutorial's formula for a plate after 200 steps."""
    angle = math.pi / (size - 1)
    return ((1 + 4 * math.cos(angle)) / 5) ** 200 / math.tan(angle / 2) ** 2


@pytest.mark.skipif(IS_MPICH, reason="the manual starts the default mpirun")
def test_the_tutorial_gives_the_figures_that_it_explains(tmp_path):
    printed, text = follow(TUTORIAL, tmp_path), TUTORIAL.read_text()
    heat = heat_of(400)
    loop, numpy, alone, shared, python = map(float, re.findall(r"heat: (\S+)", printed)[:5])
    assert loop == pytest.approx(heat, rel=1e-12) and f"{heat:.9f}" in text
    assert alone == shared and [alone, numpy, python] == pytest.approx([heat] * 3, rel=1e-13)
    simulated = list(map(float, re.findall(r"not measured\.\n(\S+) s on", printed)))
    stated = list(map(float, re.findall(r"(?m)^\| \d+ \| \d+ \| (\S+) s \|$", text)))
    assert len(stated) == 3 and simulated == pytest.approx(stated, rel=0.02)
    points = np.genfromtxt(tmp_path / "report/results.csv", delimiter=",", names=True)
    for size in 500, 2000:
        shares = points["efficiency"][(points["size"] == size) & (points["ranks"] > 1)]
        stated = map(int, re.findall(r"(\d+)%", re.search(rf"(?m)^\| {size} \|.*", text)[0]))
        assert list(100 * shares) == pytest.approx(list(stated), abs=1)
    points = json.loads((tmp_path / "py-report/results.json").read_text())["points"]
    assert [point["ranks"] for point in points] == [1, 2, 1, 2]
    for point in points:
        assert float(point["answer"]) == pytest.approx(heat_of(int(point["size"])), rel=1e-12)


@each_page
def test_a_file_that_is_said_to_run_a_block_takes_it_from_the_page(page):
    for runner in {block.runner for block in blocks_of(page)} - {None}:
        assert "blocks_run_by(__file__)" in runner.read_text(), runner


@each_page
def test_no_command_hides_in_a_block_of_another_kind(page):
    others = [block.text for block in blocks_of(page) if not block.is_commands]
    command = r"(?m)^\s*(\$ )?(mpirun|\./run|(build/)?starling) [\w-]"
    assert [text for text in others if re.search(command, text)] == []


def test_the_manual_names_every_command_of_run_and_no_other():
    commands = re.findall(r"(?m)^  ([a-z-]+) ", type_in(ROOT, "./run --help").stdout)
    named = re.findall(r"\./run\s([a-z][a-z-]*)", "".join(page.read_text() for page in PAGES))
    assert set(named) == set(commands)


@each_page
def test_links_lead_to_pages_and_headings_that_exist(page):
    prose = re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_index_links_every_page():
    index = (ROOT / "docs/README.md").read_text()
    pages = [page.relative_to(ROOT / "docs") for page in (ROOT / "docs").glob("*/*.md")]
    assert pages and [page for page in pages if f"]({page})" not in index] == []


def test_the_guides_quote_code_as_the_examples_have_it():
    sources = [path for path in (ROOT / "examples").rglob("*") if path.suffix in (".cpp", ".py")]
    examples = "".join(path.read_text() for path in sources)
    quotes = [block.text for page in GUIDES for block in blocks_of(page) if block.language == "cpp"]
    for page in ROOT / "README.md", TUTORIAL:
        quotes += [block.text for block in blocks_of(page) if block.language == "python"]
    assert quotes and [text for text in quotes if text not in examples] == []


def test_the_option_tables_are_those_of_the_program(starling):
    tables = starling.run("manual", "markdown").stdout
    if "\n## simulate\n" not in tables:
        pytest.skip("this build lacks SimGrid, and so one command")
    assert (ROOT / "docs/reference/options.md").read_text() == tables, "run ./run manual"
