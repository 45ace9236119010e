"""Keeps out of a report every cell that could name a person.

All that a report shows of a cell comes through its column's `show`, so it is enough to swap the columns.
"""

import math
import re
from dataclasses import dataclass, fields, replace

import numpy as np

from nearkin.model.training import Training
from nearkin.tables.cells import Array, counted
from nearkin.tables.columns import FEATURE_KINDS, Column
from nearkin.tables.numbers import show_number
from nearkin.tables.table import Table

_MOST_LEVELS = 20
_LONG = 1e6  # a whole number of seven digits may be somebody's
_PERSONAL_NAME = re.compile(
    r"(?i)name|mail|addres|street|phone|(?:^|_)(?:mobile|tel|fax|ssn|mrn|iban|passport|zip|zipcode|postcode|postal|ip|id|"
    r"dob|born|birth|birthday|birthdate|who|person|login|handle|by)(?:$|_)"
)
_ROLE_NAME = re.compile(
    r"(?i)(?:^|_)(?:agent|applicant|assignee|author|client|contact|customer|doctor|driver|employee|manager|member|nurse|"
    r"operator|owner|patient|physician|player|rep|reviewer|salesperson|seller|student|supervisor|surgeon|teacher|user|"
    r"advis[eo]r|analyst|cashier|coach|consultant|engineer|host|inspector|instructor|recruiter|reporter|requester|staff|"
    r"stylist|technician|therapist|trainer|tutor|waiter|worker|(?:assigned|reports|sent)_to)$"
)
_PERSONAL_VALUE = re.compile(
    r"\S@\S|://|\d(?:[-. ()/]{0,2}\d){6}|^\d+\w?,? [^\W\d]+ [^\W\d]|(?i:(?:stra(?:ss|ß)e|straat|weg) \d)"
    r"|^@\w|^[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}$"  # a handle, a British postcode
)
_TITLE = re.compile(r"(?:Mrs?|Ms|Miss|Dr|Prof)\b\.? ?\w")


def _is_like_a_name(level: str) -> bool:
    words = level.replace(",", " ").split()
    return bool(_TITLE.match(level)) or (1 < len(words) < 6 and words[0][0].isupper() and words[-1][0].isupper())


def _is_personal(column: Column) -> bool:
    name = re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", column.name)
    if column.kind != "category":
        return bool(_PERSONAL_NAME.search(name))
    if {level.lower() for level in column.levels} <= {"yes", "no", "true", "false", "y", "n", "0", "1"}:
        return False
    return (
        len(column.levels) > _MOST_LEVELS
        or bool(_PERSONAL_NAME.search(name) or _ROLE_NAME.search(name))
        or any(map(_PERSONAL_VALUE.search, column.levels))
        or sum(map(_is_like_a_name, column.levels)) > len(column.levels) / 2
    )


@dataclass(frozen=True)
class _Hidden(Column):
    def show(self, value: float) -> str | None:
        return None if math.isnan(value) or (self.is_coded and value < 0) else "(hidden)"


@dataclass(frozen=True)
class _Rounded(Column):
    def show(self, value: float) -> str | None:
        return super().show(value) if not abs(value) >= _LONG else f"about {float(f'{value:.3g}'):,.15g}"


def redacted(column: Column, values: Array) -> Column:
    """Personal levels, and any that only one row has, become "value 1" and so on. Text is hidden, numbers rounded."""
    if column.kind not in FEATURE_KINDS:
        return column
    if column.kind == "category":
        hidden = (np.bincount(values[values >= 0].astype(int), minlength=len(column.levels)) < 2) | _is_personal(column)
        levels = tuple(f"value {at + 1}" if hidden[at] else level for at, level in enumerate(column.levels))
        return replace(column, levels=levels, order=(), style=None) if hidden.any() else column
    kind = _Hidden if column.is_coded or _is_personal(column) else _Rounded if column.kind == "number" else Column
    return kind(**{field.name: getattr(column, field.name) for field in fields(column)})


def redacted_training(training: Training) -> Training:
    target = training.target
    if (
        target.kind == "number"
        and training.dataset.n_classes
        and (len(training.labels) > _MOST_LEVELS or target.high >= _LONG)
    ):
        names = tuple(map(show_number, training.labels))
        training = replace(training, labels=training.labels.argsort())
        target = replace(target, kind="category", levels=names)
    outcomes = training.labels[training.y] if len(training.labels) else training.y
    schema = training.schema._replace(
        features=tuple(map(redacted, training.schema.features, training.values.T, strict=True))
    )
    return replace(training, schema=schema, target=redacted(target, outcomes))


def redacted_table(table: Table, training: Training) -> Table:
    """The model's columns, the others as IDs, and only the notes on the file's layout, which quote no cell."""
    used = {column.name: column for column in (*training.schema.features, training.target)}
    columns = tuple(
        used.get(c.name, Column(c.name, "id", c.missing) if c.kind in FEATURE_KINDS else c) for c in table.columns
    )
    more = len(table.notes) - len(table.cells.notes)
    left = (
        [f"Not shown, as they may quote cells: {counted(more, 'note')}. `nearkin inspect` lists them."] if more else []
    )
    return replace(table, columns=columns, notes=[*table.cells.notes, *left])
