"""A table with typed columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from nearkin.errors import InputError
from nearkin.options import Reading
from nearkin.tables.cells import Array, Cells
from nearkin.tables.columns import MEASURED, Column, Kind, Parser
from nearkin.tables.kinds import read_column


@dataclass(frozen=True)
class Table:
    cells: Cells
    columns: tuple[Column, ...]
    values: dict[str, Array]  # of the numbers, dates and categories
    notes: list[str]

    def __len__(self) -> int:
        return len(self.cells.lines)

    def named(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    def take(self, rows: Array) -> "Table":
        return replace(self, cells=self.cells.take(rows), values={name: v[rows] for name, v in self.values.items()})

    def discreet(self) -> "Table":
        """Without the notes that quote cells or the file's path."""
        notes = [note.replace(f"{self.cells.origin}, line", "Line") for note in self.notes if " is not a " not in note]
        return replace(self, notes=notes)

    def has_value(self, name: str) -> Array:
        values = self.values[name]
        return ~np.isnan(values) if values.dtype.kind == "f" else values >= 0


def type_table(
    cells: Cells, reading: Reading, kinds: Mapping[str, Kind], ignored: Collection[str] = (), target: str | None = None
) -> Table:
    """Read each column that is not ignored, as its kind in `kinds` or else as its cells suggest."""
    if cells.frame.is_empty():
        raise InputError(f"{cells.origin} has no rows. If its one line is data, pass --no-header.")
    parser = Parser(cells, reading)
    notes = parser.notes
    read = [
        read_column(parser, name, kinds.get(name), name == target, notes)
        for name in cells.frame.columns
        if name not in ignored
    ]
    values = {column.name: values for column, values in read if values is not None and column.kind in MEASURED}
    return Table(cells, tuple(column for column, _ in read), values, notes)
