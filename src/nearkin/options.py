"""Every option, declared once for the command and for Python. This module loads quickly: it imports no library."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal, Self, TypeAlias, get_args, get_origin

from nearkin.errors import InputError

Scale: TypeAlias = Literal["standard", "range", "robust", "none"]
Weights: TypeAlias = Literal["uniform", "distance", "gaussian", "triangular", "epanechnikov"]


def _option(help: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a file, where it does not say so itself."""

    sheet: str | int | None = _option("The workbook's sheet: a name or a position.")
    separator: str | None = _option("One character, 'tab' or 'space'.")
    encoding: str | None = _option("For text that is not UTF-8, UTF-16 or Windows-1252.")
    header: bool | None = _option("Whether the table starts with column names.")
    decimal: Literal["point", "comma"] | None = _option("The decimal mark.")
    dates: Literal["dmy", "mdy"] | None = _option("Whether the day or the month comes first.")
    skip_bad_lines: bool = _option("Pass over lines with a wrong number of cells.", False)

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if (allowed := choices(option.type)) and value is not None and value not in allowed:
                raise InputError(f"{option.name} must be one of {', '.join(allowed)}, not {value!r}.")

    @classmethod
    def named(cls, options: dict[str, Any]) -> Self:
        known = [option.name for option in fields(cls)]
        if unknown := [name for name in options if name not in known]:
            raise InputError(f"There is no option {unknown[0]!r} here. The options are {', '.join(known)}.")
        return cls(**options)


@dataclass(frozen=True, kw_only=True)
class Options(Reading):
    """What is set is obeyed. The rest is chosen from the data."""

    target: str | int | None = _option("The column to predict: a name, or a position from 1.")
    task: Literal["classification", "regression"] | None = _option("Whether the target holds classes or amounts.")
    ignore: Sequence[str | int] = _option("A column to leave out. May be repeated.", ())
    id: Sequence[str | int] = _option("A column that names the rows. May be repeated.", ())
    kind: Sequence[str] = _option("COLUMN=KIND, to read a column as number, category or date. May be repeated.", ())
    group: str | int | None = _option("A column of subjects, whose rows are held out together.")
    k: int | None = _option("The number of neighbours that vote.")
    radius: float | None = _option("Let all rows within this distance vote instead.")
    metric: str | None = _option("A fixed distance, such as euclidean or manhattan, in place of the learned one.")
    weights: Weights | None = _option("How a vote fades with distance.")
    scale: Scale | None = _option("A fixed scaling of the numbers, in place of the learned one.")
    plain: bool = _option("The textbook method: unscaled, Euclidean, k = 5, one vote each.", False)
    balanced: bool = _option("Give every class the same total weight.", False)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "ignore", "id", "kind":
            value = getattr(self, name)
            if isinstance(value, dict):
                value = [f"{column}={kind}" for column, kind in value.items()]
            object.__setattr__(
                self, name, (value,) if isinstance(value, str | int) else tuple(() if value is None else value)
            )
        if not isinstance(self.target, str | Integral | None):
            raise InputError(
                "target names a column of the table. To pass X and y apart, use AutoClassifier or AutoRegressor."
            )
        if self.k is not None and not (isinstance(self.k, Integral) and self.k >= 1):
            raise InputError(f"k must be a whole number that is 1 or more, not {self.k!r}.")
        if self.radius is not None and not (isinstance(self.radius, Real) and 0 <= self.radius < 1e300):
            raise InputError(f"radius must be a number that is 0 or more, not {self.radius!r}.")
        if self.k is not None and self.radius is not None:
            raise InputError("Give either k or a radius, not both.")
        if not isinstance(self.metric, str | None):
            raise InputError("metric must be a name, such as 'manhattan'. For a function, use nearkin.Index.")
        if self.metric and self.metric.lower() == "haversine" and self.scale not in (None, "none"):
            raise InputError("Haversine compares angles, which cannot be scaled. Leave out the scale.")

    def given(self) -> list[str]:
        """The options for the model that are set."""
        ours = (option for option in fields(self) if not hasattr(Reading, option.name))
        return [option.name for option in ours if getattr(self, option.name) != option.default]


def choices(annotation: Any) -> tuple[str, ...]:
    """The words that an option may take, if it takes only some."""
    return next((get_args(part) for part in get_args(annotation) if get_origin(part) is Literal), ())
