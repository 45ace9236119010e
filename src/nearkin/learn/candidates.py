"""The candidates for the ensemble, their scores on held-out rows, and the pick among them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn import kriging
from nearkin.learn.dataset import Dataset, moments
from nearkin.learn.embeddings import Embedding
from nearkin.learn.embeddings.standard import fit_standard
from nearkin.learn.ensemble import BaseLearner, Component, ComponentKNN, Ensemble
from nearkin.learn.ensemble_selection import Scoreboard, select_ensemble
from nearkin.learn.holdout import Fold
from nearkin.learn.trends import Trend
from nearkin.learn.voters import voters_of
from nearkin.vote.weights import VoteRule

_WIDE = 100  # more numbers than this may be pixels or an embedding, which share one unit
_K, _EXPONENTS, _TEMPERATURES, _NUGGETS = 64.0, (3, 8), (4.0, 2.0, 1.0, 0.5), (1.0, 0.15, 0.02)
# Errors grow with the time ahead, so far rows would decide alone. A row weighs 1 / (this + its share of the horizon).
_SOON = 0.1
_FEWER = 32.0, 16.0, 8.0  # voters, which are quicker to find and easier to read
# Fewer will do if the loss stays within this ratio and, as that may be luck, the scores move by a slight share of it.
_NO_COST, _SLIGHT = 1.003, 0.02


class Choice(NamedTuple):
    embedding: int
    learner: BaseLearner

    def at_most(self, k: float) -> Choice:
        rule = self.learner.rule
        return Choice(self.embedding, self.learner._replace(rule=rule._replace(k=min(rule.k, k))))


def candidates(embedding: Embedding, trends: Sequence[Trend]) -> list[BaseLearner]:
    """Simple ones first, as they win ties. Powers are halved where distances are squared."""
    power = 2.0 if embedding.squared else 1.0
    plain = [BaseLearner(VoteRule(_K, math.inf, "power", power / exponent)) for exponent in _EXPONENTS]
    if embedding.learned:
        plain += [BaseLearner(VoteRule(_K, math.inf, "softmax", temperature)) for temperature in _TEMPERATURES]
    plain += [BaseLearner(VoteRule(float(kriging.NEIGHBOURS), math.inf, "power", power), nugget) for nugget in _NUGGETS]
    adjusted = [learner._replace(trend=trend) for trend in (None, *range(len(trends))) for learner in plain]
    # Where trees explain nearly all, what is left is noise, which a flat vote averages away.
    flat = VoteRule(_K, math.inf, "power", power)
    return adjusted + [BaseLearner(flat, trend=at) for at, trend in enumerate(trends) if trend.memorises]


def plain_embeddings(sample: Dataset, feature_order: Array) -> list[Embedding]:
    """The standardised distance to fall back on, and for wide numeric tables the raw Euclidean and cosine ones."""
    standard = fit_standard(sample, "sqeuclidean", "standard", feature_order)
    if len(standard.features) <= _WIDE or any(sample.n_levels):
        return [standard]
    raw = replace(standard, unit=np.full(len(standard.unit), moments(standard.unit)[0]))
    return [raw, replace(raw, shift=0 * raw.unit, normalised=True), standard]


def assemble(choices: Sequence[Choice], embeddings: Sequence[Embedding], trends: tuple[Trend, ...]) -> Ensemble:
    used = dict.fromkeys(choice.embedding for choice in choices)
    learners = {at: tuple(choice.learner for choice in choices if choice.embedding == at) for at in used}
    return Ensemble(tuple(Component(embeddings[at], learners[at]) for at in used), trends)


class Validation:
    """Every candidate's scores for a fold's test rows. If the fold names no training rows, all other rows vote."""

    def __init__(
        self,
        embeddings: Sequence[Embedding],
        trends: Sequence[Trend],
        dataset: Dataset,
        fold: Fold,
        ahead: Array,
        threads: int,
    ) -> None:
        self.held_out, (voters, exclude) = dataset.take(fold.test), voters_of(fold, dataset, embeddings, _K, threads)
        X = self.held_out.X
        self.row_weights = 1 / (_SOON + ahead / (ahead.max() or 1))
        on_voters, self._trends = [trend.predict(voters.X) for trend in trends], [trend.predict(X) for trend in trends]
        self._knns = [ComponentKNN(embedding, voters, on_voters, threads) for embedding in embeddings]
        self._found = [knn.search(X, [BaseLearner(VoteRule(_K))], exclude) for knn in self._knns]
        self.offered = [Choice(at, each) for at, one in enumerate(embeddings) for each in candidates(one, trends)]
        self._scores: dict[Choice, Array] = {}
        self.scores(self.offered)

    def scores(self, choices: Sequence[Choice]) -> list[Array]:
        for at, (knn, found) in enumerate(zip(self._knns, self._found, strict=True)):
            if new := [choice for choice in choices if choice.embedding == at and choice not in self._scores]:
                self._scores |= zip(new, knn.scores(found, [each.learner for each in new], self._trends), strict=True)
        return [self._scores[choice] for choice in choices]


def scoreboard(validations: Sequence[Validation], choices: Sequence[Choice], rows: Array | slice) -> Scoreboard:
    """On some of the validations' rows, end to end."""
    scores = [
        np.concatenate(parts)[rows] for parts in zip(*(each.scores(choices) for each in validations), strict=True)
    ]
    y, row_weights = (
        np.concatenate(parts)[rows]
        for parts in zip(*((each.held_out.y, each.row_weights) for each in validations), strict=True)
    )
    return Scoreboard(scores, validations[0].held_out._replace(y=y), row_weights)


def pick(validations: Sequence[Validation], rows: Array | slice = slice(None)) -> list[Choice]:
    """By some of their rows. The heaviest embedding comes first, and within it the heaviest learner."""
    offered, board = validations[0].offered, partial(scoreboard, validations, rows=rows)
    numbers = np.array([choice.embedding for choice in offered])
    weights = select_ensemble(board(offered), numbers, np.array([choice.learner.nugget for choice in offered]))
    order = np.lexsort((-weights, numbers, -np.bincount(numbers, weights)[numbers]))
    order = order[weights[order] > 0]
    chosen, weights = [offered[at] for at in order], weights[order]
    errors = np.tensordot(weights, (full := board(chosen)).errors, 1)
    for k in _FEWER:
        trimmed = board(fewer := [choice.at_most(k) for choice in chosen])
        moved = np.square(np.tensordot(weights, trimmed.errors, 1) - errors).sum() > _SLIGHT * np.square(errors).sum()
        if moved or trimmed.losses(weights)[0] > _NO_COST * full.losses(weights)[0]:
            break
        chosen = fewer
    return [
        Choice(at, learner._replace(weight=weight))
        for (at, learner), weight in zip(chosen, weights.tolist(), strict=True)
    ]
