"""Finds what ties a table's rows together: a date that orders them, or a column that names repeated subjects."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.tables.categories import Spellings, spelling_key, texts_of
from nearkin.tables.cells import Array, name_words
from nearkin.tables.columns import Column
from nearkin.tables.gaps import is_gap
from nearkin.tables.identifiers import ID_NAME

_LEAST_ROWS, _LEAST_TIMES, _MOST_UNDATED = 40, 5, 0.2
_LEAST_SUBJECTS, _LEAST_REPEATED = 4, 0.2  # the latter is a share of the rows
_PERIODS, _STRAYS = 20, 0.02  # the latter is the largest share of the rows
_NO_ORDER = re.compile(
    r"birth|\b(?:dob|born|bday|founded|built|expir\w*|due|deadline|renew\w*|matur\w*|naissance|nacimiento|geburt\w*|geboorte\w*)\b"
)
_SUBJECT = re.compile(
    r"^(?:\w+ )?(?:account|animal|athlete|case|child|client|customer|device|donor|driver|employee|family|household|"
    r"individual|machine|member|mouse|participant|patient|person|player|pupil|respondent|session|speaker|specimen|"
    r"student|subj|subject|user|volunteer)(?: ?(?:id|no|nr|num|number|code|key|name|ref))?$|^(?:pid|mrn|usubjid)$"
)
# New rows mostly come from the same few of these, though their columns are named as IDs.
_STANDING = re.compile(
    r"\b(?:area|branch|brand|category|channel|city|class|country|county|dep\w*t|district|group|kind|level|location|"
    r"method|plot|product|region|segment|shop|site|source|species|state|station|status|store|type|zone)\b"
)


class Subjects(NamedTuple):
    """They are known by hashes, so that a model file holds no names."""

    column: str
    hashes: Array  # in order
    codes: Array  # of each row. One with no subject is a subject of its own.

    @staticmethod
    def of(cells: pl.Series) -> Subjects:
        return Subjects.hashed(cells.name, hashes_of(cells))

    @staticmethod
    def hashed(column: str, hashes: Array) -> Subjects:
        """From each row's hash."""
        distinct = np.unique(hashes[hashes != 0])
        return Subjects(column, distinct, np.where(hashes == 0, -1, np.searchsorted(distinct, hashes)))

    @property
    def row_hashes(self) -> Array:
        hashes: Array = np.append(self.hashes, 0)[self.codes]
        return hashes

    @property
    def keys(self) -> Array:
        return np.where(self.codes < 0, -1 - np.arange(len(self.codes)), self.codes)

    def are_known(self, cells: pl.Series) -> Array:
        hashes = hashes_of(cells)
        known: Array = np.append(self.hashes, 1)[np.searchsorted(self.hashes, hashes)] == hashes
        return known


def _hash(spelling: str | None) -> int:
    if not spelling or is_gap(spelling):
        return 0
    key = spelling_key(spelling, cased=False)
    key = key.lstrip("0") if key.isdecimal() else key
    return int.from_bytes(hashlib.blake2b(key.encode(errors="replace"), digest_size=7).digest()) + 2


def hashes_of(cells: pl.Series) -> Array:
    """0 for an empty cell."""
    if len(cells) == 1:
        return np.array([_hash(*texts_of(cells))])
    spellings = Spellings.of(cells)
    return np.array(list(map(_hash, spellings.texts.to_list())), np.int64).take(spellings.places)


def _sway(times: Array, y: Array) -> float:
    """How much the target's mean rank differs from period to period, if by more than chance."""
    periods, ranks = np.searchsorted(np.sort(times), times) * _PERIODS // len(times), np.searchsorted(np.sort(y), y)
    between = np.bincount(periods, ranks - ranks.mean()) ** 2 / np.bincount(periods).clip(1) / (ranks.var() or 1)
    return round(float(between.sum()), 6) if between.sum() > 3 * _PERIODS else 0.0


def stray_times(times: Array) -> Array:
    """A mask of a few times that lie far after all others, as 9999-12-31 or a mistyped year does."""
    first, last = np.nanquantile(times, [0, 1 - _STRAYS], method="lower")
    return times > (2 * last - first if last > first else np.inf)


def find_time(columns: Sequence[Column], values: Array, y: Array) -> int | None:
    """Of the dates that could order the rows, the one that sways the target most, or else is mostly latest."""
    found = []
    for at, column in enumerate(columns):
        if column.kind == "date" and not _NO_ORDER.search(name_words(column.name)):
            known = values[:, at][dated := ~np.isnan(values[:, at])]
            enough = len(known) >= max(_LEAST_ROWS, (1 - _MOST_UNDATED) * len(values))
            if enough and len(np.unique(known)) >= _LEAST_TIMES and column.high > 1:  # not a time of day
                found.append((_sway(known, y[dated]), float(np.median(known)), column.name, at))
    return max(found)[-1] if found else None


def find_subjects(frame: pl.DataFrame, columns: Sequence[Column]) -> str | None:
    """By name, a person's before a mere ID, and then the column with the most subjects."""
    found = []
    for column in columns:
        words = name_words(column.name)
        named = bool(_SUBJECT.search(words))
        if not (named or (ID_NAME.search(column.name) and not _STANDING.search(words))):
            continue
        cells = frame[column.name].drop_nulls()
        if column.kind in ("date", "vector") or (cells.dtype.is_float() and (cells.drop_nans() % 1 != 0).any()):
            continue
        if _LEAST_SUBJECTS <= (count := cells.n_unique()) <= (1 - _LEAST_REPEATED) * len(cells):
            found.append((named, count, column.name))
    return max(found)[-1] if found else None
