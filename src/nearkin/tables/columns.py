"""What is known about a column."""

import functools
import math
import re
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from nearkin.tables.categories import LevelLookup
from nearkin.tables.cells import Array
from nearkin.tables.dates import show_date
from nearkin.tables.numbers import show_number

type Kind = Literal["number", "category", "date", "text", "vector", "id", "constant", "unclear"]
PLAIN_KINDS = "number", "category", "date"
CONTENT_KINDS = "text", "vector"  # compared by what is in each cell, which no one number can stand for
FEATURE_KINDS = *PLAIN_KINDS, *CONTENT_KINDS
DECLARED = "declared"  # the style of text that the user named as such
WHOLE = "whole"  # the style of a category whose levels were declared as whole numbers
WHOLE_NUMBER = re.compile("0|-?[1-9][0-9]{0,14}")


@dataclass(frozen=True)
class Column:
    """Values are float64 with NaN for numbers and dates, and otherwise int32 numbers of `levels` or `vectors`."""

    name: str
    kind: Kind
    missing: int = 0
    levels: tuple[str, ...] = ()
    cased: bool = False  # levels can differ by case alone
    unit: str = ""
    style: str | None = None  # the decimal mark, or the order of a date's or a clock's parts, if the cells showed it
    low: float = 0.0
    high: float = 0.0
    order: tuple[str, ...] = ()  # the levels in the order that the source declared, if it did
    vectors: Array = field(default_factory=lambda: np.empty((0, 0), np.float32), compare=False, repr=False)

    @property
    def is_coded(self) -> bool:
        return self.kind == "category" or self.kind in CONTENT_KINDS

    @functools.cached_property
    def lookup(self) -> LevelLookup:
        return LevelLookup(self.levels, self.cased, exact=self.kind == "text")

    def describing(self, values: Array) -> Column:
        """With the range and the gaps of these numbers or dates."""
        low, high = float(values.min(initial=math.inf)), float(values.max(initial=-math.inf))
        if low <= high:  # and so there is no NaN
            return replace(self, missing=0, low=low, high=high)
        known = values[~np.isnan(values)]
        return replace(self.describing(known if len(known) else np.zeros(1)), missing=len(values) - len(known))

    def with_levels(self, levels: tuple[str, ...], codes: Array) -> tuple[Column, Array]:
        """With some of its levels, or all in another order, and the codes of the same cells among those."""
        places = {level: place for place, level in enumerate(levels)}
        recoded = np.array([*(places.get(level, -1) for level in self.levels), -1], np.int32)[codes]
        order = tuple(level for level in self.order if level in places)
        return replace(self, levels=levels, order=order, missing=int((recoded < 0).sum())), recoded

    def keeping(self, values: Array) -> tuple[Column, Array]:
        """The column of some rows, which tells nothing of the others: no level, and no end of a range."""
        if not self.is_coded:
            return self.describing(values), values
        used = np.unique(values[values >= 0])
        if self.kind != "vector":
            return self.with_levels(tuple(self.levels[code] for code in used), values)
        codes = np.where(values < 0, values, np.searchsorted(used, values)).astype(np.int32)
        return replace(self, vectors=self.vectors[used], missing=int((values < 0).sum())), codes

    def show(self, value: float) -> str | None:
        if self.kind == "vector" and value >= 0:
            vector = self.vectors[int(value)]
            return f"[{', '.join(f'{number:.3g}' for number in vector[:3])}{', ...' * (len(vector) > 3)}]"
        if self.is_coded:
            return self.levels[int(value)] if value >= 0 else None
        if math.isnan(value):
            return None
        return show_date(value, 0 <= self.low <= self.high < 1) if self.kind == "date" else show_number(value)

    def written(self, values: Array) -> pl.Series:
        """Many values as text."""
        distinct, places = np.unique(values, return_inverse=True)
        return pl.Series([self.show(value) for value in distinct.tolist()], dtype=pl.String).gather(places)
