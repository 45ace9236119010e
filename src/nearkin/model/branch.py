"""The part of a model for one kind of new row: like the training rows, dated after them, or of a new subject."""

import functools
import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from nearkin.compiled.threads import batches
from nearkin.errors import InputError
from nearkin.learn.calibration import Calibration, calibrate
from nearkin.learn.copula import DRAWS
from nearkin.learn.effects import Effects
from nearkin.learn.ensemble import Predictor
from nearkin.learn.fitting import fit_ensemble
from nearkin.learn.holdout import Split
from nearkin.learn.novelty import NoveltyBounds, fit_novelty
from nearkin.learn.selection import Fit
from nearkin.model.classes import decide
from nearkin.model.file.contents import SavedBranch
from nearkin.model.training import Training
from nearkin.tables.cells import Array
from nearkin.vote.neighbourhoods import Neighbourhoods

_YEAR, _SAME_SEASON = 365.25, 21  # days
_UNITS = {"shuffled": "rows", "time": "times", "group": "subjects"}
_MOST_SAVED_CLASSES = 8
_HARDER = 1.25  # times the errors among known dates


class Answers(NamedTuple):
    """For some rows. What does not apply, or was not asked for, has no columns."""

    scores: Array
    labels: Array  # the class decided on, or -1
    chances: Array
    plausible: Array  # a mask of the classes
    interval: Array
    unusual: Array  # the column, or -1

    @staticmethod
    def joined(blocks: Sequence[Answers]) -> Answers:
        return blocks[0] if len(blocks) == 1 else Answers(*map(np.concatenate, zip(*blocks, strict=True)))


def _likeliest(chances: Array, level: float) -> Array:
    """A mask of each row's fewest classes whose probabilities add up to the level."""
    falling = -np.sort(-chances, axis=1)
    mask: Array = chances >= np.take_along_axis(falling, (falling.cumsum(axis=1) >= level).argmax(axis=1)[:, None], 1)
    return mask


def _spread(changes: Array, level: float) -> Array:
    """The size that holds this share of each row's changes. They are few, so it is at least a normal distribution's."""
    sizes = np.abs(np.nan_to_num(changes))
    normal = NormalDist().inv_cdf((1 + level) / 2) * np.hypot.reduce(sizes, axis=1) / math.sqrt(DRAWS)
    spread: Array = np.maximum(normal, np.quantile(sizes, level, axis=1, method="weibull"))
    return spread


