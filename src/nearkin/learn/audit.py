"""Finds rows and features that look wrong. Rows must be in canonical order, and findings come worst first."""

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset, moments
from nearkin.learn.embeddings.standard import fit_standard
from nearkin.learn.ensemble import RawPrediction
from nearkin.learn.fitting import Hyperparameters, Problem, fit_ensemble
from nearkin.learn.folds import cross_predict, predict_out_of_fold
from nearkin.learn.holdout import Fold
from nearkin.learn.selection import FoldModel
from nearkin.search import Index
from nearkin.search.grouped import GroupedSearch
from nearkin.vote.lof import LocalOutlierScores
from nearkin.vote.neighbourhoods import NO_ROWS

_NEIGHBOURS = 20
_ISOLATED = 2.5  # a local outlier factor
_FAR_OFF = 6.0  # times the usual error
_GIVES_AWAY = 0.97  # of the error of guessing
_FEW_LOST, _ODD_SHARE = 5, 0.15
_SAMPLE = 20_000


def _margins(scores: Array, labels: Array) -> Array:
    """How far the best other class leads each row's own."""
    own = labels[:, None] == np.arange(scores.shape[1])
    margins: Array = (np.where(own, -1, scores).max(axis=1) - scores[own]).round(9)
    return margins


def _by_the_others(problem: Problem) -> RawPrediction:
    """Each row's prediction by the vote of all other rows, or with subjects, of the other folds' subjects."""
    ensemble, fold_models, _ = fit_ensemble(problem, fold_models="only")
    if fold_models or problem.holdout.split == "shuffled":
        everyone = [FoldModel(Fold(NO_ROWS, np.arange(len(problem.dataset.y))), ensemble)]
        held_out = predict_out_of_fold(problem, fold_models or everyone, "Checking the targets")
    else:
        held_out = cross_predict(problem, problem.holdout.folds(problem.dataset, 5), "Checking the targets")
    return held_out.raw.take(np.argsort(held_out.rows))


def _is_odd_for_its_class(scores: Array, labels: Array) -> Array:
    """Most rows of a class that is rare or hard to tell lose the vote. Only those with its lowest scores are odd."""
    own, odd = np.nan_to_num(scores[np.arange(len(labels)), labels]), np.ones(len(labels), bool)
    lost = _margins(scores, labels) > 0
    for label in np.flatnonzero(np.bincount(labels, lost) > np.maximum(np.bincount(labels) / 2, _FEW_LOST)):
        rows = np.flatnonzero(labels == label)
        odd[rows] = own[rows] < np.quantile(own[rows], _ODD_SHARE)
    return odd


def label_issues(problem: Problem) -> list[tuple[int, float, float]]:
    """Rows that the others contradict: the row, what they expect, and the margin or multiple of the usual error."""
    dataset, truth = problem.dataset, problem.dataset.y
    if not problem.holdout.folds(dataset, 2):
        return []
    raw = _by_the_others(problem)
    if dataset.n_classes:
        expected, bar, doubt = raw.labels, 0.0, _margins(raw.scores, truth) * _is_odd_for_its_class(raw.scores, truth)
        # A plain vote errs in other ways, so if it is nearly as good, it steadies the ranking.
        if problem.settings.learns_metric:
            plain = _by_the_others(problem._replace(settings=Hyperparameters(metric="euclidean")))
            if (plain.labels != truth).sum() < 1.5 * (expected != truth).sum():
                doubt = np.where(doubt > 0, np.maximum((doubt + _margins(plain.scores, truth)) / 2, 1e-9), doubt)
    else:
        expected, bar = raw.scores[:, 0], _FAR_OFF
        errors = np.nan_to_num(np.abs(expected - truth))
        local = np.nan_to_num(raw.spread) / (moments(np.nan_to_num(raw.spread))[0] or 1)
        doubt = errors / ((1 + local) / 2 * max(moments(errors)[0], 1e-9 * moments(truth)[1]))
    worst = np.argsort(-doubt, kind="stable")[: np.count_nonzero(doubt > bar)]
    return list(zip(worst.tolist(), expected[worst].tolist(), doubt[worst].tolist(), strict=True))


