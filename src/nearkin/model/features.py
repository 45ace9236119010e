"""The stage between the user's columns and the features that the model learns from.

A column may become several features. Each knows its source, so that all that is shown speaks of the user's columns.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import sum_by_source
from nearkin.model.calendar import fit_calendar
from nearkin.tables.columns import Column


class Encoder(Protocol):
    """Makes further numbers from one column."""

    @property
    def column(self) -> int: ...

    @property
    def width(self) -> int: ...

    def transform(self, values: Array) -> Array:
        """From the column's values to (rows, width)."""


class FeatureMap(NamedTuple):
    """Each column is the feature of its own number, and the encoders' features follow."""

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
        return *(len(column.levels) for column in self.columns), *[0] * sum(each.width for each in self.encoders)

    def transform(self, values: Array) -> Array:
        more = [encoder.transform(values[:, encoder.column]) for encoder in self.encoders]
        return np.hstack([values, *more]) if more else values

    def by_column(self, amounts: Array) -> Array:
        """Sums (rows, features) to (rows, columns)."""
        return sum_by_source(amounts, self.sources, len(self.columns))


def fit_encoders(columns: Sequence[Column], values: Array) -> tuple[Encoder, ...]:
    calendars = (fit_calendar(at, values[:, at]) for at, column in enumerate(columns) if column.kind == "date")
    return tuple(calendar for calendar in calendars if calendar)
