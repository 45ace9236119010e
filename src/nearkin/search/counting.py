"""Sums over all pairs of a query and a row within some distance, in bounded memory."""

from typing import Any

import numpy as np

from nearkin.compiled.jit import Array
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
    shells = np.zeros(len(radii) + 1, float if weighted else np.int64)
    for span, hits in index.within_blocks(Q, radii.max(initial=0)):
        weights = None if row_weights is None else row_weights[hits.rows]
        if query_weights is not None:
            weights = query_weights[span][hits.row_indices()] * (1 if weights is None else weights)
        shells += np.bincount(np.searchsorted(radii[order], hits.distances), weights, len(shells)).astype(shells.dtype)
    counts: Array = (shells.cumsum() if cumulative else shells)[np.argsort(order)]
    return counts
