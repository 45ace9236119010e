"""The sieve that compares every query with every rounded row, four queries and one panel at a time."""

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, helper, kernel
from nearkin.compiled.target import PANEL
from nearkin.compiled.vectors import Vector, aligned, bits, lane_numbers, load, lowest_bit, prefetch, store
from nearkin.search.normaliser import Normaliser
from nearkin.search.panels import Float32Panels, Int8AsymmetricPanels, Int8Panels
from nearkin.search.rows import DenseRows
from nearkin.search.shortlist import OVERFLOWED, Plan, QuerySpec, Shortlist, begin, make_shortlist, offer, tighten

TILE = 4
PART = 16
_FETCHED, _CACHED = 1024, 1 << 21  # items: at once, and in all panels
_MOST_ROOM = 1 << 14
_QUERY_BYTES = 1 << 18  # a block of rounded queries stays in the cache while the panels stream by


@helper
def inside(panels: Any, keys: Vector, errors: Vector, reach: float) -> Vector:
    return keys <= panels.norm.key(errors + reach)


@helper
def meet_four(panels: Any, panel: int, queries: Any, tile: tuple[int, ...]) -> tuple[Vector, Vector, Vector, Vector]:
    """The four queries' sums stay in registers while the panel's words stream by."""
    (q0, q1, q2, q3), width, first = tile, panels.words.shape[1], panel * PANEL
    stride = queries.words.shape[1]
    a, b, c, d = queries.start(q0), queries.start(q1), queries.start(q2), queries.start(q3)
    for word in range(width):
        column = load(panels.words, (panel * width + word) * PANEL, PANEL)
        a = panels.advance(a, column, first, queries.words, q0 * stride, word)
        b = panels.advance(b, column, first, queries.words, q1 * stride, word)
        c = panels.advance(c, column, first, queries.words, q2 * stride, word)
        d = panels.advance(d, column, first, queries.words, q3 * stride, word)
    return a, b, c, d


