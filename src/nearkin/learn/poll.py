"""Who votes on a query: the k nearest rows by weight, and all that are tied with the last."""

import math
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.growing import Growing
from nearkin.search.grouped import TIE, GroupedSearch, Pool, Start
from nearkin.search.hits import Hits, owners_of

HITS_AT_ONCE = 1 << 18  # each takes some 60 bytes while its vote is counted
_RADIUS_HITS = 64  # a first guess at the neighbours within a radius
_FINITE = sys.float_info.max  # a row at an infinite distance cannot be compared, and has no vote
NOBODY = np.empty(0, np.int64)
REST = -1  # in place of a voter: all members of the pool that the query's poll does not list


class Searcher(Protocol):
    """What a vote needs of a search. `GroupedSearch` says what each method means."""

    def __len__(self) -> int: ...

    def groups(self) -> Array | None: ...

    def stored(self, rows: Array) -> Any: ...

    def neighbourhoods(self, Q: Any, k: int = ..., radius: float = ...) -> Hits: ...


class Poll(NamedTuple):
    """Each query's nearest voters, as CSR. A voter is a group of equal rows, and its `mass` is their total weight.

    When stored rows are the queries, `own` holds their numbers, and their weight is taken out of `mass`.
    Where many sparse rows tie for last place because they share no column with the query, one hit of the voter REST
    stands for them.
    """

    offsets: Array
    voters: Array
    distances: Array
    mass: Array
    own: Array

    def owners(self) -> Array:
        """The query of each hit."""
        return owners_of(self.offsets)

    def totals(self, values: Array) -> Array:
        """The sum of a value of each hit, for each query."""
        totals = np.zeros(len(self.offsets) - 1)
        filled = self.offsets[:-1] < self.offsets[1:]
        totals[filled] = np.add.reduceat(values, self.offsets[:-1][filled], dtype=np.float64)
        return totals

    def is_short(self, k: float, searched: int) -> Array:
        """The queries with a mass below k, for which a search for more than `searched` voters could find more."""
        short: Array = (self.totals(self.mass) < k) & (np.diff(self.offsets) >= searched)
        return short

    def take(self, queries: Array) -> "Poll":
        offsets, hits = ranges(self.offsets, queries)
        own = self.own[queries] if len(self.own) else NOBODY
        return Poll(offsets, self.voters[hits], self.distances[hits], self.mass[hits], own)

    def blocks(self, size: int) -> Iterator["Poll"]:
        """In pieces of at most `size` queries."""
        queries = np.arange(len(self.offsets) - 1)
        return map(self.take, np.split(queries, queries[size::size]))


def ranges(offsets: Array, picks: Array) -> tuple[Array, Array]:
    """The offsets of some lists of a CSR layout when put end to end, and where their items were."""
    sizes = offsets[picks + 1] - offsets[picks]
    joined = np.concatenate(([0], np.cumsum(sizes)))
    return joined, np.repeat(offsets[picks] - joined[:-1], sizes) + np.arange(joined[-1])


