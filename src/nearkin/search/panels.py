"""Rounded copies of the rows, laid out so that one vector holds one column of many rows.

    panel 0                          panel 1
    | word 0 of rows 0..63 | word 1 of rows 0..63 | ... | word 0 of rows 64..127 | ...

A word is one float32 column, or four byte columns. The last panel is padded with rows whose key is NaN.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, Step, kernel, method
from nearkin.compiled.target import BYTE_DOT, PANEL
from nearkin.compiled.threads import parallel_map
from nearkin.compiled.vectors import (
    Vector,
    aligned,
    byte_dot,
    convert,
    greatest,
    item,
    load,
    load_some,
    magnitude,
    maximum,
    multiply_add,
    splat,
    store_some,
    sum_lanes,
)
from nearkin.search.normaliser import ROUNDOFF, TINY, Normaliser
from nearkin.search.norms import L2, Norm
from nearkin.search.rows import DenseRows

MOST_BYTE_COLUMNS = 1 << 16  # keeps a dot product within int32
_CANCELLATION = 1.1 * 2.0**-11  # see "Bytes" in docs/search.md
ROW_OFFSET = BYTE_DOT.row_offset
_SIGN_BITS = np.full(4, ROW_OFFSET, np.uint8).view(np.int32)[0]


@kernel
def _transpose(words: Array, panels: Array) -> None:
    width, lanes = panels.shape[1:]
    for panel in range(len(panels)):
        first = panel * lanes
        for word in range(width):
            for lane in range(min(lanes, len(words) - first)):
                panels[panel, word, lane] = item(words, (first + lane) * width + word)


def make_panels(count: int, width: int, lanes: int, dtype: type) -> Array:
    panels = -(-count // lanes)
    return aligned(panels * width * lanes, dtype).reshape(panels, width, lanes)


def pack(words: Array, panels: Array, span: slice) -> None:
    """Write the rows of `span`, which starts a panel, in their places."""
    lanes = panels.shape[2]
    ours = panels[span.start // lanes : -(-span.stop // lanes)]
    if span.stop % lanes:
        ours[-1].view(np.float32).fill(np.nan)
    _transpose(words.view(np.int32), ours.view(np.int32))


@kernel
def _unpack(panels: Array, places: Array, rows: Array, sums: Array) -> None:
    width = panels.shape[1]
    for row in range(len(places)):
        first, place = row // PANEL * width * PANEL + row % PANEL, np.uint64(places[row])
        for word in range(width):
            rows[place, word] = item(panels, first + word * PANEL) ^ _SIGN_BITS
        for word in range(width, rows.shape[1]):
            rows[place, word] = 0
        total = splat(np.int32(0), 16)
        for word in range(0, width, 16):
            codes = load_some(rows, places[row] * rows.shape[1] + word, width - word, 16)
            total = byte_dot(total, splat(np.int32(0x01010101), 16), codes)
        sums[place] = sum_lanes(total)


def unpack(panels: Any, span: slice, places: Array, words: Array, sums: Array) -> None:
    """Write a span of byte panels to these places, as plain rows of signed bytes, with the sum of each."""
    _unpack(panels.words[span.start // PANEL :], places, words, sums)


class Float32Panels(NamedTuple):
    """Float32 points, or the same for queries in plain rows. Their only error is relative."""

    norm: Norm
    words: Array

    @staticmethod
    def build(normaliser: Normaliser, rows: DenseRows, threads: int) -> Float32Panels:
        panels = make_panels(rows.shape[0], normaliser.width, PANEL, np.float32)
        parallel_map(
            lambda span: pack(normaliser.transform(rows.take(span)), panels, span),
            normaliser.chunks(rows.shape[0]),
            threads,
        )
        return Float32Panels(normaliser.reduction.norm, panels)

    def plan(self, points: Array, slack: Array) -> tuple[Float32Panels, list[Step]]:
        """The queries in this precision, once the steps have run."""
        return self._replace(words=points), []

    @method
    def start(self, query: int) -> Vector:
        return splat(np.float32(0), PANEL)

    @method
    def advance(self, total: Vector, column: Vector, first: int, words: Array, at: int, word: int) -> Vector:
        """Add one word of the rows from `first`, against the query that starts at `at`."""
        return self.norm.step(total, column - item(words, at + word))

    @method
    def keys(self, total: Vector, first: int, queries: Float32Panels, query: int) -> Vector:
        return total

    @method
    def errors(self, first: int, like: Vector) -> Vector:
        return splat(np.float32(0), PANEL)


class Int8Panels(NamedTuple):
    """Points as bytes times a `step` of their own, so that an outlier coarsens no other row.

    `error` bounds the distance from a point to its rounded self, and that row's share of the rounding in `keys`.
    """

    norm: L2
    words: Array
    step: Array
    squares: Array
    error: Array
    sums: Array

    @staticmethod
    def build(normaliser: Normaliser, rows: DenseRows, threads: int) -> Int8Panels:
        def round_span(span: slice) -> Int8Panels:
            part, step = to_bytes(normaliser.transform(rows.take(span)), 127, ROW_OFFSET)
            step()
            return part

        return Int8Panels.gather(round_span, normaliser.chunks(rows.shape[0]), normaliser.width, threads)

    @staticmethod
    def gather(part_for: Callable[[slice], Int8Panels], spans: list[slice], width: int, threads: int) -> Int8Panels:
        """From the plain rows of each span."""
        panels = make_panels(spans[-1].stop, -(-width // 4), PANEL, np.int32)
        step, squares, error = aligned(3 * len(panels) * PANEL, np.float32).reshape(3, -1)
        step[-PANEL:] = squares[-PANEL:] = error[-PANEL:] = np.nan

        def fill(span: slice) -> None:
            part = part_for(span)
            pack(part.words, panels, span)
            step[span], squares[span], error[span] = part.step, part.squares, part.error

        parallel_map(fill, spans, threads)
        return Int8Panels(L2(), panels, step, squares, error, np.empty(0, np.int32))

    def plan(self, points: Array, slack: Array) -> tuple[Int8Panels, list[Step]]:
        """The queries in this precision, once the steps have run. Their errors join their slack."""
        queries, step = to_bytes(points, BYTE_DOT.query_levels, 0)
        return queries, [step, partial(np.add, slack, queries.error, slack)]

    def take(self, rows: Array | slice) -> Int8Panels:
        """Of plain rows."""
        return Int8Panels(self.norm, *(values[rows] for values in self[1:]))

    def points(self, offset: int) -> Array:
        """Plain rows as float32."""
        points: Array = (self.words.view(np.uint8) - np.uint8(offset)).view(np.int8) * self.step[:, None]
        return points

    def shortened(self, heads: Int8Panels, queries: Int8Panels) -> tuple[Int8Panels, Array, list[Step]]:
        """Panels that compare heads as these compare rows, what each query adds to its reach, and steps for both."""
        return heads, queries.error, []

    @method
    def start(self, query: int) -> Vector:
        return splat(np.int32(-ROW_OFFSET * item(self.sums, query)), PANEL)

    @method
    def advance(self, total: Vector, column: Vector, first: int, words: Array, at: int, word: int) -> Vector:
        return byte_dot(total, column, item(words, at + word))

    @method
    def keys(self, total: Vector, first: int, queries: Int8Panels, query: int) -> Vector:
        products = convert(total, np.float32) * load(self.step, first, total)
        squares = load(self.squares, first, total) + item(queries.squares, query)
        return multiply_add(products, np.float32(-2) * item(queries.step, query), squares)

    @method
    def errors(self, first: int, like: Vector) -> Vector:
        return load(self.error, first, like)


class Int8AsymmetricPanels(NamedTuple):
    """The same bytes, turned back into floats as they are read: slower, but for any norm and against exact queries."""

    norm: Norm
    words: Array
    step: Array
    error: Array

    @staticmethod
    def build(normaliser: Normaliser, rows: DenseRows, threads: int) -> Int8AsymmetricPanels:
        coded, norm = Int8Panels.build(normaliser, rows, threads), normaliser.reduction.norm
        if norm.p == 1:  # by Cauchy-Schwarz
            np.multiply(coded.error, math.sqrt(normaliser.width) * (1 + 4 * ROUNDOFF), out=coded.error)
        return Int8AsymmetricPanels(norm, coded.words, coded.step, coded.error)

    def plan(self, points: Array, slack: Array) -> tuple[Float32Panels, list[Step]]:
        padded = np.zeros((len(points), 4 * self.words.shape[1]), np.float32)
        return Float32Panels(self.norm, padded), [partial(np.copyto, padded[:, : points.shape[1]], points)]

    @method
    def advance(self, total: Vector, column: Vector, first: int, words: Array, at: int, word: int) -> Vector:
        for byte in range(4):
            code = (((column >> 8 * byte) + (128 - ROW_OFFSET)) & 255) - 128
            value = convert(code, np.float32) * load(self.step, first, PANEL)
            total = self.norm.step(total, value - item(words, at + 4 * word + byte))
        return total

    @method
    def keys(self, total: Vector, first: int, queries: Float32Panels, query: int) -> Vector:
        return total

    @method
    def errors(self, first: int, like: Vector) -> Vector:
        return load(self.error, first, like)


@kernel
def _round(points: Array, levels: int, offset: int, codes: Array, rounded: Int8Panels) -> None:
    width, stride = points.shape[1], codes.shape[1]
    for row in range(len(points)):
        largest = lost = splat(np.float32(0), 16)
        for at in range(0, width, 16):
            largest = maximum(magnitude(load_some(points, row * width + at, width - at, 16)), largest)
        step = max(greatest(largest) / np.float32(levels), np.float32(TINY))
        squares = sums = splat(np.int32(0), 16)
        for at in range(0, width, 16):
            exact = load_some(points, row * width + at, width - at, 16) * (np.float32(1) / step)
            code = convert(exact, np.int32)
            diff = exact - convert(code, np.float32)
            lost, squares, sums = multiply_add(diff, diff, lost), squares + code * code, sums + code
            store_some(codes, row * stride + at, stride - at, convert(code + offset, np.uint8))
        length = math.sqrt(sum_lanes(squares))
        residual = math.sqrt(sum_lanes(lost)) * (1 + (width + 16) * ROUNDOFF)
        rounded.step[row], rounded.sums[row] = step, sum_lanes(sums)
        rounded.squares[row] = (length * step) * (length * step)
        rounded.error[row] = (residual + length * _CANCELLATION) * step


def to_bytes(points: Array, levels: int, offset: int) -> tuple[Int8Panels, Step]:
    count, width = points.shape
    codes = np.empty((count, -(-width // 4) * 4), np.uint8)
    step, squares, error = np.empty((3, count), np.float32)
    rounded = Int8Panels(L2(), codes.view(np.int32), step, squares, error, np.empty(count, np.int32))
    return rounded, partial(_round, points, levels, offset, codes, rounded)
