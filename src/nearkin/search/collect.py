"""Measures shortlisted rows in float64, and keeps the wanted ones in (distance, row) order."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, Step, helper, kernel
from nearkin.compiled.vectors import count_true, item, load, prefetch, store_compressed
from nearkin.search.ranking import LANES, padded, sort
from nearkin.search.rows import Rows
from nearkin.search.shortlist import EVERY_ROW, OVERFLOWED, Shortlist, Wanted, reach_for

_BATCH = 256


class Found(NamedTuple):
    """Where answers go. A query's neighbours start at `places[query] * k`, or with no places, follow the last one's."""

    distances: Array
    rows: Array
    places: Array
    counts: Array


class _Bench(NamedTuple):
    distances: Array
    rows: Array
    batch: Array
    scratch: Array


@helper
def _choose(shortlist: Shortlist, query: int, batch: Array, likely: bool, reach: np.float32) -> int:
    """The rows within reach whose upper bounds are among the k smallest, or with `likely` off, are not."""
    start, size, state = query * shortlist.rows.shape[1], 0, shortlist.state[query]
    for at in range(start, start + state.count, LANES):
        high = load(shortlist.high, at, LANES)
        chosen = (high <= state.pivot if likely else high > state.pivot) & (
            padded(shortlist.low, at, start + state.count) <= reach
        )
        store_compressed(batch, size, load(shortlist.rows, at, LANES), chosen)
        size += count_true(chosen)
    return size


@helper
def _prepare(rows: Rows, shortlist: Shortlist, query: int, found: Found, ahead: int) -> None:
    """Start fetching what a query will read and write, which lies scattered in memory."""
    for at in range(min(shortlist.state[query].count, ahead)):
        rows.fetch(item(shortlist.rows, query * shortlist.rows.shape[1] + at))
    if len(found.places):
        k = shortlist.k
        for at in range(0, min(k, 16) + 7, 8):
            prefetch(found.distances, item(found.places, query) * k + at)
            prefetch(found.rows, item(found.places, query) * k + at)


@kernel
def _collect(
    formula: Any, rows: Rows, span: tuple[int, int], queries: Rows, shortlist: Shortlist, bench: _Bench, found: Found
) -> int:
    """Rows are measured in batches, each of which can lower the bound for the next."""
    (first, last), ahead = span, rows.lookahead()
    k, ties, written, work = shortlist.k, max(shortlist.ties, 1.0), 0, 0
    for query in range(len(shortlist.state)):
        count = shortlist.state[query].count
        batches = (
            (last - first - 1) // _BATCH + 1 if count == EVERY_ROW else 0 if count == OVERFLOWED else 1 + (count > k)
        )
        if query + 1 < len(shortlist.state):
            _prepare(rows, shortlist, query + 1, found, ahead)
        bound, start, held, settled = shortlist.radius[query], 0, 0, 0
        for turn in range(batches):
            if count == EVERY_ROW:
                size = min(_BATCH, last - first - turn * _BATCH)
                for at in range(size):
                    bench.batch[at] = first + turn * _BATCH + at
            else:
                size = _choose(shortlist, query, bench.batch, turn == 0, reach_for(shortlist, query, bound))
            farthest = 0.0
            for at in range(-ahead if turn else 0, size):
                if at + ahead < size and count != EVERY_ROW:
                    rows.fetch(item(bench.batch, at + ahead))
                if at >= 0:
                    row = item(bench.batch, at)
                    a, b = rows.pair(row, queries, query, bench.scratch)
                    distance = formula.distance(a, b)
                    farthest = max(farthest, distance)
                    if distance <= bound:
                        bench.distances[np.uint64(start + held)], bench.rows[np.uint64(start + held)] = distance, row
                        held += 1
            work += size
            if size >= k:
                bound = min(bound, farthest * ties)
            if turn == batches - 1 or (count == EVERY_ROW and held >= 2 * settled + k):
                start = sort(bench.distances, bench.rows, start, held)
                settled = min(held, k)
                if held >= k:
                    bound = min(bound, bench.distances[start + k - 1] * ties)
                    while shortlist.ties and settled < held and bench.distances[start + settled] <= bound:
                        settled += 1
                held = settled
        if len(found.places):
            written = found.places[query] * k
        for at in range(held):
            found.distances[written + at] = item(bench.distances, start + at)
            found.rows[written + at] = item(bench.rows, start + at)
        found.counts[query] = OVERFLOWED if count == OVERFLOWED else held
        written += held
    return work


def plan_collection(
    formula: Any, rows: Rows, span: slice, queries: Rows, wanted: Wanted, shortlist: Shortlist, found: Found
) -> Step:
    """The step that answers the queries from their shortlists among the rows of `span`, and counts its distances."""
    batch = shortlist.rows.shape[1]
    most = batch or (span.stop - span.start if wanted.ragged else 3 * wanted.k + _BATCH)
    room = 2 * (most + 2 * LANES)
    bench = _Bench(np.empty(room), np.empty(room, np.int32), np.empty(batch or _BATCH, np.int32), np.empty(rows.room))
    return partial(_collect, formula, rows, (span.start, span.stop), queries, shortlist, bench, found)
