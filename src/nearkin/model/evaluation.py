"""An honest score: from rows that took no part in any choice."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Unpack

import numpy as np

from nearkin.errors import InputError, warn
from nearkin.learn.dataset import moments
from nearkin.learn.ensemble import Predictor, RawPrediction
from nearkin.learn.fitting import Hyperparameters, fit_ensemble
from nearkin.learn.folds import cross_predict, make_folds
from nearkin.model.display import Block, Renderable, TableBlock, format_cell
from nearkin.model.preparing import feature_values, hyperparameters, prepare
from nearkin.model.training import Training
from nearkin.options import Keywords, Options, documented
from nearkin.tables.cells import Array, as_text, counted, listing, quote
from nearkin.tables.matching import conform, pair_columns
from nearkin.tables.sources import read_cells

_FOLDS, _MOST_SCORED = 5, 4000  # rows of each fold
_MANY_COPIES = 0.05
_SHOWN_CLASSES = 30
TEXTBOOK = hyperparameters(Options(plain=True))


class _Trial(NamedTuple):
    """Class numbers or values for each scored row: -1 is a class that training lacks, and -2 or NaN no answer."""

    truth: Array
    ours: Array
    textbook: Array
    guess: Array
    copied: Array  # whether training holds a row with the same features


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluation(Renderable):
    """A score that does not apply to the task is None, and is left out of `to_dict()`."""

    task: str
    rows: int
    accuracy: float | None = None
    rmse: float | None = None
    spread: float  # one standard error of that score
    guessing: float  # the score of always giving the commonest class, or the mean
    textbook: float  # the score of plain kNN
    target: str
    method: str
    scored: int
    unanswered: int
    labels: list[Any] | None = None
    unseen_labels: list[str] | None = None
    balanced_accuracy: float | None = None
    unbalanced: bool | None = None
    confusion: list[list[int]] | None = None  # a row for each true label, and a column for each predicted one
    mae: float | None = None
    r2: float | None = None
    copies: dict[str, float] | None = None  # the `share` of rows with a copy in training, and the others' score
    notes: list[str]
    _trial: _Trial = field(compare=False)

    def to_dict(self) -> dict[str, Any]:
        scores = {
            name: value for name, value in vars(self).items() if value is not None and name not in ("notes", "_trial")
        }
        return scores if self.rmse is None else scores | {"r2": self.r2}

    def _blocks(self) -> list[Block]:
        classify = self.task == "classification"
        name, figure = ("accuracy", "{:.3f}".format) if classify else ("RMSE", format_cell)
        measure, spread = name.lower(), figure(self.spread) if classify else format_cell(self.spread, 2)
        rows = [("nearkin", f"{figure(getattr(self, measure))} ± {spread}")]
        rows += [("textbook kNN", figure(self.textbook)), ("guessing", figure(self.guessing))]
        scored = f"{quote(self.target)} ({self.task}), scored on {counted(self.scored, 'row')} by {self.method}."
        lines: list[Block] = [f"{scored} The ± is one standard error.", TableBlock(["", name], rows)]
        if not classify:
            lines.append(f"MAE {format_cell(self.mae)}, R² {format_cell(self.r2, 3) or 'undefined'}.")
        elif self.unbalanced:
            mean = figure(self.balanced_accuracy)
            lines.append(f"The classes are unbalanced. Balanced accuracy, the mean over classes, is {mean}.")
        if self.copies:
            rest = f" On the others the {name} is {figure(self.copies[measure])}." if measure in self.copies else ""
            lines.append(f"{self.copies['share']:.0%} of the scored rows have an exact copy in training.{rest}")
        if self.unseen_labels:
            lines.append(f"Training lacks the label {listing(self.unseen_labels)}. Those rows count as wrong.")
        if self.unanswered:
            fate = "they count as wrong" if classify else "they are not scored"
            lines.append(f"No answer for {counted(self.unanswered, 'row')}: {fate}.")
        if self.labels and self.confusion and len(self.labels) <= _SHOWN_CLASSES:
            counts = [(label, *row) for label, row in zip(self.labels, self.confusion, strict=True)]
            lines.append(TableBlock(["actual \\ predicted", *map(str, self.labels)], counts))
        return lines


def _predicted(raw: RawPrediction, classes: int) -> Array:
    return np.where(raw.labels < 0, -2, raw.labels) if classes else raw.scores[:, 0]


def _guess(targets: Array, classes: int, count: int) -> Array:
    return np.full(count, np.bincount(targets).argmax() if classes else moments(targets)[0])


def duplicate_ids(values: Array) -> Array:
    """A number for each row that equal rows share."""
    cells = np.ascontiguousarray(np.where(np.isnan(values), np.nan, values + 0.0))
    return np.unique(cells.view(f"V{8 * cells.shape[1]}").ravel(), return_inverse=True)[1]


def _cross_validate(training: Training) -> tuple[_Trial, str]:
    dataset, classes = training.dataset, training.dataset.n_classes
    folds = make_folds(training.problem, _FOLDS)
    if not folds:
        raise InputError(
            f"Scoring needs at least two {'rows' if training.subjects is None else 'groups'}. "
            "Check the --target, or pass --test."
        )
    found = {
        settings: cross_predict(
            training.problem._replace(settings=settings), folds, "Cross-validating", _MOST_SCORED, False
        )
        for settings in dict.fromkeys([training.settings, TEXTBOOK])
    }
    kinds, pairs = duplicate_ids(training.values), [(fold, fold[:_MOST_SCORED]) for fold in folds]
    trial = _Trial(
        truth=dataset.y[found[TEXTBOOK][0]],
        ours=_predicted(found[training.settings][1], classes),
        textbook=_predicted(found[TEXTBOOK][1], classes),
        guess=np.concatenate([_guess(np.delete(dataset.y, fold), classes, len(rows)) for fold, rows in pairs]),
        copied=np.concatenate([np.isin(kinds[rows], np.delete(kinds, fold)) for fold, rows in pairs]),
    )
    return trial, f"{len(folds)}-fold cross-validation{' by group' * (training.subjects is not None)}"


def _test(training: Training, source: Any, options: Options, notes: list[str]) -> tuple[_Trial, list[str]]:
    dataset, target = training.dataset, training.target
    cells = read_cells(source, options, training.schema.names)
    if target.name not in pair_columns(cells, training.schema):
        raise InputError(f"{cells.origin} has no {quote(target.name)} to score against. To fill it in, use predict.")
    table = conform(cells, training.schema, options, also=[target])
    truth, values = table.values[target.name], feature_values(table, training.schema.features)
    labelled = truth != -1 if target.kind == "category" else ~np.isnan(truth)
    if not labelled.any():
        raise InputError(f"{table.cells.origin} has no row with a {quote(target.name)} to score against.")
    notes += table.notes
    if not labelled.all():
        notes.append(f"Not scored: {counted(int((~labelled).sum()), 'test row')} with no target.")
    usable = table.usable(training.schema.features)[labelled]
    truth, values, unseen = truth[labelled], values[labelled], []
    if dataset.n_classes:
        truth = np.where(np.isin(truth, training.labels), np.searchsorted(training.labels, truth), -1)
        unseen = as_text(table.cells.frame[target.name]).filter(labelled).filter(truth < 0).unique().sort().to_list()

    def answer(settings: Hyperparameters) -> Array:
        predictor = Predictor(fit_ensemble(training.problem._replace(settings=settings)).ensemble, dataset, None)
        raw = predictor.predict_all(training.feature_map.transform(values), scores=False)
        return np.where(usable, _predicted(raw, dataset.n_classes), -2 if dataset.n_classes else np.nan)

    kinds = duplicate_ids(np.vstack([values, training.values]))
    copied = np.isin(kinds[: len(truth)], kinds[len(truth) :])
    guess = _guess(dataset.y, dataset.n_classes, len(truth))
    return _Trial(truth, answer(training.settings), answer(TEXTBOOK), guess, copied), unseen


def _score(predicted: Array, truth: Array, classes: int) -> tuple[float, float]:
    """The accuracy or RMSE, and its standard error."""
    if classes:
        return float((predicted == truth).mean()), float((predicted == truth).std() / np.sqrt(len(truth)))
    errors = (predicted - truth)[~np.isnan(predicted)]
    if not len(errors):
        raise InputError("No row got an answer, so there is nothing to score. Use a larger --radius.")
    unit = float(np.abs(errors).max()) or 1.0
    squares = np.square(errors / unit)
    return unit * float(np.sqrt(squares.mean())), unit * float(squares.std() / 2 / np.sqrt(squares.sum() or 1))


def _class_scores(trial: _Trial, classes: int) -> dict[str, Any]:
    known = trial.truth >= 0
    sizes = np.bincount(trial.truth[known], minlength=classes)
    rights = np.bincount(trial.truth[trial.ours == trial.truth], minlength=classes)[sizes > 0] / sizes[sizes > 0]
    scores: dict[str, Any] = {
        "balanced_accuracy": float(rights.sum() / max(len(rights), 1)),
        "unbalanced": bool(sizes.max() > 1.5 * sizes[sizes > 0].min(initial=sizes.max())),
    }
    if classes <= 1000:
        cells = (trial.truth * classes + trial.ours)[known & (trial.ours >= 0)]
        scores["confusion"] = np.bincount(cells, minlength=classes**2).reshape(classes, classes).tolist()
    return scores


def evaluate_training(training: Training, options: Options, test: Any = None) -> Evaluation:
    classes, training = training.dataset.n_classes, training.ordered
    notes = list(training.notes)
    if test is None:
        (trial, method), unseen = _cross_validate(training), list[str]()
    else:
        (trial, unseen), method = _test(training, test, options, notes), "a separate test table"
    measure = "accuracy" if classes else "rmse"
    score, spread = _score(trial.ours, trial.truth, classes)
    answered = trial.ours >= 0 if classes else ~np.isnan(trial.ours)
    scores: dict[str, Any] = {
        "task": training.task,
        "rows": len(training.lines if test is None else trial.truth),
        measure: score,
        "spread": spread,
        "guessing": _score(trial.guess, trial.truth, classes)[0],
        "textbook": _score(trial.textbook, trial.truth, classes)[0],
        "target": training.target.name,
        "method": method,
        "scored": len(trial.truth),
        "unanswered": int((~answered).sum()),
    }
    if classes:
        scores |= {"labels": training.classes.to_list(), "unseen_labels": unseen, **_class_scores(trial, classes)}
    else:
        truth = trial.truth[answered]
        scores["mae"] = moments(np.abs(trial.ours[answered] - truth))[0]
        scores["r2"] = 1 - (score / moments(truth)[1]) ** 2 if truth.min() < truth.max() else None
    if trial.copied.mean() >= _MANY_COPIES:
        scores["copies"] = {"share": float(trial.copied.mean())}
        if (fresh := ~trial.copied & (answered | bool(classes))).any():
            scores["copies"][measure] = _score(trial.ours[fresh], trial.truth[fresh], classes)[0]
    return Evaluation(**scores, notes=notes, _trial=trial)


@documented(Options)
def evaluate(table: Any, target: str | int | None = None, test: Any = None, **options: Unpack[Keywords]) -> Evaluation:
    """Score the model that `fit` would make, beside textbook kNN and guessing.

    Args:
        table: A path, or a pandas, Polars or Arrow table.
        test: A table to score on. Without one, the score is by cross-validation.
    """
    settings = Options.named({**options, "target": target})
    evaluation = evaluate_training(prepare(table, settings)[0], settings, test)
    warn(evaluation.notes)
    return evaluation
