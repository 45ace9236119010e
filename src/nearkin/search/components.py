"""Whether heads would speed a scan up, and of how many principal components. Costs are in columns scanned."""

import numpy as np

from nearkin.compiled.blas import one_blas_thread
from nearkin.compiled.jit import Array
from nearkin.search.cascade import plain_rows
from nearkin.search.heads import TAIL, Axes
from nearkin.search.normaliser import sample
from nearkin.search.norms import L2
from nearkin.search.partition import LEAF
from nearkin.search.rows import DenseRows
from nearkin.search.scan import Scan
from nearkin.search.shortlist import OVERFLOWED, QuerySpec

_LEAST_ROWS, _LEAST_COLUMNS, _MOST_COLUMNS = 16_384, 96, 4096
_FITTED, _TRIED, _PROBES, _PROBE_K = 8192, 1024, 32, 16  # rows, rows, queries, neighbours
_STEP = 16  # between the widths that are tried
_ALONE = 8  # a lone query waits for memory as long as this many of a batch take
_BUILDING = 1500  # queries in whose time the heads pay for themselves
_FITTING = 10  # times as much must have been scanned as finding the axes costs, since they may prove useless
_SEEDING, _FINISHING = 40, 20  # columns for each row, and whole rows for each survivor of a sample
_WORTHWHILE = 0.85


def queries_to_pay(count: int, width: int) -> float:
    """After how many queries heads should be tried."""
    if count < _LEAST_ROWS or not _LEAST_COLUMNS <= width <= _MOST_COLUMNS:
        return np.inf
    return max(_BUILDING, _FITTING * (100 * width + 3 * _FITTED) * width / count)


def batch_cost(queries: int) -> int:
    return max(queries, _ALONE)


def _points(scan: Scan, count: int, size: int) -> Array:
    """About `size` of the rounded rows, from all over."""
    firsts = sample(count // LEAF, size // LEAF) * LEAF
    return np.concatenate([plain_rows(scan.panels, slice(first, first + LEAF)).points(0) for first in firsts])


def _spreads_evenly(points: Array) -> bool:
    """By the participation ratio: the mean squared cosine between rows is 1 / (the directions that they use)."""
    units = points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-30)
    cosines = (units @ units.T)[np.triu_indices(len(units), 1)]
    return bool(np.square(cosines).mean() * points.shape[1] < 1.5)


def choose_axes(scan: Scan, rows: DenseRows) -> Axes | None:
    """By the share of a sample that would survive at each width, for some stored rows as queries."""
    count = rows.shape[0]
    with one_blas_thread():
        if _spreads_evenly(_points(scan, count, 2 * LEAF)):
            return None
        probes = DenseRows(rows.take(sample(count, _PROBES)).dense())
        (trial := scan.plan(probes, QuerySpec(_PROBE_K), scan.room, slice(0, count))).run()
        if (trial.shortlist.state["count"] == OVERFLOWED).mean() > 0.25:
            return None
        _, rounded, placing = scan.prepare(probes, QuerySpec(_PROBE_K), 0)
        reach = trial.shortlist.state["reach"].astype(float) + 4 * np.median(scan.panels.error[:count])
        placing.run()
        points = _points(scan, count, _FITTED)
        lengths = np.linalg.norm(points, axis=1, keepdims=True)
        units = points / np.maximum(lengths, np.median(lengths) + 1e-30)  # so that no outlier takes an axis
        directions = np.linalg.eigh(units.T @ units)[1][:, ::-1]
        tried = points[:: max(len(points) // _TRIED, 1)] @ directions
        widths = np.arange(_STEP, int(_WORTHWHILE * len(directions)), _STEP)
        shares = _survivors(rounded.points(0) @ directions, tried, reach, widths, isinstance(scan.panels.norm, L2))
        costs = widths + _SEEDING + shares * _FINISHING * len(directions)
        if costs.min() > _WORTHWHILE * len(directions):
            return None
        return Axes.of(np.ascontiguousarray(directions[:, : widths[costs.argmin()] - TAIL].T))


def _survivors(queries: Array, rows: Array, reach: Array, widths: Array, by_distance: bool) -> Array:
    """The share of the pairs that heads of each width leave within reach."""
    squares = [np.square(side[:, ::-1], dtype=float).cumsum(axis=1)[:, ::-1] for side in (queries, rows)]
    dots, done, shares = np.zeros((len(queries), len(rows))), 0, []
    for end in widths - TAIL:
        dots, done = dots + queries[:, done:end] @ rows[:, done:end].T, end
        most = dots + np.sqrt(squares[0][:, end, None] * squares[1][:, end])
        least = np.sqrt((squares[0][:, :1] + squares[1][:, 0] - 2 * most).clip(0)) if by_distance else -most
        shares.append(1 - (least > reach[:, None]).mean())
    return np.array(shares)
