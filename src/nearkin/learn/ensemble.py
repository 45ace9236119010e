"""What fitting decides, and the prediction that follows from it and the training rows."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import batches
from nearkin.learn import kriging
from nearkin.learn.dataset import Dataset, moments
from nearkin.learn.embeddings import Embedding
from nearkin.learn.trends import Trend
from nearkin.search import Index
from nearkin.search.grouped import GroupedSearch
from nearkin.vote.aggregate import ClassVote, WeightedMean
from nearkin.vote.neighbourhoods import HITS_AT_ONCE, NO_ROWS, Neighbourhoods, WeightedIndex
from nearkin.vote.weights import VoteRule, weigh

_SPREAD_NEIGHBOURS = 24.0  # the most from which the spread is taken


class BaseLearner(NamedTuple):
    """One way to vote, and its weight in the ensemble."""

    rule: VoteRule
    nugget: float = 0.0  # above 0, neighbours are adjusted by kriging
    trend: int | None = None  # the number of the trend along which they are adjusted
    weight: float = 1.0


class Component(NamedTuple):
    embedding: Embedding
    learners: tuple[BaseLearner, ...]


class Ensemble(NamedTuple):
    """The component with the largest weight is first, and is the *main* one."""

    components: tuple[Component, ...]
    trends: tuple[Trend, ...] = ()
    balanced: bool = False  # each class's rows have the same total vote; only in a model file of version 1


class RawPrediction(NamedTuple):
    scores: Array  # each class's adjusted share of the vote, or the value; NaN where nobody voted
    labels: Array  # the winning class, or -1; empty for regression
    spread: Array  # of the neighbours' values
    nearest: Array  # the distance to the nearest row, in the main embedding
    nearest_voter: Array

    @staticmethod
    def joined(blocks: Sequence[RawPrediction]) -> RawPrediction:
        return RawPrediction(*map(np.concatenate, zip(*blocks, strict=True)))

    def take(self, rows: Array) -> RawPrediction:
        return RawPrediction(*(part[rows] if len(part) else part for part in self))


class ComponentKNN:
    """The training rows in one embedding. `trends` holds each trend's values on them."""

    def __init__(
        self,
        embedding: Embedding,
        dataset: Dataset,
        trends: Sequence[Array],
        threads: int | None,
        balanced: bool = False,
    ) -> None:
        self.embedding, self._threads = embedding, threads
        self.index = GroupedSearch(Index(embedding.transform(dataset.X), embedding.metric, threads=threads))
        self.unweighted = WeightedIndex(self.index)  # k counts rows, even where classes are balanced
        self.weighted = self.unweighted
        if balanced:
            weights = 1 / np.bincount(dataset.y)[dataset.y]
            self.weighted = WeightedIndex(self.index, weights / float(weights.mean()))
        self.aggregator: ClassVote | WeightedMean
        if dataset.n_classes:
            self.aggregator = ClassVote(self.weighted, dataset.y, dataset.n_classes)
        else:
            self.aggregator = WeightedMean(self.weighted, dataset.target_matrix())
        self._trends = [WeightedMean(self.weighted, values) for values in trends]

    def search(self, X: Array, learners: Sequence[BaseLearner], exclude: Array = NO_ROWS) -> Neighbourhoods:
        k = max(learner.rule.k for learner in learners)
        return self.unweighted.search(self.embedding.transform(X), k, learners[0].rule.radius, exclude)

    @functools.cached_property
    def _voter_points(self) -> Array:
        points = self.index.stored(self.unweighted.firsts()).values.clip(-1e15, 1e15).astype(np.float32)
        return kriging.compacted(points) if self.embedding.squared else points

    def _voter_weights(self, found: Neighbourhoods) -> Array:
        return found.weight if self.weighted is self.unweighted else self.weighted.reweigh(found).weight

    def local_systems(self, found: Neighbourhoods, rule: VoteRule) -> kriging.LocalSystems:
        voter_weights = self._voter_weights(found)
        votes, taking_part = weigh(found, rule) * voter_weights, weigh(found, VoteRule(rule.k)) * voter_weights
        shares = votes / found.totals(votes)[found.row_indices()]
        return kriging.LocalSystems(found.offsets, found.voters, found.distances, taking_part, shares)

    def _coefficients(self, found: Neighbourhoods, rule: VoteRule, nuggets: list[float]) -> list[Array]:
        """For each nugget, the coefficient of each unit of each hit's weight, up to a factor for each query."""
        if nuggets == [0]:
            return [weigh(found, rule)]
        systems, voter_weights = self.local_systems(found, rule), self._voter_weights(found)
        solved = kriging.coefficients(
            self._voter_points, self.embedding.squared, systems, np.array(nuggets), self._threads
        )
        return [np.divide(row, voter_weights, out=row, where=row != 0) for row in solved]

    def scores(self, found: Neighbourhoods, learners: Sequence[BaseLearner], trends: Sequence[Array]) -> list[Array]:
        """Each learner's answer, given the trends' values at the queries. Those that differ little share their work."""
        coefficients: dict[tuple[VoteRule, float], Array] = {}
        for rule, kriged in {(learner.rule, learner.nugget > 0) for learner in learners}:
            nuggets = sorted({each.nugget for each in learners if (each.rule, each.nugget > 0) == (rule, kriged)})
            solved = self._coefficients(found, rule, nuggets)
            coefficients |= {(rule, nugget): row for nugget, row in zip(nuggets, solved, strict=True)}
        votes, scores = {key: self.aggregator.means(found, row) for key, row in coefficients.items()}, []
        for rule, nugget, trend, _ in learners:
            shift = 0 if trend is None else trends[trend] - self._trends[trend].means(found, coefficients[rule, nugget])
            scores.append(votes[rule, nugget] + shift)
        return scores


