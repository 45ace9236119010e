"""Which sieve to use, and what to fall back on when a query's shortlist overflows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from nearkin.compiled.cores import usable_cores
from nearkin.compiled.jit import Array
from nearkin.compiled.target import BYTE_DOT
from nearkin.search.cascade import ROWS_A_NEIGHBOUR, Cascade
from nearkin.search.components import batch_cost, choose_axes, queries_to_pay
from nearkin.search.distances import InnerProduct
from nearkin.search.metrics import Metric
from nearkin.search.normaliser import Normaliser, sample
from nearkin.search.norms import L2
from nearkin.search.panels import MOST_BYTE_COLUMNS, Float32Panels, Int8AsymmetricPanels, Int8Panels
from nearkin.search.partition import LEAF
from nearkin.search.postings import InvertedIndex
from nearkin.search.products import ProductIndex, ProductScan
from nearkin.search.ratios import RatioScan
from nearkin.search.rows import DenseRows, Rows, SparseRows
from nearkin.search.scan import NormScan, Scan
from nearkin.search.shortlist import OVERFLOWED, Plan, QuerySpec, every_row
from nearkin.search.tree import Tree

_PROBES, _PROBE_K = 16, 11
_NARROW = 8  # with no more columns the tree is tried first, and with half as many it is simply taken


@dataclass
class Work:
    """Running counts of the pairs of a query and a row that were compared in low precision, and in float64."""

    sifted: int = 0
    measured: int = 0


class Sieve(Protocol):
    block: int  # the queries that it likes to take at once
    room: int  # the places that it needs on a shortlist, beyond twice k

    def visiting_order(self, queries: Any, threads: int) -> Array | None: ...

    def plan(self, queries: Any, spec: QuerySpec, capacity: int, rows: slice) -> Plan: ...


class NoSieve:
    block, room = 1024, 0

    def visiting_order(self, queries: Rows, threads: int) -> Array | None:
        return None

    def plan(self, queries: Rows, spec: QuerySpec, capacity: int, rows: slice) -> Plan:
        return Plan(every_row(spec, queries.shape[0]), [int])


class Sieves:
    def __init__(self, metric: Metric, rows: Any, method: str, threads: int, low_memory: bool) -> None:
        self._rows, self._count = rows, int(rows.shape[0])
        self._normaliser: Normaliser | None = None
        self._precise: Scan | None = None
        self._bytes, self._finer = False, Int8AsymmetricPanels if low_memory else Float32Panels
        self.first: Sieve
        self.cascade: Cascade | None = None
        self._unpaid = math.inf  # queries until a cascade is tried
        products = isinstance(metric.formula, InnerProduct)
        if metric.reduction and isinstance(rows, SparseRows) and InvertedIndex.serves(metric):
            self.first = (ProductIndex if products else InvertedIndex)(metric, metric.reduction, rows)
        elif isinstance(rows, SparseRows) or (method == "auto" and self._count <= LEAF // 2):
            self.first = NoSieve()
        elif not metric.reduction:
            self.first = RatioScan.build(metric.formula, rows, threads, low_memory) or NoSieve()
        elif products:
            self.first = (
                ProductScan(metric.reduction, rows, threads) if rows.shape[1] <= MOST_BYTE_COLUMNS else NoSieve()
            )
        else:
            self._normaliser = normaliser = Normaliser(metric.reduction, rows)
            self._bytes = isinstance(metric.reduction.norm, L2) and normaliser.width <= MOST_BYTE_COLUMNS
            self.first = self._choose(normaliser, rows, method, threads)
        if isinstance(self.first, Scan) and (self._bytes or products) and not low_memory:
            self._unpaid = queries_to_pay(self._count, rows.shape[1])

    def expect(self, queries: int, spec: QuerySpec, threads: int | None) -> None:
        """Builds the cascade once the queries have paid for it, if the rows suit one."""
        if self._unpaid < math.inf and self.suits_cascade(spec):
            self._unpaid -= batch_cost(queries)
            if self._unpaid <= 0:
                self._unpaid = math.inf
                assert isinstance(self.first, Scan)
                if axes := choose_axes(self.first, self._rows):
                    self.cascade = Cascade(self.first, self._count, axes, threads or usable_cores())

    def suits_cascade(self, spec: QuerySpec) -> bool:
        return not spec.among.listed and (spec.has_radius or spec.k * ROWS_A_NEIGHBOUR <= self._count)

    def ladder(self, spec: QuerySpec, span: slice, threads: int) -> Iterator[tuple[Sieve, int]]:
        """Sieves and shortlist capacities to try in turn on a span of the rows. The last never overflows."""
        sieve = NoSieve() if spec.among.listed else self.first
        capacity = sieve.room + (2 * spec.k if spec.k < self._count else 0)
        if self.cascade and self.suits_cascade(spec) and self.cascade.serves(span):
            yield self.cascade, capacity
        while not isinstance(sieve, NoSieve):
            yield sieve, capacity
            can_grow = 8 * capacity <= self._count
            coarse = self._bytes and sieve is self.first and isinstance(sieve, Scan) and 256 * capacity > self._count
            if coarse and (can_grow or sieve.room > Scan.room):
                assert self._normaliser
                sieve = self._precise or NormScan(
                    self._normaliser, self._finer.build(self._normaliser, self._rows, threads)
                )
                self._precise = sieve
            elif not can_grow:
                break
            capacity *= 8 if can_grow else 1
        yield NoSieve(), 0

    def _choose(self, normaliser: Normaliser, rows: DenseRows, method: str, threads: int) -> Sieve:
        """By the work counted for a few stored rows as queries."""

        def build_scan() -> Scan:
            return NormScan(normaliser, (Int8Panels if self._bytes else self._finer).build(normaliser, rows, threads))

        if normaliser.reduction.box is not None:  # only its walk can wrap
            return Tree(normaliser, rows, threads)
        if method == "scan" or (
            method == "auto" and self._finer is Int8AsymmetricPanels and normaliser.width > _NARROW // 2
        ):
            return build_scan()
        if method == "tree" or normaliser.width <= _NARROW // 2:
            return Tree(normaliser, rows, threads)
        if self._count <= 8 * LEAF:  # a trial would cost more than a wrong choice
            return Tree(normaliser, rows, threads) if normaliser.width <= 4 * _NARROW else build_scan()
        probes = DenseRows(rows.take(sample(self._count, _PROBES)).dense())
        spec = QuerySpec(_PROBE_K)
        everything = slice(0, self._count)
        affordable = self._break_even(normaliser.width)
        scan = None
        if normaliser.width > _NARROW:
            scan = build_scan()
            (trial := scan.plan(probes, spec, scan.room, everything)).run()
            state = trial.shortlist.state
            if (state["count"] == OVERFLOWED).mean() > 0.25:
                affordable = 0.5
            elif _unprunable(normaliser, rows, probes, state["pivot"]) > affordable / 4:
                return scan
        tree = Tree(normaliser, rows, threads)
        visited = tree.plan(probes, spec, Scan.room, everything).run() / _PROBES
        return tree if visited < affordable * self._count else scan or build_scan()

    def _break_even(self, width: int) -> float:
        """The share of the rows that a tree can visit in the time of a scan. Costs are in units of a leaf's column."""
        per_column = (0.075 if BYTE_DOT.query_levels == 127 and BYTE_DOT.instruction else 0.2) if self._bytes else 0.45
        # A scan also meets more rows that only seem near than a tree does, which starts among the nearest.
        return (1.5 + per_column * width + 40_000 / self._count) / (5 + width)


def _unprunable(normaliser: Normaliser, rows: DenseRows, probes: DenseRows, radii: Array) -> float:
    """A low estimate of the share of rows that a tree must visit.

    They seem near in the columns that it can split. They also lie within a few radii, since in data of few true
    dimensions a leaf is small in the other columns too.
    """
    points, queries = normaliser.transform(rows.take(sample(rows.shape[0], 128))), normaliser.transform(probes)

    def share(gaps: Array, reach: Array) -> float:
        distances = np.linalg.norm(gaps, normaliser.reduction.norm.p, axis=2)
        return float(((distances > 0) & (distances <= reach[:, None])).mean())

    columns = np.argsort(points.var(axis=0))[-(rows.shape[0] // LEAF).bit_length() :]
    split = share(points[:, columns] - queries[:, None, columns], radii)
    return min(split, share(points[::8] - queries[:, None], 3 * radii))
