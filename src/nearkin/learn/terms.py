"""Text as TF-IDF vectors of its *terms*: words, pairs of words, and character n-grams, each known by a hash.

Model files hold these hashes, so how a text becomes terms is part of the file format.
"""

import functools
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.compiled.jit import Array, helper, kernel
from nearkin.compiled.vectors import item, load, splat, store
from nearkin.learn.dataset import are_indices
from nearkin.learn.splines import F32_LANES, padded
from nearkin.search.hits import row_indices

_BITS = 22  # of a term's hash. The lowest is set for an n-gram.
_LONGEST = 4000  # characters of a text that count
_NGRAM_WEIGHT = 0.6  # a word has several n-grams, which would outweigh it
_UNSPACED = 0x2E80  # from here on, as in Chinese, one or two characters make a word
_SPACE = 32
_WORD = re.compile(r"[\u3040-\u9fff]{2}|[^\W_\u3040-\u9fff]{2,}")


@dataclass(frozen=True)
class TermMatrix:
    """CSR, in float32. A product gives a row the same bits in any batch and on any CPU."""

    offsets: Array
    columns: Array
    values: Array
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.offsets) - 1, self.width

    @functools.cached_property
    def T(self) -> TermMatrix:
        order, ends = np.argsort(self.columns, kind="stable"), np.bincount(self.columns, None, self.width).cumsum()
        rows = row_indices(self.offsets)[order].astype(np.int32)
        return TermMatrix(np.append(0, ends), rows, self.values[order], self.shape[0])

    def __matmul__(self, matrix: Array) -> Array:
        wide = padded(matrix)
        products = np.empty((self.shape[0], wide.shape[1]), np.float32)
        _multiply(self.offsets, self.columns, self.values, wide, products)
        return products[:, : matrix.shape[1]]


@kernel
def _multiply(offsets: Array, columns: Array, values: Array, matrix: Array, products: Array) -> None:
    width = matrix.shape[1]
    for row in range(len(products)):
        for at in range(0, width, F32_LANES):
            total = splat(np.float32(0), F32_LANES)
            for cell in range(offsets[row], offsets[row + 1]):
                total += load(matrix, item(columns, cell) * width + at, F32_LANES) * item(values, cell)
            store(products, row * width + at, total)


@helper
def _is_letter(code: int) -> bool:
    """All but spaces and the punctuation of the common scripts. Digits count."""
    if code < 0xC0:
        return 48 <= code <= 57 or 97 <= code <= 122
    return not (0x2000 <= code <= 0x206F or 0x3000 <= code <= 0x3020 or code in (0x60C, 0x61F, 0x964))


@helper
def _extend(digest: int, code: int) -> int:
    """A step of FNV-1a, in 32 bits."""
    return (digest ^ code) * 0x1000193 & 0xFFFFFFFF


@helper
def _term(digest: int, is_ngram: int) -> int:
    return (digest * 0x61C88647 & 0xFFFFFFFF) >> (33 - _BITS) << 1 | is_ngram


@kernel
def _hash_terms(codes: Array, ends: Array, offsets: Array, terms: Array) -> None:
    """Each text ends in a space. A word's trigrams include the spaces around it, and no pair spans punctuation."""
    count = start = 0
    for text in range(len(ends)):
        word, last_word, last, before_last = 0, 0, _SPACE, _SPACE
        for at in range(start, ends[text]):
            given = int(codes[at])
            if 0x300 <= given <= 0x36F:  # an accent
                continue
            code = given if _is_letter(given) else _SPACE
            if last != _SPACE:
                terms[count], count = _term(_extend(_extend(_extend(1, before_last), last), code), 1), count + 1
            if code >= _UNSPACED:
                terms[count], terms[count + 1] = _term(_extend(2, code), 1), _term(_extend(_extend(3, last), code), 0)
                count += 2
            if code != _SPACE:
                word = _extend(word or 4, code)
            elif word:
                terms[count], terms[count + 1] = _term(word, 0), _term(_extend(_extend(5, last_word), word), 0)
                count += 1 + (last_word != 0)
                word, last_word = 0, word
            last_word = last_word if code == given else 0
            last, before_last = code, last
        offsets[text + 1], start = count, ends[text]


