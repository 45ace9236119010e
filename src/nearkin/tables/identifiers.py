"""Tells whole numbers that were handed out, such as row or account numbers, from those that were measured.

To drop a measurement does far more harm than to keep an ID, so it takes a clear name or a clear pattern.
"""

import re

import numpy as np
import polars as pl

from nearkin.tables.cells import Array, Cells, as_text

ID_NAME = re.compile(
    r"(?:^|[\W_])(?i:id|uuid|guid)(?:$|[\W_\d])|[a-z](?:ID|Id)$|^(?i:(?:user|row|customer|patient|order)id)$"
)
_OWNERS = (
    "account|acct|application|badge|booking|card|case|claim|client|contract|customer|employee|file|invoice|item|"
    "licen[cs]e|loan|member|order|part|passport|patient|phone|policy|product|receipt|record|reference|registration|"
    "row|sample|security|serial|student|ticket|tracking|transaction|user"
)
_SURE_NAME = re.compile(
    rf"(?i)(?:{_OWNERS})[\W_]*(?:no|nr|num|number|key|code|ref|#)\.?$|^#$|^unnamed: \d+$"
    r"|(?:^|[\W_])(?:key|rowname|serial|phone|mobile|fax|ssn|mrn|iban|isbn|ean|upc|sku)s?$"
)
_POSSIBLE_NAME = re.compile(r"(?i)(?:^|[\W_])(?:no|nr|code|index|idx|row|ref)s?\.?$|number$")
_MEASURE_NAME = re.compile(
    r"(?i)(?:^|[\W_])(?:age|amount|concentration|count|cycle|day|depth|distance|dose|epoch|height|hour|length|level|"
    r"minute|month|price|quantity|rank|score|second|size|speed|step|temp|temperature|time|volume|week|weight|year)s?(?:$|[\W_])"
)
_LONG = 1e8  # a measurement with this many digits seldom has the same number of them in every row


def count_distinct(values: Array) -> int:
    return pl.Series(values).drop_nans().n_unique()


def is_padded(cells: pl.Series) -> bool:
    """As 007 is."""
    if cells.dtype != pl.String:
        return False
    text = as_text(cells).drop_nulls()
    return bool(text.str.starts_with("0").any()) and text.str.len_chars().n_unique() == 1 and len(text[0]) > 2


def _stands_apart(frame: pl.DataFrame, values: Array) -> bool:
    """Whether a nameless first column of long numbers follows no other column, as a price or a size would."""
    rank = pl.Series(values).fill_nan(None).rank()
    for other in frame.columns[1:200]:
        text = as_text(frame[other])
        numbers = text.cast(pl.Float64, strict=False)
        group = numbers.rank() * 8 // (len(frame) + 1) if numbers.count() > len(frame) / 2 else text
        pairs = pl.DataFrame({"rank": rank, "group": group})
        explained = pairs.select(pl.col("rank").mean().over("group").var() / pl.col("rank").var()).item()
        if explained > 0.1 + 2 * group.n_unique() / len(frame):
            return False
    return True


def is_identifier(cells: Cells, name: str, values: Array) -> bool:
    if (values[:64] % 1 > 0).any():
        return False
    known = values[~np.isnan(values)] if np.isnan(values.min()) else values
    count, width = len(known), known.max() - known.min() + 1
    if known.min() < 0 or (width < 0.8 * count and not ID_NAME.search(name)) or (known != np.floor(known)).any():
        return False
    if ID_NAME.search(name):
        return True
    if (distinct := count_distinct(known)) < 0.8 * count:
        return False
    if _SURE_NAME.search(name) or is_padded(cells.frame[name]):
        return True
    if _MEASURE_NAME.search(name) and not _POSSIBLE_NAME.search(name):
        return False
    leading, nameless = name == cells.frame.to_series().name, name.startswith("column_")
    if distinct >= 0.99 * count:
        in_order = (np.diff(known) > 0).mean() > 0.99 if count > 1 else False
        years = known.min() > 1500 and known.max() < 2200
        counter = width == count and known.min() <= 1 and count >= 20
        # Measurements this dense would repeat: about count² / (2 * width) times, as birthdays do.
        too_dense = count >= 100 and count**2 / (2 * width) > 20 + 10 * (count - distinct) and width < 20 * count
        if _POSSIBLE_NAME.search(name) and (width == count or too_dense or (in_order and width < 20 * count)):
            return True
        if (counter or (too_dense and not years)) and (in_order or leading or nameless):
            return True
        if leading and nameless and cells.named:  # a data frame's index
            return True
        if _POSSIBLE_NAME.search(name) and known.min() >= _LONG and count >= 20:
            return len(f"{known.min():.0f}") == len(f"{known.max():.0f}")
    long_and_unrounded = np.median(known) >= 1e5 and (known % 10 > 0).mean() > 0.7
    return bool(
        leading and not cells.named and count >= 20 and long_and_unrounded and _stands_apart(cells.frame, values)
    )
