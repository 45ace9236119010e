"""The spellings of a missing value."""

import re
from collections.abc import Collection

import polars as pl

ALWAYS = r"(?i)^(?:n/?a|n\.a\.|nan|nat|null|<na>|\?+|\\n|#n/a|#[\w/]+[!?]|#nv|#{3,}|err:\d+|[-–—]{2,}|[–—])$"  # noqa: RUF001
_AMONG_NUMBERS = r"(?i)^(?:[-.*_]+|none|nil|missing|unknown|undefined|n/?d|n\.d\.|not available|no data|blank|empty)$"
_REGION = re.compile(r"EU|EMEA|APAC|APJ|LATAM|ROW|INTL|(?i:europe|asia)")  # beside these, NA is North America
_PLACES = re.compile(r"(?i)region|continent|country|market|territory")


is_gap = re.compile(ALWAYS).match


def may_be_gap(spelling: str) -> bool:
    """Whether `find_gaps` could name it."""
    return spelling in ("-", ".") or bool(is_gap(spelling))


def without_gaps(text: pl.Series) -> pl.Series:
    """For a column of numbers or dates: null wherever a cell says that it is missing."""
    return text.set(text.str.contains(f"{ALWAYS}|{_AMONG_NUMBERS}"), None)


def find_gaps(spellings: Collection[str], name: str = "") -> set[str]:
    """The same for the distinct values of a category, in which "none", "-" and even "NA" can be real."""
    gaps = set(filter(is_gap, spellings))
    others = {*spellings} - gaps - {"-", "."}
    for word, company in ("NA", "[A-Z]{2}"), ("Na", "[A-Z][a-z]?"):  # codes of countries, and chemical symbols
        if len(others) > 1 and all(re.fullmatch(company, other) for other in others):
            gaps.discard(word)
    if (any(map(_REGION.fullmatch, others)) and not any("america" in other.lower() for other in others)) or (
        _PLACES.search(name) and all(other.isupper() for other in others)
    ):
        gaps.discard("NA")
    if all(map(re.compile(r"\w").match, others)):
        gaps |= {"-", "."}.intersection(spellings)
    return gaps
