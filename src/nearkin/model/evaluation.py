"""An honest score: from rows that took no part in any choice, held out in the way that new rows will differ."""

from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from nearkin.errors import warn
from nearkin.learn.holdout import Split
from nearkin.model.display import Block, Renderable, TableBlock, format_cell
from nearkin.model.preparing import prepare
from nearkin.model.scores import amount_scores, class_scores, mean_cost, score, standard_error, times_worse
from nearkin.model.training import Training
from nearkin.model.trials import Trial, cross_validate, on_test_table
from nearkin.options import Keywords, Options, documented
from nearkin.tables.cells import counted, listing, quote

_MANY_COPIES = 0.05
_SHOWN_CLASSES = 30
_RARE = 0.2  # of the rows
_PLAINLY_WORSE = 5  # times the loss, which the smaller folds alone would not explain
_METHODS = "nearkin", "textbook kNN", "guessing"


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluation(Renderable):
    """A score that does not apply to the task is None, and is left out of `to_dict()`."""

    task: str
    rows: int
    accuracy: float | None = None
    rmse: float | None = None
    spread: float  # one standard error of that score
    guessing: float  # the score of always giving the same answer
    textbook: float  # the score of plain kNN
    target: str
    split: str  # "shuffled", "time", "group" or "test"
    split_by: str | None = None  # the column of times or subjects
    shuffled: float | None = None  # that split's score, if it is not the headline
    method: str
    scored: int
    unanswered: int
    labels: list[Any] | None = None
    unseen_labels: list[str] | None = None
    balanced_accuracy: float | None = None
    unbalanced: bool | None = None
    within_one: float | None = None  # the share that is right or in the next class
    auc: float | None = None
    average_precision: float | None = None
    log_loss: float | None = None
    rarer: Any = None  # of two classes, the one that those scores and the cut-offs are about
    cut_offs: list[dict[str, float]] | None = None  # a `probability`, its `recall` and `precision`, the share `flagged`
    cost: dict[str, float] | None = None  # for each row, of `nearkin`, `textbook` and `guessing`
    confusion: list[list[int]] | None = None  # a row for each true label, and a column for each predicted one
    mae: float | None = None
    mape: float | None = None  # a share, not a percentage
    r2: float | None = None
    copies: dict[str, float] | None = None  # the `share` of rows with a copy in training, and the others' score
    notes: list[str]
    _trial: Trial = field(compare=False)

    def to_dict(self) -> dict[str, Any]:
        scores = {
            name: value for name, value in vars(self).items() if value is not None and name not in ("notes", "_trial")
        }
        return scores if self.rmse is None else scores | {"r2": self.r2}

    def _figure(self, value: float | None, digits: int = 4) -> str:
        return f"{value:.3f}" if self.task == "classification" else format_cell(value, digits)

    @property
    def _measure(self) -> str:
        return "accuracy" if self.task == "classification" else "RMSE"

    def _ranking(self) -> str | None:
        """If one of two classes is rare, how well it is told from the other."""
        if not (self.cut_offs and self.labels):
            return None
        if (rate := float(np.mean(self._trial.truth == self.labels.index(self.rarer)))) > _RARE:
            return None
        return (
            f"Only {rate:.1%} of the rows are {quote(self.rarer)}, so accuracy says little. The model ranks those rows "
            f"with an AUC of {self.auc:.3f} (0.5 by chance) and an average precision of {self.average_precision:.3f} "
            f"({rate:.3f} by chance)."
        )

    def _which_applies(self) -> str | None:
        if self.shuffled is None:
            return None
        new, known = "rows dated after the table", "a row among the known dates"
        if self.split == "group":
            new, known = f"rows of a new {quote(self.split_by)}", "one that the table knows"
        return f"That score is for {new}; for {known}, the {self._measure} is {self._figure(self.shuffled)}."

    def _scores(self) -> TableBlock:
        ours = f"{self._figure(getattr(self, self._measure.lower()))} ± {self._figure(self.spread, 2)}"
        columns = {self._measure: [ours, self._figure(self.textbook), self._figure(self.guessing)]}
        if self.cost:
            columns = {"cost of mistakes, a row": [f"{cost:.3f}" for cost in self.cost.values()], **columns}
        return TableBlock(["", *columns], list(zip(_METHODS, *columns.values(), strict=True)))

    def _details(self) -> list[Block]:
        lines: list[Block] = []
        if self.task == "regression":
            relative = "" if self.mape is None else f", MAPE {self.mape:.1%}"
            lines.append(f"MAE {format_cell(self.mae)}{relative}, R² {format_cell(self.r2, 3) or 'undefined'}.")
        if self.unbalanced:
            mean = self._figure(self.balanced_accuracy)
            lines.append(f"The classes are unbalanced. Balanced accuracy, the mean over classes, is {mean}.")
        if self.within_one is not None:
            lines.append(
                f"The classes have an order, and {self.within_one:.1%} of the answers are right or one class off."
            )
        if self.copies:
            others = self.copies.get(self._measure.lower())
            rest = "" if others is None else f" On the others the {self._measure} is {self._figure(others)}."
            lines.append(f"{self.copies['share']:.0%} of the scored rows have an exact copy in training.{rest}")
        if self.unseen_labels:
            lines.append(f"Training lacks the label {listing(self.unseen_labels)}. Those rows count as wrong.")
        if self.unanswered:
            fate = "they count as wrong" if self.task == "classification" else "they are not scored"
            lines.append(f"No answer for {counted(self.unanswered, 'row')}: {fate}.")
        return lines

    def _blocks(self) -> list[Block]:
        lines: list[Block] = [
            f"{quote(self.target)} ({self.task}), scored on {counted(self.scored, 'row')} by {self.method}. "
            "The ± is one standard error."
        ]
        if ranking := self._ranking():
            header = [
                "flag from a probability of",
                "rows flagged",
                f"{quote(self.rarer)} rows caught",
                "flags that are right",
            ]
            shown = "probability", "flagged", "recall", "precision"
            lines += [
                ranking,
                TableBlock(header, [[f"{cut[name]:.1%}" for name in shown] for cut in self.cut_offs or ()]),
            ]
        lines += [self._scores(), *filter(None, [self._which_applies()]), *self._details()]
        if self.labels and self.confusion and len(self.labels) <= _SHOWN_CLASSES:
            counts = [(label, *row) for label, row in zip(self.labels, self.confusion, strict=True)]
            lines.append(TableBlock(["actual \\ predicted", *map(str, self.labels)], counts))
        return lines


