"""Predictions for rows that took no part in any choice."""

import itertools
from collections.abc import Sequence

import numpy as np

from nearkin import progress
from nearkin.compiled.cores import usable_cores
from nearkin.compiled.jit import Array
from nearkin.compiled.threads import parallel_map
from nearkin.errors import InputError
from nearkin.learn.dataset import Dataset, moments
from nearkin.learn.ensemble import BaseLearner, ComponentKNN, Predictor, RawPrediction
from nearkin.learn.fitting import Problem, fit_ensemble
from nearkin.learn.selection import FoldModel
from nearkin.vote.tuning import losses
from nearkin.vote.weights import VoteRule

_SMALL = 2_000_000  # values, below which folds are fitted side by side
_MOST_SCORED = 4000  # rows of a fold, for `error_by_k`


def make_folds(problem: Problem, count: int) -> list[Array]:
    """For rows in canonical order. Each class is spread evenly, or each subject is kept whole."""
    y = problem.dataset.y
    fold = np.arange(len(y)) % count
    if problem.subjects is not None:
        _, firsts, inverse, sizes = np.unique(
            problem.subjects, return_index=True, return_inverse=True, return_counts=True
        )
        dealt = np.argsort(np.lexsort((firsts, -sizes))) % (2 * count)  # largest first, there and back
        fold = np.minimum(dealt, 2 * count - 1 - dealt)[inverse]
    elif problem.dataset.n_classes:
        _, firsts, inverse = np.unique(y, return_index=True, return_inverse=True)
        fold[np.argsort(firsts[inverse], kind="stable")] = fold.copy()
    return [rows for number in range(count) if 0 < len(rows := np.flatnonzero(fold == number)) < len(y)]


def cross_predict(
    problem: Problem, folds: Sequence[Array], label: str, most: int | None = None, scores: bool = True
) -> tuple[Array, RawPrediction]:
    """The first `most` rows of each fold, end to end, and their predictions. All is fitted again without the fold."""
    together = min(usable_cores(), len(folds)) if problem.dataset.X.size < _SMALL else 1
    each, finished = usable_cores() // together, itertools.count(1)

    def predict(fold: Array) -> RawPrediction:
        others = problem.dataset.without(fold)
        predictor = Predictor(fit_ensemble(problem._replace(dataset=others), each).ensemble, others, each)
        predicted = predictor.predict_all(problem.dataset.X[fold[:most]], scores=scores)
        report(next(finished))
        return predicted

    with progress.task(label, len(folds)) as report:
        parts = parallel_map(predict, folds, together)
    return np.concatenate([fold[:most] for fold in folds]), RawPrediction.joined(parts)


def predict_out_of_fold(dataset: Dataset, models: Sequence[FoldModel], label: str) -> tuple[Array, RawPrediction]:
    """The fold models' rows end to end, and the prediction for each by all other rows."""
    parts, predictor = dict[int, RawPrediction](), None
    with progress.task(label, len(models)) as report:
        for at in sorted(range(len(models)), key=lambda at: id(models[at].ensemble.trends)):  # a fold's halves in turn
            rows, ensemble = models[at]
            predictor = Predictor(ensemble, dataset, None, like=predictor)
            parts[at] = predictor.predict_all(dataset.X[rows], rows)
            report(len(parts))
    return np.concatenate([rows for rows, _ in models]), RawPrediction.joined([parts[at] for at in sorted(parts)])


def error_by_k(problem: Problem) -> tuple[Array, Array, Array]:
    """Some values of k, and the share wrong or the RMSE of a vote at each: uniform, and weighted by distance."""
    dataset, settings = problem.dataset, problem.settings._replace(k=1, radius=None, weights="uniform")
    unit = 1.0 if dataset.n_classes else moments(dataset.y)[1]  # so that squares neither overflow nor vanish
    dataset = dataset if dataset.n_classes else dataset._replace(y=dataset.y / unit)
    if not (folds := make_folds(problem, 5)[: 5 if len(dataset.y) < 5000 else 1]):
        raise InputError("This figure needs at least two rows.")
    ks = np.unique(np.geomspace(1, min(len(dataset.y) - max(map(len, folds)), 100), 24).round())
    rules, errors = (
        [VoteRule(k, kernel=kernel) for kernel in ("uniform", "distance") for k in ks],
        np.zeros(2 * len(ks)),
    )
    for fold in folds:
        others, held_out = dataset.without(fold), dataset.take(fold[:_MOST_SCORED])
        embedding = fit_ensemble(problem._replace(dataset=others, settings=settings)).ensemble.components[0].embedding
        knn, truth = ComponentKNN(embedding, others, (), None), held_out.y if dataset.n_classes else held_out.y[:, None]
        errors += losses(knn.aggregator, knn.search(held_out.X, [BaseLearner(rules[-1])]), truth, rules, None, "errors")
    errors /= sum(len(fold[:_MOST_SCORED]) for fold in folds)
    return ks, *np.split(errors if dataset.n_classes else np.sqrt(errors) * unit, 2)  # type: ignore[return-value]