class Predictor:
    def __init__(
        self,
        ensemble: Ensemble,
        dataset: Dataset,
        threads: int | None,
        like: Predictor | None = None,
        trend_values: Sequence[Array] = (),
    ) -> None:
        """If `like` has the same rows and trends, its indexes are used again. `trend_values` are those on the rows."""
        self.ensemble, self.dataset = ensemble, dataset
        like = like if like and like.dataset is dataset and like.ensemble.trends is ensemble.trends else None
        known = like.trends if like else trend_values
        self.trends: Sequence[Array] = known or [trend.predict(dataset.X) for trend in ensemble.trends]
        built = {id(knn.embedding): knn for knn in like.knns} if like else {}
        self.knns: list[ComponentKNN] = [
            built.get(id(embedding)) or ComponentKNN(embedding, dataset, self.trends, threads, ensemble.balanced)
            for embedding, _ in ensemble.components
        ]
        self.main, self._rule = self.knns[0], ensemble.components[0].learners[0].rule
        if not dataset.n_classes:
            used = {learner.trend for _, learners in ensemble.components for learner in learners}
            honest = [self.trends[at] for at, trend in enumerate(ensemble.trends) if at in used and not trend.memorises]
            residuals = dataset.target_matrix() - (honest[0] if honest else 0)
            mean, self._unit = moments(residuals)
            standard = (residuals - mean) / self._unit
            self._moments = WeightedMean(self.main.weighted, np.hstack([standard, standard**2]))
            self.limits = least, most = dataset.y.min(), dataset.y.max()
            if any(trend.extrapolates for at, trend in enumerate(ensemble.trends) if at in used):
                self.limits = 0 if least >= 0 else -math.inf, 0 if most <= 0 else math.inf
        hits = len(dataset.y) / 16 if self._rule.k == math.inf else self._rule.k
        self.block = 1 + int(HITS_AT_ONCE // max(hits, dataset.n_classes, len(self.main.embedding.features) / 8))

    def search(self, X: Array, exclude: Array = NO_ROWS) -> list[Neighbourhoods]:
        """In each component, for about `block` rows. If they are training rows, `exclude` gives their numbers."""
        pairs = zip(self.knns, self.ensemble.components, strict=True)
        return [knn.search(X, component.learners, exclude) for knn, component in pairs]

    def predict(self, X: Array, searches: Sequence[Neighbourhoods]) -> RawPrediction:
        trends = [trend.predict(X) for trend in self.ensemble.trends]
        scores = np.zeros((len(X), self.dataset.n_classes or 1))
        for knn, found, (_, learners) in zip(self.knns, searches, self.ensemble.components, strict=True):
            for learner, answer in zip(learners, knn.scores(found, learners, trends), strict=True):
                scores += learner.weight * answer
        found, rule = searches[0], self._rule
        if isinstance(self.main.aggregator, ClassVote):
            labels = self.main.aggregator.winners(found, rule, scores)
            return RawPrediction(scores, labels, np.zeros(len(X)), *found.nearest())
        mean, square = self._moments.means(
            found, weigh(found, VoteRule(min(rule.k, _SPREAD_NEIGHBOURS), rule.radius))
        ).T
        spread = np.sqrt((square - mean**2).clip(0)) * self._unit
        return RawPrediction(scores.clip(*self.limits), NO_ROWS, spread, *found.nearest())

    def predict_all(self, X: Array, exclude: Array = NO_ROWS, scores: bool = True) -> RawPrediction:
        """For any number of rows. With `scores` off, only the first class's is kept, to spare the memory."""
        blocks = (self.predict(X[rows], self.search(X[rows], exclude[rows])) for rows in batches(len(X), self.block))
        return RawPrediction.joined([b if scores else b._replace(scores=b.scores[:, :1].copy()) for b in blocks])
