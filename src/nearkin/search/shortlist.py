"""The rows that a sieve cannot rule out, with a lower and an upper bound on the distance of each.

A query's *reach* is the largest lower bound that a row of the answer can have. It starts from the radius, and shrinks
to just beyond the k-th smallest upper bound.
"""

import math
import threading
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, Step, helper
from nearkin.compiled.vectors import Vector, aligned, count_true, item, load, store_compressed
from nearkin.search.filters import NO_FILTER, Filter, allows
from nearkin.search.normaliser import ROUNDOFF, ErrorBounds
from nearkin.search.select import LANES, kth_or_more, load_padded

ALL = 1 << 62  # in place of k
OVERFLOWED, EVERY_ROW = -1, -2  # in place of a count
_SPARE = 128  # a sieve admits up to 64 rows, and overwrites as many more, before it asks for room
_MOST_KEPT = 1 << 22
_thread = threading.local()

STATE = np.dtype([("count", np.int32), ("limit", np.int32), ("reach", np.float32), ("pivot", np.float32)], align=True)


class QuerySpec(NamedTuple):
    """The rows within `radius` that are among the `k` nearest, or within any factor `ties` of the k-th.

    The radius is one number, or one for each query. Sparse rows whose length is `pooled` may be left out if they share
    no column with the query. Unless `ordered`, all rows within a radius come in any order.
    """

    k: int
    radius: float | Array = math.inf
    ties: float = 0.0
    pooled: float | None = None
    among: Filter = NO_FILTER
    ordered: bool = True
    measured: bool = True  # otherwise a row that is surely within the radius gets that as its distance
    counted: bool = False  # only the number of rows within the radius is wanted

    def take(self, queries: Array | slice) -> QuerySpec:
        spec = self if not len(self.among.keys) else self._replace(among=self.among.take(queries))
        return spec._replace(radius=self.radius[queries]) if isinstance(self.radius, np.ndarray) else spec

    @property
    def ragged(self) -> bool:
        """Whether queries can have different numbers of neighbours."""
        return bool(self.ties or self.counted or len(self.among.keys)) or self.has_radius

    @property
    def has_radius(self) -> bool:
        return isinstance(self.radius, np.ndarray) or self.radius < np.inf

    @property
    def everything(self) -> bool:
        """Whether only the radius limits the rows."""
        return self.k >= ALL


class Tally(NamedTuple):
    """The rows that are surely within each query's radius, which need not be measured if they are only counted."""

    sure: Array  # the largest upper bound that such a row can have
    counts: Array


class Shortlist(NamedTuple):
    k: int
    ties: float
    radius: Array  # of each query
    bounds: ErrorBounds
    slack: Array  # each query's own rounding error
    state: Array
    low: Array  # (queries, capacity), as are the next two
    high: Array
    rows: Array
    among: Filter | None
    ordered: bool
    measured: bool
    tally: Tally | None
    units: Array | None = None  # for the inner product, a further factor on each query's distances


class Plan(NamedTuple):
    """The steps that fill a shortlist. They can be run again after the queries' values change."""

    shortlist: Shortlist
    steps: list[Step]

    def run(self) -> int:
        """Returns what the last step does: the number of comparisons made."""
        for step in self.steps:
            work: int = step()
        return work


