"""From a metric's name to its defining function, and to the reduction to a norm that lets a sieve stand in for it."""

import inspect
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from nearkin.compiled.jit import Array, kernel
from nearkin.compiled.vectors import store_some
from nearkin.errors import InputError
from nearkin.search import distances
from nearkin.search.distances import F64_LANES
from nearkin.search.norms import L1, L2, LInfinity, Norm
from nearkin.search.rows import BitRows, DenseRows, Rows, SparseRows, frozen

_EPSILON = 2.0**-52
_LARGEST_FACTOR = 1e150
_WRAPPING = 2.0**-22  # a gap across the edge of a box is rounded four times in float32
_MOST_DISTORTION = 8  # in the logarithm of a ball's volume, beyond which a stand-in norm's holds far too many rows


@dataclass(frozen=True)
class NormReduction:
    """A map of the rows into a space in which the metric grows with a norm.

    Up to a factor of `distortion`, the norm's distance is the metric's D, or sqrt(`squared` * D) if that is set.
    `relative_error` bounds the relative rounding error of the map and of the defining function.
    """

    norm: Norm
    embed: Callable[[Array], Array] | None = None
    squared: float = 0.0
    distortion: float = 1.0
    relative_error: float = 0.0
    box: Array | None = None  # each column's period, or infinity
    two_sided: bool = True  # otherwise the norm's distance grows with D, but may be any amount smaller


@dataclass(frozen=True)
class Metric:
    formula: Any
    reduction: NormReduction | None = None
    skips_zeros: bool = False  # columns in which both rows are zero do not matter
    check: Callable[[Rows], None] | None = None
    box: Array | None = None  # rows are wrapped into it
    function: Callable[[Array, Array], float] | None = None  # the user's own
    parameters: dict[str, Array] = field(default_factory=dict)  # those that can be estimated


def _relative_error(width: int) -> float:
    return 4 * (width + 16) * _EPSILON


def _euclidean(rows: Rows, w: Any = None) -> Metric:
    return Metric(distances.Euclidean(), NormReduction(L2()), skips_zeros=True) if w is None else _minkowski(rows, 2, w)


def _sqeuclidean(rows: Rows, w: Any = None) -> Metric:
    if w is None:
        return Metric(distances.Euclidean(squared=True), NormReduction(L2(), squared=1.0), skips_zeros=True)
    stretch = np.sqrt(_weights(w, rows))
    reduction = NormReduction(L2(), partial(_stretch, stretch), squared=1.0, relative_error=_EPSILON)
    return Metric(distances.Euclidean(True, stretch), reduction)


def _manhattan(rows: Rows, w: Any = None) -> Metric:
    return Metric(distances.Manhattan(), NormReduction(L1()), skips_zeros=True) if w is None else _minkowski(rows, 1, w)


