"""The spaces in which neighbours are looked for."""

from abc import abstractmethod
from typing import ClassVar, Protocol

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset, sum_by_source


class Embedding(Protocol):
    """Maps rows to *coordinates*, each of which follows one feature, and perhaps on from there to other *points*."""

    learned: ClassVar[bool] = False  # if so, its distances suit a softmax at a temperature of 1
    metric: str  # between points; for kriging and the ensemble, "manhattan" or "sqeuclidean"
    features: Array  # the feature of each coordinate

    @abstractmethod
    def coordinates(self, X: Array) -> Array: ...

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def fits(self, dataset: Dataset) -> bool:
        """Whether every index and shape that a kernel would trust is right. It is asked of a loaded model."""

    @property
    def squared(self) -> bool:
        return self.metric == "sqeuclidean"

    def transform(self, X: Array) -> Array:
        """The points."""
        return self.coordinates(X)

    def backproject(self, grad: Array) -> Array:
        """From a gradient on the points to the one on the coordinates."""
        return grad

    def differences(self, X: Array, others: Array) -> Array:
        """How far each row is from the other, or from its own among the others, in each feature."""
        return self.by_feature(np.abs(self.coordinates(X) - self.coordinates(others)), X.shape[1])

    def by_feature(self, parts: Array, n_features: int) -> Array:
        """Sums an amount for each row and coordinate."""
        return sum_by_source(parts, self.features, n_features)
