"""The local outlier factor: how much sparser it is around a row than around its neighbours."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import spans
from nearkin.learn.poll import HITS_AT_ONCE, NOBODY, REST, Electorate, Poll, Searcher
from nearkin.learn.vote import weighted_quantiles
from nearkin.learn.weights import Rule, weigh


class Density:
    """`factors` holds each stored row's factor: near 1 inside a cluster, and larger for an outlier.

    `reach` is its k-th distance.
    """

    def __init__(self, index: Searcher, k: int) -> None:
        self._electorate, self._k = Electorate(index), k
        firsts = self._electorate.firsts()  # equal rows have one score
        self._reach, alike, polls = np.zeros(len(firsts)), np.ones(len(firsts)), []
        for span in spans(len(firsts), 1 + HITS_AT_ONCE // (4 * k)):
            poll = self._shared_out(self._electorate.poll(index.stored(firsts[span]), k, own=firsts[span]))
            np.maximum.at(self._reach[span], poll.owners(), poll.distances * (poll.mass > 0))
            alike[span] = poll.totals(poll.distances == 0).clip(1)
            polls.append(poll)
        if len(piles := np.flatnonzero(self._reach == 0)):
            blocks = np.array_split(piles, 1 + len(piles) * k // HITS_AT_ONCE)
            self._reach[piles] = np.concatenate([self._reach_of_piles(firsts[block], alike) for block in blocks])
        self._density = np.concatenate([self._densities(poll) for poll in polls])
        voters = self._electorate.voter_of(np.arange(len(index)))
        self.factors = (np.concatenate([self._density_around(poll) for poll in polls]) / self._density)[voters]
        self.reach = self._reach[voters]

    def _reach_of_piles(self, rows: Array, alike: Array) -> Array:
        """A pile of over k equal rows has a k-th distance of 0, and so an infinite density. This is its stand-in.

        Look at the 2k nearest other places, where a pile is one place, though it may be several voters `alike`. If they
        hold k ordinary rows, the pile lies in a cloud, and takes the median of their k-th distances. If they hold
        fewer, those are strays, and the pile is as much denser than the gap to the nearest as they are few.
        """
        index, mass, places = self._electorate.index, self._electorate.mass, 2.0 * self._k
        searched = int(min(places + (alike > 1).sum() + 1, (places + 1) * alike.max(), len(mass)))
        hits = index.neighbourhoods(index.stored(rows), searched)
        hits = hits.filter((hits.distances > 0) & (hits.distances < np.inf))
        poll = Poll(*hits, 1 / alike[hits.rows], NOBODY)
        ordinary = weigh(poll, Rule(places)) * (self._reach[poll.voters] > 0)
        count = poll.totals((ordinary > 0) * mass[poll.voters])
        median = weighted_quantiles(poll, ordinary, self._reach, np.array([0.5]))[:, 0]
        nearest = np.where(np.diff(hits.offsets) > 0, np.append(hits.distances, 0)[hits.offsets[:-1]], 0)
        return np.where(count >= self._k, median, nearest * count.clip(1) / places)

    def _shared_out(self, poll: Poll) -> Poll:
        """With each voter's share of the vote as its mass."""
        votes = weigh(poll, Rule(float(self._k))) * poll.mass
        return poll._replace(mass=votes / poll.totals(votes).clip(1e-300)[poll.owners()])

    def _mean(self, poll: Poll, value: Callable[[Any, Any], Array]) -> Array:
        """The mean over each query's neighbours of `value(distances, voters)`."""
        values, pooled = value(poll.distances, poll.voters), poll.voters == REST
        if pooled.any():  # the rest is the whole pool less those listed
            owners, mass = poll.owners(), self._electorate.pooled
            short, listed = owners[pooled], mass[poll.voters] * ~pooled
            distances, which = np.unique(poll.distances[pooled], return_inverse=True)
            whole = np.array([(value(distance, slice(None)) * mass).sum() for distance in distances])[which]
            as_pooled = value(poll.totals(poll.distances * pooled)[owners], poll.voters)
            sums, masses = poll.totals(listed * as_pooled)[short], poll.totals(listed)[short]
            values[pooled] = (whole - sums) / (mass.sum() - masses)
        return poll.totals(poll.mass * values)

    def _densities(self, poll: Poll) -> Array:
        reach = self._mean(poll, lambda distances, voters: np.maximum(distances, self._reach[voters]))
        densities: Array = 1 / reach.clip(1e-300)
        return densities

    def _density_around(self, poll: Poll) -> Array:
        return self._mean(poll, lambda _, voters: self._density[voters])

    def factors_of(self, queries: Any) -> Array:
        """The same for new rows."""
        polls = map(self._shared_out, self._electorate.polls(queries, self._k))
        return np.concatenate([self._density_around(poll) / self._densities(poll) for poll in polls])