def _parameter(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    array = np.array(value, np.float64, order="C")
    if array.shape != shape or not np.isfinite(array).all():
        raise InputError(f"{name} must hold finite numbers in the shape {shape}, but its shape is {array.shape}.")
    return array


def _weights(w: Any, rows: Rows) -> Array:
    weights = _parameter("w", w, (rows.shape[1],))
    if (weights < 0).any():
        raise InputError("w cannot contain negative weights.")
    return weights


def _relative_weights(w: Any, rows: Rows) -> Array | None:
    """For a metric that a common factor in the weights does not change. Scaled, exactly, to at most 1."""
    if w is None:
        return None
    if not (weights := _weights(w, rows)).any():
        raise InputError("w must contain a weight above 0.")
    return np.ldexp(weights, -math.frexp(weights.max())[1])


def _total(weights: Array | None, rows: Rows) -> float:
    return float(rows.shape[1]) if weights is None else math.fsum(weights)


def _stretch(factors: Array, values: Array) -> Array:
    with np.errstate(over="ignore"):  # the normaliser clips infinity
        stretched: Array = values * factors
    return stretched


def _minkowski(rows: Rows, p: float = 2, w: Any = None) -> Metric:
    if not p > 0:
        raise InputError(f"p must be greater than 0, not {p}.")
    if w is None and p in (1, 2):
        return _manhattan(rows) if p == 1 else _euclidean(rows)
    width, stretch = rows.shape[1], None
    if w is not None:
        with np.errstate(over="ignore"):
            stretch = np.sign(_weights(w, rows)) if p == math.inf else _weights(w, rows) ** (1 / p)
        if np.isinf(stretch).any():
            raise InputError(f"w is too large for p = {p:g}. Divide all weights by the largest.")
    norms: list[Norm] = [L1(), L2(), LInfinity()]
    norm = min(norms, key=lambda norm: abs(1 / norm.p - 1 / p))
    log_distortion = abs(1 / norm.p - 1 / p) * math.log(width)
    reduction = None
    if log_distortion * width < _MOST_DISTORTION:
        embed, relative_error = (None, 0.0) if stretch is None else (partial(_stretch, stretch), _EPSILON)
        reduction = NormReduction(norm, embed, distortion=math.exp(log_distortion), relative_error=relative_error)
    return Metric(distances.Minkowski(float(p), stretch), reduction, skips_zeros=w is None)


def _chebyshev(rows: Rows, w: Any = None) -> Metric:
    return _minkowski(rows, math.inf, w)


def _covariance(rows: Rows, name: str, diagonal: bool) -> Array:
    if isinstance(rows, SparseRows) or rows.shape[0] < 2:
        raise InputError(f"Pass {name}: it can be estimated only from two or more dense rows.")
    mean, count = (values := rows.dense()).mean(axis=0, dtype=np.float64), rows.shape[0]
    parts = (values[start : start + 4096] - mean for start in range(0, count, 4096))
    total: Array = sum(
        (np.einsum("ij,ij->j", part, part) if diagonal else part.T @ part for part in parts), np.zeros(1)
    )
    return total / (count - 1)


def _seuclidean(rows: Rows, V: Any = None) -> Metric:
    variances = _parameter("V", _covariance(rows, "V", diagonal=True) if V is None else V, (rows.shape[1],))
    if (variances <= 0).any():
        column = np.argmax(variances <= 0)
        raise InputError(f"The variance of column {column} is not positive. Drop the column, or pass V.")
    return replace(_minkowski(rows, 2, 1 / variances), parameters={"V": variances})


def _project(axes: Array, values: Array) -> Array:
    """A coordinate that overflows is put far out, where the normaliser trusts no bound."""
    projected: Array = np.einsum("ij,kj->ik", values, axes)
    return np.nan_to_num(projected, copy=False, nan=sys.float_info.max)


def _mahalanobis(rows: Rows, VI: Any = None, V: Any = None) -> Metric:
    width = rows.shape[1]
    if VI is None:
        covariance = _parameter("V", _covariance(rows, "VI", diagonal=False) if V is None else V, (width, width))
        try:
            VI = np.linalg.inv(covariance)
        except np.linalg.LinAlgError:
            raise InputError("The covariance is singular. Drop redundant columns, or pass VI.") from None
    form = _parameter("VI", VI, (width, width))
    # Factored with a unit diagonal, so that columns in very different units lose nothing.
    units = np.sqrt(np.abs(form.diagonal())) + (form.diagonal() == 0)
    strengths, directions = np.linalg.eigh((form + form.T) / 2 / units / units[:, None])
    if strengths[-1] <= 0:
        raise InputError("VI must be the inverse of a covariance matrix, but it makes no distance positive.")
    axes = np.ascontiguousarray(np.sqrt(np.abs(strengths))[:, None] * directions.T * units)
    signs = np.sign(strengths) * (np.abs(strengths) > 1e-14 * strengths[-1])
    regular = strengths[0] > 1e-12 * strengths[-1]
    relative_error = _relative_error(width) * math.sqrt(width * strengths[-1] / strengths[0]) if regular else math.inf
    reduction = (
        NormReduction(L2(), partial(_project, axes), relative_error=relative_error) if relative_error < 1e-3 else None
    )
    return Metric(distances.Mahalanobis(axes, signs), reduction, parameters={"VI": form})


@kernel
def _fill_directions(formula: distances.Cosine, values: Array, directions: Array) -> None:
    width = values.shape[1]
    for row in range(len(values)):
        row_norm = formula.row_norm(values[row])
        shrink = 1 / math.sqrt(row_norm.squares) if row_norm.squares else 0.0
        for at in range(0, width, F64_LANES):
            store_some(directions, row * (width + 1) + at, width - at, row_norm.centred(values[row], at) * shrink)
        directions[row, width] = row_norm.squares == 0.0


def _directions(formula: distances.Cosine, values: Array) -> Array:
    """Unit vectors. Rows with no direction point along an extra column, at right angles to all others."""
    directions = np.empty((len(values), values.shape[1] + 1))
    _fill_directions(formula, frozen(values), directions)
    return directions


def _cosine(centre: bool, rows: Rows, w: Any = None) -> Metric:
    weights = _relative_weights(w, rows)
    stretch = None if weights is None else np.sqrt(weights * (len(weights) / math.fsum(weights)))
    formula = distances.Cosine(centre, stretch)
    reduction = NormReduction(
        L2(), partial(_directions, formula), squared=2.0, relative_error=_relative_error(rows.shape[1])
    )
    return Metric(formula, reduction, skips_zeros=not centre and w is None)


def _check_products(rows: Rows) -> None:
    if (
        rows.values.dtype == np.float64
        and max(rows.values.max(initial=0), -rows.values.min(initial=0)) > _LARGEST_FACTOR
    ):
        raise InputError(
            f"The inner product takes values up to {_LARGEST_FACTOR:g}, so that none overflows. Rescale them."
        )


def _inner_product(rows: Rows) -> Metric:
    """It is no norm, and has sieves of its own. They only round rows as those for L2 do."""
    return Metric(distances.InnerProduct(), NormReduction(L2()), skips_zeros=True, check=_check_products)


def _periodic(metric: Any, rows: Rows, parameters: dict[str, Any], given: Any) -> Metric:
    powers = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": math.inf}
    p, width = parameters.get("p", 2) if metric == "minkowski" else powers.get(metric, 0), rows.shape[1]
    if not p > 0 or set(parameters) - {"p"} or isinstance(rows, SparseRows):
        raise InputError("A box takes dense rows, under euclidean, manhattan, chebyshev or minkowski, with no weights.")
    box = np.asarray(given)
    if box.dtype.kind not in "iuf" or box.shape not in ((), (width,)) or not (box > 0).all():
        raise InputError(f"box must be a length above 0, or one for each of the {width} columns; infinity for none.")
    box, open_space = np.full(width, box, np.float64), _minkowski(rows, p).reduction
    formula = distances.Euclidean(box=box) if p == 2 else distances.Minkowski(float(p), None, box)
    return Metric(formula, open_space and replace(open_space, box=box, relative_error=_WRAPPING), box=box)


def wrapped(rows: Rows, box: Array) -> DenseRows:
    values, periodic = rows.dense(), box < np.inf
    if values.min(initial=0) >= 0 and (values.max(initial=0) < box.min() or (values < box).all()):
        return DenseRows(values)
    values = values.astype(np.float64)
    values[:, periodic] = values[:, periodic] % box[periodic] % box[periodic]  # a tiny negative rounds to the period
    return DenseRows(frozen(values))


def _on_sphere(angles: Array) -> Array:
    north, east = angles.T.astype(np.float64)
    ring = np.abs(np.cos(north))
    return np.stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)], axis=1)


