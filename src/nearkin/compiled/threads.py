"""Serial kernels on a pool of plain threads.

Unlike Numba's own parallel back ends, this survives a fork and calls from many Python threads. Tasks are short, so
Ctrl-C is heard between them.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_THREADS = 256
_pool: ThreadPoolExecutor


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_MOST_THREADS, "nearkin")


_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)


def usable_cores() -> int:
    """The cores that this process may use. Process pools such as joblib's share them out by OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(share) or cores) if share.isdecimal() else cores


def spread(work: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> list[Result]:
    """`work(task)` for each task, in order. The caller is one of the threads, so calls may nest."""
    if threads == 1 or len(tasks) <= 1:
        return [work(task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    waiting = deque(range(len(tasks)))

    def drain() -> None:
        try:
            while True:
                try:
                    number = waiting.popleft()
                except IndexError:
                    return
                results[number] = work(tasks[number])
        finally:
            waiting.clear()  # after an error, the others stop too

    helpers = [_pool.submit(drain) for _ in range(min(threads, len(tasks)) - 1)]
    try:
        drain()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return results


def spans(count: int, size: int) -> list[slice]:
    """`range(count)` in pieces of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
