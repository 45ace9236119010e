"""Rounded copies of the rows, laid out so that one vector holds one column of many rows.

    panel 0                          panel 1
    | word 0 of rows 0..63 | word 1 of rows 0..63 | ... | word 0 of rows 64..127 | ...

A word is one float32 column, or four byte columns. The last panel is padded with rows whose key is NaN.
"""

import math
from functools import partial
from typing import NamedTuple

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
_ROW_OFFSET = BYTE_DOT.row_offset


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


class Float32Panels(NamedTuple):
    """Float32 points, or the same for queries in plain rows. Their only error is relative."""

    norm: Norm
    words: Array

    @staticmethod
    def build(normaliser: Normaliser, rows: DenseRows, threads: int) -> "Float32Panels":
        panels = make_panels(rows.shape[0], normaliser.width, PANEL, np.float32)
        parallel_map(
            lambda span: pack(normaliser.transform(rows.take(span)), panels, span),
            normaliser.chunks(rows.shape[0]),
            threads,
        )
        return Float32Panels(normaliser.reduction.norm, panels)

    def plan(self, points: Array, slack: Array) -> tuple["Float32Panels", list[Step]]:
        """The queries in this precision, once the steps have run."""
        return self._replace(words=points), []

    @method
    def start(self, query: int) -> Vector:
        return splat(np.float32(0), PANEL)

    @method
    def advance(self, total: Vector, column: Vector, first: int, words: Array, at: int) -> Vector:
        """Add one word of the rows from `first`, against word `at` of the queries."""
        return self.norm.step(total, column - item(words, at))

    @method
    def keys(self, total: Vector, first: int, queries: "Float32Panels", query: int) -> Vector:
        return total

    @method
    def errors(self, first: int) -> Vector:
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
    def build(normaliser: Normaliser, rows: DenseRows, threads: int) -> "Int8Panels":
        panels = make_panels(rows.shape[0], -(-normaliser.width // 4), PANEL, np.int32)
        step, squares, error = aligned(3 * len(panels) * PANEL, np.float32).reshape(3, -1)
        step[-PANEL:] = squares[-PANEL:] = error[-PANEL:] = np.nan

        def fill(span: slice) -> None:
            part, convert_part = to_bytes(normaliser.transform(rows.take(span)), 127, _ROW_OFFSET)
            convert_part()
            pack(part.words, panels, span)
            step[span], squares[span], error[span] = part.step, part.squares, part.error

        parallel_map(fill, normaliser.chunks(rows.shape[0]), threads)
        return Int8Panels(L2(), panels, step, squares, error, np.empty(0, np.int32))

    def plan(self, points: Array, slack: Array) -> tuple["Int8Panels", list[Step]]:
        """The queries in this precision, once the steps have run. Their errors join their slack."""
        queries, step = to_bytes(points, BYTE_DOT.query_levels, 0)
        return queries, [step, partial(np.add, slack, queries.error, slack)]

    @method
    def start(self, query: int) -> Vector:
        return splat(np.int32(-_ROW_OFFSET * item(self.sums, query)), PANEL)

    @method
    def advance(self, total: Vector, column: Vector, first: int, words: Array, at: int) -> Vector:
        return byte_dot(total, column, item(words, at))

    @method
    def keys(self, total: Vector, first: int, queries: "Int8Panels", query: int) -> Vector:
        products = convert(total, np.float32) * load(self.step, first, PANEL)
        squares = load(self.squares, first, PANEL) + item(queries.squares, query)
        return multiply_add(products, np.float32(-2) * item(queries.step, query), squares)

    @method
    def errors(self, first: int) -> Vector:
        return load(self.error, first, PANEL)


class Int8AsymmetricPanels(NamedTuple):
    """The same bytes, turned back into floats as they are read: slower, but for any norm and against exact queries."""

    norm: Norm
    words: Array
    step: Array
    error: Array

    @staticmethod
    def build(normaliser: Normaliser, rows: DenseRows, threads: int) -> "Int8AsymmetricPanels":
        coded, norm = Int8Panels.build(normaliser, rows, threads), normaliser.reduction.norm
        if norm.p == 1:  # by Cauchy-Schwarz
            np.multiply(coded.error, math.sqrt(normaliser.width) * (1 + 4 * ROUNDOFF), out=coded.error)
        return Int8AsymmetricPanels(norm, coded.words, coded.step, coded.error)

    def plan(self, points: Array, slack: Array) -> tuple[Float32Panels, list[Step]]:
        padded = np.zeros((len(points), 4 * self.words.shape[1]), np.float32)
        return Float32Panels(self.norm, padded), [partial(np.copyto, padded[:, : points.shape[1]], points)]

    @method
    def advance(self, total: Vector, column: Vector, first: int, words: Array, at: int) -> Vector:
        for byte in range(4):
            code = (((column >> 8 * byte) + (128 - _ROW_OFFSET)) & 255) - 128
            value = convert(code, np.float32) * load(self.step, first, PANEL)
            total = self.norm.step(total, value - item(words, 4 * at + byte))
        return total

    @method
    def keys(self, total: Vector, first: int, queries: Float32Panels, query: int) -> Vector:
        return total

    @method
    def errors(self, first: int) -> Vector:
        return load(self.error, first, PANEL)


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
