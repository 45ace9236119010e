"""A row's *head*: its leading principal components, and the length of the rest.

Two heads are never farther apart than their rows, and their inner product is never smaller. docs/search.md proves it.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, Step, kernel
from nearkin.compiled.target import BYTE_DOT, PANEL
from nearkin.compiled.vectors import convert, item, load, load_some, multiply_add, splat, store, store_some, sum_lanes
from nearkin.search.normaliser import ROUNDOFF, TINY
from nearkin.search.panels import ROW_OFFSET, Int8Panels, make_panels, pack, to_bytes
from nearkin.search.scan import TILE, meet_four

# Here rows are the signed operand of a byte dot product. This offset makes a query's or an axis's levels unsigned.
OFFSET = BYTE_DOT.query_levels + 1 if ROW_OFFSET else 0
TAIL = 4  # columns that share the length of the rest, so that it is no larger than a component and as finely rounded


@kernel
def _project(axes: Int8Panels, rows: Int8Panels, heads: Array, errors: Array) -> None:
    count, width = heads.shape
    for r0 in range(0, count, TILE):
        tile = r0, min(r0 + 1, count - 1), min(r0 + 2, count - 1), min(r0 + 3, count - 1)
        for panel in range(len(axes.words)):
            sums, first = meet_four(axes, panel, rows, tile), panel * PANEL
            for member in range(TILE):
                row = tile[member]
                dots = convert(sums[member] + (ROW_OFFSET - OFFSET) * item(rows.sums, row), np.float32)
                components = dots * load(axes.step, first, PANEL) * item(rows.step, row)
                store_some(heads, row * width + first, width - first, components)
    for row in range(count):
        squares = splat(np.float32(0), 16)
        for at in range(0, width - TAIL, 16):
            some = load_some(heads, row * width + at, width - TAIL - at, 16)
            squares = multiply_add(some, some, squares)
        rest = math.sqrt(max(np.float64(rows.squares[row]) - sum_lanes(squares), 0.0))
        lost = 2 * (width + 16) * ROUNDOFF * rows.squares[row] + width * TINY * TINY  # in the rest's square
        errors[row] = lost / max(rest, math.sqrt(lost)) + 8 * ROUNDOFF * math.sqrt(rows.squares[row])
        store(heads, (row + 1) * width - TAIL, splat(np.float32(rest / math.sqrt(TAIL)), TAIL))


class Axes(NamedTuple):
    """Rounded to bytes, and then shrunk until they lengthen no row."""

    panels: Int8Panels
    width: int  # of a head

    @staticmethod
    def of(directions: Array) -> Axes:
        """From float32 rows. Any would be sound, and the principal axes are the sharpest."""
        rounded, step = to_bytes(directions, BYTE_DOT.query_levels, OFFSET)
        step()
        exact = (rounded.words.view(np.uint8) - np.uint8(OFFSET)).view(np.int8) * rounded.step.astype(float)[:, None]
        stretch = math.sqrt(np.linalg.eigvalsh(exact @ exact.T)[-1]) * (1 + 1e-4)
        words = make_panels(len(directions), rounded.words.shape[1], PANEL, np.int32)
        pack(rounded.words, words, slice(0, len(directions)))
        steps = np.pad(rounded.step / np.float32(stretch), (0, -len(directions) % PANEL))
        return Axes(rounded._replace(words=words, step=steps), len(directions) + TAIL)

    def plan(self, rows: Int8Panels, levels: int, offset: int) -> tuple[Array, Int8Panels, list[Step]]:
        """The heads of plain rows of signed bytes, once the steps have run: in float32, and as `to_bytes` has them."""
        heads, errors = np.empty((len(rows.words), self.width), np.float32), np.empty(len(rows.words), np.float32)
        rounded, step = to_bytes(heads, levels, offset)
        project = partial(_project, self.panels, rows, heads, errors)
        return heads, rounded, [project, step, partial(np.add, rounded.error, errors, rounded.error)]
