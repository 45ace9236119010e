"""Kernel density estimates, exact to rounding."""

import math
from collections.abc import Callable

import numpy as np
from scipy.integrate import quad

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.search import Hits, Index

_NEGLIGIBLE = 38  # the logarithm of a ratio that float64 cannot add

# Of the distance in bandwidths: kernels that end at 1, and the powers in those of the form exp(-u ** power / power).
_BOUNDED: dict[str, Callable[[Array], Array]] = {
    "tophat": np.ones_like,
    "epanechnikov": lambda u: 1 - u * u,
    "linear": lambda u: 1 - u,
    "cosine": lambda u: np.cos(np.pi / 2 * u),
}
_POWERS = {"gaussian": 2, "exponential": 1}


def _log_volume(kernel: str, width: int) -> float:
    """Of a kernel of bandwidth 1: the unit ball's, times the kernel's mean over shells."""
    ball = width / 2 * math.log(math.pi) - math.lgamma(width / 2 + 1)
    if power := _POWERS.get(kernel):
        return ball + width / power * math.log(power) + math.lgamma(width / power + 1)
    return ball + math.log(quad(lambda u: width * u ** (width - 1) * _BOUNDED[kernel](u), 0, 1, epsabs=0)[0])


def log_density(index: Index, Q: Array, kernel: str, bandwidth: float, weights: Array | None) -> Array:
    """The logarithm of the weighted sum of the rows' kernels. Rows too far to change the sum are not visited."""
    if kernel not in (*_BOUNDED, *_POWERS):
        raise InputError(f"kernel must be one of {', '.join([*_POWERS, *_BOUNDED])}, not {kernel!r}.")
    weights = np.ones(len(index)) if weights is None else weights
    among, sums, shifts, radii = None if weights.all() else weights > 0, np.zeros(len(Q)), np.zeros(len(Q)), bandwidth
    if power := _POWERS.get(kernel):  # terms are taken relative to the nearest row's, so that none underflows
        distances, nearest = index.query(Q, 1, among=among)
        shifts = (distances[:, 0] / bandwidth) ** power / power
        spare = _NEGLIGIBLE + np.log(weights.sum() / weights[nearest[:, 0]])
        radii = np.maximum(bandwidth * (power * (shifts + spare)) ** (1 / power), distances[:, 0])

    def add_up(span: slice, hits: Hits) -> None:
        u, queries = hits.distances / bandwidth, hits.row_indices()
        terms = np.exp(shifts[span][queries] - u**power / power) if power else _BOUNDED[kernel](u) * (u < 1)
        sums[span] = np.bincount(queries, terms * weights[hits.rows], span.stop - span.start)

    index.map_within(Q, radii, add_up, among)
    with np.errstate(divide="ignore"):
        logs: Array = np.log(sums) - shifts - _log_volume(kernel, Q.shape[1]) - Q.shape[1] * math.log(bandwidth)
    return logs
