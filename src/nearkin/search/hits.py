"""Neighbour lists of any lengths, laid out as CSR, and the ways to rearrange them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, kernel
from nearkin.compiled.vectors import item, paged
from nearkin.errors import InputError
from nearkin.search.select import LANES, sort

MOST_HITS = 500_000_000  # of lists whose lengths the user cannot know in advance
_ALWAYS_FITS = 20_000_000
_BYTES_A_HIT = 28  # while a search puts its hits in order, it holds them twice
_FIRST_SAMPLE, _WHOLE_SAMPLE = 8, 128  # queries
_REMEDY = "Use a smaller radius, or fewer queries at once."


def row_indices(offsets: Array) -> Array:
    """The list that each item of a CSR layout is in."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def ranges(offsets: Array, picks: Array | slice) -> tuple[Array, Array]:
    """The offsets of some lists of a CSR layout when put end to end, and where their items were."""
    starts = offsets[:-1][picks]
    sizes = offsets[1:][picks] - starts
    joined = np.concatenate(([0], np.cumsum(sizes)))
    return joined, np.repeat(starts - joined[:-1], sizes) + np.arange(joined[-1])


class Hits(NamedTuple):
    """Query i found `rows[offsets[i]:offsets[i + 1]]`, nearest first, at the `distances` in the same places."""

    offsets: Array
    rows: Array
    distances: Array

    @staticmethod
    def of(distances: Array, rows: Array) -> Hits:
        """From one row of equal length for each query."""
        return Hits(np.arange(len(rows) + 1) * rows.shape[1], rows.ravel(), distances.ravel())

    @staticmethod
    def none(queries: int) -> Hits:
        return allot(np.zeros(queries, np.int64))

    def take(self, queries: Array) -> Hits:
        offsets, places = ranges(self.offsets, queries)
        return Hits(offsets, self.rows[places], self.distances[places])

    def padded(self, k: int) -> tuple[Array, Array]:
        """Distances and rows as (queries, k). A short list ends in row -1 at infinity."""
        count = len(self.offsets) - 1
        if len(self.rows) == count * k:
            return self.distances.reshape(count, k), self.rows.reshape(count, k)
        check_size(count * k)
        distances, rows = np.full((count, k), np.inf), np.full((count, k), -1)
        filled = np.arange(k) < np.diff(self.offsets)[:, None]
        distances[filled], rows[filled] = self.distances, self.rows
        return distances, rows

    def row_indices(self) -> Array:
        """The query of each hit."""
        return row_indices(self.offsets)

    def numbered_from(self, first: int) -> Hits:
        """For hits in a part of the rows, whose row 0 is `first` in the whole. Done in place."""
        if first:
            np.add(self.rows, first, out=self.rows)
        return self

    def filter(self, kept: Array) -> Hits:
        return Hits(np.append(0, kept.cumsum())[self.offsets], self.rows[kept], self.distances[kept])


def concatenate(blocks: Sequence[Hits]) -> Hits:
    """The lists of one block of queries after another's."""
    if len(blocks) == 1:
        return blocks[0]
    check_size(sum(len(block.rows) for block in blocks))
    offsets = np.cumsum(np.concatenate([[0], *(np.diff(block.offsets) for block in blocks)]))
    return Hits(offsets, np.concatenate([b.rows for b in blocks]), np.concatenate([b.distances for b in blocks]))


def check_size(hits: float) -> None:
    if hits > MOST_HITS:
        raise InputError(f"The search finds over {MOST_HITS:,} rows in all. {_REMEDY}")


