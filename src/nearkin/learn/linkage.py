"""Record linkage with no labels: from the scores of each row's nearest candidates to how sure each pair is.

A row's runner-up shows what the best candidate looks like when it is a stranger. A logistic model tells the best
candidates from such strangers, and expectation-maximisation finds which of the best are strangers too. It goes by a
candidate's *score*, its *lead* over the row's next one, and its *lag* behind the row that fits it best.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import nnls
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from nearkin.compiled.jit import Array

_ROUNDS, _SAMPLE, _SMALL = 10, 20_000, 20  # the last two are rows
_EQUAL = 0.995  # a score
_TOSS_UP = 0.015  # a lead of this much makes a candidate e times as likely as the next
_START = np.array([-10.0, 1.2, 1.8, -1.0, 0.0])
# A few made-up (score, lead, lag), which decide for a table that is too small to show its own.
_PARTNERS = np.array([[1.0, 0.1, 0], [1.0, 0.6, 0], [0.8, 0.3, 0.1], [0.7, 0.5, 0], [0.65, 0.35, 0]])
_STRANGERS = np.array([[0.0, 0.0, 0], [0.15, 0.15, 0], [0.45, 0.45, 0], [0.3, 0.05, 0.4], [0.45, 0.05, 0]])
# Twins are several partners of one row: the least share of rows that have them, and the least typical score of one.
_MANY_TWINS, _TWIN_SCORE = 0.15, 0.6
_MOST_TRUSTED = 0.7  # an estimated share of strangers. Above it there may be no partner at all.
_VALLEY = 0.2  # of the height of the lower peak beside it


def column_weights(partners: Array, strangers: Array, prior: Array) -> Array:
    """A linear discriminant, with no weight below 0, from (pairs, columns) of similarities that have NaN for gaps."""
    gains = np.nan_to_num(partners - strangers)
    # Least squares to a gain of 1 for every pair. Its penalty favours the prior, and counts as much as some pairs.
    penalty = np.sqrt(1 + 0.02 * len(gains)) * np.eye(len(prior))
    scaled = prior / max(float((gains @ prior).mean()), 0.1)
    weights = nnls(np.vstack([gains, penalty]), np.append(np.ones(len(gains)), penalty @ scaled / 2))[0]
    return weights / weights.sum() if weights.any() else prior


def _sigmoid(logits: Array) -> Array:
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def _design(score: Array, lead: Array, lag: Array) -> Array:
    """Equal rows are a case of their own."""
    return np.stack([np.ones_like(score), 10 * score, 10 * lead, 10 * lag, 3.0 * (score > _EQUAL)], axis=-1)


def _logistic(X: Array, y: Array, weights: Array) -> Array:
    """By Newton's method, with a slight ridge."""
    coef, ridge = np.zeros(X.shape[1]), np.diag([1e-3] + [0.3] * (X.shape[1] - 1))
    for _ in range(15):
        p = _sigmoid(X @ coef)
        coef += np.linalg.solve((X.T * (weights * p * (1 - p))) @ X + ridge, X.T @ (weights * (y - p)) - ridge @ coef)
    return coef


def _twin_score(scores: Array) -> float:
    """If many rows have several partners, the valley that parts those from strangers. Otherwise infinity."""
    counts, edges = np.histogram(scores[scores > 0], 50, (0, 1 + 1e-9))
    density, low = np.convolve(counts, np.ones(5), "same"), int(np.median(scores[:, -1]) * 50) + 1
    depths = [density[at] / max(min(density[at:].max(), density[:at].max()), 1) for at in range(low, 40)]
    if not depths or min(depths) > _VALLEY:
        return np.inf
    valley = float(edges[low + int(np.argmin(depths))] + 0.01)
    twins = scores[scores[:, 1] > valley, 1]
    many = len(twins) > max(_MANY_TWINS * (scores[:, 0] > valley).sum(), 5)
    return valley if many and np.median(twins) > _TWIN_SCORE else np.inf


class Candidates(NamedTuple):
    """(rows, three or more candidates), best first. A place with none has the row -1 and the score 0."""

    rows: Array
    scores: Array

    def lags(self) -> Array:
        best = np.zeros(self.rows.max() + 2)
        np.maximum.at(best, self.rows, self.scores)
        lags: Array = best[self.rows] - self.scores
        return lags


