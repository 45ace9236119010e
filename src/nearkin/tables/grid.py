"""A file's records before it is known which of them are the table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.tables.cells import Array

type Row = Sequence[str | None]


class Grid(NamedTuple):
    """Consecutive records, padded to one width. Below the header, a column may have a type."""

    frame: pl.DataFrame
    lines: Array
    sizes: Array  # the cells that each record really had

    def take(self, rows: Array | slice) -> Grid:
        return Grid(self.frame[rows], self.lines[rows], self.sizes[rows])

    def rows(self) -> list[list[str | None]]:
        return list(map(self.row, range(len(self.frame))))

    def row(self, at: int) -> list[str | None]:
        return [None if cell is None else str(cell).strip() or None for cell in self.frame.row(at)]


def join(grids: Sequence[Grid]) -> Grid:
    frame = pl.concat([grid.frame for grid in grids], how="diagonal")
    return Grid(frame, np.concatenate([grid.lines for grid in grids]), np.concatenate([grid.sizes for grid in grids]))


def filled(row: Row) -> int:
    return len(row) - row.count(None)