def check_forecast(count_hits: Callable[[Array], Array], queries: int, rows: int) -> None:
    """Refuse a search that is clearly too large, before its memory is taken.

    `count_hits` searches for some of the queries. It gets ever larger samples, until the answer is plain.
    """
    if queries * rows <= _ALWAYS_FITS or queries < 8 * _FIRST_SAMPLE:
        return
    picks = np.random.default_rng(0).choice(queries, min(queries // 8, _WHOLE_SAMPLE), replace=False)
    counts = np.empty(0)
    while len(counts) < len(picks):
        counts = np.append(counts, count_hits(picks[len(counts) : 4 * len(counts) or _FIRST_SAMPLE]))
        error = 3 * counts.std() / np.sqrt(len(counts))
        least, most = int(queries * max(counts.mean() - error, 0)), queries * (counts.mean() + error)
        check_size(least)
        try:
            np.empty(least * _BYTES_A_HIT, np.uint8)  # asks the system for the room, but touches none
        except MemoryError:
            raise InputError(
                f"The search finds over {least:,} rows in all, and there is no memory for them. {_REMEDY}"
            ) from None
        if most < _ALWAYS_FITS and len(counts) > _FIRST_SAMPLE:
            return


def allot(counts: Array) -> Hits:
    """Room for lists of these lengths."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    check_size(offsets[-1])
    return Hits(offsets, paged(offsets[-1], np.int64), paged(offsets[-1], float))


@kernel
def scatter(rows: Array, distances: Array, counts: Array, queries: Array, into: Hits) -> None:
    """Copy lists that follow one another to the places of their queries."""
    source = 0
    for at in range(len(queries)):
        start = into.offsets[queries[at]]
        for target in range(start, start + counts[at]):
            into.rows[np.uint64(target)] = item(rows, source)
            into.distances[np.uint64(target)] = item(distances, source)
            source += 1


@kernel
def _merge(first: Hits, second: Hits, into: Hits) -> None:
    for query in range(len(into.offsets) - 1):
        i, j = first.offsets[query], second.offsets[query]
        for target in range(into.offsets[query], into.offsets[query + 1]):
            if j == second.offsets[query + 1] or (
                i < first.offsets[query + 1] and first.distances[i] <= second.distances[j]
            ):
                into.rows[target], into.distances[target] = first.rows[i], first.distances[i]
                i += 1
            else:
                into.rows[target], into.distances[target] = second.rows[j], second.distances[j]
                j += 1


def merge(parts: Sequence[Hits], most: int) -> Hits:
    """Each query's `most` nearest, from parts whose row numbers rise from one part to the next."""
    merged = parts[-1]
    for part in reversed(parts[:-1]):
        merged, later = allot(np.minimum(np.diff(part.offsets) + np.diff(merged.offsets), most)), merged
        _merge(part, later, merged)
    return merged


@kernel
def _drop_own(hits: Hits, most: int, own: Array) -> int:
    kept, start = 0, 0
    for query in range(len(hits.offsets) - 1):
        first, itself = kept, own[query]
        for at in range(start, hits.offsets[query + 1]):
            row = item(hits.rows, at)
            hits.rows[np.uint64(kept)], hits.distances[np.uint64(kept)] = row, item(hits.distances, at)
            kept += row != itself
        kept = min(kept, first + most)
        start, hits.offsets[query + 1] = hits.offsets[query + 1], kept
    return kept


def without_own(hits: Hits, most: int, own: Array | None = None) -> Hits:
    """Take row `own[i]`, or else row i, out of the list of query i, in place, and keep at most `most` others."""
    kept = _drop_own(hits, most, np.arange(len(hits.offsets) - 1) if own is None else own)
    return Hits(hits.offsets, hits.rows[:kept], hits.distances[:kept])


@kernel
def _list_later(hits: Hits, own: Array, keys: Array, rows: Array, buckets: Array, pairs: Array) -> int:
    written = 0
    for query in range(len(own)):
        count = 0
        for at in range(hits.offsets[query], hits.offsets[query + 1]):
            keys[np.uint64(count)] = rows[np.uint64(count)] = item(hits.rows, at)
            count += item(hits.rows, at) > item(own, query)
        start = sort(keys, rows, buckets, 0, count)
        for at in range(count):
            pairs[np.uint64(written + at), 0], pairs[np.uint64(written + at), 1] = own[query], item(rows, start + at)
        written += count
    return written


def later_pairs(hits: Hits, own: Array) -> Array:
    """(own[i], row) for each hit of query i on a later row, in order."""
    room = 2 * (np.diff(hits.offsets).max(initial=0) + 2 * LANES)
    pairs = paged(2 * len(hits.rows), np.int64).reshape(-1, 2)
    return pairs[
        : _list_later(hits, own, np.empty(room), np.empty(room, np.int64), np.empty(room, np.int32), pairs)
    ].copy()
