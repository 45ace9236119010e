"""The commands and their arguments. The work is in `actions`, which loads only when one runs, so help is instant."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin
lazy from importlib.metadata import version

import typer

from nearkin.options import ColumnOptions, Options, ReadOptions, choices, listed
lazy from nearkin.cli import actions
lazy from nearkin.cli.demo import run_demo
lazy from nearkin.cli.output import show_result
lazy from nearkin.model import inspection

app = typer.Typer(
    help="Predict from the nearest rows of a table, and see why. Start with: nearkin demo",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Table = Annotated[str, typer.Argument(help="A table, or - for standard input.", show_default=False)]
Source = Annotated[str, typer.Argument(help="A table or a saved model.", show_default=False)]
New = Annotated[
    list[str] | None, typer.Argument(metavar="[NEW | column=value ...]", help="A file of new rows, or one typed row.")
]
Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
Results = Annotated[Path | None, typer.Option("--output", "-o", help="Write .csv, .parquet, .jsonl or .xlsx.")]
Level = Annotated[float | None, typer.Option(help="Add an interval, or the plausible classes, at a level such as 0.9.")]
Same = Annotated[list[str] | None, typer.Option(help="A column in which rows must be equal. There may be several.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Figure = Literal["rows", "regions", "k", "importance", "errors"]


def _parameter(option: dataclasses.Field[Any]) -> inspect.Parameter:
    flag, kind, default = f"--{option.name.replace('_', '-')}", option.type, option.default
    if get_origin(kind) is Sequence:
        kind, default = list[str] | None, None
    elif kind == str | int | None:
        kind = str | None
    flags = ["-k", "--k"] if option.name == "k" else [f"{flag}/--no-{option.name}"] if kind == bool | None else [flag]
    settings = typer.Option(*flags, help=option.metadata["help"], show_default=False, case_sensitive=not choices(kind))
    return inspect.Parameter(
        option.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, settings]
    )


def _command(function: Callable[..., None]) -> Callable[..., None]:
    """Register a command whose `options` parameter stands for every field of its class."""
    shared = listed(kind := function.__annotations__["options"])

    @functools.wraps(function)
    def run(**arguments: Any) -> None:
        function(options=kind(**{option.name: arguments.pop(option.name) for option in shared}), **arguments)

    parameters = [*list(inspect.signature(function).parameters.values())[1:], *map(_parameter, shared)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return app.command(function.__name__.removesuffix("_table"))(run)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"nearkin {version('nearkin')}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def demo(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Also write the demo's files here.")] = None,
) -> None:
    """Run the shirt example from start to end."""
    run_demo(folder)


@_command
def predict(
    options: Options,
    source: Source,
    new: New = None,
    output: Results = None,
    level: Level = None,
    cluster: Annotated[
        str | None, typer.Option(help="A Dask scheduler's address, or local, to share the work.")
    ] = None,
) -> None:
    """Predict for new rows."""
    actions.predict(source, new or [], options, output, level, cluster)


@_command
def fit(options: Options, table: Table, output: Output) -> None:
    """Fit a model and save it. The file contains the training rows."""
    actions.fit(table, options, output)


@_command
def evaluate(
    options: Options,
    table: Table,
    test: Annotated[str | None, typer.Option(help="Score on this table instead of cross-validating.")] = None,
    json: Json = False,
) -> None:
    """Score the model on rows that it has not seen."""
    actions.evaluate(table, options, test, json)


@_command
def inspect_table(options: Options, table: Table, json: Json = False) -> None:
    """Show how a file is read."""
    show_result(inspection.inspect(table, **vars(options)), json)


@_command
def explain(options: Options, source: Source, new: New = None, level: Level = None, json: Json = False) -> None:
    """Show the neighbours behind a prediction."""
    actions.explain(source, new or [], options, level, json)


@_command
def similar(
    options: Options,
    source: Source,
    new: New = None,
    output: Results = None,
    where: Annotated[
        list[str] | None, typer.Option(help='A condition, such as "year>=2015". There may be several.')
    ] = None,
    same: Same = None,
) -> None:
    """List the nearest rows. No target is needed."""
    actions.similar(source, new or [], options, output, where or [], same or [])


@_command
def match(
    options: ColumnOptions,
    left: Table,
    right: Annotated[str | None, typer.Argument(help="A second table.", show_default=False)] = None,
    one_to_one: Annotated[bool, typer.Option("--one-to-one", help="Use each row at most once.")] = False,
    same: Same = None,
    output: Results = None,
) -> None:
    """Join two tables that share no key, or find near-duplicates in one."""
    actions.match([left] if right is None else [left, right], options, one_to_one, same or [], output)


@_command
def fill(options: ColumnOptions, table: Table, output: Results = None) -> None:
    """Fill a table's gaps from the nearest rows."""
    actions.fill(table, options, output)


@_command
def update(
    options: ReadOptions,
    model: Annotated[Path, typer.Argument(help="A saved model.", show_default=False)],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write, which may be the same.")],
    add: Annotated[str | None, typer.Option(help="A table of rows to add, with their targets.")] = None,
    remove: Annotated[
        list[str] | None, typer.Option(help='An ID, a subject, or "line 17". There may be several.')
    ] = None,
) -> None:
    """Add and remove rows of a saved model, without its table."""
    actions.update(model, add, remove or [], options, output)


@_command
def serve(
    options: Options,
    source: Source,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token: NEARKIN_TOKEN.")] = "127.0.0.1",
) -> None:
    """Serve a page and a JSON API for a model."""
    actions.serve(source, options, host, port)


@_command
def audit(options: Options, table: Table, json: Json = False) -> None:
    """Find doubtful labels, outliers, duplicates and leaks."""
    actions.audit(table, options, json)


@_command
def plot(
    options: Options,
    source: Source,
    output: Output,
    new: New = None,
    figure: Annotated[Figure, typer.Option(help="What to draw.")] = "rows",
) -> None:
    """Draw the rows, or another figure, as PNG or SVG."""
    actions.plot(source, new or [], options, figure, output)


@_command
def report(options: Options, table: Table, output: Output) -> None:
    """Write one HTML page: the score, figures, cases and audit."""
    actions.report(table, options, output)
