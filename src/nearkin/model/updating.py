"""Adds and removes training rows without the source table. The model is then fitted anew, as on the edited table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.errors import InputError
from nearkin.model.dependence import Subjects, hashes_of
from nearkin.model.inspection import ColumnRoles
from nearkin.model.preparing import training_of
from nearkin.model.training import Training
from nearkin.options import Options, ReadOptions
from nearkin.tables.cells import Array, Cells, as_text, counted, listing, quote
from nearkin.tables.columns import DECLARED, WHOLE, Column, Kind
from nearkin.tables.declared import series_of
from nearkin.tables.kinds import read_column
from nearkin.tables.matching import conform
from nearkin.tables.parser import Parser
from nearkin.tables.sources import read_cells
from nearkin.tables.table import Table
from nearkin.tables.vectors import read_vectors


def _labels(training: Training) -> dict[str, pl.Series | Array]:
    """The ways to name rows: by text, or for subjects by hash."""
    ways: dict[str, pl.Series | Array] = {
        name: pl.Series(cells, dtype=pl.String) for name, cells in training.ids.items()
    }
    if len(ways) > 1:
        ways[" ".join(ways)] = pl.Series(map(training.name_of, range(len(training.y))), dtype=pl.String)
    return ways | ({training.subjects.column: training.subjects.row_hashes} if training.subjects else {})


def _find(stored: pl.Series | Array, names: pl.Series) -> tuple[Array, Array]:
    """Masks of the rows that are named, and of the names that are found. Another spelling serves if a name is no ID."""
    rows, found = np.zeros(len(stored), bool), np.zeros(len(names), bool)
    if isinstance(stored, pl.Series):
        rows, found = (a.is_in(b.implode()).fill_null(False).to_numpy() for a, b in ((stored, names), (names, stored)))
        stored = hashes_of(stored) if not found.all() else np.zeros(len(stored))
    asked = np.where(found, 0, hashes_of(names))
    return rows | np.isin(stored, asked[asked != 0]), found | (np.isin(asked, stored) & (asked != 0))


def _named(training: Training, given: Sequence[Any]) -> Array:
    """A mask of the rows with these IDs, of these subjects, or on these lines. COLUMN=VALUE says which is meant."""
    names, ways = as_text(series_of(list(given))).fill_null(""), _labels(training)
    lines = names.str.extract(r"(?i)^(?:line|row) (\d{1,15})$").cast(pl.Int64).fill_null(-1).to_numpy()
    rows, meanings = np.isin(training.lines, lines), np.isin(lines, training.lines).astype(int)
    for column, stored in ways.items():
        theirs, found = _find(stored, names.str.strip_prefix(f"{column}="))
        rows, meanings = rows | theirs, meanings + found
    if (meanings > 1).any():
        name = quote(names[int(meanings.argmax())])
        raise InputError(f"{name} is a value of more than one of {listing([*ways])}. Write COLUMN=VALUE.")
    if not meanings.all():
        way = f"by {listing([*ways])}, or" if ways else "by ID only if it was fitted with --id, and otherwise"
        raise InputError(
            f"The model has no row {quote(names[int(meanings.argmin())])}. It knows its rows {way} as "
            f"'{training.place} {training.lines[0]}', which `similar` shows. Nothing was changed."
        )
    return rows


def _cells(column: Column, values: Array, added: Table | None) -> pl.Series:
    """A column of levels or vectors as a source would hold it, with the added rows."""
    if column.kind == "vector":
        vectors = column.vectors
        new = read_vectors(added.cells, column.name, vectors.shape[1]) if added else vectors[:0]
        places = np.append(values, np.where(np.isnan(new).any(axis=1), -1, len(vectors) + np.arange(len(new))))
        return pl.Series(column.name, np.vstack([vectors, new])).gather(pl.Series(places.astype(int)).replace(-1, None))
    cells = column.written(values)
    if added:
        codes, spelt = added.values[column.name], as_text(added.cells.frame[column.name])
        new_cells = spelt.zip_with(pl.Series(codes < -1), column.written(codes)) if column.order else spelt
        cells = pl.concat([cells, new_cells])
    levels = dict.fromkeys([*column.order, *cells.drop_nulls().unique().sort()]) if column.order else ()
    return (cells.cast(pl.Enum(list(levels))) if levels else cells).alias(column.name)


def _read_added(training: Training, source: Any, reading: ReadOptions) -> Table:
    schema, subjects = training.schema, training.subjects
    names = [*training.ids, *([subjects.column] if subjects and subjects.column not in training.names else [])]
    cells = read_cells(source, reading, schema.names)
    others = [Column(name, "text") for name in dict.fromkeys(names)]
    return conform(replace(cells, frame=cells.spelt(cells.frame.columns)), schema, reading, [training.target, *others])


def _edited_table(training: Training, lines: Array, added: Table | None) -> Table:
    """Levels are found again, so that none is left of a removed row. Numbers and dates stay what they were."""
    targets = training.labels[training.y] if len(training.labels) else training.y
    stored = list(zip((*training.schema.features, training.target), (*training.values.T, targets), strict=True))
    frame = pl.DataFrame(
        [pl.Series("", lines)]
        + [_cells(column, values, added) for column, values in stored if column.is_coded]
        + [
            pl.Series(name, [*cells, *(as_text(added.cells.frame[name]) if added else ())], pl.String)
            for name, cells in training.ids.items()
        ]
    )
    cells = Cells("the edited table", frame, lines, True, training.place)
    columns, known, notes = list[Column](), dict[str, Array](), [*added.notes] if added else []
    for column, values in stored:
        name, read = column.name, column
        declared = name in training.choices.declared or column is training.target or column.style == DECLARED
        if column.is_coded:
            kind: Kind | None = column.kind if declared else None
            read, codes = read_column(Parser(cells, ReadOptions()), name, kind, column is training.target, notes)
            read = replace(read, style=WHOLE) if column.style == WHOLE and column is training.target else read
        else:
            codes = np.append(values, added.values[name] if added else [])
            read = column.describing(codes)
            read = read if declared or read.low < read.high or read.missing else Column(name, "constant")
        columns.append(read)
        known |= {} if codes is None else {name: codes}
    return Table(cells, tuple(columns), known, notes)


def edited(fitted: Training, add: Any, remove: Sequence[Any], reading: ReadOptions) -> Training:
    """Removal comes first, so a row can be replaced. Lines are those of the edited table, with added rows last."""
    before = fitted.take(np.argsort(fitted.lines))
    removed = _named(before, remove) if len(remove) else np.zeros(len(before.y), bool)
    kept, added = before.take(np.flatnonzero(~removed)), None if add is None else _read_added(before, add, reading)
    lines = (before.lines - removed.cumsum())[~removed]
    lines = np.append(lines, before.lines[-1] - removed.sum() + 1 + np.arange(len(added) if added else 0))
    if not len(lines):
        raise InputError("That would remove every row. Nothing was changed.")
    table, choices, schema = _edited_table(kept, lines, added), before.choices, before.schema
    table.notes.append(f"Removed {counted(int(removed.sum()), 'row')}, and added {len(lines) - len(kept.y):,}.")

    if added and len(kept.ids) == 1:
        ((name, cells),) = kept.ids.items()
        again = sorted(set(cells).intersection(as_text(added.cells.frame[name]).drop_nulls()), key=str)
        if again and len(set(cells)) == len(cells):
            table.notes.append(f"{quote(name)} already has {listing(again)}. To replace a row, also remove it.")

    def subjects_of(rows: Table) -> Subjects | None:
        if not (subjects := kept.subjects):
            return None
        more = hashes_of(added.cells.frame[subjects.column]) if added else subjects.hashes[:0]
        return Subjects.hashed(subjects.column, np.append(subjects.row_hashes, more)[np.isin(lines, rows.cells.lines)])

    options = Options.named(
        before.settings._asdict()
        | {"task": before.task, "shuffle": choices.shuffle, "cost": choices.cost, "order": choices.order}
        | {"balanced": choices.balanced}
    )
    time, group = (before.split_column(split) if split in before.named_splits else None for split in ("time", "group"))
    kinds = {name: table.named(name).kind for name in choices.declared}
    roles = ColumnRoles(before.target.name, set(), list(before.ids), group, kinds, time)
    training = training_of(table, before.target.name, roles, options, subjects_of)
    dropped = set(before.names) - set(training.names) - {before.split_column("group")}
    names = tuple("" if name in dropped else name for name in schema.names)
    return replace(training, schema=schema._replace(names=names, features=training.schema.features))
