"""The local outlier factor: how much sparser it is around a row than around its neighbours."""

from typing import Any

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import spans
from nearkin.learn.poll import HITS_AT_ONCE, Electorate, Poll, Searcher
from nearkin.learn.weights import Rule, weigh


class Density:
    """`factors` holds each stored row's factor: near 1 inside a cluster, and larger for an outlier.

    `reach` is its k-th distance.
    """

    def __init__(self, index: Searcher, k: int) -> None:
        self._electorate, self._k = Electorate(index), k
        firsts = self._electorate.firsts()  # equal rows have one score
        self._reach, polls = np.zeros(len(firsts)), []
        for span in spans(len(firsts), 1 + HITS_AT_ONCE // (4 * k)):
            poll = self._shared_out(self._electorate.poll(index.stored(firsts[span]), k, own=firsts[span]))
            np.maximum.at(self._reach[span], poll.owners(), poll.distances * (poll.mass > 0))
            polls.append(poll)
        self._reach_past_copies(firsts)
        self._density = np.concatenate([self._densities(poll) for poll in polls])
        voters = self._electorate.voter_of(np.arange(len(index)))
        self.factors = (np.concatenate([self._density_around(poll) for poll in polls]) / self._density)[voters]
        self.reach = self._reach[voters]

    def _reach_past_copies(self, firsts: Array) -> None:
        """Among over k equal rows the density would be infinite, so they reach to the nearest row that differs."""
        index, k = self._electorate.index, 2
        while len(stuck := np.flatnonzero(self._reach == 0)):
            hits = index.neighbourhoods(index.stored(firsts[stuck]), min(k, len(firsts)))
            nearest = np.full(len(stuck), np.inf)
            np.minimum.at(nearest, hits.owners(), np.where(hits.distances > 0, hits.distances, np.inf))
            self._reach[stuck] = np.where(nearest < np.inf, nearest, 0)
            if k >= len(firsts):
                break
            k *= 4

    def _shared_out(self, poll: Poll) -> Poll:
        """With each voter's share of the vote as its mass."""
        votes = weigh(poll, Rule(float(self._k))) * poll.mass
        return poll._replace(mass=votes / poll.totals(votes).clip(1e-300)[poll.owners()])

    def _densities(self, poll: Poll) -> Array:
        reach = poll.totals(poll.mass * np.maximum(poll.distances, self._reach[poll.voters]))
        densities: Array = 1 / reach.clip(1e-300)
        return densities

    def _density_around(self, poll: Poll) -> Array:
        return poll.totals(poll.mass * self._density[poll.voters])

    def factors_of(self, queries: Any) -> Array:
        """The same for new rows."""
        polls = map(self._shared_out, self._electorate.polls(queries, self._k))
        return np.concatenate([self._density_around(poll) / self._densities(poll) for poll in polls])
