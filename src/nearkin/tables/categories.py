"""Categories, in which spellings that differ only in case, spacing or Unicode form are one value."""

from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.tables.cells import Array
from nearkin.tables.gaps import is_gap

MISSING, UNSEEN = -1, -2  # in place of a level's number
_SHORT_WORDS = ["y", "n", "no", "m", "f", "t", "s", "l", "xl", "xs", "ok"]


class Levels(NamedTuple):
    names: tuple[str, ...]  # in the order of their keys
    cased: bool
    merged: list[list[str]]  # the spellings that became one


def _keys(spelling: pl.Series, cased: bool) -> pl.Series:
    keys = spelling.str.normalize("NFKC").str.replace_all(r"[\s\u200b-\u200d\ufeff]+", "")
    keys = keys.str.replace(r"^(-?\d+)[.,]0+$", "$1")
    return keys if cased else keys.str.to_uppercase().str.to_lowercase()


def _case_matters(seen: pl.DataFrame) -> bool:
    """Whether these are short codes, such as genotypes, that use more than one case of the same letters on purpose."""
    if not seen["exact"].str.contains(r"^(?:.{1,2}|(?:[Aa]{2}|[Bb]{2}|[Cc]{2}|[Dd]{2})+)$").all():
        return False
    if seen["folded"].is_in(_SHORT_WORDS).all():
        return False
    doubled = pl.col("exact").str.slice(0, 1).str.to_lowercase() == pl.col("exact").str.slice(1, 1)
    common = (pl.col("count") > 1) & (pl.col("count") >= 0.15 * pl.col("count").sum())
    groups = seen.group_by("folded").agg(
        spellings=pl.col("exact").n_unique(),
        deliberate=pl.col("exact").filter(common).n_unique() > 1,
        pair=doubled.any(),
    )
    return not groups.filter((pl.col("spellings") > 1) & (pl.col("deliberate") | pl.col("pair"))).is_empty()


def find_levels(text: pl.Series) -> Levels:
    """A level is named by its commonest spelling."""
    seen = text.rename("spelling").drop_nulls().value_counts()
    seen = seen.filter(~is_gap(seen["spelling"]))
    seen = seen.with_columns(exact=_keys(seen["spelling"], True), folded=_keys(seen["spelling"], False))
    cased = seen["folded"].is_duplicated().any() and _case_matters(seen)
    key = "exact" if cased else "folded"
    ranked = seen.sort([key, "count", "spelling"], descending=[False, True, True])
    groups = ranked.group_by(key, maintain_order=True).agg("spelling")["spelling"]
    return Levels(tuple(groups.list.first()), cased, groups.filter(groups.list.len() > 1).to_list())


def encode(text: pl.Series, levels: tuple[str, ...], cased: bool) -> Array:
    """Each cell's level, MISSING or UNSEEN."""
    spelling, known = text.drop_nulls().unique(), pl.Series(levels, dtype=pl.String)
    codes = _keys(spelling, cased).replace_strict(
        _keys(known, cased), range(len(levels)), default=UNSEEN, return_dtype=pl.Int32
    )
    gap = is_gap(pl.concat([spelling, known.rename(spelling.name)]))[: len(spelling)]
    codes = codes.set(gap & (codes == UNSEEN), MISSING)
    if spelling.is_empty():
        return np.full(len(text), MISSING, np.int32)
    return text.replace_strict(spelling, codes, default=MISSING, return_dtype=pl.Int32).to_numpy()
