"""Which stored rows a search may find: conditions such as `year>=2015`, and columns that must be the same."""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.errors import InputError
from nearkin.model.classes import in_order
from nearkin.options import ReadOptions
from nearkin.tables.categories import MISSING, UNSEEN
from nearkin.tables.cells import Array, Cells, close_name, find_column, listing, quote
from nearkin.tables.columns import Column
from nearkin.tables.frames import cells_of
from nearkin.tables.matching import read_as
from nearkin.tables.parser import Parser

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "=<": operator.le,
    "=>": operator.ge,
    "!=": operator.ne,
    "<>": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_SIGN = re.compile("|".join(_COMPARISONS))


class StoredColumns(NamedTuple):
    """All columns of the stored rows, whether or not rows are compared by them."""

    origin: str
    names: Sequence[str]
    read: Callable[[str], tuple[Column, Array]]

    def find(self, name: str | int) -> tuple[Column, Array]:
        """With NaN for a gap."""
        column, values = self.read(find_column(name, self.names, self.origin))
        if column.kind == "vector":
            raise InputError(f"{quote(column.name)} holds lists, which no condition can compare.")
        return column, np.where(values < 0, np.nan, values) if column.is_coded else values


def _split(condition: str, names: Sequence[str]) -> tuple[str, str, str]:
    """A column's name, or a value, may itself hold a sign."""
    signs = list(_SIGN.finditer(str(condition)))
    if not signs:
        raise InputError(f"{quote(condition)} is no condition. Write COLUMN=VALUE, or use != < <= > >=, in quotes.")
    sign = next((sign for sign in signs if condition[: sign.start()].strip() in names), signs[0])
    return condition[: sign.start()].strip(), sign[0], condition[sign.end() :].strip()


def _level(column: Column, text: str) -> float:
    if (code := column.lookup.encode_texts([text])[0]) == UNSEEN:
        close = close_name(text, column.levels[:5000])
        hint = f"Did you mean {quote(close)}?" if close else f"Its values are {listing(column.levels, 12)}."
        raise InputError(f"No row has {quote(text)} in {quote(column.name)}. {hint}")
    return np.nan if code == MISSING else float(code)


def _months_in(date: str) -> int:
    """Of the year, quarter or month that it names, or 0 for a day or a time."""
    numbers, named = re.findall(r"\d+", date), re.search(r"[^\W\d]", date)
    if re.search(r"(?i)q[1-4]", date):
        return 3
    if re.fullmatch(r"\d{4}", date):
        return 12
    return int(len(numbers) == 1 if named else len(numbers) == 2)


def _quantity(column: Column, values: Array, text: str, reading: ReadOptions) -> tuple[Array, float]:
    """A day, a month, a quarter or a year stands for all times in it."""
    months = _months_in(text) if column.kind == "date" else 0
    if re.match(r"[<>~≤≥]", text):  # which a cell may start with, and the reader would pass over
        raise InputError(f"The value {quote(text)} starts with a sign. Write one comparison, such as >=.")
    cell = replace(cells_of([(column.name, [text + "-01-01" * (months == 12)])], "the condition"), named=True, place="")
    both = np.append(values, read_as(Parser(cell, reading), column.name, column, [])[1])
    if column.kind == "date" and ":" not in text:
        both = np.floor(both)
    if months:
        both = np.where(
            np.isnan(both), np.nan, np.nan_to_num(both).astype("M8[D]").astype("M8[M]").astype(int) // months
        )
    return both[:-1], float(both[-1])


def _meeting(condition: str, stored: StoredColumns, reading: ReadOptions) -> Array:
    name, sign, text = _split(condition, stored.names)
    (column, values), compare = stored.find(name), _COMPARISONS[sign]
    orders = compare not in (operator.eq, operator.ne)
    if column.is_coded and orders:
        column, codes = in_order(column, np.nan_to_num(values, nan=MISSING).astype(int), ())
        if not column.order:
            raise InputError(f"The values of {quote(column.name)} have no order. Compare them with = or !=.")
        values = np.where(codes < 0, np.nan, codes)
    if re.fullmatch(r"'.*'|\".*\"", text) and text not in column.levels:
        text = text[1:-1]
    values, value = (values, _level(column, text)) if column.is_coded else _quantity(column, values, text, reading)
    if np.isnan(value) and orders:
        raise InputError(f"{quote(condition)} has no value to compare with.")
    met: Array = compare(np.isnan(values), True) if np.isnan(value) else compare(values, value) & ~np.isnan(values)
    return met


def meeting(conditions: Sequence[str], stored: StoredColumns, reading: ReadOptions) -> Array:
    """A mask of the rows that meet all conditions. A gap meets only `COLUMN=`."""
    return np.logical_and.reduce([_meeting(condition, stored, reading) for condition in conditions])  # type: ignore[no-any-return]


def values_for(column: Column, new: Cells, name: str, reading: ReadOptions) -> Array:
    """New rows' values, to compare with those from `StoredColumns.find`."""
    values = read_as(Parser(new, reading), name, column, [])[1]
    return np.where(values < 0, np.nan, values) if column.is_coded else values


def shared_keys(stored: Array, asked: Array) -> tuple[Array, Array]:
    """A number for each row of two tables of values, equal where all values are. A gap equals nothing."""
    both = np.vstack([stored, asked])
    keys = np.zeros(len(both), np.int64)
    for values in both.T:
        keys = np.unique(keys * len(both) + np.unique(values, return_inverse=True)[1], return_inverse=True)[1]
    gaps, count = np.isnan(both).any(axis=1), len(stored)
    return np.where(gaps[:count], -1, keys[:count]), np.where(gaps[count:], -2, keys[count:])
