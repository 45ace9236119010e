"""The textbook space: each number shifted and scaled, each common category level a coordinate, gaps at the median."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.examples import Examples, moments
from nearkin.options import Scale

_MOST_LEVELS = 100
_FAR = 1e150
_RADIANS = math.pi / 2, 2 * math.pi  # places all within these bounds are in radians: in degrees they lie at sea


class Scaled(NamedTuple):
    """Each array has an entry for each coordinate."""

    metric: str
    columns: Array
    is_level: Array
    fill: Array  # a number's median, or the level that the coordinate stands for
    shift: Array
    unit: Array
    directions: bool = False  # points are scaled to a length of 1

    def coordinates(self, values: Array) -> Array:
        points = values[:, self.columns].copy(order="C")
        if self.is_level.any():
            points[:, self.is_level] = points[:, self.is_level] == self.fill[self.is_level]
        np.copyto(points, self.fill, where=np.isnan(points))
        with np.errstate(over="ignore"):
            points -= self.shift
            points /= self.unit
        points.clip(-_FAR, _FAR, out=points)
        if self.directions:
            points /= np.sqrt(np.einsum("ij,ij->i", points, points)).clip(1e-150)[:, None]
        return points

    def points(self, values: Array) -> Array:
        return self.coordinates(values)


def common_levels(codes: Array, most: int, least: float = 0) -> Array:
    """Up to `most` levels, and the gap, by their counts alone: levels that tie for the last place are all left out."""
    levels, counts = np.unique(codes, return_counts=True)
    bar = np.sort(counts)[-most - 1] if len(counts) > most else 0
    common: Array = levels[(counts > bar) & (counts >= least)]
    return common


def _shift_and_unit(known: Array, scale: Scale) -> tuple[float, float]:
    if scale == "none":
        return 0.0, 1.0
    mean, deviation = moments(known)
    if scale == "standard":
        return mean, deviation
    low, middle, high = np.quantile(known, [0, 0, 1] if scale == "range" else [0.25, 0.5, 0.75])
    return middle, high - low or deviation


def fit_scaled(examples: Examples, metric: str, scale: Scale) -> Scaled:
    entries: list[tuple[int, bool, float, float, float]] = []
    for column, levels in enumerate(examples.levels):
        values = examples.values[:, column]
        if levels:
            entries += [(column, True, level, 0, 1) for level in common_levels(values, _MOST_LEVELS)]
        elif len(known := values[~np.isnan(values)]):
            entries.append((column, False, float(np.median(known)), *_shift_and_unit(known, scale)))
    columns, is_level, fill, shift, unit = map(np.array, zip(*entries or [(0, True, math.inf, 0, 1)], strict=True))
    if metric == "haversine" and (np.abs(examples.values) > _RADIANS).any():
        unit = unit * 180 / math.pi
    return Scaled(metric, columns, is_level, fill.astype(float), shift.astype(float), unit.astype(float))
