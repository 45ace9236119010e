"""Dates and times in their usual spellings, as days since 1970. A time alone is a fraction of a day."""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

_DAY = 86_400
_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_NAME = f"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},?\s+)?"
_CLOCK = (
    r"(?:(?:^|t|,?\s+)(?<hour>\d{1,2})(?::|\.)(?<minute>\d\d)(?:[:.](?<second>\d\d(?:\.\d+)?))?"
    r"\s?(?<half>[ap])?\.?m?\.?"
    r"\s?(?:z|utc|gmt)?(?:(?<zone>[+-]\d\d):?(?<zone_minute>\d\d)?)?)?$"
)
_CALENDARS = (
    rf"(?<year>\d{{4}})(?:[-/. ](?<month>\d{{1,2}}|{_NAME})[-/. ](?<day>\d{{1,2}}))",
    rf"(?<day>\d{{1,2}})(?:st|nd|rd|th)?[-/. ]{{0,2}}(?<month>{_NAME})[-/., ]{{0,2}}(?<year>\d{{4}}|\d\d)",
    rf"(?<month>{_NAME})[-/. ]{{1,2}}(?<day>\d{{1,2}})(?:st|nd|rd|th)?[-/, ]{{1,2}}(?<year>\d{{4}}|\d\d)",
    r"(?<year>\d{4})[-/](?<month>\d\d)",
    rf"(?<month>{_NAME}|\d\d)[-/ ](?<year>\d{{4}})",
    rf"(?<month>{_NAME})-(?<year>\d\d)",  # as Excel shows a month
    r"(?<first>\d{1,2})[-/.] ?(?<middle>\d{1,2})[-/.] ?(?<year>\d{4}|\d\d)",
)
_TIME = r"^\d\d?(?::\d\d|\.\d\d\.\d\d$)"
_ANY = re.sub(r"\(\?<\w+>", "(?:", f"^{_WEEKDAY}(?:{'|'.join(_CALENDARS)}){_CLOCK}|{_TIME}")
_FIELDS = "year", "month", "day", "first", "middle", "hour", "minute", "second", "half", "zone", "zone_minute"


class Readings(NamedTuple):
    """Each cell's value with the day first and with the month first, or null where it is no date that way."""

    dmy: pl.Series
    mdy: pl.Series

    @property
    def any(self) -> pl.Series:
        return self.dmy.is_not_null() | self.mdy.is_not_null()

    @property
    def ambiguous(self) -> pl.Series:
        return (self.dmy != self.mdy).fill_null(False)


def _fields(text: pl.Series, pattern: str) -> pl.DataFrame:
    found = text.str.extract_groups(pattern).struct.unnest()
    return found.with_columns(pl.lit(None, pl.String).alias(name) for name in _FIELDS if name not in found.columns)


def _number(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Float64, strict=False)


def _time() -> pl.Expr:
    hour = (
        pl.when(pl.col("half").is_null())
        .then(_number("hour"))
        .otherwise(_number("hour") % 12 + 12 * (pl.col("half") == "p"))
    )
    east = pl.when(pl.col("zone").str.starts_with("-")).then(-60).otherwise(60)
    zone = _number("zone").fill_null(0) * 3600 + east * _number("zone_minute").fill_null(0)
    seconds = hour * 3600 + _number("minute") * 60 + _number("second").fill_null(0) - zone
    return pl.when(_number("minute") < 60).then(seconds).when(pl.col("hour").is_null()).then(0)


def _days(day: str, month: str) -> pl.Expr:
    year = pl.col("year")
    short = year.str.len_chars() == 2
    year = pl.when(short & (year < "69")).then("20" + year).when(short).then("19" + year).otherwise(year)
    number = pl.coalesce("month", month).str.slice(0, 3).replace({name: str(n) for n, name in enumerate(_MONTHS, 1)})
    iso = pl.concat_str(year, number, pl.coalesce("day", day, pl.lit("1")), separator="-")
    return (iso.str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64) * _DAY + _time()) / _DAY


def like_date(text: pl.Series) -> pl.Series:
    """A quick test that every date or time passes."""
    return text.str.to_lowercase().str.contains(_ANY)


def read_dates(text: pl.Series) -> Readings:
    text = text.str.to_lowercase()
    found = pl.DataFrame(
        {"dmy": [None] * len(text), "mdy": [None] * len(text)}, dict.fromkeys(["dmy", "mdy"], pl.Float64)
    )
    for calendar in _CALENDARS:
        pattern = f"^{_WEEKDAY}{calendar}{_CLOCK}"
        if text.str.contains(pattern).any():
            more = _fields(text, pattern).select(dmy=_days("first", "middle"), mdy=_days("middle", "first"))
            found = found.select(pl.col(name).fill_null(more[name]) for name in found.columns)
    # 18.00.00 is a time, but 18.00 is a number, and 18.01.05 is a date unless its neighbours cannot be.
    clock = text.str.contains(_TIME)
    if clock.any():
        times = _fields(text, f"^{_CLOCK}").select(pl.when(clock & pl.col("hour").is_not_null()).then(_time() / _DAY))
        if times.to_series().count() > max(found["dmy"].count(), found["mdy"].count()):
            return Readings(times.to_series(), times.to_series())
    return Readings(found["dmy"], found["mdy"])


def native_dates(cells: pl.Series) -> pl.Series | None:
    """The values of a column that a data frame already holds as dates or times."""
    if cells.dtype == pl.Time:
        return cells.cast(pl.Int64) / 1e9 / _DAY
    return cells.dt.epoch("us") / 1e6 / _DAY if cells.dtype.is_temporal() else None


def show_date(days: float) -> str:
    if not -719_162 <= days < 2_932_897:  # the years 1 to 9999
        return f"{days:g} days from 1970"
    moment = (datetime(1970, 1, 1) + timedelta(seconds=round(days * _DAY))).isoformat(" ")
    return moment.removeprefix("1970-01-01 ") if 0 <= days < 1 else moment.removesuffix(" 00:00:00")
