"""Turns scores into probabilities and the sizes of errors, by how held-out predictions fared."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.learn.conformal import HeldOutErrors
from nearkin.learn.dataset import Dataset, moments
from nearkin.learn.ensemble import RawPrediction
from nearkin.learn.fitting import Problem
from nearkin.learn.folds import HeldOut, cross_predict, predict_out_of_fold
from nearkin.learn.holdout import Fold, Holdout
from nearkin.learn.lbfgs import minimise
from nearkin.learn.selection import FoldModel
from nearkin.learn.trends.softmax import softmax
from nearkin.vote.neighbourhoods import NO_ROWS

_ROWS, _MOST_SCORES = 3000, 1_000_000  # held-out predictions are enough
_FOLDS = 5
_ROWS_OF_A_CLASS = 300  # held-out predictions that a rare class gets, if it has them
# Errors that last for a whole stretch of time have been seen only a few times, however many rows there are. They are
# widened by up to this share, with which the level holds on a random walk.
_STRETCHES, _FEW_STRETCHES = 3, 0.8
_MOST_TIMES = 200  # that count as independent
_GROWTHS = 0.2, 0.4, 0.6, 0.8, 0.9, 0.97
_KNOTS = np.array([-9, -0.1, 0, 0.02, 0.08, 0.2, 0.4, 0.6, 0.8, 1, 10])  # of a score
_LOGARITHM = np.log([1e-30, 0.01, 0.02, 0.04, 0.1, 0.22, 0.42, 0.62, 0.82, 1.02, 1e3])  # makes shares probabilities
_QUANTILES = np.array([0, 0.1, 0.35, 0.65, 0.9, 1])


class Calibration(NamedTuple):
    """Piecewise-linear curves, one for each input, whose sum is a class's logit or the logarithm of an error's size."""

    knots: Array
    curves: Array
    errors: HeldOutErrors
    loss: float = 0.0  # the mean size of those errors, by which the ways of holding out are compared
    horizon: float = 0.0  # the farthest that a held-out row lay in the future
    growth: float = 0.0  # the share of an error's variance at the horizon that comes from lying so far ahead

    def fits(self, dataset: Dataset) -> bool:
        inputs = 1 if dataset.n_classes else 3
        curves = self.knots.shape == self.curves.shape == (inputs, self.knots.shape[-1])
        return curves and self.errors.fits(dataset) and 0 <= self.growth < 1 and self.horizon >= 0

    def _sum(self, inputs: list[Array]) -> Array:
        total: Array = np.sum(
            [np.interp(*parts) for parts in zip(inputs, self.knots, self.curves, strict=True)], axis=0
        )
        return total

    def probabilities(self, scores: Array) -> Array:
        """In the order of the scores, so the class with the top score is the most probable."""
        return softmax(self._sum([scores]))

    def half_widths(self, raw: RawPrediction, ahead: Array, bound: float) -> Array:
        """Half the width of each conformal interval."""
        widening = _widening(ahead / (self.horizon or 1), self.growth)
        widths: Array = bound * np.exp(self._sum(_difficulty_features(raw))) * widening
        return widths


def _widening(ahead: Array, growth: float) -> Array:
    """As in a random walk seen through noise, the variance grows in step with the time ahead."""
    factors: Array = np.sqrt(1 - growth + growth * ahead)
    return factors


def _difficulty_features(raw: RawPrediction) -> list[Array]:
    return [raw.spread, raw.nearest, raw.scores[:, 0]]


def _ramps(values: Array, knots: Array) -> Array:
    ramps: Array = (values[..., None].clip(knots[:-1], knots[1:]) - knots[:-1]) / np.diff(knots).clip(1e-300)
    return ramps


def fit_probabilities(scores: Array, truth: Dataset) -> Calibration:
    """With no errors yet."""
    ramps, count = _ramps(scores, _KNOTS), len(truth.y)
    # Half a miss is spread over the rows, so that a perfect record does not claim certainty.
    outcomes = (truth.target_matrix() * count + 0.5 / truth.n_classes) / (count + 0.5)

    def heights(logs: Array) -> Array:
        result: Array = np.diff(_LOGARITHM) * np.exp(logs[0] + logs[1:])
        return result

    def loss(logs: Array) -> tuple[float, Array]:
        logits = ramps @ heights(logs)
        logits -= logits.max(axis=1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
        grad = np.tensordot(np.exp(logits) - outcomes, ramps) * heights(logs)
        return -(logits * outcomes).sum() + logs @ logs / 2, np.append(grad.sum(), grad) + logs

    curve = np.append(0, heights(minimise(loss, len(_KNOTS), 60)).cumsum())
    return Calibration(_KNOTS[None], curve[None], HeldOutErrors(np.empty(0)))


def _scale_coef(ramps: Array, errors: Array, tied: float) -> Array:
    """The height of each ramp in the logarithm of an error's size. So many rows are `tied`, and count as one."""

    def loss(coef: Array) -> tuple[float, Array]:  # that of a Laplace distribution, held towards one width for all
        logs = centred @ coef
        ratios = (errors + 0.02) * np.exp(-logs)
        rises = ratios @ centred / ratios.mean()
        return len(logs) * np.log(ratios.mean()) + 5 * tied * coef @ coef, 10 * tied * coef - rises

    centred = ramps - ramps.mean(axis=0)
    return minimise(loss, ramps.shape[1], 60)


