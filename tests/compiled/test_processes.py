"""The cache and the thread pool, as separate processes meet them."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from awkward import assert_same
from processes import finish, run, start

import nearkin
from nearkin.compiled.threads import parallel_map

# Prints whether one small kernel accepts NaN, and how many functions were compiled.
PROBE = """
import numpy as np
from numba.core import event
from nearkin.search.arrays import _in_range
with event.install_recorder("numba:compile") as compiled:
    print(_in_range(np.array([2.0]), False), bool(compiled.buffer))
"""


def test_a_later_process_compiles_nothing():
    code = """
        import numpy as np, nearkin
        from numba.core import event
        with event.install_recorder("numba:compile") as compiled:
            for width in 3, 40:
                nearkin.Index(np.random.default_rng(0).random((999, width))).query(None, 3)
        print(len(compiled.buffer))
    """
    finish(start(code))
    assert finish(start(code)) == "0"


@pytest.mark.slow
def test_a_damaged_cache_is_compiled_again(tmp_path):
    assert [finish(process)[:4] for process in [start(PROBE, NEARKIN_CACHE_DIR=tmp_path) for _ in range(3)]] == [
        "True"
    ] * 3
    (stored,) = tmp_path.glob("*/*_in_range*")
    stored.write_bytes(stored.read_bytes()[:-99])
    assert [finish(start(PROBE, NEARKIN_CACHE_DIR=tmp_path)) for _ in range(2)] == ["True True", "True False"]


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert finish(start(PROBE, NEARKIN_CACHE_DIR=tmp_path / "file" / "cache")) == "True True"


@pytest.mark.slow
def test_an_upgrade_never_runs_a_stale_kernel_or_writes_in_the_package(tmp_path):
    package = shutil.copytree(
        Path(nearkin.__file__).parent, tmp_path / "nearkin", ignore=shutil.ignore_patterns("__pycache__")
    )
    settings = {"NEARKIN_CACHE_DIR": tmp_path / "cache", "PYTHONPATH": tmp_path, "PYTHONDONTWRITEBYTECODE": 1}
    files = set(package.rglob("*"))
    assert finish(start(PROBE, **settings)) == "True True"
    source = package / "search" / "arrays.py"
    source.write_text(source.read_text().replace("LARGEST = 1e300", "LARGEST = 1.0"))
    assert finish(start(PROBE, **settings)) == "False True"
    assert set(package.rglob("*")) == files


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_search():
    code = """
        import os, numpy as np, nearkin
        index = nearkin.Index(np.random.default_rng(0).random((20_000, 3)), threads=2)
        before = index.query(None, 3)[1]
        if not os.fork():
            os._exit(int((index.query(None, 3)[1] != before).any()))
        print(os.wait()[1])
    """
    assert finish(start(code)) == "0"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_uses_tables_or_says_why_it_cannot():
    code = """
        import os, signal, nearkin
        from nearkin import fit
        table = {"a": list(range(0, 90, 3)), "b": ["p", "q"] * 15, "y": ["s"] * 15 + ["t"] * 15}
        def in_child(call):
            if not os.fork():
                signal.alarm(200)
                try:
                    print(call().predict({"a": 3, "b": "p"})["prediction"].item(), flush=True)
                except nearkin.InputError as error:
                    print("spawn" in str(error), flush=True)
                os._exit(0)
            os.wait()
        in_child(lambda: fit(table, plain=True))
        model = fit(table, plain=True)
        model.predict(table)
        in_child(lambda: model)
    """
    assert run(code).split() == ["s", "True"]


@pytest.mark.parametrize("first", ["import scipy", "nearkin.Index(X).query(None)"])
def test_a_thread_can_search_after_the_main_thread_has_ended(first):
    """SciPy, which Numba imports, cannot be loaded that late."""
    code = f"""
        import threading, numpy as np, nearkin
        X = np.random.default_rng(0).random((20_000, 3))
        {first}
        def late():
            threading.main_thread().join()
            print(nearkin.Index(X, threads=2).query(X)[1].sum())
        threading.Thread(target=late).start()
    """
    assert run(code) == str(sum(range(20_000)))


@pytest.mark.slow
def test_a_miscompiled_vector_operation_stops_every_search(tmp_path):
    code = """
        import nearkin
        from nearkin.compiled import vectors
        from nearkin.errors import MiscompileError
        right = vectors._compress
        vectors._compress = lambda builder, vector, mask: right(builder, vector, builder.not_(mask))
        if vectors._COMPRESSED_LANES == 1:
            vectors._compress = lambda builder, vector, mask: vector.type(None)
        for _ in range(2):
            try:
                print(nearkin.Index([[0.0], [1.0]]).query([[0.0]]))
            except MiscompileError as error:
                print("store_compressed" in str(error))
    """
    assert run(code, NEARKIN_CACHE_DIR=tmp_path).split() == ["True", "True"]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_stops_a_long_search_and_leaves_the_index_usable():
    code = """
        import signal, numpy as np, nearkin
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).random((400_000, 30))
        index = nearkin.Index(X, "canberra", threads=2)
        index.query(X[:9], 1)
        try:
            signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            index.query(X, 1)  # would take hours
        except KeyboardInterrupt:
            print(index.query(X[5:6], 1)[1].item())
    """
    assert finish(start(code)) == "5"


@pytest.mark.parametrize("width", [3, 30])
def test_eight_threads_can_share_an_index(width, random):
    index, batches = nearkin.Index(random.random((9000, width))), random.random((8, 1200, width))
    with ThreadPoolExecutor(8) as pool:
        for found, batch in zip(pool.map(lambda batch: index.query(batch, 4), batches), batches, strict=True):
            assert_same(found, index.query(batch, 4))


def test_an_error_in_a_task_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda number: 1 / number, range(40, -40, -1), 3)


def test_other_peoples_named_tuples_keep_their_fields():
    code = """
        import collections, numba, nearkin.search
        print(numba.njit(lambda leg: leg.distance + leg.start)(collections.namedtuple("Leg", "distance start")(1, 2)))
    """
    assert finish(start(code)) == "3"
