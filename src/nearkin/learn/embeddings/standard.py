"""The textbook space: each number shifted and scaled, each common level one-hot, and missing numbers at the median."""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset, are_indices, moments
from nearkin.learn.embeddings import Embedding
from nearkin.learn.splines import code_masks, common_levels, parity
from nearkin.options import Scale

_MOST_LEVELS = 100
_FAR = 1e150
_RADIANS = math.pi / 2, 2 * math.pi  # places all within these bounds are in radians: in degrees they lie at sea


@dataclass(kw_only=True)
class StandardEmbedding(Embedding):
    """Each array has an entry for each coordinate."""

    metric: str
    features: Array
    is_level: Array
    fill: Array  # a number's median, or the level that the coordinate stands for
    masks: Array  # above 0 for a bit of the code that tells rare levels apart
    shift: Array
    unit: Array
    normalised: bool = False  # points are scaled to a length of 1

    def coordinates(self, X: Array) -> Array:
        points = X[:, self.features].copy(order="C")
        if self.is_level.any():
            points[:, self.is_level] = points[:, self.is_level] == self.fill[self.is_level]
        if (coded := self.masks > 0).any():
            levels = points[:, coded].astype(np.int64)
            points[:, coded] = np.where(levels < 0, 0.5, parity(levels & self.masks[coded]))
        np.copyto(points, self.fill, where=np.isnan(points))
        with np.errstate(over="ignore"):
            points -= self.shift
            points /= self.unit
        points.clip(-_FAR, _FAR, out=points)
        if self.normalised:
            points /= np.sqrt(np.einsum("ij,ij->i", points, points)).clip(1 / _FAR)[:, None]
        return points

    def describe(self) -> str:
        scaled = "unscaled" if (self.unit == 1).all() else "scaled"
        return "cosine" if self.normalised else f"{'Euclidean' if self.squared else self.metric} on {scaled} columns"

    def fits(self, dataset: Dataset) -> bool:
        return are_indices(self.features, len(dataset.n_levels), len(self.fill))


def _shift_and_unit(known: Array, scale: Scale) -> tuple[float, float]:
    if scale == "none":
        return 0.0, 1.0
    mean, deviation = moments(known)
    if scale == "standard":
        return mean, deviation
    low, middle, high = np.quantile(known, [0, 0, 1] if scale == "range" else [0.25, 0.5, 0.75])
    return middle, high - low or deviation


def fit_standard(dataset: Dataset, metric: str, scale: Scale, order: Array | None = None) -> StandardEmbedding:
    """With the features in this `order`, or else in their own."""
    entries: list[tuple[int, bool, float, int, float, float]] = []
    for feature in range(len(dataset.n_levels)) if order is None else order.tolist():
        values = dataset.X[:, feature]
        if dataset.n_levels[feature]:
            levels = common_levels(values, _MOST_LEVELS)
            entries += [(feature, True, level, 0, 0.0, 1.0) for level in levels]
            entries += [(feature, False, 0, mask, 0.0, 1.0) for mask in code_masks(dataset.n_levels[feature], levels)]
        elif len(known := values[~np.isnan(values)]):
            entries.append((feature, False, float(np.median(known)), 0, *_shift_and_unit(known, scale)))
    features, is_level, fill, masks, shift, unit = map(
        np.array, zip(*entries or [(0, True, math.inf, 0, 0.0, 1.0)], strict=True)
    )
    if metric == "haversine" and (np.abs(dataset.X) > _RADIANS).any():
        unit = unit * 180 / math.pi
    return StandardEmbedding(
        metric=metric,
        features=features,
        is_level=is_level,
        fill=fill.astype(float),
        masks=masks,
        shift=shift,
        unit=unit,
    )
