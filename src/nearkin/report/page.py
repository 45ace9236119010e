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
from nearkin.controls import escape_controls
from nearkin.learn.selection import Fit
from nearkin.model.auditing import audit_training
from nearkin.model.display import format_cell
from nearkin.model.evaluation import Evaluation, evaluate_training
from nearkin.model.fitted import FittedModel
from nearkin.model.inspection import Inspection
from nearkin.model.queries import Queries
from nearkin.model.summary import decisions
from nearkin.model.training import Training
from nearkin.options import Options
from nearkin.report import figures
from nearkin.report.privacy import redacted_table, redacted_training
from nearkin.tables.table import Table

_CASES = 3


def _picture(model: FittedModel, kind: str, evaluation: Evaluation) -> str:
    figures.save(figures.draw(model, None, kind, evaluation), file := io.BytesIO(), "png")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _cases(model: FittedModel) -> list[dict[str, Any]]:
    """A few rows, explained by a model that has not seen them: of different classes, or spread over the values."""
    training = model.training.ordered
    count = len(training.lines)
    if count < 10:
        return []
    unseen = (models[0].fold.test if (models := model.main.fold_models) else np.arange(count))[:50]
    some = training.dataset.y[unseen]
    if training.dataset.n_classes:
        rows = unseen[np.sort(np.unique(some, return_index=True)[1])[:_CASES]]
    else:
        rows = unseen[np.argsort(some)[np.array([1, 3, 5]) * len(some) // 6]]
    fitted = Fit(models[0].ensemble) if models else None
    without = FittedModel(replace(training, time=None, subjects=None).take(np.delete(np.arange(count), rows)), fitted)
    without.main.calibration = model.main.calibration
    queries = Queries(training.values[rows], np.ones(len(rows), bool), [], None)
    cases = zip(rows.tolist(), without.explain(queries, None), strict=True)
    return [{"name": training.name_of(row), "actual": training.outcome(row), "why": why} for row, why in cases]


def _verdict(evaluation: Evaluation) -> str:
    rows = {"time": "later rows", "group": f"rows of a new {evaluation.split_by}"}.get(evaluation.split, "rows")
    if ranking := evaluation._ranking():
        return ranking
    if evaluation.task == "classification":
        return (
            f"On {rows} that it has not seen, the model is right {evaluation.accuracy:.1%} of the time. "
            f"Always giving the same answer is right {evaluation.guessing:.1%} of the time."
        )
    return (
        f"On {rows} that it has not seen, the model is off by {format_cell(evaluation.mae)} on average. Its RMSE, "
        f"in which large errors count more, is {format_cell(evaluation.rmse)}, against "
        f"{format_cell(evaluation.guessing)} for always guessing the average."
    )


def render(training: Training, table: Table) -> str:
    with progress.task("Writing the report"):
        schema, training = training.schema, redacted_training(training)
        # Scoring shows no feature's cell, and learns from the words of each again.
        model, evaluation = FittedModel(training), evaluate_training(replace(training, schema=schema), Options())
        environment = jinja2.Environment(
            autoescape=True, finalize=lambda value: escape_controls(value) if type(value) is str else value
        )
        return environment.from_string(files("nearkin.report").joinpath("page.html").read_text("utf-8")).render(
            table=Path(table.cells.origin).name,
            target=training.target.name,
            classes=training.task == "classification",
            verdict=_verdict(evaluation),
            evaluation=replace(evaluation, confusion=None),
            decisions=decisions(training, model.main.ensemble),
            pictures={kind: _picture(model, kind, evaluation) for kind in ("errors", "importance", "rows")},
            cases=_cases(model),
            audit=audit_training(training),
            inspection=Inspection.of(redacted_table(table, training)),
        )
