"""What looks wrong in a table: doubtful labels, outliers, conflicting duplicates, and leaks."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from nearkin.errors import warn
from nearkin.learn.audit import label_issues, leaks, outliers
from nearkin.learn.holdout import Split
from nearkin.model.display import Block, Heading, Renderable, TableBlock, format_cell
from nearkin.model.preparing import prepare
from nearkin.model.training import Training
from nearkin.model.trials import duplicate_ids
from nearkin.options import Keywords, Options, documented
from nearkin.tables.cells import counted, listing

_SHOWN, _LISTED = 10, 10_000

Findings = list[dict[str, Any]]


@dataclass(frozen=True, repr=False)
class Audit(Renderable):
    """Each list is worst first.

    Attributes:
        labels: Targets that the neighbours contradict: `line`, `name`, `given`, `expected` and `doubt`.
        outliers: `line`, `name`, `column`, `value`, and the local outlier `factor`.
        duplicates: Equal rows with different targets: `lines` and `targets`.
        leaks: `columns` that give the target away, and the share that this `explains`.
    """

    rows: int
    labels: Findings
    outliers: Findings
    duplicates: Findings
    leaks: Findings
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "notes"}

    def _blocks(self) -> list[Block]:
        leaks = [(leak["columns"], f"{leak['explains']:.1%}") for leak in self.leaks]
        labels = [(row["name"], row["given"], row["expected"], format_cell(row["doubt"], 2)) for row in self.labels]
        strays = [(row["name"], row["column"], row["value"], format_cell(row["factor"], 3)) for row in self.outliers]
        twins = [(listing(group["lines"], 4), group["targets"]) for group in self.duplicates]
        sections: list[tuple[str, str, list[str], list[Any]]] = [
            ("Columns that give the target away", "finding", ["column", "explains"], leaks),
            ("Targets that the neighbours contradict", "row", ["row", "given", "expected", "doubt"], labels),
            ("Outliers", "row", ["row", "column", "value", "times as isolated"], strays),
            ("Equal rows with different targets", "group", ["lines", "targets"], twins),
        ]
        blocks: list[Block] = []
        for title, noun, header, rows in sections:
            more = [f"These are the worst {_SHOWN} of {counted(len(rows), noun)}."] if len(rows) > _SHOWN else []
            blocks += [Heading(title), *([TableBlock(header, rows[:_SHOWN]), *more] if rows else ["None found."])]
        return blocks


def _conflicts(training: Training) -> Findings:
    kinds, targets = duplicate_ids(training.values), training.dataset.y
    order = np.lexsort((training.lines, kinds))
    starts = np.flatnonzero(np.diff(kinds[order], prepend=-1))
    sizes = np.diff(starts, append=len(order))
    gaps = np.maximum.reduceat(targets[order], starts) - np.minimum.reduceat(targets[order], starts)
    worst = np.lexsort((training.lines[order[starts]], -(sizes * (gaps > 0) if training.dataset.n_classes else gaps)))
    groups = [order[starts[at] : starts[at] + sizes[at]] for at in worst[: min(np.count_nonzero(gaps), _LISTED)]]
    return [
        {
            "lines": training.lines[rows].tolist(),
            "targets": [training.outcome(row) for row in rows[np.unique(targets[rows], return_index=True)[1]][:20]],
        }
        for rows in groups
    ]


def audit_training(training: Training) -> Audit:
    training = training.ordered
    columns, target, whole = training.schema.features, training.target, training.dataset
    dataset = whole._replace(X=whole.X[:, : len(columns)], n_levels=whole.n_levels[: len(columns)])  # without encoders'
    split: Split = "group" if "group" in training.named_splits else "shuffled"

    def where(row: int) -> dict[str, Any]:
        return {"line": int(training.lines[row]), "name": training.name_of(row)}

    def expected(value: float) -> str | None:
        if dataset.n_classes:
            return target.show(training.labels[int(value)])
        return format_cell(value) if target.kind == "number" else target.show(value)

    def cell(row: int, at: int) -> dict[str, Any]:
        return {"column": columns[at].name, "value": columns[at].show(training.values[row, at])}

    labels = [
        where(row) | {"given": training.outcome(row), "expected": expected(value), "doubt": doubt}
        for row, value, doubt in label_issues(training.problem(split))[:_LISTED]
    ]
    strays = [where(row) | cell(row, at) | {"factor": factor} for row, at, factor in outliers(dataset)[:_LISTED]]
    given_away = [
        {"columns": [columns[at].name for at in sorted(found)], "explains": share} for found, share in leaks(dataset)
    ]
    return Audit(len(training.lines), labels, strays, _conflicts(training), given_away, list(training.notes))


@documented(Options)
def audit(table: Any, target: str | int | None = None, **options: Unpack[Keywords]) -> Audit:
    """Find doubtful labels, outliers, equal rows with different targets, and columns that give the target away.

    Args:
        table: A path, or a pandas, Polars or Arrow table.
    """
    found = audit_training(prepare(table, Options.named({**options, "target": target}))[0])
    warn(found.notes)
    return found
