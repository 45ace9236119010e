"""Training rows as one array, and an order for them that depends on their content alone."""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import parallel_map

_WORTH_THREADS = 5000  # rows


class Dataset(NamedTuple):
    """In X, a missing number is NaN. A category holds its level's number, or a negative one if missing or unseen."""

    X: Array
    n_levels: tuple[int, ...]  # of each feature; 0 for numbers
    y: Array  # class numbers, or values
    n_classes: int  # 0 for regression

    def take(self, rows: Array | slice) -> Dataset:
        return self._replace(X=self.X[rows], y=self.y[rows])

    def target_matrix(self) -> Array:
        """The perfect scores: a row's value, or 1 for its class and 0 for the others."""
        return self.y[:, None] == np.arange(self.n_classes) if self.n_classes else self.y[:, None]

    def class_order(self) -> Array:
        """The columns of `target_matrix` by first appearance, so that the classes' names cannot change any rounding."""
        firsts = np.zeros(self.n_classes or 1, int)
        if self.n_classes:
            firsts[self.y[::-1]] = np.arange(len(self.y))[::-1]
        return np.argsort(firsts, kind="stable")


def sum_by_source(amounts: Array, sources: Array, n_sources: int) -> Array:
    """Adds each column of `amounts` to the column that `sources` gives for it."""
    totals = np.zeros((len(amounts), n_sources))
    np.add.at(totals.T, sources, amounts.T)
    return totals


def moments(values: Array) -> tuple[float, float]:
    """The mean and the standard deviation, without overflow. A constant has a deviation of 1."""
    unit = float(np.abs(values).max(initial=0)) or 1.0
    shrunk = values / unit if len(values) else np.zeros(1)
    return float(shrunk.mean()) * unit, float(shrunk.std()) * unit or 1.0


def are_indices(numbers: Array, end: int, count: int) -> bool:
    """Whether these are `count` whole numbers below `end`. Kernels check no bounds, so a loaded model's are checked."""
    return bool(numbers.dtype.kind == "i" and numbers.shape == (count,) and ((numbers >= 0) & (numbers < end)).all())


def _mix(words: Array) -> Array:
    """After SplitMix64's finaliser."""
    for multiplier in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
        words = (words ^ words >> np.uint64(29)) * np.uint64(multiplier)
    mixed: Array = words ^ words >> np.uint64(32)
    return mixed


def _rank_hashes(column: Array) -> Array:
    """A hash of each value's rank and of the column as a whole, which no change of unit alters."""
    hashes = _mix(np.unique(column, return_inverse=True)[1].astype(np.uint64) + np.uint64(1))
    return _mix(hashes + hashes.sum())


def canonical_order(dataset: Dataset) -> tuple[Array, Array]:
    """Random-seeming orders of the rows and features that no shuffle, unit or label's name changes."""
    hashes = parallel_map(_rank_hashes, list(dataset.X.T), None if len(dataset.y) > _WORTH_THREADS else 1)
    rows = sum(hashes, np.zeros(len(dataset.y), np.uint64))
    if dataset.n_classes:
        classes = np.zeros(dataset.n_classes, np.uint64)
        np.add.at(classes, dataset.y, rows)
        rows = _mix(rows + classes[dataset.y])
    else:
        rows = _mix(rows + _mix(_rank_hashes(dataset.y)))
    return np.argsort(rows), np.argsort(np.array([(feature * rows).sum() for feature in hashes]), kind="stable")
