"""The local outlier factor: how much sparser it is around a row than around its neighbours."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import batches
from nearkin.vote.aggregate import weighted_quantiles
from nearkin.vote.neighbourhoods import HITS_AT_ONCE, NO_ROWS, REST, Neighbourhoods, Searcher, WeightedIndex
from nearkin.vote.weights import VoteRule, weigh


class LocalOutlierScores:
    """`factors` holds each stored row's factor: near 1 inside a cluster, and larger for an outlier.

    `reach` is its k-th distance.
    """

    def __init__(self, index: Searcher, k: int) -> None:
        self._weighted, self._k = WeightedIndex(index), k
        firsts = self._weighted.firsts()  # equal rows have one score
        self._k_distance, alike, blocks = np.zeros(len(firsts)), np.ones(len(firsts)), []
        for span in batches(len(firsts), 1 + HITS_AT_ONCE // (4 * k)):
            found = self._shared_out(self._weighted.search(index.stored(firsts[span]), k, exclude=firsts[span]))
            np.maximum.at(self._k_distance[span], found.row_indices(), found.distances * (found.weight > 0))
            alike[span] = found.totals(found.distances == 0).clip(1)
            blocks.append(found)
        if len(piles := np.flatnonzero(self._k_distance == 0)):
            parts = np.array_split(piles, 1 + len(piles) * k // HITS_AT_ONCE)
            self._k_distance[piles] = np.concatenate([self._k_distance_of_piles(firsts[part], alike) for part in parts])
        self._density = np.concatenate([self._densities(found) for found in blocks])
        voters = self._weighted.voter_of(np.arange(len(index)))
        self.factors = (np.concatenate([self._density_around(found) for found in blocks]) / self._density)[voters]
        self.k_distance = self._k_distance[voters]

    def _k_distance_of_piles(self, rows: Array, alike: Array) -> Array:
        """A pile of over k equal rows has a k-th distance of 0, and so an infinite density. This is its stand-in.

        Look at the 2k nearest other places, where a pile is one place, though it may be several voters `alike`. If they
        hold k ordinary rows, the pile lies in a cloud, and takes the median of their k-th distances. If they hold
        fewer, those are strays, and the pile is as much denser than the gap to the nearest as they are few.
        """
        index, weight, places = self._weighted.index, self._weighted.weight, 2.0 * self._k
        searched = int(min(places + (alike > 1).sum() + 1, (places + 1) * alike.max(), len(weight)))
        hits = index.neighbourhoods(index.stored(rows), searched)
        hits = hits.filter((hits.distances > 0) & (hits.distances < np.inf))
        found = Neighbourhoods(*hits, 1 / alike[hits.rows], NO_ROWS)
        ordinary = weigh(found, VoteRule(places)) * (self._k_distance[found.voters] > 0)
        count = found.totals((ordinary > 0) * weight[found.voters])
        median = weighted_quantiles(found, ordinary, self._k_distance, np.array([0.5]))[:, 0]
        nearest = np.where(np.diff(hits.offsets) > 0, np.append(hits.distances, 0)[hits.offsets[:-1]], 0)
        return np.where(count >= self._k, median, nearest * count.clip(1) / places)

    def _shared_out(self, found: Neighbourhoods) -> Neighbourhoods:
        """With each voter's share of the vote as its weight."""
        votes = weigh(found, VoteRule(float(self._k))) * found.weight
        return found._replace(weight=votes / found.totals(votes).clip(1e-300)[found.row_indices()])

    def _mean(self, found: Neighbourhoods, value: Callable[[Any, Any], Array]) -> Array:
        """The mean over each query's neighbours of `value(distances, voters)`."""
        values, pooled = value(found.distances, found.voters), found.voters == REST
        if pooled.any():  # the rest is the whole pool less those listed
            query_of_hit, weight = found.row_indices(), self._weighted.pooled
            short, listed = query_of_hit[pooled], weight[found.voters] * ~pooled
            distances, which = np.unique(found.distances[pooled], return_inverse=True)
            whole = np.array([(value(distance, slice(None)) * weight).sum() for distance in distances])[which]
            as_pooled = value(found.totals(found.distances * pooled)[query_of_hit], found.voters)
            sums, listed_weight = found.totals(listed * as_pooled)[short], found.totals(listed)[short]
            values[pooled] = (whole - sums) / (weight.sum() - listed_weight)
        return found.totals(found.weight * values)

    def _densities(self, found: Neighbourhoods) -> Array:
        reach = self._mean(found, lambda distances, voters: np.maximum(distances, self._k_distance[voters]))
        densities: Array = 1 / reach.clip(1e-300)
        return densities

    def _density_around(self, found: Neighbourhoods) -> Array:
        return self._mean(found, lambda _, voters: self._density[voters])

    def factors_of(self, queries: Any) -> Array:
        """The same for new rows."""
        blocks = map(self._shared_out, self._weighted.search_blocks(queries, self._k))
        return np.concatenate([self._density_around(found) / self._densities(found) for found in blocks])
