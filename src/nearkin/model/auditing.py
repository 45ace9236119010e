"""What looks wrong in a table: doubtful labels, outliers, conflicting duplicates, and leaks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.compiled.cores import usable_cores
from nearkin.learn.suspects import doubts, giveaways, outliers
from nearkin.model.display import Block, Heading, Listing, Shown, show
from nearkin.model.evaluation import row_kinds
from nearkin.model.training import Training, prepare
from nearkin.options import Options
from nearkin.tables.cells import counted, listing

_SHOWN, _LISTED = 10, 10_000

Findings = list[dict[str, Any]]


@dataclass(frozen=True, repr=False)
class Audit(Shown):
    """Each list is worst first."""

    rows: int
    labels: Findings
    outliers: Findings
    duplicates: Findings
    leaks: Findings

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def blocks(self) -> list[Block]:
        leaks = [(leak["columns"], f"{leak['explains']:.1%}") for leak in self.leaks]
        labels = [(row["name"], row["given"], row["expected"], show(row["doubt"], 2)) for row in self.labels]
        strays = [(row["name"], row["column"], row["value"], show(row["factor"], 3)) for row in self.outliers]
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
            blocks += [Heading(title), *([Listing(header, rows[:_SHOWN]), *more] if rows else ["None found."])]
        return blocks


def _conflicts(training: Training) -> Findings:
    kinds, targets = row_kinds(training.examples.values), training.examples.targets
    order = np.lexsort((training.lines, kinds))
    starts = np.flatnonzero(np.diff(kinds[order], prepend=-1))
    sizes = np.diff(starts, append=len(order))
    gaps = np.maximum.reduceat(targets[order], starts) - np.minimum.reduceat(targets[order], starts)
    worst = np.lexsort((training.lines[order[starts]], -(sizes * (gaps > 0) if training.examples.classes else gaps)))
    groups = [order[starts[at] : starts[at] + sizes[at]] for at in worst[: min(np.count_nonzero(gaps), _LISTED)]]
    return [
        {
            "lines": training.lines[rows].tolist(),
            "targets": [training.outcome(row) for row in rows[np.unique(targets[rows], return_index=True)[1]][:20]],
        }
        for rows in groups
    ]


def audit_training(training: Training) -> Audit:
    training, threads = training.ordered, usable_cores()
    examples, columns, target = training.examples, training.schema.needed, training.target

    def where(row: int) -> dict[str, Any]:
        return {"line": int(training.lines[row]), "name": training.name_of(row)}

    def expected(value: float) -> str | None:
        if examples.classes:
            return target.show(training.labels[int(value)])
        return show(value) if target.kind == "number" else target.show(value)

    doubted = doubts(examples, training.columns, training.subjects, training.wishes, threads)
    labels = [
        where(row) | {"given": training.outcome(row), "expected": expected(value), "doubt": doubt}
        for row, value, doubt in doubted[:_LISTED]
    ]
    strays = [
        where(row) | {"column": columns[at].name, "value": columns[at].show(examples.values[row, at]), "factor": factor}
        for row, at, factor in outliers(examples, threads)[:_LISTED]
    ]
    leaks = [{"columns": [columns[at].name for at in found], "explains": share} for found, share in giveaways(examples)]
    return Audit(len(training.lines), labels, strays, _conflicts(training), leaks)


def audit(table: Any, target: str | int | None = None, **options: Any) -> Audit:
    """Find doubtful labels, outliers, equal rows with different targets, and columns that give the target away."""
    return audit_training(prepare(table, replace(Options.named(options), target=target))[0])
