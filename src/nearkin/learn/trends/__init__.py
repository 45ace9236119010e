"""Functions of the features along which each neighbour is adjusted for how it differs from the query."""

from typing import Protocol

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset


class Trend(Protocol):
    @property
    def memorises(self) -> bool:
        """Whether its errors on its own training rows are much smaller than on new ones, and so tell of no spread."""

    @property
    def extrapolates(self) -> bool:
        """Whether it may carry an answer beyond the targets seen."""

    def predict(self, X: Array) -> Array:
        """The value, or each class's probability, as (rows, outputs)."""

    def changes(self, starts: Array, end: Array) -> Array:
        """`predict(end) - predict(starts)` for several rows and one, split exactly: (rows, features, outputs)."""

    def fits(self, dataset: Dataset) -> bool:
        """Whether every index and shape that a kernel would trust is right. It is asked of a loaded model."""
