"""What the estimators' parameters may be, and what scikit-learn's names for metrics mean here.

Combinations that scikit-learn refuses are refused in words that its users' code already matches.
"""

import math
import warnings
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.metrics import DistanceMetric

from nearkin.compiled.cores import usable_cores
from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.search.metrics import METRICS
from nearkin.vote.weights import WEIGHT_KERNELS

_KD_TREE = {"euclidean", "l2", "minkowski", "p", "manhattan", "cityblock", "l1", "chebyshev", "infinity"}
_EVERY = {*METRICS, "precomputed", "p", "infinity", "pyfunc"}
_VALID = {
    "auto": _EVERY,
    "brute": _EVERY - {"p", "infinity", "pyfunc"},
    "ball_tree": _EVERY - {"cosine", "correlation", "nan_euclidean", "precomputed", "sqeuclidean", "yule"},
    "kd_tree": _KD_TREE,
}
_SPARSE = {"euclidean", "l2", "manhattan", "cityblock", "l1", "cosine", "precomputed"}
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


class ParameterError(InputError, TypeError):
    """Both a ValueError and a TypeError, as scikit-learn's own is."""


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def _one_of(*choices: str) -> tuple[Callable[[Any], bool], str]:
    return lambda value: isinstance(value, str) and value in choices, f"one of {', '.join(map(repr, choices))}"


def is_weighting(value: Any) -> bool:
    return value is None or callable(value) or (isinstance(value, str) and value in WEIGHT_KERNELS)


_FLAG = lambda value: isinstance(value, bool | np.bool_), "True or False"
CONSTRAINTS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "n_neighbors": (lambda value: value is None or is_count(value), "an int of 1 or more"),
    "radius": (lambda value: value is None or (isinstance(value, Real) and float(value) >= 0), "a number of 0 or more"),
    "algorithm": _one_of(*_VALID),
    "leaf_size": (is_count, "an int of 1 or more"),
    "p": (lambda value: value is None or (isinstance(value, Real) and float(value) > 0), "a number above 0"),
    "metric": (
        lambda value: (
            value in _EVERY if isinstance(value, str) else callable(value) or isinstance(value, DistanceMetric)
        ),
        f"a function, or one of {', '.join(sorted(_EVERY))}",
    ),
    "metric_params": (lambda value: value is None or isinstance(value, dict), "a dict"),
    "n_jobs": (lambda value: value is None or (isinstance(value, Integral) and value != 0), "an int other than 0"),
    "weights": (is_weighting, f"a function, or one of {', '.join(WEIGHT_KERNELS)}"),
    "temperature": (lambda value: isinstance(value, Real) and float(value) > 0, "a number above 0"),
    "class_weight": (
        lambda value: value is None or isinstance(value, dict | list) or value == "balanced",
        "a dict or 'balanced'",
    ),
    "outlier_label": (
        lambda value: value is None or isinstance(value, Integral | str) or np.ndim(value) > 0,
        "a label",
    ),
    "mode": _one_of("connectivity", "distance"),
    "contamination": (
        lambda value: 0 < float(value) <= 0.5 if isinstance(value, Real) else value == "auto",
        "'auto' or in (0, 0.5]",
    ),
    **dict.fromkeys(["novelty", "copy", "add_indicator", "keep_empty_features"], _FLAG),
}


def check_parameters(estimator: Any, rules: dict[str, tuple[Callable[[Any], bool], str]] = CONSTRAINTS) -> None:
    for name, value in vars(estimator).items():
        if name in rules and not rules[name][0](value):
            owner = type(estimator).__name__
            raise ParameterError(f"The {name!r} parameter of {owner} must be {rules[name][1]}. Got {value!r} instead.")


def thread_count(n_jobs: int | None) -> int | None:
    """None for all usable cores."""
    if n_jobs is None or n_jobs == -1:
        return None
    return int(n_jobs) if n_jobs > 0 else max(usable_cores() + 1 + int(n_jobs), 1)


def effective_metric(estimator: Any, sparse: bool) -> tuple[Any, dict[str, Any]]:
    """`effective_metric_` and `effective_metric_params_`."""
    metric, algorithm, parameters = estimator.metric, estimator.algorithm, dict(estimator.metric_params or {})
    if callable(metric) and algorithm == "kd_tree":
        raise InputError("kd_tree does not support callable metrics. Use algorithm='auto'.")
    if isinstance(metric, str) and metric not in _VALID[algorithm]:
        raise InputError(f"Metric {metric!r} not valid with algorithm={algorithm!r}. Use algorithm='auto'.")
    if "p" in parameters and estimator.p is not None:
        warnings.warn(
            "Parameter p is found in metric_params, so the estimator's own p is ignored.", SyntaxWarning, stacklevel=4
        )
    if metric == "minkowski":
        p, w = parameters.pop("p", estimator.p), parameters.pop("w", None)
        if p is None:
            raise ParameterError("The Minkowski metric needs p.")
        if w is None and p in _NAMED_POWERS:
            metric = _NAMED_POWERS[p]
        else:
            parameters |= {"p": p, "w": w}
        if p < 1 and algorithm.endswith("tree"):
            raise InputError(
                f'algorithm="{algorithm}" does not support 0 < p < 1 for the Minkowski metric. '
                'To resolve this problem either set p >= 1 or algorithm="brute".'
            )
        if p < 1:
            warnings.warn(
                "Mind that for 0 < p < 1, Minkowski metrics are not distance metrics. "
                "Continuing the execution with `algorithm='brute'`.",
                stacklevel=4,
            )
        if w is not None and algorithm == "kd_tree":
            raise InputError(
                "algorithm='kd_tree' is not valid for metric='minkowski' with weights. Use algorithm='auto'."
            )
    if sparse and isinstance(metric, str) and metric not in _SPARSE:
        raise InputError(f"Metric {metric!r} not valid for sparse input. Make X dense, or use nearkin.Index.")
    return metric, parameters


def _by_object(metric: Any, a: Array, b: Array) -> float:
    return float(metric.pairwise(a[None], b[None])[0, 0])


def _on_sparse_rows(function: Callable[..., float], kind: Any, a: Array, b: Array, **parameters: Any) -> float:
    return function(kind(a[None]), kind(b[None]), **parameters)


def index_metric(metric: Any, parameters: dict[str, Any], sparse_kind: Any) -> tuple[Any, dict[str, Any]]:
    """The metric and parameters for `Index`. A function gets rows of the kind that the user's X has."""
    if isinstance(metric, DistanceMetric):
        name = type(metric).__name__.partition("Distance")[0].lower()
        plain = name in METRICS and name not in ("minkowski", "seuclidean", "mahalanobis")
        return name if plain else partial(_by_object, metric), {}
    if metric == "pyfunc":
        return parameters["func"], {name: value for name, value in parameters.items() if name != "func"}
    if callable(metric):
        return partial(_on_sparse_rows, metric, sparse_kind) if sparse_kind else metric, parameters
    name = {"p": "minkowski", "infinity": "chebyshev"}.get(metric, metric)
    ignored = () if name == "minkowski" else ("p", "w") if parameters.get("w") is None else ("p",)
    return name, {key: value for key, value in parameters.items() if key not in ignored}
