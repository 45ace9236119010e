"""Large inputs: a cluster, a memory map, a stream of new rows, a long table, and a long file."""

import sys
import tempfile
import timeit
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
import polars as pl
from distributed import Client, LocalCluster

import nearkin
from benchmarks.machine import finish, hardware, memory, table, timed
from nearkin.cluster import ShardedIndex
from nearkin.model.shirts import shirts_csv

COMMAND = [sys.executable, "-m", "nearkin"]
random = np.random.default_rng(0)


def best(call, runs=3):
    return min(timeit.repeat(call, number=1, repeat=runs))


def sent(dask_worker):
    return dask_worker.transfer_outgoing_bytes_total


def cluster(folder):
    rows, queries = random.standard_normal((2_000_000, 64), np.float32), random.standard_normal((8192, 64), np.float32)
    index = nearkin.Index(rows, threads=2)
    alone, expected = best(lambda: index.query(queries, 10), 2), index.query(queries[:50], 10)
    for number, half in enumerate(np.split(rows, 2)):
        np.save(folder / f"{number}.npy", half)
    local = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with local, Client(local) as client:
        ShardedIndex(dask.array.from_array(rows[:20_000], chunks=(1000, 64))).query(
            queries[:50], 10
        )  # loads the kernels
        idle = client.run(lambda: memory("RssAnon"))
        sharded = ShardedIndex(folder)
        assert np.array_equal(sharded.query(queries[:50], 10), expected)
        held = max(size - idle[worker] for worker, size in client.run(lambda: memory("RssAnon")).items())
        before = sum(client.run(sent).values())
        shared = best(lambda: sharded.query(queries, 10), 2)
        moved = (sum(client.run(sent).values()) - before) / 2 / len(queries)
    yield "2M x 64, 8,192 queries: one two-thread `Index`", f"{alone:.2f} s"
    yield "The same on two one-thread workers", f"{shared:.2f} s, {alone / shared:.0%} of the throughput"
    yield "Private memory added to a worker by a 1M x 64 `.npy` shard", f"{held / 1e6:.0f} MB"
    yield "Bytes moved between the workers for each query, k = 10", f"{moved:.0f}"


def memory_map(folder):
    path, block = folder / "rows.npy", random.standard_normal((250_000, 128), np.float32)
    rows = np.lib.format.open_memmap(path, "w+", np.float32, (32 * len(block), 128))
    for start in range(0, len(rows), len(block)):
        rows[start : start + len(block)] = block[:, random.permutation(128)]
    del rows
    code = (
        "import sys, numpy as np, nearkin; from benchmarks.machine import memory; rows = np.load(sys.argv[1], "
        "mmap_mode='r');"
        "index = nearkin.Index(rows); index.query(rows[:1000] + 0.1, 10); open(sys.argv[2], "
        "'w').write(str(memory('RssAnon')))"
    )
    seconds, _ = timed([sys.executable, "-c", code, path, folder / "private"])
    private = int((folder / "private").read_text()) / 1e9
    yield (
        "A 4.1 GB memory map (8M x 128), indexed and searched 1,000 times",
        f"{seconds:.1f} s, {private:.2f} GB private",
    )


def streaming(folder):
    (folder / "shirts.csv").write_text(shirts_csv())
    timed([*COMMAND, "fit", folder / "shirts.csv", "--plain", "-o", folder / "m.nearkin"])
    frame = pl.DataFrame(
        random.normal([178, 82, 101, 92], 8, (1_000_000, 4)).round(1),
        ["height_cm", "weight_kg", "chest_cm", "waist_cm"],
    )
    for millions in 1, 10:
        pl.concat([frame] * millions).write_csv(folder / "new.csv")
        seconds, peak = timed([*COMMAND, "predict", folder / "m.nearkin", folder / "new.csv"])
        yield f"`nearkin predict` on {millions}M new rows, with a `--plain` model", f"{seconds:.1f} s, {peak:.0f} MB"


def long_table(folder):
    path, values = folder / "long.csv", random.normal(size=(1_000_000, 19)).round(4)
    frame = pl.DataFrame(values).with_columns(
        y=(np.sin(values[:, 0]) + values[:, 1] * values[:, 2] + 0.1 * random.normal(size=len(values))).round(4)
    )
    frame.write_csv(path)
    readers = nearkin.inspect, lambda path: pl.read_csv(path, schema=frame.schema), pd.read_csv
    ours, polars, pandas = (best(lambda read=read: read(path)) for read in readers)
    yield "Reading a clean 1M x 20 CSV", f"{ours:.2f} s; Polars with types given {polars:.2f} s; pandas {pandas:.2f} s"
    seconds, peak = timed([sys.executable, "-c", "import sys, nearkin; nearkin.fit(sys.argv[1])", path])
    yield "`nearkin.fit` on that file", f"{seconds:.0f} s, {peak:.0f} MB"


def main():
    rows = []
    for part in cluster, memory_map, streaming, long_table:
        with tempfile.TemporaryDirectory() as folder:
            for row in part(Path(folder)):
                print(*row, sep=" | ", flush=True)
                rows.append(row)
    finish("scale", f"On {hardware()}.\n\n{table(['Case', 'Result'], rows)}")


if __name__ == "__main__":
    main()
