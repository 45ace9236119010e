"""A fitted model at work: from new rows' values to the columns of a prediction. `Model` is its public face."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin import progress
from nearkin.compiled.threads import batches
from nearkin.errors import InputError
from nearkin.forks import check_not_forked
from nearkin.learn.attribution import permutation_importance
from nearkin.learn.holdout import Split
from nearkin.learn.selection import Fit
from nearkin.model import file
from nearkin.model.branch import Answers, Branch
from nearkin.model.explanation import Explanation, explain
from nearkin.model.file.contents import Contents
from nearkin.model.queries import Queries, side_by_side
from nearkin.model.results import result_columns
from nearkin.model.training import Training
from nearkin.options import Options
from nearkin.tables.categories import UNSEEN
from nearkin.tables.cells import Array, counted


class NewRows(NamedTuple):
    X: Array
    branches: Array  # the place, among the training's splits, of the one that serves each row
    unseen: Array  # the first column with a level or a gap that training lacks, or -1
    values: Array  # as they were read
    usable: Array

    def take(self, rows: Array | slice) -> NewRows:
        return NewRows(*(part[rows] for part in self))


def _here(function: Callable[..., Any], model: FittedModel, jobs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    return (function(model, *job) for job in jobs)


class FittedModel:
    """The `main` branch serves rows like the training rows. The others are fitted on first need."""

    def __init__(self, training: Training, fit: Fit | None = None) -> None:
        self.training, self.main = training, Branch(training, "shuffled", fit)
        self._branches: dict[Split, Branch] = {"shuffled": self.main}

    def branch(self, split: Split) -> Branch:
        if split not in self._branches:
            self._branches[split] = Branch(self.training, split, main=self.main)
        return self._branches[split]

    @staticmethod
    def load(path: Path) -> FittedModel:
        check_not_forked()
        with file.read(path) as (training, (main, *others)):
            model = FittedModel(training, Fit(main.ensemble, (), main.trend_values))
            model._branches |= {
                each.split: Branch(training, each.split, Fit(each.ensemble, (), each.trend_values), model.main)
                for each in others
            }
            for saved in main, *others:
                branch = model.branch(saved.split)
                branch.calibration, branch.novelty = saved.calibration, saved.novelty
                result_columns(
                    training, branch.answer(training.dataset.X[:1], training.values[:1], None), np.ones(1, bool)
                )
        return model

    def contents(self) -> Contents:
        """All that the model could need is fitted now."""
        return Contents(self.training, tuple(self.branch(split).saved() for split in self.training.splits))

    def save(self, path: Path) -> None:
        file.write(self.contents(), path)

    @functools.cached_property
    def importance(self) -> dict[str, float]:
        shares = permutation_importance(self.main.predictor, self.training.feature_map.sources).tolist()
        return dict(sorted(zip(self.training.names, shares, strict=True), key=lambda pair: -pair[1]))

    def check_unsettled(self, options: Options, allowed: Sequence[str], name: str = "the model") -> None:
        """Refuse an option that fitting has settled, unless it is `allowed` or merely repeats what was settled."""
        settled = {"target": self.training.target.name, "task": self.training.task}
        for option in options.given():
            if option not in allowed and getattr(options, option) != settled.get(option):
                raise InputError(f"The option {option} was settled when {name} was fitted. Leave it out, or fit again.")

    def _loss(self, split: Split) -> float:
        calibration = self.branch(split).calibration
        return calibration.loss if calibration else np.inf

    def new_rows(self, queries: Queries) -> NewRows:
        """A row that is both later and of a new subject goes to the branch with the larger errors."""
        training, (values, usable, _, cells) = self.training, queries
        applies: dict[Split, Array] = {}
        if training.time is not None:
            applies["time"] = usable & (values[:, training.time] > training.schema.features[training.time].high)
        if subjects := training.subjects:
            given = cells is not None and subjects.column in cells.frame.columns
            applies["group"] = usable & (~subjects.are_known(cells.frame[subjects.column]) if cells and given else True)
        both = len(applies) == 2 and (applies["time"] & applies["group"]).any()
        branches = np.zeros(len(values), int)
        for split in sorted(applies, key=self._loss) if both else applies:
            branches[applies[split]] = training.splits.index(split)
        subject = training.split_column("group")  # a new one is expected
        is_category = np.array([c.kind == "category" and c.name != subject for c in training.schema.features])
        strange = (is_category & (values == UNSEEN)) | training.gap_model.gaps(values)
        unseen = np.where(strange.any(axis=1), strange.argmax(axis=1), -1)
        X = training.feature_map.transform(training.gap_model.estimated(values), cells)
        return NewRows(X, branches, unseen, values, usable)

    def answer(self, rows: NewRows, level: float | None = None, calibrated: bool = True) -> Answers:
        blocks, places = [], []
        for number in np.flatnonzero(np.bincount(rows.branches)):
            branch, ours = self.branch(self.training.splits[number]), np.flatnonzero(rows.branches == number)
            for span in batches(len(ours), branch.predictor.block):
                blocks.append(branch.answer(rows.X[ours[span]], rows.values[ours[span]], level, calibrated=calibrated))
            places.append(ours)
        answers = Answers.joined(blocks)
        return answers if len(places) == 1 else Answers(*(part[np.argsort(np.concatenate(places))] for part in answers))

    def _columns(self, rows: NewRows, answers: Answers) -> list[pl.Series]:
        unusual = np.where(answers.unusual < 0, rows.unseen[: len(answers.unusual)], answers.unusual)
        return result_columns(self.training, answers._replace(unusual=unusual), rows.usable)

    def frame(self, ids: list[pl.Series], rows: NewRows, level: float | None) -> pl.DataFrame:
        if not rows.usable.any():  # a training row stands in, to give the columns
            rows = NewRows(
                self.training.dataset.X[:1], np.zeros(1, int), np.full(1, -1), self.training.values[:1], rows.usable
            )
        return side_by_side(ids, self._columns(rows, self.answer(rows, level)))

    def predict(
        self,
        new: Iterable[Queries],
        level: float | None,
        notes: list[str],
        run: Callable[..., Iterator[pl.DataFrame]] = _here,
    ) -> Iterator[pl.DataFrame]:
        """Piece by piece, in bounded memory. `run` may do the pieces elsewhere."""
        check_level(level)
        if run is not _here:
            self.contents()  # once, before the model is sent anywhere
        done = alone = 0

        def jobs() -> Iterator[tuple[Any, ...]]:
            nonlocal alone
            for queries in new:
                alone, rows = alone - int((~queries.usable).sum()), self.new_rows(queries)
                for span in batches(len(rows.X), self.main.predictor.block) or [slice(0, 0)]:
                    yield [column[span] for column in queries.ids], rows.take(span), level

        with progress.task("Predicting") as report:
            for frame in run(FittedModel.frame, self, jobs()):
                alone += frame["prediction"].null_count()
                yield frame
                report(done := done + len(frame))
        if alone:
            notes.append(f"No answer for {counted(alone, 'row')} with no training row within the radius.")

    def explain(self, queries: Queries, level: float | None) -> Iterator[Explanation]:
        check_level(level)
        rows = self.new_rows(queries)
        for at in range(len(rows.X)):
            row, branch = rows.take(slice(at, at + 1)), self.branch(self.training.splits[rows.branches[at]])
            answers = branch.answer(row.X, row.values, level, searches := branch.predictor.search(row.X))
            result = {column.name: column.to_list()[0] for column in self._columns(row, answers)}
            yield explain(branch, queries, at, row.X, result, answers, searches)


def check_level(level: Any) -> None:
    if level is not None and not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
