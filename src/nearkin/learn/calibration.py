"""Turns scores into probabilities, and split-conformal sets and intervals, by how held-out predictions fared."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.learn.dataset import Dataset, moments
from nearkin.learn.ensemble import RawPrediction
from nearkin.learn.fitting import Problem
from nearkin.learn.folds import cross_predict, make_folds, predict_out_of_fold
from nearkin.learn.lbfgs import minimise
from nearkin.learn.selection import FoldModel
from nearkin.learn.trends.softmax import softmax

_ROWS, _MOST_SCORES = 3000, 1_000_000  # held-out predictions are enough
_FOLDS = 5
_KNOTS = np.array([-9, -0.1, 0, 0.02, 0.08, 0.2, 0.4, 0.6, 0.8, 1, 10])  # of a score
_LOGARITHM = np.log([1e-30, 0.01, 0.02, 0.04, 0.1, 0.22, 0.42, 0.62, 0.82, 1.02, 1e3])  # makes shares probabilities
_QUANTILES = np.array([0, 0.1, 0.35, 0.65, 0.9, 1])


class Calibration(NamedTuple):
    """Piecewise-linear curves, one for each input, whose sum is a class's logit or the logarithm of an error's size."""

    knots: Array
    curves: Array
    nonconformity: Array  # how far off each held-out answer was, in order

    def fits(self, dataset: Dataset) -> bool:
        inputs = 1 if dataset.n_classes else 3
        return self.nonconformity.ndim == 1 and self.knots.shape == self.curves.shape == (inputs, self.knots.shape[-1])

    def _sum(self, inputs: list[Array]) -> Array:
        total: Array = np.sum(
            [np.interp(*parts) for parts in zip(inputs, self.knots, self.curves, strict=True)], axis=0
        )
        return total

    def probabilities(self, scores: Array) -> Array:
        """In the order of the scores, so the prediction stays the most probable class."""
        return softmax(self._sum([scores]))

    def scales(self, raw: RawPrediction) -> Array:
        scales: Array = np.exp(self._sum(_difficulty_features(raw)))
        return scales

    def _bound(self, level: float) -> float:
        count = len(self.nonconformity)
        if (rank := math.ceil((count + 1) * level - 1e-9)) > count:
            most = math.floor(1000 * count / (count + 1)) / 1000
            raise InputError(
                f"There are too few rows for a level of {level:g}: {count} support at most {most:g}. Lower the level."
            )
        return float(self.nonconformity[max(rank, 1) - 1])

    def half_widths(self, raw: RawPrediction, level: float) -> Array:
        """Half the width of each conformal interval."""
        return self._bound(level) * self.scales(raw)

    def plausible(self, raw: RawPrediction, level: float) -> Array:
        """A mask of each conformal set, which always holds the prediction."""
        likely = 1 - self.probabilities(raw.scores) <= self._bound(level)
        mask: Array = likely | (raw.labels[:, None] == np.arange(likely.shape[1]))
        return mask


def _difficulty_features(raw: RawPrediction) -> list[Array]:
    return [raw.spread, raw.nearest, raw.scores[:, 0]]


def _ramps(values: Array, knots: Array) -> Array:
    ramps: Array = (values[..., None].clip(knots[:-1], knots[1:]) - knots[:-1]) / np.diff(knots).clip(1e-300)
    return ramps


def _for_classes(raw: RawPrediction, truth: Dataset) -> Calibration:
    ramps, sample_weight, count = _ramps(raw.scores, _KNOTS), truth.sample_weight(), len(truth.y)
    # Half a miss is spread over the rows, so that a perfect record does not claim certainty.
    outcomes = (truth.target_matrix() * count + 0.5 / truth.n_classes) / (count + 0.5)

    def heights(logs: Array) -> Array:
        result: Array = np.diff(_LOGARITHM) * np.exp(logs[0] + logs[1:])
        return result

    def loss(logs: Array) -> tuple[float, Array]:
        logits = ramps @ heights(logs)
        logits -= logits.max(axis=1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
        grad = np.tensordot((np.exp(logits) - outcomes) * sample_weight[:, None], ramps) * heights(logs)
        return -(logits * outcomes).sum(axis=1) @ sample_weight + logs @ logs / 2, np.append(grad.sum(), grad) + logs

    curve = np.append(0, heights(minimise(loss, len(_KNOTS), 60)).cumsum())
    fitted = Calibration(_KNOTS[None], curve[None], np.empty(0))
    nonconformity = 1 - fitted.probabilities(raw.scores)[np.arange(count), truth.y]
    return fitted._replace(nonconformity=np.sort(np.where(raw.labels == truth.y, 0, nonconformity)))


def _scale_coef(ramps: Array, errors: Array) -> Array:
    """The height of each ramp in the logarithm of an error's size."""

    def loss(coef: Array) -> tuple[float, Array]:  # that of a Laplace distribution, held towards one width for all
        logs = centred @ coef
        ratios = (errors + 0.02) * np.exp(-logs)
        rises = ratios @ centred / ratios.mean()
        return len(logs) * np.log(ratios.mean()) + 5 * coef @ coef, 10 * coef - rises

    centred = ramps - ramps.mean(axis=0)
    return minimise(loss, ramps.shape[1], 60)


