"""Chooses k and the vote weights from one leave-one-out search."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import spread
from nearkin.learn.poll import Poll
from nearkin.learn.vote import Classes, Means
from nearkin.learn.weights import Rule, weigh


def losses(
    ballots: Classes | Means,
    poll: Poll,
    truth: Array,
    rules: Sequence[Rule],
    threads: int | None,
    loss: Literal["squares", "errors"] = "squares",
    importance: Array | None = None,
) -> Array:
    """The summed loss of each rule on the queries of a poll. Squares of class shares are the Brier score."""

    def total(rule: Rule) -> float:
        weights = weigh(poll, rule)
        if isinstance(ballots, Means):
            each = np.square(ballots.means(poll, weights) - truth).mean(axis=1)
        elif loss == "errors":
            each = ballots.leaders(poll, weights) != truth
        else:
            shares = ballots.shares(poll, weights)
            each = np.einsum("qc,qc->q", shares, shares) - 2 * shares[np.arange(len(truth)), truth] + 1
        return float(np.nansum(each if importance is None else each * importance))

    return np.array(spread(total, rules, threads if len(poll.voters) > 20_000 else 1))


def best(scores: Iterable[float]) -> int:
    """The place of the first loss that only rounding can tell from the least."""
    values = np.array(list(scores))
    return int(np.argmax(values <= values.min() * (1 + 1e-9) + 1e-12 * values.max()))
