"""Trends for amounts that are made from other trends: one on a logarithmic scale, and one that keeps rising."""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset
from nearkin.learn.trends import Trend
from nearkin.learn.trends.softmax import logarithmic_mean

_LARGEST_EXPONENT = 700


class Exponential(NamedTuple):
    """For a `base` that predicts a logarithm, so that columns act in proportion, as they do on most prices."""

    base: Trend
    log_factor: float  # makes the mean right: Duan's smearing estimate (1983)

    @property
    def memorises(self) -> bool:
        return self.base.memorises

    @property
    def extrapolates(self) -> bool:
        return self.base.extrapolates

    def predict(self, X: Array) -> Array:
        values: Array = np.exp((self.base.predict(X) + self.log_factor).clip(max=_LARGEST_EXPONENT))
        return values

    def changes(self, starts: Array, end: Array) -> Array:
        slopes = logarithmic_mean(self.predict(starts), self.predict(end))
        changes: Array = self.base.changes(starts, end) * slopes[:, None]
        return changes

    def fits(self, dataset: Dataset) -> bool:
        return not dataset.n_classes and self.base.fits(dataset)


class Drift(NamedTuple):
    """The `base`, which is flat after the last time that it saw, plus a straight line from there on."""

    base: Trend
    feature: int
    end: float
    slope: float

    @property
    def memorises(self) -> bool:
        return self.base.memorises

    @property
    def extrapolates(self) -> bool:
        return True

    def _rise(self, X: Array) -> Array:
        rise: Array = self.slope * np.fmax(X[:, [self.feature]] - self.end, 0)
        return rise

    def predict(self, X: Array) -> Array:
        values: Array = self.base.predict(X) + self._rise(X)
        return values

    def changes(self, starts: Array, end: Array) -> Array:
        changes = self.base.changes(starts, end)
        changes[:, self.feature] += self._rise(end) - self._rise(starts)
        return changes

    def fits(self, dataset: Dataset) -> bool:
        return not dataset.n_classes and 0 <= self.feature < len(dataset.n_levels) and self.base.fits(dataset)
