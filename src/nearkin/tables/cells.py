"""A table as it was found, before its columns have kinds, and the naming of its parts in messages."""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl

from nearkin.errors import InputError
from nearkin.options import ReadOptions

type Array = npt.NDArray[Any]


@dataclass(frozen=True)
class Cells:
    origin: str  # how messages name the source
    frame: pl.DataFrame
    lines: Array  # each row's line in the file, from 1
    named: bool  # whether the source gave the column names
    place: str = "line"
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    partial: bool = False  # one row, typed or given as a dict, which may leave columns out
    # If numbers were parsed as the file was read, this goes back for the text of some columns on some lines.
    reread: Callable[[Sequence[str], Array], pl.DataFrame] | None = None

    def spelt(self, names: Sequence[str]) -> pl.DataFrame:
        """These columns as the source has them: 007 is not yet 7."""
        frame = self.frame[list(names)].cast({pl.Categorical: pl.String})
        parsed = [column.name for column in frame if self.reread and column.dtype.is_numeric()]
        return frame.with_columns(self.reread(parsed, self.lines)) if self.reread and parsed else frame

    def text(self, name: str) -> pl.Series:
        return as_text(self.spelt([name]).to_series() if self.reread else self.frame[name])

    def at(self, row: int, column: str) -> str:
        line = f", {self.place} {self.lines[row]}" if self.place else ""
        return f"{self.origin}{line}, column {quote(column)}"

    def where(self, rows: Array) -> str:
        """Some rows' lines, to follow a statement about them."""
        return f" ({self.place} {listing(self.lines[rows].tolist())})" if self.place else ""

    def take(self, rows: Array | slice) -> Cells:
        return replace(self, frame=self.frame[rows], lines=self.lines[rows])


class Request(NamedTuple):
    """What is being read. `expected` holds the training table's column names if these are new rows."""

    origin: str
    reading: ReadOptions
    expected: Sequence[str] | None = None


def quote(text: object) -> str:
    """The user's text, short and inert, for a message."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(items: Sequence[object], most: int = 5) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(quote(item) if isinstance(item, str) else str(item) for item in items[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


@functools.lru_cache(1 << 16)
def name_key(name: str) -> str:
    """Column names match whatever their case and spacing."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def name_words(name: str) -> str:
    """The words of a column's name, in lower case and parted by spaces."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()


def tidy_names(names: Sequence[object]) -> list[str]:
    """Distinct, unpadded names. One that is empty becomes `column_` and its position."""
    tidy: dict[str, None] = {}
    for position, given in enumerate(names, 1):
        name = stem = " ".join(str("" if given is None else given).split()) or f"column_{position}"
        copy = 1
        while name in tidy:
            name = f"{stem}_{(copy := copy + 1)}"
        tidy[name] = None
    return list(tidy)


def close_name(name: str, names: Sequence[str]) -> str | None:
    keys = {name_key(known): known for known in names}
    close = get_close_matches(name_key(name), keys, 1) or [key for key in keys if name and name_key(name) in key]
    return keys[close[0]] if close else None


def find_column(choice: str | int, names: Sequence[str], origin: str) -> str:
    """The column with this name, or at this position from 1."""
    text = str(choice)
    if not isinstance(choice, int):
        alike = [text] if text in names else [name for name in names if name_key(name) == name_key(text)]
        if len(alike) == 1:
            return alike[0]
    if text.isdecimal() and len(text) < 9 and 1 <= int(text) <= len(names):
        return names[int(text) - 1]
    hint = (
        f"Did you mean {quote(close)}?"
        if (close := close_name(text, names))
        else f"The columns are {listing(names, 12)}."
    )
    raise InputError(f"{origin} has no column {quote(text)}. {hint}")


def as_text(cells: pl.Series) -> pl.Series:
    """Unpadded text, with null for an empty cell. Whole numbers have no decimal point."""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    elif cells.dtype.is_nested():
        cells = pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)
    elif cells.dtype == pl.Duration:
        cells = cells.dt.to_string("polars")
    text = cells.cast(pl.String).str.strip_chars()
    return text.set(text == "", None)


def empty_cells(cells: pl.Series) -> Array:
    if cells.dtype in (pl.String, pl.Categorical):
        cells = as_text(cells)
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_null().to_numpy()


def is_empty(cells: pl.Series) -> bool:
    return bool(empty_cells(cells.head(1)).all() and empty_cells(cells).all())  # usually the first cell tells


def change_text(frame: pl.DataFrame, change: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
    """Change the cells of all text columns in one call: in a wide table, a call for each would take far longer."""
    texts = [column for column in frame if column.dtype == pl.String]
    if not texts:
        return frame
    cells, count = change(pl.concat(texts, rechunk=True)), len(frame)
    changed = {column.name: cells.slice(at * count, count).alias(column.name) for at, column in enumerate(texts)}
    return pl.DataFrame([changed.get(column.name, column) for column in frame])


def first(mask: pl.Series | Array) -> int:
    return int(np.argmax(np.asarray(mask.fill_null(False) if isinstance(mask, pl.Series) else mask)))
