"""Fits the encoders of a training table: the calendar of each date, and the projections of text and vectors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearkin.compiled.blas import one_blas_thread
from nearkin.compiled.jit import Array
from nearkin.compiled.threads import parallel_map
from nearkin.learn.projection import FOLDS, unexplained
from nearkin.model.calendar import Calendar, fit_calendar
from nearkin.model.features import Encoder
from nearkin.model.projected import Evidence, fit_text, fit_vectors, has_words
from nearkin.model.training import Training
from nearkin.tables.columns import DECLARED, Column

_SAMPLE = 50_000  # rows


def is_kept_anyway(column: Column, columns: Sequence[Column]) -> bool:
    """Whether it is text that the user declared, or that is all there is."""
    return column.style == DECLARED or all(other.kind == "text" for other in columns)


def _with_calendars(training: Training) -> Training:
    dates = [at for at, column in enumerate(training.schema.features) if column.kind == "date"]
    calendars = (fit_calendar(at, training.values[:, at]) for at in dates if training.settings.learns_metric)
    return replace(training, encoders=tuple(filter(None, calendars)))


def projected_columns(training: Training) -> list[int]:
    columns, learned = training.schema.features, training.settings.learns_metric
    return [
        at
        for at, column in enumerate(columns)
        if column.kind == "vector" or (has_words(column) if learned else is_kept_anyway(column, columns))
    ]


def _folds(training: Training, rows: Array) -> Array:
    """A subject's rows, or else a period's, share a fold, so that they cannot vouch for one another."""
    split, keys, _ = training.holdout(training.splits[-1]).take(rows)
    if split == "time":
        return np.searchsorted(np.sort(keys), keys) * FOLDS // len(rows)
    return (keys if split == "group" else np.arange(len(rows))) % FOLDS


def with_projections(training: Training, rows: Array) -> Training:
    """For a table in canonical order. They are learned from these rows alone."""
    columns, projected, rows = training.schema.features, projected_columns(training), rows[:_SAMPLE]
    plain = replace(training, encoders=tuple(each for each in training.encoders if isinstance(each, Calendar)))
    if not projected:
        return plain

    def fit(at: int) -> Encoder | None:
        column, codes = columns[at], training.values[rows, at].astype(int)
        if column.kind == "vector":
            return fit_vectors(at, column, codes, evidence)
        return fit_text(at, column, codes, evidence, is_kept_anyway(column, columns))

    with one_blas_thread():
        evidence, problem = None, plain.problem()
        if training.settings.learns_metric:
            others = problem.feature_order[~np.isin(problem.feature_order, projected)]
            evidence = Evidence(unexplained(problem.dataset.take(rows), others), _folds(training, rows))
        return replace(plain, encoders=(*plain.encoders, *filter(None, parallel_map(fit, projected))))


def encoded(training: Training) -> Training:
    """With its encoders, and in canonical order if anything is to be chosen."""
    training = _with_calendars(training)
    if not (training.settings.tunes or projected_columns(training)):
        return training
    return with_projections(training.ordered, np.arange(len(training.y)))
