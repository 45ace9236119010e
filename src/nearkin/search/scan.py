"""The sieve that compares every query with every rounded row, four queries and one panel at a time."""

import math
from functools import partial
from typing import Any

import numpy as np

from nearkin.compiled.jit import Array, Step, helper, kernel
from nearkin.compiled.target import PANEL
from nearkin.compiled.vectors import Vector, aligned, bits, lane_numbers, load, lowest_bit, prefetch, store
from nearkin.search.normaliser import Normaliser
from nearkin.search.panels import Float32Panels, Int8AsymmetricPanels, Int8Panels
from nearkin.search.rows import DenseRows
from nearkin.search.shortlist import OVERFLOWED, Plan, QuerySpec, Shortlist, begin, make_shortlist, offer, tighten

_TILE = 4
_PART = 16
_QUERY_BYTES = 1 << 18  # a block of rounded queries stays in the cache while the panels stream by


@helper
def _inside(panels: Any, keys: Vector, errors: Vector, reach: float) -> Vector:
    return keys <= panels.norm.key(errors + reach)


@kernel
def _scan(panels: Any, queries: Any, shortlist: Shortlist, span: tuple[int, int, int], spill: Array) -> int:
    """Offers each panel of `span` (first, count, stride) to all queries, four at a time, and counts the pairs.

    The four queries' sums stay in registers while the panel's words stream by. Nearly always, no row is within any of
    their reaches, and the loop goes on at once. Otherwise the keys are written to `spill`, and the queries that are
    `pending` admit their rows, 16 lanes at a time, and tighten their shortlists if those have grown enough.
    """
    count, width = len(queries.words), panels.words.shape[1]
    start, size, stride = span
    for query in range(count):
        begin(shortlist, query)
    alive, work, state = count, 0, shortlist.state
    for step in range(size + 1):  # the extra turn tightens every shortlist for the last time
        panel, following = start + step * stride % size, start + (step + 1) * stride % size
        first, ahead = panel * PANEL, following * width * PANEL
        errors = panels.errors(first)
        store(spill, _TILE * PANEL, errors)
        for q0 in range(0, count, _TILE):
            pending = (1 << min(_TILE, count - q0)) - 1
            if step < size:
                q1, q2, q3 = min(q0 + 1, count - 1), min(q0 + 2, count - 1), min(q0 + 3, count - 1)
                for at in range(ahead, min(ahead + 16 * (1 + width // 16), (following + 1) * width * PANEL), 16):
                    prefetch(panels.words, at)
                ahead += 16 * (1 + width // 16)
                a, b, c, d = queries.start(q0), queries.start(q1), queries.start(q2), queries.start(q3)
                for word in range(width):
                    column = load(panels.words, (panel * width + word) * PANEL, PANEL)
                    a = panels.advance(a, column, first, queries.words, q0 * width + word)
                    b = panels.advance(b, column, first, queries.words, q1 * width + word)
                    c = panels.advance(c, column, first, queries.words, q2 * width + word)
                    d = panels.advance(d, column, first, queries.words, q3 * width + word)
                key0, key1 = panels.keys(a, first, queries, q0), panels.keys(b, first, queries, q1)
                key2, key3 = panels.keys(c, first, queries, q2), panels.keys(d, first, queries, q3)
                pending &= (
                    (bits(_inside(panels, key0, errors, state[q0].reach)) != 0)
                    | (bits(_inside(panels, key1, errors, state[q1].reach)) != 0) << 1
                    | (bits(_inside(panels, key2, errors, state[q2].reach)) != 0) << 2
                    | (bits(_inside(panels, key3, errors, state[q3].reach)) != 0) << 3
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
                hits = bits(_inside(panels, load(spill, member * PANEL, PANEL), errors, reach)) if step < size else 0
                while hits:
                    lane = lowest_bit(hits) & -_PART
                    hits &= ~(0xFFFF << lane)
                    keys, error = load(spill, member * PANEL + lane, _PART), load(spill, _TILE * PANEL + lane, _PART)
                    distance, rows = panels.norm.root(keys), lane_numbers(_PART) + (first + lane)
                    offer(
                        shortlist, query, _inside(panels, keys, error, reach), distance - error, distance + error, rows
                    )
                if state[query].count >= (state[query].limit if step < size else 0):
                    tighten(shortlist, query)
                    alive -= state[query].count == OVERFLOWED
        work += count * PANEL * (step < size)
        if not alive:
            break
    return work


class Scan:
    room = 1024

    def __init__(self, normaliser: Normaliser, panels: Float32Panels | Int8Panels | Int8AsymmetricPanels) -> None:
        self._normaliser, self._panels = normaliser, panels
        self.block = min(max(_QUERY_BYTES // (4 * panels.words.shape[1]), 32), 256)

    def visiting_order(self, queries: DenseRows, threads: int) -> Array | None:
        return None

    def plan(self, queries: DenseRows, spec: QuerySpec, capacity: int, rows: slice) -> Plan:
        """`rows` must start a panel."""
        points, slack, place = self._normaliser.plan(queries)
        rounded, steps = self._panels.plan(points, slack)
        shortlist = make_shortlist(spec, self._normaliser.bounds, slack, capacity)
        return Plan(shortlist, [place, *steps, self._step(self._panels, rounded, shortlist, rows)])

    @staticmethod
    def _step(panels: Any, queries: Any, shortlist: Shortlist, rows: slice) -> Step:
        start, size = rows.start // PANEL, -(-(rows.stop - rows.start) // PANEL)
        # Panels are visited in golden-ratio jumps. In file order, sorted rows could each beat all before them.
        stride = int(size * 0.618) | 1
        while math.gcd(stride, size) != 1:
            stride += 1
        return partial(
            _scan, panels, queries, shortlist, (start, size, stride), aligned((_TILE + 1) * PANEL, np.float32)
        )
