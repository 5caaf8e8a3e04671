"""A small star field, and the comparison of its catalogue with astropy's sky coordinates."""

import numpy as np
from astropy.table import Table
from astropy.wcs.utils import proj_plane_pixel_scales

WIDTH, HEIGHT = 200, 120


def star_field():
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    image = np.random.default_rng(1).normal(30, 2, rows.shape)
    for x in (10.3, 70, 131.6, 190):
        for y in (9, 50.4, 110):
            image += 180 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 4.5)
    return image.astype(np.uint8)


def catalogue(starling, image, *options):
    """The table and the warnings of a run."""
    result = starling.run("stars", image, "--catalog", "found.fits", *options)
    assert result.returncode == 0, result.stderr
    return Table.read(starling.folder / "found.fits", mask_invalid=False), result.stderr


def assert_within_a_hundredth_pixel(table, ra, dec, wcs):
    assert len(table) >= 3
    found_ra, found_dec = np.array(table["ra"]), np.array(table["dec"])
    assert ((found_ra >= 0) & (found_ra <= 360)).all()
    across = ((found_ra - ra + 180) % 360 - 180) * np.cos(np.radians(dec))
    assert np.hypot(across, found_dec - dec).max() < 0.01 * proj_plane_pixel_scales(wcs).min()


def assert_warned_and_without_sky(starling, image, cause):
    table, warnings = catalogue(starling, image)
    assert len(table) == 12 and "ra" not in table.colnames
    assert warnings.startswith(f"starling: warning: {image} gives no ra and dec: ")
    assert cause in warnings and warnings.count("\n") == 1
