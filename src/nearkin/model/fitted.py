"""A fitted model at work: from new rows' values to the columns of a prediction. `Model` is its public face."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin import progress
from nearkin.compiled.threads import batches
from nearkin.errors import InputError
from nearkin.forks import check_not_forked
from nearkin.learn.attribution import permutation_importance
from nearkin.learn.calibration import Calibration, calibrate
from nearkin.learn.ensemble import Predictor, RawPrediction
from nearkin.learn.fitting import fit_ensemble
from nearkin.learn.novelty import NoveltyBounds, fit_novelty
from nearkin.learn.selection import Fit
from nearkin.model import file
from nearkin.model.explanation import Explanation, explain
from nearkin.model.file.contents import Contents
from nearkin.model.queries import Queries, side_by_side, unseen_columns
from nearkin.model.training import Training
from nearkin.options import Options
from nearkin.tables.cells import Array, counted

_LISTED_CLASSES = 50  # with more, only the predicted class's probability is given


def _here(function: Callable[..., Any], model: "FittedModel", jobs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    return (function(model, *job) for job in jobs)


class FittedModel:
    def __init__(self, training: Training, fit: Fit | None = None) -> None:
        self.training = training
        self.ensemble, self.fold_models = fit or fit_ensemble(training.problem, fold_models="some")
        self.predictor = Predictor(self.ensemble, training.dataset, None)

    @staticmethod
    def load(path: Path) -> "FittedModel":
        check_not_forked()
        with file.read(path) as contents:
            model = FittedModel(contents.training, Fit(contents.ensemble))
            model.calibration, model.novelty = contents.calibration, contents.novelty
            model.frame([], contents.training.values[:1], np.ones(1, bool), None)
        return model

    def save(self, path: Path) -> None:
        file.write(Contents(self.training, self.ensemble, self.calibration, self.novelty), path)

    @functools.cached_property
    def importance(self) -> dict[str, float]:
        shares = permutation_importance(self.predictor, self.training.feature_map.sources).tolist()
        return dict(sorted(zip(self.training.names, shares, strict=True), key=lambda pair: -pair[1]))

    @functools.cached_property
    def calibration(self) -> Calibration | None:
        return calibrate(self.training.ordered.problem, self.fold_models)

    @functools.cached_property
    def novelty(self) -> NoveltyBounds:
        return fit_novelty(self.predictor)

    def check_unsettled(self, options: Options, allowed: Sequence[str], name: str = "the model") -> None:
        """Refuse an option that fitting has settled, unless it is `allowed` or merely repeats what was settled."""
        settled = {"target": self.training.target.name, "task": self.training.task}
        for option in options.given():
            if option not in allowed and getattr(options, option) != settled.get(option):
                raise InputError(f"The option {option} was settled when {name} was fitted. Leave it out, or fit again.")

    def predict(
        self,
        new: Iterable[Queries],
        level: float | None,
        notes: list[str],
        run: Callable[..., Iterator[pl.DataFrame]] = _here,
    ) -> Iterator[pl.DataFrame]:
        """Piece by piece, in bounded memory. `run` may do the pieces elsewhere."""
        check_level(level)
        if self.training.dataset.n_classes or level is not None:
            _ = self.calibration  # once, before the model is sent anywhere
        done = alone = 0

        def jobs() -> Iterator[tuple[Any, ...]]:
            nonlocal alone
            for queries in new:
                alone -= int((~queries.usable).sum())
                for rows in batches(len(queries.values), self.predictor.block) or [slice(0, 0)]:
                    yield [column[rows] for column in queries.ids], queries.values[rows], queries.usable[rows], level

        with progress.task("Predicting") as report:
            for frame in run(FittedModel.frame, self, jobs()):
                alone += frame["prediction"].null_count()
                yield frame
                report(done := done + len(frame))
        if alone:
            notes.append(f"No answer for {counted(alone, 'row')} with no training row within the radius.")

    def explain(self, queries: Queries, level: float | None) -> Iterator[Explanation]:
        check_level(level)
        for row in range(len(queries.values)):
            X = self.training.feature_map.transform(queries.values[row : row + 1])
            raw = self.predictor.predict(X, searches := self.predictor.search(X))
            result = {
                column.name: column.to_list()[0] for column in self._columns(X, raw, queries.usable[[row]], level)
            }
            yield explain(self.training, self.predictor, queries, row, result, raw, searches)

    def frame(self, ids: list[pl.Series], values: Array, usable: Array, level: float | None) -> pl.DataFrame:
        X = self.training.feature_map.transform(values if usable.any() else self.training.values[:1])
        return side_by_side(ids, self._columns(X, self.predictor.predict(X, self.predictor.search(X)), usable, level))

    def _columns(self, X: Array, raw: RawPrediction, usable: Array, level: float | None) -> list[pl.Series]:
        """Those of a prediction, with empty cells where there is no answer."""
        if level is not None and self.calibration is None:
            raise InputError("There are too few rows to give a level. Leave it out, or add rows.")
        training, novel = self.training, self.novelty.novel_feature(self.predictor, X, raw)
        columns = self._classes(raw, level) if training.dataset.n_classes else self._values(raw, level)
        unusual = np.where(novel < 0, unseen_columns(X, training.schema), training.feature_map.sources[novel])
        columns["unusual"] = _pick(pl.Series(training.names), unusual)
        answered = usable & ~np.isnan(raw.scores[:, 0])
        rows, whole = np.where(answered, np.arange(len(usable)), -1), len(usable) and answered.all()
        return [(column if whole else _pick(column, rows)).alias(name) for name, column in columns.items()]

    def _classes(self, raw: RawPrediction, level: float | None) -> dict[str, pl.Series]:
        classes, calibration, raw = (
            self.training.classes,
            self.calibration,
            raw._replace(scores=np.nan_to_num(raw.scores)),
        )
        chances = calibration.probabilities(raw.scores) if calibration else np.full(raw.scores.shape, np.nan)
        own = chances[np.arange(len(chances)), raw.labels]
        columns = {"prediction": _pick(classes, raw.labels), "probability": pl.Series(own, nan_to_null=True)}
        if calibration and level is not None:
            rows, labels = np.nonzero(calibration.plausible(raw._replace(labels=raw.labels.clip(0)), level))
            likeliest_first = classes.gather(labels[np.lexsort((-chances[rows, labels], rows))])
            pairs = pl.DataFrame({"row": rows, "label": likeliest_first})
            columns["plausible"] = pairs.group_by("row", maintain_order=True).agg("label")["label"]
        for label, chance in zip(classes, chances.T, strict=True) if len(classes) <= _LISTED_CLASSES else ():
            columns[f"probability_{label}"] = pl.Series(chance, nan_to_null=True)
        return columns

    def _values(self, raw: RawPrediction, level: float | None) -> dict[str, pl.Series]:
        columns, target = {"prediction": raw.scores[:, 0]}, self.training.target
        if level is not None and self.calibration:
            half_widths, (least, most) = self.calibration.half_widths(raw, level), self.predictor.limits
            # A target that never changed sign is taken to keep it.
            columns["low"] = (columns["prediction"] - half_widths).clip(0 if least >= 0 else -math.inf)
            columns["high"] = (columns["prediction"] + half_widths).clip(max=0 if most <= 0 else math.inf)
        return {
            name: target.written(values) if target.kind == "date" else pl.Series(values)
            for name, values in columns.items()
        }


def check_level(level: Any) -> None:
    if level is not None and not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")


def _pick(values: pl.Series, places: Array) -> pl.Series:
    """With an empty cell for a place of -1."""
    indices = pl.Series(places, dtype=pl.Int64)
    return values.gather(indices.set(indices < 0, None))