def _hashes(texts: Sequence[str]) -> tuple[Array, Array]:
    """Every term of each text, as CSR."""
    plain = [unicodedata.normalize("NFKD", text[:_LONGEST]).casefold() for text in texts]
    codes = np.frombuffer(" ".join([*plain, ""]).encode("utf-32-le", "replace"), np.uint32)
    ends = np.cumsum(np.fromiter(map(len, plain), np.int64, len(plain)) + 1)
    offsets, terms = np.zeros(len(texts) + 1, np.int64), np.empty(3 * len(codes) + 2, np.int32)
    _hash_terms(codes, ends, offsets, terms)
    return offsets, terms[: offsets[-1]]


@kernel
def _weigh_terms(offsets: Array, columns: Array, values: Array, weights: Array, places: Array) -> None:
    """In place, from a column or -1 for each occurrence, to rows of length 1. A repeat counts by its square root."""
    count = start = 0
    for text in range(len(offsets) - 1):
        first, end, squares = count, offsets[text + 1], 0.0
        for at in range(start, end):
            column = item(columns, at)
            if column < 0:
                continue
            if item(places, column) <= first:
                columns[count], values[count], places[column] = column, 0, count + 1
                count += 1
            values[item(places, column) - 1] += 1
            squares += item(weights, column) ** 2
        for at in range(first, count):
            values[at] = item(weights, item(columns, at)) * math.sqrt(item(values, at) / squares)
        offsets[text + 1], start = count, end


@dataclass(frozen=True)
class Vocabulary:
    terms: Array
    weights: Array  # the inverse document frequency, or less for an n-gram

    @functools.cached_property
    def _columns(self) -> Array:
        """For each hash, its column plus 1. Pages of zeros cost nothing until they are read."""
        columns = np.zeros(1 << _BITS, np.int32)
        columns[self.terms] = np.arange(len(self.terms)) + 1
        return columns

    def transform(self, texts: Sequence[str]) -> TermMatrix:
        return self.count(*_hashes(texts))

    def count(self, offsets: Array, hashes: Array) -> TermMatrix:
        offsets, columns, values = offsets.copy(), self._columns.take(hashes) - 1, np.empty(len(hashes), np.float32)
        _weigh_terms(offsets, columns, values, self.weights, np.zeros(len(self.terms), np.int32))
        return TermMatrix(offsets, columns[: offsets[-1]], values[: offsets[-1]], len(self.terms))

    def shared_words(self, text: str, other: str) -> list[str]:
        """The known words of both, the rarest first."""
        words = sorted(set(_WORD.findall(text.casefold())).intersection(_WORD.findall(other.casefold())))
        offsets, hashes = _hashes(words)
        weights = np.append(0, self.weights)[self._columns[hashes[offsets[1:] - 1]]]  # a word's last term is itself
        return [words[at] for at in np.argsort(-weights, kind="stable") if weights[at]]

    def is_sound(self) -> bool:
        return are_indices(self.terms, 1 << _BITS, len(self.weights)) and self.weights.ndim == 1


def fit_vocabulary(texts: Sequence[str], least: int = 1, most: int = 1 << _BITS) -> tuple[Vocabulary, TermMatrix]:
    """The `most` commonest terms that are in at `least` so many texts. Also those texts' vectors."""
    offsets, hashes = _hashes(texts)
    present = np.zeros(1 << _BITS, bool)
    present[hashes] = True
    terms = np.flatnonzero(present)
    counts = np.bincount(Vocabulary(terms, np.ones(len(terms))).count(offsets, hashes).columns, None, len(terms))
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts >= least), most)])
    weights = (1 + np.log((1 + len(texts)) / (1 + counts[kept]))) * np.where(terms[kept] & 1, _NGRAM_WEIGHT, 1)
    vocabulary = Vocabulary(terms[kept], weights.astype(np.float32).astype(float))
    return vocabulary, vocabulary.count(offsets, hashes)
