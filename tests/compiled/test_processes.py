"""The cache and the thread pool, as separate processes meet them."""

import os
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from awkward import assert_same

import nearkin
from nearkin.compiled.threads import spread

# Prints whether one small kernel accepts NaN, and how many functions were compiled.
PROBE = """
import numpy as np
from numba.core import event
from nearkin.search.rows import _in_range
with event.install_recorder("numba:compile") as compiled:
    print(_in_range(np.array([2.0]), False), bool(compiled.buffer))
"""


def start(code, **environment):
    settings = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)], env=settings, stdout=subprocess.PIPE, text=True
    )


def finish(process):
    output = process.communicate(timeout=240)[0]
    assert process.returncode == 0
    return output.strip()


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


def test_a_damaged_cache_is_compiled_again(tmp_path):
    assert [finish(process)[:4] for process in [start(PROBE, NEARKIN_CACHE_DIR=tmp_path) for _ in range(3)]] == [
        "True"
    ] * 3
    (stored,) = tmp_path.glob("*/*")
    stored.write_bytes(stored.read_bytes()[:-99])
    assert [finish(start(PROBE, NEARKIN_CACHE_DIR=tmp_path)) for _ in range(2)] == ["True True", "True False"]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert finish(start(PROBE, NEARKIN_CACHE_DIR=tmp_path / "file" / "cache")) == "True True"


def test_an_upgrade_never_runs_a_stale_kernel_or_writes_in_the_package(tmp_path):
    package = shutil.copytree(
        Path(nearkin.__file__).parent, tmp_path / "nearkin", ignore=shutil.ignore_patterns("__pycache__")
    )
    settings = {"NEARKIN_CACHE_DIR": tmp_path / "cache", "PYTHONPATH": tmp_path, "PYTHONDONTWRITEBYTECODE": 1}
    files = set(package.rglob("*"))
    assert finish(start(PROBE, **settings)) == "True True"
    callee = package / "compiled" / "vectors.py"
    callee.write_text(callee.read_text().replace('(operator.le, "<=")', '(operator.le, ">")'))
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
        spread(lambda number: 1 / number, range(40, -40, -1), 3)


def test_other_peoples_named_tuples_keep_their_fields():
    code = """
        import collections, numba, nearkin.search
        print(numba.njit(lambda leg: leg.distance + leg.start)(collections.namedtuple("Leg", "distance start")(1, 2)))
    """
    assert finish(start(code)) == "3"
