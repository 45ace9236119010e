"""One self-contained page about a table, for a reader who has never heard of nearest neighbours."""

import base64
import io
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from nearkin import progress
from nearkin.inert import inert
from nearkin.learn.study import Fit
from nearkin.model.auditing import audit_training
from nearkin.model.display import show
from nearkin.model.evaluation import Evaluation, evaluate_training
from nearkin.model.inspection import Inspection
from nearkin.model.model import Model
from nearkin.model.queries import Queries
from nearkin.model.summary import decisions
from nearkin.model.training import prepare
from nearkin.options import Options
from nearkin.report import figures
from nearkin.report.privacy import redacted_table, redacted_training

_CASES = 3


def _picture(model: Model, kind: str, evaluation: Evaluation) -> str:
    figures.save(figures.plot(model, None, kind, evaluation), file := io.BytesIO(), "png")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _cases(model: Model) -> list[dict[str, Any]]:
    """A few rows, explained by a model that has not seen them: of different classes, or spread over the values."""
    training = model.training.ordered
    count = len(training.lines)
    if count < 10:
        return []
    unseen = (model.rehearsals[0].rows if model.rehearsals else np.arange(count))[:50]
    some = training.examples.targets[unseen]
    if training.examples.classes:
        rows = unseen[np.sort(np.unique(some, return_index=True)[1])[:_CASES]]
    else:
        rows = unseen[np.argsort(some)[np.array([1, 3, 5]) * len(some) // 6]]
    fitted = Fit(model.rehearsals[0].design) if model.rehearsals else None
    without = Model(training.take(np.delete(np.arange(count), rows)), fitted)
    without.calibration = model.calibration
    queries = Queries(training.examples.values[rows], np.ones(len(rows), bool), [], None)
    return [
        {
            "name": training.name_of(row),
            "actual": training.outcome(row),
            "why": without.explain_row(queries, at, None),
        }
        for at, row in enumerate(rows.tolist())
    ]


def _verdict(evaluation: Evaluation) -> str:
    if evaluation.task == "classification":
        return (
            f"On rows that it has not seen, the model is right {evaluation.accuracy:.1%} of the time. "
            f"Always guessing the commonest value is right {evaluation.guessing:.1%} of the time."
        )
    return (
        f"On rows that it has not seen, the model's typical error (RMSE) is {show(evaluation.rmse)}. "
        f"Always guessing the average is off by {show(evaluation.guessing)}."
    )


def render(source: Any, options: Options) -> str:
    with progress.task("Writing the report"):
        training, table = prepare(source, options)
        training = redacted_training(training)
        model, evaluation = Model(training), evaluate_training(training, options)
        environment = jinja2.Environment(
            autoescape=True, finalize=lambda value: inert(value) if type(value) is str else value
        )
        return environment.from_string(files("nearkin.report").joinpath("page.html").read_text("utf-8")).render(
            table=Path(table.cells.origin).name,
            target=model.target,
            classes=model.task == "classification",
            verdict=_verdict(evaluation),
            evaluation=replace(evaluation, scores=evaluation.scores | {"confusion": None}),
            decisions=decisions(training, model.design),
            pictures={kind: _picture(model, kind, evaluation) for kind in ("errors", "importance", "rows")},
            cases=_cases(model),
            audit=audit_training(training),
            inspection=Inspection(redacted_table(table, training)),
        )
