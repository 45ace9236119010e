"""Exact search against approximate indexes at 99% recall: `python -m benchmarks.approximate FOLDER`.

Each .npy file in the folder is a set of embeddings. A clustered synthetic set is added.
"""

import argparse
import os
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import nearkin
from benchmarks.cases import clustered
from benchmarks.contenders import CORES
from benchmarks.machine import blas_kernels, finish, hardware, table
from benchmarks.search import environment

K, QUERIES, SINGLES, RECALL = 10, 5000, 300, 0.99
EFFORTS = [round(2 ** (step / 4)) for step in range(4, 41)]
PATIENCE = 2.0  # seconds, after which a run is not repeated
PILOT = 1000  # queries by which an effort is chosen


class Result(NamedTuple):
    name: str
    build: float
    batch: float
    single: float
    recall: float


def timed(call, runs=1):
    times = []
    while len(times) < runs and sum(times) < PATIENCE:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def faiss_index(description, rows):
    import faiss

    index = faiss.index_factory(rows.shape[1], description, faiss.METRIC_INNER_PRODUCT)
    index.train(rows)
    index.add(rows)

    def search(effort, queries):
        return index.search(queries, K, params=effort)[1]

    def probing(factor, effort):
        lists = faiss.SearchParametersIVF(nprobe=effort)
        return faiss.IndexRefineSearchParameters(k_factor=factor, base_index_params=lists)

    if "HNSW" in description:
        return [lambda effort: partial(search, faiss.SearchParametersHNSW(efSearch=effort))]
    if "PQ" not in description:
        return [lambda effort: partial(search, faiss.SearchParametersIVF(nprobe=effort))]
    return [lambda effort, factor=factor: partial(search, probing(factor, effort)) for factor in (4, 16, 64)]


def hnswlib_index(rows):
    import hnswlib

    index = hnswlib.Index("ip", rows.shape[1])
    index.init_index(len(rows), M=32, ef_construction=64)
    index.add_items(rows, num_threads=CORES)

    def search(effort, queries):
        index.set_ef(effort)
        return index.knn_query(queries, K, num_threads=CORES)[0]

    return [lambda effort: partial(search, effort)]


def rivals(rows):
    lists = 2 ** round(np.log2(1.5 * len(rows) ** 0.5))
    return {
        "FAISS IVF-PQ fast scan": partial(faiss_index, f"IVF{lists},PQ{rows.shape[1] // 2}x4fs,RFlat"),
        "FAISS IVF flat": partial(faiss_index, f"IVF{lists},Flat"),
        "FAISS HNSW": partial(faiss_index, "HNSW32"),
        "hnswlib": hnswlib_index,
    }


def measure(name, build, search, queries, recall):
    batch, found = timed(lambda: search(queries), 3)
    single, _ = timed(lambda: [search(queries[at : at + 1]) for at in range(SINGLES)], 3)
    return Result(name, build, batch, single / SINGLES, recall(found))


def cheapest(settings, queries, recall):
    """The least effort that reaches the recall, by bisection, or else the most."""
    low, high = 0, len(EFFORTS) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if recall(settings(EFFORTS[middle])(queries)) >= RECALL else (middle + 1, high)
    return settings(EFFORTS[low])


def contest(data):
    data = data / np.linalg.norm(data, axis=1, keepdims=True)
    rows, queries = data[QUERIES:], data[:QUERIES]

    def build_and_search():
        index = nearkin.Index(rows, "cosine")
        return index, index.query(queries, K)[0][:, -1:]

    build_and_search()  # so that no kernel is compiled on the clock
    whole, (index, farthest) = timed(build_and_search, 3)

    def recall(found):
        """A row that ties with the k-th counts."""
        distances = 1 - np.einsum("qkd,qd->qk", rows[found], queries[: len(found)])
        return ((distances <= farthest[: len(found)] + 1e-5) & (found >= 0)).mean()

    ours = measure("nearkin", 0, lambda some: index.query(some, K)[1], queries, recall)
    yield ours._replace(build=max(whole - ours.batch, timed(lambda: nearkin.Index(rows, "cosine"), 3)[0]))
    for name, build in rivals(rows).items():
        seconds, families = timed(partial(build, rows))
        searches = [cheapest(settings, queries[:PILOT], recall) for settings in families]
        trials = [(timed(partial(search, queries[:PILOT])), search) for search in searches]
        _, best = min(trials, key=lambda trial: (recall(trial[0][1]) < RECALL, trial[0][0]))
        yield measure(name, seconds, best, queries, recall)


def lines(name, results):
    ours, others = results[0], [other for other in results[1:] if other.recall > RECALL - 0.005]
    leads = (
        min(other.batch for other in others) / ours.batch,
        min(other.build + other.batch for other in others) / (ours.build + ours.batch),
        min(other.single for other in others) / ours.single,
    )
    for each in results:
        figures = f"{each.build:.2f}", f"{each.batch:.3f}", f"{each.single * 1e3:.2f}", f"{each.recall:.3f}"
        lead = "{:.2f}x, {:.1f}x, {:.2f}x".format(*leads)
        yield [name * (each is ours), each.name, *figures, lead * (each is ours)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--docs", type=Path, help="write the results into this folder's benchmarks.md")
    os.environ.update(environment("FAISS", avx2=False))
    sets = {path.stem: partial(np.load, path) for path in sorted(parser.parse_args().folder.glob("*.npy"))}
    sets["clustered"] = lambda: clustered(1_000_000 + QUERIES, 64, 0, 0.5, None).rows
    rows = []
    for name, load in sets.items():
        data = load()
        rows += lines(f"{name}, {len(data) - QUERIES:,} x {data.shape[1]}", list(contest(data)))
        print(*rows[-5:], sep="\n", flush=True)
    header = [
        "Set",
        "Index",
        "Build, s",
        "Batch, s",
        "One query, ms",
        "Recall",
        "Our lead: batch, with build, one query",
    ]
    finish("approximate", f"On {hardware()}. OpenBLAS kernels: {', '.join(blas_kernels())}.\n\n{table(header, rows)}")


if __name__ == "__main__":
    main()
