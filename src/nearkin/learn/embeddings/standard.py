"""The textbook space: each number shifted and scaled, each common level one-hot, and missing numbers at the median."""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset, are_indices, column_batches, column_moments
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
        points = X.take(self.features, axis=1)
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


def _fill_shift_and_unit(columns: Array, scale: Scale) -> Array:
    """Those three of each of some (columns, rows) with no gaps."""
    shift, unit = (np.zeros(len(columns)), np.ones(len(columns))) if scale == "none" else column_moments(columns)
    if scale in ("range", "robust"):
        low, shift, high = np.quantile(columns, [0, 0, 1] if scale == "range" else [0.25, 0.5, 0.75], axis=1)
        unit = np.where(high > low, high - low, unit)
    return np.column_stack([np.median(columns, axis=1), shift, unit])


def _of_numbers(dataset: Dataset, scale: Scale) -> dict[int, list[float]]:
    """The same for each feature that is a number and has a value."""
    found, is_number = dict[int, list[float]](), np.array(dataset.n_levels) == 0
    for span in column_batches(dataset.X):
        features = span.start + np.flatnonzero(is_number[span])
        columns = np.ascontiguousarray(dataset.X.T[features])
        full = ~(gaps := np.isnan(columns)).any(axis=1)
        found |= zip(features[full].tolist(), _fill_shift_and_unit(columns[full], scale).tolist(), strict=True)
        for at in np.flatnonzero(~full & ~gaps.all(axis=1)):
            found[int(features[at])] = _fill_shift_and_unit(columns[at, ~gaps[at]][None], scale)[0].tolist()
    return found


def fit_standard(dataset: Dataset, metric: str, scale: Scale, order: Array | None = None) -> StandardEmbedding:
    """With the features in this `order`, or else in their own."""
    entries: list[tuple[int, bool, float, int, float, float]] = []
    numbers = _of_numbers(dataset, scale)
    for feature in range(len(dataset.n_levels)) if order is None else order.tolist():
        if dataset.n_levels[feature]:
            levels = common_levels(dataset.X[:, feature], _MOST_LEVELS)
            entries += [(feature, True, level, 0, 0.0, 1.0) for level in levels]
            entries += [(feature, False, 0, mask, 0.0, 1.0) for mask in code_masks(dataset.n_levels[feature], levels)]
        elif feature in numbers:
            median, middle, size = numbers[feature]
            entries.append((feature, False, median, 0, middle, size))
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
