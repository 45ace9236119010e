"""Estimators that choose k and the vote weights themselves, from one leave-one-out search."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import sklearn.neighbors
from sklearn.utils.validation import check_is_fitted

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.neighbors.base import KQueries
from nearkin.neighbors.classifiers import Classifier
from nearkin.neighbors.parameters import CONSTRAINTS, is_count
from nearkin.neighbors.regressors import Regressor
from nearkin.neighbors.supervised import Supervised
from nearkin.vote.neighbourhoods import Neighbourhoods, WeightedIndex
from nearkin.vote.tuning import best, losses
from nearkin.vote.weights import WEIGHT_KERNELS, VoteRule

_KS = tuple(range(1, 31))


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Sequence | np.ndarray) and not isinstance(value, str) else [value]


class _Tuned(Supervised, KQueries):
    _constraints = CONSTRAINTS | {
        "n_neighbors": (lambda value: bool(ks := _listed(value)) and all(map(is_count, ks)), "ints of 1 or more"),
        "weights": (
            lambda value: bool(kernels := _listed(value)) and all(kernel in WEIGHT_KERNELS for kernel in kernels),
            f"among {WEIGHT_KERNELS}",
        ),
    }

    __metadata_request__fit: ClassVar = {"groups": False}

    @property
    def _k(self) -> int:
        check_is_fitted(self, "n_neighbors_")
        return self.n_neighbors_

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Store the rows, and score each setting by predicting every row from the others outside its group."""
        super().fit(X, y, sample_weight)
        count = self.n_samples_fit_
        subjects = None if groups is None else np.unique(groups, return_inverse=True)[1]
        if subjects is not None and subjects.shape != (count,):
            raise InputError(f"groups has the shape {subjects.shape}, but X has {count} rows.")
        weights = self._weighted.weights * self._weighted.unit
        others = weights.sum() - (weights if subjects is None else np.bincount(subjects, weights)).max()
        settings = [
            (int(k), kernel) for k in _listed(self.n_neighbors) for kernel in _listed(self.weights) if k <= others
        ]
        if not settings:
            raise InputError(
                f"With n_samples = {count}, some row has only {others:g} others to be predicted from. "
                "Lower n_neighbors."
            )
        rules = [VoteRule(float(k), math.inf, kernel, float(self.temperature)) for k, kernel in settings]
        if isinstance(self, Classifier):
            truths = self._codes(self._given.targets)
            loss_weights = [
                weights if aggregator.class_weight is None else weights * aggregator.class_weight[codes]
                for codes, aggregator in zip(truths, self._class_weighted(self._aggregators), strict=True)
            ]
        else:
            truths, loss_weights = [self._given.targets.reshape(count, -1)], [weights]
        loss, shares = np.zeros(len(rules)), [worth / worth.sum() / len(loss_weights) for worth in loss_weights]
        for rows, outputs, found in self._held_out(max(k for k, _ in settings), subjects, weights):
            outputs = self._class_weighted(outputs) if isinstance(self, Classifier) else outputs
            for aggregator, truth, share in zip(outputs, truths, shares, strict=True):
                loss += losses(aggregator, found, truth[rows], rules, self._index.threads, "errors", share[rows])
        scores = isinstance(self, Classifier) - loss
        self.n_neighbors_, self.weights_ = settings[best(loss)]
        self.best_params_ = {"n_neighbors": self.n_neighbors_, "weights": self.weights_}
        self.best_score_ = float(scores[best(loss)])
        ks, kernels = zip(*settings, strict=True)
        self.cv_results_ = {"n_neighbors": np.array(ks), "weights": np.array(kernels), "score": scores}
        return self

    def _held_out(self, k: int, subjects: Array | None, weights: Array) -> Iterator[tuple[Array, Any, Neighbourhoods]]:
        everyone, stored = self._weighted, self._weighted.index.stored
        if subjects is None:
            yield from ((found.exclude, self._aggregators, found) for found in everyone.search_blocks(None, k))
            return
        # Small subjects are searched past. For a large one it is quicker to index the other rows anew.
        sizes = np.bincount(subjects, weights)
        large = (sizes > 2 * math.sqrt(len(subjects))) & (self.metric != "precomputed")
        for subject in np.flatnonzero(large):
            inside, outside = np.flatnonzero(subjects == subject), np.flatnonzero(subjects != subject)
            others = WeightedIndex(self._searcher(self._make_index(stored(outside))), weights[outside])
            yield from _numbered(
                inside, self._make_aggregators(others, outside), others.search_blocks(stored(inside), k)
            )
        small = np.flatnonzero(~large[subjects])
        singly = self._make_aggregators(WeightedIndex(everyone.index, weights, grouped=False))
        blocks = everyone.search_rows(stored(small), k + math.ceil(sizes[~large].max(initial=0)))
        for rows, aggregator, found in _numbered(small, singly, blocks):
            found.weight[subjects[found.voters] == subjects[rows][found.row_indices()]] = 0
            yield rows, aggregator, found


def _numbered(
    rows: Array, aggregator: Any, blocks: Iterator[Neighbourhoods]
) -> Iterator[tuple[Array, Any, Neighbourhoods]]:
    start = 0
    for found in blocks:
        yield rows[start : (start := start + len(found.offsets) - 1)], aggregator, found


class KNeighborsClassifierCV(_Tuned, Classifier, sklearn.neighbors.KNeighborsClassifier):  # type: ignore[misc]
    """`KNeighborsClassifier` with the k and weights of the best leave-one-out accuracy.

    After `fit`: `n_neighbors_`, `weights_`, `best_params_`, `best_score_`, and every setting's score in `cv_results_`.
    """

    def __init__(
        self,
        n_neighbors: Sequence[int] = _KS,
        *,
        weights: Sequence[str] = ("uniform", "distance"),
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        temperature: float = 1.0,
        class_weight: Any = None,
    ) -> None:
        self._remember(locals())


class KNeighborsRegressorCV(_Tuned, Regressor, sklearn.neighbors.KNeighborsRegressor):  # type: ignore[misc]
    """`KNeighborsRegressor` with the k and weights of the least leave-one-out error.

    Scores are negated mean squares.
    """

    def __init__(
        self,
        n_neighbors: Sequence[int] = _KS,
        *,
        weights: Sequence[str] = ("uniform", "distance"),
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        temperature: float = 1.0,
    ) -> None:
        self._remember(locals())
