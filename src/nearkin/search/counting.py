"""Sums over all pairs of a query and a row within some distance, in bounded memory."""

from typing import Any

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.search.hits import Hits
from nearkin.search.index import Index


def pair_counts(
    index: Index,
    Q: Any,
    radii: Array,
    query_weights: Array | None = None,
    row_weights: Array | None = None,
    cumulative: bool = True,
) -> Array:
    """The pairs within each radius, or with `cumulative` off, beyond the one before. A pair weighs its two weights."""
    order, weighted = np.argsort(radii, kind="stable"), query_weights is not None or row_weights is not None

    def count_shells(span: slice, hits: Hits) -> Array:
        weights = None if row_weights is None else row_weights[hits.rows]
        if query_weights is not None:
            weights = query_weights[span][hits.row_indices()] * (1 if weights is None else weights)
        return np.bincount(np.searchsorted(radii[order], hits.distances), weights, len(radii) + 1)

    nothing = np.zeros(len(radii) + 1, float if weighted else np.int64)
    shells = sum(index.map_within(Q, radii.max(initial=0), count_shells), nothing)
    counts: Array = (shells.cumsum() if cumulative else shells)[np.argsort(order)]
    return counts
