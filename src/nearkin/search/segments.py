"""An index's rows at one moment, as segments that shrink from first to last (Bentley and Saxe's logarithmic method)."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.search.hits import Hits, concatenate, merge, without_own
from nearkin.search.rows import Rows, stack
from nearkin.search.segment import Segment
from nearkin.search.shortlist import QuerySpec


class Segments:
    """Never changed, so a search sees one state while another thread adds rows."""

    def __init__(self, parts: Sequence[Segment]) -> None:
        self.parts = parts
        *self.firsts, self.count = accumulate((part.count for part in parts), initial=0)

    def added(self, rows: Rows, threads: int | None) -> "Segments":
        """Each segment stays over twice the size of the next, so a row is rebuilt a logarithmic number of times.

        A borrowed segment is never rebuilt, since that would copy it into memory.
        """
        kept, merged, count = list(self.parts), [rows], rows.shape[0]
        while kept and kept[-1].count <= 2 * count and not (kept[-1].borrowed or rows.borrowed):
            count += kept[-1].count
            merged.insert(0, kept.pop().take(slice(None)))
        return Segments([*kept, self.parts[0].with_rows(stack(merged), threads)])

    def take(self, rows: Array) -> Rows:
        if len(self.parts) == 1:
            return self.parts[0].take(rows)
        homes = np.searchsorted(self.firsts, rows, "right") - 1
        pieces = [part.take(rows[homes == home] - self.firsts[home]) for home, part in enumerate(self.parts)]
        return stack(pieces).take(np.argsort(np.argsort(homes, kind="stable")))

    def search(self, queries: Rows | None, spec: QuerySpec, threads: int | None) -> Hits:
        """With no queries, each stored row is a query against the others."""
        if queries is None:
            with_own = spec._replace(k=spec.k + 1)
            blocks = [
                self.search(part.take(slice(None)), with_own.take(slice(first, first + part.count)), threads)
                for first, part in zip(self.firsts, self.parts, strict=True)
            ]
            return without_own(concatenate(blocks), spec.k)
        if len(self.parts) == 1:
            return self.parts[0].search(queries, spec, threads)
        found = [part.search(queries, spec, threads) for part in self.parts]
        return merge([hits.numbered_from(first) for hits, first in zip(found, self.firsts, strict=True)], spec.k)
