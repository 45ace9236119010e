"""The spaces in which `similar` searches: a model's learned one, or with no target, one of all columns alike."""

import re
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
lazy from scipy import sparse

from nearkin.compiled.jit import Array
from nearkin.learn.dataset import Dataset
from nearkin.learn.embeddings import Embedding
from nearkin.learn.fitting import Hyperparameters
from nearkin.learn.terms import TermMatrix, fit_vocabulary
from nearkin.model.features import FeatureMap
from nearkin.model.gaps import GapModel
from nearkin.model.projected import fit_vectors, has_words
from nearkin.tables.categories import MISSING, UNSEEN
from nearkin.tables.cells import Cells, as_text
from nearkin.tables.columns import Column

_PROBES, _SAMPLE = 100, 4000  # distinct cells
_WORDS_POWER = 0.4  # a longer text says more: one of 25 words weighs as much as 13 other columns
_NEAR = 0.002  # the share of other cells that count as near ones


class Space(Protocol):
    @property
    def metric(self) -> str: ...

    def points(self, values: Array) -> Any:
        """Of stored rows."""

    def queries(self, values: Array, cells: Cells | None) -> tuple[Any, Array | None]:
        """Their points, and what to take off the square of each one's distances."""


class EmbeddedSpace(NamedTuple):
    feature_map: FeatureMap
    embedding: Embedding
    gap_model: GapModel | None = None

    @property
    def metric(self) -> str:
        return "euclidean" if self.embedding.squared else self.embedding.metric

    def points(self, values: Array) -> Array:
        return self.queries(values, None)[0]

    def queries(self, values: Array, cells: Cells | None) -> tuple[Array, None]:
        values = self.gap_model.estimated(values) if self.gap_model else values
        return self.embedding.transform(self.feature_map.transform(values, cells)), None


def _unit(points: Any) -> float:
    """A length in which near points gain over usual ones what equal values of a standardised number gain.

    In many dimensions all distances are much alike, so the variance would leave such a column with no say.
    """
    some = points[:: 1 + points.shape[0] // _SAMPLE]
    products = some[:: (step := 1 + some.shape[0] // _PROBES)] @ some.T
    lengths = (some * some).sum(axis=1)
    squares = np.sort(lengths[::step, None] + lengths - 2 * products)[:, 1:]
    gain = squares.mean() - squares[:, : 1 + int(_NEAR * squares.shape[1])].mean() if squares.size else 0
    return float(np.sqrt(max(gain, 0.1 * squares.mean()) / 2)) if squares.any() else 1.0


def _sparse(terms: TermMatrix) -> Any:
    return sparse.csr_array((terms.values, terms.columns, terms.offsets), terms.shape)


class _TextPart:
    """One column's TF-IDF vectors. A row with no known terms is unlike all others, but a query's gap is neutral."""

    def __init__(self, at: int, column: Column, alone: bool) -> None:
        self.at, self._name = at, column.name
        self._vocabulary, terms = fit_vocabulary(column.levels)
        words = np.count_nonzero(self._vocabulary.terms[terms.columns] % 2 == 0) / max(terms.shape[0], 1) / 2
        self.unit = 1.0 if alone else _unit(_sparse(terms)) / max(words, 1) ** _WORDS_POWER
        self._known = sparse.vstack([_sparse(terms), sparse.csr_array((1, terms.width), dtype=np.float32)], "csr")

    def vectors(self, values: Array, cells: Cells | None) -> Any:
        codes, vectors = values[:, self.at].astype(int), self._known
        if cells and (unseen := codes == UNSEEN).any():
            more = _sparse(self._vocabulary.transform(as_text(cells.frame[self._name].filter(unseen)).to_list()))
            known = np.where(unseen, MISSING, codes)
            places = np.where(unseen, len(codes) + unseen.cumsum() - 1, np.arange(len(codes)))
            vectors, codes = sparse.vstack([vectors[known], more], "csr"), places
        return vectors[codes] / self.unit


class TextSpace(NamedTuple):
    """Euclidean, on the other columns' points and the exact TF-IDF vectors, as sparse rows."""

    others: EmbeddedSpace
    parts: list[_TextPart]

    @property
    def metric(self) -> str:
        return self.others.metric

    def _blocks(self, values: Array, cells: Cells | None) -> tuple[list[Any], Array]:
        """Also, for each row and part that has no terms, the length of one that has."""
        blocks = [part.vectors(values, cells) for part in self.parts]
        gaps = [(np.diff(block.indptr) == 0) / part.unit for block, part in zip(blocks, self.parts, strict=True)]
        return [self.others.queries(values, cells)[0], *blocks], np.column_stack(gaps)

    def points(self, values: Array) -> Any:
        blocks, gaps = self._blocks(values, None)
        return _side_by_side([*blocks, gaps, 0 * gaps])

    def queries(self, values: Array, cells: Cells | None) -> tuple[Any, Array]:
        blocks, gaps = self._blocks(values, cells)
        missing = values[:, [part.at for part in self.parts]] == MISSING  # the others have only unknown terms
        return _side_by_side([*blocks, 0 * gaps, gaps * ~missing]), np.square(gaps * missing).sum(axis=1)


def _side_by_side(blocks: list[Any]) -> Any:
    return sparse.hstack([sparse.csr_array(block) for block in blocks], "csr")


def _is_tags(column: Column) -> bool:
    """Whether a category's levels are mostly several words, which other levels use too."""
    words = [re.findall(r"[^\W\d_]+", level.lower()) for level in column.levels[:1000]]
    return sum(map(len, words)) >= 2 * max(len(words), len({word for level in words for word in level}))


def fit_space(columns: tuple[Column, ...], values: Array, settings: Hyperparameters) -> Space:
    """With no target. A vector is scaled as a whole, so that it keeps its shape."""
    vectors = [
        fit_vectors(at, c, values[:, at].astype(int), None) for at, c in enumerate(columns) if c.kind == "vector"
    ]
    feature_map, alone = FeatureMap(columns, tuple(vectors)), len(columns) == 1
    embedding = settings.fixed_embedding(
        Dataset(feature_map.transform(values), feature_map.n_levels, np.zeros(len(values)), 0)
    )
    for encoder in vectors:
        ours = feature_map.sources[embedding.features] == encoder.column
        unit = 1.0 if alone or (embedding.unit[ours] == 1).all() else _unit(encoder.known.astype(float))
        embedding = replace(
            embedding, shift=np.where(ours, 0, embedding.shift), unit=np.where(ours, unit, embedding.unit)
        )
    parts = [
        _TextPart(at, column, alone)
        for at, column in enumerate(columns)
        if column.kind == "text" or (settings.learns_metric and has_words(column) and _is_tags(column))
    ]
    others = EmbeddedSpace(feature_map, embedding)
    return TextSpace(others, parts) if parts else others
