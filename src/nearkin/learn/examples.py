"""Training rows as one array, and an order for them that depends on their content alone."""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.cores import usable_cores
from nearkin.compiled.jit import Array
from nearkin.compiled.threads import spread


class Examples(NamedTuple):
    """A number column has NaN for a gap. A category holds its level's number, or a negative one for a gap."""

    values: Array
    levels: tuple[int, ...]  # of each column; 0 for numbers
    targets: Array  # class numbers, or values
    classes: int  # 0 for regression
    balanced: bool = False

    def take(self, rows: Array | slice) -> "Examples":
        return self._replace(values=self.values[rows], targets=self.targets[rows])

    def importance(self) -> Array:
        """Each row's weight, with a mean of 1."""
        if not (self.balanced and self.classes):
            return np.ones(len(self.targets))
        weights: Array = 1 / np.bincount(self.targets)[self.targets]
        return weights / float(weights.mean())

    def outcomes(self) -> Array:
        """The perfect scores: a row's value, or 1 for its class and 0 for the others."""
        return self.targets[:, None] == np.arange(self.classes) if self.classes else self.targets[:, None]


def moments(values: Array) -> tuple[float, float]:
    """The mean and the standard deviation, without overflow. A constant has a deviation of 1."""
    unit = float(np.abs(values).max(initial=0)) or 1.0
    shrunk = values / unit if len(values) else np.zeros(1)
    return float(shrunk.mean()) * unit, float(shrunk.std()) * unit or 1.0


def _mix(words: Array) -> Array:
    for multiplier in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
        words = (words ^ words >> np.uint64(29)) * np.uint64(multiplier)
    mixed: Array = words ^ words >> np.uint64(32)
    return mixed


def _rank_marks(column: Array) -> Array:
    """A mark of each value's rank and of the column as a whole, which no change of unit alters."""
    marks = _mix(np.unique(column, return_inverse=True)[1].astype(np.uint64) + np.uint64(1))
    return _mix(marks + marks.sum())


def content_order(examples: Examples) -> tuple[Array, Array]:
    """Random-seeming orders of the rows and columns that no shuffle, unit or label's name changes."""
    marks = spread(_rank_marks, list(examples.values.T), usable_cores() if len(examples.values) > 5000 else 1)
    rows = np.zeros(len(examples.values), np.uint64)
    for column in marks:
        rows += column
    if examples.classes:
        classes = np.zeros(examples.classes, np.uint64)
        np.add.at(classes, examples.targets, rows)
        rows = _mix(rows + classes[examples.targets])
    else:
        rows = _mix(rows + _mix(_rank_marks(examples.targets)))
    return np.argsort(rows), np.argsort(np.array([(column * rows).sum() for column in marks]), kind="stable")