def outliers(dataset: Dataset) -> list[tuple[int, int, float]]:
    """Isolated rows: the row, the feature in which it stands out, and its local outlier factor."""
    if len(dataset.X) <= _NEIGHBOURS:
        return []
    embedding = fit_standard(dataset, "euclidean", "standard")
    points = embedding.transform(dataset.X)
    index = Index(points)
    density = LocalOutlierScores(GroupedSearch(index), _NEIGHBOURS)
    # Beside a very dense spot, a row can have a large factor and still be near. That is no outlier.
    found = np.flatnonzero(
        (density.factors > _ISOLATED) & (density.k_distance > max(1.0, np.quantile(density.k_distance, 0.9)))
    )
    worst = found[np.argsort(-density.factors[found], kind="stable")]
    if not len(worst):
        return []
    near = index.query(points[worst], _NEIGHBOURS + 1)[1]
    differences = sum(embedding.differences(dataset.X[rows], dataset.X[worst]) for rows in near.T)
    return list(
        zip(worst.tolist(), np.argmax(differences, axis=1).tolist(), density.factors[worst].tolist(), strict=True)
    )


def _by_one_feature(dataset: Dataset, feature: int) -> float:
    """The share of guessing's error that goes when each odd row is predicted by the nearest even row in the feature."""
    known, asked = dataset.take(slice(0, None, 2)), dataset.take(slice(1, None, 2))
    order, values = np.argsort(known.X[:, feature], kind="stable"), asked.X[:, feature]
    ranked = known.X[order, feature]
    after = np.searchsorted(ranked, values).clip(max=len(order) - 1)
    nearer = np.where(
        np.abs(ranked[after - 1] / 2 - values / 2) < np.abs(ranked[after] / 2 - values / 2), after - 1, after
    )
    predicted = known.y[order[nearer]]
    if dataset.n_classes:
        guessed = np.count_nonzero(asked.y != np.bincount(known.y).argmax())
        return 1 - np.count_nonzero(predicted != asked.y) / guessed if guessed >= 10 else 0.0
    return 1 - float(np.mean(np.square((predicted - asked.y) / moments(asked.y)[1])))


def _by_a_sum(dataset: Dataset, skipped: set[int]) -> list[tuple[list[int], float]]:
    """Number features of which the target is an all but exact weighted sum."""
    numbers = [
        at
        for at, levels in enumerate(dataset.n_levels)
        if not levels and at not in skipped and not np.isnan(dataset.X[:, at]).any()
    ]
    if dataset.n_classes or not 1 < len(numbers) < min(len(dataset.y) / 5, 500):
        return []
    standardised = [(values - moments(values)[0]) / moments(values)[1] for values in (*dataset.X.T[numbers], dataset.y)]
    design, target = np.array(standardised[:-1]).T, standardised[-1]
    coef = np.linalg.lstsq(design, target, rcond=1e-9)[0]
    explained = 1 - float(np.mean(np.square(design @ coef - target)))
    return [(np.array(numbers)[np.abs(coef) > 0.01].tolist(), explained)] if explained > 0.9999 else []


def leaks(dataset: Dataset) -> list[tuple[list[int], float]]:
    """Features that alone, or as a sum, all but fix the target, and the share of guessing's error that they remove."""
    dataset = dataset.take(slice(_SAMPLE))
    if len(dataset.y) < 30 or dataset.y.min() == dataset.y.max():
        return []
    alone = [
        ([at], share) for at in range(len(dataset.n_levels)) if (share := _by_one_feature(dataset, at)) >= _GIVES_AWAY
    ]
    return sorted(alone + _by_a_sum(dataset, {found[0] for found, _ in alone}), key=lambda pair: -pair[1])
