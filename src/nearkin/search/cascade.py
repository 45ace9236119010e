"""The sieve for wide rows with structure, such as embeddings. It scans their `heads`, and reads few rows whole.

Rows are put in the order of a k-d split of their first components, so each run of 64 is a *cell* of like rows. A query
first tries the cells with the nearest means, which makes its reach tight before the scan begins.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, kernel
from nearkin.compiled.target import BYTE_DOT, PANEL
from nearkin.compiled.threads import batches, parallel_map
from nearkin.compiled.vectors import (
    Vector,
    aligned,
    bits,
    byte_dot,
    count_true,
    item,
    lane_numbers,
    load,
    lowest_bit,
    prefetch,
    splat,
    store,
    store_compressed,
    sum_lanes,
)
from nearkin.search.heads import OFFSET, Axes
from nearkin.search.norms import L2
from nearkin.search.panels import ROW_OFFSET, Int8Panels, to_bytes, unpack
from nearkin.search.partition import LEAF, partition
from nearkin.search.scan import PART, TILE, Scan, fetch_share, inside, meet_four, share_size, tour
from nearkin.search.select import kth_by_bisection, load_padded
from nearkin.search.shortlist import OVERFLOWED, Plan, QuerySpec, Shortlist, begin, give_up, offer, tighten

ROWS_A_NEIGHBOUR = 512  # with fewer, too many rows survive their heads
_BATCH = 256  # survivors that are finished together
_AHEAD = 16  # survivors whose rows are asked for before their turn
_SEEDS = 12  # cells beyond k / 4 that a query tries first, and rows beyond 2k that it finishes there
_CHUNK = 8 * LEAF  # rows whose heads are made at once
_SPLIT_BY = 32  # components
_FOR_ONE_THREAD = 24 << 20  # bytes of heads that one thread scans sooner than several could be set to work
_MANY = 256  # queries, whose survivors take in most rows, so that all rows are best fetched in order


class _Heads(NamedTuple):
    panels: Any
    means: Any  # of the cells
    queries: Int8Panels
    margins: Array  # added to each query's reach


class _Whole(NamedTuple):
    panels: Any  # for their keys and errors
    queries: Int8Panels
    rows: Int8Panels  # plain, and signed
    unsigned: Array  # the queries' words
    order: Array  # the row in each place


class _Workspace(NamedTuple):
    masks: Array  # of the survivors in a panel
    firsts: Array  # each mask's first place
    owners: Array  # and its query
    places: Array  # the same, one survivor at a time
    queries: Array
    keys: Array
    seeds: Array  # panels


@helper
def _keys(panels: Any, panel: int, following: int, queries: Int8Panels, query: int) -> Vector:
    total, width = queries.start(query), panels.words.shape[1]
    for word in range(width):
        for lane in range(0, PANEL, PART):
            prefetch(panels.words, (following * width + word) * PANEL + lane)
        column = load(panels.words, (panel * width + word) * PANEL, PANEL)
        total = panels.advance(total, column, panel * PANEL, queries.words, query * width, word)
    return panels.keys(total, panel * PANEL, queries, query)


@helper
def _note(near: Vector, first: int, query: int, into: _Workspace, noted: tuple[int, int]) -> tuple[int, int]:
    """Keeps a panel's survivors, with no branch. `noted` counts the masks, and their rows."""
    at = np.uint64(noted[0])
    into.masks[at], into.firsts[at], into.owners[at] = bits(near), first, query
    return noted[0] + (bits(near) != 0), noted[1] + count_true(near)


@helper
def _sift(
    heads: _Heads, keys: Vector, first: int, query: int, shortlist: Shortlist, into: _Workspace, noted: tuple[int, int]
) -> tuple[int, int]:
    reach = shortlist.state[np.uint64(query)].reach + item(heads.margins, query)
    return _note(inside(heads.panels, keys, heads.panels.errors(first, keys), reach), first, query, into, noted)


