"""An honest score: from rows that took no part in any choice."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nearkin.compiled.cores import usable_cores
from nearkin.errors import InputError, note
from nearkin.learn.crossfit import make_folds, out_of_fold
from nearkin.learn.examples import moments
from nearkin.learn.fitting import Wishes, fit_design
from nearkin.learn.predictor import Answers, Predictor
from nearkin.model.display import Block, Listing, Shown, show
from nearkin.model.training import Training, feature_values, make_wishes, prepare
from nearkin.options import Options
from nearkin.tables.cells import Array, as_text, counted, listing, quote
from nearkin.tables.matching import conform, pair_columns
from nearkin.tables.sources import read_cells

_FOLDS, _MOST_SCORED = 5, 4000  # rows of each fold
_MANY_COPIES = 0.05
_SHOWN_CLASSES = 30
TEXTBOOK = make_wishes(Options(plain=True))


class _Trial(NamedTuple):
    """Class numbers or values for each scored row: -1 is a class that training lacks, and -2 or NaN no answer."""

    truth: Array
    ours: Array
    textbook: Array
    guess: Array
    copied: Array  # whether training holds a row with the same features


@dataclass(frozen=True, repr=False)
class Evaluation(Shown):
    """The scores are attributes, and the keys of `to_dict()`: `accuracy` or `rmse`, `spread`, `guessing` and more."""

    scores: dict[str, Any]
    truth: Array
    predicted: Array

    def __getattr__(self, name: str) -> Any:
        if name not in self.__dict__.get("scores", ()):
            raise AttributeError(f"This evaluation has no {name!r}.")
        return self.scores[name]

    def to_dict(self) -> dict[str, Any]:
        return dict(self.scores)

    def blocks(self) -> list[Block]:
        s, classes = self.scores, self.task == "classification"
        name, figure = ("accuracy", "{:.3f}".format) if classes else ("RMSE", show)
        measure = name.lower()
        rows = [
            ("nearkin", f"{figure(s[measure])} ± {figure(s['spread']) if classes else show(s['spread'], 2)}"),
            ("textbook kNN", figure(s["textbook"])),
            ("guessing", figure(s["guessing"])),
        ]
        lines: list[Block] = [
            f"{quote(s['target'])} ({self.task}), scored on {counted(s['scored'], 'row')} by {s['method']}. "
            "The ± is one standard error.",
            Listing(["", name], rows),
        ]
        if not classes:
            lines.append(f"MAE {show(s['mae'])}, R² {'undefined' if s['r2'] is None else show(s['r2'], 3)}.")
        elif s["unbalanced"]:
            lines.append(
                "The classes are unbalanced. Balanced accuracy, the mean over classes, "
                f"is {s['balanced_accuracy']:.3f}."
            )
        if copies := s.get("copies"):
            rest = f" On the others the {name} is {figure(copies[measure])}." if measure in copies else ""
            lines.append(f"{copies['share']:.0%} of the scored rows have an exact copy in training.{rest}")
        if s.get("unseen_labels"):
            lines.append(f"Training lacks the label {listing(s['unseen_labels'])}. Those rows count as wrong.")
        if s["unanswered"]:
            lines.append(
                f"No answer for {counted(s['unanswered'], 'row')}: "
                f"{'they count as wrong' if classes else 'they are not scored'}."
            )
        if s.get("confusion") and len(s["labels"]) <= _SHOWN_CLASSES:
            counts = [(label, *row) for label, row in zip(s["labels"], s["confusion"], strict=True)]
            lines.append(Listing(["actual \\ predicted", *map(str, s["labels"])], counts))
        return lines


def _predicted(answers: Answers, classes: int) -> Array:
    return np.where(answers.labels < 0, -2, answers.labels) if classes else answers.scores[:, 0]


def _guess(targets: Array, classes: int, count: int) -> Array:
    return np.full(count, np.bincount(targets).argmax() if classes else moments(targets)[0])


def row_kinds(values: Array) -> Array:
    """A number for each row that equal rows share."""
    cells = np.ascontiguousarray(np.where(np.isnan(values), np.nan, values + 0.0))
    return np.unique(cells.view(f"V{8 * cells.shape[1]}").ravel(), return_inverse=True)[1]


def _cross_validate(training: Training) -> tuple[_Trial, str]:
    examples, classes = training.examples, training.examples.classes
    folds = make_folds(examples, training.subjects, _FOLDS)
    if not folds:
        raise InputError(
            f"Scoring needs at least two {'rows' if training.subjects is None else 'groups'}. "
            "Check the --target, or pass --test."
        )
    found = {
        wishes: out_of_fold(
            examples, training.columns, wishes, usable_cores(), folds, "Cross-validating", _MOST_SCORED, scores=False
        )
        for wishes in dict.fromkeys([training.wishes, TEXTBOOK])
    }
    scored, kinds = found[TEXTBOOK][0], row_kinds(examples.values)
    pairs = list(zip(folds, scored, strict=True))
    trial = _Trial(
        truth=examples.targets[np.concatenate(scored)],
        ours=_predicted(found[training.wishes][1], classes),
        textbook=_predicted(found[TEXTBOOK][1], classes),
        guess=np.concatenate([_guess(np.delete(examples.targets, fold), classes, len(rows)) for fold, rows in pairs]),
        copied=np.concatenate([np.isin(kinds[rows], np.delete(kinds, fold)) for fold, rows in pairs]),
    )
    return trial, f"{len(folds)}-fold cross-validation{' by group' * (training.subjects is not None)}"


def _test(training: Training, source: Any, options: Options) -> tuple[_Trial, list[str]]:
    examples, target = training.examples, training.target
    cells = read_cells(source, options, training.schema.names)
    if target.name not in pair_columns(cells, training.schema):
        raise InputError(f"{cells.origin} has no {quote(target.name)} to score against. To fill it in, use predict.")
    table = conform(cells, training.schema, options, also=[target])
    truth, values = table.values[target.name], feature_values(table, training.schema.needed)
    labelled = truth != -1 if target.kind == "category" else ~np.isnan(truth)
    if not labelled.any():
        raise InputError(f"{table.cells.origin} has no row with a {quote(target.name)} to score against.")
    note(*table.notes)
    if not labelled.all():
        note(f"Not scored: {counted(int((~labelled).sum()), 'test row')} with no target.")
    usable = table.usable(training.schema.needed)[labelled]
    truth, values, unseen = truth[labelled], values[labelled], []
    if examples.classes:
        truth = np.where(np.isin(truth, training.labels), np.searchsorted(training.labels, truth), -1)
        unseen = as_text(table.cells.frame[target.name]).filter(labelled).filter(truth < 0).unique().sort().to_list()

    def answer(wishes: Wishes) -> Array:
        design = fit_design(examples, training.columns, wishes, usable_cores()).design
        answers = Predictor(design, examples, usable_cores()).answer_all(values, scores=False)
        return np.where(usable, _predicted(answers, examples.classes), -2 if examples.classes else np.nan)

    kinds = row_kinds(np.vstack([values, examples.values]))
    copied = np.isin(kinds[: len(truth)], kinds[len(truth) :])
    guess = _guess(examples.targets, examples.classes, len(truth))
    return _Trial(truth, answer(training.wishes), answer(TEXTBOOK), guess, copied), unseen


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
    classes, training = training.examples.classes, training.ordered
    if test is None:
        (trial, method), unseen = _cross_validate(training), list[str]()
    else:
        (trial, unseen), method = _test(training, test, options), "a separate test table"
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
    return Evaluation(scores, trial.truth, trial.ours)


def evaluate(table: Any, target: str | int | None = None, test: Any = None, **options: Any) -> Evaluation:
    """Score the model that `fit` would make, by cross-validation or on a `test` table, beside simpler rivals."""
    settings = replace(Options.named(options), target=target)
    return evaluate_training(prepare(table, settings)[0], settings, test)
