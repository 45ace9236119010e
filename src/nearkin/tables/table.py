"""A table with typed columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from nearkin.compiled.threads import parallel_map
from nearkin.errors import InputError
from nearkin.options import ReadOptions
from nearkin.tables.categories import MISSING
from nearkin.tables.cells import Array, Cells, listing
from nearkin.tables.columns import FEATURE_KINDS, Column, Kind
from nearkin.tables.kinds import read_column
from nearkin.tables.parser import Parser

_WORTH_THREADS = 10_000  # rows
_UNUSED = {"id": "IDs", "text": "free text", "constant": "constant"}


@dataclass(frozen=True)
class Table:
    cells: Cells
    columns: tuple[Column, ...]
    values: dict[str, Array]  # of the columns that can be features
    notes: list[str]

    def __len__(self) -> int:
        return len(self.cells.lines)

    def named(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    def take(self, rows: Array) -> Table:
        columns, values = [], {name: cells[rows] for name, cells in self.values.items()}
        for column in self.columns:
            if column.name in values:
                column, values[column.name] = column.keeping(values[column.name])
            columns.append(column)
        return replace(self, cells=self.cells.take(rows), columns=tuple(columns), values=values)

    def left_out(self, used: Collection[str]) -> list[str]:
        """A sentence on the columns that are not compared, if there are any."""
        groups = {
            label: [c.name for c in self.columns if c.kind == kind and c.name not in used]
            for kind, label in _UNUSED.items()
        }
        parts = [f"{listing(names)} ({label})" for label, names in groups.items() if names]
        return [f"Left out of the distance: {'; '.join(parts)}."] if parts else []

    def usable(self, columns: Collection[Column]) -> Array:
        """The rows with a value in any of these columns."""
        rows: Array = np.any([_are_known(column, self.values[column.name]) for column in columns], axis=0)
        return rows

    def has_value(self, name: str) -> Array:
        return _are_known(self.named(name), self.values[name])


def _are_known(column: Column, values: Array) -> Array:
    """A level that training lacks says nothing, but a new text or vector does."""
    return values > MISSING if column.kind == "category" else values != MISSING if column.is_coded else values == values


def type_table(
    cells: Cells,
    reading: ReadOptions,
    kinds: Mapping[str, Kind],
    ignored: Collection[str] = (),
    target: str | None = None,
    tolerant: bool = False,
) -> Table:
    """Read each column that is not ignored, as its kind in `kinds` or else as its cells suggest."""
    if cells.frame.is_empty():
        raise InputError(f"{cells.origin} has no rows. If its one line is data, pass --no-header.")
    parser = Parser(cells, reading, tolerant).for_all_columns()
    notes = {name: list[str]() for name in cells.frame.columns if name not in ignored}
    read = parallel_map(
        lambda name: read_column(parser, name, kinds.get(name), name == target, notes[name]),
        list(notes),
        None if len(cells.lines) > _WORTH_THREADS else 1,
    )
    values = {column.name: values for column, values in read if values is not None and column.kind in FEATURE_KINDS}
    return Table(cells, tuple(column for column, _ in read), values, [*cells.notes, *chain(*notes.values())])
