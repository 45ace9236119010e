"""What each command does."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from itertools import starmap
from pathlib import Path

from nearkin.cli.arguments import ask_for_row, check_new, fitted, open_new, open_source
from nearkin.cli.output import print_out, show_frames, show_json, show_result
from nearkin.cli.terminal import announce, say, say_notes
from nearkin.drafts import replacing
from nearkin.errors import InputError
from nearkin.model.auditing import audit_training
from nearkin.model.evaluation import evaluate_training
from nearkin.model.fitted import FittedModel, check_level
from nearkin.model.preparing import prepare
from nearkin.model.queries import read_queries
from nearkin.model.similarity import Scope, SearchableTable
from nearkin.model.updating import edited
from nearkin.options import ColumnOptions, Options, ReadOptions
from nearkin.tables.cells import Cells, listing
from nearkin.tables.sources import read_cells
from nearkin.tables.writing import WRITERS, check_destination
lazy from nearkin.cluster.connection import connect, map_on
lazy from nearkin.model.filling import filled_table
lazy from nearkin.model.linking import matches
lazy from nearkin.report import figures
lazy from nearkin.report.page import render


def _model_and_rows(source: str, new: Sequence[str], options: Options) -> tuple[FittedModel, Iterator[Cells]]:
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
            elsewhere.append(functools.partial(map_on, stack.enter_context(connect(cluster))))
        model, batches = _model_and_rows(source, new, options)
        ids = () if model.training.ids else options.id  # for a saved model, --id names a column of the new rows
        notes: list[str] = []
        queries = read_queries(batches, model.training.schema, options, notes, ids)
        show_frames(model.predict(queries, level, notes, *elsewhere), notes, output)


def explain(source: str, new: Sequence[str], options: Options, level: float | None, as_json: bool) -> None:
    model, batches = _model_and_rows(source, new, options)
    notes: list[str] = []
    rows = list(read_queries(batches, model.training.schema, options, notes))
    say_notes(notes)
    explanations = (explanation for queries in rows for explanation in model.explain(queries, level))
    if as_json:
        show_json([explanation.to_dict() for explanation in explanations])
    else:
        for number, explanation in enumerate(explanations):
            print_out("\n\n" * (number > 0) + repr(explanation))


def similar(
    source: str, new: Sequence[str], options: Options, output: Path | None, where: Sequence[str], same: Sequence[str]
) -> None:
    if output:
        check_destination(output, [source, *new], WRITERS)
    opened = open_source(source, options, allowed=["k", "radius"])
    check_new(new, source)
    (first, batches), notes = open_new(new, opened, options), list[str]()
    searchable = (
        SearchableTable.of_model(opened)
        if isinstance(opened, FittedModel)
        else SearchableTable.of_table(opened, options, first, notes)
    )
    say(f"Comparing by {listing([column.name for column in searchable.schema.features], 12)}.")
    rows = batches if new else ask_for_row(searchable.schema, options)
    show_frames(starmap(searchable.table, searchable.nearest(rows, options, Scope(where, same), notes)), notes, output)


def match(
    tables: Sequence[str], options: ColumnOptions, one_to_one: bool, same: Sequence[str], output: Path | None
) -> None:
    if output:
        check_destination(output, tables, WRITERS)
    check_new(tables[1:] or [""], tables[0])
    notes: list[str] = []
    show_frames(
        [matches([read_cells(table, options) for table in tables], options, one_to_one, same, notes)], notes, output
    )


def fill(table: str, options: ColumnOptions, output: Path | None) -> None:
    if output:
        check_destination(output, [table], WRITERS)
    notes, typed = list[str](), output is not None and output.suffix.lower() != ".csv"
    show_frames([filled_table(table, options, notes, typed)], notes, output)


def update(model: Path, add: str | None, remove: Sequence[str], reading: ReadOptions, output: Path) -> None:
    check_destination(output, [add], [".nearkin"])
    if add is None and not remove:
        raise InputError("There is nothing to change. Pass --add TABLE or --remove ID.")
    training = edited(FittedModel.load(model).training, add, remove, reading)
    say_notes(training.notes)
    FittedModel(training).save(output)
    say(f"Wrote {output}. It contains the training rows.")


def serve(source: str, options: Options, host: str, port: int) -> None:
    try:
        from nearkin.server.hosting import Listener
    except ModuleNotFoundError as error:
        raise InputError(f"serve needs {error.name}. Install nearkin with its extra: pip install '.[serve]'") from None
    with Listener(host, port) as listener:
        listener.serve(fitted(open_source(source, options), options), options, announce)


def fit(table: str, options: Options, output: Path) -> None:
    check_destination(output, [table], [".nearkin"])
    fitted(read_cells(table, options), options).save(output)
    say(f"Wrote {output}. It contains the training rows.")


def evaluate(table: str, options: Options, test: str | None, as_json: bool) -> None:
    evaluation = evaluate_training(prepare(table, options)[0], options, test)
    say_notes(evaluation.notes)
    show_result(evaluation, as_json)


def audit(table: str, options: Options, as_json: bool) -> None:
    training, _ = prepare(table, options)
    say_notes(training.notes)
    say(f"Checking {listing([training.target.name])} ({training.task}).")
    show_result(audit_training(training), as_json)


def plot(source: str, new: Sequence[str], options: Options, kind: str, output: Path) -> None:
    check_destination(output, [source, *new], [".png", ".svg"])
    opened = open_source(source, options)
    first, _ = open_new(new, opened, options)
    if first is not None and len(first.lines) != 1:
        raise InputError(f"A figure marks one new row, but {first.origin} has {len(first.lines):,}.")
    figure = figures.draw(fitted(opened, options, first), first, kind)
    with replacing(output) as file:
        figures.save(figure, file, output.suffix[1:].lower())
    say(f"Wrote {output}.")


def report(table: str, options: Options, output: Path) -> None:
    check_destination(output, [table], [".html", ".htm"])
    training, typed = prepare(table, options)
    say_notes(training.notes)
    page = render(training, typed)
    with replacing(output) as file:
        file.write(page.encode())
    say(f"Wrote {output}. It shows some of the table's rows, but no cell that seems to name a person.")
