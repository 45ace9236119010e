"""Scans for metrics that are ratios, and so no norms. Each works out the metric itself in float32, as its key."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, method
from nearkin.compiled.target import PANEL
from nearkin.compiled.threads import batches, parallel_map
from nearkin.compiled.vectors import Vector, aligned, convert, count_ones, item, load, magnitude, splat
from nearkin.search.distances import Boolean, BrayCurtis, Hamming, Packed
from nearkin.search.normaliser import ROUNDOFF, ErrorBounds
from nearkin.search.norms import L1
from nearkin.search.panels import make_panels, pack
from nearkin.search.rows import CHUNK, DenseRows, Rows
from nearkin.search.scan import Prepared, Scan
from nearkin.search.shortlist import Plan, QuerySpec, make_shortlist

_MOST_COLUMNS = 1 << 22  # so that counts are exact in float32
_LEAST_SUM, _MOST_SUM = 2.0**-60, 2.0**100


class _BitPanels(NamedTuple):
    """A word is 32 bits of a row."""

    norm: L1  # whose keys are the distances themselves
    words: Array
    sums: Array  # of each row
    formula: Hamming | Boolean

    @staticmethod
    def fill(values: Array, words: Array, sums: Array) -> Any:
        """From plain rows. Returns whether each may be bounded."""
        words[:, -1] = 0
        words.view(np.uint8)[:, : values.shape[1]] = values
        sums[:] = np.einsum("ij->i", np.bitwise_count(words.view(np.uint32)), dtype=np.int32)
        return np.True_

    @method
    def start(self, query: int) -> Vector:
        return splat(np.int32(0), PANEL)

    @method
    def advance(self, total: Vector, column: Vector, first: int, words: Array, at: int, word: int) -> Vector:
        return total + count_ones(column & item(words, at + word))

    @method
    def keys(self, total: Vector, first: int, queries: _BitPanels, query: int) -> Vector:
        theirs = splat(item(queries.sums, query), PANEL)
        return self.formula.of_counts(convert(total, np.float32), load(self.sums, first, PANEL), theirs)

    @method
    def errors(self, first: int, like: Vector) -> Vector:
        return splat(np.float32(0), PANEL)


class _BrayCurtisPanels(NamedTuple):
    """With no negative value, the divisor is the sum of the two rows' own sums."""

    norm: L1
    words: Array
    sums: Array
    formula: BrayCurtis

    @staticmethod
    def fill(values: Array, words: Array, sums: Array) -> Any:
        with np.errstate(over="ignore"):
            words[:], sums[:] = values, np.einsum("ij->i", values, dtype=np.float64)
        return (sums <= _MOST_SUM) & (values.min() >= 0 or values.min(axis=1) >= 0)

    @method
    def start(self, query: int) -> Vector:
        return splat(np.float32(0), PANEL)

    @method
    def advance(self, total: Vector, column: Vector, first: int, words: Array, at: int, word: int) -> Vector:
        return total + magnitude(column - item(words, at + word))

    @method
    def keys(self, total: Vector, first: int, queries: _BrayCurtisPanels, query: int) -> Vector:
        return total / (load(self.sums, first, PANEL) + item(queries.sums, query))

    @method
    def errors(self, first: int, like: Vector) -> Vector:
        return splat(np.float32(0), PANEL)


class RatioScan(Scan):
    @staticmethod
    def build(formula: Any, rows: Rows, threads: int, low_memory: bool) -> RatioScan | None:
        """None if no such scan serves the formula on these rows."""
        count, width = rows.shape
        panels: _BitPanels | _BrayCurtisPanels
        sums = aligned(count + -count % PANEL, np.float32)
        if isinstance(formula, Packed) and width <= _MOST_COLUMNS:
            panels = _BitPanels(L1(), make_panels(count, -(-width // 32), PANEL, np.int32), sums, formula.unpacked)
        elif (
            isinstance(formula, BrayCurtis)
            and formula.weights is None
            and isinstance(rows, DenseRows)
            and not low_memory
        ):
            panels = _BrayCurtisPanels(L1(), make_panels(count, width, PANEL, np.float32), sums, formula)
        else:
            return None
        sums[count:], (_, word_count, _) = np.nan, panels.words.shape

        def fill(span: slice) -> bool:
            words = np.empty((span.stop - span.start, word_count), panels.words.dtype)
            bounded = panels.fill(rows.values[span], words, sums[span])
            pack(words, panels.words, span)
            return bool(bounded.all())

        spans = batches(count, 64 * (1 + CHUNK // (64 * word_count)))
        return RatioScan(panels) if all(parallel_map(fill, spans, threads)) else None

    def prepare(self, queries: Any, spec: QuerySpec, capacity: int, panels: Any = None) -> Prepared:
        count, width, whole = queries.shape[0], self.panels.words.shape[1], isinstance(self.panels, _BitPanels)
        rounded = self.panels._replace(
            words=np.empty((count, width), self.panels.words.dtype), sums=np.empty(count, np.float32)
        )
        growth, slack = math.exp(4 * (16 if whole else width + 16) * ROUNDOFF), np.zeros(count, np.float32)

        def place() -> None:
            bounded = rounded.fill(queries.values, rounded.words, rounded.sums)
            if not whole:  # with keys of 0 and no reach, every row is measured
                unbounded = ~bounded | (rounded.sums < _LEAST_SUM)
                slack[:] = np.where(unbounded, np.inf, 8 * ROUNDOFF)
                rounded.words[unbounded], rounded.sums[unbounded] = 0, np.inf

        shortlist = make_shortlist(spec, ErrorBounds(1.0, 0.0, growth, 0.0, 0.0, _MOST_SUM), slack, capacity)
        return Prepared(self.panels, rounded, Plan(shortlist, [place]))
