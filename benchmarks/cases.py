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
    radius: float | None = None  # or for a density, the bandwidth
    question: str = "rows"  # or "count", "pairs" or "density"
    mask: Any = None
    keys: Any = None  # of the rows, and of the queries
    box: float | None = None

    @property
    def filtered(self):
        return self.mask is not None or self.keys is not None

    @property
    def packed(self):
        """Whether the rows are bits, eight to a byte."""
        return self.metric in ("hamming", "jaccard")

    @property
    def plain(self):
        return self.question == "rows" and not self.box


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


def uniform(rows, columns, queries, folder, **settings):
    return split(generator().random((rows + queries, columns)), queries, np.float64, **settings)


def all_pairs(folder):
    return Problem(generator().random((500_000, 3)), None, radius=0.02, question="pairs")


def hashes(folder):
    """Signs of random projections of clustered rows, as in SimHash."""
    rows = clustered(202_000, 64, 0, 1.0, folder).rows
    signs = rows @ generator().standard_normal((64, 256), np.float32) > 0
    return split(np.packbits(signs, axis=1), 2000, np.uint8, metric="hamming")


def fingerprints(folder):
    """About 50 of 2,048 bits, half of them from one of 2,000 scaffolds, and some far commoner than others."""
    random, odds = generator(), 1 / np.arange(5, 2053)
    scaffolds, extras = (random.choice(2048, (count, 30), p=odds / odds.sum()) for count in (2000, 101_000))
    places = random.permutation(2048)[np.hstack([scaffolds[random.integers(2000, size=len(extras))], extras])]
    bits = np.zeros((len(places), 2048), bool)
    np.put_along_axis(bits, places, True, axis=1)
    return split(np.packbits(bits, axis=1), 1000, np.uint8, metric="jaccard")


def unequal_lengths(folder):
    random = generator()
    data = random.standard_normal((105_000, 128), np.float32) * random.lognormal(0, 0.5, (105_000, 1))
    return split(data, 5000, metric="inner_product")


def masked(share, folder):
    return normal(500_000, 64, 2000, folder, mask=np.random.default_rng(1).random(500_000) < share)


def keyed(folder):
    keys = np.random.default_rng(1).integers(1000, size=520_000)
    return normal(500_000, 64, 20_000, folder, keys=(keys[20_000:], keys[:20_000]))


def abundances(metric, folder):
    return split(generator().gamma(0.5, 10, (101_000, 48)), 1000, metric=metric)


def with_gaps(folder):
    data = (random := generator()).standard_normal((51_000, 32))
    return split(np.where(random.random(data.shape) < 0.1, np.nan, data), 1000, metric="nan_euclidean")


def descriptors(folder):
    rows = clustered(205_000, 128, 0, 1.0, folder).rows
    return split((40 * rows).clip(0, 255), 5000, np.uint8)


def graph(folder):
    return Problem(clustered(200_000, 50, 0, 1.0, folder).rows, None, k=16)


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
MORE_CASES = {
    "Hamming, 200k x 256 bits": hashes,
    "Jaccard, 100k x 2,048 bits": fingerprints,
    "inner product, 100k x 128": unequal_lengths,
    "mask of 50%, 500k x 64": partial(masked, 0.5),
    "mask of 1%": partial(masked, 0.01),
    "mask of 0.01%": partial(masked, 0.0001),
    "Same, 1,000 keys": keyed,
    "count, 1M x 3": partial(uniform, 1_000_000, 3, 100_000, radius=0.04, question="count"),
    "pairs, 500k x 3": all_pairs,
    "periodic box, 1M x 3": partial(uniform, 1_000_000, 3, 200_000, box=1.0),
    "Bray-Curtis, 100k x 48": partial(abundances, "braycurtis"),
    "Canberra, 100k x 48": partial(abundances, "canberra"),
    "nan_euclidean, 50k x 32": with_gaps,
    "uint8, 200k x 128": descriptors,
    "float16, 100k x 256": partial(normal, 100_000, 256, 2000, dtype=np.float16),
    "KernelDensity, 50k x 3": partial(normal, 50_000, 3, 2000, dtype=np.float64, radius=0.2, question="density"),
    "graph, clustered 200k x 50": graph,
}
