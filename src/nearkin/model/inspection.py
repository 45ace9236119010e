"""How a table was read, and the columns that the user's options name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack, cast

from nearkin.errors import InputError
from nearkin.model.display import Block, Renderable, TableBlock
from nearkin.options import ColumnOptions, Keywords, Options, documented
from nearkin.tables.cells import Cells, counted, find_column, quote
from nearkin.tables.columns import PLAIN_KINDS, Column, Kind
from nearkin.tables.sources import read_cells
from nearkin.tables.table import Table, type_table

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}


class ColumnRoles(NamedTuple):
    target: str | None
    ignored: set[str]
    ids: list[str]
    group: str | None
    kinds: dict[str, Kind]
    time: str | None


def choose_columns(cells: Cells, given: ColumnOptions) -> ColumnRoles:
    names, options = cells.frame.columns, Options(**vars(given))

    def one(choice: str | int | None) -> str | None:
        return None if choice is None else find_column(choice, names, cells.origin)

    def several(choices: Sequence[str | int]) -> list[str]:
        parts = (
            part
            for choice in choices
            for part in (choice.split(",") if isinstance(choice, str) and choice not in names else [choice])
        )
        return list(dict.fromkeys(find_column(part, names, cells.origin) for part in parts))

    target, group, time = one(options.target), one(options.group), one(options.time)
    ids, ignored = several(options.id), set(several(options.ignore))
    kinds: dict[str, Kind] = dict.fromkeys(ids, "id")
    for setting in options.kind:
        name, _, kind = setting.rpartition("=")
        if kind not in (*PLAIN_KINDS, "text"):
            raise InputError(f"--kind takes COLUMN=number, category, date or text, not {quote(setting)}.")
        kinds[find_column(name, names, cells.origin)] = cast("Kind", kind)
    if target in {*ignored, *ids, group} - {None}:
        raise InputError(f"{quote(target)} is the target, so it cannot also be given to --ignore, --id or --group.")
    if time in {*ignored, *ids, group, target} - {None}:
        raise InputError(f"{quote(time)} is the --time, so it cannot also be the target, an ID, a group or ignored.")
    if group:
        kinds[group] = "category"
    return ColumnRoles(target, ignored - {*ids, group}, [name for name in ids if name != group], group, kinds, time)


def _details(column: Column) -> str:
    if column.kind == "category":
        return f"{len(column.levels):,}: {', '.join((column.order or column.levels)[:12])}"
    if column.kind in PLAIN_KINDS:
        return f"{column.show(column.low)} to {column.show(column.high)} {column.unit}"
    if column.kind == "vector":
        return f"lists of {counted(column.vectors.shape[1], 'number')}"
    return f"{len(column.levels):,} different; used if it helps" if column.kind == "text" else "left out"


@dataclass(frozen=True, repr=False)
class Inspection(Renderable):
    """Each of the `columns` has a `name`, a `kind`, `missing` cells, and `levels` or `low`, `high` and `unit`."""

    rows: int
    columns: tuple[Column, ...]
    header: bool
    notes: list[str]
    table: Table

    @staticmethod
    def of(table: Table) -> Inspection:
        return Inspection(len(table), table.columns, table.cells.named, table.notes, table)

    def to_dict(self) -> dict[str, Any]:
        columns = [
            {"name": column.name, "kind": column.kind, "missing": column.missing}
            | ({"levels": len(column.levels)} if column.kind == "category" else {})
            | ({"low": column.show(column.low), "high": column.show(column.high)} if column.kind == "date" else {})
            | ({"low": column.low, "high": column.high, "unit": column.unit} if column.kind == "number" else {})
            for column in self.table.columns
        ]
        return {"rows": self.rows, "columns": columns, "header": self.header, "notes": self.notes}

    def _blocks(self) -> list[Block]:
        cells, columns = self.table.cells, self.table.columns
        layout = (
            f", parted by {_SEPARATORS.get(cells.separator, quote(cells.separator))}"
            if cells.place == "line" and cells.separator
            else ""
        )
        return [
            f"{counted(len(self.table), 'row')} and {counted(len(columns), 'column')}{layout}, "
            f"with {'a' if cells.named else 'no'} header.",
            *self.table.notes,
            TableBlock(
                ["column", "kind", "missing", "values"], [(c.name, c.kind, c.missing, _details(c)) for c in columns]
            ),
        ]


@documented(Options)
def inspect(table: Any, *, target: str | int | None = None, **options: Unpack[Keywords]) -> Inspection:
    """How a table is read: its rows, and each column's kind and missing cells.

    Args:
        table: A path, or a pandas, Polars or Arrow table.
    """
    settings = Options.named({**options, "target": target})
    cells = read_cells(table, settings)
    chosen = choose_columns(cells, settings)
    return Inspection.of(type_table(cells, settings, chosen.kinds, chosen.ignored, chosen.target, tolerant=True))
