"""A multivariate normal model of standardised columns with gaps, fitted by expectation-maximisation."""

import math

import numpy as np

from nearkin.compiled.jit import Array, kernel

_ROUNDS = 5
_PRIOR_ROWS = 0.05  # for each column, of uncorrelated data, so that few rows or equal columns can be inverted


@kernel
def _condition(precision: Array, points: Array, gaps: Array, square: Array, pull: Array, spread: Array) -> None:
    """Given the rest, a row's gaps have their block of the precision as their own. Gauss-Jordan inverts it."""
    for row in range(len(points)):
        count = 0
        for column in range(points.shape[1]):
            if math.isnan(points[row, column]):
                gaps[count], points[row, column], count = column, 0.0, count + 1
        for i in range(count):
            total = 0.0
            for column in range(points.shape[1]):
                total += precision[gaps[i], column] * points[row, column]
            pull[i] = total
            for j in range(count):
                square[i, j] = precision[gaps[i], gaps[j]]
        for pivot in range(count):
            inverse, square[pivot, pivot] = 1 / square[pivot, pivot], 1.0
            for j in range(count):
                square[pivot, j] *= inverse
            for i in range(count):
                if i != pivot:
                    factor, square[i, pivot] = square[i, pivot], 0.0
                    for j in range(count):
                        square[i, j] -= factor * square[pivot, j]
        for i in range(count):
            for j in range(count):
                points[row, gaps[i]] -= square[i, j] * pull[j]
                spread[gaps[i], gaps[j]] += square[i, j]


def expected(points: Array, covariance: Array) -> tuple[Array, Array]:
    """The points with each gap at its conditional mean, and the sum of the gaps' conditional covariances."""
    width, filled = len(covariance), np.array(points, order="C")
    square, spread = np.zeros((2, width, width))
    _condition(np.linalg.inv(covariance), filled, np.empty(width, np.int64), square, np.empty(width), spread)
    return filled, spread


def fit_covariance(points: Array) -> Array:
    """Of points whose means are 0 and whose variances are at most 1."""
    filled, width = np.nan_to_num(points), points.shape[1]
    spread, prior = np.diag(np.nansum(np.square(points), axis=0) * np.isnan(points).mean(axis=0)), _PRIOR_ROWS * width
    for done in range(_ROUNDS + 1):
        covariance: Array = (filled.T @ filled + spread + prior * np.eye(width)) / (len(points) + prior)
        if done < _ROUNDS:
            filled, spread = expected(points, covariance)
    return covariance