@helper
def _fetch(rows: Int8Panels, place: int) -> None:
    for word in range(0, rows.words.shape[1], PART):
        prefetch(rows.words, place * rows.words.shape[1] + word)
    for values in rows.step, rows.squares, rows.error:
        prefetch(values, place)
    prefetch(rows.sums, place)


@helper
def _finish(whole: _Whole, space: _Workspace, masks: int, shortlist: Shortlist, fetched: bool) -> None:
    """Offers the noted survivors by their whole rows. Unless those were `fetched`, each is asked for in advance."""
    words, width, count = whole.rows.words, whole.rows.words.shape[1], 0
    for at in range(masks):
        for lane in range(0, PANEL, PART):
            near = ((splat(np.int32(item(space.masks, at) >> lane), PART) >> lane_numbers(PART)) & 1) == 1
            store_compressed(space.places, count, lane_numbers(PART) + (item(space.firsts, at) + lane), near)
            store(space.queries, count, splat(item(space.owners, at), PART))
            count += count_true(near)
    for turn in range(0 if fetched else -_AHEAD, count):
        if not fetched and turn + _AHEAD < count:
            _fetch(whole.rows, item(space.places, turn + _AHEAD))
        if turn < 0:
            continue
        query, place, dots = item(space.queries, turn), item(space.places, turn), splat(np.int32(0), PART)
        for word in range(0, width, PART):
            unsigned = load(whole.unsigned, query * width + word, PART)
            dots = byte_dot(dots, unsigned, load(words, place * width + word, PART))
        total, first = splat(np.int32(sum_lanes(dots) - OFFSET * item(whole.rows.sums, place)), PART), place & -PART
        keys, errors = whole.panels.keys(total, first, whole.queries, query), whole.panels.errors(first, total)
        state = shortlist.state[np.uint64(query)]
        near = inside(whole.panels, keys, errors, state.reach) & (lane_numbers(PART) == place - first)
        if bits(near):
            distance = whole.panels.norm.root(keys)
            offer(shortlist, query, near, distance - errors, distance + errors, load(whole.order, first, PART))
            if state.count >= state.limit:
                tighten(shortlist, query)


