"""Measures shortlisted rows in float64, and keeps the wanted ones in (distance, row) order."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, Step, helper, kernel
from nearkin.compiled.vectors import count_true, item, load, prefetch, store_compressed
from nearkin.search.filters import places, row_at
from nearkin.search.rows import Rows
from nearkin.search.select import LANES, load_padded, sort
from nearkin.search.shortlist import EVERY_ROW, OVERFLOWED, QuerySpec, Shortlist, reach_for, surely_within

_BATCH = 256


class Output(NamedTuple):
    """Where answers go. A query's neighbours start at `places[query] * k`, or with no places, follow the last one's."""

    distances: Array
    rows: Array
    places: Array
    counts: Array


class _Workspace(NamedTuple):
    distances: Array
    rows: Array
    buckets: Array
    batch: Array
    scratch: Array


@helper
def _choose(shortlist: Shortlist, query: int, batch: Array, likely: bool, reach: np.float32) -> int:
    """The rows within reach whose upper bounds are among the k smallest, or with `likely` off, are not."""
    start, size, state = query * shortlist.rows.shape[1], 0, shortlist.state[query]
    for at in range(start, start + state.count, LANES):
        high = load(shortlist.high, at, LANES)
        chosen = (high <= state.pivot if likely else high > state.pivot) & (
            load_padded(shortlist.low, at, start + state.count) <= reach
        )
        store_compressed(batch, size, load(shortlist.rows, at, LANES), chosen)
        size += count_true(chosen)
    return size


@helper
def _prepare(rows: Rows, shortlist: Shortlist, query: int, found: Output, ahead: int) -> None:
    """Start fetching what a query will read and write, which lies scattered in memory."""
    for at in range(min(shortlist.state[query].count, ahead)):
        rows.fetch(item(shortlist.rows, query * shortlist.rows.shape[1] + at))
    if ahead and len(found.places):
        k = shortlist.k
        for at in range(0, min(k, 16) + 7, 8):
            prefetch(found.distances, item(found.places, query) * k + at)
            prefetch(found.rows, item(found.places, query) * k + at)


@helper
def _measure(
    formula: Any, rows: Rows, queries: Rows, query: int, workspace: _Workspace, place: int, size: int, fetched: int
) -> None:
    """The distances of the batch go to `place`. Its rows from `fetched` on are asked for a group ahead."""
    first, group = 0, rows.lookahead() if fetched < size else size
    while first < size:
        for at in range(fetched, min(first + 2 * group, size)):
            rows.fetch(item(workspace.batch, at))
        fetched = max(fetched, first + 2 * group)
        for at in range(first, min(first + group, size)):
            a, b = rows.pair(item(workspace.batch, at), queries, query, workspace.scratch)
            workspace.distances[np.uint64(place + at)] = formula.distance(a, b)
        first += group


@helper
def _keep_within(workspace: _Workspace, start: int, held: int, size: int, bound: float) -> tuple[float, int]:
    """Of the batch just measured. Returns its largest distance, and the rows now held."""
    farthest, first = -np.inf, start + held
    for at in range(size):
        distance, place = item(workspace.distances, first + at), np.uint64(start + held)
        workspace.distances[place], workspace.rows[place] = distance, item(workspace.batch, at)
        farthest, held = max(farthest, distance), held + (distance <= bound)
    return farthest, held


@kernel
def _collect(
    formula: Any,
    rows: Rows,
    span: tuple[int, int],
    queries: Rows,
    shortlist: Shortlist,
    workspace: _Workspace,
    found: Output,
) -> int:
    """Measures each query's rows in batches, each of which can lower the `bound` on the k-th distance for the next.

    A shortlist gives two batches: the rows with the k smallest upper bounds, and then those of the rest that the exact
    distances have not ruled out. With no shortlist, all rows come in turn, and those `held` are sorted and cut back to
    the `settled` k (and their ties) whenever they have doubled. Returns the number of distances measured.
    """
    ahead, before = rows.lookahead(), span
    k, ties, written, work = shortlist.k, max(shortlist.ties, 1.0), 0, 0
    for query in range(len(shortlist.state)):
        count, (first, last) = shortlist.state[query].count, places(shortlist.among, query, span)
        batches, trusting = 0 if count == OVERFLOWED else 1 + (count > k), count >= 0 and not shortlist.measured
        if count == EVERY_ROW:
            batches = (last - first - 1) // _BATCH + 1
        elif trusting:
            batches, shortlist.state[query].pivot = 2, surely_within(shortlist, query)
        elif query + 1 < len(shortlist.state):
            _prepare(rows, shortlist, query + 1, found, ahead)
        cached = count == EVERY_ROW and (first, last) == before  # or the rows come in order
        bound, start, held, settled, before = shortlist.radius[query], 0, 0, 0, (first, last)
        for step in range(batches):
            if count == EVERY_ROW:
                size = 0
                for place in range(first + step * _BATCH, min(first + (step + 1) * _BATCH, last)):
                    workspace.batch[np.uint64(size)] = row_at(shortlist.among, query, place)
                    size += item(workspace.batch, size) >= 0
            else:
                size = _choose(shortlist, query, workspace.batch, step == 0, reach_for(shortlist, query, bound))
            fetched = size if cached or not ahead else 0 if step or count == EVERY_ROW else ahead
            if trusting and not step:
                for at in range(size):
                    workspace.distances[np.uint64(at)] = bound
            else:
                _measure(formula, rows, queries, query, workspace, start + held, size, fetched)
                work += size
            farthest, held = _keep_within(workspace, start, held, size, bound)
            if size >= k:
                bound = min(bound, farthest * ties)
            if shortlist.ordered and (step == batches - 1 or (count == EVERY_ROW and held >= 2 * settled + k)):
                start = sort(workspace.distances, workspace.rows, workspace.buckets, start, held)
                settled = min(held, k)
                if held >= k:
                    bound = min(bound, workspace.distances[start + k - 1] * ties)
                    while shortlist.ties and settled < held and workspace.distances[start + settled] <= bound:
                        settled += 1
                held = settled
        if len(found.places):
            written = found.places[query] * k
        for at in range(held):
            found.distances[np.uint64(written + at)] = item(workspace.distances, start + at)
            found.rows[np.uint64(written + at)] = item(workspace.rows, start + at)
        found.counts[query] = OVERFLOWED if count == OVERFLOWED else held
        written += held
    return work


def plan_collection(
    formula: Any, rows: Rows, span: slice, queries: Rows, spec: QuerySpec, shortlist: Shortlist, found: Output
) -> Step:
    """The step that answers the queries from their shortlists among the rows of `span`, and counts its distances."""
    batch = shortlist.rows.shape[1]
    most = batch or (span.stop - span.start if spec.ragged else 3 * spec.k + _BATCH)
    room = 2 * (most + 2 * LANES)
    workspace = _Workspace(
        np.empty(room),
        np.empty(room, np.int32),
        np.empty(room // 2, np.int32),
        np.empty(batch or _BATCH, np.int32),
        np.empty(rows.room),
    )
    return partial(_collect, formula, rows, (span.start, span.stop), queries, shortlist, workspace, found)
