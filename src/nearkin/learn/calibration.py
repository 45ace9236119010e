"""Turns scores into probabilities, plausible classes and intervals, by how held-out answers really fared."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.learn.crossfit import make_folds, out_of_fold, rehearse
from nearkin.learn.descent import minimise
from nearkin.learn.examples import Examples, moments
from nearkin.learn.fitting import Wishes
from nearkin.learn.predictor import Answers
from nearkin.learn.study import Rehearsal
from nearkin.learn.trend import softmax

_ROWS = 3000  # held-out answers are enough
_FOLDS = 5
_KNOTS = np.array([-9, -0.1, 0, 0.02, 0.08, 0.2, 0.4, 0.6, 0.8, 1, 10])  # of a score
_LOGARITHM = np.log([1e-30, 0.01, 0.02, 0.04, 0.1, 0.22, 0.42, 0.62, 0.82, 1.02, 1e3])  # makes shares probabilities
_QUANTILES = np.array([0, 0.1, 0.35, 0.65, 0.9, 1])


class Calibration(NamedTuple):
    """Rising or falling curves, one for each clue, whose sum is a class's logit or the logarithm of an error's size."""

    knots: Array
    curves: Array
    misses: Array  # how far off each held-out answer was, in order

    def _sum(self, clues: list[Array]) -> Array:
        total: Array = np.sum([np.interp(*parts) for parts in zip(clues, self.knots, self.curves, strict=True)], axis=0)
        return total

    def probabilities(self, scores: Array) -> Array:
        """In the order of the scores, so the prediction stays the most probable class."""
        return softmax(self._sum([scores]))

    def sizes(self, answers: Answers) -> Array:
        sizes: Array = np.exp(self._sum(_clues(answers)))
        return sizes

    def _bound(self, level: float) -> float:
        count = len(self.misses)
        if (rank := math.ceil((count + 1) * level - 1e-9)) > count:
            most = math.floor(1000 * count / (count + 1)) / 1000
            raise InputError(
                f"There are too few rows for a level of {level:g}: {count} support at most {most:g}. Lower the level."
            )
        return float(self.misses[max(rank, 1) - 1])

    def margins(self, answers: Answers, level: float) -> Array:
        """Half the width of each conformal interval."""
        return self._bound(level) * self.sizes(answers)

    def plausible(self, answers: Answers, level: float) -> Array:
        """A mask of each conformal set, which always holds the prediction."""
        likely = 1 - self.probabilities(answers.scores) <= self._bound(level)
        mask: Array = likely | (answers.labels[:, None] == np.arange(likely.shape[1]))
        return mask


def _clues(answers: Answers) -> list[Array]:
    return [answers.spread, answers.nearest, answers.scores[:, 0]]


def _ramps(values: Array, knots: Array) -> Array:
    ramps: Array = (values[..., None].clip(knots[:-1], knots[1:]) - knots[:-1]) / np.diff(knots).clip(1e-300)
    return ramps


def _for_classes(answers: Answers, truth: Examples) -> Calibration:
    ramps, importance, count = _ramps(answers.scores, _KNOTS), truth.importance(), len(truth.targets)
    # Half a miss is spread over the rows, so that a perfect record does not claim certainty.
    outcomes = (truth.outcomes() * count + 0.5 / truth.classes) / (count + 0.5)

    def heights(logs: Array) -> Array:
        result: Array = np.diff(_LOGARITHM) * np.exp(logs[0] + logs[1:])
        return result

    def loss(logs: Array) -> tuple[float, Array]:
        logits = ramps @ heights(logs)
        logits -= logits.max(axis=1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
        slopes = np.tensordot((np.exp(logits) - outcomes) * importance[:, None], ramps) * heights(logs)
        return -(logits * outcomes).sum(axis=1) @ importance + logs @ logs / 2, np.append(slopes.sum(), slopes) + logs

    curve = np.append(0, heights(minimise(loss, len(_KNOTS), 60)).cumsum())
    fitted = Calibration(_KNOTS[None], curve[None], np.empty(0))
    misses = 1 - fitted.probabilities(answers.scores)[np.arange(count), truth.targets]
    return fitted._replace(misses=np.sort(np.where(answers.labels == truth.targets, 0, misses)))


def _size_slopes(ramps: Array, errors: Array) -> Array:
    """The height of each ramp in the logarithm of an error's size."""

    def loss(slopes: Array) -> tuple[float, Array]:  # that of a Laplace distribution, held towards one width for all
        logs = centred @ slopes
        ratios = (errors + 0.02) * np.exp(-logs)
        rises = ratios @ centred / ratios.mean()
        return len(logs) * np.log(ratios.mean()) + 5 * slopes @ slopes, 10 * slopes - rises

    centred = ramps - ramps.mean(axis=0)
    return minimise(loss, ramps.shape[1], 60)


def _for_values(answers: Answers, truth: Examples) -> Calibration:
    errors = np.abs(answers.scores[:, 0] - truth.targets)
    relative = errors / max(moments(errors)[0], 1e-12 * moments(truth.targets)[1])
    knots = np.array([np.quantile(clue, _QUANTILES) for clue in _clues(answers)])
    ramps = np.hstack([_ramps(clue, points) for clue, points in zip(_clues(answers), knots, strict=True)])
    centre, slopes = ramps.mean(axis=0), _size_slopes(ramps, relative)
    logs, folds = ramps @ slopes, np.arange(len(errors)) % _FOLDS
    for fold in range(_FOLDS if len(errors) >= _FOLDS else 0):  # a size that was fitted to an error makes it look small
        theirs = _size_slopes(ramps[folds != fold], relative[folds != fold])
        logs[folds == fold] = (ramps[folds == fold] - centre) @ theirs + centre @ slopes
    curves = np.insert(slopes.reshape(len(knots), -1), 0, 0, axis=1).cumsum(axis=1)
    return Calibration(knots, curves, np.sort(errors / np.exp(logs)))


def _enough(examples: Examples) -> int:
    return min(_ROWS, 1_000_000 // max(examples.classes, 1))


def _fitted(examples: Examples, rows: Array, answers: Answers) -> Calibration | None:
    voted = np.flatnonzero(~np.isnan(answers.scores[:, 0]))
    if not len(voted):
        return None
    return (_for_classes if examples.classes else _for_values)(answers.take(voted), examples.take(rows[voted]))


def by_rehearsing(examples: Examples, rehearsals: Sequence[Rehearsal], threads: int) -> Calibration | None:
    """From the folds that fitting held out. A model's errors on rows that it learned from are too small."""
    each = _enough(examples) // len(rehearsals)
    some = [Rehearsal(rows[:each], design) for rows, design in rehearsals]
    return _fitted(examples, *rehearse(examples, some, threads, "Calibrating"))


def by_refitting(
    examples: Examples, columns: Array, subjects: Array | None, wishes: Wishes, threads: int
) -> Calibration | None:
    """From new fits, each without a fold of whole subjects. None without rows to spare."""
    count, enough = len(examples.targets), _enough(examples)
    number = _FOLDS if count <= _ROWS else 8 if subjects is not None else max(8, count // enough)
    folds = make_folds(examples, subjects, number)
    folds = folds[: 1 + int(np.searchsorted(np.cumsum([len(fold) for fold in folds]), 0.8 * enough))]
    if not folds:
        return None
    rows, answers = out_of_fold(examples, columns, wishes, threads, folds, "Calibrating", 2 * enough)
    if wishes.blends:  # each fit picks its own main space, so their distances do not compare
        answers = answers._replace(nearest=np.zeros_like(answers.nearest))
    return _fitted(examples, np.concatenate(rows), answers)
