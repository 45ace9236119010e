"""The sieve for sparse rows: each column lists the rows that use it, so a query meets only values that it shares.

With n(x) the key of a row's distance from zero, key(q, x) = n(q) + n(x) - 2 * (the sum of what each shared column
saves), which is q * x under L2 and the overlap of q and x under L1.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, kernel
from nearkin.compiled.vectors import bits, convert, item, lane_numbers, load, splat, store
from nearkin.search.distances import Cosine
from nearkin.search.frame import CLIP, make_margins, sample, slack_for
from nearkin.search.metrics import Geometry, Metric
from nearkin.search.norms import L2, LInfinity, Norm
from nearkin.search.ranking import LANES
from nearkin.search.rows import Rows, SparseRows
from nearkin.search.shortlist import OVERFLOWED, Plan, Shortlist, Wanted, admit, begin, make_shortlist, tighten


class _Lists(NamedTuple):
    """Rounded rows by row, or by column."""

    offsets: Array
    others: Array
    values: Array
    keys: Array  # n(x) of each row
    errors: Array  # each row's share of the rounding in a distance


@kernel
def _round(rows: SparseRows, formula: Cosine, unit: bool, squares: bool, scale: float, lists: _Lists) -> None:
    for row in range(len(rows.offsets) - 1):
        start, end = rows.offsets[row], rows.offsets[row + 1]
        before, after, key = 1.0, scale, 0.0
        if unit:
            bearing = formula.bearing(rows.values[start:end])
            before, after = bearing.scale, scale / math.sqrt(bearing.squares) if bearing.squares else 0.0
        for at in range(start, end):
            lists.values[at] = min(max(rows.values[at] * before * after, -CLIP), CLIP)
            size = abs(np.float64(lists.values[at]))
            key += size * size if squares else size
        lost = key * (end - start + 16) * 2.0**-50
        lists.keys[row], lists.errors[row] = key, math.sqrt(lost) if squares else lost


@kernel
def _invert(rows: _Lists, columns: _Lists, filled: Array) -> None:
    for row in range(len(rows.offsets) - 1):
        for at in range(rows.offsets[row], rows.offsets[row + 1]):
            column = rows.others[at]
            columns.others[filled[column]], columns.values[filled[column]] = row, rows.values[at]
            filled[column] += 1


@kernel
def _sift(norm: Norm, squares: bool, columns: _Lists, queries: _Lists, shortlist: Shortlist, saved: Array) -> int:
    work = 0
    for query in range(len(queries.offsets) - 1):
        size = 0.0
        for cell in range(queries.offsets[query], queries.offsets[query + 1]):
            column, q = queries.others[cell], np.float64(queries.values[cell])
            size += abs(q)
            work += columns.offsets[column + 1] - columns.offsets[column]
            for at in range(columns.offsets[column], columns.offsets[column + 1]):
                x = np.float64(item(columns.values, at))
                saved[np.uint32(item(columns.others, at))] += q * x if squares else min(abs(q), abs(x)) * (q * x > 0)
        shortlist.slack[query] = slack_for(shortlist.margins, size) + queries.errors[query]
        begin(shortlist, query)
        state = shortlist.state[query]
        for first in range(0, len(saved), LANES):
            keys = load(columns.keys, first, LANES) + queries.keys[query] - load(saved, first, LANES) * 2
            store(saved, first, splat(0.0, LANES))
            rounded, error = convert(keys, np.float32), load(columns.errors, first, LANES)
            inside = rounded <= norm.key(error + state.reach)
            if bits(inside):
                distance = norm.root(rounded)
                admit(shortlist, query, inside, distance - error, distance + error, lane_numbers(LANES) + first)
            if state.count >= state.limit or (first + LANES == len(saved) and state.count != OVERFLOWED):
                tighten(shortlist, query)
    return work


class Postings:
    block, room = 64, 1024

    def __init__(self, metric: Metric, geometry: Geometry, rows: SparseRows) -> None:
        self._norm, self._unit = geometry.norm, isinstance(metric.formula, Cosine)
        some = np.abs(rows.values[sample(len(rows.values), 63)])
        self._margins = make_margins(
            geometry, 1.0 if self._unit else np.median(some) if len(some) else 1.0, 0.0, rows.width
        )
        lists = self._round(rows)
        sizes = np.bincount(lists.others, minlength=rows.width + 1)
        offsets, padding = np.concatenate(([0], np.cumsum(sizes))), (0, -rows.shape[0] % LANES)
        keys, errors = np.pad(lists.keys, padding, constant_values=np.nan), np.pad(lists.errors, padding)
        self._columns = _Lists(offsets, np.empty_like(lists.others), np.empty_like(lists.values), keys, errors)
        _invert(lists, self._columns, offsets[:-1].copy())

    @staticmethod
    def serves(metric: Metric) -> bool:
        return metric.squeeze and metric.geometry is not None and not isinstance(metric.geometry.norm, LInfinity)

    def _round(self, rows: SparseRows) -> _Lists:
        count, scale = rows.shape[0], self._margins.scale
        values = np.empty(len(rows.values), np.float32)
        lists = _Lists(rows.offsets, rows.columns, values, np.empty(count), np.empty(count, np.float32))
        _round(rows, Cosine(), self._unit, isinstance(self._norm, L2), scale, lists)
        if not self._unit or lists.keys.all():
            return lists
        # As in the dense geometry, rows with no direction point along an extra column.
        empty = lists.keys == 0
        lists.keys[empty], lists.errors[empty], places = scale * scale, scale * 2.0**-20, rows.offsets[1:][empty]
        return lists._replace(
            offsets=rows.offsets + np.concatenate(([0], np.cumsum(empty))),
            others=np.insert(rows.columns, places, rows.width),
            values=np.insert(values, places, scale),
        )

    def visiting_order(self, queries: Rows, threads: int) -> Array | None:
        return None

    def plan(self, queries: SparseRows, wanted: Wanted, capacity: int, rows: slice) -> Plan:
        """Always among all rows. The work is the shared values met."""
        shortlist = make_shortlist(wanted, self._margins, np.empty(queries.shape[0], np.float32), capacity)
        squares, saved = isinstance(self._norm, L2), np.zeros(len(self._columns.keys))
        return Plan(
            shortlist, [partial(_sift, self._norm, squares, self._columns, self._round(queries), shortlist, saved)]
        )
