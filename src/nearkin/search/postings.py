"""The sieve for sparse rows: each column lists the rows that use it, so a query meets only values that it shares.

With n(x) the key of a row's distance from zero, key(q, x) = n(q) + n(x) - 2 * (the sum of what each shared column
saves), which is q * x under L2 and the overlap of q and x under L1.

A row that shares no column with a query is *unrelated* to it. Most rows are, and their distances can all tie, which no
rounded key could tell. But an unrelated row's distance follows from its length alone, so such rows are taken from a
list in order of length, and only as far as the answer can reach.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, kernel, unrolled
from nearkin.compiled.vectors import bits, convert, item, lane_numbers, load, splat, store
from nearkin.search.distances import Cosine, Euclidean
from nearkin.search.filters import allows
from nearkin.search.metrics import Metric, NormReduction
from nearkin.search.normaliser import CLIP, make_bounds, sample, slack_for
from nearkin.search.norms import L2, LInfinity, Norm
from nearkin.search.rows import Rows, SparseRows
from nearkin.search.select import LANES
from nearkin.search.shortlist import OVERFLOWED, Plan, QuerySpec, Shortlist, begin, make_shortlist, offer, tighten

_UNRELATED = -(2**63)  # the bits of -0.0, with which a row's savings start, and which any addition of +0.0 changes
_EXACT_SUMS = 2.0**24  # whole values and lengths up to this give sums of squares that float64 holds exactly
_MANY, _ALIKE = 32, 1e-12  # rows, and the relative gap between their lengths


class Lengths(NamedTuple):
    """Each row's distance from zero. Under cosine it counts as 1/2, as unrelated rows are at 1."""

    values: Array
    rooted: bool  # two lengths combine as the sides of a right triangle, and not by adding
    exact: bool  # equal lengths give equal distances, to the last bit
    error: float  # relative, in a distance that is worked out from a length


class Lists(NamedTuple):
    """Rounded rows by row, or by column."""

    offsets: Array
    others: Array
    values: Array
    keys: Array  # n(x) of each row
    errors: Array  # each row's share of the rounding in a distance


@kernel
def _round(rows: SparseRows, formula: Cosine, unit: bool, squares: bool, scale: float, lists: Lists) -> None:
    for row in range(len(rows.offsets) - 1):
        start, end = rows.offsets[row], rows.offsets[row + 1]
        before, after, key = 1.0, scale, 0.0
        if unit:
            row_norm = formula.row_norm(rows.values[start:end])
            before, after = row_norm.scale, scale / math.sqrt(row_norm.squares) if row_norm.squares else 0.0
        for at in range(start, end):
            lists.values[at] = min(max(rows.values[at] * before * after, -CLIP), CLIP)
            size = abs(np.float64(lists.values[at]))
            key += size * size if squares else size
        lost = key * (end - start + 16) * 2.0**-50
        lists.keys[row], lists.errors[row] = key, math.sqrt(lost) if squares else lost


def round_sparse(rows: SparseRows, unit: bool, squares: bool, scale: float) -> Lists:
    """Times the scale, or if `unit`, at that length."""
    count, values = rows.shape[0], np.empty(len(rows.values), np.float32)
    lists = Lists(rows.offsets, rows.columns, values, np.empty(count), np.empty(count, np.float32))
    _round(rows, Cosine(), unit, squares, scale, lists)
    return lists


@kernel
def _invert(rows: Lists, columns: Lists, filled: Array) -> None:
    for row in range(len(rows.offsets) - 1):
        for at in range(rows.offsets[row], rows.offsets[row + 1]):
            column = rows.others[at]
            columns.others[filled[column]], columns.values[filled[column]] = row, rows.values[at]
            filled[column] += 1


@kernel
def _measure(formula: Any, rows: SparseRows, zeros: Array, lengths: Array) -> None:
    for row in range(len(lengths)):
        values = rows.values[rows.offsets[row] : rows.offsets[row + 1]]
        lengths[row] = formula.distance(values, zeros[: len(values)])


class _Unrelated(NamedTuple):
    order: Array  # the stored rows, by (length, row)
    stored: Lengths
    queries: Lengths
    marks: Array  # the savings, as integers


@helper
def _relate_nearest(unrelated: _Unrelated, shortlist: Shortlist, query: int) -> None:
    """Mark as related the unrelated rows that the answer may hold."""
    stored, queries, bound, taken = unrelated.stored, unrelated.queries, shortlist.radius[query], 0
    for row in unrelated.order:
        if unrelated.marks[row] == _UNRELATED and allows(shortlist.among, query, row):
            a, b = stored.values[row], queries.values[query]
            distance = math.hypot(a, b) if stored.rooted else a + b
            if distance > bound * (1 + stored.error + queries.error) + 1e-300:
                break
            unrelated.marks[row], taken = 0, taken + 1
            if taken == shortlist.k:
                if stored.exact and queries.exact and not shortlist.ties:  # later rows lose even a tie
                    break
                bound = min(bound, distance * max(shortlist.ties, 1.0))


@unrolled
def _add_savings(columns: Lists, column: int, q: float, squares: bool, saved: Array) -> None:
    for at in range(columns.offsets[column], columns.offsets[column + 1]):
        x = np.float64(item(columns.values, at))
        saved[np.uint32(item(columns.others, at))] += q * x + 0.0 if squares else min(abs(q), abs(x)) * (q * x > 0)


