"""Who votes on a query: the k nearest rows by weight, and all that are tied with the last."""

import math
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.search.hits import Hits, owners_of

HITS_AT_ONCE = 1 << 18  # each takes some 60 bytes while its vote is counted
_RADIUS_HITS = 64  # a first guess at the neighbours within a radius
_FINITE = sys.float_info.max  # a row at an infinite distance cannot be compared, and has no vote
NOBODY = np.empty(0, np.int64)


class Searcher(Protocol):
    """What a vote needs of `Index`."""

    def __len__(self) -> int: ...

    def groups(self) -> Array | None: ...

    def stored(self, rows: Array) -> Any: ...

    def neighbourhoods(self, Q: Any, k: int = ..., radius: float = ...) -> Hits: ...


class Poll(NamedTuple):
    """Each query's nearest voters, as CSR. A voter is a group of equal rows, and its `mass` is their total weight.

    When stored rows are the queries, `own` holds their numbers, and their weight is taken out of `mass`.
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


def ranges(offsets: Array, picks: Array) -> tuple[Array, Array]:
    """The offsets of some lists of a CSR layout when put end to end, and where their items were."""
    sizes = offsets[picks + 1] - offsets[picks]
    joined = np.concatenate(([0], np.cumsum(sizes)))
    return joined, np.repeat(offsets[picks] - joined[:-1], sizes) + np.arange(joined[-1])


class Electorate:
    """The stored rows, each with a weight that counts as that many copies of it."""

    def __init__(self, index: Searcher, weights: Array | None = None, grouped: bool = True) -> None:
        """With `grouped` off, the ballots suit polls that come `by_row`."""
        self.index, self.group, self.weighted = index, index.groups() if grouped else None, weights is not None
        self.weights = np.ones(len(index)) if weights is None else weights
        self.mass = self.weights if self.group is None else np.bincount(self.group, self.weights)

    def voter_of(self, rows: Array) -> Array:
        return rows if self.group is None else self.group[rows]

    def poll(self, queries: Any, k: float, radius: float = math.inf, own: Array = NOBODY) -> Poll:
        """Voters with a mass of at least k, or with k infinite, all within the radius."""
        wanted = int(min(k + (len(own) > 0), len(self.mass)))
        while True:
            hits = self.index.neighbourhoods(queries, wanted, min(radius, _FINITE))
            poll = self.reweigh(Poll(hits.offsets, hits.rows, hits.distances, NOBODY, own))
            if not self.weighted or wanted >= len(self.mass) or not poll.is_short(k, wanted).any():
                return poll
            wanted *= 2

    def reweigh(self, poll: Poll) -> Poll:
        """The poll with the masses that these weights give."""
        mass = self.mass[poll.voters]
        if len(poll.own):
            owners = poll.owners()
            mine = poll.voters == self.voter_of(poll.own)[owners]
            mass[mine] -= self.weights[poll.own[owners[mine]]]
        return Poll(poll.offsets, poll.voters, poll.distances, mass, poll.own)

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

    def by_row(self, poll: Poll) -> Poll:
        """The poll with single rows as voters."""
        offsets, members = self.members()
        joined, places = ranges(offsets, poll.voters)
        sources, rows = owners_of(joined), members[places]
        single = Poll(joined[poll.offsets], rows, poll.distances[sources], self.weights[rows], NOBODY)
        if len(poll.own):
            single.mass[rows == poll.own[single.owners()]] = 0
        return single