def _persistence(held_out: HeldOut, truth: Dataset, unit: float) -> float:
    """The share of the squared error that lies in the mean errors of a few stretches of each forward fold."""
    errors, ahead = (held_out.raw.scores[:, 0] - truth.y) / unit, held_out.ahead
    stretches = held_out.folds * _STRETCHES + (ahead / ahead.max() * _STRETCHES).astype(int).clip(max=_STRETCHES - 1)
    shared = np.bincount(stretches, errors) ** 2 / np.bincount(stretches).clip(1)
    return float(shared.sum() / (errors @ errors or 1))


def _for_values(held_out: HeldOut, truth: Dataset, holdout: Holdout) -> tuple[Calibration, Array]:
    """Also each error over its expected size."""
    raw, horizon = held_out.raw, float(held_out.ahead.max())
    errors, shuffled, tied = np.abs(raw.scores[:, 0] - truth.y), holdout.split == "shuffled", 1.0
    if not shuffled:  # each fold has other rows to be near to, so their distances do not compare
        raw = raw._replace(nearest=np.zeros(len(errors)))
        tied = len(errors) / min(len(np.unique(holdout.keys[held_out.rows])), _MOST_TIMES if horizon else np.inf)
    unit = max(moments(errors)[0], 1e-12 * moments(truth.y)[1])
    widenings = {
        growth: _widening(held_out.ahead / (horizon or 1), growth) for growth in (_GROWTHS if horizon else [0])
    }
    growth = min(
        widenings, key=lambda at: np.log(np.mean(errors / unit / widenings[at]) + 1e-9) + np.log(widenings[at]).mean()
    )
    errors = errors / widenings[growth]
    relative, inputs = errors / unit, _difficulty_features(raw)
    knots = np.array([np.quantile(feature, _QUANTILES) for feature in inputs])
    ramps = np.hstack([_ramps(feature, points) for feature, points in zip(inputs, knots, strict=True)])
    centre, coef = ramps.mean(axis=0), _scale_coef(ramps, relative, tied)
    logs, folds = ramps @ coef, np.arange(len(errors)) % _FOLDS if shuffled else held_out.folds
    for fold in (
        np.unique(folds) if folds.min() < folds.max() else ()
    ):  # a size that was fitted to an error makes it look small
        theirs = _scale_coef(ramps[folds != fold], relative[folds != fold], tied)
        logs[folds == fold] = (ramps[folds == fold] - centre) @ theirs + centre @ coef
    curves = np.insert(coef.reshape(len(knots), -1), 0, 0, axis=1).cumsum(axis=1)
    sizes = errors / np.exp(logs) * (1 + _FEW_STRETCHES * _persistence(held_out, truth, unit) if horizon else 1)
    return Calibration(knots, curves, HeldOutErrors(np.empty(0)), unit, horizon, growth), sizes


