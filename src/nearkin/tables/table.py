"""A table with typed columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from nearkin.errors import InputError
from nearkin.options import Reading
from nearkin.tables.cells import Array, Cells, quote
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

    def discreet(self, shown: Collection[str]) -> "Table":
        """With the values of the `shown` columns alone, and no note that quotes a cell or the file's path."""
        hidden = [column.name for column in self.columns if column.kind in MEASURED and column.name not in shown]
        columns = tuple(Column(c.name, "id", c.missing) if c.name in hidden else c for c in self.columns)
        notes = [
            note for note in self.notes if not note.startswith((self.cells.origin, *(f"In {quote(n)}" for n in hidden)))
        ]
        return replace(self, columns=columns, notes=notes)

    def usable(self, columns: Collection[Column]) -> Array:
        """The rows with a value in any of these columns."""
        rows: Array = np.any([self.has_value(column.name) for column in columns], axis=0)
        return rows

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
