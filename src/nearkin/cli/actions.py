"""What each command does."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from itertools import starmap
from pathlib import Path

from nearkin.cli.arguments import ask_for_row, check_new, fitted, open_new, open_source
from nearkin.cli.output import show, show_frames, show_json, show_result
from nearkin.cli.terminal import say
from nearkin.errors import InputError
from nearkin.model.auditing import audit_training
from nearkin.model.evaluation import evaluate_training
from nearkin.model.model import Model, check_level
from nearkin.model.similarity import Collection
from nearkin.model.training import prepare
from nearkin.options import Options
from nearkin.tables.cells import Cells, listing
from nearkin.tables.sources import read_cells
from nearkin.tables.writing import WRITERS, check_destination, replacing


def _model_and_rows(source: str, new: Sequence[str], options: Options) -> tuple[Model, Iterator[Cells]]:
    opened = open_source(source, options, allowed=["id"])
    check_new(new, source)
    first, batches = open_new(new, opened, options)
    model = fitted(opened, options, first)
    return model, batches if new else ask_for_row(model.training.schema, options)


def predict(
    source: str, new: Sequence[str], options: Options, output: Path | None, level: float | None, cluster: str | None
) -> None:
    check_level(level)
    if output:
        check_destination(output, [source, *new], WRITERS)
    with contextlib.ExitStack() as stack:
        elsewhere = []
        if cluster:
            from nearkin.cluster.connection import connect, map_on

            elsewhere.append(functools.partial(map_on, stack.enter_context(connect(cluster))))
        model, batches = _model_and_rows(source, new, options)
        ids = () if model.training.ids else options.id  # for a saved model, --id names a column of the new rows
        show_frames(model.predict_batches(batches, options, level, ids, *elsewhere), output)


def explain(source: str, new: Sequence[str], options: Options, level: float | None, as_json: bool) -> None:
    model, batches = _model_and_rows(source, new, options)
    explanations = model.explain_batches(batches, options, level)
    if as_json:
        show_json([explanation.to_dict() for explanation in explanations])
    else:
        for number, explanation in enumerate(explanations):
            show("\n\n" * (number > 0) + repr(explanation))


def similar(source: str, new: Sequence[str], options: Options, output: Path | None) -> None:
    if output:
        check_destination(output, [source, *new], WRITERS)
    opened = open_source(source, options, allowed=["k", "radius"])
    check_new(new, source)
    first, batches = open_new(new, opened, options)
    collection = (
        Collection.of_model(opened) if isinstance(opened, Model) else Collection.of_table(opened, options, first)
    )
    say(f"Comparing by {listing([column.name for column in collection.schema.needed], 12)}.")
    found = collection.nearest(batches if new else ask_for_row(collection.schema, options), options)
    show_frames(starmap(collection.table, found), output)


def fit(table: str, options: Options, output: Path) -> None:
    check_destination(output, [table], [".nearkin"])
    fitted(read_cells(table, options), options).save(output)
    say(f"Wrote {output}. It contains the training rows.")


def evaluate(table: str, options: Options, test: str | None, as_json: bool) -> None:
    training, _ = prepare(table, options)
    show_result(evaluate_training(training, options, test), as_json)


def audit(table: str, options: Options, as_json: bool) -> None:
    training, _ = prepare(table, options)
    say(f"Checking {listing([training.target.name])} ({training.task}).")
    show_result(audit_training(training), as_json)


def plot(source: str, new: Sequence[str], options: Options, kind: str, output: Path) -> None:
    from nearkin.report import figures

    check_destination(output, [source, *new], [".png", ".svg"])
    opened = open_source(source, options)
    first, _ = open_new(new, opened, options)
    if first is not None and len(first.lines) != 1:
        raise InputError(f"A figure marks one new row, but {first.origin} has {len(first.lines):,}.")
    figure = figures.plot(fitted(opened, options, first), first, kind)
    with replacing(output) as file:
        figures.save(figure, file, output.suffix[1:].lower())
    say(f"Wrote {output}.")


def report(table: str, options: Options, output: Path) -> None:
    from nearkin.report.page import render

    check_destination(output, [table], [".html", ".htm"])
    page = render(table, options)
    with replacing(output) as file:
        file.write(page.encode())
    say(f"Wrote {output}. It shows some of the table's rows, but no cell that seems to name a person.")