def _check_radians(rows: Rows) -> None:
    for name, angles, limit in zip(("latitude", "longitude"), rows.dense().T, (math.pi / 2, 2 * math.pi), strict=True):
        if (largest := np.abs(angles).max(initial=0)) > limit * (1 + 1e-7):  # float32 rounds a pole outwards
            raise InputError(
                f"Haversine takes (latitude, longitude) in radians, but a {name} is {largest:g} in size. "
                "Convert degrees with numpy.radians, and check the order of the columns."
            )


def _haversine(rows: Rows) -> Metric:
    if rows.shape[1] != 2:
        raise InputError(f"Haversine takes 2 columns (latitude, longitude), not {rows.shape[1]}.")
    # The chord grows with the angle and never exceeds it, which is all that a sieve needs.
    return Metric(
        distances.Haversine(),
        NormReduction(L2(), _on_sphere, relative_error=2.0**-44, two_sided=False),
        check=_check_radians,
    )


def _hamming(rows: Rows, w: Any = None) -> Metric:
    weights = _relative_weights(w, rows)
    return Metric(distances.Hamming(_total(weights, rows), weights), skips_zeros=w is None)


def _canberra(rows: Rows, w: Any = None) -> Metric:
    return Metric(distances.Canberra(None if w is None else _weights(w, rows)), skips_zeros=w is None)


