"""The local outlier factor: how much sparser it is around a row than around its neighbours."""

from typing import Any

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.poll import Electorate, Poll, Searcher
from nearkin.learn.weights import Rule, weigh


class Density:
    """`factors` holds each stored row's factor: near 1 inside a cluster, and larger for an outlier.

    `reach` is its k-th distance.
    """

    def __init__(self, index: Searcher, k: int) -> None:
        self._electorate, self._k = Electorate(index), k
        firsts = self._electorate.firsts()  # equal rows have one score
        poll = self._electorate.poll(index.stored(firsts), k, own=firsts)
        votes = self._votes(poll)
        self._reach = np.zeros(len(firsts))
        np.maximum.at(self._reach, poll.owners(), poll.distances * (votes > 0))
        self._reach_past_copies(firsts)
        self._density = self._densities(poll, votes)
        voters = self._electorate.voter_of(np.arange(len(index)))
        self.factors = (poll.totals(votes * self._density[poll.voters]) / self._density)[voters]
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

    def _votes(self, poll: Poll) -> Array:
        votes = weigh(poll, Rule(float(self._k))) * poll.mass
        shares: Array = votes / poll.totals(votes).clip(1e-300)[poll.owners()]
        return shares

    def _densities(self, poll: Poll, votes: Array) -> Array:
        densities: Array = 1 / poll.totals(votes * np.maximum(poll.distances, self._reach[poll.voters])).clip(1e-300)
        return densities

    def factors_of(self, queries: Any) -> Array:
        """The same for new rows."""
        blocks = []
        for poll in self._electorate.polls(queries, self._k):
            votes = self._votes(poll)
            blocks.append(poll.totals(votes * self._density[poll.voters]) / self._densities(poll, votes))
        return np.concatenate(blocks)
