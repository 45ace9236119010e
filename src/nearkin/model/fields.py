"""The columns of two tables that `match` compares, as TF-IDF vectors of their words and character trigrams."""

import re
import zlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from nearkin.compiled.threads import batches, parallel_map
from nearkin.errors import InputError
from nearkin.learn.terms import Vocabulary, fit_vocabulary
from nearkin.options import ReadOptions
from nearkin.tables.cells import Array, Cells, as_text, listing, name_key
from nearkin.tables.columns import Kind
from nearkin.tables.gaps import ALWAYS
from nearkin.tables.kinds import read_column
from nearkin.tables.parser import Parser

_WORD_WEIGHT = 0.4  # a typo spoils a whole word, and only some of its trigrams
_ALIKE = 0.2  # the share of its words that a column has in common with one of another name
_OFTEN_NUMBERED = 0.25  # of the cells
_PAIRS_AT_ONCE = 1 << 22  # terms


class Field(NamedTuple):
    """A column of both tables, one under the other."""

    name: str
    codes: Array  # of each row among the distinct texts; the last text is the empty one
    texts: list[str]
    amounts: Array | None  # of each row, if nearness in value says something

    @staticmethod
    def of(name: str, text: pl.Series, amounts: Array | None = None) -> Field:
        distinct = text.drop_nulls().unique().sort()
        codes = (text.rank("dense") - 1).fill_null(len(distinct)).to_numpy().astype(np.int64)
        return Field(name, codes, [*distinct.to_list(), ""], amounts)

    @property
    def given(self) -> Array:
        given: Array = self.codes < len(self.texts) - 1
        return given

    @property
    def bits(self) -> float:
        """What it says that two rows agree here: the collision entropy."""
        shares = np.bincount(self.codes[self.given]) / max(self.given.sum(), 1)
        return float(-np.log2(max(float(shares @ shares), 1e-9))) * bool(self.given.any())


def _numbers_in(field: Field) -> Field | None:
    """Of a name such as "Galaxy S21", where one digit makes another thing. Each number becomes a word of its own."""
    runs = [re.findall(r"\d+", text) if text[:1].isalpha() else [] for text in field.texts]
    if field.amounts is not None or np.array(list(map(bool, runs)))[field.codes].mean() < _OFTEN_NUMBERED:
        return None
    words = [" ".join(f"{zlib.crc32(run.encode()):08x}" for run in each) or None for each in runs]
    return Field.of(field.name, pl.Series(words, dtype=pl.String).gather(field.codes))


def _plain(text: pl.Series) -> pl.Series:
    """Codes are written with and without their marks: KX-TG67 and kxtg67, or (310) 246-1501 and 3102461501."""
    text = text.str.to_lowercase().str.replace_all(r"\b[-./'\u2019]\b", "").str.replace_all(r"\s+", " ")
    text = text.str.replace_all(r"(\pL\+?)\+", "${1}plus").str.replace_all(r"(\pL)#", "${1}sharp")
    digits = text.str.replace_all(r"\D", "")
    text = text.zip_with(text.str.contains(r"\pL").fill_null(True), digits)
    return text.set(text == "", None)


def _read(cells: Cells, name: str, kind: Kind | None, reading: ReadOptions) -> tuple[pl.Series, Array | None]:
    """A number or a date is put in one spelling."""
    text = cells.text(name)
    text = text.set(text.str.contains(ALWAYS), None)
    if kind in ("text", "category") or not text.count():
        return _plain(text), None
    column, values = read_column(Parser(cells, reading, tolerant=True), name, kind, False, [])
    if column.kind not in ("number", "date") or values is None or max(-column.low, column.high) > 1e15:
        return _plain(text), None
    written = column.written(values)
    spelt = written.str.replace_all("-", "") if column.kind == "date" else written.str.replace_all(r"\.", "p")
    return spelt.str.replace("-", "m").fill_null(_plain(text)), values if column.kind == "number" else None


def _is_counter(text: pl.Series) -> bool:
    """Such as 1, 2, 3 or A001, A002, A003. Rows of two tables share these by chance."""
    numbers = text.str.extract(r"^\D*(\d{1,15})\D*$").cast(pl.Int64).drop_nulls().to_numpy()
    if not len(numbers) >= max(0.95 * len(text), 3) or text.str.replace(r"\d+", "").n_unique() > 1:
        return False
    return bool(len(np.unique(numbers)) >= 0.95 * len(numbers) and np.ptp(numbers) < 4 * len(numbers))


def _sparse(terms: Any) -> Any:
    matrix = sparse.csr_array((terms.values, terms.columns, terms.offsets), terms.shape)
    matrix.sort_indices()
    return matrix


def _alike(left: dict[str, pl.Series], right: dict[str, pl.Series]) -> tuple[list[str], list[str]]:
    """Of columns that only one table has by name, those whose words some such column of the other has too."""
    words = [
        set(text.head(20_000).str.extract_all(r"\w*\pL\w*|\d{5,}").explode().drop_nulls())
        for text in (*left.values(), *right.values())
    ]
    ours, theirs = words[: len(left)], words[len(left) :]
    alike = np.array([[len(a & b) / max(min(len(a), len(b)), 1) for b in theirs] for a in ours]) >= _ALIKE
    return [*np.array([*left])[alike.any(axis=1)].tolist()], [*np.array([*right])[alike.any(axis=0)].tolist()]


