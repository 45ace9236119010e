"""Seeded data of the kinds that break neighbour searches, and a brute force to hold answers against."""

import numpy as np

from nearkin.search.cascade import Cascade
from nearkin.search.heads import Axes


def _far_row(random, shape):
    data = random.normal(size=shape)
    data[random.integers(shape[0], size=2), random.integers(shape[1], size=2)] = 1e30, -9999
    return data


def _one_ulp_apart(random, shape):
    base = random.normal(size=(5, shape[1]))[random.integers(5, size=shape[0])]
    return base + random.integers(-2, 3, shape) * np.spacing(base)


def _shell(random, shape):
    data = random.normal(size=shape)
    data /= np.linalg.norm(data, axis=1, keepdims=True)
    data[-8:] = 0  # queries to which all rows are almost equally near
    return data


def _far_queries(random, shape):
    data = random.normal(size=shape)
    data[-12:] *= 10.0 ** np.array([1, 2, 3, 4, 5, 6, 8, 11, 12, 13, 40, 140])[:, None]
    return data


KINDS = {
    "normal": lambda random, shape: random.normal(size=shape),
    "float32": lambda random, shape: random.normal(1000, 1, shape).astype(np.float32),
    "ties": lambda random, shape: random.integers(0, 3, shape),
    "duplicates": lambda random, shape: random.integers(0, 4, (9, shape[1]))[random.integers(9, size=shape[0])],
    "half equal": lambda random, shape: random.normal(size=shape) * (random.random((shape[0], 1)) < 0.5),
    "offset": lambda random, shape: 1.7e9 + random.normal(size=shape),
    "mixed scales": lambda random, shape: random.normal(size=shape) * 10.0 ** random.integers(-8, 9, shape[1]),
    "all magnitudes": lambda random, shape: (
        random.normal(size=shape) * 10.0 ** random.integers(-150, 150, (shape[0], 1))
    ),
    "tiny": lambda random, shape: random.normal(size=shape) * 1e-170,
    "huge": lambda random, shape: random.normal(size=shape) * 1e170,
    "heavy tails": lambda random, shape: random.standard_cauchy(shape),
    "far clusters": lambda random, shape: random.normal(size=shape) + 1e7 * random.integers(0, 3, (shape[0], 1)),
    "sorted": lambda random, shape: random.normal(size=shape) + np.arange(shape[0])[:, None],
    "far row": _far_row,
    "one ulp apart": _one_ulp_apart,
    "shell": _shell,
    "far queries": _far_queries,
}


def make(kind, rows, columns, seed=0, queries=20):
    """Stored rows and queries, of which the first three are stored too."""
    data = KINDS[kind](np.random.default_rng(seed), (rows + queries, columns))
    return data[:rows], np.concatenate([data[:3], data[rows:]])


def embeddings(random, rows, columns):
    """Clustered, with a spectrum that fades, in a random basis."""
    points = random.normal(size=(300, columns))[random.integers(300, size=rows)] + random.normal(size=(rows, columns))
    return (points / np.arange(5, columns + 5) @ np.linalg.qr(random.normal(size=(columns, columns)))[0]).astype("f")


def cascading(index, directions):
    """Gives an index that scans bytes a cascade on these axes, whether or not it would pay."""
    segment = index._segments.parts[0].segment
    sieves, count = segment._sieves, segment.distinct.shape[0]
    if count >= 64:
        width = 4 * sieves.first.panels.words.shape[1]
        axes = Axes.of(np.pad(directions, [(0, 0), (0, width - directions.shape[1])]).astype(np.float32))
        sieves.cascade = Cascade(sieves.first, count, axes, 1)
    return index


def unfiltered(index, queries):
    """Every distance by the defining function, and the rows in order: what any filter must reproduce."""
    distances, rows = index.query(queries, len(index))
    assert (np.sort(rows, axis=1) == np.arange(len(index))).all()
    assert (np.lexsort((rows, distances), axis=1) == np.arange(len(index))).all()
    return distances, rows


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