@helper
def share_size(words: Array, queries: int) -> int:
    """The items of the next panel to ask for beside each tile. Few queries ask for more, unless it is in a cache."""
    tiles = min(queries // TILE + 1, 64) if words.size > _CACHED else 64
    return int(min(16 * (1 + words.shape[1] * PANEL // (16 * tiles)), _FETCHED))


@helper
def fetch_share(words: Array, panel: int, share: int, size: int) -> None:
    whole = words.shape[1] * PANEL
    for at in range(share * size, min((share + 1) * size, whole), 16):
        prefetch(words, panel * whole + at)


def tour(rows: slice) -> tuple[int, int, int]:
    """The first panel, their count, and a golden-ratio stride. In file order, sorted rows could each beat the last."""
    start, size = rows.start // PANEL, -(-(rows.stop - rows.start) // PANEL)
    stride = int(size * 0.618) | 1
    while math.gcd(stride, size) != 1:
        stride += 1
    return start, size, stride


@kernel
def _scan(panels: Any, queries: Any, shortlist: Shortlist, span: tuple[int, int, int], spill: Array) -> int:
    """Offers each panel of `span` (first, count, stride) to all queries, four at a time, and counts the pairs.

    Nearly always, no row is within any of the four reaches, and the loop goes on at once. Otherwise the keys are
    written to `spill`, and the queries that are `pending` admit their rows, 16 lanes at a time, and tighten their
    shortlists if those have grown enough.
    """
    count, (start, size, stride) = len(queries.words), span
    for query in range(count):
        begin(shortlist, query)
    alive, work, state, ahead = count, 0, shortlist.state, share_size(panels.words, count)
    for step in range(size + 1):  # the extra turn tightens every shortlist for the last time
        panel, following = start + step * stride % size, start + (step + 1) * stride % size
        first = panel * PANEL
        errors = panels.errors(first, lane_numbers(PANEL))
        store(spill, TILE * PANEL, errors)
        for q0 in range(0, count, TILE):
            pending = (1 << min(TILE, count - q0)) - 1
            if step < size:
                q1, q2, q3 = min(q0 + 1, count - 1), min(q0 + 2, count - 1), min(q0 + 3, count - 1)
                fetch_share(panels.words, following, q0 // TILE, ahead)
                a, b, c, d = meet_four(panels, panel, queries, (q0, q1, q2, q3))
                key0, key1 = panels.keys(a, first, queries, q0), panels.keys(b, first, queries, q1)
                key2, key3 = panels.keys(c, first, queries, q2), panels.keys(d, first, queries, q3)
                pending &= (
                    (bits(inside(panels, key0, errors, state[q0].reach)) != 0)
                    | (bits(inside(panels, key1, errors, state[q1].reach)) != 0) << 1
                    | (bits(inside(panels, key2, errors, state[q2].reach)) != 0) << 2
                    | (bits(inside(panels, key3, errors, state[q3].reach)) != 0) << 3
                )
                if not pending:
                    continue
                store(spill, 0, key0)
                store(spill, PANEL, key1)
                store(spill, 2 * PANEL, key2)
                store(spill, 3 * PANEL, key3)
            while pending:
                member = lowest_bit(pending)
                pending &= pending - 1
                query, reach = q0 + member, state[q0 + member].reach
                hits = bits(inside(panels, load(spill, member * PANEL, PANEL), errors, reach)) if step < size else 0
                while hits:
                    lane = lowest_bit(hits) & -PART
                    hits &= ~(0xFFFF << lane)
                    keys, error = load(spill, member * PANEL + lane, PART), load(spill, TILE * PANEL + lane, PART)
                    distance, rows = panels.norm.root(keys), lane_numbers(PART) + (first + lane)
                    offer(
                        shortlist, query, inside(panels, keys, error, reach), distance - error, distance + error, rows
                    )
                if state[query].count >= (state[query].limit if step < size else 0):
                    tighten(shortlist, query)
                    alive -= state[query].count == OVERFLOWED
        work += count * PANEL * (step < size)
        if not alive:
            break
    return work


class Prepared(NamedTuple):
    """Queries in the precision of the panels, once the plan's steps have run."""

    panels: Any
    queries: Any
    plan: Plan


class Scan(ABC):
    room = 1024

    def __init__(self, panels: Any) -> None:
        self.panels = panels
        self.block = min(max(_QUERY_BYTES // (4 * panels.words.shape[1]), 32), 256)
        if panels.words.dtype.kind == "i":  # in many columns distances crowd together, and rounding errors add up
            count, words = len(panels.words) * PANEL, panels.words.shape[1]
            self.room = max(Scan.room, min(words**2 // 4, _MOST_ROOM, count // 4))

    def visiting_order(self, queries: Any, threads: int) -> Array | None:
        return None

    @abstractmethod
    def prepare(self, queries: Any, spec: QuerySpec, capacity: int, panels: Any = None) -> Prepared:
        """For its own panels, or for others with the same rows."""

    def plan(self, queries: Any, spec: QuerySpec, capacity: int, rows: slice) -> Plan:
        """`rows` must start a panel."""
        panels, rounded, plan = self.prepare(queries, spec, capacity)
        spill = aligned((TILE + 1) * PANEL, np.float32)
        plan.steps.append(partial(_scan, panels, rounded, plan.shortlist, tour(rows), spill))
        return plan


class NormScan(Scan):
    def __init__(self, normaliser: Normaliser, panels: Float32Panels | Int8Panels | Int8AsymmetricPanels) -> None:
        super().__init__(panels)
        self._normaliser = normaliser

    def prepare(self, queries: DenseRows, spec: QuerySpec, capacity: int, panels: Any = None) -> Prepared:
        points, slack, place = self._normaliser.plan(queries)
        rounded, steps = self.panels.plan(points, slack)
        shortlist = make_shortlist(spec, self._normaliser.bounds, slack, capacity)
        return Prepared(panels or self.panels, rounded, Plan(shortlist, [place, *steps]))
