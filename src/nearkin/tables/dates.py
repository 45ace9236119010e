"""Dates and times in their usual spellings, as days since 1970. A time alone is a fraction of a day."""

import contextlib
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.tables.cells import Array

_DAY = 86_400
# In English, and then as far as they differ in German, French, Spanish and Dutch.
_MONTH_NAMES = (
    "jan january januar janv janvier ene enero januari",
    "feb february februar févr février febrero februari",
    "mar march mär mrz märz mars marzo mrt maart",
    "apr april avr avril abr abril",
    "may mai mayo mei",
    "jun june juni juin junio",
    "jul july juli juil juillet julio",
    "aug august août ago agosto augustus",
    "sep sept september septembre septiembre",
    "oct october okt oktober octobre octubre",
    "nov november novembre noviembre",
    "dec december dez dezember déc décembre dic diciembre",
)
_MONTHS = {name: str(number) for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_NAME = f"(?:{'|'.join(_MONTHS)})"
_WEEKDAY = r"(?:(?:(?:mon|tue|wed|thu|fri|sat|sun)\.?|tues|thurs?|(?:mon|tues|wednes|thurs|fri|satur|sun)day),?\s+)?"
_BIRTH_NAME, _DUE_NAME = re.compile(r"(?i)born|birth|dob|geb"), re.compile(r"(?i)due|expir|matur")
_DATE_NAME = re.compile(
    r"(?i)(?:^|[\W_])(?:date|datum|fecha|dob|born|birthday|joined|hired|created|updated|modified|deadline)(?:$|[\W_])|(?-i:[a-z]Date)|timestamp|_(?:at|on)$"
)
_AMOUNT_NAME = re.compile(r"(?i)[a-z][\W_]*to[\W_]?date|(?:^|[\W_])(?:since|days|count|amount|total)(?:$|[\W_])")
_ISO = re.compile(r"(?:19|20)\d\d-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?)?")
EXCEL_1970 = 25_569  # the serial of 1970-01-01
_CLOCK = (
    r"(?:(?:^|t|,?\s+)(?<hour>\d{1,2})(?::|\.)(?<minute>\d\d)(?:[:.](?<second>\d\d(?:\.\d+)?))?"
    r"\s?(?<half>[ap])?\.?m?\.?"
    r"\s?(?:z|utc|gmt)?(?:(?<zone>[+-]\d\d):?(?<zone_minute>\d\d)?)?)?$"
)
_CALENDARS = (
    r"(?<year>\d{4})(?<month>\d\d)(?<day>\d\d)",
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


class DateParses(NamedTuple):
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


def latest_year(name: str, middle: float | None, short_years: Array) -> int:
    """The latest year that two digits can stand for in this column. `middle` is that of training's dates, in days.

    A birth is not in the future. Other dates may reach a little into it, and lie as close together as they can.
    """
    now = date.today().year
    if _BIRTH_NAME.search(name):
        return now if middle is None else max(now, int(1970 + middle / 365.25))
    if middle is not None:
        return int(1970 + middle / 365.25) + 50
    horizon, years = now + (50 if _DUE_NAME.search(name) else 15), np.unique(short_years)
    gaps = np.diff(years, append=years[0] + 100)
    return horizon if gaps.max() < 10 else int(horizon - (horizon - years[gaps.argmax()]) % 100)


def _days(day: str, month: str, latest: int) -> pl.Expr:
    year = pl.col("year").cast(pl.Int64, strict=False)
    year = pl.when(pl.col("year").str.len_chars() == 2).then(latest - (latest - year) % 100).otherwise(year)
    number = pl.coalesce("month", month).replace(_MONTHS)
    iso = pl.concat_str(year, number, pl.coalesce("day", day, pl.lit("1")), separator="-")
    return (iso.str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64) * _DAY + _time()) / _DAY


def like_date(text: pl.Series) -> pl.Series:
    """A quick test that every date or time passes."""
    return text.str.to_lowercase().str.contains(_ANY)


def read_dates(text: pl.Series, find_latest: Callable[[Array], int] = lambda _: 2068) -> DateParses:
    """`find_latest` gets the years that have two digits, and gives the latest that they may stand for."""
    text = text.str.to_lowercase()
    found = pl.DataFrame(
        {"dmy": [None] * len(text), "mdy": [None] * len(text)}, dict.fromkeys(["dmy", "mdy"], pl.Float64)
    )
    for calendar in _CALENDARS:
        pattern = f"^{_WEEKDAY}{calendar}{_CLOCK}"
        if text.str.contains(pattern).any():
            fields = _fields(text, pattern)
            short = fields["year"].filter(fields["year"].str.len_chars() == 2).cast(pl.Int64, strict=False).drop_nulls()
            latest = find_latest(short.to_numpy()) if len(short) else 0
            more = fields.select(dmy=_days("first", "middle", latest), mdy=_days("middle", "first", latest))
            found = found.select(pl.col(name).fill_null(more[name]) for name in found.columns)
    # 18.00.00 is a time, but 18.00 is a number, and 18.01.05 is a date unless its neighbours cannot be.
    clock = text.str.contains(_TIME)
    if clock.any():
        times = _fields(text, f"^{_CLOCK}").select(pl.when(clock & pl.col("hour").is_not_null()).then(_time() / _DAY))
        if times.to_series().count() > max(found["dmy"].count(), found["mdy"].count()):
            return DateParses(times.to_series(), times.to_series())
    return DateParses(found["dmy"], found["mdy"])


def year_last(text: pl.Series) -> pl.Series:
    """Cells such as 24-01-15, if they have the year first, are turned round to have the day first."""
    return text.str.replace(r"^(\d\d)([-/.]\d\d[-/.])(\d\d)\b", "${3}${2}${1}")


def may_have_year_first(text: pl.Series, days: pl.Series) -> bool:
    """Whether these cells, which were read as `days`, lie much closer together with the year first."""
    turned = year_last(text)
    if (turned != text).sum() <= text.count() / 2 or turned.str.head(2).n_unique() < 5:
        return False
    others = read_dates(turned).dmy
    spans = [np.ptp(each.drop_nulls().to_numpy()) if each.count() else 0 for each in (others, days)]
    return others.count() >= days.count() and bool(2 * spans[0] < spans[1])


def _compact_days(numbers: Array) -> Array:
    """From 20240131, with or without 0930 or 093000 after it, or from 202401."""
    whole = (numbers >= 180_001) & (numbers < 2.2e13) & (numbers == np.floor(numbers))
    if not (whole & ((numbers < 2.2e7) | (numbers > 1.8e11))).any():  # as Unix times in seconds are not
        return np.full(len(numbers), np.nan)
    digits = pl.Series(np.where(whole, numbers, 0).astype(np.int64)).cast(pl.String)
    digits = (digits + "01").zip_with(digits.str.len_chars() == 6, digits)
    digits = digits.set(~digits.str.contains(r"^(?:1[89]|2[01])\d{6}(?:\d{4}|\d{6})?$"), None).str.pad_end(14, "0")
    days: Array = digits.str.to_datetime("%Y%m%d%H%M%S", strict=False).dt.epoch("s").to_numpy() / _DAY
    return days


def days_from_numbers(numbers: Array) -> Array:
    """Numbers that stand for dates: compact ones, Excel's serials, and Unix times. NaN for any other."""
    days = np.where((numbers >= 3000) & (numbers < 80_000), numbers - EXCEL_1970, np.nan)
    for per_second in 1, 1e3, 1e6, 1e9:
        days = np.where((numbers >= 1e8 * per_second) & (numbers < 7e9 * per_second), numbers / per_second / _DAY, days)
    compact = _compact_days(numbers)
    return np.where(np.isnan(compact), days, compact)


def are_dates(name: str, numbers: Array) -> bool:
    """Whether a column of numbers stands for dates: by its name, or since all are valid as 20240131 is."""
    named = bool(_DATE_NAME.search(name)) and not _AMOUNT_NAME.search(name)
    if not named and numbers[0] < 1e7:  # usually the first cell tells
        return False
    known = numbers[~np.isnan(numbers)]
    if named:
        return bool(np.isnan(days_from_numbers(known)).mean() <= 0.02)
    if known.min() < 1e7 or len(np.unique(known[:1000])) <= 2:
        return False
    return not (np.isnan(_compact_days(known[:64])).any() or np.isnan(_compact_days(known)).any())


def native_dates(cells: pl.Series) -> Array | None:
    """The values of a column that a data frame already holds as dates or times, or of one date in ISO's spelling."""
    if cells.dtype == pl.String and len(cells) == 1 and _ISO.fullmatch(cells[0] or ""):  # `read_dates` starts slowly
        with contextlib.suppress(ValueError):
            return native_dates(pl.Series([datetime.fromisoformat(cells[0])]))
    if not cells.dtype.is_temporal():
        return None
    if cells.dtype == pl.Date:
        return cells.to_physical().cast(pl.Float64).to_numpy()
    if cells.dtype == pl.Duration:
        return (cells.dt.total_seconds(fractional=True) / _DAY).to_numpy()
    return ((cells.cast(pl.Int64) / 1e9 if cells.dtype == pl.Time else cells.dt.epoch("us") / 1e6) / _DAY).to_numpy()


def show_date(days: float, time_only: bool = False) -> str:
    if not -719_162 <= days < 2_932_897:  # the years 1 to 9999
        return f"{days:g} days from 1970"
    moment = (datetime(1970, 1, 1) + timedelta(seconds=round(days * _DAY))).isoformat(" ")
    return moment.removeprefix("1970-01-01 ") if time_only else moment.removesuffix(" 00:00:00")
