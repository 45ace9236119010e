"""A filter that keeps few rows is quicker to serve from those rows alone than by passing over all the others.

Queries with one interval go one of three ways: to a copy of their rows with sieves of its own, to the collector with a
list of their rows, or to the segment's sieves.
"""

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.search.filters import BARRED, NO_FILTER, Filter
from nearkin.search.hits import Hits, concatenate
from nearkin.search.rows import Rows
from nearkin.search.segment import Segment
from nearkin.search.shortlist import QuerySpec

# Costs, in comparisons of a query with a row by a scan that serves many queries.
_SETTING_UP, _BUILDING, _MEASURING, _READING = 5_000_000, 1300, 100, 20
_FEW_INTERVALS = 8


def _lists(keys: Array, lows: Array, highs: Array) -> tuple[Array, Array, Array]:
    """Rows, and the places at which each interval's start and end."""
    if len(lows) > _FEW_INTERVALS:
        few = int(keys.max()) - int(keys.min()) < 2**16  # NumPy then sorts by radix
        order = (
            np.argsort(keys.astype(np.uint16) - keys.min().astype(np.uint16), kind="stable")
            if few
            else np.argsort(keys)
        )
        starts = np.searchsorted(keys, lows, sorter=order)
        return order, starts, np.maximum(np.searchsorted(keys, highs, "right", order), starts)
    members = [
        np.flatnonzero(keys if keys.dtype == bool else (low <= keys) & (keys <= high))
        for low, high in zip(lows, highs, strict=True)
    ]
    ends = np.cumsum([len(rows) for rows in members])
    return np.concatenate(members), np.append(0, ends[:-1]), ends


def search_filtered(segment: Segment, queries: Rows, spec: QuerySpec, threads: int | None) -> Hits:
    among, count = spec.among, queries.shape[0]
    if not count:
        return Hits.none(0)
    if among.outside:
        return segment.search(queries, spec, threads)
    highs, firsts, intervals = np.unique(among.high, return_index=True, return_inverse=True)
    rows, starts, ends = _lists(among.keys, np.maximum(among.low[firsts], BARRED + 1), highs)
    sizes, asking = ends - starts, np.bincount(intervals := np.broadcast_to(intervals, count))
    costs = [
        _SETTING_UP + sizes * (_BUILDING + asking),
        _MEASURING * sizes * asking,
        segment.count * asking * (1 + _READING / count),
    ]
    ways = np.where(sizes > 0, 0, 1) if segment.calls_python else np.argmin(costs, axis=0)
    groups, blocks = [], []
    for at in np.flatnonzero(ways == 0):
        group, kept = np.flatnonzero(intervals == at), np.sort(rows[starts[at] : ends[at]])
        hits = segment.part(kept, threads).search(
            queries.take(group), spec.take(group)._replace(among=NO_FILTER), threads
        )
        groups.append(group)
        blocks.append(hits._replace(rows=kept[hits.rows]))
    for way in 1, 2:
        if len(group := np.flatnonzero(ways[intervals] == way)):
            group = group[np.argsort(intervals[group], kind="stable")]  # so that their rows are in the cache
            way_in = Filter(rows, starts[intervals], ends[intervals], listed=True) if way == 1 else among.as_keys()
            groups.append(group)
            if sizes[intervals[group]].any():
                blocks.append(segment.search(queries.take(group), spec._replace(among=way_in).take(group), threads))
            else:
                blocks.append(Hits.none(len(group)))
    return blocks[0] if len(highs) == 1 else concatenate(blocks).take(np.argsort(np.concatenate(groups)))