def _hardest_split(training: Training, shuffled: Trial) -> tuple[Split, Trial]:
    """One that the user named, or else the worst of those that differ from the shuffled one beyond chance."""
    classes = training.dataset.n_classes
    trials = {
        split: cross_validate(training, split, quick=True) for split in training.named_splits or training.splits[1:]
    }
    ratios = {split: times_worse(trial, shuffled, classes) for split, trial in trials.items()}
    for split in sorted(ratios, key=lambda split: -ratios[split]):
        differs = bool(training.named_splits) or ratios[split] > _PLAINLY_WORSE
        if (
            not differs and ratios[split] > 1
        ):  # it learns from fewer rows, so it must also lose to random folds as small
            scrambled = cross_validate(training, split, quick=True, scrambled=True)
            differs = times_worse(trials[split], scrambled, classes) > 1
        if differs:
            # A quick fold's blend is picked on folds in which its own rows voted. Among few subjects, that flatters.
            return split, cross_validate(training, split) if split == "group" else trials[split]
    return "shuffled", shuffled


def evaluate_training(training: Training, options: Options, test: Any = None) -> Evaluation:
    classes, training = training.dataset.n_classes, training.ordered
    notes, measure = list(training.notes), "accuracy" if classes else "rmse"
    scores: dict[str, Any] = {"split": "test"}
    if test is None:
        split, trial = _hardest_split(training, shuffled := cross_validate(training, "shuffled"))
        unseen, scores = list[str](), {"split": split}
        if split != "shuffled":
            scores |= {
                "split_by": training.split_column(split),
                "shuffled": score(shuffled.ours, shuffled.truth, classes),
            }
    else:
        trial, unseen = on_test_table(training, test, options, notes)
    answered = trial.ours >= 0 if classes else ~np.isnan(trial.ours)
    scores |= {
        "task": training.task,
        "rows": len(training.lines if test is None else trial.truth),
        measure: score(trial.ours, trial.truth, classes),
        "spread": standard_error(trial, classes),
        "guessing": score(trial.guess, trial.truth, classes),
        "textbook": score(trial.textbook, trial.truth, classes),
        "target": training.target.name,
        "method": trial.method,
        "scored": len(trial.truth),
        "unanswered": int((~answered).sum()),
    }
    if classes:
        labels, ordered = training.classes.to_list(), training.target.kind != "category" or bool(training.target.order)
        scores |= class_scores(trial, labels, np.bincount(training.y, None, classes), ordered)
        scores |= {"labels": labels, "unseen_labels": unseen}
    else:
        scores |= amount_scores(trial, scores[measure])
    if len(training.costs):
        methods = {"nearkin": trial.ours, "textbook": trial.textbook, "guessing": trial.guess}
        scores["cost"] = {name: mean_cost(answers, trial.truth, training.costs) for name, answers in methods.items()}
    if trial.copied.mean() >= _MANY_COPIES:
        scores["copies"] = {"share": float(trial.copied.mean())}
        if (fresh := ~trial.copied & (answered | bool(classes))).any():
            scores["copies"][measure] = score(trial.ours[fresh], trial.truth[fresh], classes)
    return Evaluation(**scores, notes=notes, _trial=trial)


@documented(Options)
def evaluate(table: Any, target: str | int | None = None, test: Any = None, **options: Unpack[Keywords]) -> Evaluation:
    """Score the model that `fit` would make, beside textbook kNN and guessing.

    Args:
        table: A path, or a pandas, Polars or Arrow table.
        test: A table to score on. Without one, the score is by cross-validation: forward in time or by subject,
            where that gives another answer than shuffled folds.
    """
    settings = Options.named({**options, "target": target})
    evaluation = evaluate_training(prepare(table, settings)[0], settings, test)
    warn(evaluation.notes)
    return evaluation
