"""Lengths of time that are written like a clock, such as 58:10 or 1:01:10, as seconds."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.tables.cells import Array

_CLOCK = (
    r"^(?:(?<days>-?\d+) days?,? \+?)?(?<first>\d{1,4}):(?<second>[0-5]\d)(?::(?<third>[0-5]\d))?(?<part>[.,]\d+)?$"
)
MINUTES, HOURS = "m:s", "h:m"  # what a cell of two parts holds
_NAMES = {
    HOURS: re.compile(r"(?i)hours|(?<![a-z])hrs(?![a-z])"),
    MINUTES: re.compile(r"(?i)minutes|(?<![a-z])(?:mins|laps?|laptime|pace)(?![a-z])"),
}


class Clocks(NamedTuple):
    """Each cell's seconds by either reading of two parts, or NaN if it is no clock."""

    by_minutes: Array
    by_hours: Array
    has_days: bool
    named: str | None  # the reading that the column's name suggests

    @property
    def _two_parts(self) -> Array:
        return self.by_minutes < self.by_hours

    def style(self) -> str | None:
        """The reading of two parts that the cells or the column's name show, if any."""
        two, three = self.by_minutes[self._two_parts], self.by_minutes[self.by_minutes == self.by_hours]
        if not len(two):
            return None
        if self.named and not (two % 1).any():
            return self.named
        if two.max() >= 3600:
            return HOURS if not (two % 1).any() else MINUTES
        if (two % 1).any() or two.max() > 24 * 60:
            return MINUTES
        # Who writes minutes and seconds adds hours only when there are some, and then they are few.
        return MINUTES if len(three) and three.min() >= 3600 and np.median(three) < 8 * np.median(two) else None

    def are_durations(self) -> bool:
        """Whether they cannot all be times of day."""
        return self.has_days or self.style() is not None or bool((self.by_hours > 86_400).any())


def read_clocks(text: pl.Series, name: str) -> Clocks:
    parts = text.str.extract_groups(_CLOCK).struct.unnest().select(pl.all().str.replace(",", ".").cast(pl.Float64))
    days, first, second, third, part = (column.to_numpy() for column in parts)
    rest = np.nan_to_num(days) * 86_400 + np.nan_to_num(part)
    by_hours = first * 3600 + second * 60 + np.nan_to_num(third) + rest
    by_minutes = np.where(np.isnan(third), first * 60 + second + rest, by_hours)
    named = next((style for style, pattern in _NAMES.items() if pattern.search(name)), None)
    return Clocks(by_minutes, by_hours, bool(parts["days"].count()), named)
