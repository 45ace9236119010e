"""Stands in for `Index` when the user brings the distances: a row of X holds a query's distance to each stored row."""

import math
from typing import Any

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import batches
from nearkin.errors import InputError
from nearkin.search.grouped import TIE
from nearkin.search.hits import Hits, without_own
from nearkin.search.index import check_radius
from nearkin.search.rows import CHUNK, Rows, SparseRows


class Precomputed:
    threads: int | None = None  # it uses one

    def __init__(self, distances: Rows) -> None:
        if distances.shape[0] != distances.shape[1]:
            raise InputError(f"Precomputed matrix must be square, but its shape is {distances.shape}.")
        self._distances = distances

    def __len__(self) -> int:
        return self._distances.shape[0]

    def groups(self) -> None:
        return None

    def stored(self, rows: Array | slice) -> Rows:
        return self._distances.take(rows)

    def add(self, more: Any) -> Array:
        raise InputError("partial_fit cannot extend precomputed distances. Call fit with the whole matrix.")

    def neighbourhoods(self, Q: Rows, k: int = 0, radius: float | Array = math.inf) -> Hits:
        """The k nearest within the radius and all tied with the last, or with no k, all within the radius."""
        k, radii = k or len(self), np.broadcast_to(radius, Q.shape[0])
        if not isinstance(Q, SparseRows):
            parts = [
                self._candidates(Q.values[span], k, radii[span], span.start)
                for span in batches(Q.shape[0], 1 + CHUNK // len(self))
            ]
            owners, rows = np.concatenate(parts, axis=1)
            distances = Q.values[owners, rows]
        else:
            owners, rows, distances = Q.row_indices(), Q.columns, Q.values
        order = np.lexsort((rows, distances, owners))
        owners, rows, distances = owners[order], rows[order], distances[order].astype(np.float64)
        offsets = np.searchsorted(owners, np.arange(Q.shape[0] + 1))
        last = np.minimum(offsets[:-1] + k, offsets[1:])[owners] - 1
        kept = distances <= np.minimum(distances[last] * (1 + TIE), radii[owners])
        return Hits(
            np.searchsorted(owners[kept], np.arange(Q.shape[0] + 1)), rows[kept].astype(np.int64), distances[kept]
        )

    def _candidates(self, values: Array, k: int, radii: Array, first: int) -> Array:
        bounds = np.partition(values, k - 1, axis=1)[:, k - 1 : k].astype(np.float64) * (1 + TIE)
        owners, rows = np.nonzero(values <= np.minimum(bounds, radii[:, None]))
        return np.stack([owners + first, rows])

    def check_enough(self, Q: Rows | None, k: int) -> None:
        queries, own = Q or self._distances, Q is None
        if isinstance(queries, SparseRows) and (least := np.diff(queries.offsets).min()) < k + own:
            raise InputError(
                f"{k + own} neighbors per samples are required, but some samples have only {least} in the "
                "precomputed graph. Ask for fewer, or build the graph with more."
            )

    def query(self, Q: Rows | None, k: int) -> tuple[Array, Array]:
        hits = self.neighbourhoods(Q or self._distances, k + (Q is None))
        hits = without_own(hits, k) if Q is None else hits
        places = hits.offsets[:-1, None] + np.arange(k)
        return hits.distances[places], hits.rows[places]

    def within(self, Q: Rows | None, radius: float | Array) -> Hits:
        queries = Q or self._distances
        hits = self.neighbourhoods(queries, radius=check_radius(radius, queries.shape[0]))
        return without_own(hits, len(self)) if Q is None else hits
