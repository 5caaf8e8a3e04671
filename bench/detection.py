"""How well `stars` finds and measures, on frames whose truth is known.

- Each scene of bench/skies/scenes.py is drawn with the seeds from 1 to `--repeats`, and searched by
  Starling, SEP and SExtractor, all at their defaults. The figure is the mean F1: twice the stars
  found, over the sum of the true stars and the detections.
- The trials of flux, of its error and of galaxies are those of bench/skies/photometry.py.
- Real images have no truth. Their catalogues are set against those that SExtractor made at its
  defaults, which are outside data like the images. Two sources match within 2 pixels. The brightest
  are the first 100 by flux, or half of SExtractor's sources if that is fewer.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.harness import SHARED, Bench, Row
from bench.skies import photometry
from bench.skies.light import Array, gaussian, moffat
from bench.skies.scenes import CAMERAS, PLAIN, Frame, render
from bench.skies.score import (
    by_sep, by_sextractor, by_starling, catalog_by, places_of, read_catalog, save, score,
)

PROFILES = {
    "Gaussian, 3 pixels": (gaussian(3), 3),
    "Moffat, 4 pixels": (moffat(4), 4),
    "Moffat, 1.5 pixels": (moffat(1.5, widths=16).over_pixels(), 1.7),
}


def scores_of(program: Path, image: Path, scene: str, seed: int) -> list[float]:
    frame = render(scene, seed)
    save(frame, image)
    found = by_starling(program, image), by_sep(image), by_sextractor(image)
    return [score(places, frame).f1 for places in found]


def row_of(what: str, scores: Array) -> Row:
    ours, sep, sextractor = scores.mean(0)
    peers = f"SEP {sep:.3f}, SExtractor {sextractor:.3f}"
    return Row(what, f"{ours:.3f}", peers, f"{ours - max(sep, sextractor):+.3f}")


def finding(program: Path, image: Path, seeds: range) -> Iterator[Row]:
    counts = [len(by_starling(program, save(render("empty", seed), image))) for seed in seeds]
    yield Row("Detections in a megapixel of noise", ", ".join(map(str, counts)), "", "")
    for group, scenes in (("plain", PLAIN), ("camera", CAMERAS)):
        scores = []
        for scene in (name for name in scenes if name != "empty"):
            scores.append(np.array([scores_of(program, image, scene, seed) for seed in seeds]))
            yield row_of(f"F1, {scene}", scores[-1])
        yield row_of(f"F1, mean of the {group} scenes", np.concatenate(scores))


def measuring(program: Path, image: Path) -> Iterator[Row]:
    def find(frame: Frame) -> Array:
        return catalog_by(program, save(frame, image))

    random = np.random.default_rng(1)
    for name, (profile, fwhm) in PROFILES.items():
        sky = random.normal(400, 20, (700, 700))
        share = photometry.recovered_flux(find, random, profile, sky, 20)
        yield Row(f"Flux over the true flux: {name}", f"{share:.3f}", "", "")
        for told in (True, False):
            ratios = photometry.scatter_over_error(find, random, profile, 20, 2.5, told)
            what = f"Scatter over `flux_err`, {'with' if told else 'without'} a gain: {name}"
            yield Row(what, "; ".join(f"{ratio:.2f}" for ratio in ratios), "", "faint to bright")
        trials = [photometry.flagged_shares(find, random, profile, fwhm) for _ in range(5)]
        shares = "; ".join(f"{share:.1%}" for share in np.mean(trials, 0))
        yield Row(f"Flagged as extended: {name}", shares, "", "of galaxies; of stars")


def on_real_image(program: Path, image: Path, opinion: Path) -> Row:
    ours, theirs = catalog_by(program, image), read_catalog(opinion)
    count = min(100, len(theirs) // 2)
    our_best = ours[np.argsort(-ours["flux"])[:count]]
    their_best = theirs[np.argsort(-theirs["flux_auto"])[:count]]
    _, matched = photometry.rows_at(ours, places_of(their_best))
    twins, found = photometry.rows_at(theirs, places_of(our_best))
    ratio = np.median((our_best["flux"] / twins["flux_auto"])[found & (our_best["flags"] == 0)])
    return Row(
        image.stem,
        f"{len(ours)} sources, with {matched.sum()} of SExtractor's {count} brightest",
        f"{len(theirs)}, with {found.sum()} of Starling's",
        f"flux {ratio:.2f} of FLUX_AUTO",
    )


def real_images(program: Path, scratch: Path) -> Iterator[Row]:
    folder = SHARED / "data/images"
    if not folder.exists():
        yield Row("Real images", "", "", "skipped: STARLING_SHARED lacks data/images")
    for opinion in sorted(folder.glob("sextractor/*.csv")):
        image = next(folder.glob(f"{opinion.stem}.*"))
        (scratch / image.name).symlink_to(image.resolve())
        yield on_real_image(program, scratch / image.name, opinion)


def compare(bench: Bench) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        program, image = bench.build / "starling", Path(scratch) / "frame.fits"
        yield from finding(program, image, range(1, bench.repeats + 1))
        yield from measuring(program, image)
        yield from real_images(program, Path(scratch))