@kernel
def _seed(heads: _Heads, whole: _Whole, shortlist: Shortlist, span: tuple[int, int], space: _Workspace) -> None:
    """Sets each query's reach by the rows with the nearest heads in the nearest cells. The scan finds those again."""
    (start, stop), per_cell, k = span, LEAF // PANEL, shortlist.k
    for query in range(len(heads.margins)):
        begin(shortlist, query)
        if not len(space.seeds):
            continue
        for panel in range(start // PANEL, (stop - 1) // PANEL + 1):
            store(space.keys, panel * PANEL, _keys(heads.means, panel, panel + 1, heads.queries, query))
        edge, count = kth_by_bisection(space.keys, start, stop, len(space.seeds) // per_cell), 0
        for at in range(start, stop, PART):
            cells = bits(load_padded(space.keys, at, stop) <= edge)
            while cells and count < len(space.seeds):
                for panel in range(per_cell):
                    space.seeds[count + panel] = (at + lowest_bit(cells)) * per_cell + panel
                cells, count = cells & (cells - 1), count + per_cell
        for at in range(count):
            following = space.seeds[min(at + 1, count - 1)]
            store(space.keys, at * PANEL, _keys(heads.panels, space.seeds[at], following, heads.queries, query))
        edge, noted = kth_by_bisection(space.keys, 0, count * PANEL, 2 * k + _SEEDS), (0, 0)
        for at in range(count):
            noted = _note(load(space.keys, at * PANEL, PANEL) <= edge, space.seeds[at] * PANEL, query, space, noted)
        _finish(whole, space, noted[0], shortlist, False)
        if shortlist.state[query].count != OVERFLOWED:
            tighten(shortlist, query)
        shortlist.state[query].count = min(shortlist.state[query].count, 0)


@kernel
def _cascade(heads: _Heads, whole: _Whole, shortlist: Shortlist, span: tuple[int, int, int], space: _Workspace) -> int:
    """As `_scan`, but survivors are too many to branch on, so they are noted, and finished in batches.

    Returns the number of whole rows compared.
    """
    count, panels, queries, (start, size, stride) = len(heads.margins), heads.panels, heads.queries, span
    work, noted, ahead = 0, (0, 0), share_size(panels.words, count)
    for step in range(size):
        panel, following = start + step * stride % size, start + (step + 1) * stride % size
        first = panel * PANEL
        for q0 in range(0, count - TILE + 1, TILE):
            fetch_share(panels.words, following, q0 // TILE, ahead)
            if count >= _MANY and q0 < _MANY:
                for place in range(q0 * PANEL // _MANY, (q0 + TILE) * PANEL // _MANY):
                    _fetch(whole.rows, first + place)
            a, b, c, d = meet_four(panels, panel, queries, (q0, q0 + 1, q0 + 2, q0 + 3))
            noted = _sift(heads, panels.keys(a, first, queries, q0), first, q0, shortlist, space, noted)
            noted = _sift(heads, panels.keys(b, first, queries, q0 + 1), first, q0 + 1, shortlist, space, noted)
            noted = _sift(heads, panels.keys(c, first, queries, q0 + 2), first, q0 + 2, shortlist, space, noted)
            noted = _sift(heads, panels.keys(d, first, queries, q0 + 3), first, q0 + 3, shortlist, space, noted)
        for query in range(count - count % TILE, count):
            noted = _sift(heads, _keys(panels, panel, following, queries, query), first, query, shortlist, space, noted)
        if noted[1] >= _BATCH or (step == size - 1 and noted[1]):
            _finish(whole, space, noted[0], shortlist, count >= _MANY)
            work, noted = work + noted[1], (0, 0)
            if work > count * PANEL * (step // 8 + size // 64 + 32):  # so many survive that the plain scan is quicker
                for query in range(count):
                    give_up(shortlist, query)
                break
    for query in range(count):
        if shortlist.state[query].count != OVERFLOWED:
            tighten(shortlist, query)
    return work


def _padded(count: int, width: int) -> Array:
    """Room for rows of whole vectors."""
    return aligned(count * (width + -width % PART), np.int32).reshape(count, -1)


def _in_order(panels: Any, order: Array) -> Any:
    """With each row's own numbers, such as its error, in this order. Padding stays where it is."""
    fields = panels._asdict().items()
    return panels._replace(**{name: each[order] for name, each in fields if np.shape(each) == order.shape})


class Cascade:
    block, room = 512, Scan.room

    def __init__(self, scan: Scan, count: int, axes: Axes, threads: int) -> None:
        """From a scan of byte panels."""
        self._scan, self._axes, self._count = scan, axes, count
        # Rows are ordered within spans of this size, so that threads can share out a query by them.
        self.grain = LEAF * -(-count // (LEAF * (threads if count * axes.width > _FOR_ONE_THREAD else 1)))
        heads, leading, spans = *self._project(threads), batches(count, _CHUNK)
        self._order = order = np.arange(len(scan.panels.step), dtype=np.int32)
        for span in batches(count, self.grain):
            order[span] = partition(leading[span], threads, LEAF)[: span.stop - span.start] + span.start
        self._panels = panels = _in_order(scan.panels, order)
        words, places = _padded(count, panels.words.shape[1]), np.empty(len(order), np.int32)
        places[order] = np.arange(len(order))
        self._rows = Int8Panels(L2(), words, panels.step, panels.squares, panels.error, np.empty(count, np.int32))
        parallel_map(lambda span: unpack(scan.panels, span, places[span], words, self._rows.sums), spans, threads)
        means = np.zeros((count // LEAF, axes.width), np.float32)  # the last cell is left out unless it is full

        def take(span: slice) -> Int8Panels:
            part, cells = heads.take(order[span]), slice(span.start // LEAF, span.stop // LEAF)
            full = part.take(slice((cells.stop - cells.start) * LEAF))
            means[cells] = full.points(ROW_OFFSET).reshape(-1, LEAF, axes.width).mean(axis=1)
            return part

        self._heads = Int8Panels.gather(take, spans, axes.width, threads)
        rounded, step = to_bytes(means, 127, ROW_OFFSET)
        step()
        # So a cell's key is the mean of its rows' keys.
        rounded.squares[:] = self._heads.squares[: len(means) * LEAF].reshape(-1, LEAF).mean(axis=1)
        self._means = Int8Panels.gather(rounded.take, [slice(0, len(means))], axes.width, 1)

    def _project(self, threads: int) -> tuple[Int8Panels, Array]:
        """All heads as plain rows, with their rows' errors added, and their first components."""
        whole, leading = self._scan.panels, np.empty((self._count, min(_SPLIT_BY, self._axes.width)), np.float32)
        heads = to_bytes(np.broadcast_to(np.float32(0), (self._count, self._axes.width)), 127, ROW_OFFSET)[0]

        def fill(span: slice) -> None:
            rows = plain_rows(whole, span)
            points, part, steps = self._axes.plan(rows, 127, ROW_OFFSET)
            for step in steps:
                step()
            heads.words[span], heads.step[span], heads.squares[span] = part.words, part.step, part.squares
            heads.error[span], leading[span] = part.error + rows.error, points[:, :_SPLIT_BY]

        parallel_map(fill, batches(self._count, _CHUNK), threads)
        return heads, leading

    def serves(self, rows: slice) -> bool:
        return not (rows.start % self.grain or (rows.stop % self.grain and rows.stop < self._count))

    def visiting_order(self, queries: Any, threads: int) -> Array | None:
        return None

    def plan(self, queries: Any, spec: QuerySpec, capacity: int, rows: slice) -> Plan:
        panels, rounded, plan = self._scan.prepare(queries, spec, capacity, self._panels)
        _, short, project = self._axes.plan(rounded, BYTE_DOT.query_levels, 0)
        head_panels, margins, add_errors = panels.shortened(self._heads, short)
        heads = _Heads(head_panels, panels.shortened(self._means, short)[0], short, margins)
        count, width = rounded.words.shape
        whole = _Whole(panels, rounded, self._rows, _padded(count, width), self._order)
        codes = whole.unsigned[:, :width].view(np.uint8)
        shift = partial(np.add, rounded.words.view(np.uint8), np.uint8(OFFSET), codes)
        cells = rows.start // LEAF, rows.stop // LEAF
        tried = min(_SEEDS + spec.k // 4, cells[1] - cells[0]) if spec.k * ROWS_A_NEIGHBOUR <= self._count else 0
        panel_count, room = tried * LEAF // PANEL, max(count * PANEL, tried * LEAF) + _BATCH + PART
        firsts, owners, places, askers = np.empty((4, room), np.int32)
        keys = np.empty(max(len(self._means.step), tried * LEAF) + PART, np.float32)
        space = _Workspace(
            np.empty(room, np.int64), firsts, owners, places, askers, keys, np.empty(panel_count, np.int64)
        )
        seed = partial(_seed, heads, whole, plan.shortlist, cells, space)
        sift = partial(_cascade, heads, whole, plan.shortlist, tour(rows), space)
        return Plan(plan.shortlist, [*plan.steps, *project, *add_errors, shift, seed, sift])


def plain_rows(panels: Any, span: slice) -> Int8Panels:
    """A span of the rows in byte panels, as signed bytes. It must start a panel."""
    count = span.stop - span.start
    words, sums = np.empty((count, panels.words.shape[1]), np.int32), np.empty(count, np.int32)
    unpack(panels, span, np.arange(count, dtype=np.int32), words, sums)
    return Int8Panels(L2(), words, panels.step[span], panels.squares[span], panels.error[span], sums)