def _braycurtis(rows: Rows, w: Any = None) -> Metric:
    return Metric(distances.BrayCurtis(_relative_weights(w, rows)), skips_zeros=w is None)


def _nan_euclidean(rows: Rows, missing_values: Any = math.nan) -> Metric:
    """A marker that is no number, such as None or pandas' NA, has become NaN in the rows."""
    marker = rows.take(slice(0)).dense().dtype.type(missing_values) if isinstance(missing_values, Real) else math.nan
    return Metric(distances.NanEuclidean(float(marker)))


def _boolean(above: tuple[int, ...], below: tuple[int, ...]) -> Callable[..., Metric]:
    def make(rows: Rows, w: Any = None) -> Metric:
        weights = _relative_weights(w, rows)
        return Metric(distances.Boolean(_total(weights, rows), weights, above, below), skips_zeros=w is None)

    return make


BOOLEAN = {
    # Weights of the columns that are true in: both rows, one, neither, both x neither, only a x only b.
    "jaccard": _boolean((0, 1, 0, 0, 0), (1, 1, 0, 0, 0)),
    "dice": _boolean((0, 1, 0, 0, 0), (2, 1, 0, 0, 0)),
    "rogerstanimoto": _boolean((0, 2, 0, 0, 0), (1, 2, 1, 0, 0)),
    "sokalmichener": _boolean((0, 2, 0, 0, 0), (1, 2, 1, 0, 0)),
    "russellrao": _boolean((0, 1, 1, 0, 0), (1, 1, 1, 0, 0)),
    "sokalsneath": _boolean((0, 2, 0, 0, 0), (1, 2, 0, 0, 0)),
    "yule": _boolean((0, 0, 0, 0, 2), (0, 0, 0, 1, 1)),
}
METRICS: dict[str, Callable[..., Metric]] = {
    "euclidean": _euclidean,
    "l2": _euclidean,
    "sqeuclidean": _sqeuclidean,
    "manhattan": _manhattan,
    "cityblock": _manhattan,
    "l1": _manhattan,
    "chebyshev": _chebyshev,
    "minkowski": _minkowski,
    "seuclidean": _seuclidean,
    "mahalanobis": _mahalanobis,
    "cosine": partial(_cosine, False),
    "correlation": partial(_cosine, True),
    "inner_product": _inner_product,
    "haversine": _haversine,
    "hamming": _hamming,
    "canberra": _canberra,
    "braycurtis": _braycurtis,
    "nan_euclidean": _nan_euclidean,
    "tanimoto": BOOLEAN["jaccard"],
    **BOOLEAN,
}


def allows_nan(metric: Any) -> bool:
    return callable(metric) or metric == "nan_euclidean"


def make_metric(metric: Any, rows: Rows, parameters: dict[str, Any]) -> Metric:
    """The metric of this name, or the user's function, for rows like these."""
    if callable(metric):
        return Metric(distances.PrecomputedLookup(), function=partial(metric, **parameters))
    if not isinstance(metric, str) or metric not in METRICS:
        close = get_close_matches(str(metric).lower(), METRICS, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(sorted(METRICS))}."
        raise InputError(f"Unknown metric {metric!r}. {hint}")
    box, parameters = parameters.get("box"), {name: value for name, value in parameters.items() if name != "box"}
    if parameters and (unknown := set(parameters) - set(list(inspect.signature(METRICS[metric]).parameters)[1:])):
        raise InputError(f"The {metric} metric has no parameter {min(unknown)!r}.")
    if box is not None:
        return _periodic(metric, rows, parameters, box)
    made = METRICS[metric](rows, **parameters)
    packs = isinstance(made.formula, distances.Hamming | distances.Boolean) and made.formula.weights is None
    return Metric(distances.Packed(made.formula)) if packs and isinstance(rows, BitRows) else made
