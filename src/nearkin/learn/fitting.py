"""From a dataset, and what the user has set, to an ensemble."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin import progress
from nearkin.compiled.blas import one_blas_thread
from nearkin.compiled.cores import usable_cores
from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset
from nearkin.learn.embeddings import Embedding
from nearkin.learn.embeddings.standard import StandardEmbedding, fit_standard
from nearkin.learn.ensemble import BaseLearner, Component, ComponentKNN, Ensemble
from nearkin.learn.holdout import Fold, Holdout
from nearkin.learn.selection import SAMPLE, Fit, FoldModels, ModelSelection
from nearkin.options import Scale
from nearkin.search.metrics import BOOLEAN
from nearkin.vote.neighbourhoods import NO_ROWS
from nearkin.vote.tuning import best, losses
from nearkin.vote.weights import VoteRule

_LEAST_ROWS, _LEAST_FOLD = 15, 10  # with fewer, in all or to train a fold, there is nothing to learn from
_FOLDS = 3
_MOST_LEFT_OUT, _MOST_SCORES = 10_000, 1 << 23
_KS = 1, 2, 3, 5, 7, 10, 15, 20, 30, 45, 64
_UNSCALED = {"cosine", "correlation", "haversine", "braycurtis", "canberra", *BOOLEAN}


class Hyperparameters(NamedTuple):
    """What the user has set. The rest is chosen from the data."""

    k: int | None = None
    radius: float | None = None
    metric: str | None = None
    weights: str | None = None
    scale: Scale | None = None

    @property
    def learns_metric(self) -> bool:
        return self.metric is None and self.scale is None and self.radius is None

    @property
    def ensembles(self) -> bool:
        """Whether the vote is left to model selection too."""
        return self.learns_metric and self.k is None and self.weights is None

    @property
    def tunes(self) -> bool:
        """Whether anything at all is chosen from the data."""
        return self.learns_metric or (self.radius is None and (self.k is None or self.weights is None))

    def fixed_embedding(self, dataset: Dataset) -> StandardEmbedding:
        scale = self.scale or ("none" if self.metric in _UNSCALED else "standard")
        return fit_standard(dataset, self.metric or "euclidean", scale)


class Problem(NamedTuple):
    """All that a fit needs. If `settings.tunes`, the rows and `feature_order` are canonical."""

    dataset: Dataset
    feature_order: Array
    settings: Hyperparameters
    holdout: Holdout = Holdout()
    # If some features were learned from the targets: the problem with those learned from the given rows alone.
    relearn: Callable[[Array], Problem] | None = None

    def take(self, rows: Array) -> Problem:
        return self._replace(dataset=self.dataset.take(rows), holdout=self.holdout.take(rows), relearn=None)

    @property
    def is_learnable(self) -> bool:
        """Whether a distance is to be learned, and there is something to learn it from."""
        y = self.dataset.y[:SAMPLE]
        return bool(self.settings.learns_metric and len(y) >= _LEAST_ROWS and y.min() < y.max())


def fit_ensemble(problem: Problem, threads: int | None = None, fold_models: FoldModels = "none") -> Fit:
    """Only model selection leaves fold models."""
    (dataset, feature_order, settings, holdout, _), threads = problem, threads or usable_cores()
    folds = [] if holdout.split == "shuffled" else holdout.folds(dataset, _FOLDS)
    if not problem.is_learnable or min((len(fold.train) for fold in folds), default=_LEAST_ROWS) < _LEAST_FOLD:
        return _single_vote(settings.fixed_embedding(dataset), problem, folds, threads)
    with progress.task("Learning the distance"), one_blas_thread():
        selection = ModelSelection(dataset, feature_order, holdout if folds else Holdout(), threads)
        if settings.ensembles:
            return selection.fit(fold_models if folds or holdout.split == "shuffled" else "none")
        return _single_vote(selection.fit_parts(np.arange(len(dataset.y))).embeddings[0], problem, folds, threads)


def _single_vote(embedding: Embedding, problem: Problem, folds: list[Fold], threads: int) -> Fit:
    """With k and the weight kernel from one search for each fold, or with none, from one leave-one-out search."""
    dataset, settings = problem.dataset, problem.settings
    count, kernels = len(dataset.y), [settings.weights] if settings.weights else ["uniform", "distance"]
    if settings.radius is not None:
        rules = [VoteRule(math.inf, float(settings.radius), kernels[0])]
    else:
        ks = [settings.k] if settings.k else [k for k in _KS if k == 1 or k < count]
        rules = [VoteRule(float(k), math.inf, kernel) for k in ks for kernel in kernels]

    def losses_of(voters: Dataset, rows: Array) -> Array:
        rows = rows[: min(_MOST_LEFT_OUT, 1 + _MOST_SCORES // max(dataset.n_classes, int(rules[-1].k)))]
        knn, truth = ComponentKNN(embedding, voters, (), threads), dataset.y[rows]
        found = knn.search(dataset.X[rows], [BaseLearner(rules[-1])], NO_ROWS if folds else rows)
        return losses(knn.aggregator, found, truth if dataset.n_classes else truth[:, None], rules, threads)

    if len(rules) > 1 and count > 1:
        by_fold = [losses_of(dataset.take(train), test) for train, test in folds]
        rules = [rules[best(np.sum(by_fold, axis=0) if folds else losses_of(dataset, np.arange(count)))]]
    return Fit(Ensemble((Component(embedding, (BaseLearner(rules[0]),)),)))
