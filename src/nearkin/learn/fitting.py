"""From a dataset, and what the user has set, to an ensemble."""

import math
from typing import NamedTuple

import numpy as np

from nearkin import progress
from nearkin.compiled.blas import one_blas_thread
from nearkin.compiled.cores import usable_cores
from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset
from nearkin.learn.embeddings import Embedding
from nearkin.learn.embeddings.standard import fit_standard
from nearkin.learn.ensemble import BaseLearner, Component, ComponentKNN, Ensemble
from nearkin.learn.selection import SAMPLE, Fit, FoldModels, ModelSelection
from nearkin.options import Scale
from nearkin.search.metrics import BOOLEAN
from nearkin.vote.tuning import best, losses
from nearkin.vote.weights import VoteRule

_LEAST_ROWS = 15  # with fewer there is nothing to learn from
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

    def fixed_embedding(self, dataset: Dataset) -> Embedding:
        scale = self.scale or ("none" if self.metric in _UNSCALED else "standard")
        return fit_standard(dataset, self.metric or "euclidean", scale)


class Problem(NamedTuple):
    """All that a fit needs. If `settings.tunes`, the rows and `feature_order` are canonical."""

    dataset: Dataset
    feature_order: Array
    settings: Hyperparameters
    subjects: Array | None = None  # rows of one subject are held out together


def fit_ensemble(problem: Problem, threads: int | None = None, fold_models: FoldModels = "none") -> Fit:
    """Only model selection leaves fold models."""
    (dataset, feature_order, settings, _), threads = problem, threads or usable_cores()
    y = dataset.y[:SAMPLE]
    if not settings.learns_metric or len(y) < _LEAST_ROWS or y.min() == y.max():
        return _single_vote(settings.fixed_embedding(dataset), dataset, settings, threads)
    with progress.task("Learning the distance"), one_blas_thread():
        selection = ModelSelection(dataset, feature_order, threads)
        if settings.ensembles:
            return selection.fit(fold_models)
        return _single_vote(selection.fit_rows(np.arange(len(y))).embeddings[0], dataset, settings, threads)


def _single_vote(embedding: Embedding, dataset: Dataset, settings: Hyperparameters, threads: int) -> Fit:
    """With k and the weight kernel from one leave-one-out search."""
    count, kernels = len(dataset.y), [settings.weights] if settings.weights else ["uniform", "distance"]
    if settings.radius is not None:
        rules = [VoteRule(math.inf, float(settings.radius), kernels[0])]
    else:
        ks = [settings.k] if settings.k else [k for k in _KS if k == 1 or k < count]
        rules = [VoteRule(float(k), math.inf, kernel) for k in ks for kernel in kernels]
    if len(rules) > 1 and count > 1:
        knn = ComponentKNN(embedding, dataset, (), threads)
        rows = np.arange(min(count, _MOST_LEFT_OUT, 1 + _MOST_SCORES // max(dataset.n_classes, int(rules[-1].k))))
        found = knn.search(dataset.X[rows], [BaseLearner(rules[-1])], rows)
        truth = dataset.y[rows] if dataset.n_classes else dataset.y[rows, None]
        rules = [
            rules[best(losses(knn.aggregator, found, truth, rules, threads, "squares", dataset.sample_weight()[rows]))]
        ]
    return Fit(Ensemble((Component(embedding, (BaseLearner(rules[0]),)),)))
