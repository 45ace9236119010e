"""The spellings of a missing value."""

import polars as pl

_ALWAYS = r"(?i)^(?:n/?a|n\.a\.|nan|nat|null|<na>|\?+|\\n|#n/a|#[\w/]+[!?]|#nv|#{3,}|err:\d+|[-–—]{2,}|[–—])$"  # noqa: RUF001
_AMONG_NUMBERS = r"(?i)^(?:[-.*_]+|none|nil|missing|unknown|undefined|n/?d|n\.d\.|not available|no data|blank|empty)$"


def without_gaps(text: pl.Series) -> pl.Series:
    """For a column of numbers or dates: null wherever a cell says that it is missing."""
    return text.set(text.str.contains(f"{_ALWAYS}|{_AMONG_NUMBERS}"), None)


def is_gap(spelling: pl.Series) -> pl.Series:
    """The same for the distinct values of a category, in which "none", "-" and even "NA" can be real."""
    gap = spelling.str.contains(_ALWAYS)
    others = spelling.filter(~gap & ~spelling.is_in(["-", "."]))
    if len(others) > 1 and others.str.contains("^[A-Z]{2}$").all():  # codes of countries or regions
        gap &= spelling != "NA"
    if others.str.contains(r"^\w").all():
        gap |= spelling.is_in(["-", "."])
    return gap
