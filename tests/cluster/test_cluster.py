"""Against a real scheduler and worker processes on loopback."""

import operator
import os
import pickle
import re
import socket
import subprocess
import sys
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest
from awkward import assert_same, make
from distributed import Client, LocalCluster
from processes import run
from samples import write

import nearkin
from nearkin import Index, InputError
from nearkin.cluster import ShardedIndex, shards
from nearkin.cluster.connection import connect, map_on
from nearkin.model.shirts import shirts_csv
from nearkin.neighbors import KNeighborsClassifier, KNeighborsRegressor

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]
SPLITS = [(3000,), (2100, 900), (4, 1500, 0, 1, 700, 95, 700)]


@pytest.fixture(scope="module")
def client():
    with connect("local") as client, client.as_current(), dask.config.set(scheduler=client):
        yield client


def sharded(X, sizes, **settings):
    return ShardedIndex(dask.array.from_array(X, chunks=(sizes, 2)), **settings)


@pytest.mark.parametrize("sizes", SPLITS)
@pytest.mark.parametrize("kind", ["normal", "ties", "duplicates"])
def test_any_shards_give_the_bits_of_one_index(kind, sizes, client):
    X, Q = make(kind, 3000, 5)
    whole, parts = Index(X), sharded(X, sizes)
    assert_same(parts.query(Q, 12), whole.query(Q, 12))
    assert_same(parts.within(Q, 1.0), whole.within(Q, 1.0))
    assert_same(parts.within(Q, radii := np.arange(len(Q)) / 9), whole.within(Q, radii))
    assert_same(parts.query(None, 6), whole.query(None, 6))


def test_dask_queries_give_lazy_results(client):
    X, Q = make("ties", 3000, 9, queries=2500)
    whole, parts, lazy = (
        Index(X, "manhattan"),
        sharded(X, SPLITS[2], metric="manhattan"),
        dask.array.from_array(Q, chunks=700),
    )
    distances, rows = parts.query(lazy, 3)
    assert isinstance(rows, dask.array.Array)
    assert_same(dask.compute(distances, rows), whole.query(Q, 3))
    assert_same(parts.within(lazy, 2).compute(), whole.within(Q, 2))
    assert_same(parts.within(None, 1), whole.within(None, 1))


def test_files_are_shards_in_natural_order(client, tmp_path):
    X, Q = make("normal", 300, 4)
    np.save(tmp_path / "part-1.npy", X[:100])
    pl.DataFrame(X[100:150]).write_parquet(tmp_path / "part-2.parquet")
    pl.DataFrame({"vector": X[150:].tolist()}).write_parquet(tmp_path / "part-10.parquet")
    assert_same(ShardedIndex(tmp_path, "cosine").query(Q, 5), Index(X, "cosine").query(Q, 5))
    with pytest.raises(InputError, match="cannot read"):
        ShardedIndex([tmp_path / "absent.npy"])


