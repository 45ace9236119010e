"""Brings a column of numbers with units or magnitudes, such as 110 lb or 12K, to one unit."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from nearkin.tables.cells import Array
from nearkin.tables.numbers import CURRENCY


def _sizes(**names: float) -> dict[str, float]:
    return {name: size for spellings, size in names.items() for name in spellings.split("_")}


_DAY = 86_400
_COUNT = _sizes(k_thousand=1e3, m_mn_mio_mil_million=1e6, b_bn_mrd_billion=1e9, t_tn_trillion=1e12)
_TIME = _sizes(ms=1e-3, s_sec_second=1, m_min_minute=60, h_hr_hour=3600, d_day=_DAY, wk_week=7 * _DAY) | _sizes(
    mo_month=30.4375 * _DAY, y_yr_year=365.25 * _DAY
)
_DIMENSIONS = (
    _sizes(mg=1e-3, g_gram=1, kg_kilo_kilogram=1e3, t_tonne=1e6, oz_ounce=28.349523125, lb_pound=453.59237),
    _sizes(mm=1e-3, cm=1e-2, m_meter_metre=1, km=1e3, in_inch_inche=0.0254, ft_foot_feet=0.3048, mi_mile=1609.344),
    _TIME,
    _sizes(b_byte=1, kb=1e3, mb=1e6, gb=1e9, tb=1e12, kib=2**10, mib=2**20, gib=2**30),
    _sizes(ml_cc=1e-3, cl=1e-2, dl=0.1, l_liter_litre=1),
    _sizes(kph_kmph=1, mph=1.609344) | {"km/h": 1, "m/s": 3.6},
    _sizes(m2_sqm=1, ft2_sqft=0.09290304, ha=1e4, acre=4046.8564224),
    _sizes(w=1, kw=1e3, hp_bhp=745.69987),
    _sizes(wh=1, kwh=1e3, mwh=1e6),
    _sizes(hz=1, khz=1e3, mhz=1e6, ghz=1e9),
)
_SAME = {
    "usd": "$",
    "us$": "$",
    "eur": "€",
    "gbp": "£",
    "hrs": "hr",
    "yrs": "yr",
    "lbs": "lb",
    "kgs": "kg",
    "kms": "km",
}
_MONEY = re.compile(CURRENCY.replace(r"\p{Sc}", "[$¢-¥\u20a0-\u20cf]"), re.I)


def plain_unit(written: str) -> str:
    """In lower case and the singular. A milliwatt keeps its case, which tells it from a megawatt."""
    if written in ("mW", "mWh", "mV", "mJ", "mHz", "mPa"):
        return written
    unit = written.lower().rstrip(".")
    return _SAME.get(unit, unit.removesuffix("s") if len(unit) > 3 and unit.isalpha() else unit)


def is_money(unit: str) -> bool:
    return bool(_MONEY.fullmatch(unit))


def last_word(name: str) -> str:
    """A column's name often ends in its unit: weight_kg, Height (cm), speedKph."""
    words = re.findall(r"[^\W_]+(?:/[^\W_]+)?|[°%]\w*", re.sub("(?<=[a-z]{2})(?=[A-Z])", " ", name))
    return plain_unit(words[-1]) if words else ""


def ratio(unit: str, goal: str) -> float | None:
    """How many of `goal` make one `unit`, if they measure the same thing."""
    if unit.removeprefix("°") == goal.removeprefix("°"):
        return 1.0
    if "m" in (unit, goal) and (other := _TIME.get(goal if unit == "m" else unit, 0)) >= _DAY:
        # Beside weeks or years, m is months. Beside days it could be either.
        return None if other == _DAY else ratio(*("mo" if each == "m" else each for each in (unit, goal)))
    return next((sizes[unit] / sizes[goal] for sizes in (*_DIMENSIONS, _COUNT) if {unit, goal} <= sizes.keys()), None)


def is_time(unit: str) -> bool:
    return unit in _TIME


def magnitude(unit: str) -> float | None:
    return _COUNT.get(unit)


class Amounts(NamedTuple):
    values: Array
    units: Array  # of each value, as objects; "" for none


def split_money(values: Array, money: Array, suffixes: Array) -> Amounts:
    """Beside a currency, a suffix such as the M of $1.2M or 3M€ is surely a magnitude."""
    values, units = values.copy(), np.where(suffixes == "", money, suffixes)
    for suffix in set(suffixes) - {""}:
        size = next((suffix[:cut] for cut in range(len(suffix), 0, -1) if suffix[:cut] in _COUNT), "")
        currency, cells = suffix.removeprefix(size), suffixes == suffix
        if size and (is_money(currency) or (not currency and (money != "").any())):
            values[cells] *= _COUNT[size]
            units[cells] = plain_unit(currency) or money[cells]
    return Amounts(values, units)


def _are_magnitudes(amounts: Amounts, units: Collection[str], name: str) -> bool:
    """Whether K, M and B count thousands and so on, and are not kelvins, metres or bytes."""
    if not set(units) <= _COUNT.keys() or last_word(name) in units:
        return False
    known = ~np.isnan(amounts.values)
    bare, marked = (np.abs(amounts.values[known & side]) for side in (amounts.units == "", amounts.units != ""))
    if len(units) > 1 or not len(bare):  # one suffix on every cell can stay its unit, whatever it means
        return len(units) > 1
    if len(unit := min(units)) > 1:
        return True
    if unit == "k":
        return bool(max(bare.max(), marked.max()) > 2 * min(bare.min(), marked.min()))
    return bool(bare.max() > 100 * np.median(marked))


def converted(amounts: Amounts, goal: str) -> Amounts:
    """All that can be are put in the unit `goal`, or with none, have their magnitudes multiplied out."""
    values, units = amounts.values.copy(), amounts.units.copy()
    for unit in set(units) - {""}:
        if factor := ratio(unit, goal) if goal else magnitude(unit):
            values[units == unit] *= factor
            units[units == unit] = goal
    return Amounts(values, units)


def in_one_unit(amounts: Amounts, name: str) -> tuple[Amounts, str]:
    """For a training table. The unit is that of the column's name, or else the commonest."""
    is_m = amounts.units == "m"
    if set(amounts.units) == {"k", "m"} and amounts.values[is_m].min() >= 100:  # races, such as 800m and 5K
        amounts = amounts._replace(units=np.where(is_m, "metre", amounts.units))
    counts = Counter(amounts.units[amounts.units != ""])
    if not counts or _are_magnitudes(amounts, counts, name):
        return converted(amounts, ""), ""
    commonest = max(counts, key=lambda unit: (counts[unit], unit))
    has_bare = ((amounts.units == "") & ~np.isnan(amounts.values)).any()
    goal = last_word(name) if has_bare and ratio(commonest, last_word(name)) else commonest
    return converted(amounts, goal), goal
