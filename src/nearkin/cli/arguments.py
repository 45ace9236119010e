"""What SOURCE and NEW stand for."""

import dataclasses
import sys
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from nearkin.cli.terminal import paused, say, say_notes
from nearkin.errors import InputError
from nearkin.model.file import is_model
from nearkin.model.fitted import FittedModel
from nearkin.model.preparing import prepare
from nearkin.model.summary import decisions
from nearkin.options import Options, ReadOptions
from nearkin.tables.cells import Cells, find_column, quote
from nearkin.tables.columns import Column
from nearkin.tables.frames import cells_of
from nearkin.tables.matching import Schema, completed, conform
from nearkin.tables.sources import read_batches, read_cells


def open_source(source: str, options: Options, allowed: Sequence[str] = ()) -> FittedModel | Cells:
    """A saved model, whose options are fixed but for those `allowed`, or a table's cells."""
    if not is_model(source):
        return read_cells(source, options)
    model = FittedModel.load(Path(source))
    model.check_unsettled(options, allowed, source)
    return model


def _typed(pairs: Sequence[tuple[str, str]]) -> Cells:
    return dataclasses.replace(
        cells_of([(name, [value]) for name, value in pairs], "the typed row"), named=True, place="", partial=True
    )


def open_new(
    arguments: Sequence[str], source: FittedModel | Cells, reading: ReadOptions
) -> tuple[Cells | None, Iterator[Cells]]:
    """The first batch of the new rows, if any were given, and all batches."""
    names = (
        source.frame.columns if isinstance(source, Cells) else [name for name in source.training.schema.names if name]
    )
    if not arguments:
        return None, iter(())
    if len(arguments) == 1 and ("=" not in arguments[0] or Path(arguments[0]).exists()):
        batches = read_batches(arguments[0], reading, names)
        first = next(batches)
        return first, chain([first], batches)
    pairs: dict[str, str] = {}
    for argument in arguments:
        if "=" not in argument:
            raise InputError(
                f"{quote(argument)} is not column=value. Give one file of new rows, or type one row, "
                "quoting any spaces."
            )
        name = max(
            (name for name in names if argument.startswith(f"{name}=")), key=len, default=argument.partition("=")[0]
        )
        column = find_column(name, names, source.origin if isinstance(source, Cells) else "The model")
        if column in pairs:
            raise InputError(f"{quote(column)} is given twice. Give each column once.")
        pairs[column] = argument[len(name) + 1 :]
    return (row := _typed(list(pairs.items()))), iter([row])


def _ask(column: Column, schema: Schema, reading: ReadOptions) -> str:
    hint = (
        ", ".join(column.levels[:6]) + ", ..." * (len(column.levels) > 6) if column.kind == "category" else column.kind
    )
    hint = hint if column.is_coded else f"{column.show(column.low)} to {column.show(column.high)}"
    while True:
        with paused():
            say(f"{column.name} ({hint})? ", end="")
            answer = sys.stdin.readline()
        if not answer:
            raise InputError("The input ended before the row was complete.")
        try:
            conform(_typed([(column.name, answer.strip())]), schema._replace(features=(column,)), reading)
        except InputError as error:
            say(str(error))
        else:
            return answer.strip()


def ask_for_row(schema: Schema, reading: ReadOptions) -> Iterator[Cells]:
    say("Type each value, or just Enter if it is not known.")
    return iter([_typed([(column.name, _ask(column, schema, reading)) for column in schema.features])])


def check_new(arguments: Sequence[str], source: str) -> None:
    if not arguments and (source == "-" or not (sys.stdin and sys.stdin.isatty())):
        raise InputError("There are no new rows. Name a file (- for standard input), or type one row as column=value.")
    if source == "-" and "-" in arguments:
        raise InputError("Standard input can hold the table or the new rows, not both. Put one in a file.")


def fitted(source: FittedModel | Cells, options: Options, new: Cells | None = None) -> FittedModel:
    """The model, fitted now if need be, with what was decided said aloud."""
    if isinstance(source, FittedModel):
        return source
    training, _ = prepare(source, options, new)
    if new is not None:
        completed(new, training.schema)  # a missing column is named before the wait, not after
    say_notes(training.notes)
    model = FittedModel(training)
    say(*decisions(training, model.main.ensemble))
    return model
