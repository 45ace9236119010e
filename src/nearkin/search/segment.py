"""A fixed set of rows with its sieves: runs blocks of queries through a sieve and the collector, on all threads."""

import threading
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from nearkin.compiled.cores import usable_cores
from nearkin.compiled.jit import Array
from nearkin.compiled.threads import batches, parallel_map
from nearkin.compiled.vectors import paged
from nearkin.errors import InputError
from nearkin.search.collect import Output, plan_collection
from nearkin.search.duplicates import find_duplicates
from nearkin.search.hits import Hits, allot, check_forecast, check_size, merge, scatter
from nearkin.search.metrics import Metric
from nearkin.search.partition import LEAF
from nearkin.search.postings import InvertedIndex
from nearkin.search.rows import DenseRows, Rows, SmallRows, frozen
from nearkin.search.scan import Scan
from nearkin.search.shortlist import OVERFLOWED, QuerySpec
from nearkin.search.sieves import NoSieve, Sieve, Sieves, Work
from nearkin.search.single_query import SingleQueryPlan

_MOST_ROWS = 2**31 - 128
_BLOCK_ROOM = 1 << 20  # shortlist places, or rows to measure, in one block of queries
_WORTH_A_THREAD = 1 << 22  # values compared
_NO_PLACES = np.empty(0, np.int64)


@dataclass(slots=True)
class _Search:
    queries: Rows
    spec: QuerySpec
    span: slice
    answer: Hits | None = None  # known in advance only if every query gets k rows
    total: int = 0  # otherwise, the hits so far


def _counts(pieces: list[tuple[Array, Output]], queries: int) -> Array:
    counts = np.zeros(queries, np.int64)
    for picks, found in pieces:
        counts[picks] = found.counts
    return counts


def _for_function(rows: Rows) -> Array:
    """A copy that the user's function may change: floats as float64, and others in their own type."""
    return rows.dense().astype(np.float64 if rows.values.dtype.kind == "f" else rows.values.dtype)


