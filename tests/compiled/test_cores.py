"""The number of threads is decided where and when the work runs."""

import os
import pickle

import numpy as np
import pytest
from samples import mixed
from threadpoolctl import threadpool_limits

import nearkin
from nearkin.compiled import cores, threads
from nearkin.neighbors import KNeighborsClassifier

needs_two_cores = pytest.mark.skipif(cores.usable_cores() < 2, reason="needs two cores")


@pytest.fixture
def helpers(monkeypatch):
    """Gives the number of helper threads that a call asks for."""
    taken, take = [], threads._take_helper
    monkeypatch.setattr(threads, "_take_helper", lambda: taken.append(1) or take())

    def count(call):
        taken.clear()
        call()
        return len(taken)

    return count


@needs_two_cores
def test_n_jobs_may_be_set_after_fit(helpers, random):
    X = random.random((9000, 3))
    model = KNeighborsClassifier().fit(X, X[:, 0] > 0.5)
    assert helpers(lambda: model.predict(X)) > 0
    assert helpers(lambda: model.set_params(n_jobs=1).predict(X)) == 0
    assert helpers(lambda: model.set_params(n_jobs=2).kneighbors()) > 0


@needs_two_cores
@pytest.mark.parametrize("user_api", [None, "openmp"])
def test_threadpool_limits_are_obeyed_while_they_last(user_api, helpers, random):
    index = nearkin.Index(random.random((9000, 3)))
    with threadpool_limits(1, user_api):
        assert helpers(lambda: index.query(None, 3)) == 0
    assert helpers(lambda: index.query(None, 3)) > 0


@needs_two_cores
def test_a_pickle_uses_the_cores_of_the_machine_that_opens_it(helpers, random, monkeypatch):
    X, table = random.random((9000, 3)), mixed(random, 3000, classes=False)
    saved = pickle.dumps([nearkin.Index(X), KNeighborsClassifier().fit(X, X[:, 0] > 0.5), nearkin.fit(table)])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
    index, estimator, model = pickle.loads(saved)
    assert helpers(lambda: (index.query(X, 3), estimator.predict(X), model.predict(table))) == 0


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "150000 100000\n"}, 1.5),
        ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "max 100000\n"}, np.inf),
        (
            {
                "proc/self/cgroup": "0::/pod/box\n",
                "sys/fs/cgroup/pod/cpu.max": "200000 100000\n",
                "sys/fs/cgroup/pod/box/cpu.max": "max 100000\n",
            },
            2,
        ),
        (
            {
                "proc/self/cgroup": "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "50000\n",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
            },
            0.5,
        ),
        ({}, np.inf),
    ],
)
def test_a_containers_quota_is_found(files, quota, tmp_path):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores.cpu_quota(tmp_path) == quota


def test_a_quota_caps_the_threads(monkeypatch):
    monkeypatch.setattr(cores, "_own_quota", lambda: 0.5)
    assert cores.usable_cores() == 1
