"""Predictions for rows that took no part in any choice."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin import progress
from nearkin.compiled.cores import usable_cores
from nearkin.compiled.jit import Array
from nearkin.compiled.threads import parallel_map
from nearkin.errors import InputError
from nearkin.learn.dataset import moments
from nearkin.learn.ensemble import BaseLearner, ComponentKNN, Predictor, RawPrediction
from nearkin.learn.fitting import Problem, fit_ensemble
from nearkin.learn.holdout import Fold, Holdout
from nearkin.learn.selection import FoldModel
from nearkin.learn.voters import voters_of
from nearkin.vote.tuning import losses
from nearkin.vote.weights import VoteRule

_SMALL = 3_000_000  # values, below which folds are fitted side by side
_MOST_SCORED = 4000  # rows of a fold, for `error_by_k`


class HeldOut(NamedTuple):
    """Rows of several folds, end to end, and their predictions."""

    rows: Array
    raw: RawPrediction
    folds: Array  # the number of each one's fold
    ahead: Array  # how long after its fold's training rows each one comes

    @staticmethod
    def of(holdout: Holdout, folds: Sequence[Fold], raws: Sequence[RawPrediction]) -> HeldOut:
        numbers = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
        ahead = np.concatenate([holdout.ahead(fold, fold.test) for fold in folds])
        return HeldOut(np.concatenate([fold.test for fold in folds]), RawPrediction.joined(raws), numbers, ahead)

    def take(self, some: Array) -> HeldOut:
        return HeldOut(self.rows[some], self.raw.take(some), self.folds[some], self.ahead[some])


def cross_predict(problem: Problem, folds: Sequence[Fold], label: str, scores: bool = True) -> HeldOut:
    """All is fitted again on each fold's training rows."""
    together = min(usable_cores(), len(folds)) if problem.dataset.X.size < _SMALL else 1
    finished, last_turn = itertools.count(1), (len(folds) - 1) // together * together

    def predict(number: int) -> RawPrediction:
        fold, each = folds[number], usable_cores() // (together if number < last_turn else len(folds) - last_turn)
        whole = problem.relearn(fold.train) if problem.relearn else problem
        known = whole.take(fold.train)
        predictor = Predictor(fit_ensemble(known, each).ensemble, known.dataset, each)
        predicted = predictor.predict_all(whole.dataset.X[fold.test], scores=scores)
        report(next(finished))
        return predicted

    with progress.task(label, len(folds)) as report:
        return HeldOut.of(problem.holdout, folds, parallel_map(predict, range(len(folds)), together))


def predict_out_of_fold(problem: Problem, models: Sequence[FoldModel], label: str) -> HeldOut:
    """Each fold model's prediction for its own test rows."""
    dataset, parts, predictor = problem.dataset, dict[int, RawPrediction](), None
    with progress.task(label, len(models)) as report:
        for at in sorted(range(len(models)), key=lambda at: id(models[at].ensemble.trends)):  # a fold's halves in turn
            fold, ensemble = models[at]
            k = max(each.rule.k for part in ensemble.components for each in part.learners)
            voters, own = voters_of(fold, dataset, (part.embedding for part in ensemble.components), k, None)
            predictor = Predictor(ensemble, voters, None, like=predictor)
            parts[at] = predictor.predict_all(dataset.X[fold.test], own)
            report(len(parts))
    return HeldOut.of(problem.holdout, [model.fold for model in models], [parts[at] for at in sorted(parts)])


def error_by_k(problem: Problem) -> tuple[Array, Array, Array]:
    """Some values of k, and the share wrong or the RMSE of a vote at each: uniform, and weighted by distance."""
    dataset, settings = problem.dataset, problem.settings._replace(k=1, radius=None, weights="uniform")
    unit = 1.0 if dataset.n_classes else moments(dataset.y)[1]  # so that squares neither overflow nor vanish
    dataset = dataset if dataset.n_classes else dataset._replace(y=dataset.y / unit)
    if not (folds := problem.holdout.folds(dataset, 5)[-5 if len(dataset.y) < 5000 else -1 :]):
        raise InputError("This figure needs at least two rows.")
    ks = np.unique(np.geomspace(1, min(*(len(fold.train) for fold in folds), 100), 24).round())
    rules = [VoteRule(k, kernel=kernel) for kernel in ("uniform", "distance") for k in ks]
    errors = np.zeros(2 * len(ks))
    for train, test in folds:
        known = problem._replace(dataset=dataset, settings=settings).take(train)
        held_out = dataset.take(test[:_MOST_SCORED])
        embedding = fit_ensemble(known).ensemble.components[0].embedding
        knn = ComponentKNN(embedding, known.dataset, (), None)
        truth = held_out.y if dataset.n_classes else held_out.y[:, None]
        errors += losses(knn.aggregator, knn.search(held_out.X, [BaseLearner(rules[-1])]), truth, rules, None, "errors")
    errors /= sum(len(fold.test[:_MOST_SCORED]) for fold in folds)
    return ks, *np.split(errors if dataset.n_classes else np.sqrt(errors) * unit, 2)  # type: ignore[return-value]
