"""The two embeddings that `metric_learning` fits."""

from dataclasses import dataclass

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import batches
from nearkin.learn.dataset import Dataset
from nearkin.learn.embeddings import Embedding
from nearkin.learn.splines import SplineBasis, multiply

_ROWS_AT_ONCE = 1 << 15


@dataclass
class MonotoneEmbedding(Embedding):
    """Each feature on a monotone scale of its own, under the Manhattan distance."""

    basis: SplineBasis
    coef: Array  # the height of each ramp
    learned, metric = True, "manhattan"

    def __post_init__(self) -> None:
        self.features = self.basis.features

    def coordinates(self, X: Array) -> Array:
        return self.basis.transform(self.basis.locate(X), self.coef)[:, : len(self.features)]

    def _points(self, X: Array) -> Array:
        return self.coordinates(X)

    def transform(self, X: Array) -> Array:
        return np.concatenate([self._points(X[rows]) for rows in batches(len(X), _ROWS_AT_ONCE)])

    def describe(self) -> str:
        return "a learned scale for each column"

    def fits(self, dataset: Dataset) -> bool:
        return self.basis.fits(dataset) and self.coef.shape == self.basis.lows.shape


@dataclass
class LinearEmbedding(MonotoneEmbedding):
    """A linear map of such coordinates, under the squared Euclidean distance, for features that act together."""

    projection: Array  # (coordinates, dimensions)
    metric = "sqeuclidean"

    def _points(self, X: Array) -> Array:
        return multiply(self.basis.transform(self.basis.locate(X), self.coef), self.projection)

    def backproject(self, grad: Array) -> Array:
        on_coordinates: Array = grad @ self.projection.T
        return on_coordinates

    def differences(self, X: Array, others: Array) -> Array:
        lengths = np.linalg.norm(self.projection, axis=1)
        return self.by_feature(np.abs(self.coordinates(X) - self.coordinates(others)) * lengths, X.shape[1])

    def describe(self) -> str:
        return "a learned mix of the columns"

    def fits(self, dataset: Dataset) -> bool:
        return super().fits(dataset) and self.projection.ndim == 2 and len(self.projection) == len(self.features)
