"""An index's rows at one moment, as segments that shrink from first to last (Bentley and Saxe's logarithmic method)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nearkin.compiled.cores import usable_cores
from nearkin.compiled.jit import Array
from nearkin.compiled.threads import batches, parallel_map
from nearkin.errors import InputError
from nearkin.search.filters import BARRED, Filter
from nearkin.search.hits import Hits, concatenate, merge, without_own
from nearkin.search.narrowing import search_filtered
from nearkin.search.rows import Rows, decoded, stack
from nearkin.search.segment import Segment
from nearkin.search.shortlist import QuerySpec

_MOST_REMOVED = 0.25  # of a segment's rows, before it is rebuilt without them
_FIRST_BLOCK, _HITS_IN_A_BLOCK = 64, 1 << 20


class Part(NamedTuple):
    """A segment, the numbers of its rows, and which of those were removed."""

    segment: Segment
    first: int
    numbers: Array | None  # in order; None if they run on from the `first`
    barred: Array | None  # filter keys that bar the removed rows, if there are any
    live: int

    @staticmethod
    def of(segment: Segment, numbers: Array) -> Part:
        in_a_run = numbers[-1] - numbers[0] == len(numbers) - 1
        return Part(segment, int(numbers[0]), None if in_a_run else numbers, None, len(numbers))

    @property
    def span(self) -> Array | slice:
        """Its rows' numbers, to index by."""
        return slice(self.first, self.first + self.segment.count) if self.numbers is None else self.numbers

    def contents(self) -> tuple[Rows, Array]:
        """The rows that were not removed, and their numbers."""
        kept: Array | slice = slice(None) if self.barred is None else self.barred != BARRED
        return self.segment.take(kept if isinstance(kept, slice) else np.flatnonzero(kept)), np.r_[self.span][kept]

    def places(self, numbers: Array) -> Array:
        """Of these rows in the segment, or -1 for one that it does not hold."""
        places = numbers - self.first if self.numbers is None else np.searchsorted(self.numbers, numbers)
        inside = places.clip(0, self.segment.count - 1)
        held = (inside + self.first if self.numbers is None else self.numbers[inside]) == numbers
        return np.where(held if self.barred is None else held & (self.barred[inside] != BARRED), places, -1)

    def search(self, queries: Rows, spec: QuerySpec, threads: int | None) -> Hits:
        if len(spec.among.keys):
            keys = spec.among.keys[self.span]
            if self.barred is not None:
                keys = np.where(self.barred == BARRED, False if keys.dtype == bool else BARRED, keys)
            hits = search_filtered(self.segment, queries, spec._replace(among=spec.among._replace(keys=keys)), threads)
        else:
            spec = spec if self.barred is None else spec._replace(among=Filter.for_all(self.barred))
            hits = self.segment.search(queries, spec, threads)
        return hits.numbered_from(self.first) if self.numbers is None else hits._replace(rows=self.numbers[hits.rows])


