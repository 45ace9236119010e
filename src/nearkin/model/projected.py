"""The features of a column of text or of vectors: a few topics, and scores that predict the target."""

from typing import NamedTuple

import numpy as np

from nearkin.compiled.jit import Array
from nearkin.compiled.threads import batches, parallel_map
from nearkin.learn.projection import Matrix, ridge_scores, topics
from nearkin.learn.splines import MOST_LEVELS, multiply
from nearkin.learn.terms import Vocabulary, fit_vocabulary
from nearkin.tables.categories import UNSEEN, texts_of
from nearkin.tables.cells import Cells
from nearkin.tables.columns import Column
from nearkin.tables.vectors import read_vectors

_TEXT_TOPICS, _VECTOR_TOPICS = 6, 24
_FIXED_TOPICS = 32  # of a text, where no distance is learned
_MOST_TERMS = 50_000
_TEXTS_AT_ONCE = 512


class Evidence(NamedTuple):
    """Of each training row that scores are learned from: what the other columns leave unexplained, and its fold."""

    residuals: Array
    folds: Array


def _look_up(known: Array, values: Array) -> Array:
    return np.where(values[:, None] >= 0, known[values.astype(int).clip(0)], np.nan).astype(float)


class TextEncoder(NamedTuple):
    column: int
    known: Array  # the features of each of the column's levels
    vocabulary: Vocabulary
    coef: Array

    @property
    def width(self) -> int:
        return int(self.coef.shape[1])

    def project(self, texts: list[str]) -> Array:
        spans = batches(len(texts), _TEXTS_AT_ONCE) or [slice(0)]
        return np.concatenate(parallel_map(lambda span: self.vocabulary.transform(texts[span]) @ self.coef, spans))

    def transform(self, values: Array, cells: Cells | None, name: str) -> Array:
        features = _look_up(self.known, values)
        if cells and (unseen := values == UNSEEN).any():
            features[unseen] = self.project([text or "" for text in texts_of(cells.frame[name].filter(unseen))])
        return features

    def is_sound(self) -> bool:
        return self.vocabulary.is_sound() and self.coef.shape == (len(self.vocabulary.terms), self.known.shape[1])


class VectorEncoder(NamedTuple):
    column: int
    known: Array  # the features of each of the column's vectors
    centre: Array
    coef: Array

    @property
    def width(self) -> int:
        return int(self.coef.shape[1])

    def project(self, vectors: Array) -> Array:
        return multiply((vectors - self.centre).astype(np.float32), self.coef)

    def transform(self, values: Array, cells: Cells | None, name: str) -> Array:
        features = _look_up(self.known, values)
        if cells and (unseen := values == UNSEEN).any():
            features[unseen] = self.project(read_vectors(cells, name, len(self.centre))[unseen])
        return features

    def is_sound(self) -> bool:
        return self.coef.shape == (*self.centre.shape, self.known.shape[1])


def has_words(column: Column) -> bool:
    """Text, or a large category whose spellings may say which levels are alike."""
    lettered = sum(any(map(str.isalpha, level)) for level in column.levels[:: 1 + len(column.levels) // 100])
    return column.kind == "text" or (len(column.levels) > MOST_LEVELS and lettered > MOST_LEVELS / 2)


def _with_scores(matrix: Matrix, directions: Array, codes: Array, evidence: Evidence) -> tuple[Array, Array, bool]:
    """The coefficients, each row of the matrix's features, and whether they help. Equal cells share a fold."""
    given = codes >= 0
    _, firsts, places, counts = np.unique(codes[given], return_index=True, return_inverse=True, return_counts=True)
    residuals = evidence.residuals[given] - evidence.residuals[given].mean(axis=0)
    means = np.column_stack([np.bincount(places, residual) / counts for residual in residuals.T])
    scores = ridge_scores(matrix, means, counts, evidence.folds[given][firsts])
    return np.hstack([scores.coef, directions]), np.hstack([scores.out_of_fold, matrix @ directions]), scores.helps


def fit_text(at: int, column: Column, codes: Array, evidence: Evidence | None, keep: bool) -> TextEncoder | None:
    """From the levels of some rows. None if the text does not help, unless it is to be kept anyway."""
    seen = np.unique(codes[codes >= 0])
    vocabulary, matrix = fit_vocabulary([column.levels[level] for level in seen], 2 - (len(seen) < 100), _MOST_TERMS)
    if not matrix.width:
        return None
    coef = topics(matrix, _TEXT_TOPICS if evidence else _FIXED_TOPICS)
    coef, features, helps = _with_scores(matrix, coef, codes, evidence) if evidence else (coef, matrix @ coef, False)
    if not (helps or keep):
        return None
    known = np.empty((len(column.levels), coef.shape[1]), np.float32)
    encoder = TextEncoder(at, known, vocabulary, coef.astype(np.float32))
    others = np.delete(np.arange(len(known)), seen)
    known[seen], known[others] = features, encoder.project([column.levels[level] for level in others])
    return encoder


def fit_vectors(at: int, column: Column, codes: Array, evidence: Evidence | None) -> VectorEncoder:
    """Short vectors are their own features, and so are all where no distance is learned."""
    vectors, seen = column.vectors, np.unique(codes[codes >= 0])
    if not evidence or vectors.shape[1] <= _VECTOR_TOPICS or len(seen) < 2:
        return VectorEncoder(at, vectors, np.zeros_like(vectors[0]), np.eye(vectors.shape[1], dtype=np.float32))
    centre = vectors[seen].mean(axis=0)
    matrix = vectors[seen] - centre
    matrix /= (length := np.linalg.norm(matrix.astype(float)) / np.sqrt(len(seen)))
    coef, features, _ = _with_scores(matrix, topics(matrix, _VECTOR_TOPICS), codes, evidence)
    encoder = VectorEncoder(at, vectors, centre, (coef / length).astype(np.float32))
    known = encoder.project(vectors).copy()
    known[seen] = features
    return encoder._replace(known=known)
