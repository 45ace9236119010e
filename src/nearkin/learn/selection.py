"""Model selection for the self-tuning fit.

1. Fit the embeddings and the trends on two thirds of the rows. A small table does so for two or all three thirds.
2. Predict the held-out third by every candidate, each row from all other rows, and pick an ensemble by those scores.
3. Continue the embeddings' fit for one gentle round on all rows, and fit the chosen trends on all rows.

Step 2 also leaves *fold models* for calibration. Each half of a fold gets an ensemble picked by the other halves,
so that its rows took no part in any choice but that of the trend's penalty.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import parallel_map
from nearkin.learn import kriging
from nearkin.learn.dataset import Dataset, moments
from nearkin.learn.embeddings import Embedding
from nearkin.learn.embeddings.metric_learning import ROUNDS, MetricLearner, MetricParams
from nearkin.learn.embeddings.standard import fit_standard
from nearkin.learn.ensemble import BaseLearner, Component, ComponentKNN, Ensemble
from nearkin.learn.ensemble_selection import select_ensemble
from nearkin.learn.screening import MOST_FEATURES, Chi2Selector
from nearkin.learn.splines import fit_basis
from nearkin.learn.trends import Trend
from nearkin.learn.trends.additive import PENALTIES, AdditiveModel, fit_additive
from nearkin.learn.trends.boosting import fit_trees
from nearkin.learn.trends.trees import BoostedTrees
from nearkin.vote.tuning import best
from nearkin.vote.weights import VoteRule

SAMPLE = 30_000  # rows that learning sees
_FOLDS = 3
_ENOUGH_VALIDATED, _MOST_VALIDATED, _MOST_SCORES = 500, 2000, 200_000
_WIDE = 100  # more numbers than this may be pixels or an embedding, which share one unit
_MOST_TRENDED_CLASSES = 64
_ADDITIVE, _TREES = range(2)  # the numbers of the trends, while they are candidates
_TREE_ROWS = range(1500, 100_000)  # with fewer, trees are not tried, and of more they see no more
_MORE_TREES = 1.25  # for all rows, than served a fold
_MOST_TREE_CELLS = 1000  # features times classes
_K, _EXPONENTS, _TEMPERATURES, _NUGGETS = 64.0, (3, 8), (4.0, 2.0, 1.0, 0.5), (1.0, 0.15, 0.02)

FoldModels: TypeAlias = Literal["none", "some", "all"]  # "all" holds out every fold, so that they cover all rows


class FoldModel(NamedTuple):
    """An ensemble that was fitted and picked without these rows."""

    rows: Array
    ensemble: Ensemble


class Fit(NamedTuple):
    ensemble: Ensemble
    fold_models: tuple[FoldModel, ...] = ()


class _FoldFit(NamedTuple):
    params: MetricParams
    embeddings: list[Embedding]
    additive: list[AdditiveModel]  # one for each penalty


class _Choice(NamedTuple):
    embedding: int
    learner: BaseLearner


def candidates(embedding: Embedding, n_trends: int) -> list[BaseLearner]:
    """Simple ones first, as they win ties. Powers are halved where distances are squared."""
    power = 2.0 if embedding.squared else 1.0
    plain = [BaseLearner(VoteRule(_K, math.inf, "power", power / exponent)) for exponent in _EXPONENTS]
    if embedding.learned:
        plain += [BaseLearner(VoteRule(_K, math.inf, "softmax", temperature)) for temperature in _TEMPERATURES]
    plain += [BaseLearner(VoteRule(float(kriging.NEIGHBOURS), math.inf, "power", power), nugget) for nugget in _NUGGETS]
    adjusted = [learner._replace(trend=trend) for trend in (None, *range(n_trends)) for learner in plain]
    # Where trees explain nearly all, what is left is noise, which a flat vote averages away.
    return adjusted + [BaseLearner(VoteRule(_K, math.inf, "power", power), trend=_TREES)] * (n_trends > _TREES)


def plain_embeddings(sample: Dataset, feature_order: Array) -> list[Embedding]:
    """The standardised distance to fall back on, and for wide numeric tables the raw Euclidean and cosine ones."""
    standard = fit_standard(sample, "sqeuclidean", "standard", feature_order)
    if len(standard.features) <= _WIDE or any(sample.n_levels):
        return [standard]
    raw = replace(standard, unit=np.full(len(standard.unit), moments(standard.unit)[0]))
    return [raw, replace(raw, shift=0 * raw.unit, normalised=True), standard]


def _ensemble(choices: list[_Choice], embeddings: list[Embedding], trends: tuple[Trend, ...]) -> Ensemble:
    used = dict.fromkeys(choice.embedding for choice in choices)
    learners = {at: tuple(choice.learner for choice in choices if choice.embedding == at) for at in used}
    return Ensemble(tuple(Component(embeddings[at], learners[at]) for at in used), trends)


class ModelSelection:
    """For rows and features in canonical order. Fold i is every third row from row i."""

    def __init__(self, dataset: Dataset, feature_order: Array, threads: int) -> None:
        self._dataset, self._order, self._threads = dataset, feature_order, threads
        self._sample = dataset.take(slice(SAMPLE))
        self._rows = np.arange(len(self._sample.y))
        self._selector = Chi2Selector(self._sample, feature_order) if len(feature_order) > MOST_FEATURES else None
        self._shared = None if self._selector else self._learner(self._rows)
        cells = len(feature_order) * max(dataset.n_classes, 4)
        self._tries_trees = len(dataset.y) >= _TREE_ROWS.start and cells <= _MOST_TREE_CELLS

    def _learner(self, rows: Array) -> MetricLearner:
        """Features are screened by these rows alone, or chance would make some look useful on the others."""
        features = self._order[self._selector.select(rows)] if self._selector else self._order
        return MetricLearner(self._sample, fit_basis(self._sample, features))

    def fit_rows(self, rows: Array, penalties: Sequence[float] = (), start: MetricParams | None = None) -> _FoldFit:
        """From scratch, or by one gentle round from earlier parameters."""
        learner, (rounds, lr_scale) = self._shared or self._learner(rows), (1, 1 / 3) if start else (ROUNDS, 1)
        params, embeddings = learner.fit(rows, start or learner.start(), rounds, lr_scale, self._threads)
        relevance, some = learner.relevance(params.scales), self._sample.take(rows if penalties else rows[:0])
        additive = fit_additive(some, learner.basis, relevance, penalties, self._threads) if penalties else []
        return _FoldFit(params, embeddings, additive)

    def _fit_trees(self, fold: int | None, n_trees: int | None = None) -> BoostedTrees:
        """Without the rows of this fold."""
        rows = np.arange(min(len(self._dataset.y), _TREE_ROWS.stop))
        return fit_trees(self._dataset.take(rows[rows % _FOLDS != fold]), self._order, n_trees)

    def _trend_loss(self, trend: AdditiveModel, rows: Array) -> float:
        held_out = self._sample.take(rows)
        errors = (trend.predict(held_out.X) - held_out.target_matrix()) / (trend.unit or 1)
        return float(np.square(errors).sum(axis=1) @ held_out.sample_weight())

    def _validation_scores(self, embeddings: list[Embedding], trends: Sequence[Trend], rows: Array) -> list[Array]:
        """Every candidate's scores for these rows, each from all other rows."""
        along, scores = [trend.predict(self._dataset.X) for trend in trends], []
        for embedding in embeddings:
            knn, learners = (
                ComponentKNN(embedding, self._dataset, along, self._threads),
                candidates(embedding, len(trends)),
            )
            scores += knn.scores(
                knn.search(self._dataset.X[rows], learners, rows), learners, [at[rows] for at in along]
            )
        return scores

    def _select(self, choices: list[_Choice], scores: list[Array], rows: Array) -> list[_Choice]:
        """Those picked, with their weights: the heaviest embedding first, and within it the heaviest learner."""
        numbers = np.array([choice.embedding for choice in choices])
        weights = select_ensemble(scores, numbers, self._dataset.take(rows))
        totals = np.bincount(numbers, weights)
        order = np.lexsort((-weights, numbers, -totals[numbers]))
        return [
            _Choice(choices[at].embedding, choices[at].learner._replace(weight=weights.item(at)))
            for at in order
            if weights[at]
        ]

    def fit(self, fold_models: FoldModels) -> Fit:
        rows, threads = self._rows, self._threads
        most = min(_MOST_VALIDATED, _MOST_SCORES // max(self._dataset.n_classes, 1))
        needed = min(math.ceil(min(_ENOUGH_VALIDATED, most) * _FOLDS / len(rows)), _FOLDS)
        folds = range(_FOLDS if fold_models == "all" else needed)
        validation = [rows[fold::_FOLDS][: most // len(folds) + 1] for fold in folds]
        penalties: Sequence[float] = PENALTIES if self._dataset.n_classes <= _MOST_TRENDED_CLASSES else ()
        fits = parallel_map(lambda fold: self.fit_rows(rows[rows % _FOLDS != fold], penalties), folds, threads)

        trends: list[tuple[Trend, ...]] = [()] * len(folds)
        if penalties:
            losses = [[self._trend_loss(trend, validation[fold]) for trend in fits[fold].additive] for fold in folds]
            least = best(np.sum(losses, axis=0))
            trends, penalties = [(fit.additive[least],) for fit in fits], [penalties[least]]
        forests = []
        if penalties and self._tries_trees:
            forests = parallel_map(self._fit_trees, folds, threads)
            trends = [(*others, forest) for others, forest in zip(trends, forests, strict=True)]
        plain = plain_embeddings(self._sample, self._order)
        embeddings = [[*plain, *fit.embeddings] for fit in fits]
        parts = parallel_map(
            lambda at: self._validation_scores(embeddings[at], trends[at], validation[at]), folds, threads
        )
        scores, held_out = [np.concatenate(part) for part in zip(*parts, strict=True)], np.concatenate(validation)
        offered = [
            _Choice(at, each) for at, one in enumerate(embeddings[0]) for each in candidates(one, len(trends[0]))
        ]
        chosen = self._select(offered, scores, held_out)

        models = []
        for half in range(0 if fold_models == "none" else 2):
            others = held_out // _FOLDS % 2 != half
            # The main embedding leads here too, even with no weight: calibration compares distances in it.
            lead = _Choice(chosen[0].embedding, chosen[0].learner._replace(weight=0.0, trend=None))
            theirs = [lead, *self._select(offered, [score[others] for score in scores], held_out[others])]
            for fold in folds:
                unseen = np.arange(fold + half * _FOLDS, len(self._dataset.y), 2 * _FOLDS)
                models.append(FoldModel(unseen, _ensemble(theirs, embeddings[fold], trends[fold])))

        mean = (np.mean(part, axis=0) for part in zip(*(fit.params for fit in fits), strict=True))
        used = sorted({choice.learner.trend for choice in chosen if choice.learner.trend is not None})
        start = None if self._selector else MetricParams(*mean)
        final = self.fit_rows(rows, penalties if _ADDITIVE in used else (), start)
        fitted: list[Trend] = [*final.additive]
        if _TREES in used:
            n_trees = math.ceil(_MORE_TREES * np.mean([len(forest.roots) for forest in forests]))
            fitted.append(self._fit_trees(None, n_trees))
        numbers: dict[int | None, int] = {trend: at for at, trend in enumerate(used)}
        chosen = [_Choice(at, learner._replace(trend=numbers.get(learner.trend))) for at, learner in chosen]
        return Fit(_ensemble(chosen, [*plain, *final.embeddings], tuple(fitted)), tuple(models))
