"""The search problems. Synthetic ones are seeded; real ones are read from a folder of .npz files."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse


class Problem(NamedTuple):
    rows: Any
    queries: Any  # None for a self-query
    metric: str = "euclidean"
    k: int = 10
    radius: float | None = None


def generator():
    return np.random.default_rng(0)


def split(data, queries, dtype=np.float32, **settings):
    data = data.astype(dtype)
    return Problem(data[queries:], data[:queries], **settings)


def normal(rows, columns, queries, folder, **settings):
    return split(generator().standard_normal((rows + queries, columns), np.float32), queries, **settings)


def clustered(rows, columns, queries, spread, folder, **settings):
    random = generator()
    centres = random.standard_normal((200, columns), np.float32)
    noise = random.standard_normal((rows + queries, columns), np.float32)
    return split(centres[random.integers(200, size=len(noise))] + spread * noise, queries, **settings)


def heavy_tailed(folder):
    random = generator()
    data = random.standard_t(2, (105_000, 32))
    data[random.integers(len(data), size=50), random.integers(32, size=50)] = 9999
    return split(data, 5000)


def few_distinct(folder):
    random = generator()
    return split(random.standard_normal((50, 8))[random.integers(50, size=105_000)], 5000)


def trend(folder):
    random = generator()
    data = np.linspace(0, 51, 102_000)[:, None] * random.standard_normal(64) + random.standard_normal((102_000, 64))
    return Problem(data[:100_000].astype(np.float32), data[100_000:].astype(np.float32))


def zipf(folder):
    random = generator()
    odds = 1 / np.arange(1, 100_001)
    words = random.choice(len(odds), (51_000, 80), p=odds / odds.sum())
    cells = np.repeat(np.arange(len(words)), 80), words.ravel()
    counts = scipy.sparse.csr_array((np.ones(words.size, np.float32), cells), (len(words), len(odds)))
    counts.indices, counts.indptr = counts.indices.astype(np.int32), counts.indptr.astype(np.int32)
    return Problem(counts[1000:], counts[:1000], "cosine")


def real(name, folder, prepare=np.asarray, **settings):
    data = prepare(generator().permutation(np.load(folder / f"{name}.npz")["X"]))
    return split(data, len(data) // 4, **settings)


def bunny(folder):
    return Problem(np.load(folder / "bunny.npz")["X"], None)


def standardise(data):
    return (data - data.mean(0)) / data.std(0)


CASES = {
    "1M x 3": partial(normal, 1_000_000, 3, 200_000),
    "cities": partial(real, "cities_latlon"),
    "200k x 8": partial(normal, 200_000, 8, 20_000),
    "letter": partial(real, "letter"),
    "100k x 32": partial(normal, 100_000, 32, 5000),
    "100k x 128": partial(normal, 100_000, 128, 5000),
    "MNIST": partial(real, "mnist5k"),
    "60k x 784": partial(normal, 60_000, 784, 2000),
    "1M x 3, float64": partial(normal, 1_000_000, 3, 200_000, dtype=np.float64),
    "100k x 128, float64": partial(normal, 100_000, 128, 5000, dtype=np.float64),
    "bunny, self-query": bunny,
    "weight-lifting sensors": partial(real, "har_weightlifting", prepare=standardise),
    "clustered 500k x 16": partial(clustered, 500_000, 16, 10_000, 0.2),
    "heavy tails 100k x 32": heavy_tailed,
    "50 distinct of 100k x 8": few_distinct,
    "sorted trend 100k x 64": trend,
    "k = 1, 100k x 32": partial(normal, 100_000, 32, 5000, k=1),
    "k = 100, 100k x 32": partial(normal, 100_000, 32, 5000, k=100),
    "k = 1000, 100k x 32": partial(normal, 100_000, 32, 2000, k=1000),
    "radius, 1M x 3": partial(normal, 1_000_000, 3, 100_000, radius=0.06),
    "radius, 100k x 32": partial(normal, 100_000, 32, 5000, radius=4.8),
    "Manhattan, 100k x 32": partial(normal, 100_000, 32, 2000, metric="manhattan"),
    "Manhattan, letter": partial(real, "letter", metric="manhattan"),
    "cosine, clustered 100k x 384": partial(clustered, 100_000, 384, 2000, 1.0, metric="cosine"),
    "haversine, cities": partial(real, "cities_latlon", prepare=np.radians, dtype=np.float64, metric="haversine"),
    "cosine, sparse 50k x 100k": zipf,
}
