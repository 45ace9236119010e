"""The stage between the user's columns and the features that the model learns from.

A column may become several features. Each knows its source, so that all that is shown speaks of the user's columns.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import sum_by_source
from nearkin.tables.cells import Cells
from nearkin.tables.columns import CONTENT_KINDS, Column


class Encoder(Protocol):
    """Makes further numbers from one column."""

    @property
    def column(self) -> int: ...

    @property
    def width(self) -> int: ...

    def transform(self, values: Array, cells: Cells | None, name: str) -> Array:
        """From the column's values to (rows, width). New rows' `cells` hold, under `name`, what training lacks."""


class FeatureMap(NamedTuple):
    """Each column is the feature of its own number, which is empty for text and vectors. The encoders' follow."""

    columns: Sequence[Column]
    encoders: tuple[Encoder, ...] = ()

    @property
    def sources(self) -> Array:
        """The column of each feature."""
        return np.array(
            [*range(len(self.columns)), *(each.column for each in self.encoders for _ in range(each.width))]
        )

    @property
    def n_levels(self) -> tuple[int, ...]:
        own = (len(column.levels) * (column.kind == "category") for column in self.columns)
        return *own, *[0] * sum(each.width for each in self.encoders)

    def transform(self, values: Array, cells: Cells | None = None) -> Array:
        more = [each.transform(values[:, each.column], cells, self.columns[each.column].name) for each in self.encoders]
        empty = [at for at, column in enumerate(self.columns) if column.kind in CONTENT_KINDS]
        if not (more or empty):
            return values
        X = np.hstack([values, *more])
        X[:, empty] = np.nan
        return X

    def by_column(self, amounts: Array) -> Array:
        """Sums (rows, features) to (rows, columns)."""
        return sum_by_source(amounts, self.sources, len(self.columns))
