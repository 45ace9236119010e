"""From answers to the columns of a prediction."""

from functools import partial

import numpy as np
import polars as pl

from nearkin.model.branch import Answers
from nearkin.model.training import Training
from nearkin.tables.cells import Array

_LISTED_CLASSES = 50  # with more, only the predicted class's probability is given


def _pick(values: pl.Series, places: Array) -> pl.Series:
    """With an empty cell for a place of -1."""
    if len(places) == 1:  # a gather takes long to start
        return values.slice(int(places[0]), 1) if places[0] >= 0 else pl.Series([None], dtype=values.dtype)
    return values.gather(pl.Series(np.where(places < 0, np.nan, places), nan_to_null=True).cast(pl.UInt32))


def _of_classes(classes: pl.Series, answers: Answers) -> dict[str, pl.Series]:
    chances = answers.chances
    own = chances[np.arange(len(chances)), answers.labels]
    columns = {"prediction": _pick(classes, answers.labels), "probability": pl.Series(own, nan_to_null=True)}
    if answers.plausible.shape[1]:
        rows, labels = np.nonzero(answers.plausible)
        likeliest_first = classes.gather(labels[np.lexsort((-chances[rows, labels], rows))])
        pairs = pl.DataFrame({"row": rows, "label": likeliest_first})
        columns["plausible"] = pairs.group_by("row", maintain_order=True).agg("label")["label"]
    for label, chance in zip(classes.to_list(), chances.T, strict=True) if len(classes) <= _LISTED_CLASSES else ():
        columns[f"probability_{label}"] = pl.Series(chance, nan_to_null=True)
    return columns


def result_columns(training: Training, answers: Answers, usable: Array) -> list[pl.Series]:
    """With empty cells where there is no answer."""
    if training.dataset.n_classes:
        columns = _of_classes(training.classes, answers)
    else:
        amounts = {"prediction": answers.scores[:, 0]} | dict(zip(("low", "high"), answers.interval.T, strict=False))
        write = training.target.written if training.target.kind == "date" else partial(pl.Series, nan_to_null=True)
        columns = {name: write(values) for name, values in amounts.items()}
    columns["unusual"] = _pick(pl.Series(training.names), answers.unusual)
    answered = usable & ~np.isnan(answers.scores[:, 0])
    rows, whole = np.where(answered, np.arange(len(usable)), -1), len(usable) and answered.all()
    return [(column if whole else _pick(column, rows)).alias(name) for name, column in columns.items()]
