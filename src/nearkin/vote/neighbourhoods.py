"""Who votes on a query: the k nearest rows by weight, and all that are tied with the last."""

import math
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.search.grouped import TIE, GroupedSearch, Pool, Start
from nearkin.search.hits import Hits, ranges, row_indices
from nearkin.vote.growing import Growing

HITS_AT_ONCE = 1 << 18  # each takes some 60 bytes while its vote is counted
_RADIUS_HITS = 64  # a first guess at the neighbours within a radius
_FINITE = sys.float_info.max  # a row at an infinite distance cannot be compared, and has no vote
NO_ROWS = np.empty(0, np.int64)
REST = -1  # in place of a voter: all members of the pool that the query's neighbourhood does not list


class Searcher(Protocol):
    """What a vote needs of a search. `GroupedSearch` says what each method means."""

    def __len__(self) -> int: ...

    def groups(self) -> Array | None: ...

    def stored(self, rows: Array) -> Any: ...

    def neighbourhoods(self, Q: Any, k: int = ..., radius: float = ...) -> Hits: ...


class Neighbourhoods(NamedTuple):
    """Each query's nearest voters, as CSR. A voter is a group of equal rows, and its `weight` is their total weight.

    When stored rows are the queries, `exclude` holds their numbers, and their weight is taken out of `weight`.
    Where many sparse rows tie for last place because they share no column with the query, one hit of the voter REST
    stands for them.
    """

    offsets: Array
    voters: Array
    distances: Array
    weight: Array
    exclude: Array

    def row_indices(self) -> Array:
        """The query of each hit."""
        return row_indices(self.offsets)

    def totals(self, values: Array) -> Array:
        """The sum of a value of each hit, for each query."""
        totals = np.zeros(len(self.offsets) - 1)
        filled = self.offsets[:-1] < self.offsets[1:]
        totals[filled] = np.add.reduceat(values, self.offsets[:-1][filled], dtype=np.float64)
        return totals

    def is_short(self, k: float, searched: int) -> Array:
        """The queries with a weight below k, for which a search for more than `searched` voters could find more."""
        short: Array = (self.totals(self.weight) < k) & (np.diff(self.offsets) >= searched)
        return short

    def take(self, queries: Array) -> Neighbourhoods:
        offsets, hits = ranges(self.offsets, queries)
        exclude = self.exclude[queries] if len(self.exclude) else NO_ROWS
        return Neighbourhoods(offsets, self.voters[hits], self.distances[hits], self.weight[hits], exclude)

    def nearest(self) -> tuple[Array, Array]:
        """The distance to each query's nearest voter that has a weight, and that voter. Infinity and -1 if none has."""
        distances, voters = np.full(len(self.offsets) - 1, np.inf), np.full(len(self.offsets) - 1, -1)
        hits = np.flatnonzero(self.weight > 0)[::-1]  # the last write, of the first hit, stays
        queries = self.row_indices()[hits]
        distances[queries], voters[queries] = self.distances[hits], self.voters[hits]
        return distances, voters

    def blocks(self, size: int) -> Iterator[Neighbourhoods]:
        """In pieces of at most `size` queries."""
        queries = np.arange(len(self.offsets) - 1)
        return map(self.take, np.split(queries, queries[size::size]))


