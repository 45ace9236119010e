"""Categories, in which spellings that differ only in case, spacing, Unicode form or a final stop are one value.

The work is on a column's distinct spellings, which are few, so it is plain Python: a Polars call costs more to start.
"""

import functools
import re
import unicodedata
from collections import Counter, defaultdict
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from nearkin.tables.cells import Array, as_text
from nearkin.tables.gaps import find_gaps, is_gap, may_be_gap

MISSING, UNSEEN = -1, -2  # in place of a level's number
_FEW = 100  # cells
_SHORT_WORDS = {"y", "n", "yes", "no", "m", "f", "t", "s", "l", "xl", "xs", "ok"}
_MEANINGS = dict.fromkeys(["false", "no", "n", "0"], "no") | dict.fromkeys(["true", "yes", "y", "1"], "yes")
_SPACING = re.compile(r"[\s\u200b-\u200d\ufeff]+")
_FULL_STOP = re.compile(r"(?<=[^\W\d])[.,;]$")
_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_CODE = re.compile(r".{1,2}|(?:[Aa]{2}|[Bb]{2}|[Cc]{2}|[Dd]{2})+")


class Levels(NamedTuple):
    names: tuple[str, ...]  # in the order of their keys
    cased: bool
    merged: list[list[str]]  # the spellings that became one


class Spellings(NamedTuple):
    """A column's distinct cells, unpadded, and each cell's place among them. The last is None, for an empty cell."""

    texts: pl.Series
    places: Array

    @staticmethod
    def of(cells: pl.Series) -> Spellings:
        if not isinstance(cells.dtype, pl.Categorical):
            cells = (cells if cells.dtype == pl.String else as_text(cells)).cast(text_dictionary())
        texts = as_text(cast("pl.Categorical", cells.dtype).categories.to_series()).extend_constant(None, 1)
        return Spellings(texts, cells.to_physical().fill_null(len(texts) - 1).to_numpy())

    def counts(self) -> dict[str, int]:
        counts = Counter[str]()
        for text, count in zip(self.texts.to_list(), np.bincount(self.places).tolist(), strict=False):
            if text and count:
                counts[text] += count
        return counts


def texts_of(cells: pl.Series) -> list[str | None]:
    """As `as_text`, which takes longer to start than a few cells take."""
    if len(cells) == 1 and (cells.dtype == pl.Null or (cells.dtype.is_float() and np.isnan(cells.to_numpy()[0]))):
        return [None]
    if len(cells) <= _FEW and (cells.dtype == pl.String or cells.dtype.is_integer()):
        return [None if cell is None else str(cell).strip() or None for cell in cells.to_list()]
    return as_text(cells).to_list()


def text_dictionary() -> pl.Categorical:
    """A type for text that stores each spelling once. Unlike an Enum, it declares nothing."""
    return pl.Categorical(pl.Categories.random())


def spelling_key(spelling: str, cased: bool) -> str:
    key = _FULL_STOP.sub("", _SPACING.sub("", unicodedata.normalize("NFKC", spelling)))
    key = whole[1] if (whole := _WHOLE.fullmatch(key)) else key
    return key if cased else key.upper().lower()


def _groups(counts: dict[str, int], cased: bool) -> dict[str, list[str]]:
    """The spellings of each key, commonest first."""
    keys, groups = {spelling: spelling_key(spelling, cased) for spelling in counts}, defaultdict(list)
    meanings = _MEANINGS if set(keys.values()) <= _MEANINGS.keys() else {}
    for spelling in sorted(counts, key=lambda spelling: (counts[spelling], spelling), reverse=True):
        groups[meanings.get(keys[spelling], keys[spelling])].append(spelling)
    return dict(sorted(groups.items()))


def _case_matters(counts: dict[str, int], folded: dict[str, list[str]]) -> bool:
    """Whether these are short codes, such as genotypes, that use more than one case of the same letters on purpose."""
    if folded.keys() <= _SHORT_WORDS or not all(_CODE.fullmatch(spelling_key(spelling, True)) for spelling in counts):
        return False
    often = max(2, 0.15 * sum(counts.values()))
    for group in folded.values():
        if len(codes := {spelling_key(spelling, True) for spelling in group}) > 1:
            common = {spelling_key(spelling, True) for spelling in group if counts[spelling] >= often}
            if len(common) > 1 or any(code[:1].lower() == code[1:2] for code in codes):
                return True
    return False


def find_levels(spellings: Spellings, name: str) -> Levels:
    """A level is named by its commonest spelling."""
    counts = spellings.counts()
    for gap in find_gaps(counts, name):
        del counts[gap]
    groups = _groups(counts, False)
    if cased := len(groups) < len(counts) and _case_matters(counts, groups):
        groups = _groups(counts, True)
    return Levels(tuple(group[0] for group in groups.values()), cased, [g for g in groups.values() if len(g) > 1])


def declared_levels(cells: pl.Series) -> Levels:
    """Each level that occurs is its own, however it is spelt. They are numbered as those of text are."""
    names = cells.drop_nulls().unique().cast(pl.String).to_list()
    cased = len({spelling_key(name, False) for name in names}) < len(names)
    keys = {name: spelling_key(name, cased) for name in names}
    meanings = _MEANINGS if set(keys.values()) <= _MEANINGS.keys() else {}
    return Levels(tuple(sorted(names, key=lambda name: (meanings.get(keys[name], keys[name]), name))), cased, [])


def _synonyms(keyed: dict[str, int]) -> dict[str, int]:
    """If the levels say yes or no, the other words for those. Beside a lone yes, an empty cell is the no."""
    if not keyed.keys() <= _MEANINGS.keys():
        return {}
    codes = {"no": MISSING} | {_MEANINGS[key]: code for key, code in keyed.items()}
    return {word: codes[meaning] for word, meaning in _MEANINGS.items() if meaning in codes}


class LevelLookup:
    """Finds each cell's level, or MISSING or UNSEEN. Unless it is `exact`, another spelling of a level will do."""

    def __init__(self, levels: tuple[str, ...], cased: bool, exact: bool = False) -> None:
        self._codes, self._cased, self._exact = {level: code for code, level in enumerate(levels)}, cased, exact

    @functools.cached_property
    def _keyed(self) -> dict[str, int]:
        keyed = {spelling_key(level, self._cased): code for level, code in self._codes.items()}
        return _synonyms(keyed) | keyed

    def _of_others(self, others: list[str]) -> dict[str, int]:
        if self._exact:
            return dict.fromkeys(others, UNSEEN) | dict.fromkeys(filter(is_gap, others), MISSING)
        gaps = find_gaps([*self._codes, *others]) if any(map(may_be_gap, others)) else ()
        return {
            text: self._keyed.get(spelling_key(text, self._cased), MISSING if text in gaps else UNSEEN)
            for text in others
        }

    def encode_texts(self, texts: list[str | None]) -> Array:
        others = self._of_others([text for text in texts if text and text not in self._codes])
        return np.array([self._codes.get(text or "", others.get(text or "", MISSING)) for text in texts], np.int32)

    def encode_cells(self, cells: pl.Series) -> Array:
        return self.encode(Spellings.of(cells)) if len(cells) > _FEW else self.encode_texts(texts_of(cells))

    def encode(self, spellings: Spellings) -> Array:
        return self.encode_texts(spellings.texts.to_list()).take(spellings.places)
