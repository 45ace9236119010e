"""A few numbers in place of many, such as a text's TF-IDF vector or an embedding.

*Topics* are the leading singular vectors (latent semantic analysis, Deerwester et al., 1990), found by the randomised
method of Halko et al. (2011). *Scores* are a ridge regression on what the other columns leave unexplained. A training
row's score comes from the other folds, as in stacking (Wolpert, 1992), or it would look far better than a new row's.
"""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset, moments
from nearkin.learn.splines import fit_basis
from nearkin.learn.terms import TermMatrix
from nearkin.learn.trends.additive import MOST_CLASSES, PENALTIES, fit_additive

type Matrix = TermMatrix | Array

FOLDS = 5
_PENALTY, _STEPS = 1.0, 12
_SPARE_DIRECTIONS, _POWER_STEPS = 8, 2
_LEAST_Z = 3.3  # out-of-fold products vary twice as much as independent ones, so this is about 2.3 standard errors
_LEAST_EXPLAINED = 0.002
_MOST_SCORES = 32


class Scores(NamedTuple):
    coef: Array  # (columns, outputs), for new rows
    out_of_fold: Array
    helps: bool  # whether those say more than chance would


def unexplained(dataset: Dataset, features: Array) -> Array:
    """The residuals of an additive model of these features. Many classes share a few outputs, by a random code."""
    targets: Array
    if not dataset.n_classes:
        code, targets = np.full((1, 1), 1 / moments(dataset.y)[1]), dataset.y[:, None] / moments(dataset.y)[1]
    else:
        code = np.eye(dataset.n_classes, min(1 if dataset.n_classes == 2 else dataset.n_classes, _MOST_SCORES))
        code = code if dataset.n_classes <= _MOST_SCORES else np.random.default_rng(0).choice([-1.0, 1.0], code.shape)
        code = code[np.argsort(dataset.class_order())]
        targets = code[dataset.y]
    if dataset.n_classes > MOST_CLASSES:
        return targets
    others = dataset._replace(X=dataset.X[:, features], n_levels=tuple(dataset.n_levels[at] for at in features))
    if not len(features) or np.isnan(others.X).all():
        return targets
    basis = fit_basis(others, np.arange(len(features)))
    (additive,) = fit_additive(others, basis, np.ones(len(basis.lows)), PENALTIES[:1], 1)
    residuals: Array = targets - additive.predict(others.X) @ code
    return residuals


def topics(matrix: Matrix, count: int) -> Array:
    """Up to `count` directions, as (columns, topics)."""
    size = min(count + _SPARE_DIRECTIONS, *matrix.shape)
    images = np.random.default_rng(0).standard_normal((matrix.shape[0], size), np.float32)
    for _ in range(_POWER_STEPS + 1):
        directions = np.linalg.qr(matrix.T @ images)[0]
        images = matrix @ directions
    variances, turn = np.linalg.eigh((images.T @ images).astype(float))
    leading: Array = directions @ turn[:, ::-1][:, : min(count, np.count_nonzero(variances > 1e-6 * variances[-1]))]
    return leading


def ridge_scores(matrix: Matrix, residuals: Array, counts: Array, folds: Array) -> Scores:
    """For rows of about length 1, each the mean of `counts` rows. The folds' regressions run side by side.

    They are solved by conjugate gradients, and stopped at the step that does best out of fold.
    """
    count, outputs = residuals.shape
    weight = np.repeat((folds[:, None] != np.arange(FOLDS)) * counts[:, None], outputs, axis=1).astype(np.float32)
    rest = direction = matrix.T @ (weight * np.tile(residuals.astype(np.float32), FOLDS))
    coef, fitted, squares = np.zeros_like(rest), np.zeros_like(weight), np.einsum("ij,ij->j", rest, rest)
    best, most = Scores(coef[:, :outputs], np.zeros_like(residuals), False), -np.inf
    for _ in range(_STEPS):
        images = matrix @ direction
        curved = matrix.T @ (weight * images) + np.float32(_PENALTY) * direction
        step = squares / np.einsum("ij,ij->j", direction, curved).clip(1e-30)
        coef, fitted, rest = coef + step * direction, fitted + step * images, rest - step * curved
        before, squares = squares, np.einsum("ij,ij->j", rest, rest)
        direction = rest + squares / before.clip(1e-30) * direction
        scores = fitted.reshape(count, FOLDS, outputs)[np.arange(count), folds]
        centred = scores - counts @ scores / counts.sum()
        products = (centred * residuals).sum(axis=1) * counts
        correlation = products.sum() / np.sqrt((counts @ centred**2).sum() * (counts @ residuals**2).sum() + 1e-30)
        if correlation > most + 1e-3:
            helps = products.sum() > _LEAST_Z * np.linalg.norm(products) and correlation**2 > _LEAST_EXPLAINED
            best, most = Scores(coef.reshape(-1, FOLDS, outputs).mean(axis=1), scores, bool(helps)), correlation
    return best