def make_shortlist(spec: QuerySpec, bounds: ErrorBounds, slack: Array, capacity: int) -> Shortlist:
    """A thread's shortlists share their memory, since fresh pages cost more than filling them: use one at a time."""
    count, stride = len(slack), -(-(capacity + _SPARE) // LANES) * LANES
    size, memory = 3 * count * stride, getattr(_thread, "memory", ())
    if len(memory) <= size:
        memory = aligned(size + 1, np.float32)
        if size <= _MOST_KEPT:
            _thread.memory = memory
    low, high, rows = np.asarray(memory[:size]).reshape(3, count, stride)
    radius = np.empty(count)
    radius[:] = spec.radius
    tallied = spec.counted and not len(spec.among.keys)
    return Shortlist(
        spec.k,
        spec.ties,
        radius,
        bounds,
        slack,
        np.empty(count, STATE),
        low,
        high,
        rows.view(np.int32),
        spec.among if len(spec.among.keys) else None,
        spec.ordered,
        spec.measured,
        Tally(np.empty(count, np.float32), np.zeros(count, np.int64)) if tallied else None,
    )


def every_row(spec: QuerySpec, queries: int) -> Shortlist:
    """No sieve at all."""
    shortlist = make_shortlist(spec, ErrorBounds(1.0, 0.0, 1.0, 0.0, 0.0, 0.0), np.zeros(queries, np.float32), -_SPARE)
    shortlist.state["count"] = EVERY_ROW
    return shortlist


@helper
def _widen(bounds: ErrorBounds, span: float, slack: float) -> np.float32:
    reach = bounds.growth * (span + 2 * slack)
    return np.float32(max(reach, -bounds.far) if reach < bounds.far else np.inf)


@helper
def _scale(bounds: ErrorBounds, units: Array | None, query: int) -> float:
    if units is None:
        return bounds.scale
    return float(bounds.scale * units[query])


@helper
def _span(shortlist: Shortlist, query: int, distance: float) -> float:
    """A distance by the metric, in the sieve's units."""
    bounds = shortlist.bounds
    return (math.sqrt(bounds.squared * distance) if bounds.squared else distance) * _scale(
        bounds, shortlist.units, query
    )


@helper
def reach_for(shortlist: Shortlist, query: int, distance: float) -> np.float32:
    """The reach that keeps every row within this distance by the metric."""
    return _widen(shortlist.bounds, _span(shortlist, query, distance), shortlist.slack[query] / 2)


@helper
def surely_within(shortlist: Shortlist, query: int) -> float:
    """A row whose upper bound is this or less is within the radius."""
    bounds = shortlist.bounds
    if not (bounds.two_sided and abs(shortlist.state[query].reach) < bounds.far):
        return -np.inf
    sure: float = _span(shortlist, query, shortlist.radius[query]) / bounds.growth - shortlist.slack[query]
    return sure - abs(sure) * 2 * ROUNDOFF


@helper
def _begin_tally(shortlist: Shortlist, tally: Tally | None, query: int) -> None:
    if tally is None:
        return
    tally.sure[query], tally.counts[query] = surely_within(shortlist, query), 0


@helper
def _doubtful(tally: Tally | None, query: int, mask: Vector, high: Vector) -> Vector:
    """Counts the others."""
    if tally is None:
        return mask
    sure = mask & (high <= item(tally.sure, query))
    tally.counts[query] += count_true(sure)
    return mask ^ sure


@helper
def begin(shortlist: Shortlist, query: int) -> None:
    state = shortlist.state[query]
    state.count, state.limit = 0, min(shortlist.k, shortlist.rows.shape[1] - _SPARE)
    state.reach, state.pivot = reach_for(shortlist, query, shortlist.radius[query]), np.inf
    _begin_tally(shortlist, shortlist.tally, query)


@helper
def admit(shortlist: Shortlist, query: int, mask: Vector, low: Vector, high: Vector, rows: Vector) -> None:
    state = shortlist.state[query]
    at = query * shortlist.rows.shape[1] + state.count
    store_compressed(shortlist.low, at, low, mask)
    store_compressed(shortlist.high, at, high, mask)
    store_compressed(shortlist.rows, at, rows, mask)
    state.count += count_true(mask)


@helper
def _keep_allowed(shortlist: Shortlist, among: Filter | None, query: int, first: int) -> None:
    if among is None:
        return
    state = shortlist.state[query]
    end, state.count = state.count, first
    for at in range(first, end):
        shortlist.low[query, state.count] = shortlist.low[query, at]
        shortlist.high[query, state.count] = shortlist.high[query, at]
        shortlist.rows[query, state.count] = shortlist.rows[query, at]
        state.count += allows(among, query, shortlist.rows[query, at])


@helper
def offer(shortlist: Shortlist, query: int, mask: Vector, low: Vector, high: Vector, rows: Vector) -> None:
    """Admit those that the filter allows. So the others never shrink the reach, and the answer stays exact."""
    first = shortlist.state[query].count
    admit(shortlist, query, _doubtful(shortlist.tally, query, mask, high), low, high, rows)
    _keep_allowed(shortlist, shortlist.among, query, first)


@helper
def give_up(shortlist: Shortlist, query: int) -> None:
    """Leave the query to the next sieve. No row is within a reach of NaN."""
    shortlist.state[query].count, shortlist.state[query].reach = OVERFLOWED, np.nan


@helper
def tighten(shortlist: Shortlist, query: int) -> None:
    """Shrink the reach and drop the rows beyond it. Due when the count gets to the limit."""
    state, k, stride = shortlist.state[query], shortlist.k, shortlist.rows.shape[1]
    start, end = query * stride, query * stride + state.count
    if state.count >= k:
        state.pivot = kth_or_more(shortlist.high, start, end, k)
        state.reach = min(state.reach, _widen(shortlist.bounds, state.pivot, shortlist.slack[query]))
        state.count = 0
        for at in range(start, end, LANES):
            low, high = load_padded(shortlist.low, at, end), load(shortlist.high, at, LANES)
            admit(shortlist, query, low <= state.reach, low, high, load(shortlist.rows, at, LANES))
    state.limit = min(max(state.count + state.count // 2 + 4, k), stride - _SPARE)
    if state.count + state.count // 8 >= stride - _SPARE:
        give_up(shortlist, query)
