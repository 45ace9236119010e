"""Reaching a scheduler, and sending it a stream of jobs."""

import contextlib
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from itertools import islice
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster

from nearkin.compiled.cores import usable_cores
from nearkin.errors import InputError

_PATIENCE, _RESTART_PATIENCE = 5, 30  # seconds
_MOST_LOSSES = 3  # in a row
_LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def _limits_for_workers_alone() -> Iterator[None]:
    """Dask would put its workers' thread limits into our own environment, for good. This sets them once they run."""
    early = dask.config.get("distributed.nanny.pre-spawn-environ")
    limits = {name: value for name, value in early.items() if name.endswith("_NUM_THREADS")}
    settings = {
        "distributed.nanny.pre-spawn-environ": {name: value for name, value in early.items() if name not in limits},
        "distributed.nanny.environ": limits | dask.config.get("distributed.nanny.environ"),
    }
    with dask.config.set(settings):
        yield


@contextlib.contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of the scheduler at this address, or for "local", of a new one that listens on loopback alone."""
    with contextlib.ExitStack() as stack:
        where: Any = address
        if address == "local":
            stack.enter_context(_limits_for_workers_alone())
            # Even with no dashboard, Dask serves a status page, which would listen on every interface.
            where = stack.enter_context(
                LocalCluster(
                    n_workers=usable_cores(),
                    threads_per_worker=1,
                    host=_LOOPBACK,
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
                    silence_logs=logging.ERROR,
                )
            )
        try:
            client = stack.enter_context(Client(where, timeout=_PATIENCE, set_as_default=False))
        except OSError, ValueError:
            raise InputError(f"Cannot reach a Dask scheduler at {address}. Start one, or check the address.") from None
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise InputError(f"The scheduler at {address} has no workers. Start one: dask worker {address}") from None
        yield client


def map_on(client: Any, function: Callable[..., Any], shared: Any, jobs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    """`function(shared, *job)` for each job, in order. Only a few jobs are under way at once, so memory is bounded.

    The scheduler keeps no copy of `shared`. If workers die with it, it is sent again, as are the jobs under way.
    """
    waiting, under_way, futures, losses = iter(jobs), deque[tuple[Any, ...]](), deque[Any](), 0
    most, everywhere = 2 * sum(client.nthreads().values()) + 1, None
    while True:
        under_way.extend(islice(waiting, most - len(under_way)))
        if not under_way:
            return
        try:
            if everywhere is None:
                client.wait_for_workers(1, timeout=_RESTART_PATIENCE)
                everywhere = client.scatter([shared], broadcast=True, hash=False)[0]
            futures.extend(
                client.submit(function, everywhere, *job, pure=False) for job in list(under_way)[len(futures) :]
            )
            result = futures.popleft().result()
        except CancelledError, KilledWorker, OSError:  # the last includes a time-out
            if (losses := losses + 1) == _MOST_LOSSES:
                raise InputError("The cluster keeps losing its workers. Check their logs and memory limits.") from None
            everywhere = None
            futures.clear()
        else:
            under_way.popleft()
            losses = 0
            yield result
