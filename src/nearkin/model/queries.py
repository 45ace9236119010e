"""New rows, read by a training table's columns."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from nearkin.errors import InputError
from nearkin.model.preparing import feature_values
from nearkin.options import ReadOptions
from nearkin.tables.cells import Array, Cells, counted, find_column, quote
from nearkin.tables.identifiers import ID_NAME
from nearkin.tables.matching import Schema, conform
from nearkin.tables.sources import read_batches


class Queries(NamedTuple):
    values: Array
    usable: Array  # the rows with a value that training knows
    ids: list[pl.Series]
    cells: Cells | None  # under the training table's names, if they were read from any


def read_queries(
    source: Any, schema: Schema, reading: ReadOptions, notes: list[str], ids: Sequence[str | int] = ()
) -> Iterator[Queries]:
    """In batches, whose notes are added to `notes`. `ids` are further columns of the new rows to carry along."""
    for number, cells in enumerate(read_batches(source, reading, schema.names)):
        table = conform(cells, schema, reading)
        for before, now in zip(schema.features, table.columns, strict=True):
            if number and now.kind == "date" and before.style and before.style != now.style:
                raise InputError(
                    f"{cells.origin}, column {quote(now.name)}: earlier rows were read as {before.style}, but those "
                    f"from {cells.place} {cells.lines[0]} on are {now.style}. Pass --dates dmy or --dates mdy."
                )
        schema = schema._replace(features=table.columns)  # a spelling that one batch settled holds for the next
        usable = table.usable(schema.features)
        notes += table.notes
        if not usable.all():
            notes.append(
                f"No answer for {counted(int((~usable).sum()), 'row')} with nothing usable{cells.where(~usable)}."
            )
        carried = {name: table.cells.frame[name] for name in schema.ids if name in table.cells.frame.columns}
        named = [find_column(choice, cells.frame.columns, cells.origin) for choice in ids]
        known = {name.casefold() for name in table.cells.frame.columns}
        named = named or [
            name
            for name in cells.frame.columns
            if ID_NAME.search(name) and name.casefold() not in known and not carried
        ]
        carried |= {name: cells.frame[name] for name in named}
        trimmed = [column.str.strip_chars() if column.dtype == pl.String else column for column in carried.values()]
        yield Queries(feature_values(table, schema.features), usable, trimmed, table.cells)


def side_by_side(ids: Sequence[pl.Series], results: Sequence[pl.Series], front: bool = True) -> pl.DataFrame:
    """The user's columns and ours. Where names clash, ours keep theirs."""
    ours = {column.name for column in results}
    theirs = [column.alias(f"{column.name}_given") if column.name in ours else column for column in ids]
    return pl.DataFrame([*theirs, *results] if front else [*results, *theirs])
