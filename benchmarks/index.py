"""The cost of filters, the memory of small rows, and a window of rows that moves for a long time."""

import argparse
import time
import timeit
import tracemalloc
from pathlib import Path

import numpy as np
import psutil

from benchmarks.machine import finish, hardware, table
from nearkin import Bits, Index, Same

ROWS, WIDTH, QUERIES = 200_000, 128, 1000
WINDOW, CYCLES = 10_000, 1_000_000


def filters(random):
    index, Q = Index(random.standard_normal((ROWS, WIDTH), np.float32)), random.standard_normal((QUERIES, WIDTH))

    def seconds(among):
        return min(timeit.repeat(lambda: index.query(Q, 10, among=among), number=1, repeat=4))

    cases = {f"a mask that keeps {share:.2%}": random.random(ROWS) < share for share in (0.5, 0.1, 0.01, 0.0001)}
    for keys in 20, 1000:
        cases[f"`Same` with {keys:,} keys"] = Same(
            random.integers(keys, size=ROWS), random.integers(keys, size=QUERIES)
        )
    unfiltered = seconds(None)
    for name, among in cases.items():
        yield (
            f"Time with {name}, over none ({QUERIES:,} queries on 200k x {WIDTH})",
            f"{seconds(among) / unfiltered:.2f}x",
        )


def memory(random):
    values = random.integers(128, size=(ROWS, WIDTH))
    packed = values[:, :32].astype(np.uint8)
    cases = {f"{WIDTH} {name}": (rows := values.astype(name), rows, "euclidean") for name in ("float16", "int8")}
    for name, (rows, array, metric) in (cases | {"256 bits": (Bits(packed), packed, "hamming")}).items():
        Index(rows, metric)  # compiles
        tracemalloc.start()
        index = Index(rows, metric)
        yield f"Memory of rows of {name}, over their size", f"{tracemalloc.get_traced_memory()[0] / array.nbytes:.2f}x"
        tracemalloc.stop()
        del index


def window(random):
    rows = random.normal(size=(WINDOW + 1, 16))
    index, tenths = Index(rows[:WINDOW]), []
    for cycles in np.split(np.arange(CYCLES), 10):
        start = time.perf_counter()
        for oldest in cycles.tolist():
            index.add(rows[None, (oldest + WINDOW) % len(rows)])
            index.remove(oldest)
        tenths.append(((time.perf_counter() - start) / len(cycles), psutil.Process().memory_info().rss))
    for name, (seconds, held) in ("first", tenths[0]), ("last", tenths[-1]):
        case = f"A cycle on {WINDOW:,} rows and the process's memory, in the {name} tenth of {CYCLES:,} cycles"
        yield case, f"{seconds * 1e6:.0f} µs, {held / 1e6:.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--docs", type=Path, help="write the results into this folder's benchmarks.md")
    parser.parse_args()
    rows = [row for part in (filters, memory, window) for row in part(np.random.default_rng(0))]
    finish("index", f"On {hardware()}.\n\n{table(['Case', 'Result'], rows)}")


if __name__ == "__main__":
    main()