def _for_values(raw: RawPrediction, truth: Dataset) -> Calibration:
    errors = np.abs(raw.scores[:, 0] - truth.y)
    relative = errors / max(moments(errors)[0], 1e-12 * moments(truth.y)[1])
    knots = np.array([np.quantile(feature, _QUANTILES) for feature in _difficulty_features(raw)])
    ramps = np.hstack(
        [_ramps(feature, points) for feature, points in zip(_difficulty_features(raw), knots, strict=True)]
    )
    centre, coef = ramps.mean(axis=0), _scale_coef(ramps, relative)
    logs, folds = ramps @ coef, np.arange(len(errors)) % _FOLDS
    for fold in range(_FOLDS if len(errors) >= _FOLDS else 0):  # a size that was fitted to an error makes it look small
        theirs = _scale_coef(ramps[folds != fold], relative[folds != fold])
        logs[folds == fold] = (ramps[folds == fold] - centre) @ theirs + centre @ coef
    curves = np.insert(coef.reshape(len(knots), -1), 0, 0, axis=1).cumsum(axis=1)
    return Calibration(knots, curves, np.sort(errors / np.exp(logs)))


def calibrate(problem: Problem, fold_models: Sequence[FoldModel]) -> Calibration | None:
    """On held-out rows, since a model's errors on rows that it learned from are too small. None if there are none.

    The fold models serve where they exist and no subjects must be kept whole. Otherwise the fit is repeated.
    """
    dataset, count = problem.dataset, len(problem.dataset.y)
    enough = min(_ROWS, _MOST_SCORES // max(dataset.n_classes, 1))
    if fold_models and problem.subjects is None:
        some = [FoldModel(rows[: enough // len(fold_models)], ensemble) for rows, ensemble in fold_models]
        rows, raw = predict_out_of_fold(dataset, some, "Calibrating")
    else:
        folds = make_folds(
            problem, _FOLDS if count <= _ROWS else 8 if problem.subjects is not None else max(8, count // enough)
        )
        folds = folds[: 1 + int(np.searchsorted(np.cumsum([len(fold) for fold in folds]), 0.8 * enough))]
        if not folds:
            return None
        rows, raw = cross_predict(problem, folds, "Calibrating", 2 * enough)
        if problem.settings.ensembles:  # each fit picks its own main embedding, so their distances do not compare
            raw = raw._replace(nearest=np.zeros_like(raw.nearest))
    if not len(voted := np.flatnonzero(~np.isnan(raw.scores[:, 0]))):
        return None
    return (_for_classes if dataset.n_classes else _for_values)(raw.take(voted), dataset.take(rows[voted]))
