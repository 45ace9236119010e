"""Serial kernels on a pool of plain threads.

Unlike Numba's parallel back ends, this survives a fork and calls from many Python threads. Unlike `concurrent.futures`,
it still works after the main thread has ended. Tasks are short, so Ctrl-C is heard between them.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue
from typing import Any

from nearkin.compiled.cores import usable_cores

type _Inbox = SimpleQueue[Callable[[], None]]

_idle: list[_Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _serve(inbox: _Inbox) -> None:
    while True:
        inbox.get()()


def _take_helper() -> _Inbox:
    try:
        return _idle.pop()
    except IndexError:
        inbox: _Inbox = SimpleQueue()
        threading.Thread(target=_serve, args=[inbox], name="nearkin", daemon=True).start()
        return inbox


def parallel_map[Task, Result](
    work: Callable[[Task], Result], tasks: Sequence[Task], threads: int | None = None
) -> list[Result]:
    """`work(task)` for each task, in order, on all usable cores unless `threads` is given.

    The caller is one of the threads, so calls may nest.
    """
    threads = min(threads or usable_cores(), len(tasks)) if len(tasks) > 1 else 1
    if threads == 1:
        return [work(task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    waiting, errors = deque(range(len(tasks))), list[BaseException]()

    def drain() -> None:
        try:
            while True:
                try:
                    number = waiting.popleft()
                except IndexError:
                    return
                results[number] = work(tasks[number])
        except BaseException as error:
            errors.append(error)
            waiting.clear()  # so that the others stop too

    def assist(busy: threading.Lock) -> None:
        if busy.acquire(blocking=False):  # the caller holds it if all was done before this thread woke
            drain()
            busy.release()

    helpers = []
    for _ in range(threads - 1):
        try:
            inbox, busy = _take_helper(), threading.Lock()
        except RuntimeError:  # no more threads can start, as at the interpreter's exit
            break
        inbox.put(partial(assist, busy))
        helpers.append((inbox, busy))
    drain()
    for inbox, busy in helpers:
        busy.acquire()
        _idle.append(inbox)
    if errors:
        raise errors[0]
    return results


def batches(count: int, size: int) -> list[slice]:
    """`range(count)` in pieces of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
