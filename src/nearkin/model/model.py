"""A fitted model."""

import functools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin import progress
from nearkin.compiled.cores import usable_cores
from nearkin.compiled.threads import spans
from nearkin.errors import InputError, note
from nearkin.forks import check_not_forked
from nearkin.learn.breakdown import importances
from nearkin.learn.calibration import Calibration, by_refitting, by_rehearsing
from nearkin.learn.fitting import fit_design
from nearkin.learn.novelty import Familiar, find_familiar
from nearkin.learn.predictor import Answers, Predictor
from nearkin.learn.study import Fit
from nearkin.model import storage
from nearkin.model.display import Block, Listing, Shown
from nearkin.model.explanation import Explanation, explain
from nearkin.model.queries import Queries, read_queries, side_by_side, unseen_columns
from nearkin.model.summary import decisions
from nearkin.model.training import Training, feature_values, prepare
from nearkin.options import Options, Reading
from nearkin.tables.cells import Array, Cells, counted
from nearkin.tables.matching import conform
from nearkin.tables.sources import read_batches
from nearkin.tables.writing import check_destination

_LISTED_CLASSES = 50  # with more, only the predicted class's probability is given


def _here(function: Callable[..., Any], model: "Model", jobs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    return (function(model, *job) for job in jobs)


class Model(Shown):
    """Predicts from the nearest training rows. Make one with `nearkin.fit` or `nearkin.load`."""

    def __init__(self, training: Training, fitted: Fit | None = None, source: Any = None) -> None:
        self.training = training
        self._source = Path(source).absolute() if isinstance(source, str | os.PathLike) else None
        fitted = fitted or fit_design(training.examples, training.columns, training.wishes, usable_cores())
        self.design, self.rehearsals = fitted
        self.predictor = Predictor(self.design, training.examples, None)

    @property
    def target(self) -> str:
        return self.training.target.name

    @property
    def task(self) -> str:
        """Either "classification" or "regression"."""
        return self.training.task

    @property
    def features(self) -> list[str]:
        """The columns that new rows must have."""
        return [column.name for column in self.training.schema.needed]

    @functools.cached_property
    def importance(self) -> dict[str, float]:
        """How much each column matters, largest first, as shares that sum to 1."""
        return dict(
            sorted(zip(self.features, importances(self.predictor).tolist(), strict=True), key=lambda pair: -pair[1])
        )

    @functools.cached_property
    def calibration(self) -> Calibration | None:
        training = self.training.ordered
        if self.rehearsals and training.subjects is None:
            return by_rehearsing(training.examples, self.rehearsals, usable_cores())
        return by_refitting(training.examples, training.columns, training.subjects, training.wishes, usable_cores())

    @functools.cached_property
    def familiar(self) -> Familiar:
        return find_familiar(self.predictor)

    def predict(self, new: Any, level: float | None = None, **reading: Any) -> pl.DataFrame:
        """One row for each new row: its IDs, the `prediction`, class probabilities, and the column that is `unusual`.

        Args:
            new: A path, a pandas, Polars or Arrow table, or a dict for one row.
            level: Such as 0.9. Adds the interval `low` to `high`, or the `plausible` classes, which hold the truth
                about that often.
            **reading: Options for reading a file, such as `sheet`.
        """
        settings = Reading.named(reading)
        frames = self.predict_batches(read_batches(new, settings, self.training.schema.names), settings, level)
        return pl.concat(frames, how="diagonal_relaxed")

    def predict_batches(
        self,
        batches: Iterable[Cells],
        reading: Reading,
        level: float | None = None,
        ids: Sequence[str | int] = (),
        run: Callable[..., Iterator[pl.DataFrame]] = _here,
    ) -> Iterator[pl.DataFrame]:
        """The same piece by piece, in bounded memory. `run` may do the pieces elsewhere."""
        check_level(level)
        if self.task == "classification" or level is not None:
            _ = self.calibration  # once, before the model is sent anywhere
        done = alone = 0

        def jobs() -> Iterator[tuple[Any, ...]]:
            nonlocal alone
            for queries in read_queries(batches, self.training.schema, reading, ids):
                alone -= int((~queries.usable).sum())
                for span in spans(len(queries.values), self.predictor.block) or [slice(0, 0)]:
                    carried = [column[span] for column in queries.ids]
                    yield carried, queries.values[span], queries.usable[span], level

        with progress.task("Predicting") as report:
            for frame in run(_piece, self, jobs()):
                alone += frame["prediction"].null_count()
                yield frame
                report(done := done + len(frame))
        if alone:
            note(f"No answer for {counted(alone, 'row')} with no training row within the radius.")

    def answers(self, cells: Cells, scores: bool) -> Answers:
        """The raw scores for every row, even one with nothing usable in it."""
        table = conform(cells, self.training.schema, Reading())
        note(*table.notes)
        return self.predictor.answer_all(feature_values(table, self.training.schema.needed), scores=scores)

    def results(self, values: Array, usable: Array, level: float | None) -> list[pl.Series]:
        """The columns of a prediction, with empty cells where there is no answer."""
        count, values = len(values), values if usable.any() else self.training.examples.values[:1]
        answers = self.predictor.answer(values)
        if level is not None and self.calibration is None:
            raise InputError("There are too few rows to give a level. Leave it out, or add rows.")
        columns = self._classes(answers, level) if self.task == "classification" else self._values(answers, level)
        strange = self.familiar.strangest(self.predictor, values, answers)
        strange = np.where(strange < 0, unseen_columns(values, self.training.schema), strange)
        columns["unusual"] = _pick(pl.Series(self.features), strange)
        answered = usable & ~np.isnan(answers.scores[:, 0])
        rows = np.where(answered, np.arange(count), -1)
        return [
            (column if count and answered.all() else _pick(column, rows)).alias(name)
            for name, column in columns.items()
        ]

    def _classes(self, answers: Answers, level: float | None) -> dict[str, pl.Series]:
        classes, calibration = self.training.classes, self.calibration
        answers = answers._replace(scores=np.nan_to_num(answers.scores))
        chances = calibration.probabilities(answers.scores) if calibration else np.full(answers.scores.shape, np.nan)
        own = chances[np.arange(len(chances)), answers.labels]
        columns = {"prediction": _pick(classes, answers.labels), "probability": pl.Series(own, nan_to_null=True)}
        if calibration and level is not None:
            rows, labels = np.nonzero(calibration.plausible(answers._replace(labels=answers.labels.clip(0)), level))
            pairs = pl.DataFrame({"row": rows, "label": classes.gather(labels), "doubt": -chances[rows, labels]})
            columns["plausible"] = (
                pairs.sort("row", "doubt", maintain_order=True)
                .group_by("row", maintain_order=True)
                .agg("label")["label"]
            )
        if len(classes) <= _LISTED_CLASSES:
            columns |= {
                f"probability_{label}": pl.Series(chance, nan_to_null=True)
                for label, chance in zip(classes, chances.T, strict=True)
            }
        return columns

    def _values(self, answers: Answers, level: float | None) -> dict[str, pl.Series]:
        columns = {"prediction": answers.scores[:, 0]}
        if level is not None and self.calibration:
            margins, (least, most) = self.calibration.margins(answers, level), self.predictor.limits
            # A target that never changed sign is taken to keep it.
            columns["low"] = (columns["prediction"] - margins).clip(0 if least >= 0 else -math.inf)
            columns["high"] = (columns["prediction"] + margins).clip(max=0 if most <= 0 else math.inf)
        if self.training.target.kind == "date":
            return {
                name: pl.Series(map(self.training.target.show, days), dtype=pl.String) for name, days in columns.items()
            }
        return {name: pl.Series(values) for name, values in columns.items()}

    def explain(self, row: Any, level: float | None = None, **reading: Any) -> Explanation:
        """Why one new row gets its prediction: the neighbours, their shares of the vote, and each adjustment."""
        settings = Reading.named(reading)
        explanations = self.explain_batches(read_batches(row, settings, self.training.schema.names), settings, level)
        first = next(explanations, None)
        if first is None or next(explanations, None):
            raise InputError("explain takes exactly one row. Call it for each row in turn.")
        return first

    def explain_batches(
        self, batches: Iterable[Cells], reading: Reading, level: float | None = None
    ) -> Iterator[Explanation]:
        """The same for each of many rows."""
        check_level(level)
        for queries in read_queries(batches, self.training.schema, reading):
            for row in range(len(queries.values)):
                yield self.explain_row(queries, row, level)

    def explain_row(self, queries: Queries, row: int, level: float | None) -> Explanation:
        one = slice(row, row + 1)
        results = self.results(queries.values[one], queries.usable[one], level)
        result = {column.name: column.to_list()[0] for column in results}
        return explain(self.training, self.predictor, queries, row, result)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with its training rows, to one file. An existing file is replaced only by a whole one."""
        check_destination(Path(path), [self._source])
        storage.write(storage.Saved(self.training, self.design, self.calibration, self.familiar), Path(path))

    def blocks(self) -> list[Block]:
        ranked = [(name, f"{share:.0%}") for name, share in list(self.importance.items())[:15]]
        return [*decisions(self.training, self.design), Listing(["column", "importance"], ranked)]


def _piece(model: Model, ids: list[pl.Series], *rows: Any) -> pl.DataFrame:
    return side_by_side(ids, model.results(*rows))


def check_unsettled(model: Model, options: Options, allowed: Sequence[str], name: str = "the model") -> None:
    """Refuse an option that fitting has settled, unless it is `allowed` or merely repeats what was settled."""
    for option in options.given():
        repeated = option in ("target", "task") and getattr(options, option) == getattr(model, option)
        if option not in allowed and not repeated:
            raise InputError(f"The option {option} was settled when {name} was fitted. Leave it out, or fit again.")


def check_level(level: Any) -> None:
    if level is not None and not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")


def _pick(values: pl.Series, places: Array) -> pl.Series:
    """With an empty cell for a place of -1."""
    indices = pl.Series(places, dtype=pl.Int64)
    return values.gather(indices.set(indices < 0, None))


def fit(table: Any, target: str | int | None = None, **options: Any) -> Model:
    """Learn to predict one column of a table from the others.

    Args:
        table: A path, or a pandas, Polars or Arrow table.
        target: A column's name, or its position from 1. The default is the last column.
        **options: Those of the command, such as `k`, `metric` or `ignore`. What is not set is chosen from the data.

    >>> model = fit({"height": [150, 155, 160, 180, 185, 190], "size": list("SSSLLL")})
    >>> model.predict({"height": 183})["prediction"].item()
    'L'
    """
    return Model(prepare(table, Options.named(options | {"target": target}))[0], source=table)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a saved model. The file holds only data, so this runs no code from it."""
    check_not_forked()
    with storage.read(Path(path)) as saved:
        model = Model(saved.training, Fit(saved.design))
        model.calibration, model.familiar = saved.calibration, saved.familiar
        model.results(saved.training.examples.values[:1], np.ones(1, bool), None)
    return model
