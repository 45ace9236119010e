"""From a table and options to training rows: which column is the target, which are features, and which are left out."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from nearkin.errors import InputError
from nearkin.learn.fitting import Hyperparameters
from nearkin.learn.holdout import SPLITS
from nearkin.model.classes import class_costs, in_order
from nearkin.model.dependence import Subjects, find_subjects, find_time, stray_times
from nearkin.model.encoding import encoded, is_kept_anyway
from nearkin.model.globe import latitude_and_longitude
from nearkin.model.inspection import ColumnRoles, choose_columns
from nearkin.model.training import Choices, Training
from nearkin.options import Options
from nearkin.tables import limits
from nearkin.tables.cells import Array, Cells, as_text, counted, is_empty, listing, quote
from nearkin.tables.columns import FEATURE_KINDS, PLAIN_KINDS, WHOLE, WHOLE_NUMBER, Column
from nearkin.tables.identifiers import ID_NAME
from nearkin.tables.kinds import read_column
from nearkin.tables.matching import Schema, pair_columns
from nearkin.tables.parser import Parser
from nearkin.tables.sources import read_cells
from nearkin.tables.table import Table, type_table

_MOST_WHOLE_CLASSES = 10


def feature_values(table: Table, columns: tuple[Column, ...]) -> Array:
    return np.stack([table.values[column.name] for column in columns], axis=1, dtype=np.float64)


def hyperparameters(options: Options) -> Hyperparameters:
    k, metric = options.k and int(options.k), options.metric and options.metric.lower()
    if not options.plain:
        return Hyperparameters(k, options.radius, metric, options.weights, options.scale)
    k = None if options.radius is not None else k or 5
    return Hyperparameters(
        k, options.radius, metric or "euclidean", options.weights or "uniform", options.scale or "none"
    )


def _guess_target(table: Table, new: Cells | None, taken: set[str]) -> str:
    """The one column that the new rows lack or leave empty, or else the last."""
    columns = [
        column
        for column in table.columns
        if column.name not in taken and column.missing < len(table) and column.kind != "vector"
    ]
    columns = [column for column in columns if not (column.kind == "id" and ID_NAME.search(column.name))] or columns
    if not columns:
        raise InputError(
            f"{table.cells.origin} has no column left to predict. Ignore fewer, or name one with --target."
        )
    if new is not None and new.named:
        pairs = pair_columns(new, Schema(tuple(table.cells.frame.columns), True, (), (), None))
        absent = [column for column in columns if column.name not in pairs and column.kind != "id"]
        measured = [column for column in absent if column.kind in PLAIN_KINDS]
        given = (column for column in columns if column.name in pairs and column.kind in PLAIN_KINDS)
        empty = (column for column in given if is_empty(new.frame[pairs[column.name]]))
        if len(lacking := measured or absent or list(empty)) == 1:
            return lacking[0].name
        if new.partial and lacking and columns[-1] not in lacking:
            names = listing([column.name for column in lacking])
            raise InputError(f"{new.origin} lacks the columns {names}. Name the one to predict with --target.")
    return columns[-1].name


def _read_again(table: Table, name: str, options: Options, kind: Any) -> Table:
    column, values = read_column(Parser(table.cells, options), name, kind, True, table.notes)
    columns = tuple(column if other.name == name else other for other in table.columns)
    return replace(table, columns=columns, values=table.values | {name: cast("Array", values)})


def _read_target(table: Table, name: str, options: Options, kind: Any) -> Table:
    """A column that looked like an ID, text or a constant is read again, as a target is none of those."""
    if options.order:
        numbers, table = table.named(name).kind == "number", _read_again(table, name, options, "category")
        whole = numbers and all(WHOLE_NUMBER.fullmatch(level) for level in table.named(name).levels)
        return replace(
            table, columns=tuple(replace(c, style=WHOLE) if whole and c.name == name else c for c in table.columns)
        )
    if table.named(name).style == WHOLE and options.task == "regression":
        kind = "number"
    if table.named(name).kind == "number" and kind is None and options.task != "regression":
        head = table.cells.take(slice(5000))
        spellings = (head.text(name) if options.task else as_text(head.frame[name])).drop_nulls().unique()
        coded = spellings.str.contains(r"^0\d+$").any() and len(spellings) <= _MOST_WHOLE_CLASSES
        merged = options.task and spellings.str.contains(r"\.\d*[1-9]0+$").any()
        kind = "category" if coded or merged else None  # labels such as 007 and 1.10 keep their spelling
    if table.named(name).kind == kind or (table.named(name).kind in PLAIN_KINDS and kind is None):
        return table
    return _read_again(table, name, options, kind)


def _labels(target: Column, values: Array, options: Options, origin: str) -> Array:
    distinct = np.unique(values[:5000])
    few = (
        target.kind == "number"
        and not target.unit
        and len(distinct) <= _MOST_WHOLE_CLASSES
        and (distinct == distinct.round()).all()
    )
    if options.task == "regression" and target.kind == "category":
        raise InputError(
            f"{origin}: {quote(target.name)} holds text such as {quote(target.levels[0])}, "
            "so it cannot be a regression's target."
        )
    if options.task == "regression" or not (options.task or few or target.kind == "category"):
        return np.empty(0)
    labels = np.unique(values).astype(float)
    if not options.task and few and (len(labels) > _MOST_WHOLE_CLASSES or (labels != labels.round()).any()):
        return np.empty(0)
    if len(labels) > limits.CLASSES or (len(labels) > 0.95 * len(values) >= 19 and not options.task):
        raise InputError(
            f"{origin}: the target {quote(target.name)} has {len(labels):,} different values in "
            f"{counted(len(values), 'row')}, "
            "too many to be classes. Name another with --target."
        )
    return labels


def features_of(table: Table, taken: set[str]) -> tuple[Column, ...]:
    features = tuple(column for column in table.columns if column.kind in FEATURE_KINDS and column.name not in taken)
    if not features:
        reasons = [f"{quote(column.name)} ({column.kind})" for column in table.columns if column.name not in taken]
        advice = "To use one anyway, pass --kind COLUMN=category, text or number."
        left = f" Left out: {', '.join(reasons[:6])}. {advice}" if reasons else " Check the --separator."
        raise InputError(f"{table.cells.origin} has no column to compare rows by.{left}")
    return features


def compared(features: tuple[Column, ...], options: Options, notes: list[str]) -> tuple[Column, ...]:
    """Those that the metric takes, in its order. A fixed distance leaves text out."""
    settings = hyperparameters(options)
    if not settings.learns_metric:
        features = tuple(column for column in features if column.kind != "text" or is_kept_anyway(column, features))
    return latitude_and_longitude(features, notes) if settings.metric == "haversine" else features


def make_schema(table: Table, features: tuple[Column, ...], target: str | None, group: str | None = None) -> Schema:
    """Columns that play no part keep their places, but not their names."""
    ids = tuple(column.name for column in table.columns if column.kind == "id")
    known = {*ids, *(column.name for column in features), target, group}
    names = tuple(name if name in known else "" for name in table.cells.frame.columns)
    return Schema(names, table.cells.named, features, ids, target)


def _read_time(table: Table, name: str, options: Options) -> Table:
    """A counter that looked like an ID is a time if the user says so."""
    if table.named(name).kind not in ("number", "date"):
        table = _read_again(table, name, options, None)
    if table.named(name).kind not in ("number", "date"):
        raise InputError(f"--time takes a column of dates or numbers, and {quote(name)} is neither.")
    return table


def _subjects(table: Table, chosen: ColumnRoles, target: str, options: Options) -> Subjects | None:
    others = [column for column in table.columns if column.name != target]
    name = chosen.group or (None if options.shuffle else find_subjects(table.cells.frame, others))
    return Subjects.of(table.cells.frame[name]) if name else None


def _with_time(training: Training, named: str | None) -> Training:
    columns, values, notes = list(training.schema.features), training.values, training.notes
    at = training.names.index(named) if named else find_time(columns, values, training.y)
    if at is None:
        return training
    if not columns[at].low < columns[at].high:
        raise InputError(f"{quote(named)} holds only one time, so it cannot order the rows. Leave out --time.")
    if (strays := stray_times(values[:, at])).any():  # or all new rows would seem to lie among the known times
        count, latest = counted(int(strays.sum()), "time"), columns[at].show(columns[at].high)
        notes += (f"In {quote(columns[at].name)}, {count} far after all others, up to {latest}, counted as missing.",)
        values[strays, at] = np.nan
        columns[at] = columns[at].describing(values[:, at])
    return replace(training, time=at, schema=training.schema._replace(features=tuple(columns)), notes=notes)


def prepare(source: Any, options: Options, new: Cells | None = None) -> tuple[Training, Table]:
    """Read the table. `new` are rows to be predicted, which may show what the target is."""
    if hasattr(source, "isna") and isinstance(options.target, int) and options.target in source.columns:
        raise InputError(f"target={options.target} could be a column's label or its position from 1. Name the columns.")
    cells = read_cells(source, options)
    chosen = choose_columns(cells, options)
    table = type_table(cells, options, chosen.kinds, chosen.ignored, chosen.target)
    taken = {*chosen.ids, *filter(None, [chosen.group])}
    name = chosen.target or _guess_target(table, new, {*taken, chosen.time or ""})
    table = _read_time(table, chosen.time, options) if chosen.time else table
    table = _read_target(table, name, options, chosen.kinds.get(name))
    return training_of(table, name, chosen, options, lambda rows: _subjects(rows, chosen, name, options)), table


def training_of(
    table: Table, name: str, chosen: ColumnRoles, options: Options, subjects_of: Callable[[Table], Subjects | None]
) -> Training:
    """From a typed table with the target of this name. `subjects_of` gets the rows that have a target."""
    cells, taken = table.cells, {*chosen.ids, *filter(None, [chosen.group])}
    known = np.flatnonzero(table.has_value(name))
    if not len(known):
        raise InputError(f"{cells.origin}: the target {quote(name)} is empty in every row. Name another with --target.")
    if lost := len(table) - len(known):
        gaps = ~table.has_value(name)
        words = as_text(cells.frame[name].filter(gaps)).drop_nulls().unique(maintain_order=True).to_list()
        written = f" That is how {listing(words)} is read." if words else ""
        table.notes.append(f"Left out {counted(lost, 'row')} with no {quote(name)}{cells.where(gaps)}.{written}")
    rows = table.take(known) if lost else table
    features = compared(features_of(rows, {name, *taken}), options, table.notes)
    target = rows.named(name)
    values = rows.values[name]
    if target.kind == "category":
        target, values = in_order(target, values, options.order)
    labels = _labels(target, values, options, cells.origin)
    if options.k and options.k > len(known):
        raise InputError(f"k is {options.k}, but {cells.origin} has only {counted(len(known), 'row')}. Lower -k.")
    if options.k and 1 < options.k <= len(labels):
        table.notes.append(
            f"With k = {options.k} and {len(labels)} classes, votes can tie. The nearer class then wins."
        )
    if target.kind == "number" and len(labels) > max(len(known) / 2, 2) and not options.task:
        table.notes.append(
            f"{quote(name)} has few values, so they count as classes. For amounts, pass --task regression."
        )
    ids = {column: rows.cells.text(column).to_list() for column in chosen.ids}
    subjects = subjects_of(rows)
    y = np.searchsorted(labels, values) if len(labels) else values.astype(float)
    while True:  # again without any text that does not help, so that nothing of it stays
        training = Training(
            schema=make_schema(table, features, name, subjects and subjects.column),
            target=target,
            labels=labels,
            settings=hyperparameters(options),
            values=feature_values(rows, features),
            y=y,
            costs=class_costs(target, labels, y, options.balanced, options.cost),
            encoders=(),
            column_order=np.empty(0, int),
            lines=rows.cells.lines,
            place=cells.place,
            ids=ids,
            subjects=subjects,
            named_splits=tuple(
                split for split, column in zip(SPLITS[1:], (chosen.time, chosen.group), strict=True) if column
            ),
            choices=Choices(
                tuple(column.name for column in (*features, target) if column.name in chosen.kinds),
                options.shuffle,
                options.balanced,
                tuple(options.cost),
                tuple(map(str, options.order)),
            ),
            notes=(*table.notes, *table.left_out([column.name for column in features])),
        )
        training = encoded(training if options.shuffle else _with_time(training, chosen.time))
        used = {encoder.column for encoder in training.encoders}
        useful = tuple(column for at, column in enumerate(features) if column.kind != "text" or at in used)
        if len(useful) in (0, len(features)):
            return training
        features = useful
