"""Progress is a callback. The library only reports; whoever listens draws."""

import contextlib
from collections.abc import Callable, Iterator

type Listener = Callable[[str, int, int | None], None]  # the task, the steps done, and their total if known

COMPILING = "Compiling"

_listeners: list[Listener] = []


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Hear of long tasks in any thread. A task ends with a report in which the steps done equal the total."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextlib.contextmanager
def task(name: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes the number of steps done so far."""

    def report(done: int, total: int | None = total) -> None:
        for listener in _listeners:
            listener(name, done, total)

    report(0)
    try:
        yield report
    finally:
        report(1, 1)
