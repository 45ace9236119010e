"""The sieve that skips rows by their bounding boxes.

A leaf is one panel of 64 rows. An inner node holds the boxes of its 16 children in the same layout, so one vector
measures them all. Nodes are numbered level by level from the root, and a node's children are consecutive.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, kernel
from nearkin.compiled.threads import parallel_map
from nearkin.compiled.vectors import (
    Vector,
    bits,
    greatest,
    item,
    lane_numbers,
    least,
    load,
    magnitude,
    maximum,
    minimum,
    reinterpret,
    splat,
    store,
    where,
)
from nearkin.search.normaliser import Normaliser
from nearkin.search.norms import Norm
from nearkin.search.panels import make_panels, pack
from nearkin.search.partition import FAN, LEAF, partition
from nearkin.search.rows import DenseRows
from nearkin.search.shortlist import OVERFLOWED, Plan, QuerySpec, Shortlist, begin, make_shortlist, offer, tighten

_DEPTH = 8  # 64 * 16**7 rows are more than int32 can number
_VISITED = 0x7FFFFFFF
_TOLERATED = 4  # rows too many on a finished shortlist, which are quicker to measure than to weed out
_WORTH_ORDERING = 1024


class _Nodes(NamedTuple):
    norm: Norm
    boxes: Array  # (inner nodes, lows then highs, FAN)
    first_child: Array
    leaves: Array  # (leaves, columns, LEAF)
    order: Array  # the row in each place of the leaves
    periods: Array | None


@helper
def _around(diff: Vector, farthest: Vector, periods: Array | None, column: int) -> Vector:
    """The way across the edge of a periodic box, which meets the farthest point first, if that is shorter."""
    if periods is None:  # settled when compiling, so it costs nothing
        return diff
    return minimum(magnitude(farthest) * -1 + item(periods, column), magnitude(diff))


@kernel
def _bound(leaves: Array, boxes: Array) -> None:
    width = leaves.shape[1]
    for leaf in range(len(leaves)):
        for column in range(width):
            values = load(leaves, (leaf * width + column) * LEAF, LEAF)
            values = where(values == values, values, leaves[leaf, column, 0])
            boxes[leaf, column], boxes[leaf, width + column] = least(values), greatest(values)


@kernel
def _walk(nodes: _Nodes, points: Array, shortlist: Shortlist, stack: Array) -> int:
    """Depth first, nearest child first. For each depth, `stack` holds the children's ranks, and then the node.

    A rank is the bits of a box's key, which sort as the keys do, with the child's lane in place of the last four.
    """
    width, inner, norm, work = points.shape[1], len(nodes.boxes), nodes.norm, 0
    zero = splat(np.float32(0), FAN)
    for query in range(len(points)):
        begin(shortlist, query)
        state, node, depth = shortlist.state[query], 0, -1
        while True:
            if node < inner:
                box_keys = zero
                for column in range(width):
                    at, value = (node * 2 * width + column) * FAN, item(points, query * width + column)
                    low, high = load(nodes.boxes, at, FAN), load(nodes.boxes, at + width * FAN, FAN)
                    below, above = low - value, splat(value, FAN) - high
                    gap = _around(maximum(zero, maximum(below, above)), minimum(below, above), nodes.periods, column)
                    box_keys = norm.step(box_keys, gap)
                depth += 1
                store(stack, depth * FAN, (reinterpret(box_keys, np.int32) & (_VISITED & -FAN)) | lane_numbers(FAN))
                stack[_DEPTH * FAN + depth] = item(nodes.first_child, node)
            else:
                keys = splat(np.float32(0), LEAF)
                for column in range(width):
                    values = load(nodes.leaves, ((node - inner) * width + column) * LEAF, LEAF)
                    diff = values - item(points, query * width + column)
                    keys = norm.step(keys, _around(diff, diff, nodes.periods, column))
                inside = keys <= norm.key(state.reach)
                if bits(inside):
                    distance = norm.root(keys)
                    offer(shortlist, query, inside, distance, distance, load(nodes.order, (node - inner) * LEAF, LEAF))
            work += LEAF
            cut = least(reinterpret(splat(norm.key(state.reach), 1), np.int32)) | FAN - 1
            while depth >= 0:
                ranks = load(stack, depth * FAN, FAN)
                nearest = least(ranks)
                if nearest <= cut:
                    store(stack, depth * FAN, where(ranks != nearest, ranks, _VISITED))
                    node = item(stack, _DEPTH * FAN + depth) + (nearest & FAN - 1)
                    break
                depth -= 1
            if state.count >= (state.limit if depth >= 0 else min(state.limit, shortlist.k + _TOLERATED)):
                tighten(shortlist, query)
            if depth < 0 or state.count == OVERFLOWED:
                break
    return work


def _inner_nodes(boxes: Array) -> tuple[Array, Array]:
    """The levels above leaves with these boxes."""
    width, levels = boxes.shape[1] // 2, list[Array]()
    while not levels or len(boxes) > 1:
        level = make_panels(len(boxes), 2 * width, FAN, np.float32)
        pack(boxes, level, slice(0, len(boxes)))
        boxes = np.hstack([np.fmin.reduce(level[:, :width], axis=2), np.fmax.reduce(level[:, width:], axis=2)])
        levels.insert(0, level)
    ends = np.cumsum([len(level) for level in levels])
    first_child = np.concatenate([end + FAN * np.arange(len(level)) for end, level in zip(ends, levels, strict=True)])
    return np.concatenate(levels, out=make_panels(ends[-1] * FAN, 2 * width, FAN, np.float32)), first_child


class Tree:
    block, room = 1024, 160

    def __init__(self, normaliser: Normaliser, rows: DenseRows, threads: int) -> None:
        self._normaliser, self._rows = normaliser, rows
        count, width = rows.shape[0], normaliser.width
        leaves = make_panels(count, width, LEAF, np.float32)
        points = leaves.reshape(-1, width)[:count]  # borrows the memory of the leaves, which are placed anew
        normaliser.transform_all(rows, points, threads)
        order = partition(points, threads, LEAF)
        boxes = np.empty((len(leaves), 2 * width), np.float32)

        def fill(span: slice) -> None:
            pack(normaliser.transform(rows.take(order[span])), leaves, span)
            ours = slice(span.start // LEAF, -(-span.stop // LEAF))
            _bound(leaves[ours], boxes[ours])

        parallel_map(fill, normaliser.chunks(count), threads)
        self._nodes = _Nodes(normaliser.reduction.norm, *_inner_nodes(boxes), leaves, order, normaliser.periods)

    def visiting_order(self, queries: DenseRows, threads: int) -> Array | None:
        """Nearby queries in turn, so that they find their leaves in the cache."""
        count = len(queries.values)
        if count < _WORTH_ORDERING:
            return None
        if queries is self._rows:
            return self._nodes.order[:count]
        points = np.empty((count, self._normaliser.width), np.float32)
        self._normaliser.transform_all(queries, points, threads)
        return partition(points, threads, FAN)[:count]

    def plan(self, queries: DenseRows, spec: QuerySpec, capacity: int, rows: slice) -> Plan:
        """Always among all rows. An inner node counts as the work of a leaf."""
        points, slack, place = self._normaliser.plan(queries)
        shortlist = make_shortlist(spec, self._normaliser.bounds, slack, capacity)
        return Plan(
            shortlist, [place, partial(_walk, self._nodes, points, shortlist, np.empty(_DEPTH * (FAN + 1), np.int32))]
        )
