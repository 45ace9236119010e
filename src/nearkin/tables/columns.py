"""What is known about a column."""

import math
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from nearkin.tables.cells import Array
from nearkin.tables.dates import show_date
from nearkin.tables.numbers import show_number

Kind: TypeAlias = Literal["number", "category", "date", "id", "text", "constant", "unclear"]
FEATURE_KINDS = "number", "category", "date"
WHOLE = "whole"  # the style of a category whose levels were declared as whole numbers


@dataclass(frozen=True)
class Column:
    """Values are float64 with NaN for numbers and dates, and int32 numbers of `levels` for categories."""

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

    def describing(self, values: Array) -> "Column":
        """With the range and the gaps of these numbers or dates."""
        low, high = float(values.min(initial=math.inf)), float(values.max(initial=-math.inf))
        if low <= high:  # and so there is no NaN
            return replace(self, missing=0, low=low, high=high)
        known = values[~np.isnan(values)]
        return replace(self.describing(known if len(known) else np.zeros(1)), missing=len(values) - len(known))

    def with_levels(self, levels: tuple[str, ...], codes: Array) -> tuple["Column", Array]:
        """With some of its levels, or all in another order, and the codes of the same cells among those."""
        places = {level: place for place, level in enumerate(levels)}
        recoded = np.array([*(places.get(level, -1) for level in self.levels), -1], np.int32)[codes]
        order = tuple(level for level in self.order if level in places)
        return replace(self, levels=levels, order=order, missing=int((recoded < 0).sum())), recoded

    def show(self, value: float) -> str | None:
        if self.kind == "category":
            return self.levels[int(value)] if value >= 0 else None
        return None if math.isnan(value) else show_date(value) if self.kind == "date" else show_number(value)

    def written(self, values: Array) -> pl.Series:
        """Many values as text."""
        distinct, places = np.unique(values, return_inverse=True)
        return pl.Series([self.show(value) for value in distinct.tolist()], dtype=pl.String).gather(places)
