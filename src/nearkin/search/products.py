"""The sieves for the inner product. It is no norm, so they bound it directly, as docs/search.md proves.

Queries are scaled to a length of 1, and rows are not centred. Each row's error is in proportion to its own length.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.compiled.jit import Array, Step, method
from nearkin.compiled.target import BYTE_DOT
from nearkin.compiled.vectors import Vector, byte_dot, convert, item, load, multiply_add
from nearkin.search.metrics import Metric, NormReduction
from nearkin.search.normaliser import CLIP, ROUNDOFF, ErrorBounds, Normaliser
from nearkin.search.norms import L1
from nearkin.search.panels import Int8Panels, to_bytes
from nearkin.search.postings import InvertedIndex, Lengths, Lists, round_sparse
from nearkin.search.rows import DenseRows, SparseRows
from nearkin.search.scan import Prepared, Scan
from nearkin.search.shortlist import Plan, QuerySpec, Shortlist, make_shortlist

_UNKNOWN = 2.0**100  # the error of a row that may have been clipped
_SAFE = 2.0**900


def _signed(bounds: ErrorBounds) -> ErrorBounds:
    """Relative errors are all in the rows' own, since a factor would narrow a negative reach."""
    return bounds._replace(growth=1.0, rounding=0.0, far=CLIP / 4)


def _fill_units(lengths: Array, bounds: ErrorBounds, width: int, units: Array, slack: Array) -> None:
    """The slack covers underflow: in float32, and in the defining function's products."""
    with np.errstate(all="ignore"):
        units[:] = 1 / lengths
        scales = bounds.scale * units
        safe = (scales > 1 / _SAFE) & (scales < _SAFE) & (units < _SAFE)
        slack[:] = np.where(safe, bounds.floor + scales * width * 2.0**-1070, np.inf)
    units[~safe] = 1


class _ProductPanels(NamedTuple):
    norm: L1  # whose keys are the distances themselves
    words: Array
    step: Array
    squares: Array
    length: Array
    error: Array
    query_error: Array  # the largest in a block

    def shortened(self, heads: Int8Panels, queries: Int8Panels) -> tuple[_ProductPanels, Array, list[Step]]:
        shorter = self._replace(
            words=heads.words, step=heads.step, error=heads.error, query_error=np.empty(1, np.float32)
        )

        def add_errors() -> None:
            shorter.query_error[0] = self.query_error[0] + queries.error.max()

        return shorter, np.zeros(len(queries.error), np.float32), [add_errors]

    @method
    def advance(self, total: Vector, column: Vector, first: int, words: Array, at: int, word: int) -> Vector:
        return byte_dot(total, column, item(words, at + word))

    @method
    def keys(self, total: Vector, first: int, queries: Int8Panels, query: int) -> Vector:
        return convert(total, np.float32) * load(self.step, first, total) * -item(queries.step, query)

    @method
    def errors(self, first: int, like: Vector) -> Vector:
        error = load(self.error, first, like)
        return multiply_add(load(self.length, first, like) + error, item(self.query_error, 0), error)


class ProductScan(Scan):
    def __init__(self, reduction: NormReduction, rows: DenseRows, threads: int) -> None:
        normaliser = Normaliser(reduction, rows, centred=False)
        coded, self._bounds = Int8Panels.build(normaliser, rows, threads), _signed(normaliser.bounds)
        lengths = np.sqrt(coded.squares)
        errors = np.where(lengths >= CLIP / 2, np.float32(_UNKNOWN), coded.error * np.float32(1 + 8 * ROUNDOFF))
        super().__init__(_ProductPanels(L1(), coded.words, coded.step, coded.squares, lengths, errors, errors[:0]))

    def prepare(self, queries: DenseRows, spec: QuerySpec, capacity: int, panels: Any = None) -> Prepared:
        (count, width), bounds = queries.shape, self._bounds
        points, units, slack = np.empty((count, width), np.float32), np.empty(count), np.empty(count, np.float32)
        panels = (panels or self.panels)._replace(query_error=np.empty(1, np.float32))
        rounded, round_points = to_bytes(points, BYTE_DOT.query_levels, 0)

        def place() -> None:
            largest = np.abs(queries.values, dtype=float).max(axis=1).clip(1e-300)
            shrunk = queries.values / largest[:, None]
            lengths = np.sqrt(np.einsum("ij,ij->i", shrunk, shrunk))
            points[:] = shrunk / lengths.clip(1e-300)[:, None]
            _fill_units(largest * lengths, bounds, width, units, slack)
            round_points()
            panels.query_error[0] = rounded.error.max()

        shortlist = make_shortlist(spec, bounds, slack, capacity)._replace(units=units)
        return Prepared(panels, rounded, Plan(shortlist, [place]))


class ProductIndex(InvertedIndex):
    """A key is minus the product, and an unrelated row's is exactly 0."""

    def __init__(self, metric: Metric, reduction: NormReduction, rows: SparseRows) -> None:
        super().__init__(metric, reduction, rows)
        self._bounds, self._norm = _signed(self._bounds), L1()

    def _measure(self, rows: SparseRows) -> Lengths:
        return Lengths(np.zeros(rows.shape[0]), False, True, 0.0)

    def _round(self, rows: SparseRows) -> Lists:
        lists = round_sparse(rows, False, True, self._bounds.scale)
        lengths = np.sqrt(lists.keys)
        errors = np.where(lengths >= CLIP / 2, _UNKNOWN, 16 * ROUNDOFF * lengths).astype(np.float32)
        return lists._replace(keys=np.zeros(len(lengths)), errors=errors)

    def _prepare(self, queries: SparseRows, shortlist: Shortlist) -> tuple[Lists, Shortlist]:
        """At a length of 1/2, since a key is less twice the savings."""
        lists, owners, count = round_sparse(queries, True, True, 0.5), queries.row_indices(), queries.shape[0]
        largest, units = np.full(count, 1e-300), np.empty(count)
        np.maximum.at(largest, owners, np.abs(queries.values))
        lengths = largest * np.sqrt(np.bincount(owners, np.square(queries.values / largest[owners]), count))
        _fill_units(lengths, self._bounds, queries.width, units, lists.errors)
        return lists._replace(keys=np.zeros(count)), shortlist._replace(units=units)
