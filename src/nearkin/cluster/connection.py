"""Reaching a scheduler, and sending it a stream of jobs."""

import contextlib
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from distributed import Client, LocalCluster

from nearkin.compiled.threads import usable_cores
from nearkin.errors import InputError

_PATIENCE = 5  # seconds
_LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of the scheduler at this address, or for "local", of a new one that listens on loopback alone."""
    with contextlib.ExitStack() as stack:
        where: Any = address
        if address == "local":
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
        except (OSError, ValueError):
            raise InputError(f"Cannot reach a Dask scheduler at {address}. Start one, or check the address.") from None
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise InputError(f"The scheduler at {address} has no workers. Start one: dask worker {address}") from None
        yield client


def map_on(client: Any, function: Callable[..., Any], shared: Any, jobs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    """`function(shared, *job)` for each job, in order. Only a few jobs are under way at once, so memory is bounded."""
    everywhere, running = client.scatter([shared], broadcast=True, hash=False)[0], deque[Any]()
    most = 2 * sum(client.nthreads().values())
    for job in jobs:
        running.append(client.submit(function, everywhere, *job, pure=False))
        if len(running) > most:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
