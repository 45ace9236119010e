"""Reads new rows by the columns of a training table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.errors import InputError
from nearkin.options import ReadOptions
from nearkin.tables.categories import UNSEEN, texts_of
from nearkin.tables.cells import Array, Cells, close_name, counted, is_empty, listing, name_key, quote
from nearkin.tables.columns import Column
from nearkin.tables.dates import EXCEL_1970
from nearkin.tables.parser import Parser
from nearkin.tables.table import Table
from nearkin.tables.vectors import encode_vectors, read_vectors


class Schema(NamedTuple):
    """What new rows are matched against."""

    names: tuple[str, ...]  # of all columns of the training table, in order; empty for one that plays no part
    named: bool
    features: tuple[Column, ...]
    ids: tuple[str, ...]
    target: str | None


def _by_position(cells: Cells, schema: Schema) -> dict[str, str]:
    given, features = cells.frame.columns, {column.name for column in schema.features}
    layouts = [
        schema.names,
        [name for name in schema.names if name != schema.target],
        [name for name in schema.names if name in features or name in schema.ids],
        [name for name in schema.names if name in features],
    ]
    texts = {column.name for column in schema.features if column.kind == "text"}
    layouts += [[name for name in layout if name not in texts] for layout in layouts[2:] if texts < features]
    while True:
        for layout in layouts:
            if len(layout) == len(given):
                return {name: theirs for name, theirs in zip(layout, given, strict=True) if name}
        if len(given) < 2 or not is_empty(cells.frame[given[-1]]):
            raise InputError(
                f"{cells.origin} has {counted(cells.frame.width, 'column')} and no header that matches the "
                "training table. "
                f"Add a header, or give these in order: {listing(layouts[-1], 12)}."
            )
        given = given[:-1]


def pair_columns(cells: Cells, schema: Schema) -> dict[str, str]:
    """For each training column that the new rows have, its name there."""
    given = cells.frame.columns
    exact, known = set(given), set(schema.names)
    keys = {name_key(name): name for name in given if name not in known}
    pairs = {name: name if name in exact else keys.get(name_key(name), "") for name in schema.names if name}
    pairs = {name: theirs for name, theirs in pairs.items() if theirs}
    if not cells.named or not (schema.named or pairs):
        return _by_position(cells, schema)
    return pairs


def _check_positions(cells: Cells, read: list[tuple[Column, Array]], pairs: dict[str, str]) -> None:
    """With no names to go by, columns that are out of place show only by their values."""
    numbers = [(c, np.nanmedian(values)) for c, values in read if c.kind == "number" and not np.isnan(values).all()]
    strays = [c for c, middle in numbers if not 2 * c.low - c.high <= middle <= 2 * c.high - c.low]
    if len(strays) > max(len(numbers) / 2, 1):
        raise InputError(
            f"{cells.origin} has no header, and its columns seem out of place: {pairs[strays[0].name]} would be "
            f"{quote(strays[0].name)}, but is far from its values. Add a header."
        )


def read_as(parser: Parser, name: str, column: Column, notes: list[str]) -> tuple[Column, Array]:
    """The values of one column of new rows, and the column with any spelling that they settled."""
    if column.kind == "vector":
        return column, encode_vectors(read_vectors(parser.cells, name, column.vectors.shape[1]), column.vectors)
    if column.is_coded:
        cells = parser.cells.frame[name]
        codes = column.lookup.encode_cells(cells)
        if column.kind == "category" and (codes == UNSEEN).any():
            unseen = list(dict.fromkeys(texts_of(cells.filter(codes == UNSEEN))))
            notes.append(
                f"Training has no {listing(unseen)} in {quote(column.name)} "
                f"({counted((codes == UNSEEN).sum(), 'row')})."
            )
        return column, codes
    found = parser.dates(name, column) if column.kind == "date" else parser.numbers(name, column)
    if column.kind == "number" and 3000 <= column.low <= column.high < 80_000 and np.isnan(found.values).all():
        days = parser.dates(name)  # training may hold Excel's serials, under a name that does not say so
        found = (
            found
            if days.bad.any() or not (days.values > 1).any()
            else days._replace(values=days.values + EXCEL_1970, style=None)
        )
    if found.bad.any() and found.bad.sum() > (~np.isnan(found.values)).sum():
        raise InputError(
            f"{parser.complaint(name, column.kind, found)}, as it is in training, such as {column.show(column.high)}. "
            "Mend it, or leave it empty."
        )
    settled = replace(column, style=found.style) if found.style else column
    return settled, parser.accept(name, column.kind, found, notes)


def completed(cells: Cells, schema: Schema, also: Sequence[Column] = ()) -> tuple[Cells, dict[str, str]]:
    """With an empty column for each that may be left out, and each one's name there. To lack another is an error."""
    pairs, columns = pair_columns(cells, schema), (*schema.features, *also)
    taken = set(pairs.values())
    spare = [name for name in cells.frame.columns if name not in taken]
    lacking = [column.name for column in columns if column.name not in pairs]
    texts = {column.name for column in schema.features if column.kind == "text"}
    only_text = texts.issuperset(lacking) and pairs and not any(close_name(name, lacking) for name in spare[:50])
    if lacking and (only_text or (cells.partial and not (spare or also))):  # a spare name may be a misspelt one
        frame = cells.frame.with_columns(pl.lit(None, pl.String).alias(f"\0{name}") for name in lacking)
        notes = [*cells.notes, f"With no {listing(lacking)}, the answer may be less sure."]
        cells, pairs = replace(cells, frame=frame, notes=notes), pairs | {name: f"\0{name}" for name in lacking}
    elif lacking:
        hints = (
            f"It has {quote(name)}. Did you mean {quote(close)}?"
            for name in spare[:50]
            if (close := close_name(name, lacking))
        )
        hint = next(hints, "Add it, even empty, or fit again with --ignore.")
        raise InputError(f"{cells.origin} lacks the column {listing(lacking)}. {hint}")
    return cells, pairs


def conform(cells: Cells, schema: Schema, reading: ReadOptions, also: Sequence[Column] = ()) -> Table:
    """New rows with the training table's names and kinds. `also` are further columns that they must have."""
    (cells, pairs), columns = completed(cells, schema, also), (*schema.features, *also)
    parser, notes = Parser(cells, reading).for_all_columns(), cells.notes.copy()
    read = [read_as(parser, pairs[column.name], column, notes) for column in columns]
    if not cells.named:
        _check_positions(cells, read, pairs)
    seconds = {
        name.removesuffix("_2") for name in set(cells.frame.columns) - set(pairs.values()) if name.endswith("_2")
    }
    if twice := [c.name for c in columns if pairs[c.name] in seconds and f"{c.name}_2" not in schema.names]:
        notes.append(f"{cells.origin} has a second {quote(twice[0])}, which is not used.")
    frame = cells.frame[:, list(pairs.values())]
    frame.columns = list(pairs)
    values = {column.name: values for column, values in read}
    return Table(replace(cells, frame=frame), tuple(column for column, _ in read), values, notes)
