"""Picks the features of a very wide table that are worth learning a scale for."""

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset

MOST_FEATURES = 256
_ROWS = 3000


class Chi2Selector:
    """Ranks features by how much their thirds, or levels, say about the target on their own."""

    def __init__(self, dataset: Dataset, features: Array) -> None:
        some, self._features = dataset.take(slice(_ROWS)), features
        self._groups = some.y if some.n_classes else _quarters(some.y)
        values, levels = some.X[:, features], np.array(some.n_levels)[features]
        ordered, known = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)
        low, high = np.take_along_axis(ordered, np.array([known // 3, 2 * known // 3]), axis=0)
        bins = (values >= low).astype(np.int32) + (values > high) + 3 * np.isnan(values)
        bins[:, levels > 0] = values[:, levels > 0] + 1
        self._starts = np.append(0, np.cumsum(np.where(levels > 0, levels + 1, 4)))
        self._cells = bins + self._starts[:-1]

    def select(self, rows: Array) -> Array:
        """A mask of the features with the largest chi-square over these rows, less its value by chance."""
        rows = rows[rows < len(self._groups)]
        groups, totals, squares = self._groups[rows], np.zeros(self._starts[-1]), np.zeros(self._starts[-1])
        for group in (present := np.unique(groups)):
            counts = np.bincount(self._cells[rows[groups == group]].ravel(), minlength=len(totals))
            totals += counts
            squares += counts**2 / np.mean(groups == group)
        excess = squares / totals.clip(1) - (totals > 0) * (len(present) - 1)
        merits = np.add.reduceat(excess, self._starts[:-1]).round(6)
        kept = np.zeros(len(self._features), bool)
        kept[np.argsort(merits, kind="stable")[-MOST_FEATURES:]] = True
        return kept


def _quarters(values: Array) -> Array:
    quarters: Array = np.searchsorted(np.sort(values), values) * 4 // len(values)
    return quarters
