"""Decides whether a column holds numbers, categories, dates, text, vectors or IDs: as declared, or from its cells."""

from dataclasses import replace

import numpy as np
import polars as pl

from nearkin.tables.categories import MISSING, LevelLookup, Spellings, declared_levels, find_levels
from nearkin.tables.cells import Array, as_text, listing, quote
from nearkin.tables.columns import DECLARED, WHOLE, WHOLE_NUMBER, Column, Kind
from nearkin.tables.dates import are_dates, like_date
from nearkin.tables.durations import read_clocks
from nearkin.tables.gaps import ALWAYS, without_gaps
from nearkin.tables.identifiers import ID_NAME, count_distinct, is_identifier
from nearkin.tables.numbers import like_number
from nearkin.tables.parser import ParsedColumn, Parser
from nearkin.tables.vectors import find_vectors

_BREAK = r"[ |;\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\pL,\pL"  # between words or tags; some scripts write none
_MANY = 10_000  # spellings, which are then counted as they stand to tell a category from an ID or text


def _mostly(found: ParsedColumn) -> bool:
    """Whether a column is of this kind, with some bad or marked cells, rather than a category such as 1, 2, 3, 4+."""
    if found.bounds is not None and found.bounds.any():
        unmarked = found.values[~found.bounds]
        if count_distinct(unmarked) <= (2 if (unmarked % 1 > 0).any() else 10):
            return False
    if not (bad := int(found.bad.sum())):
        return not np.isnan(found.values[:64]).all() or not np.isnan(found.values).all()
    good = int((~np.isnan(found.values)).sum())
    if bad <= max(good > 1, good // 50):
        return good > 0
    return bad <= good // 4 and count_distinct(found.values) > 10


def _as_numbers(parser: Parser, name: str) -> tuple[Kind, ParsedColumn] | None:
    found, cells = parser.numbers(name), parser.cells.frame[name]
    if not _mostly(found):
        return None
    if not found.unit and not ID_NAME.search(name) and are_dates(name, found.values):
        return "date", parser.dates(name)
    mixed = found.unit and (found.conflict or found.bad.any()) and count_distinct(found.values) <= 20
    codes = mixed and not as_text(cells).str.contains(r"\d\s|\p{Sc}|%").any()  # such as 1st, 2nd and 3rd, or 4A and 4B
    return None if codes else ("number", found)


def _quantities(parser: Parser, name: str) -> tuple[Kind, ParsedColumn] | None:
    cells = parser.cells.frame[name]
    if cells.dtype == pl.Duration:
        return "number", parser.numbers(name)
    if cells.dtype.is_temporal():
        return "date", parser.dates(name)
    if parser.plain(name) is not None:
        return _as_numbers(parser, name)
    if cells.dtype != pl.String:
        return None
    some = without_gaps(as_text(cells.gather_every(1 + len(cells) // 2000)))  # so that words are not read as both
    if 2 * like_number(some).sum() >= some.count() and (numbers := _as_numbers(parser, name)):
        return numbers
    clocks = 2 * some.str.contains(r"^(?:-?\d+ days?,? \+?)?\d+:").sum() > some.count()
    if clocks and read_clocks(as_text(cells), name).are_durations() and _mostly(found := parser.durations(name)):
        return "number", found
    if 2 * like_date(some).sum() >= some.count() and _mostly(found := parser.dates(name)):
        return "date", found
    return None


def _kind_of_words(name: str, spellings: Spellings, levels: int) -> Kind:
    uses = np.bincount(spellings.places, minlength=len(spellings.texts)) * spellings.texts.is_not_null().to_numpy()
    count = int(uses.sum())
    unique, varied = levels == count >= 6, levels > max(count / 2, 20)
    if ID_NAME.search(name) and (levels > count / 4 or name.lower() == "id"):
        return "id"
    if unique or varied or levels > max(count / 10, 20):
        spaces = (spellings.texts.str.count_matches(_BREAK).fill_null(0).to_numpy() * uses).sum() / count
        if unique or varied or spaces > 5:
            return "id" if spaces < 0.1 and levels >= 0.95 * len(spellings.places) else "text"
    return "category"


def _as_text(name: str, spellings: Spellings) -> tuple[Column, Array]:
    used = np.bincount(spellings.places, minlength=len(spellings.texts)) > 0
    texts = spellings.texts.scatter(np.flatnonzero(~used), None)
    texts = texts.set(texts.str.contains(ALWAYS), None)
    codes = (texts.rank("dense").cast(pl.Int32) - 1).fill_null(MISSING).to_numpy().take(spellings.places)
    return Column(name, "text", int((codes == MISSING).sum()), tuple(texts.drop_nulls().unique().sort())), codes


def _as_category(parser: Parser, name: str, kind: Kind | None, notes: list[str]) -> tuple[Column, Array | None]:
    cells = parser.cells.frame[name]
    spellings = Spellings.of(parser.cells.text(name) if cells.dtype.is_numeric() else cells)
    if kind is None and len(spellings.texts) > _MANY:
        kind = _kind_of_words(name, spellings, spellings.texts.count())
    if kind not in ("id", "text"):
        levels = find_levels(spellings, name)
        if kind is None and (len(levels.names) > 5 or (levels.names and ID_NAME.search(name))):
            kind = _kind_of_words(name, spellings, len(levels.names))
    if kind == "text":
        return _as_text(name, spellings)
    if kind == "id":
        return Column(name, kind, int(spellings.texts.is_null().to_numpy()[spellings.places].sum())), None
    codes = LevelLookup(levels.names, levels.cased).encode(spellings)
    if levels.merged:
        groups = "; ".join(listing(group) for group in levels.merged[:3]) + "; ..." * (len(levels.merged) > 3)
        notes.append(f"In {quote(name)}, these spellings are one value: {groups}.")
    if levels.cased:
        notes.append(f"In {quote(name)}, codes that differ only in case are different values.")
    return Column(name, "category", int(np.count_nonzero(codes == MISSING)), levels.names, levels.cased), codes


def _as_declared(cells: pl.Series) -> tuple[Column, Array | None]:
    levels = declared_levels(cells)
    whole = all(WHOLE_NUMBER.fullmatch(level) for level in levels.names)
    column = Column(
        cells.name, "category", cells.null_count(), levels.names, levels.cased, style=WHOLE if whole else None
    )
    order = tuple(cells.drop_nulls().unique().sort())
    return replace(column, order=order), column.lookup.encode_cells(cells)


def _guessed_quantity(
    parser: Parser, name: str, kind: Kind, found: ParsedColumn, notes: list[str]
) -> tuple[Column, Array | None] | None:
    """What a feature that reads as numbers or dates is instead, if anything."""
    if found.conflict:
        notes.append(f"{found.conflict}, so the column is a category.")
        return _as_category(parser, name, "category", notes)
    if found.ambiguity and parser.tolerant:
        notes.append(found.ambiguity)
        return Column(name, "unclear", int(np.isnan(found.values).sum())), None
    if kind == "number" and not found.unit and is_identifier(parser.cells, name, found.values):
        missing = int(np.isnan(found.values).sum())
        repeats = name.lower() != "id" and count_distinct(found.values) <= (len(found.values) - missing) / 4
        return _as_category(parser, name, "category", notes) if repeats else (Column(name, "id", missing), None)
    return None


def read_column(
    parser: Parser, name: str, kind: Kind | None, target: bool, notes: list[str]
) -> tuple[Column, Array | None]:
    """The column and its values. `kind` is the user's choice, if any; a target is never an ID or text."""
    cells, guessing = parser.cells.frame[name], kind is None and not target
    reading: tuple[Kind, ParsedColumn] | None = None
    if guessing and (found_vectors := find_vectors(cells)):
        vectors, codes = found_vectors
        column = Column(name, "vector", int((codes == MISSING).sum()), vectors=vectors)
        return (column, codes) if len(vectors) > 1 else (Column(name, "constant", column.missing), None)
    if kind is None:
        reading = _quantities(parser, name)
    elif kind in ("number", "date"):
        reading = kind, parser.numbers(name) if kind == "number" else parser.dates(name)
    if reading is None:
        if kind == "text":
            column, values = _as_category(parser, name, kind, notes)
            column = replace(column, style=DECLARED)
        elif cells.dtype == pl.Enum and kind != "id":
            column, values = _as_declared(cells)
        else:
            column, values = _as_category(parser, name, kind or ("category" if target else None), notes)
        varies = column.kind != "category" or len(column.levels) > 1 or 0 < column.missing < len(cells) - 1
    else:
        if guessing and (instead := _guessed_quantity(parser, name, *reading, notes)):
            return instead
        found_kind, found = reading
        column = Column(name, found_kind, unit=found.unit, style=found.style).describing(found.values)
        varies = column.low < column.high
        if guessing and not varies and column.missing and not found.bad.any():
            return _as_category(parser, name, "category", notes)  # a tick or a blank
        values = parser.accept(name, found_kind, found, notes)
    return (column, values) if varies or not guessing else (Column(name, "constant", column.missing), None)