def test_parquet_columns_are_matched_by_name_and_an_index_is_none(tmp_path):
    X, Q = make("normal", 300, 3)
    frame = pd.DataFrame(X, columns=list("abc"), index=np.arange(300) ** 2)
    frame[:100].to_parquet(tmp_path / "1.parquet")
    frame[100:][list("cab")].rename_axis("key").to_parquet(tmp_path / "2.parquet")
    for queries in Q, pd.DataFrame(Q, columns=list("abc"))[list("bca")]:
        assert_same(ShardedIndex(tmp_path).query(queries, 5), Index(X).query(Q, 5))
    frame.rename(columns={"c": "d"}).to_parquet(tmp_path / "3.parquet")
    with pytest.raises(InputError, match="differ in the columns 'c', 'd'"):
        ShardedIndex(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of mapped pages")
def test_mapped_shards_are_resident_only_while_in_use(tmp_path, random, monkeypatch):
    def resident_kb():
        sections = Path("/proc/self/smaps").read_text().split("rows.npy")[1:]
        return sum(int(re.search(r"Rss:\s*(\d+)", section)[1]) for section in sections)

    X = random.random((40_000, 64), np.float32)
    np.save(tmp_path / "rows.npy", X)
    monkeypatch.setattr(shards, "_MAPPED_BYTES", X.nbytes // 3)
    with dask.config.set(scheduler="synchronous"):
        parts = ShardedIndex(tmp_path)
        assert_same(parts.query(X[::40], 5), Index(X).query(X[::40], 5))
    assert len(parts._shards) == 4
    assert resident_kb() == 0
    shard = shards.Shard(shards.pieces_of(tmp_path / "rows.npy")[0], {})
    assert dask.sizeof.sizeof(shard) < X.nbytes / 12
    assert len(pickle.dumps(shard)) < 1000


def test_a_search_that_finds_too_much_is_refused_early(random):
    with dask.config.set(scheduler="synchronous"), pytest.raises(InputError, match="smaller radius"):
        sharded(random.random((40_000, 2)), (4000,) * 10).within(None, 2)


def test_a_stream_of_jobs_outlives_the_only_worker():
    settings = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ": {}, "scheduler": None}),
        LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        results = map_on(client, operator.add, 100, ((number,) for number in range(12)))
        first = next(results)
        client.restart_workers(list(client.nthreads()))
        assert [first, *results] == list(range(100, 112))


def test_a_local_cluster_leaves_the_client_its_cores():
    code = """
        import os
        from nearkin.cluster.connection import connect, usable_cores
        before = usable_cores(), os.environ.get("OPENBLAS_NUM_THREADS")
        with connect("local") as client:
            print(set(client.run(usable_cores).values()))
        print(before == (usable_cores(), os.environ.get("OPENBLAS_NUM_THREADS")))
    """
    assert run(code).split() == ["{1}", "True"]


@pytest.mark.parametrize("kind", ["ties", "duplicates"])
def test_votes_equal_those_on_one_machine(kind, client, random):
    (X, Q), y = make(kind, 3000, 4), random.random(3000)
    parts = sharded(X, SPLITS[2])
    np.testing.assert_allclose(
        parts.regress(Q, y, 7, "distance"), KNeighborsRegressor(7, weights="distance").fit(X, y).predict(Q)
    )
    assert_same(
        [parts.classify(Q, y > 0.1 + X[:, 0] / 3)], [KNeighborsClassifier().fit(X, y > 0.1 + X[:, 0] / 3).predict(Q)]
    )


def test_a_worker_killed_in_mid_query_loses_nothing(client, tmp_path, monkeypatch):
    X, Q = make("normal", 3000, 5, queries=9000)
    parts, mark, search = sharded(X, SPLITS[2]), tmp_path / "killed", shards.search

    def search_or_die(*arguments):
        if arguments[1] > 0 and not mark.exists():
            mark.touch()
            os._exit(1)
        return search(*arguments)

    expected = Index(X).query(Q, 4)
    with monkeypatch.context() as patch:
        patch.setattr(
            "nearkin.cluster.sharded.shards", type("Shards", (), vars(shards) | {"search": staticmethod(search_or_die)})
        )
        assert_same(parts.query(Q, 4), expected)
    assert mark.exists()


def test_a_local_cluster_listens_on_loopback_alone(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    addresses = {
        link.laddr.ip for process in processes for link in process.net_connections() if link.status == "LISTEN"
    }
    assert addresses == {"127.0.0.1"}


def test_the_command_gives_the_same_output_on_a_cluster(client, tmp_path):
    table, new = write(tmp_path, shirts_csv()), write(tmp_path, shirts_csv(70_000), "new.csv")
    alone, *shared = (
        subprocess.run(
            [sys.executable, "-m", "nearkin", "predict", table, new, "--plain", *more], capture_output=True, check=True
        ).stdout
        for more in ([], ["--cluster", client.scheduler.address], ["--cluster", "local"])
    )
    assert shared == [alone, alone]


def test_an_unreachable_scheduler_gets_a_clear_error():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="Cannot reach"), connect(f"127.0.0.1:{unused.getsockname()[1]}"):
            pass


def test_a_missing_extra_gets_a_clear_error():
    code = "import sys; sys.modules['dask'] = None; from nearkin.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "predict", "a.csv", "b.csv", "--cluster", "local"], capture_output=True, text=True
    )
    assert done.returncode == 2
    assert '"cluster" extra' in done.stderr


@pytest.mark.parametrize("metric", ["inner_product", "hamming"])
def test_shards_take_the_inner_product_bits_and_a_mask(metric, random):
    X, Q = (random.integers(256, size=(count, 6), dtype=np.uint8) for count in (900, 20))
    form = (lambda rows: nearkin.Bits(rows, 45)) if metric == "hamming" else (lambda rows: rows)
    whole, sharded = nearkin.Index(form(X), metric), ShardedIndex(form(dask.array.from_array(X, (250, 6))), metric)
    radius = whole.query(form(Q), 9)[0][:, -1]
    for mask in None, np.arange(900) % 3 == 0, np.arange(900) > 896:
        for queries in form(Q), None:
            np.testing.assert_array_equal(sharded.query(queries, 5, among=mask), whole.query(queries, 5, among=mask))
        for ours, theirs in zip(
            sharded.within(form(Q), radius, among=mask), whole.within(form(Q), radius, among=mask), strict=True
        ):
            np.testing.assert_array_equal(ours, theirs)
