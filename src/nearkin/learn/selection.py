"""Model selection for the self-tuning fit.

1. Fit the embeddings and the trends without a fold: a third of the rows, some subjects, or all after some time.
2. Predict the fold by every candidate, and pick an ensemble by those scores. Few rows or few mistakes take several
   folds, and so do times and subjects, since rows of one period or subject say much the same.
3. Fit the embeddings and the chosen trends on all rows.

Step 2 also leaves *fold models* for calibration. Each part of the held-out rows gets an ensemble that was picked by the
other parts, so that its rows took no part in any choice.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import parallel_map
from nearkin.learn.candidates import Choice, Validation, assemble, pick, plain_embeddings, scoreboard
from nearkin.learn.dataset import Dataset
from nearkin.learn.embeddings import Embedding
from nearkin.learn.embeddings.metric_learning import ROUNDS, MetricLearner, MetricParams
from nearkin.learn.ensemble import Ensemble
from nearkin.learn.holdout import Fold, Holdout
from nearkin.learn.screening import MOST_FEATURES, Chi2Selector
from nearkin.learn.splines import fit_basis
from nearkin.learn.trends import Trend
from nearkin.learn.trends.fitter import MOST_ROWS, TrendFitter, TrendKind, log_offset, prefers_logarithms, trend_kinds
from nearkin.vote.neighbourhoods import NO_ROWS

SAMPLE = 30_000  # rows that learning sees
_FOLDS, _FOLDS_OF_FEW_SUBJECTS, _FEW_SUBJECTS = 3, 5, 200
_ENOUGH_VALIDATED, _MOST_SCORES = 500, 200_000
_VALIDATED, _VALIDATED_IF_RARE, _RARE = 2000, 5000, 0.2  # the most rows; a rare class has under this of an even share
_RECENT = 4  # times all features' weight, for the time in a space in which the latest rows are the nearest
_LARGE = 200_000  # rows, with which folds take turns, to spare the memory
_ENOUGH_MISTAKES = 25

type FoldModels = Literal["none", "some", "only"]  # "only" holds out every fold, and skips step 3


class FoldModel(NamedTuple):
    """An ensemble that was fitted and picked without the fold's test rows. With no `train` rows, all others vote."""

    fold: Fold
    ensemble: Ensemble


class Fit(NamedTuple):
    ensemble: Ensemble
    fold_models: tuple[FoldModel, ...] = ()
    trend_values: tuple[Array, ...] = ()  # on the training rows, if they are known


class Parts(NamedTuple):
    """What was learned from some rows."""

    params: MetricParams
    embeddings: list[Embedding]
    trends: tuple[Trend, ...]
    fitter: TrendFitter
    logged: bool


class _Trial(NamedTuple):
    fold: Fold
    parts: Parts
    validation: Validation


