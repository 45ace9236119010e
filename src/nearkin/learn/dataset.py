"""Training rows as one array, and an order for them that depends on their content alone."""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import batches, parallel_map

_CELLS_AT_ONCE = 1 << 16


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


def column_batches(X: Array) -> list[slice]:
    """In a wide table, a call for each column would take longer than the work."""
    return batches(X.shape[1], 1 + _CELLS_AT_ONCE // (len(X) + 1))


def column_moments(columns: Array) -> tuple[Array, Array]:
    """For (columns, rows), each mean and standard deviation, without overflow. A constant has a deviation of 1."""
    unit = np.abs(columns).max(axis=1)
    shrunk = columns / np.where(unit > 0, unit, 1)[:, None]
    deviations = shrunk.std(axis=1) * unit
    return shrunk.mean(axis=1) * unit, np.where(deviations > 0, deviations, 1)


def moments(values: Array) -> tuple[float, float]:
    mean, deviation = column_moments(values.reshape(1, -1) if len(values) else np.zeros((1, 1)))
    return mean.item(), deviation.item()


def are_indices(numbers: Array, end: int, count: int) -> bool:
    """Whether these are `count` whole numbers below `end`. Kernels check no bounds, so a loaded model's are checked."""
    return bool(numbers.dtype.kind == "i" and numbers.shape == (count,) and ((numbers >= 0) & (numbers < end)).all())


def _mix(words: Array) -> Array:
    """After SplitMix64's finaliser."""
    for multiplier in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
        words = (words ^ words >> np.uint64(29)) * np.uint64(multiplier)
    mixed: Array = words ^ words >> np.uint64(32)
    return mixed


def _rank_hashes(columns: Array) -> Array:
    """For (columns, rows), a hash of each value's rank and of its column as a whole, which no change of unit alters."""
    order = (columns := np.ascontiguousarray(columns)).argsort(axis=1)
    ordered, ranks = np.take_along_axis(columns, order, 1), np.ones(columns.shape, np.uint64)
    rises = (ordered[:, 1:] != ordered[:, :-1]) & ~np.isnan(ordered[:, :-1])
    np.put_along_axis(ranks, order[:, 1:], rises.cumsum(axis=1, dtype=np.uint64) + np.uint64(1), 1)
    hashes = _mix(ranks)
    return _mix(hashes + hashes.sum(axis=1, keepdims=True))


def canonical_order(dataset: Dataset) -> tuple[Array, Array]:
    """Random-seeming orders of the rows and features that no shuffle, unit or label's name changes."""
    hashes = parallel_map(_rank_hashes, [dataset.X.T[span] for span in column_batches(dataset.X)])
    rows = sum((block.sum(axis=0) for block in hashes), np.zeros(len(dataset.y), np.uint64))
    if dataset.n_classes:
        classes = np.zeros(dataset.n_classes, np.uint64)
        np.add.at(classes, dataset.y, rows)
        rows = _mix(rows + classes[dataset.y])
    else:
        rows = _mix(rows + _mix(_rank_hashes(dataset.y[None])[0]))
    return np.argsort(rows), np.argsort(np.concatenate([(block * rows).sum(axis=1) for block in hashes]), kind="stable")
