"""The routes. They give the command's answers, and no request can name a path."""

import asyncio
import contextlib
import functools
import io
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from importlib.resources import files
from itertools import starmap
from typing import Annotated, Any
from urllib.parse import quote as escape

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, StringConstraints
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from nearkin.errors import InputError
from nearkin.model.conditions import meeting
from nearkin.model.fitted import FittedModel
from nearkin.model.queries import Queries, read_queries
from nearkin.model.similarity import Scope, SearchableTable
from nearkin.options import Options, ReadOptions
from nearkin.server.form import describe
from nearkin.server.guard import Guard, refusal
from nearkin.tables.cells import Cells
from nearkin.tables.frames import cells_of, columns_of
from nearkin.tables.sources import read_batches
from nearkin.tables.writing import write_csv

_MOST_ROWS, _MOST_EXPLAINED, _MOST_SEARCHED, _MOST_IN_A_FILE = 10_000, 20, 1000, 200_000
_PAGE = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}

Text = Annotated[str, StringConstraints(max_length=100_000)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Row = Annotated[dict[Text, Text | bool | int | Number | list[Number] | None], Field(min_length=1, max_length=20_000)]
Level = Annotated[float | None, Field(gt=0, lt=1, description="Adds an interval, or the plausible classes.")]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class ToPredict(_Body):
    rows: list[Row] = Field(min_length=1, max_length=_MOST_ROWS)
    level: Level = None


class ToExplain(_Body):
    rows: list[Row] = Field(min_length=1, max_length=_MOST_EXPLAINED)
    level: Level = None


class ToSearch(_Body):
    rows: list[Row] = Field(min_length=1, max_length=_MOST_SEARCHED)
    k: int = Field(5, ge=1, le=100)
    where: list[Text] = Field([], max_length=20, description='Conditions, such as "year>=2015".')
    same: list[Text] = Field([], max_length=20, description="Columns in which a row must equal the new row.")


class Answer(BaseModel):
    rows: list[dict[str, Any]]
    notes: list[str]


class Refusal(BaseModel):
    error: str
    field: str | None


class _FieldError(InputError):
    field: str


@contextlib.contextmanager
def _about(field: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        (refused := _FieldError(error)).field = field
        raise refused from None


def _json(value: Any) -> Response:
    return Response(to_json(value, inf_nan_mode="null"), media_type="application/json")


class _Answers:
    """One model's. They are worked out one at a time, which bounds the memory, while the server goes on listening."""

    def __init__(self, model: FittedModel, reading: ReadOptions) -> None:
        self._model, self._reading, self._worker = model, reading, ThreadPoolExecutor(1)

    async def run(self, work: Callable[[Any], Response], asked: Any) -> Response:
        return await asyncio.wrap_future(self._worker.submit(work, asked))

    @functools.cached_property
    def _searchable(self) -> SearchableTable:
        return SearchableTable.of_model(self._model)

    def _cells(self, rows: list[Row]) -> Cells:
        return replace(cells_of(columns_of(rows, "rows"), "rows"), named=True, partial=True)

    def _queries(self, source: Any, notes: list[str]) -> Iterator[Queries]:
        return read_queries(source, self._model.training.schema, self._reading, notes)

    def predict(self, asked: ToPredict) -> Response:
        notes: list[str] = []
        frames = self._model.predict(self._queries(self._cells(asked.rows), notes), asked.level, notes)
        return _json({"rows": [row for frame in frames for row in frame.to_dicts()], "notes": notes})

    def explain(self, asked: ToExplain) -> Response:
        notes: list[str] = []
        explanations = self._model.explain(next(self._queries(self._cells(asked.rows), notes)), asked.level)
        return _json({"rows": [explanation.to_dict() for explanation in explanations], "notes": notes})

    def similar(self, asked: ToSearch) -> Response:
        options, notes = replace(Options(**vars(self._reading)), k=asked.k, radius=None), list[str]()
        with _about("where"):
            meeting(asked.where, self._searchable.stored, options)
        with _about("same"):
            list(map(self._searchable.stored.find, asked.same))
        found = self._searchable.nearest([self._cells(asked.rows)], options, Scope(asked.where, asked.same), notes)
        frames = starmap(self._searchable.table, found)
        return _json({"rows": [row for frame in frames for row in frame.to_dicts()], "notes": notes})

    def predict_file(self, asked: tuple[bytes, float | None]) -> Response:
        (data, level), notes, written = asked, list[str](), io.BytesIO()

        def batches() -> Iterator[Cells]:
            count = 0
            for cells in read_batches(io.BytesIO(data), self._reading, self._model.training.schema.names):
                if (count := count + len(cells.lines)) > _MOST_IN_A_FILE:
                    raise HTTPException(413, f"The file has over {_MOST_IN_A_FILE:,} rows. Use `nearkin predict`.")
                yield cells

        notes += write_csv(self._model.predict(self._queries(batches(), notes), level, notes), written)
        headers = {
            "content-disposition": 'attachment; filename="predictions.csv"',
            "nearkin-notes": escape(" ".join(notes)[:600]),
        }
        return Response(written.getvalue(), headers=headers, media_type="text/csv")


def _add_refusals(app: FastAPI) -> None:
    async def invalid(_: Request, error: Any) -> Response:
        fault = error.errors()[0]
        steps = fault["loc"][1:4] if fault["type"] != "json_invalid" else ()
        field = ".".join(str(step)[:60] for step in steps).encode(errors="replace").decode() or "body"
        is_cell = len(fault["loc"]) > 4 and fault["type"] != "string_too_long"
        message = "It must be text, a finite number, a list of numbers or null" if is_cell else fault["msg"]
        return refusal(422, field, f"{field}: {message}.")

    async def unreadable(_: Request, error: Exception) -> Response:
        return refusal(422, getattr(error, "field", "rows"), str(error))

    async def refused(_: Request, error: Any) -> Response:
        return refusal(error.status_code, "body" if error.status_code in (400, 413) else None, error.detail)

    app.add_exception_handler(RequestValidationError, invalid)
    app.add_exception_handler(InputError, unreadable)
    app.add_exception_handler(HTTPException, refused)


def make_app(model: FittedModel, reading: ReadOptions, token: str | None) -> ASGIApp:
    answers, about = _Answers(model, reading), describe(model)
    app = FastAPI(
        title="nearkin",
        version=version("nearkin"),
        description="Predictions from the nearest rows of a table. If there is a token, send it as a Bearer token.",
        docs_url=None,  # those pages load scripts from the network
        redoc_url=None,
        responses={"4XX": {"model": Refusal}},
    )
    _add_refusals(app)

    @app.post("/predict", response_model=Answer)
    async def predict(asked: ToPredict) -> Response:
        """A row for each row given, with the columns of `nearkin predict`."""
        return await answers.run(answers.predict, asked)

    @app.post("/explain", response_model=Answer)
    async def explain(asked: ToExplain) -> Response:
        """Each row's prediction with its neighbours, as from `nearkin explain --json`."""
        return await answers.run(answers.explain, asked)

    @app.post("/similar", response_model=Answer)
    async def similar(asked: ToSearch) -> Response:
        """The nearest training rows, as from `nearkin similar`."""
        return await answers.run(answers.similar, asked)

    upload = {
        "requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
    }

    @app.post("/predict/file", response_class=Response, openapi_extra=upload)
    async def predict_file(request: Request, level: Annotated[float | None, Query(gt=0, lt=1)] = None) -> Response:
        """The body is a table, in any format that nearkin reads. The answer is CSV."""
        with _about("file"):
            return await answers.run(answers.predict_file, (await request.body(), level))

    @app.get("/model")
    async def model_columns() -> Response:
        """The target, the columns with their ranges or choices, and a sample to plot."""
        return _json(about)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    async def page(request: Request) -> Response:
        name, kind = _PAGE[request.scope["path"]]
        return Response(files("nearkin.server").joinpath(name).read_bytes(), media_type=kind)

    for path in _PAGE:
        app.add_route(path, page, include_in_schema=False)
    return Guard(app, token, frozenset([*_PAGE, "/health"]))
