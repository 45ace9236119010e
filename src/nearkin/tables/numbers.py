"""Numbers as people write them: with either decimal mark, thousands marks, signs of currency, and units."""

import re
from typing import NamedTuple

import polars as pl

CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|Rs\.?|kr\.?"
_MINUS = r"\-\u2212\u2013"
_START = (
    rf"^'?(?<bound>[<>≤≥~≈]=?\s?)?(?<open>\()?(?<sign>[+{_MINUS}])?\s?(?<money>{CURRENCY})?\s?(?<inner>[{_MINUS}(])?"
)
_SHAPE = _START + (
    r"(?<digits>\d{1,3}(?:[\s'\u2019]\d{3})+(?:[.,]\d+)?|[.,]?\d[\d.,]*)(?<power>[eE][+-]?\d+)?"
    r"(?<after>-)?\s?(?<unit>[\p{L}\p{Sc}%‰°][\p{L}\p{Sc}%°/²³·^.]{0,11}[23]?)?(?<close>\))?(?<star>[*†‡+]{1,3})?$"
)
MAYBE_GROUPED = re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}\.\d{3})")  # a point in this could be a thousands mark


def _written_with(decimal: str, thousands: str) -> str:
    return rf"^(?:[1-9]\d{{0,2}}(?:(?:[{thousands}]\d{{2,3}})*[{thousands}]\d{{3}})|\d*)(?:[{decimal}]\d*)?$"


class NumberParses(NamedTuple):
    """Each cell's value by either decimal mark, or null where it is no number that way, and what stands around it."""

    point: pl.Series
    comma: pl.Series
    money: pl.Series
    suffix: pl.Series
    bound: pl.Series  # whether it has a mark, as <0.5 and 12* do

    @property
    def any(self) -> pl.Series:
        return self.point.is_not_null() | self.comma.is_not_null()

    @property
    def ambiguous(self) -> pl.Series:
        return (self.point != self.comma).fill_null(False)

    def mark(self) -> str | None:
        """The decimal mark that most cells insist on."""
        lead = self.comma.null_count() - self.point.null_count()
        return None if lead == 0 else "point" if lead > 0 else "comma"


def _normalised(text: pl.Series) -> pl.Series:
    """With the dash that the accounting format shows beside a currency as the 0 that it is."""
    text = text.str.normalize("NFKC")
    return text.str.replace(r"^(\p{Sc})\s*-$|^-\s*(\p{Sc})$", "${1}${2}0")


def like_number(text: pl.Series) -> pl.Series:
    """A quick test that every number passes."""
    text = _normalised(text)
    likely = text.str.contains(rf"{_START}[.,]?\d")  # the whole shape takes long to compile, and words seldom need it
    return text.str.contains(_SHAPE) if likely.any() else likely


def read_numbers(text: pl.Series) -> NumberParses:
    parts = _normalised(text).str.extract_groups(_SHAPE).struct.unnest()
    digits = pl.col("digits").str.replace_all(r"[\s'\u2019]", "")
    negative = pl.any_horizontal(pl.col("open", "inner", "after").is_not_null()) | (
        pl.col("sign").fill_null("+") != "+"
    )
    paired = (pl.col("open").is_not_null() | (pl.col("inner") == "(").fill_null(False)) == pl.col("close").is_not_null()

    def value(decimal: str, thousands: str) -> pl.Expr:
        plain = digits.str.replace_all(thousands, "", literal=True).str.replace(decimal, ".", literal=True)
        size = (plain + pl.col("power").fill_null("")).cast(pl.Float64, strict=False)
        sound = digits.str.contains(_written_with(decimal, thousands)) & paired & size.is_finite()
        return pl.when(sound).then(pl.when(negative).then(-size).otherwise(size))

    bound = pl.any_horizontal(pl.col("bound", "star").is_not_null())
    return NumberParses(
        *parts.select(point=value(".", ","), comma=value(",", "."), money="money", suffix="unit", bound=bound)
    )


def show_number(value: float) -> str:
    return f"{value:.0f}" if value == round(value) and abs(value) < 1e15 else f"{value:.12g}"