class WeightedIndex:
    """The stored rows, each with a weight that, times `unit`, counts as that many copies of it."""

    def __init__(self, index: Searcher, weights: Array | None = None, grouped: bool = True, unit: float = 1.0) -> None:
        """With `grouped` off, aggregators on it suit the neighbourhoods of `search_rows`."""
        self.index, self.group = index, index.groups() if grouped else None
        self._groups, self._voter_weights = Growing(), Growing()
        self.pooled = NO_ROWS  # the weight of each voter that REST may stand for, and 0 for the others
        self._weigh(weights, unit)
        if self.group is not None:
            self._groups.write(0, self.group)
            self.weight = self._voter_weights.write(0, np.bincount(self.group, self.weights))

    def _weigh(self, weights: Array | None, unit: float) -> None:
        self.weighted, self.unit = weights is not None, unit
        self.weight = self.weights = np.broadcast_to(1.0, len(self.index)) if weights is None else weights

    def refresh(self, weights: Array | None, unit: float) -> Start:
        """Take in the rows that were added to the index. Returns the place from which voters changed."""
        assert isinstance(self.index, GroupedSearch)
        start = self.index.refresh()
        tail = self.index.groups(start.row)
        self._weigh(weights, unit)
        if self.group is None and tail is None:
            return start
        if self.group is None:  # the first equal rows have come
            self._groups.write(0, np.arange(start.row, dtype=np.int32))
            self._voter_weights.write(0, self.weights[: start.row].copy())
        tail = np.arange(start.row, len(self.index), dtype=np.int32) if tail is None else tail
        self.group = self._groups.write(start.row, tail)
        self.weight = self._voter_weights.write(start.group, np.bincount(tail - start.group, self.weights[start.row :]))
        return start

    def voter_of(self, rows: Array) -> Array:
        return rows if self.group is None else self.group[rows]

    def search(self, queries: Any, k: float, radius: float = math.inf, exclude: Array = NO_ROWS) -> Neighbourhoods:
        """Voters with a weight of at least k, or with k infinite, all within the radius."""
        wanted = int(min(k + (len(exclude) > 0), len(self.weight)))
        search, pool = self.index, None
        if isinstance(search, GroupedSearch) and radius == math.inf:
            pool = search.pool(queries)
        if (
            pool and (self.weight @ pool.members - self.weights.max()) * self.unit < k
        ):  # it may not fill a neighbourhood
            pool = None
        while True:
            if pool:
                hits = cast("GroupedSearch", search).around_pool(queries, wanted, pool)
            else:
                hits = search.neighbourhoods(queries, wanted, min(radius, _FINITE))
            found = self.reweigh(Neighbourhoods(hits.offsets, hits.rows, hits.distances, NO_ROWS, exclude))
            if not self.weighted or wanted >= len(self.weight) or not found.is_short(k, wanted).any():
                return self._with_rest(found, k, pool) if pool else found
            wanted *= 2

    def _with_rest(self, found: Neighbourhoods, k: float, pool: Pool) -> Neighbourhoods:
        """A query that is short of votes nearer than the pool gets those of its unlisted members."""
        self.pooled = self.weight * pool.members
        rest = self.pooled.sum() - found.totals(self.pooled[found.voters])
        nearer = found.totals(found.weight * (found.distances < pool.distances[found.row_indices()] * (1 - TIE)))
        short = (nearer < k * (1 - TIE)) & (rest > self.pooled.sum() * 1e-12)
        ends = found.offsets[1:][short]
        return Neighbourhoods(
            found.offsets + np.append(0, short.cumsum()),
            np.insert(found.voters, ends, REST),
            np.insert(found.distances, ends, pool.distances[short]),
            np.insert(found.weight, ends, rest[short] * self.unit),
            found.exclude,
        )

    def reweigh(self, found: Neighbourhoods) -> Neighbourhoods:
        """For neighbourhoods that list all their voters: the same, with our weights."""
        weight = self.weight[found.voters]
        if len(found.exclude):
            query_of_hit = found.row_indices()
            mine = found.voters == self.voter_of(found.exclude)[query_of_hit]
            weight[mine] -= self.weights[found.exclude[query_of_hit[mine]]]
        return Neighbourhoods(*found[:3], weight if self.unit == 1 else weight * self.unit, found.exclude)

    def search_blocks(self, queries: Any, k: float, radius: float = math.inf) -> Iterator[Neighbourhoods]:
        """The same in blocks of bounded size. With `queries=None`, each stored row is a query, without itself."""
        count = len(self.index) if queries is None else queries.shape[0]
        start, size = 0, 1 + HITS_AT_ONCE // int(k if k < math.inf else max(len(self.index) // 8, _RADIUS_HITS))
        while start < count:
            stop = min(start + size, count)
            if queries is None:
                found = self.search(self.index.stored(exclude := np.arange(start, stop)), k, radius, exclude)
            else:
                found = self.search(queries if stop - start == count else queries.take(slice(start, stop)), k, radius)
            yield found
            start, size = stop, 1 + min(8 * size, HITS_AT_ONCE * (stop - start) // (len(found.voters) + 1))

    def search_rows(self, queries: Any, k: float, radius: float = math.inf) -> Iterator[Neighbourhoods]:
        """The same with single rows as voters. A voter can be many rows, so the blocks are cut again."""
        offsets, members = self.members()
        for found in self.search_blocks(queries, k, radius):
            sizes = np.where(found.voters == REST, len(members), np.diff(offsets)[found.voters])
            cuts = np.flatnonzero(np.diff(found.totals(sizes).cumsum() // HITS_AT_ONCE)) + 1
            for block in np.split(np.arange(len(found.offsets) - 1), cuts):
                yield self._by_row(self._listed(found.take(block)), offsets, members)

    def _listed(self, found: Neighbourhoods) -> Neighbourhoods:
        """With each of the voters that REST stands for, and no weights."""
        pooled, query_of_hit = found.voters == REST, found.row_indices()
        if not pooled.any():
            return found
        short, ours = query_of_hit[pooled], np.isin(query_of_hit, query_of_hit[pooled]) & ~pooled
        unlisted = np.tile(self.pooled > 0, (len(short), 1))
        unlisted[np.searchsorted(short, query_of_hit[ours]), found.voters[ours]] = False
        repeats = np.ones(len(pooled), int)
        repeats[pooled] = unlisted.sum(axis=1)
        voters = np.repeat(found.voters, repeats)
        voters[voters == REST] = np.nonzero(unlisted)[1]
        offsets = np.append(0, repeats.cumsum())[found.offsets]
        return Neighbourhoods(offsets, voters, np.repeat(found.distances, repeats), NO_ROWS, found.exclude)

    def members(self) -> tuple[Array, Array]:
        """The rows of each voter, as CSR."""
        if self.group is None:
            return np.arange(len(self.weight) + 1), np.arange(len(self.weight))
        return np.concatenate(([0], np.cumsum(np.bincount(self.group)))), np.argsort(self.group, kind="stable")

    def firsts(self) -> Array:
        """A row of each voter."""
        offsets, members = self.members()
        firsts: Array = members[offsets[:-1]]
        return firsts

    def _by_row(self, found: Neighbourhoods, offsets: Array, members: Array) -> Neighbourhoods:
        joined, places = ranges(offsets, found.voters)
        sources, rows = row_indices(joined), members[places]
        single = Neighbourhoods(
            joined[found.offsets], rows, found.distances[sources], self.weights[rows] * self.unit, NO_ROWS
        )
        if len(found.exclude):
            single.weight[rows == found.exclude[single.row_indices()]] = 0
        return single
