"""Decides from all of a column's cells whether it holds numbers, categories, dates, IDs or free text."""

import re

import numpy as np
import polars as pl

from nearkin.tables.categories import MISSING, encode, find_levels
from nearkin.tables.cells import Array, as_text, listing, quote
from nearkin.tables.columns import Column, Kind, Parser, Quantities
from nearkin.tables.dates import like_date
from nearkin.tables.gaps import without_gaps
from nearkin.tables.numbers import like_number

ID_NAME = re.compile(
    r"(?:^|[\W_])(?i:id|uuid|guid)(?:$|[\W_\d])|[a-z](?:ID|Id)$|^(?i:(?:user|row|customer|patient|order)id)$"
)
_SERIAL_NAME = re.compile(
    r"(?i)(?:^|[\W_])(?:no|nr|key|code|index|idx|row|rowname|serial|ref|phone)s?\.?$|number$|^#$|^unnamed: \d+$"
)
_MANY = 10_000  # spellings, which are then counted as they stand to tell a category from an ID or text


def _distinct(values: Array) -> int:
    return pl.Series(values).drop_nans().n_unique()


def _mostly(found: Quantities) -> bool:
    """Whether a column is of this kind, with some bad cells, rather than a category such as 1, 2, 3, 4+."""
    good, bad = int((~np.isnan(found.values)).sum()), int(found.bad.sum())
    if bad <= max(good > 1, good // 50):
        return good > 0
    return bad <= good // 4 and _distinct(found.values) > 10


def _hints(cells: pl.Series) -> tuple[bool, bool]:
    """Whether half of a sample has the shape of numbers, and of dates. This saves reading words as both."""
    some = without_gaps(as_text(cells.gather_every(1 + len(cells) // 2000)))
    return 2 * like_number(some).sum() >= some.count(), 2 * like_date(some).sum() >= some.count()


def _quantities(parser: Parser, name: str) -> tuple[Kind, Quantities] | None:
    cells = parser.cells.frame[name]
    if cells.dtype.is_temporal():
        return "date", parser.dates(name)
    numbers, dates = (True, False) if cells.dtype.is_numeric() or name in parser.plain else _hints(cells)
    if numbers:
        found = parser.numbers(name)
        codes = (
            found.unit and (found.doubt or found.bad.any()) and not as_text(cells).str.contains(r"\d\s|^\p{Sc}").any()
        )
        if _mostly(found) and not (codes and _distinct(found.values) <= 20):
            return "number", found
    if dates and _mostly(found := parser.dates(name)):
        return "date", found
    return None


def _is_numbered(parser: Parser, name: str, known: Array) -> bool:
    """Whether whole numbers were handed out rather than measured."""
    cells, count = parser.cells, len(known)
    if (known[:64] % 1).any() or known.min() < 0 or (known != np.floor(known)).any():
        return False
    if ID_NAME.search(name):
        return True
    width = known.max() - known.min() + 1
    if width < 0.8 * count or (distinct := _distinct(known)) < 0.8 * count:
        return False
    leading = name == cells.frame.to_series().name
    if distinct >= 0.99 * count:
        years = known.min() > 1500 and known.max() < 2200
        if (_SERIAL_NAME.search(name) and width == count) or (leading and cells.named and name == "column_1"):
            return True
        if width == count and known.min() <= 1 and count >= 20:
            return True
        # Measurements this dense would repeat: about count² / (2 * width) times, as birthdays do.
        if (
            count >= 100
            and count * count / (2 * width) > 20 + 10 * (count - distinct)
            and width < 20 * count
            and not years
        ):
            return True
    if cells.frame[name].dtype == pl.String:
        text = as_text(cells.frame[name]).drop_nulls()
        if text.str.starts_with("0").any() and text.str.len_chars().n_unique() == 1 and len(text[0]) > 2:
            return True
    if _SERIAL_NAME.search(name) and count >= 20:
        return True
    return (
        leading
        and not cells.named
        and count >= 20
        and np.median(known) >= 1e5
        and (known % 10 > 0).mean() > 0.7
        and _stands_apart(parser, name)
    )


def _stands_apart(parser: Parser, name: str) -> bool:
    """Whether a nameless column of long numbers follows no other column, as a price or a size would."""
    frame = parser.cells.frame
    rank = pl.Series(parser.numbers(name).values).fill_nan(None).rank()
    for other in frame.columns[1:200]:
        text = as_text(frame[other])
        numbers = text.cast(pl.Float64, strict=False)
        group = numbers.rank() * 8 // (len(frame) + 1) if numbers.count() > len(frame) / 2 else text
        pairs = pl.DataFrame({"rank": rank, "group": group})
        explained = pairs.select(pl.col("rank").mean().over("group").var() / pl.col("rank").var()).item()
        if explained > 0.1 + 2 * group.n_unique() / len(frame):
            return False
    return True


def _kind_of_words(name: str, text: pl.Series, levels: int) -> Kind:
    count = text.count()
    unique, varied = levels == count >= 6, levels > max(count / 2, 20)
    if ID_NAME.search(name) and (levels > count / 4 or name.lower() == "id"):
        return "id"
    if unique or varied or levels > max(count / 10, 20):
        spaces = float(np.mean(text.drop_nulls().str.count_matches(" ", literal=True).to_numpy()))
        if unique or varied or spaces > 5:
            return "id" if spaces < 0.1 and levels >= 0.95 * len(text) else "text"
    return "category"


def _as_category(parser: Parser, name: str, kind: Kind | None, notes: list[str]) -> tuple[Column, Array | None]:
    text = as_text(parser.cells.frame[name])
    if kind is None and len(text) > _MANY and (distinct := text.drop_nulls().n_unique()) > _MANY:
        kind = _kind_of_words(name, text, distinct)
    if kind not in ("id", "text"):
        levels = find_levels(text)
        if kind is None and levels.names:
            kind = _kind_of_words(name, text, len(levels.names))
    if kind in ("id", "text"):
        return Column(name, kind, text.null_count()), None
    codes = encode(text, levels.names, levels.cased)
    if levels.merged:
        groups = "; ".join(listing(group) for group in levels.merged[:3]) + "; ..." * (len(levels.merged) > 3)
        notes.append(f"In {quote(name)}, these spellings are one value: {groups}.")
    if twins := [level for level in levels.names[:1000] if level[-1] in ".,;" and level[:-1] in levels.names[:1000]]:
        notes.append(
            f"In {quote(name)}, {quote(twins[0])} is not {quote(twins[0][:-1])}. If it should be, mend the file."
        )
    if levels.cased:
        notes.append(f"In {quote(name)}, codes that differ only in case are different values.")
    return Column(name, "category", int((codes == MISSING).sum()), levels.names, levels.cased), codes


def read_column(
    parser: Parser, name: str, kind: Kind | None, target: bool, notes: list[str]
) -> tuple[Column, Array | None]:
    """The column and its values. `kind` is the user's choice, if any; a target is never an ID or text."""
    reading: tuple[Kind, Quantities] | None = None
    if kind is None:
        reading = _quantities(parser, name)
    elif kind in ("number", "date"):
        reading = kind, parser.numbers(name) if kind == "number" else parser.dates(name)
    if reading is None:
        column, values = _as_category(parser, name, kind or ("category" if target else None), notes)
        varies = column.kind != "category" or len(column.levels) + (column.missing > 0) > 1
    else:
        found_kind, found = reading
        gaps = np.isnan(found.values)
        known = found.values[~gaps] if gaps.any() else found.values
        missing = len(found.values) - len(known)
        if (
            kind is None
            and not target
            and found_kind == "number"
            and not found.unit
            and _is_numbered(parser, name, known)
        ):
            repeats = name.lower() != "id" and _distinct(known) <= len(known) / 4
            return _as_category(parser, name, "category", notes) if repeats else (Column(name, "id", missing), None)
        low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
        if kind is None and not target and low == high and missing and not found.bad.any():
            return _as_category(parser, name, "category", notes)  # a tick or a blank
        values, varies = parser.accept(name, found_kind, found, notes), low < high
        column = Column(name, found_kind, missing, unit=found.unit, style=found.style, low=low, high=high)
    return (column, values) if varies or target or kind else (Column(name, "constant", column.missing), None)
