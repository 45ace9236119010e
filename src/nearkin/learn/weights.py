"""How much each neighbour's vote counts."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, kernel
from nearkin.learn.poll import Poll
from nearkin.search.grouped import TIE

SHAPES = "uniform", "distance", "gaussian", "triangular", "epanechnikov", "softmax"
_UNIFORM, _DISTANCE, _GAUSSIAN, _TRIANGULAR, _EPANECHNIKOV, SOFTMAX, POWER = range(len(SHAPES) + 1)
_NEAR = 1e-4
_ROUNDING = 1e-6  # of a running total of votes


class Rule(NamedTuple):
    """The k nearest vote, or with k infinite, those within the radius. `shape` is a position in SHAPES, or POWER."""

    k: float
    radius: float = math.inf
    shape: int = _UNIFORM
    temperature: float = 1.0


@helper
def _weight(rule: Rule, distance: float, nearest: float, width: float) -> float:
    if rule.shape == _DISTANCE:  # 1 / distance, scaled so that it cannot overflow; exact matches take the whole vote
        return 1.0 if distance == nearest else nearest / distance
    if rule.shape == SOFTMAX:
        return math.exp((nearest - distance) / rule.temperature)
    if rule.shape == POWER:  # for learned distances, in which _NEAR is next to nothing
        return math.pow((nearest + _NEAR) / (distance + _NEAR), 1 / rule.temperature)
    if rule.shape == _UNIFORM or nearest >= width:
        return 1.0
    share = distance / width
    if rule.shape == _GAUSSIAN:
        return math.exp(-2 * share * share)
    return max(1 - (share if rule.shape == _TRIANGULAR else share * share), 0.0)


@kernel
def _weigh(poll: Poll, rule: Rule, weights: Array) -> None:
    for query in range(len(poll.offsets) - 1):
        start, end = poll.offsets[query], poll.offsets[query + 1]
        nearest, last, total, beyond = np.inf, np.inf, 0.0, start
        while beyond < end and (total < rule.k * (1 - TIE) or poll.distances[beyond] <= last * (1 + TIE)):
            if total < rule.k * (1 - TIE) and poll.mass[beyond] > 0:
                nearest, last = min(nearest, poll.distances[beyond]), poll.distances[beyond]
            total, beyond = total + poll.mass[beyond], beyond + 1
        tied, edge = 0.0, beyond
        while edge > start and poll.distances[edge - 1] >= last * (1 - TIE):
            tied, edge = tied + poll.mass[edge - 1], edge - 1
        share = min(1 + (rule.k - total) / tied, 1.0) if tied else 1.0
        width = rule.radius if rule.k == np.inf else last * (1 + 1 / rule.k)
        for hit in range(start, beyond):
            if poll.mass[hit] > 0:
                weights[hit] = _weight(rule, poll.distances[hit], nearest, width) * (1.0 if hit < edge else share)


def weigh(poll: Poll, rule: Rule) -> Array:
    """The weight of each unit of each hit's mass. Rows tied at the k-th distance share the remaining votes equally."""
    weights = np.zeros(len(poll.distances))
    _weigh(poll, rule, weights)
    return weights


def _ask(function: Callable[[Array], Array], distances: Array, places: Array, k: float) -> Array:
    """The user's weights for flat distances. It gets an array of arrays for a radius, and else one row a query."""
    if k == math.inf:
        lists = np.fromiter(np.split(distances, np.cumsum(places)[:-1]), object, len(places))
        return np.concatenate([np.asarray(weights, np.float64) for weights in function(lists)])
    filled = np.arange(places.max()) < places[:, None]
    table = np.full(filled.shape, np.nan)
    table[filled] = distances
    given = function(table)
    return np.ones(len(distances)) if given is None else np.asarray(given, np.float64)[filled]


def weigh_by(function: Callable[[Array], Array], poll: Poll, rule: Rule) -> Array:
    """The same by the user's function of each place's distance. Tied rows share the weights of their places."""
    shares = weigh(poll, Rule(rule.k, rule.radius))
    voting = np.flatnonzero(shares)
    if not len(voting):
        return shares
    owners, distances, mass = poll.owners()[voting], poll.distances[voting], (shares * poll.mass)[voting]
    # All votes lie end to end on a line, with each query starting at a whole number. A place is one unit of it.
    totals = poll.totals(shares * poll.mass)
    places = np.ceil(totals - _ROUNDING).astype(int).clip(totals > 0)
    ends = np.cumsum(mass) + (np.cumsum(places - totals) - places + totals)[owners]
    holders = np.searchsorted(ends, np.arange(places.sum()) + _ROUNDING).clip(max=len(voting) - 1)
    given = _ask(function, distances[holders], places, rule.k)
    infinite = np.isinf(given)  # as from 1 / distance: those places take the whole vote
    given = np.append(np.where(np.isin(owners[holders], owners[holders][infinite]), infinite, given), 0)
    runs = np.flatnonzero(np.append(True, (np.diff(owners) > 0) | (np.diff(distances) > TIE * distances[1:])))
    first = np.floor((ends - mass)[runs] + _ROUNDING).astype(int).clip(max=len(given) - 2)
    beyond = np.ceil(np.maximum.reduceat(ends, runs) - _ROUNDING).astype(int).clip(first + 1)
    means = np.add.reduceat(given, np.column_stack([first, beyond]).ravel())[::2] / (beyond - first)
    shares[voting] *= np.repeat(means, np.diff(runs, append=len(voting)))
    return shares
