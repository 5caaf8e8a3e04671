"""Plain NumPy twins of the image operations, which hold one band of an image at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

Pixels = NDArray[Any]
BAND_PIXELS = 1 << 21


def strips_of(path: Path) -> Iterator[Pixels]:
    """Rows by columns by channels, of a TIFF in strips such as Starling writes."""
    with tifffile.TiffFile(path) as file:
        page = file.pages[0]
        for index, (offset, size) in enumerate(zip(page.dataoffsets, page.databytecounts)):
            file.filehandle.seek(offset)
            yield page.decode(file.filehandle.read(size), index)[0][0]


def is_plain(path: Path, *depths: int) -> bool:
    """Whether the image is grey or RGB without alpha, at one of the depths."""
    with tifffile.TiffFile(path) as file:
        return file.pages[0].samplesperpixel in (1, 3) and file.pages[0].bitspersample in depths


def weighted(strip: Pixels, weights: tuple[int, int, int], shift: int) -> Pixels:
    if strip.shape[2] == 1:
        return strip[:, :, 0]
    total = sum(strip[:, :, c].astype(np.int32) * weight for c, weight in enumerate(weights))
    return np.asarray((total + (1 << shift - 1)) >> shift, np.uint8)


def grey_as_imread(strip: Pixels) -> Pixels:
    if strip.dtype.itemsize == 2:
        strip = strip >> 8 if strip.shape[2] == 1 else (strip.astype(np.int32) + 128) // 257
    return weighted(strip, (4899, 9617, 1868), 14)


def grey_as_cvtcolor(strip: Pixels) -> Pixels:
    return weighted(strip, (9798, 19235, 3735), 15)


def bands_with_halo(strips: Iterator[Pixels], halo: int) -> Iterator[Pixels]:
    """Bands that cover the image, each within `halo` more pixels. Borders replicate."""
    held: list[Pixels] = []
    rim = 2 * halo
    for strip in strips:
        held.append(np.pad(strip, ((0 if held else halo, 0), (halo, halo)), "edge"))
        if sum(map(len, held)) > max(2 * rim, BAND_PIXELS // strip.shape[1]):
            band = np.concatenate(held)
            held = [band[-rim:]]
            yield band.astype(np.int32)
    yield np.pad(np.concatenate(held), ((0, halo), (0, 0)), "edge").astype(np.int32)


def foreground_pixels(path: Path, block: int, offset: int) -> int:
    """The count of OpenCV's mean adaptiveThreshold."""
    halo, area, count = block // 2, block * block, 0
    for band in bands_with_halo(map(grey_as_imread, strips_of(path)), halo):
        # The running sums may wrap round, but their differences are small, and so right.
        sums = np.pad(band, ((1, 0), (1, 0))).cumsum(0, np.int32).cumsum(1, np.int32)
        sums = sums[block:] - sums[:-block]
        sums = sums[:, block:] - sums[:, :-block]
        pixels = band[halo:-halo, halo:-halo]
        count += int(np.count_nonzero(sums + (area - 1) // 2 < area * (pixels + offset)))
    return count


def sobel_rows(path: Path) -> Iterator[Pixels]:
    for band in bands_with_halo(map(grey_as_cvtcolor, strips_of(path)), 1):
        across, down = band[:, 2:] - band[:, :-2], band[2:] - band[:-2]
        gx = across[:-2] + 2 * across[1:-1] + across[2:]
        gy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
        yield from np.minimum(np.abs(gx) + np.abs(gy), 255)
