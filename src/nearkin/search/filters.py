"""Limits on the rows that a query may find. All come down to an interval of keys, which the sieves test."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper
from nearkin.compiled.vectors import item
from nearkin.errors import InputError

BARRED = np.iinfo(np.int64).min  # the key of a row that no query may find
_NONE = np.empty(0, np.int64)


class Filter(NamedTuple):
    """A query may find the rows whose keys lie from its `low` to its `high`, or with `outside`, the others.

    If it is `listed`, `keys` holds rows instead, and a query may find those from place `low` up to place `high`.
    """

    keys: Array = _NONE  # of each row; empty for no filter. Until it reaches a kernel, it may be a mask.
    low: Array = _NONE  # of each query, or one for all
    high: Array = _NONE
    outside: bool = False
    listed: bool = False

    @staticmethod
    def for_all(keys: Array) -> Filter:
        """Every row that is not barred."""
        return Filter(keys, np.array([BARRED]), np.array([-1 - BARRED]))

    def as_keys(self) -> Filter:
        return self._replace(keys=np.where(self.keys, 0, BARRED)) if self.keys.dtype == bool else self

    def take(self, queries: Array | slice) -> Filter:
        return self if len(self.low) < 2 else self._replace(low=self.low[queries], high=self.high[queries])


NO_FILTER = Filter()


@helper
def allows(among: Filter | None, query: int, row: int) -> bool:
    if among is None:  # settled when compiling, so it costs nothing
        return True
    key, at = item(among.keys, row), min(query, len(among.low) - 1)
    return bool((key != BARRED) & (((item(among.low, at) <= key) & (key <= item(among.high, at))) != among.outside))


@helper
def places(among: Filter | None, query: int, span: tuple[int, int]) -> tuple[int, int]:
    """Those that `row_at` takes, to go through all that the query may find in the span."""
    if among is None:
        return span
    return (among.low[query], among.high[query]) if among.listed else span


@helper
def row_at(among: Filter | None, query: int, place: int) -> int:
    """Or -1 for one that the query may not find."""
    if among is None:
        return place
    return int(item(among.keys, place)) if among.listed else place if allows(among, query, place) else -1


@dataclass(frozen=True)
class _ByKey:
    row_keys: Any
    query_keys: Any

    def _filter(self, rows: Array, queries: Array) -> Filter:
        return Filter(rows, queries, queries)


class Same(_ByKey):
    """Each query searches only the rows with its own key. `row_keys` has one for each row number."""


class Other(_ByKey):
    """Each query searches only the rows with another key than its own. `row_keys` has one for each row number."""

    def _filter(self, rows: Array, queries: Array) -> Filter:
        return Filter(rows, queries, queries, outside=True)


class Before(_ByKey):
    """Each query searches only the rows with a smaller key than its own. `row_keys` has one for each row number."""

    def _filter(self, rows: Array, queries: Array) -> Filter:
        return Filter(rows, np.full(len(queries), BARRED), queries - 1)


def _as_integers(rows: Array, queries: Array) -> tuple[Array, Array]:
    """In the same order, and never BARRED."""
    whole = all(keys.dtype.kind in "bi" or (keys.dtype.kind == "u" and keys.itemsize < 8) for keys in (rows, queries))
    if whole and min(int(rows.min(initial=0)), int(queries.min(initial=0))) > BARRED:
        return rows.astype(np.int64), queries.astype(np.int64)
    kinds = {keys.dtype.kind for keys in (rows, queries) if len(keys)}
    try:
        if len(kinds) > 1 and not (kinds <= set("biuf") or "O" in kinds):
            raise TypeError
        both = np.concatenate([keys.astype(object if kinds >= {"u", "i"} else keys.dtype) for keys in (rows, queries)])
        if (both != both).any():
            raise InputError("A filter's keys contain NaN or NaT. Give those rows or queries a key of their own.")
        ranks = np.unique(both, return_inverse=True)[1]
    except TypeError:
        raise InputError("A filter's keys must be of one kind, such as numbers, dates or text, with no gaps.") from None
    return ranks[: len(rows)], ranks[len(rows) :]


def read_filter(among: Any, n_numbers: int, n_queries: int) -> Filter:
    """From what the user gave, for an index that has handed out so many row numbers."""
    if among is None:
        return NO_FILTER
    if not isinstance(among, _ByKey):
        mask = np.asarray(among)
        if mask.shape != (n_numbers,) or (mask.dtype != bool and n_numbers):
            raise InputError(
                f"among must be Same, Other, Before, or a boolean for each of the {n_numbers:,} row numbers, removed "
                f"ones included. It is {mask.dtype} of the shape {mask.shape}."
            )
        return Filter.for_all(mask.astype(bool, copy=False))
    rows, queries = np.asarray(among.row_keys), np.asarray(among.query_keys)
    if rows.shape != (n_numbers,) or queries.shape != (n_queries,):
        raise InputError(
            f"{type(among).__name__} needs a key for each of the {n_numbers:,} row numbers, removed ones included, "
            f"and of the {n_queries:,} queries. The keys have the shapes {rows.shape} and {queries.shape}."
        )
    return among._filter(*_as_integers(rows, queries))
