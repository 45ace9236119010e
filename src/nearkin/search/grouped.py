"""The search as votes need it: equal rows are found once, as a group, and rows that tie with the k-th are found too."""

import math
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, kernel
from nearkin.errors import InputError
from nearkin.search.hits import Hits, merge
from nearkin.search.index import Index
from nearkin.search.rows import Rows
from nearkin.search.segment import Segment
from nearkin.search.shortlist import ALL, QuerySpec

TIE = 1e-9  # in votes, distances within this relative gap are tied


class Start(NamedTuple):
    """A row that begins a group, and that group."""

    row: int = 0
    group: int = 0


class Pool(NamedTuple):
    """Sparse rows of one length. Each is at a query's distance if they share no column, and otherwise nearer."""

    length: float
    members: Array  # a mask of the groups
    distances: Array  # of each query


@kernel
def _measure(formula: Any, rows: Rows, query: Rows, scratch: Array, distances: Array) -> None:
    for row in range(len(distances)):
        a, b = rows.pair(row, query, 0, scratch)
        distances[row] = formula.distance(a, b)


class GroupedSearch:
    """A view of an index with no removed rows. It sees added rows only after `refresh`.

    Equal rows in different segments stay apart.
    """

    def __init__(self, index: Index) -> None:
        if index._is_signed:
            raise InputError("A vote needs a distance, and the inner product is none. Use cosine.")
        self._index, self._parts = index, list[Segment]()
        self.refresh()

    def refresh(self) -> Start:
        """Returns the place from which the groups are new, or are numbered anew."""
        before, self._segments = self._parts, self._index._segments
        parts = self._parts = [part.segment for part in self._segments.parts]
        self._first_groups = list(accumulate((part.distinct.shape[0] for part in parts), initial=0))
        kept = sum(old is new for old, new in zip(before, parts, strict=False))
        return Start(sum(part.count for part in parts[:kept]), self._first_groups[kept])

    def __len__(self) -> int:
        return self._segments.count

    def groups(self, start: int = 0) -> Array | None:
        """The group of each row from `start`, or None if every row is the group of its own number."""
        if self._first_groups[-1] == len(self):
            return None
        groups = [
            (part.duplicates.group if part.duplicates else np.arange(part.count, dtype=np.int32)) + first_group
            for part, first, first_group in zip(
                self._parts, (part.first for part in self._segments.parts), self._first_groups, strict=False
            )
            if first >= start
        ]
        return np.concatenate([np.empty(0, np.int32), *groups])

    def stored(self, rows: Array) -> Rows:
        """These rows, as queries."""
        return self._segments.take(rows)

    def neighbourhoods(self, Q: Any, k: int = ALL, radius: float = math.inf) -> Hits:
        """The k nearest groups within the radius, and all that are tied with the last."""
        return self._search(Q, QuerySpec(k, radius, 1 + TIE))

    def _search(self, Q: Any, spec: QuerySpec) -> Hits:
        queries = self._index._queries(Q)
        found = [part.search_distinct(queries, spec, self._index.threads) for part in self._parts]
        if len(found) == 1:
            return found[0]
        hits = merge([hits.numbered_from(first) for hits, first in zip(found, self._first_groups, strict=False)], ALL)
        kth = np.minimum(hits.offsets[:-1] + spec.k, hits.offsets[1:])[hits.row_indices()] - 1
        return hits.filter(hits.distances <= hits.distances[kth] * (1 + TIE))

    def distances(self, query: Any, rows: Array) -> Array:
        """From one query to each of these rows, under a named metric."""
        distances, stored = np.empty(len(rows)), self.stored(rows)
        _measure(self._index._metric.formula, stored, self._index._queries(query), np.empty(stored.room), distances)
        return distances

    def pool(self, Q: Any) -> Pool | None:
        """For sparse rows, the nearest large set of groups that tie if they share no column with a query."""
        postings = [part.postings for part in self._parts if part.postings]
        if not postings or (length := postings[0].common_length()) is None:
            return None
        distances = [each.unrelated_distances(self._index._queries(Q), length) for each in postings]
        if distances[0] is None or any(each is None for each in distances) or not np.isfinite(distances[0]).all():
            return None
        return Pool(length, np.concatenate([each.of_length(length) for each in postings]), distances[0])

    def around_pool(self, Q: Any, k: int, pool: Pool) -> Hits:
        """As `neighbourhoods`, as far as the pool's distance, but the members that lie there need not be listed."""
        return self._search(Q, QuerySpec(k, pool.distances * (1 + TIE / 2), 1 + TIE, pool.length))
