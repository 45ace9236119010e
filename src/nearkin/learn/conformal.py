"""Split-conformal bounds: how far off an answer may be, at a level, given how far off held-out answers were.

Each class has its own (Vovk, 2012). Subjects count once, however many rows they have (Lee, Barber and Willett, 2023).
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.learn.dataset import Dataset, are_indices
from nearkin.vote.neighbourhoods import NO_ROWS


class HeldOutErrors(NamedTuple):
    """Their nonconformity scores, in order, and where it applies the class and the subject of each."""

    sizes: Array
    classes: Array = NO_ROWS
    subjects: Array = NO_ROWS

    def fits(self, dataset: Dataset) -> bool:
        shapes = all(part.shape in ((0,), (len(self.sizes),)) for part in self)
        return shapes and are_indices(self.classes, dataset.n_classes, len(self.classes))

    def _take(self, some: Array) -> HeldOutErrors:
        return HeldOutErrors(*(part[some] if len(part) else part for part in self))

    def _weights(self) -> Array:
        """Each subject's sum to 1."""
        if not len(self.subjects):
            return np.ones(len(self.sizes))
        _, inverse, counts = np.unique(self.subjects, return_inverse=True, return_counts=True)
        weights: Array = 1 / counts[inverse]
        return weights

    def _quantile(self, level: float) -> float:
        """Infinite if there are too few for the level."""
        reached = np.cumsum(weights := self._weights())
        place = int(np.searchsorted(reached, (weights.sum() + 1) * level - 1e-9))
        return float(self.sizes[place]) if place < len(self.sizes) else math.inf

    def bounds(self, level: float, n_classes: int) -> Array:
        """For each class, or one for amounts. Classes with too few rows for the level share a bound."""
        if math.isinf(overall := self._quantile(level)):
            count = round(self._weights().sum())
            raise InputError(
                f"There are too few {'subjects' if len(self.subjects) else 'rows'} for a level of {level:g}: "
                f"{count} support at most {math.floor(1000 * count / (count + 1)) / 1000:g}. Lower the level."
            )
        if not len(self.classes):
            return np.full(n_classes or 1, overall)
        bounds = np.full(n_classes, math.inf)
        for label in np.flatnonzero(np.bincount(self.classes) >= level / (1 - level) - 1e-9):
            bounds[label] = self._take(self.classes == label)._quantile(level)
        bounds[np.isinf(bounds)] = self._take(np.isinf(bounds)[self.classes])._quantile(level)
        return bounds
