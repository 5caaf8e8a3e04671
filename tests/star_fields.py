"""Star fields whose truth is known, and ways to hold a catalogue against it."""

import csv

import numpy as np
from scipy.spatial import cKDTree

FWHM_PER_SIGMA = 2.35482


def gaussian(sigma, sigma_across=None, angle=0.0):
    def profile(dx, dy):
        along = dx * np.cos(angle) + dy * np.sin(angle)
        across = dy * np.cos(angle) - dx * np.sin(angle)
        return np.exp(-((along / sigma) ** 2 + (across / (sigma_across or sigma)) ** 2) / 2)

    return profile


def moffat(fwhm, beta):
    alpha = fwhm / 2 / np.sqrt(2 ** (1 / beta) - 1)
    return lambda dx, dy: (1 + (dx**2 + dy**2) / alpha**2) ** -beta


def starlight(shape, positions, peaks, profile, reach=24):
    light = np.zeros(shape)
    for (x, y), peak in zip(positions, np.broadcast_to(peaks, len(positions))):
        rows = np.arange(max(0, int(y) - reach), min(shape[0], int(y) + reach + 1))
        columns = np.arange(max(0, int(x) - reach), min(shape[1], int(x) + reach + 1))
        light[np.ix_(rows, columns)] += peak * profile(columns - x, rows[:, None] - y)
    return light


def noisy(light, seed=1, sky=100, noise=3):
    return (sky + light + np.random.default_rng(seed).normal(0, noise, light.shape)).astype("f4")


def lattice(count, spacing, first, jitter=0.0):
    steps = first + spacing * np.arange(count)
    points = np.array([(x, y) for y in steps for x in steps], float)
    return points + np.random.default_rng(0).uniform(-jitter, jitter, points.shape)


SIXTEEN = lattice(4, 64, 32)


def sixteen_stars(peak=500, sigma=1.5):
    return noisy(starlight((256, 256), SIXTEEN, peak, gaussian(sigma)))


def scattered(size, count, profile, seed=1, faintest=15):
    """Starlight with many faint stars and few bright ones, and their positions."""
    random = np.random.default_rng(seed)
    positions = random.uniform(3, size - 4, (count, 2))
    peaks = faintest * (1 + random.pareto(1.2, count)).clip(max=300)
    return starlight((size, size), positions, peaks, profile), positions


def read_catalog(path):
    with open(path, newline="") as file:
        header, *rows = csv.reader(file)
    return np.rec.fromarrays(np.array(rows, float).reshape(-1, len(header)).T, names=header)


def positions_of(catalog):
    return np.column_stack([catalog.x, catalog.y])


def nearest(catalog, positions):
    """The catalogue's row for each position."""
    return catalog[cKDTree(positions_of(catalog)).query(positions)[1]]


def found_and_false(catalog, truth, radius=1.5):
    """The share of the true stars that were found, and of the catalogue that is no star."""
    distances, indices = cKDTree(truth).query(positions_of(catalog))
    matched = len(set(indices[distances < radius]))
    return matched / len(truth), 1 - matched / len(catalog)
