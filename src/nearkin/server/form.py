"""What the page is built from: the columns, a row to start with, and the points of its plot."""

from typing import Any

import numpy as np

from nearkin.errors import InputError
from nearkin.model.fitted import FittedModel
from nearkin.model.globe import LATITUDE, LONGITUDE
from nearkin.tables.cells import Array
from nearkin.tables.columns import Column

LEVEL = 0.9
_MOST_CHOICES, _PLOTTED, _PLOTTED_LEVELS = 2000, 600, 12


def _described(column: Column, values: Array) -> dict[str, Any]:
    about: dict[str, Any] = {"name": column.name, "kind": column.kind, "unit": column.unit}
    if column.kind == "category":
        commonest = np.argsort(-np.bincount(values[values >= 0].astype(int), None, len(column.levels)), kind="stable")
        levels = [column.levels[at] for at in np.sort(commonest[:_MOST_CHOICES])]
        return about | {"choices": column.order or levels if len(levels) == len(column.levels) else levels}
    if column.kind == "number" and (column.low, column.high) == (0, 1) and not (values % 1 > 0).any():
        return about | {"choices": ["0", "1"]}
    return about if column.is_coded else about | {"low": column.show(column.low), "high": column.show(column.high)}


def _typical(column: Column, values: Array) -> str | None:
    """The median or the commonest level. A text starts empty."""
    known = np.sort(values[values >= 0] if column.is_coded else values[~np.isnan(values)])
    if column.kind == "category" and len(known):
        return column.show(int(np.bincount(known.astype(int)).argmax()))
    return None if column.is_coded or not len(known) else column.show(known[len(known) // 2])


def _axes(model: FittedModel) -> list[int]:
    """The two most important columns that can be drawn, numbers first. A map has its longitude across."""
    columns = model.training.schema.features
    drawn = [
        at
        for at, c in enumerate(columns)
        if not c.is_coded or (c.kind == "category" and len(c.levels) <= _PLOTTED_LEVELS)
    ]
    two = sorted(drawn, key=lambda at: -model.importance[columns[at].name] / (1 + 2 * columns[at].is_coded))[:2]
    return sorted(
        two, key=lambda at: bool(LATITUDE.search(columns[at].name)) - bool(LONGITUDE.search(columns[at].name))
    )


def _gives_level(model: FittedModel) -> bool:
    try:
        for split in model.training.splits:
            model.branch(split).answer(model.training.dataset.X[:1], model.training.values[:1], LEVEL)
    except InputError:
        return False
    return True


def describe(model: FittedModel) -> dict[str, Any]:
    training, columns = model.training, model.training.schema.features
    rows = np.random.default_rng(0).permutation(len(training.y))[:_PLOTTED]
    return {
        "target": training.target.name,
        "target_kind": training.target.kind,
        "unit": training.target.unit,
        "task": training.task,
        "rows": len(training.y),
        "classes": [training.target.show(label) for label in training.labels],
        "probabilities": [f"probability_{label}" for label in training.classes],
        "level": LEVEL if _gives_level(model) else None,
        "columns": [
            _described(column, values)
            | {"typical": _typical(column, values), "importance": model.importance[column.name]}
            for column, values in zip(columns, training.values.T, strict=True)
        ],
        "plot": {
            "axes": [columns[at].name for at in _axes(model)],
            "points": [columns[at].written(training.values[rows, at]).to_list() for at in _axes(model)],
            "targets": [training.outcome(row) for row in rows],
        },
    }