class Segments:
    """Never changed, so a search sees one state while another thread adds or removes rows."""

    def __init__(self, build: Callable[[Rows], Segment], parts: Sequence[Part] = (), end: int = 0) -> None:
        """`end` is the next row's number."""
        self._build, self.parts, self.end = build, parts, end
        self.count = sum(part.live for part in parts)

    def added(self, rows: Rows, numbers: Array, end: int) -> Segments:
        """Each segment stays over twice the size of the next, so a row is rebuilt a logarithmic number of times.

        A borrowed segment is never rebuilt, since that would copy it into memory.
        """
        kept, merged, count = list(self.parts), [(rows, numbers)], len(numbers)
        while kept and kept[-1].live <= 2 * count and not (kept[-1].segment.borrowed or rows.borrowed):
            count += kept[-1].live
            merged.insert(0, kept.pop().contents())
        return Segments(self._build, [*kept, *self._rebuilt(merged)], end)

    def _rebuilt(self, contents: list[tuple[Rows, Array]]) -> list[Part]:
        rows, numbers = zip(*contents, strict=True)
        return [Part.of(self._build(stack(rows)), np.concatenate(numbers))] if sum(map(len, numbers)) else []

    def renumbered(self, numbers: Array, end: int) -> Segments:
        """For one segment or none."""
        if len(numbers) != self.count:
            raise ValueError("each row needs one number")
        return Segments(self._build, [Part.of(part.segment, np.array(numbers)) for part in self.parts], end)

    def without(self, numbers: Array) -> Segments:
        """For distinct numbers."""
        parts, found = list[Part](), np.zeros(len(numbers), bool)
        for part in self.parts:
            ours = (places := part.places(numbers)) >= 0
            if not ours.any():
                parts.append(part)
                continue
            barred = np.zeros(part.segment.count, np.int64) if part.barred is None else part.barred.copy()
            barred[places[ours]], found = BARRED, found | ours
            fewer = part._replace(barred=barred, live=part.live - int(ours.sum()))
            thin = fewer.live < (1 - _MOST_REMOVED) * part.segment.count and not (part.segment.borrowed and fewer.live)
            parts += self._rebuilt([fewer.contents()]) if thin else [fewer]
        if not found.all():
            number = numbers[~found][0]
            fault = "was removed before" if 0 <= number < self.end else "does not exist"
            raise InputError(f"Row {number} {fault}. Nothing was removed.")
        return Segments(self._build, parts, self.end)

    def take(self, numbers: Array) -> Rows:
        """These rows, as queries."""
        if len(self.parts) == 1 and self.count == self.end:
            return decoded(self.parts[0].segment.take(numbers))
        homes = np.searchsorted([part.first for part in self.parts], numbers, "right") - 1
        pieces = [part.segment.take(part.places(numbers[homes == home])) for home, part in enumerate(self.parts)]
        return decoded(stack(pieces).take(np.argsort(np.argsort(homes, kind="stable"))))

    def numbers(self) -> Array:
        """Of all rows, in order."""
        kept = (
            np.r_[part.span] if part.barred is None else np.r_[part.span][part.barred != BARRED] for part in self.parts
        )
        return np.concatenate([np.empty(0, np.int64), *kept])

    def search(self, queries: Rows | None, spec: QuerySpec, threads: int | None) -> Hits:
        """With no queries, each stored row is a query against the others."""
        if queries is None:
            blocks, done = [], 0
            for rows, numbers in map(Part.contents, self.parts):
                ours = spec.take(slice(done, done := done + len(numbers)))
                blocks.append(self._others(decoded(rows), numbers, ours, threads))
            return concatenate(blocks or [Hits.none(0)])
        if len(self.parts) == 1:
            return self.parts[0].search(queries, spec, threads)
        return merge(
            [part.search(queries, spec, threads) for part in self.parts] or [Hits.none(queries.shape[0])], spec.k
        )

    def count_within(self, queries: Rows, spec: QuerySpec, threads: int | None) -> Array:
        """For a search with no filter."""
        counts = np.zeros(queries.shape[0], np.int64)
        for part in self.parts:
            among = spec.among if part.barred is None else Filter.for_all(part.barred)
            counts += part.segment.count_within(queries, spec._replace(among=among), threads)
        return counts

    def count_others(self, spec: QuerySpec, threads: int | None) -> Array:
        """The same for the stored rows as queries. Under some metrics a row is not within reach of itself."""
        blocks, done = [np.empty(0, np.int64)], 0
        for part in self.parts:
            rows, numbers = part.contents()
            ours, places = spec.take(slice(done, done := done + len(numbers))), np.arange(len(numbers))
            itself = ours._replace(among=Filter(part.places(numbers), places, places + 1, listed=True))
            found = part.segment.search(queries := decoded(rows), itself, threads)
            blocks.append(self.count_within(queries, ours, threads) - np.diff(found.offsets))
        return np.concatenate(blocks)

    def _others(self, rows: Rows, numbers: Array, spec: QuerySpec, threads: int | None) -> Hits:
        return without_own(self.search(rows, spec._replace(k=spec.k + 1), threads), spec.k, numbers)

    def map_blocks[Result](
        self, queries: Rows | None, spec: QuerySpec, threads: int | None, reduce: Callable[[slice, Hits], Result]
    ) -> list[Result]:
        """In bounded memory: `reduce` gets a run of the queries at a time with their hits, on any thread."""
        numbers = self.numbers() if queries is None else np.arange(queries.shape[0])

        def run(share: slice) -> list[Result]:
            start, size, results = share.start, min(_FIRST_BLOCK, 1 + 8 * _HITS_IN_A_BLOCK // (self.count + 1)), []
            while start < share.stop:
                span = slice(start, start := min(start + size, share.stop))
                if queries is None:
                    hits = self._others(self.take(numbers[span]), numbers[span], spec.take(span), 1)
                else:
                    hits = self.search(queries.take(span), spec.take(span), 1)
                results.append(reduce(span, hits))
                size = 1 + min(8 * size, _HITS_IN_A_BLOCK * size // (len(hits.rows) + 1))
            return results

        shares = batches(len(numbers), len(numbers) // (2 * (threads or usable_cores())) + _FIRST_BLOCK // 8)
        return [result for results in parallel_map(run, shares, threads) for result in results]