def _for_classes(held_out: HeldOut, truth: Dataset, typical: Array) -> tuple[Calibration, Array]:
    """Also how far each row's own class fell short. Only the `typical` rows have the classes in their true shares."""
    scores, labels = held_out.raw.scores, held_out.raw.labels
    fitted = fit_probabilities(scores[typical], truth.take(typical))
    misses = 1 - fitted.probabilities(scores)[np.arange(len(labels)), truth.y]
    return fitted._replace(loss=float(misses[typical].mean())), np.where(labels == truth.y, 0, misses)


def _sampled(fold: Fold, dataset: Dataset, most: int, n_folds: int) -> Fold:
    """With its first test rows, and further ones of any class that those hold few of."""
    kept = np.arange(len(fold.test)) < most
    if dataset.n_classes and not kept.all():
        order = np.argsort(classes := dataset.y[fold.test], kind="stable")
        ranks = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
        kept[order[ranks < min(_ROWS_OF_A_CLASS // n_folds, most // dataset.n_classes)]] = True
    return Fold(fold.train, fold.test[kept])


def _predict_some(problem: Problem, fold_models: Sequence[FoldModel]) -> tuple[HeldOut, int] | None:
    """By the fold models, or with none, by fitting again. Also how many of each fold's rows are a random sample."""
    dataset, holdout, count = problem.dataset, problem.holdout, len(problem.dataset.y)
    enough = min(_ROWS, _MOST_SCORES // max(dataset.n_classes, 1))
    if fold_models:
        most = enough // len(fold_models)
        some = [FoldModel(_sampled(fold, dataset, most, len(fold_models)), ensemble) for fold, ensemble in fold_models]
        return predict_out_of_fold(problem, some, "Calibrating"), most
    shuffled = holdout.split == "shuffled"
    folds = holdout.folds(dataset, max(8, count // enough) if shuffled and count > _ROWS else _FOLDS)
    if shuffled:
        folds = folds[: 1 + int(np.searchsorted(np.cumsum([len(fold.test) for fold in folds]), 0.8 * enough))]
    some_folds = [_sampled(fold, dataset, 2 * enough, len(folds)) for fold in folds]
    return (cross_predict(problem, some_folds, "Calibrating"), 2 * enough) if folds else None


def calibrate(problem: Problem, fold_models: Sequence[FoldModel]) -> Calibration | None:
    """On held-out rows, since a model's errors on rows that it learned from are too small. None if there are none."""
    if not (found := _predict_some(problem, fold_models)):
        return None
    held_out, most = found
    typical = np.arange(len(held_out.rows)) - np.searchsorted(held_out.folds, held_out.folds) < most
    if not (voted := ~np.isnan(held_out.raw.scores[:, 0]))[typical].any():
        return None
    held_out, holdout = held_out.take(voted), problem.holdout
    truth = problem.dataset.take(held_out.rows)
    fitted, sizes = (
        _for_classes(held_out, truth, typical[voted]) if truth.n_classes else _for_values(held_out, truth, holdout)
    )
    order = np.argsort(sizes, kind="stable")
    errors = HeldOutErrors(
        sizes[order],
        classes=truth.y[order] if truth.n_classes else NO_ROWS,
        subjects=holdout.keys[held_out.rows[order]] if holdout.split == "group" else NO_ROWS,
    )
    return fitted._replace(errors=errors, horizon=float(held_out.ahead.max()))