class Electorate:
    """The stored rows, each with a weight that, times `unit`, counts as that many copies of it."""

    def __init__(self, index: Searcher, weights: Array | None = None, grouped: bool = True, unit: float = 1.0) -> None:
        """With `grouped` off, the ballots suit polls that come `by_row`."""
        self.index, self.group = index, index.groups() if grouped else None
        self._groups, self._masses = Growing(), Growing()
        self.pooled = NOBODY  # the mass of each voter that REST may stand for, and 0 for the others
        self._weigh(weights, unit)
        if self.group is not None:
            self._groups.write(0, self.group)
            self.mass = self._masses.write(0, np.bincount(self.group, self.weights))

    def _weigh(self, weights: Array | None, unit: float) -> None:
        self.weighted, self.unit = weights is not None, unit
        self.mass = self.weights = np.broadcast_to(1.0, len(self.index)) if weights is None else weights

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
            self._masses.write(0, self.weights[: start.row].copy())
        tail = np.arange(start.row, len(self.index), dtype=np.int32) if tail is None else tail
        self.group = self._groups.write(start.row, tail)
        self.mass = self._masses.write(start.group, np.bincount(tail - start.group, self.weights[start.row :]))
        return start

    def voter_of(self, rows: Array) -> Array:
        return rows if self.group is None else self.group[rows]

    def poll(self, queries: Any, k: float, radius: float = math.inf, own: Array = NOBODY) -> Poll:
        """Voters with a mass of at least k, or with k infinite, all within the radius."""
        wanted = int(min(k + (len(own) > 0), len(self.mass)))
        search, pool = self.index, None
        if isinstance(search, GroupedSearch) and radius == math.inf:
            pool = search.pool(queries)
        if pool and (self.mass @ pool.members - self.weights.max()) * self.unit < k:  # it may not fill a poll
            pool = None
        while True:
            if pool:
                hits = cast("GroupedSearch", search).around_pool(queries, wanted, pool)
            else:
                hits = search.neighbourhoods(queries, wanted, min(radius, _FINITE))
            poll = self.reweigh(Poll(hits.offsets, hits.rows, hits.distances, NOBODY, own))
            if not self.weighted or wanted >= len(self.mass) or not poll.is_short(k, wanted).any():
                return self._with_rest(poll, k, pool) if pool else poll
            wanted *= 2

    def _with_rest(self, poll: Poll, k: float, pool: Pool) -> Poll:
        """A query that is short of votes nearer than the pool gets those of its unlisted members."""
        self.pooled = self.mass * pool.members
        rest = self.pooled.sum() - poll.totals(self.pooled[poll.voters])
        nearer = poll.totals(poll.mass * (poll.distances < pool.distances[poll.owners()] * (1 - TIE)))
        short = (nearer < k * (1 - TIE)) & (rest > self.pooled.sum() * 1e-12)
        ends = poll.offsets[1:][short]
        return Poll(
            poll.offsets + np.append(0, short.cumsum()),
            np.insert(poll.voters, ends, REST),
            np.insert(poll.distances, ends, pool.distances[short]),
            np.insert(poll.mass, ends, rest[short] * self.unit),
            poll.own,
        )

    def reweigh(self, poll: Poll) -> Poll:
        """The poll, which lists all its voters, with the masses that these weights give."""
        mass = self.mass[poll.voters]
        if len(poll.own):
            owners = poll.owners()
            mine = poll.voters == self.voter_of(poll.own)[owners]
            mass[mine] -= self.weights[poll.own[owners[mine]]]
        return Poll(poll.offsets, poll.voters, poll.distances, mass if self.unit == 1 else mass * self.unit, poll.own)

    def polls(self, queries: Any, k: float, radius: float = math.inf) -> Iterator[Poll]:
        """The same in blocks of bounded size. With `queries=None`, each stored row is polled without itself."""
        count = len(self.index) if queries is None else queries.shape[0]
        start, size = 0, 1 + HITS_AT_ONCE // int(k if k < math.inf else max(len(self.index) // 8, _RADIUS_HITS))
        while start < count:
            stop = min(start + size, count)
            if queries is None:
                poll = self.poll(self.index.stored(own := np.arange(start, stop)), k, radius, own)
            else:
                poll = self.poll(queries if stop - start == count else queries.take(slice(start, stop)), k, radius)
            yield poll
            start, size = stop, 1 + min(8 * size, HITS_AT_ONCE * (stop - start) // (len(poll.voters) + 1))

    def polls_by_row(self, queries: Any, k: float, radius: float = math.inf) -> Iterator[Poll]:
        """The same with single rows as voters. A voter can be many rows, so the blocks are cut again."""
        offsets, members = self.members()
        for poll in self.polls(queries, k, radius):
            sizes = np.where(poll.voters == REST, len(members), np.diff(offsets)[poll.voters])
            cuts = np.flatnonzero(np.diff(poll.totals(sizes).cumsum() // HITS_AT_ONCE)) + 1
            for block in np.split(np.arange(len(poll.offsets) - 1), cuts):
                yield self._by_row(self._listed(poll.take(block)), offsets, members)

    def _listed(self, poll: Poll) -> Poll:
        """With each of the voters that REST stands for, and no masses."""
        pooled, owners = poll.voters == REST, poll.owners()
        if not pooled.any():
            return poll
        short, ours = owners[pooled], np.isin(owners, owners[pooled]) & ~pooled
        unlisted = np.tile(self.pooled > 0, (len(short), 1))
        unlisted[np.searchsorted(short, owners[ours]), poll.voters[ours]] = False
        repeats = np.ones(len(pooled), int)
        repeats[pooled] = unlisted.sum(axis=1)
        voters = np.repeat(poll.voters, repeats)
        voters[voters == REST] = np.nonzero(unlisted)[1]
        offsets = np.append(0, repeats.cumsum())[poll.offsets]
        return Poll(offsets, voters, np.repeat(poll.distances, repeats), NOBODY, poll.own)

    def members(self) -> tuple[Array, Array]:
        """The rows of each voter, as CSR."""
        if self.group is None:
            return np.arange(len(self.mass) + 1), np.arange(len(self.mass))
        return np.concatenate(([0], np.cumsum(np.bincount(self.group)))), np.argsort(self.group, kind="stable")

    def firsts(self) -> Array:
        """A row of each voter."""
        offsets, members = self.members()
        firsts: Array = members[offsets[:-1]]
        return firsts

    def _by_row(self, poll: Poll, offsets: Array, members: Array) -> Poll:
        joined, places = ranges(offsets, poll.voters)
        sources, rows = owners_of(joined), members[places]
        single = Poll(joined[poll.offsets], rows, poll.distances[sources], self.weights[rows] * self.unit, NOBODY)
        if len(poll.own):
            single.mass[rows == poll.own[single.owners()]] = 0
        return single
