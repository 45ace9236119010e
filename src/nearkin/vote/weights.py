"""How much each neighbour's vote counts."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, kernel
from nearkin.search.grouped import TIE
from nearkin.vote.neighbourhoods import Neighbourhoods

WEIGHT_KERNELS = "uniform", "distance", "gaussian", "triangular", "epanechnikov", "softmax"
ALL_KERNELS = *WEIGHT_KERNELS, "power"  # the last is only for the self-tuning model
_UNIFORM, _DISTANCE, _GAUSSIAN, _TRIANGULAR, _EPANECHNIKOV, _SOFTMAX, _POWER = range(len(ALL_KERNELS))
_NEAR = 1e-4
_ROUNDING = 1e-6  # of a running total of votes


class VoteRule(NamedTuple):
    """The k nearest vote, or with k infinite, those within the radius."""

    k: float
    radius: float = math.inf
    kernel: str = "uniform"
    temperature: float = 1.0


@helper
def _weight(shape: int, temperature: float, distance: float, nearest: float, width: float) -> float:
    if shape == _DISTANCE:  # 1 / distance, scaled so that it cannot overflow; exact matches take the whole vote
        return 1.0 if distance == nearest else nearest / distance
    if shape == _SOFTMAX:
        return math.exp((nearest - distance) / temperature)
    if shape == _POWER:  # for learned distances, in which _NEAR is next to nothing
        return math.pow((nearest + _NEAR) / (distance + _NEAR), 1 / temperature)
    if shape == _UNIFORM or nearest >= width:
        return 1.0
    share = distance / width
    if shape == _GAUSSIAN:
        return math.exp(-2 * share * share)
    return max(1 - (share if shape == _TRIANGULAR else share * share), 0.0)


@kernel
def _weigh(found: Neighbourhoods, k: float, radius: float, shape: int, temperature: float, weights: Array) -> None:
    """Walks out from each query until k is filled, and on through the voters that tie with the `last` of those.

    The voters from `edge` to `beyond` are tied, and each gets the same `share` of its weight, so that the total is k.
    """
    for query in range(len(found.offsets) - 1):
        start, end = found.offsets[query], found.offsets[query + 1]
        nearest, last, total, beyond = np.inf, np.inf, 0.0, start
        while beyond < end and (total < k * (1 - TIE) or found.distances[beyond] <= last * (1 + TIE)):
            if total < k * (1 - TIE) and found.weight[beyond] > 0:
                nearest, last = min(nearest, found.distances[beyond]), found.distances[beyond]
            total, beyond = total + found.weight[beyond], beyond + 1
        tied, edge = 0.0, beyond
        while edge > start and found.distances[edge - 1] >= last * (1 - TIE):
            tied, edge = tied + found.weight[edge - 1], edge - 1
        share = min(1 + (k - total) / tied, 1.0) if tied else 1.0
        width = radius if k == np.inf else last * (1 + 1 / k)
        for hit in range(start, beyond):
            if found.weight[hit] > 0:
                weights[hit] = _weight(shape, temperature, found.distances[hit], nearest, width) * (
                    1.0 if hit < edge else share
                )


def weigh(found: Neighbourhoods, rule: VoteRule) -> Array:
    """The vote of each unit of each hit's weight. Rows tied at the k-th distance share the remaining votes equally."""
    weights = np.zeros(len(found.distances))
    _weigh(found, rule.k, rule.radius, ALL_KERNELS.index(rule.kernel), rule.temperature, weights)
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


def weigh_by(function: Callable[[Array], Array], found: Neighbourhoods, rule: VoteRule) -> Array:
    """The same by the user's function of each place's distance. Tied rows share the weights of their places."""
    shares = weigh(found, VoteRule(rule.k, rule.radius))
    voting = np.flatnonzero(shares)
    if not len(voting):
        return shares
    query_of_hit = found.row_indices()[voting]
    distances = found.distances[voting]
    weight = (shares * found.weight)[voting]
    # All votes lie end to end on a line, with each query starting at a whole number. A place is one unit of it.
    totals = found.totals(shares * found.weight)
    places = np.ceil(totals - _ROUNDING).astype(int).clip(totals > 0)
    ends = np.cumsum(weight) + (np.cumsum(places - totals) - places + totals)[query_of_hit]
    holders = np.searchsorted(ends, np.arange(places.sum()) + _ROUNDING).clip(max=len(voting) - 1)
    given = _ask(function, distances[holders], places, rule.k)
    infinite = np.isinf(given)  # as from 1 / distance: those places take the whole vote
    given = np.append(np.where(np.isin(query_of_hit[holders], query_of_hit[holders][infinite]), infinite, given), 0)
    runs = np.flatnonzero(np.append(True, (np.diff(query_of_hit) > 0) | (np.diff(distances) > TIE * distances[1:])))
    first = np.floor((ends - weight)[runs] + _ROUNDING).astype(int).clip(max=len(given) - 2)
    beyond = np.ceil(np.maximum.reduceat(ends, runs) - _ROUNDING).astype(int).clip(first + 1)
    means = np.add.reduceat(given, np.column_stack([first, beyond]).ravel())[::2] / (beyond - first)
    shares[voting] *= np.repeat(means, np.diff(runs, append=len(voting)))
    return shares
