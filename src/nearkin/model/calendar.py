"""The cycles of a date: its weekday, its time of day and its season."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.tables.cells import Cells

_LEAST_ROWS = 60
_CYCLES = 1.25  # a cycle that the dates do not go round more than once says nothing that the date does not


def _day_of_year(days: Array) -> Array:
    """Counted from 1 March, so that a leap day shifts no holiday."""
    dates = np.floor(np.nan_to_num(days).clip(-1e7, 1e7)).astype(np.int64).astype("M8[D]")
    to_march = np.timedelta64(2, "M")
    march = (dates.astype("M8[M]") - to_march).astype("M8[Y]") + to_march
    return np.where(np.isnan(days), np.nan, (dates - march).astype(float))


# Two triangle waves put the seasons on a closed loop, and unlike sines have the same bits on every CPU.
_PARTS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    "time of day": (1, lambda days: np.round(days % 1 * 86_400)),
    "weekday": (7, lambda days: (np.floor(days) + 3) % 7),  # from Monday
    "day of year": (365, _day_of_year),
    "season": (365, lambda days: np.abs((days - 15) % 365.25 - 182.625)),
    "quarter season": (365, lambda days: np.abs((days - 106) % 365.25 - 182.625)),
}


class Calendar(NamedTuple):
    column: int
    parts: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.parts)

    def transform(self, values: Array, cells: Cells | None, name: str) -> Array:
        return np.column_stack([_PARTS[part][1](values) for part in self.parts])


def fit_calendar(column: int, days: Array) -> Calendar | None:
    """The parts that these dates can show, if any."""
    known = days[~np.isnan(days)]
    if len(known) < _LEAST_ROWS:
        return None
    span = np.ptp(known)
    parts = [name for name, (cycle, part) in _PARTS.items() if span >= _CYCLES * cycle and np.ptp(part(known)) > 1]
    if np.diff(np.unique(known)).min(initial=np.inf) >= 28:  # months or years, whose weekday is chance
        parts = [name for name in parts if name != "weekday"]
    return Calendar(column, tuple(parts)) if parts else None