def read_fields(
    sides: Sequence[Cells],
    left_out: Collection[str],
    kinds: Mapping[str, Kind | None],
    reading: ReadOptions,
    notes: list[str],
) -> list[Field]:
    """Of one table or two. `left_out` and `kinds` go by each name's key. A column in `kinds` is always kept."""
    read = [
        {
            key: (name, *_read(cells, name, kinds.get(key), reading))
            for name in cells.frame.columns
            if (key := name_key(name)) not in left_out and not cells.frame[name].dtype.is_nested()
        }
        for cells in sides
    ]
    counters = {key: side[key][0] for side in read for key in side if key not in kinds and _is_counter(side[key][1])}
    if counters:
        notes.append(
            f"Left out {listing([*counters.values()])}, which only counts rows. To compare it, pass --kind COLUMN=text."
        )
    fields = []
    for key in (key for key in read[0] if key in read[-1] and key not in counters):
        names, texts, amounts = zip(*(side[key] for side in read), strict=True)
        known = None if any(each is None for each in amounts) else np.concatenate(amounts)
        fields.append(Field.of(names[0], pl.concat(texts), known))
    shared = {*counters, *(name_key(field.name) for field in fields)}
    rest = [{name: text for key, (name, text, _) in side.items() if key not in shared} for side in read]
    alike = _alike(*rest) if all(rest) else ([], [])
    if all(alike):
        joined = (
            pl.select(pl.concat_str([side[name] for name in names], separator=" ", ignore_nulls=True)).to_series()
            for side, names in zip(rest, alike, strict=True)
        )
        fields.append(Field.of(" with ".join(map(" + ".join, alike)), as_text(pl.concat(list(joined)))))
    if unused := [name for side, used in zip(rest, alike, strict=False) for name in side if name not in used]:
        notes.append(f"Not compared, as the other table has no such column: {listing(unused, 12)}.")
    return fields


def telling(fields: list[Field]) -> list[Field]:
    """Those that can tell rows apart, with the numbers inside each text as a further one."""
    varied = [field for field in fields if len(field.texts) > 2 or (len(field.codes) == 2 and field.given.all())]
    if not varied:
        raise InputError("There is no column to compare rows by. Give the columns that belong together the same name.")
    return [*varied, *filter(None, map(_numbers_in, varied))]


class Similarities:
    """Between pairs of rows: the cosine of their whole rows, that of each field, and the nearness of each amount."""

    def __init__(self, fields: list[Field]) -> None:
        known, _ = fit_vocabulary([text for field in fields for text in field.texts])
        self.fields = fields
        plain = Vocabulary(known.terms, np.ones(len(known.terms)))
        counts = [_sparse(plain.transform(field.texts)) for field in fields]
        rows = sum(
            (
                np.bincount(field.codes, minlength=len(field.texts)) @ (terms > 0)
                for field, terms in zip(fields, counts, strict=True)
            ),
            np.zeros(1),
        )
        self.frequencies = rows
        weights = np.log(1 + len(fields[0].codes) / (1 + rows)) * np.where(known.terms & 1, 1, _WORD_WEIGHT)
        self._vectors = [_unit(terms * weights.astype(np.float32)) for terms in counts]
        self._amounts = [field for field in fields if field.amounts is not None]
        self.names = [field.name for field in (*fields, *self._amounts)]

    def whole_rows(self, weights: Array, rows: Array, terms: Array | None = None) -> Any:
        """The fields' vectors, weighed and added, so that words count even if they stand in another column."""
        total = sum(
            (vectors if terms is None else vectors[:, terms])[field.codes[rows]] * np.float32(np.sqrt(weight))
            for field, vectors, weight in zip(self.fields, self._vectors, weights, strict=False)
            if weight
        )
        return _unit(total)

    def by_field(self, rows: Array, others: Array) -> Array:
        """(pairs, `names`), with NaN where either row has a gap."""

        def cosines(at: int) -> Array:
            field = self.fields[at]
            pairs, places = np.unique(field.codes[rows] * len(field.texts) + field.codes[others], return_inverse=True)
            ours, theirs = np.divmod(pairs, len(field.texts))
            found = np.where(ours == theirs, 1, products(self._vectors[at], self._vectors[at], ours, theirs))
            return np.where(field.given[rows] & field.given[others], found[places], np.nan)

        def nearness(amounts: Any) -> Array:
            """1 less the share of all rows that lie between the two, made steep."""
            ranks = np.searchsorted(np.sort(amounts), amounts) / np.count_nonzero(~np.isnan(amounts))
            return np.where(
                np.isnan(amounts[rows] + amounts[others]), np.nan, np.exp(-20 * abs(ranks[rows] - ranks[others]))
            )

        texts = parallel_map(cosines, range(len(self.fields)))
        return np.column_stack([*texts, *(nearness(field.amounts) for field in self._amounts)]).astype(np.float32)


def _unit(vectors: Any) -> Any:
    vectors = sparse.csr_array(vectors)
    lengths = np.sqrt(vectors.power(2).sum(axis=1)).clip(1e-20)
    vectors.data /= np.repeat(lengths, np.diff(vectors.indptr))
    return vectors


def products(left: Any, right: Any, rows: Array, others: Array) -> Array:
    """Of pairs of sparse rows."""
    spans = batches(len(rows), 1 + _PAIRS_AT_ONCE * left.shape[0] // (1 + left.nnz + left.shape[0]))
    return np.concatenate([np.empty(0), *((left[rows[span]] * right[others[span]]).sum(axis=1) for span in spans)])