class Sureness(NamedTuple):
    coef: Array  # of the log odds
    alone: float  # the share of rows whose best candidate is a stranger
    twin_score: float
    most: float = 1.0  # so few rows can show no more than this of unequal ones, by Laplace's rule

    def of(self, candidates: Candidates, rivals: Array | bool = True) -> Array:
        """The probability that each is a partner. Its lead is over those in the mask `rivals` that are not twins."""
        scores = candidates.scores
        ranked = np.sort(others := np.where(rivals & (scores <= self.twin_score), scores, 0), axis=1)
        leads = scores - np.where(others == ranked[:, -1:], ranked[:, -2:-1], ranked[:, -1:])
        chances = _sigmoid(_design(scores, leads.clip(0), candidates.lags()) @ self.coef)
        return np.where(scores > 0, chances * np.where(scores > _EQUAL, 1, self.most * _sigmoid(leads / _TOSS_UP)), 0)


def fit_sureness(candidates: Candidates, two_tables: bool) -> Sureness:
    rows = np.flatnonzero(candidates.scores[:, 0] > 0)[:: 1 + len(candidates.scores) // _SAMPLE]
    if not len(rows):
        return Sureness(_START, 1.0, np.inf)
    scores, lags = (np.pad(each[rows], [(0, 0), (0, 2)]) for each in (candidates.scores, candidates.lags()))
    twin_score = _twin_score(candidates.scores[rows])
    runner_up = np.arange(len(rows)), np.maximum((scores > twin_score).sum(axis=1), 1)
    second, lag, gap = scores[runner_up], lags[runner_up], scores[runner_up] - scores[runner_up[0], runner_up[1] + 1]
    best, strangers = _design(scores[:, 0], scores[:, 0] - second, lags[:, 0]), _design(second, gap, lag)
    # Where the best is a stranger, a like one is made up: the top gap of a tail is twice the next (Renyi, 1953).
    made_up = _design((second + 2 * gap).clip(max=0.99), 2 * gap, (lag - 2 * gap).clip(0))
    X = np.vstack([best, _design(*_PARTNERS.T), strangers, made_up, best, _design(*_STRANGERS.T)])
    y, logits = np.arange(len(X)) < len(best) + len(_PARTNERS), best @ _START
    # Among near variants even partners lead by little, and only their numbers show them: Storey's estimate.
    storey = 2 * (logits <= np.median(np.vstack([strangers, made_up]) @ _START)).mean()
    trusted = two_tables and storey + 2 / np.sqrt(len(best)) < _MOST_TRUSTED
    partnered = _sigmoid(logits - (min(np.quantile(logits, storey), 0) if trusted else 0))
    # That estimate runs low, and the more so the larger it is.
    most_alone = storey * (1 + 4 * storey) + 1 / len(best) if trusted else 1.0
    examples = np.full(len(_PARTNERS), min(_SMALL / len(best), 1))
    for _ in range(_ROUNDS):
        doubted = (np.sum(1 - partnered) + 1) / (len(best) + 2)
        alone = min(doubted, most_alone)
        # Strangers count half again, since these samples of them are milder than the real ones.
        as_strangers = alone * partnered, alone * (1 - partnered), alone / doubted * (1 - partnered) / 2
        coef = _logistic(X, y, np.concatenate([partnered, examples, *as_strangers, examples]))
        partnered = _sigmoid(best @ coef)
    return Sureness(coef, alone, twin_score, (len(best) + 2) / (len(best) + 3))


def assign(rows: Array, others: Array, gains: Array) -> Array:
    """A mask of the pairs that have the largest total gain, and use no row of either side twice. Gains are up to 1."""
    rows, others = (np.unique(side, return_inverse=True)[1] for side in (rows, others))
    if not len(rows):
        return np.zeros(0, bool)
    own = np.arange(rows.max() + 1)  # each row may stay alone
    cells = np.append(rows, own).astype(np.int32), np.append(others, others.max() + 1 + own).astype(np.int32)
    costs = csr_array((np.append(2 - gains, np.full(len(own), 2.0)), cells))
    chosen: Array = min_weight_full_bipartite_matching(costs)[1][rows] == others
    return chosen
