"""Every option, declared once for the command and for Python. This module loads quickly: it imports no library."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from inspect import Parameter, cleandoc, signature
from numbers import Integral, Real
from typing import Any, Literal, Self, TypedDict, get_args, get_origin

from nearkin.errors import InputError

Scale = Literal["standard", "range", "robust", "none"]
Weights = Literal["uniform", "distance", "gaussian", "triangular", "epanechnikov"]


def several(given: Any) -> tuple[Any, ...]:
    """From one value, a sequence of them, or None."""
    return (given,) if isinstance(given, str | Real) else tuple(() if given is None else given)


def _option(help: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file, where it does not say so itself."""

    sheet: str | int | None = _option("The workbook's sheet: a name or a position.")
    separator: str | None = _option("One character, 'tab' or 'space'.")
    encoding: str | None = _option("For text that is not UTF-8, UTF-16 or Windows-1252.")
    header: bool | None = _option("Whether the table starts with column names.")
    decimal: Literal["point", "comma"] | None = _option("The decimal mark.")
    dates: Literal["dmy", "mdy", "ymd"] | None = _option("Whether the day, the month or a short year comes first.")
    skip_bad_lines: bool = _option("Pass over lines with a wrong number of cells.", False)

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if get_origin(option.type) is Sequence:
                given = [f"{key}={each}" for key, each in value.items()] if isinstance(value, dict) else value
                object.__setattr__(self, option.name, several(given))
            if (allowed := choices(option.type)) and value is not None and value not in allowed:
                raise InputError(f"{option.name} must be one of {', '.join(allowed)}, not {value!r}.")

    @classmethod
    def named(cls, options: Mapping[str, Any]) -> Self:
        known = [option.name for option in fields(cls)]
        if unknown := [name for name in options if name not in known]:
            raise InputError(f"There is no option {unknown[0]!r} here. The options are {', '.join(known)}.")
        return cls(**options)


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(ReadOptions):
    """What the columns are."""

    ignore: Sequence[str | int] = _option("A column to leave out. There may be several.", ())
    id: Sequence[str | int] = _option("A column that names the rows. There may be several.", ())
    kind: Sequence[str] = _option("COLUMN=number, category, date or text. There may be several.", ())


@dataclass(frozen=True, kw_only=True)
class Options(ColumnOptions):
    """What is set is obeyed. The rest is chosen from the data."""

    target: str | int | None = _option("The column to predict: a name, or a position from 1.")
    task: Literal["classification", "regression"] | None = _option("Whether the target holds classes or amounts.")
    group: str | int | None = _option("A column of subjects, whose rows are held out together.")
    time: str | int | None = _option("A column of dates or numbers that orders the rows. Later rows are held out.")
    shuffle: bool = _option("The rows are independent, whatever their dates and subjects.", False)
    k: int | None = _option("The number of neighbours that vote.")
    radius: float | None = _option("Let all rows within this distance vote instead.")
    metric: str | None = _option("A fixed distance, such as euclidean or manhattan, in place of the learned one.")
    weights: Weights | None = _option("How a vote fades with distance.")
    scale: Scale | None = _option("A fixed scaling of the numbers, in place of the learned one.")
    plain: bool = _option("The textbook method: unscaled, Euclidean, k = 5, one vote each.", False)
    balanced: bool = _option("Decide as if every class were equally common.", False)
    cost: Sequence[str] = _option("CLASS=N: missing this class costs N ordinary mistakes. There may be several.", ())
    order: Sequence[str] = _option("The classes from least to most, such as S,M,L.", ())

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.target, str | Integral | None):
            raise InputError(
                "target names a column of the table. To pass X and y apart, use AutoClassifier or AutoRegressor."
            )
        if self.k is not None and not (isinstance(self.k, Integral) and self.k >= 1):
            raise InputError(f"k must be a whole number that is 1 or more, not {self.k!r}.")
        if self.radius is not None and not (isinstance(self.radius, Real) and 0 <= self.radius < 1e300):
            raise InputError(f"radius must be a number that is 0 or more, not {self.radius!r}.")
        if self.shuffle and (self.time is not None or self.group is not None):
            raise InputError("shuffle says that the rows are independent, so it cannot go with a time or a group.")
        if self.k is not None and self.radius is not None:
            raise InputError("Give either k or a radius, not both.")
        if not isinstance(self.metric, str | None):
            raise InputError("metric must be a name, such as 'manhattan'. For a function, use nearkin.Index.")
        if self.metric and self.metric.lower() == "haversine" and self.scale not in (None, "none"):
            raise InputError("Haversine compares angles, which cannot be scaled. Leave out the scale.")

    def given(self) -> list[str]:
        """The options for the model that are set."""
        ours = (option for option in fields(self) if not hasattr(ReadOptions, option.name))
        return [option.name for option in ours if getattr(self, option.name) != option.default]


class ReadKeywords(TypedDict, total=False):
    """The fields of `ReadOptions` as keywords, for editors and type checkers. A test keeps the two equal."""

    sheet: str | int | None
    separator: str | None
    encoding: str | None
    header: bool | None
    decimal: Literal["point", "comma"] | None
    dates: Literal["dmy", "mdy", "ymd"] | None
    skip_bad_lines: bool


class ColumnKeywords(ReadKeywords, total=False):
    """The same for `ColumnOptions`."""

    ignore: Sequence[str | int] | int
    id: Sequence[str | int] | int
    kind: Sequence[str] | dict[str, str]


class Keywords(ColumnKeywords, total=False):
    """The same for `Options`, but for the target, which functions name for themselves."""

    task: Literal["classification", "regression"] | None
    group: str | int | None
    time: str | int | None
    shuffle: bool
    k: int | None
    radius: float | None
    metric: str | None
    weights: Weights | None
    scale: Scale | None
    plain: bool
    balanced: bool
    cost: Sequence[str] | dict[Any, float]
    order: Sequence[Any]


def listed(options: type[ReadOptions]) -> list[Field[Any]]:
    """In the order for help: the target, the columns, the model, and reading."""
    return sorted(fields(options), key=lambda option: (hasattr(ReadOptions, option.name), option.name != "target"))


def documented[Function: Callable[..., Any]](options: type[ReadOptions]) -> Callable[[Function], Function]:
    """Spell out a function's `**options` for `help` and notebooks: in its signature, and after its docstring's Args."""

    def spell_out(function: Function) -> Function:
        *own, _ = (whole := signature(function)).parameters.values()
        ours = listed(options)
        more = [Parameter(o.name, Parameter.KEYWORD_ONLY, default=o.default, annotation=o.type) for o in ours]
        function.__signature__ = whole.replace(parameters=own + [o for o in more if o.name not in whole.parameters])  # type: ignore[attr-defined]
        function.__doc__ = cleandoc(function.__doc__ or "") + "".join(
            f"\n    {o.name}: {o.metadata['help']}" for o in ours
        )
        return function

    return spell_out


def choices(annotation: Any) -> tuple[str, ...]:
    """The words that an option may take, if it takes only some."""
    return next((get_args(part) for part in get_args(annotation) if get_origin(part) is Literal), ())