class ModelSelection:
    """For rows and features in canonical order."""

    def __init__(self, dataset: Dataset, feature_order: Array, holdout: Holdout, threads: int) -> None:
        self._dataset, self._order, self._holdout, self._threads = dataset, feature_order, holdout, threads
        self._sample, self._shuffled = dataset.take(slice(SAMPLE)), holdout.split == "shuffled"
        self._selector = Chi2Selector(self._sample, feature_order) if len(feature_order) > MOST_FEATURES else None
        # Where the folds share their splines, the last fit can go on from where theirs ended.
        self._basis = fit_basis(self._sample, feature_order) if not self._selector else None
        self._offset = None if dataset.n_classes else log_offset(dataset.y)

    def fit_parts(self, rows: Array, kinds: Sequence[TrendKind] = (), folds: Sequence[Parts] = ()) -> Parts:
        """On these rows, with any settings that served the `folds`."""
        dataset, holdout = self._dataset.take(rows := rows[:MOST_ROWS]), self._holdout.take(rows)
        count, fitters = int(np.searchsorted(rows, SAMPLE)), [fold.fitter for fold in folds]
        # Features are screened by these rows alone, or chance would make some look useful on the others.
        features = self._order[self._selector.select(rows)] if self._selector else self._order
        if folds or self._offset is None:
            logged = 2 * sum(fold.logged for fold in folds) > len(folds)
        else:
            logged = prefers_logarithms(dataset, holdout, features, self._offset)
        fitter = TrendFitter(dataset, holdout, self._offset if logged else None)
        some = fitter.dataset.take(slice(count))
        basis = self._basis or fit_basis(some, features)
        if holdout.feature is not None:  # a later row then lies past the last ramp, as a new one will
            basis = basis.squeezed(holdout.feature, holdout.keys.max())
        learner = MetricLearner(some, basis, holdout.take(slice(count)))

        def fit_distances() -> tuple[MetricParams, list[Embedding]]:
            if folds and self._basis:  # one gentle round
                start = (np.mean(part, axis=0) for part in zip(*(fold.params for fold in folds), strict=True))
                params, embeddings = learner.fit(MetricParams(*start), 1, 1 / 3, self._threads)
            else:
                params, embeddings = learner.fit(learner.start(), ROUNDS, 1, self._threads)
            if any(kind.drifts or not kind.trees for kind in kinds):
                fitter.fit_additive(count, learner.basis, learner.relevance(params.scales), self._threads, fitters)
            return params, embeddings

        def fit_trees() -> None:
            if any(kind.trees for kind in kinds):
                fitter.fit_trees(self._order, fitters)

        (params, embeddings), _ = parallel_map(lambda job: job(), [fit_distances, fit_trees], self._threads)  # type: ignore[misc]
        if holdout.feature is not None:
            embeddings.append(learner.stretched(params, holdout.feature, _RECENT))
        return Parts(params, embeddings, tuple(map(fitter.trend, kinds)), fitter, logged)

    def _folds(self) -> list[Fold]:
        rows, keys = np.arange(len(self._dataset.y)), self._holdout.keys
        if self._shuffled:
            return [Fold(rows[rows % _FOLDS != fold], rows[fold::_FOLDS]) for fold in range(_FOLDS)]
        few = len(np.unique(keys)) < _FEW_SUBJECTS
        return self._holdout.folds(self._dataset, _FOLDS_OF_FEW_SUBJECTS if few else _FOLDS)

    def _try(self, fold: Fold, kinds: list[TrendKind], plain: list[Embedding], most: int) -> _Trial:
        parts, rows = self.fit_parts(fold.train, kinds), fold.test[:most]
        validated, ahead = Fold(NO_ROWS if self._shuffled else fold.train, rows), self._holdout.ahead(fold, rows)
        embeddings = [*plain, *parts.embeddings]
        return _Trial(fold, parts, Validation(embeddings, parts.trends, self._dataset, validated, ahead, self._threads))

    def _trials(self, kinds: list[TrendKind], plain: list[Embedding], every_fold: bool) -> list[_Trial]:
        """On as few shuffled folds as show enough rows, and enough mistakes, to choose by."""
        dataset, folds = self._dataset, self._folds()
        rare = dataset.n_classes and np.bincount(dataset.y).min() < _RARE * len(dataset.y) / dataset.n_classes
        most = min(_VALIDATED_IF_RARE if rare else _VALIDATED, _MOST_SCORES // max(dataset.n_classes, 1))
        count = math.ceil(min(_ENOUGH_VALIDATED, most) / len(folds[0].test))
        first = folds[::-1] if every_fold or not self._shuffled else folds[:count]  # forward in time, the largest first
        together = self._threads if len(dataset.y) < _LARGE else 1
        trials = parallel_map(lambda fold: self._try(fold, kinds, plain, most // len(first) + 1), first, together)
        if dataset.n_classes and len(first) < len(folds) and len(folds[0].test) <= _VALIDATED:
            validations = [each.validation for each in trials]
            if 0 < scoreboard(validations, validations[0].offered, slice(None)).fewest_mistakes() < _ENOUGH_MISTAKES:
                trials += parallel_map(
                    lambda fold: self._try(fold, kinds, plain, most), folds[len(first) :], self._threads
                )
        return trials

    def _fold_models(self, trials: list[_Trial], plain: list[Embedding], main: Choice) -> list[FoldModel]:
        """The parts are the halves of each shuffled fold, or else the folds themselves."""
        by_halves, validations = self._shuffled or len(trials) == 1, [each.validation for each in trials]
        parts = [
            np.arange(len(each.fold.test)) % 2 if by_halves else np.full(len(each.fold.test), at)
            for at, each in enumerate(trials)
        ]
        validated = np.concatenate(
            [part[: len(each.held_out.y)] for part, each in zip(parts, validations, strict=True)]
        )
        models = []
        # The main embedding leads in each, even with no weight: calibration compares distances in it.
        lead = Choice(main.embedding, main.learner._replace(weight=0.0, trend=None))
        for number in np.unique(validated):
            theirs = [lead, *pick(validations, validated != number)]
            for (fold, fitted, *_), part in zip(trials, parts, strict=True):
                if len(test := fold.test[part == number]):
                    ensemble = assemble(theirs, [*plain, *fitted.embeddings], fitted.trends)
                    models.append(FoldModel(Fold(NO_ROWS if self._shuffled else fold.train, test), ensemble))
        return models

    def fit(self, fold_models: FoldModels) -> Fit:
        dataset = self._dataset
        kinds = trend_kinds(dataset, len(self._order), self._holdout)
        plain = plain_embeddings(self._sample, self._order)
        trials = self._trials(kinds, plain, every_fold=fold_models == "only")
        chosen = pick([each.validation for each in trials])
        models = [] if fold_models == "none" else self._fold_models(trials, plain, chosen[0])
        fits = [each.parts for each in trials]
        del trials  # with their indexes
        if fold_models == "only":
            return Fit(models[0].ensemble, tuple(models))

        used = sorted({choice.learner.trend for choice in chosen if choice.learner.trend is not None})
        final = self.fit_parts(np.arange(len(dataset.y)), [kinds[at] for at in used], fits)
        numbers: dict[int | None, int] = {trend: at for at, trend in enumerate(used)}
        chosen = [Choice(at, learner._replace(trend=numbers.get(learner.trend))) for at, learner in chosen]
        return Fit(assemble(chosen, [*plain, *final.embeddings], final.trends), tuple(models))