class Branch:
    """Its ensemble is chosen, and its errors are measured, on rows that were held out in that way."""

    def __init__(self, training: Training, split: Split, fit: Fit | None = None, main: Branch | None = None) -> None:
        self.training, self.split, self._main = training, split, main
        self.ensemble, self.fold_models, trend_values = fit or fit_ensemble(training.problem(split), fold_models="some")
        self.predictor = Predictor(self.ensemble, training.dataset, None, trend_values=trend_values)
        self._bounds: dict[float, Array] = {}  # at the last level asked for

    @functools.cached_property
    def calibration(self) -> Calibration | None:
        return calibrate(self.training.ordered.problem(self.split), self.fold_models)

    @functools.cached_property
    def novelty(self) -> NoveltyBounds:
        return fit_novelty(self.predictor, self.training.holdout(self.split))

    @functools.cached_property
    def effects(self) -> Effects:
        return Effects(self.training.dataset, self.training.feature_map.sources)

    def saved(self) -> SavedBranch:
        values = tuple(self.predictor.trends) if self.training.dataset.n_classes <= _MOST_SAVED_CLASSES else ()
        return SavedBranch(self.split, self.ensemble, self.calibration, self.novelty, values)

    def _bounds_at(self, level: float) -> tuple[Calibration, Array]:
        if self.calibration is None:
            bounded = self.training.settings.radius is not None
            raise InputError(
                f"There are too few {_UNITS[self.split]} to give a level{' within the radius' * bounded}. "
                "Leave it out, or add more."
            )
        if (bounds := self._bounds.get(level)) is None:
            self._bounds = {level: (bounds := self.calibration.errors.bounds(level, self.training.dataset.n_classes))}
        return self.calibration, bounds

    def _ahead(self, X: Array) -> Array:
        at = self.training.time if self.split == "time" else None
        return np.zeros(len(X)) if at is None else X[:, at] - self.training.schema.features[at].high

    def _is_unchecked(self, X: Array, at: int) -> Array:
        """Whether a row is farther ahead than any held-out row was, or if time matters, in a season that none had."""
        if self.calibration is None:
            return np.ones(len(X), bool)
        column, ahead, first = self.training.schema.features[at], self._ahead(X), self._first_checked
        other_season = (ahead > _SAME_SEASON) & (column.high + ahead - _YEAR < first - _SAME_SEASON)
        unchecked: Array = (ahead > self.calibration.horizon) | (
            other_season & (column.kind == "date") & self._time_matters
        )
        return unchecked

    @property
    def _time_matters(self) -> bool:
        usual = self._main and self._main.calibration
        return not (self.calibration and usual) or self.calibration.loss > _HARDER * usual.loss

    @functools.cached_property
    def _first_checked(self) -> float:
        holdout = self.training.holdout("time")
        return float(holdout.keys[holdout.folds(self.training.dataset, 1)[0].test].min())

    def _drawn_scores(self, X: Array, values: Array, gappy: Array) -> Iterator[tuple[Array, Array]]:
        """Some rows with gaps at a time, and their scores under each draw."""
        numbers = np.flatnonzero(gappy)
        for span in batches(len(numbers), 1 + self.predictor.block // DRAWS):
            drawn = self.training.gap_model.draws(values[rows := numbers[span]], X[rows])
            yield rows, self.predictor.predict_all(drawn).scores.reshape(len(rows), DRAWS, -1)

    def answer(
        self,
        X: Array,
        values: Array,
        level: float | None,
        searches: Sequence[Neighbourhoods] = (),
        calibrated: bool = True,
    ) -> Answers:
        """For up to a block of rows. With `calibrated` off, only the scores and labels are filled in.

        `values` are the rows as they were read. Where X holds an estimate for a gap, a probability is the mean over
        what the gap may have held, and an interval is widened by the spread.
        """
        training, predictor, nothing = self.training, self.predictor, np.empty((len(X), 0))
        raw = predictor.predict(X, searches or predictor.search(X))
        labels = raw.labels if training.dataset.n_classes else np.full(len(X), -1)
        answers = Answers(raw.scores, labels, nothing, nothing, nothing, np.full(len(X), -1))
        gappy = training.gap_model.gaps(values).any(axis=1)
        if training.dataset.n_classes and (calibrated or len(training.costs) or gappy.any()):
            known = self.calibration and self.calibration.probabilities(np.nan_to_num(raw.scores))
            if self.calibration and known is not None:
                for rows, scores in self._drawn_scores(X, values, gappy):
                    chances = self.calibration.probabilities(np.nan_to_num(np.concatenate(scores)))
                    known[rows] = chances.reshape(scores.shape).mean(axis=1)
                labels = np.where(gappy & (labels >= 0), known.argmax(axis=1), labels)
            labels = decide(raw.scores if known is None else known, training.costs, labels)
            answers = answers._replace(labels=labels, chances=raw.scores * np.nan if known is None else known)
        if not calibrated:
            return answers
        novel = self.novelty.novel_feature(predictor, X, raw)
        unusual = np.where(novel < 0, -1, training.feature_map.sources[novel])
        if self.split == "time" and training.time is not None:
            unusual[self._is_unchecked(X, training.time)] = training.time
        answers = answers._replace(unusual=unusual)
        if level is None:
            return answers
        calibration, bounds = self._bounds_at(level)
        if training.dataset.n_classes:
            plausible, rows = 1 - answers.chances <= bounds, np.arange(len(X))
            plausible[gappy] |= _likeliest(answers.chances[gappy], level)
            plausible[rows, raw.labels] = plausible[rows, labels] = True
            return answers._replace(plausible=plausible)
        half_widths = calibration.half_widths(raw, self._ahead(X), bounds[0])
        for rows, scores in self._drawn_scores(X, values, gappy):
            half_widths[rows] = np.hypot(half_widths[rows], _spread(scores[..., 0] - raw.scores[rows], level))
        interval = raw.scores + half_widths[:, None] * np.array([-1, 1])
        least, most = predictor.limits  # a target that never changed sign is taken to keep it
        return answers._replace(interval=interval.clip(0 if least >= 0 else -math.inf, 0 if most <= 0 else math.inf))
