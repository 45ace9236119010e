"""A fixed set of rows with its sieves: runs blocks of queries through a sieve and the collector, on all threads."""

import threading
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import spans, spread
from nearkin.errors import InputError
from nearkin.search.collect import Found, is_ragged, plan_collection
from nearkin.search.copies import find_copies
from nearkin.search.hits import Hits, allot, check_size, merge, scatter
from nearkin.search.metrics import Metric
from nearkin.search.rows import DenseRows, Rows, frozen
from nearkin.search.scan import Scan
from nearkin.search.shortlist import OVERFLOWED, Wanted
from nearkin.search.sieves import NoSieve, Sieve, Sieves, Work
from nearkin.search.solo import Solo

_BLOCK_ROOM = 1 << 20  # shortlist places, or rows to measure, in one block of queries
_WORTH_A_THREAD = 1 << 22  # values compared
_NO_PLACES = np.empty(0, np.int64)


class _Search(NamedTuple):
    queries: Rows
    wanted: Wanted
    span: slice
    answer: Hits | None  # known in advance only if every query gets k rows
    sizes: list[tuple[int, int]]  # otherwise, the queries and hits of each block so far


class Segment:
    def __init__(self, metric: Metric, rows: Rows, method: str, threads: int, work: Work, borrowed: bool) -> None:
        """`borrowed` rows may not fit in memory, so they get no copy of more than a byte a value."""
        self.count = rows.shape[0]
        self.copies = find_copies(rows)
        if borrowed and self.copies and len(self.copies.offsets) > self.count // 8:
            self.copies = None
        self.distinct = rows.take(self.copies.firsts) if self.copies else rows
        self._metric, self._threads, self._work = metric, threads, work
        self._sieves = Sieves(metric, self.distinct, method, threads, borrowed and not self.copies)
        self._large_scan = (
            isinstance(self._sieves.first, Scan | NoSieve) and self.distinct.values.size > _WORTH_A_THREAD
        )
        self._solos = threading.local()

    def rows(self) -> Rows:
        return self.distinct.take(self.copies.group) if self.copies else self.distinct

    def search(self, queries: Rows, wanted: Wanted) -> Hits:
        """The wanted rows. The k nearest rows all lie in the k nearest groups of copies."""
        hits = self.search_distinct(queries, wanted)
        return self.copies.expand(hits, wanted.k) if self.copies else hits

    def search_distinct(self, queries: Rows, wanted: Wanted) -> Hits:
        """The same with each group of copies as one row."""
        count, threads, values = self.distinct.shape[0], self._threads, queries.values
        if self._large_scan:
            if queries.shape[0] < 4 * threads and not wanted.ties:  # too few to share out, so share out the rows
                parts = spans(count, -(-count // (64 * threads)) * 64)
                return merge(spread(lambda part: self._search(queries, wanted, part), parts, threads), wanted.k)
        elif len(values) == 1 and values.ndim == 2 and not self._metric.function:
            solo = getattr(self._solos, "latest", None)
            if solo is None or solo.wanted != wanted or solo.query.dtype != values.dtype:
                self._solos.latest = solo = Solo(self._metric, self.distinct, self._sieves, wanted, values)
            if hits := solo.search(values, self._work):
                return hits
        return self._search(queries, wanted, slice(0, count))

    def _search(self, queries: Rows, wanted: Wanted, span: slice) -> Hits:
        count, size = queries.shape[0], span.stop - span.start
        if wanted.k > size:
            wanted = wanted._replace(k=size)
        k, answer = wanted.k, None
        if not is_ragged(wanted):
            answer = Hits(np.arange(0, count * k + 1, k), np.empty(count * k, np.int64), np.empty(count * k))
        search, pieces = _Search(queries, wanted, span, answer, []), list[tuple[Array, Found]]()
        order = self._sieves.first.visiting_order(queries, self._threads)
        waiting = np.arange(count) if order is None else order.astype(np.int64)
        for sieve, capacity in self._sieves.ladder(wanted):
            blocks = self._blocks(waiting, sieve, capacity or size)
            done = spread(lambda picks: self._answer(search, sieve, capacity, picks), blocks, self._threads)  # noqa: B023
            pieces += zip(blocks, done, strict=True)
            waiting = np.concatenate(
                [waiting[:0], *(picks[found.counts == OVERFLOWED] for picks, found in zip(blocks, done, strict=True))]
            )
            if not len(waiting):
                break
        return answer or self._assemble(pieces, count)

    def _blocks(self, queries: Array, sieve: Sieve, room: int) -> list[Array]:
        """Equal blocks, of a number that the threads can share equally."""
        count = -(-len(queries) // max(min(sieve.block, _BLOCK_ROOM // room), 1))
        if count > 1 or len(queries) * min(self.distinct.values.size, _WORTH_A_THREAD // 4) >= 2 * _WORTH_A_THREAD:
            count += -count % self._threads
        return [queries[span] for span in spans(len(queries), -(-len(queries) // count))] if count else []

    def _answer(self, search: _Search, sieve: Sieve, capacity: int, picks: Array) -> Found:
        queries, wanted, span, answer, sizes = search
        block = queries.take(picks)
        given = self._given(block, span) if self._metric.function else (self.distinct, block)
        plan = sieve.plan(block, wanted, capacity, span)
        shortlist, sifted = plan.shortlist, plan.run()
        counts = np.empty(len(picks), np.int64)
        if answer:
            found = Found(answer.distances, answer.rows, picks, counts)
        else:
            room = int(shortlist.state["count"].clip(0).sum()) if capacity else len(picks) * (span.stop - span.start)
            found = Found(np.empty(room), np.empty(room, np.int64), _NO_PLACES, counts)
        measured = plan_collection(self._metric.formula, given[0], span, given[1], shortlist, found)()
        self._work.sifted += sifted
        self._work.measured += measured
        if answer:
            return found
        kept = counts.clip(0).sum()
        sizes.append((int(np.count_nonzero(counts >= 0)), int(kept)))
        if len(sizes) % 16 == 0:  # refuse early what is clearly on its way to the limit
            done, hits = np.sum(sizes, axis=0)
            check_size(max(hits, hits * queries.shape[0] / max(done, 1) / 4 * (hits > _WORTH_A_THREAD)))
        return found._replace(distances=found.distances[:kept].copy(), rows=found.rows[:kept].astype(np.int32))

    def _given(self, queries: Rows, span: slice) -> tuple[Rows, Rows]:
        """The distances by the user's function, in the form that the `Given` formula reads."""
        count, function = self.distinct.shape[0], self._metric.function
        assert function
        table, points = np.zeros((queries.shape[0], count)), queries.dense().astype(np.float64)
        for part in spans(span.stop, 256)[span.start // 256 :]:
            rows = self.distinct.take(part).dense().astype(np.float64)
            table[:, part] = [[function(point, row) for row in rows] for point in points]
        if np.isnan(table).any():
            raise InputError("The metric function returned NaN. Return infinity for rows that cannot be compared.")
        return DenseRows(frozen(np.arange(count, dtype=np.float64)[:, None].copy())), DenseRows(frozen(table))

    def _assemble(self, pieces: list[tuple[Array, Found]], count: int) -> Hits:
        counts = np.zeros(count, np.int64)
        for picks, found in pieces:  # a query that overflowed comes again later
            counts[picks] = found.counts
        hits = allot(counts)
        spread(
            lambda piece: scatter(piece[1].rows, piece[1].distances, piece[1].counts, piece[0], hits),
            pieces,
            self._threads,
        )
        return hits
