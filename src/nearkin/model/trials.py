"""Predictions for rows whose targets are known, held out as new rows would be, beside those of simpler methods."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearkin.compiled.threads import batches
from nearkin.errors import InputError
from nearkin.learn.calibration import fit_probabilities
from nearkin.learn.dataset import moments
from nearkin.learn.fitting import Problem, fit_ensemble
from nearkin.learn.folds import HeldOut, cross_predict, predict_out_of_fold
from nearkin.learn.holdout import Fold, Split
from nearkin.learn.selection import FoldModel
from nearkin.model.classes import decide
from nearkin.model.dependence import Subjects
from nearkin.model.encoding import encoded, projected_columns, with_projections
from nearkin.model.fitted import FittedModel
from nearkin.model.preparing import feature_values, hyperparameters
from nearkin.model.queries import Queries
from nearkin.model.training import Training
from nearkin.options import Options
from nearkin.tables.cells import Array, as_text, counted, quote
from nearkin.tables.matching import conform, pair_columns
from nearkin.tables.sources import read_cells

_FOLDS, _MOST_SCORED = 5, 4000  # rows of each fold
_MOST_SCORES, _CALIBRATING_SCORES = 5_000_000, 30_000
_PERIODS = 3  # of each forward fold
_TEXTBOOK = hyperparameters(Options(plain=True))
NO_ANSWER = -2


class Trial(NamedTuple):
    """Class numbers or values for each scored row: -1 is a class that training lacks, and NO_ANSWER or NaN none."""

    truth: Array
    ours: Array
    textbook: Array
    guess: Array
    chances: Array  # of each class by our model, unless there are very many
    copied: Array  # whether training holds a row with the same features
    units: Array  # rows of one subject or period share a number, as their errors go together
    method: str


def duplicate_ids(values: Array) -> Array:
    """A number for each row that equal rows share."""
    cells = np.ascontiguousarray(np.where(np.isnan(values), np.nan, values + 0.0))
    return np.unique(cells.view(f"V{8 * cells.shape[1]}").ravel(), return_inverse=True)[1]


def _guess(training: Training, rows: Array | slice, count: int) -> Array:
    if len(training.costs):  # by all rows, as balanced costs tie there, and would flip from fold to fold
        return np.full(count, (np.bincount(training.y) * training.costs).round(6).argmax())
    y = training.y[rows]
    return np.full(count, np.bincount(y).argmax() if len(training.labels) else moments(y)[0])


def _textbook(training: Training) -> Training:
    return encoded(replace(training, settings=_TEXTBOOK))


def _hold_out(problem: Problem, quick: bool) -> tuple[HeldOut, list[Fold]]:
    classes = problem.dataset.n_classes
    if quick and problem.settings.ensembles and not problem.relearn:
        models = fit_ensemble(problem, fold_models="only").fold_models
        if some := [FoldModel(Fold(train, test[:_MOST_SCORED]), ensemble) for (train, test), ensemble in models]:
            return predict_out_of_fold(problem, some, "Cross-validating"), [model.fold for model in some]
    folds = [Fold(train, test[:_MOST_SCORED]) for train, test in problem.holdout.folds(problem.dataset, _FOLDS)]
    if not folds:
        lacking = {"shuffled": "rows", "time": "times", "group": "groups"}[problem.holdout.split]
        raise InputError(f"Scoring needs at least two {lacking}. Check the --target, or pass --test.")
    scores = classes * sum(len(fold.test) for fold in folds) <= _MOST_SCORES
    return cross_predict(problem, folds, "Cross-validating", scores), folds


def _chances(training: Training, held_out: HeldOut) -> Array:
    """Each half of the folds is calibrated by the other."""
    scores, truth = np.nan_to_num(held_out.raw.scores), training.dataset.take(held_out.rows)
    if scores.shape[1] != truth.n_classes:
        return scores[:, :0]
    halves = held_out.folds % 2 if held_out.folds.any() else np.arange(len(scores)) % 2
    for half in np.unique(halves) if halves.any() else ():
        others = np.flatnonzero(halves != half)
        others = others[:: 1 + len(others) * truth.n_classes // _CALIBRATING_SCORES]
        fitted = fit_probabilities(np.nan_to_num(held_out.raw.scores[others]), truth.take(others))
        scores[halves == half] = fitted.probabilities(scores[halves == half])
    return scores


def _predicted(training: Training, held_out: HeldOut, chances: Array) -> Array:
    if not len(training.labels):
        return held_out.raw.scores[:, 0]
    labels = held_out.raw.labels
    labels = decide(chances, training.costs, labels) if chances.shape[1] == len(training.labels) else labels
    return np.where(labels < 0, NO_ANSWER, labels)


def _units(problem: Problem, folds: list[Fold], rows: Array) -> Array:
    if problem.holdout.split != "time":
        return problem.holdout.keys[rows] if problem.holdout.split == "group" else rows
    times = problem.holdout.keys[rows]
    return np.searchsorted(np.sort(times), times) * _PERIODS * len(folds) // len(rows)


def cross_validate(training: Training, split: Split, quick: bool = False, scrambled: bool = False) -> Trial:
    """A `quick` one fits once, and scores the fold models that model selection leaves.

    With `scrambled` times or subjects, the folds have the same sizes but are random.
    """
    problem = training.problem(split)
    if projected_columns(training) and training.settings.learns_metric:
        problem = problem._replace(relearn=lambda rows: with_projections(training, rows).problem(split))
    if scrambled:
        keys = np.random.default_rng(0).permutation(problem.holdout.keys)
        problem = problem._replace(holdout=problem.holdout._replace(keys=keys, feature=None))
    (held_out, folds), kinds = _hold_out(problem, quick), duplicate_ids(training.values)
    plain = held_out
    if training.settings != _TEXTBOOK:
        plain = cross_predict(_textbook(training).problem(split), folds, "Cross-validating", bool(len(training.costs)))
    chances = _chances(training, held_out)
    how = {"shuffled": "", "time": " forward in time", "group": " by group"}[split]
    return Trial(
        truth=training.y[held_out.rows],
        ours=_predicted(training, held_out, chances),
        textbook=_predicted(training, plain, chances if plain is held_out else plain.raw.scores),
        guess=np.concatenate([_guess(training, train, len(test)) for train, test in folds]),
        chances=chances,
        copied=np.concatenate([np.isin(kinds[test], kinds[train]) for train, test in folds]),
        units=_units(problem, folds, held_out.rows),
        method=f"{len(folds)}-fold cross-validation{how}",
    )


def on_test_table(training: Training, source: Any, options: Options, notes: list[str]) -> tuple[Trial, list[str]]:
    """Also the labels that training lacks."""
    classes, target, subjects = training.dataset.n_classes, training.target, training.subjects
    cells = read_cells(source, options, training.schema.names)
    if target.name not in pair_columns(cells, training.schema):
        raise InputError(f"{cells.origin} has no {quote(target.name)} to score against. To fill it in, use predict.")
    table = conform(cells, training.schema, options, also=[target])
    truth, values = table.values[target.name], feature_values(table, training.schema.features)
    rows = np.flatnonzero(truth != -1 if target.kind == "category" else ~np.isnan(truth))
    if not len(rows):
        raise InputError(f"{table.cells.origin} has no row with a {quote(target.name)} to score against.")
    notes += table.notes
    if len(rows) < len(truth):
        notes.append(f"Not scored: {counted(len(truth) - len(rows), 'test row')} with no target.")
    cells, truth, unseen = table.cells.take(rows), truth[rows], []
    queries = Queries(values[rows], table.usable(training.schema.features)[rows], [], cells)
    if classes:
        truth = np.where(np.isin(truth, training.labels), np.searchsorted(training.labels, truth), -1)
        unseen = as_text(cells.frame[target.name]).filter(truth < 0).unique().sort().to_list()

    def answer(model: FittedModel, chances: bool) -> tuple[Array, Array]:
        new, parts = model.new_rows(queries), []
        for span in batches(len(rows), model.main.predictor.block):
            found = model.answer(new.take(span), calibrated=chances)
            labels = np.where(queries.usable[span] & (found.labels >= 0), found.labels, NO_ANSWER)
            amounts = np.where(queries.usable[span], found.scores[:, 0], np.nan)
            parts.append((labels if classes else amounts, found.chances[:, : classes * chances].copy()))
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    ours, chances = answer(FittedModel(training), 0 < classes * len(rows) <= _MOST_SCORES)
    textbook = answer(FittedModel(replace(_textbook(training), time=None, subjects=None)), False)[0]
    kinds, units = duplicate_ids(np.vstack([queries.values, training.values])), rows
    if subjects and subjects.column in cells.frame.columns:
        units = Subjects.of(cells.frame[subjects.column]).keys
    copied, guess = np.isin(kinds[: len(rows)], kinds[len(rows) :]), _guess(training, slice(None), len(rows))
    return Trial(truth, ours, textbook, guess, chances, copied, units, "a separate test table"), unseen