class Segment:
    def __init__(
        self,
        metric: Metric,
        rows: Rows,
        method: str,
        work: Work,
        threads: int | None,
        borrowed: bool = False,
        grouped: bool = True,
    ) -> None:
        """Borrowed rows may not fit in memory, so they get no copy of more than a byte a value."""
        if rows.shape[0] > _MOST_ROWS:
            raise InputError(f"An index holds at most {_MOST_ROWS:,} rows.")
        self.count, self.borrowed = rows.shape[0], borrowed or rows.borrowed
        self.duplicates = (
            find_duplicates(rows) if grouped and not (metric.function and rows.values.dtype.kind != "f") else None
        )
        if self.borrowed and self.duplicates and len(self.duplicates.offsets) > self.count // 8:
            self.duplicates = None
        self.distinct = rows.take(self.duplicates.firsts) if self.duplicates else rows
        self._metric, self._method, self._work = metric, method, work
        low_memory = (self.borrowed and not self.duplicates) or isinstance(rows, SmallRows)
        self._sieves = Sieves(metric, self.distinct, method, threads or usable_cores(), low_memory)
        self.postings = self._sieves.first if isinstance(self._sieves.first, InvertedIndex) else None
        self._large_scan = (
            isinstance(self._sieves.first, Scan | NoSieve) and self.distinct.values.size > _WORTH_A_THREAD
        )
        self._plans = threading.local()

    @property
    def calls_python(self) -> bool:
        """Whether the metric is the user's function, which is called for every row of a span."""
        return self._metric.function is not None

    def part(self, rows: Array, threads: int | None) -> Segment:
        return Segment(self._metric, self.take(rows), self._method, self._work, threads)

    @cached_property
    def _ungrouped(self) -> Segment:
        """A filter may tell equal rows apart."""
        return Segment(self._metric, self.take(slice(None)), self._method, self._work, None, self.borrowed, False)

    def __getstate__(self) -> tuple[Any, ...]:
        """Sieves suit one CPU, so a pickle holds the rows instead."""
        return self._metric, self.take(slice(None)), self._method, self._work, self.borrowed

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        metric, rows, method, work, borrowed = state
        Segment.__init__(self, metric, rows._replace(values=frozen(rows.values)), method, work, None, borrowed)

    def take(self, rows: Array | slice) -> Rows:
        if self.duplicates:
            return self.distinct.take(self.duplicates.group[rows])
        return self.distinct if isinstance(rows, slice) and rows == slice(None) else self.distinct.take(rows)

    def search(self, queries: Rows, spec: QuerySpec, threads: int | None) -> Hits:
        """The wanted rows. The k nearest rows all lie in the k nearest groups of copies."""
        if self.duplicates and len(spec.among.keys):
            return self._ungrouped.search(queries, spec, threads)
        hits = self.search_distinct(queries, spec, threads)
        return self.duplicates.expand(hits, spec.k) if self.duplicates else hits

    def search_distinct(self, queries: Rows, spec: QuerySpec, threads: int | None) -> Hits:
        """The same with each group of copies as one row."""
        count, values = self.distinct.shape[0], queries.values
        grain = self._grain(queries.shape[0], spec, threads) if self._large_scan else count
        if (
            len(values) == 1
            and values.ndim == 2
            and not (grain < count or self._metric.function or len(spec.among.keys))
            and isinstance(queries, DenseRows)
        ):
            if isinstance(spec.radius, np.ndarray):
                spec = spec._replace(radius=spec.radius.item())
            plan = getattr(self._plans, "latest", None)
            if plan is None or plan.spec != spec or plan.query.dtype != values.dtype:
                self._plans.latest = plan = SingleQueryPlan(self._metric, self.distinct, self._sieves, spec, values)
            if hits := plan.search(values, self._work):
                return hits
        threads, whole = threads or usable_cores(), slice(0, count)
        if spec.among.listed:  # the span only says how long a list can be
            return self._search(queries, spec, slice(0, max(int((spec.among.high - spec.among.low).max()), 1)), threads)
        if grain < count and queries.shape[0] < 4 * threads and not spec.ties:  # too few to share out
            parts = batches(count, -(-count // (grain * threads)) * grain)
            return merge(parallel_map(lambda part: self._search(queries, spec, part, threads), parts, threads), spec.k)

        def count_hits(picks: Array) -> Array:
            return np.diff(self._search(queries.take(picks), spec.take(picks), whole, threads).offsets)

        if spec.everything and spec.ordered:
            check_forecast(count_hits, queries.shape[0], count)
        return self._search(queries, spec, whole, threads)

    def _grain(self, queries: int, spec: QuerySpec, threads: int | None) -> int:
        """Threads may share out a large scan's rows by multiples of this."""
        self._sieves.expect(queries, spec, threads)
        cascade = self._sieves.cascade
        return cascade.grain if cascade and self._sieves.suits_cascade(spec) else LEAF

    def count_within(self, queries: Rows, spec: QuerySpec, threads: int | None) -> Array:
        if self.duplicates:
            return self._ungrouped.count_within(queries, spec, threads)
        search = _Search(queries, spec._replace(k=self.count, ordered=False, counted=True), slice(0, self.count))
        return _counts(self._climb(search, threads or usable_cores()), queries.shape[0])

    def _search(self, queries: Rows, spec: QuerySpec, span: slice, threads: int) -> Hits:
        count, size = queries.shape[0], span.stop - span.start
        if spec.k > size:
            spec = spec._replace(k=size)
        k, answer = spec.k, None
        if not spec.ragged:
            answer = Hits(np.arange(0, count * k + 1, k), paged(count * k, np.int64), paged(count * k, float))
        pieces = self._climb(_Search(queries, spec, span, answer), threads)
        return answer or self._assemble(pieces, count, threads)

    def _climb(self, search: _Search, threads: int) -> list[tuple[Array, Output]]:
        """Blocks of queries with their answers. A query that overflowed comes again in a later one."""
        queries, spec, span, pieces = search.queries, search.spec, search.span, list[tuple[Array, Output]]()
        count, size = queries.shape[0], span.stop - span.start
        order = self._sieves.first.visiting_order(queries, threads)
        waiting = np.arange(count) if order is None else order.astype(np.int64)
        for sieve, capacity in self._sieves.ladder(spec, span, threads):
            blocks = self._blocks(waiting, sieve, capacity or size, threads)
            done = parallel_map(partial(self._answer, search, sieve, capacity), blocks, threads)
            pieces += zip(blocks, done, strict=True)
            waiting = np.concatenate(
                [waiting[:0], *(picks[found.counts == OVERFLOWED] for picks, found in zip(blocks, done, strict=True))]
            )
            if not len(waiting):
                break
        return pieces

    def _blocks(self, queries: Array, sieve: Sieve, room: int, threads: int) -> list[Array]:
        """Equal blocks, of a number that the threads can share equally."""
        count = -(-len(queries) // max(min(sieve.block, _BLOCK_ROOM // room), 1))
        if count > 1 or len(queries) * min(self.distinct.values.size, _WORTH_A_THREAD // 4) >= 2 * _WORTH_A_THREAD:
            count += -count % threads
        return [queries[span] for span in batches(len(queries), -(-len(queries) // count))] if count else []

    def _answer(self, search: _Search, sieve: Sieve, capacity: int, picks: Array) -> Output:
        span, answer = search.span, search.answer
        block, spec = search.queries.take(picks), search.spec.take(picks)
        given = self._given(block, span) if self._metric.function else (self.distinct, block)
        plan = sieve.plan(block, spec, capacity, span)
        shortlist, sifted = plan.shortlist, plan.run()
        counts = np.empty(len(picks), np.int64)
        if answer:
            found = Output(answer.distances, answer.rows, picks, counts)
        else:
            room = int(shortlist.state["count"].clip(0).sum()) if capacity else len(picks) * (span.stop - span.start)
            found = Output(np.empty(room), np.empty(room, np.int64), _NO_PLACES, counts)
        measured = plan_collection(self._metric.formula, given[0], span, given[1], spec, shortlist, found)()
        self._work.sifted += sifted
        self._work.measured += measured
        if answer:
            return found
        if spec.counted:
            sure = shortlist.tally.counts if shortlist.tally else 0
            return Output(np.empty(0), _NO_PLACES, _NO_PLACES, np.where(counts == OVERFLOWED, counts, counts + sure))
        kept = int(counts.clip(0).sum())
        search.total += kept
        check_size(search.total)
        return found._replace(distances=found.distances[:kept].copy(), rows=found.rows[:kept].astype(np.int32))

    def _given(self, queries: Rows, span: slice) -> tuple[Rows, Rows]:
        """The distances by the user's function, in the form that the `PrecomputedLookup` formula reads."""
        count, function = self.distinct.shape[0], self._metric.function
        assert function
        table, points = np.zeros((queries.shape[0], count)), _for_function(queries)
        for part in batches(span.stop, 256)[span.start // 256 :]:
            rows = _for_function(self.distinct.take(part))
            table[:, part] = [[function(point, row) for row in rows] for point in points]
        if np.isnan(table).any():
            raise InputError("The metric function returned NaN. Return infinity for rows that cannot be compared.")
        return DenseRows(frozen(np.arange(count, dtype=np.float64)[:, None].copy())), DenseRows(frozen(table))

    def _assemble(self, pieces: list[tuple[Array, Output]], count: int, threads: int) -> Hits:
        hits = allot(_counts(pieces, count))
        parallel_map(
            lambda piece: scatter(piece[1].rows, piece[1].distances, piece[1].counts, piece[0], hits),
            pieces,
            threads,
        )
        return hits
