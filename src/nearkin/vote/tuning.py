"""Chooses k and the vote weights from one leave-one-out search."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import parallel_map
from nearkin.vote.aggregate import ClassVote, WeightedMean
from nearkin.vote.neighbourhoods import Neighbourhoods
from nearkin.vote.weights import VoteRule, weigh


def losses(
    aggregator: ClassVote | WeightedMean,
    found: Neighbourhoods,
    truth: Array,
    rules: Sequence[VoteRule],
    threads: int | None,
    loss: Literal["squares", "errors"] = "squares",
    sample_weight: Array | None = None,
) -> Array:
    """The summed loss of each rule on these queries. Squares of class shares are the Brier score."""

    def total(rule: VoteRule) -> float:
        weights = weigh(found, rule)
        if isinstance(aggregator, WeightedMean):
            each = np.square(aggregator.means(found, weights) - truth).mean(axis=1)
        elif loss == "errors":
            each = aggregator.leaders(found, weights) != truth
        else:
            shares = aggregator.shares(found, weights)
            each = np.einsum("qc,qc->q", shares, shares) - 2 * shares[np.arange(len(truth)), truth] + 1
        return float(np.nansum(each if sample_weight is None else each * sample_weight))

    return np.array(parallel_map(total, rules, threads if len(found.voters) > 20_000 else 1))


def best(scores: Iterable[float]) -> int:
    """The place of the first loss that only rounding can tell from the least."""
    values = np.array(list(scores))
    return int(np.argmax(values <= values.min() * (1 + 1e-9) + 1e-12 * values.max()))