@kernel
def _sift(
    norm: Norm, squares: bool, columns: Lists, queries: Lists, unrelated: _Unrelated, shortlist: Shortlist, saved: Array
) -> int:
    work = 0
    for query in range(len(queries.offsets) - 1):
        size, before = 0.0, work
        for cell in range(queries.offsets[query], queries.offsets[query + 1]):
            column, q = queries.others[cell], np.float64(queries.values[cell])
            size += abs(q)
            work += columns.offsets[column + 1] - columns.offsets[column]
            _add_savings(columns, column, q, squares, saved)
        few_related = work - before < len(saved)  # otherwise, finding the unrelated costs more than it saves
        if few_related:
            _relate_nearest(unrelated, shortlist, query)
        shortlist.slack[query] = slack_for(shortlist.bounds, size) + queries.errors[query]
        begin(shortlist, query)
        state = shortlist.state[query]
        for first in range(0, len(saved), LANES):
            keys = load(columns.keys, first, LANES) + queries.keys[query] - load(saved, first, LANES) * 2
            related = (load(unrelated.marks, first, LANES) != _UNRELATED) | (not few_related)
            store(unrelated.marks, first, splat(np.int64(_UNRELATED), LANES))
            rounded, error = convert(keys, np.float32), load(columns.errors, first, LANES)
            inside = related & (rounded <= norm.key(error + state.reach))
            if bits(inside):
                distance = norm.root(rounded)
                offer(shortlist, query, inside, distance - error, distance + error, lane_numbers(LANES) + first)
            if state.count >= state.limit or (first + LANES == len(saved) and state.count != OVERFLOWED):
                tighten(shortlist, query)
    return work


class InvertedIndex:
    block, room = 64, 1024

    def __init__(self, metric: Metric, reduction: NormReduction, rows: SparseRows) -> None:
        self._formula, self._norm, self._unit = metric.formula, reduction.norm, isinstance(metric.formula, Cosine)
        self._squares = isinstance(reduction.norm, L2)
        self._lengths, self._signed = self._measure(rows), bool(rows.values.min(initial=0) < 0)
        self._by_length = np.argsort(self._lengths.values, kind="stable")
        some = np.abs(rows.values[sample(len(rows.values), 63)])
        typical = np.median(some) if len(some) and not self._unit else 1.0
        self._bounds = make_bounds(reduction, typical, 0.0, rows.width, 2.0**-52)
        lists = self._round(rows)
        sizes = np.bincount(lists.others, minlength=rows.width + 1)
        offsets, padding = np.concatenate(([0], np.cumsum(sizes))), (0, -rows.shape[0] % LANES)
        keys, errors = np.pad(lists.keys, padding, constant_values=np.nan), np.pad(lists.errors, padding)
        self._columns = Lists(offsets, np.empty_like(lists.others), np.empty_like(lists.values), keys, errors)
        _invert(lists, self._columns, offsets[:-1].copy())

    @staticmethod
    def serves(metric: Metric) -> bool:
        return metric.skips_zeros and metric.reduction is not None and not isinstance(metric.reduction.norm, LInfinity)

    def _round(self, rows: SparseRows) -> Lists:
        lists = round_sparse(rows, self._unit, self._squares, scale := self._bounds.scale)
        if not self._unit or lists.keys.all():
            return lists
        # As for dense rows, rows with no direction point along an extra column.
        empty = lists.keys == 0
        lists.keys[empty], lists.errors[empty], places = scale * scale, scale * 2.0**-20, rows.offsets[1:][empty]
        return lists._replace(
            offsets=rows.offsets + np.concatenate(([0], np.cumsum(empty))),
            others=np.insert(rows.columns, places, rows.width),
            values=np.insert(lists.values, places, scale),
        )

    def _measure(self, rows: SparseRows) -> Lengths:
        lengths, longest = np.full(rows.shape[0], 0.5), int(np.diff(rows.offsets).max(initial=0))
        if self._unit:
            return Lengths(lengths, False, True, 0.0)
        _measure(self._formula, rows, np.zeros(longest), lengths)
        exact = lengths.max(initial=0) <= _EXACT_SUMS and (rows.values == np.floor(rows.values)).all()
        rooted = isinstance(self._formula, Euclidean) and not self._formula.squared
        return Lengths(lengths, rooted, bool(exact), (longest + 16) * 2.0**-50)

    def common_length(self) -> float | None:
        """The least length that many rows share."""
        lengths = self._lengths.values[self._by_length]
        shared = np.flatnonzero(lengths[_MANY:] <= lengths[: max(len(lengths) - _MANY, 0)] * (1 + _ALIKE))
        return float(lengths[shared[0]]) if len(shared) else None

    def of_length(self, length: float) -> Array:
        alike: Array = np.abs(self._lengths.values - length) <= length * _ALIKE
        return alike

    def unrelated_distances(self, queries: Any, length: float) -> Array | None:
        """From each query to an unrelated row of this length. None if a related one could be farther."""
        if self._squares and (self._signed or queries.values.min(initial=0) < 0):
            return None
        distances: Array = (np.hypot if self._lengths.rooted else np.add)(self._measure(queries).values, length)
        return distances

    def visiting_order(self, queries: Rows, threads: int) -> Array | None:
        return None

    def _prepare(self, queries: SparseRows, shortlist: Shortlist) -> tuple[Lists, Shortlist]:
        return self._round(queries), shortlist

    def plan(self, queries: SparseRows, spec: QuerySpec, capacity: int, rows: slice) -> Plan:
        """Always among all rows. The work is the shared values met."""
        shortlist = make_shortlist(spec, self._bounds, np.empty(queries.shape[0], np.float32), capacity)
        lists, shortlist = self._prepare(queries, shortlist)
        saved = np.full(len(self._columns.keys), -0.0)
        order = self._by_length
        if spec.pooled is not None:
            order = order[~self.of_length(spec.pooled)[order]]
        unrelated = _Unrelated(order, self._lengths, self._measure(queries), saved.view(np.int64))
        return Plan(
            shortlist, [partial(_sift, self._norm, self._squares, self._columns, lists, unrelated, shortlist, saved)]
        )
