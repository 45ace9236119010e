"""Notes and progress, on standard error."""

import contextlib
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn

from nearkin import progress
from nearkin.controls import escape_controls

_PATIENCE = 1.0  # seconds before a bar appears
_MOST_NOTES = 40
_said: set[str] = set()


def say(*lines: str, end: str = "\n") -> None:
    with _bars.paused(), contextlib.suppress(OSError):
        for line in lines if sys.stderr else ():  # a note that cannot be shown must not stop the work
            print(escape_controls(line), end=end, file=sys.stderr, flush=True)


def say_notes(notes: Iterable[str]) -> None:
    """Each only once, and only so many."""
    for note in notes:
        if note not in _said and len(_said) <= _MOST_NOTES:
            _said.add(note)
            say(note if len(_said) <= _MOST_NOTES else "Further notes are not shown.")


class _Bars:
    """Shows the outermost task once the command has lasted a while."""

    def __init__(self) -> None:
        self._tasks: dict[str, tuple[int, int | None]] = {}
        self._display: Any = None
        self._lock, self._told = threading.RLock(), False
        self.finished = threading.Event()

    def hear(self, name: str, done: int, total: int | None) -> None:
        with self._lock:
            if name == progress.COMPILING and not self._told:
                self._told = True
                say("Compiling for this computer. This happens once, and takes a few seconds.")
            if done == total:
                self._tasks.pop(name, None)
            else:
                self._tasks[name] = done, total

    def draw(self) -> None:
        with self._lock:
            if self.finished.is_set():
                return
            name, (done, total) = next(iter(self._tasks.items()), ("Working", (0, None)))
            if self._display is None:
                columns = TextColumn("{task.description}"), BarColumn()
                self._display = Progress(
                    *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
                )
                self._display.add_task("", total=None)
                self._display.start()
            self._display.tasks[0].total = total
            self._display.update(
                0, description=f"{name} ({done:,} rows)" if done and not total else name, completed=done
            )

    def clear(self) -> None:
        with self._lock:
            if self._display is not None:
                self._display.stop()
                self._display = None

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            self.clear()
            yield


_bars = _Bars()
paused = _bars.paused


def announce(*lines: str) -> None:
    """The last words of a command that then runs on, with no progress to show."""
    _bars.finished.set()
    say(*lines)


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    _said.clear()
    _bars.finished.clear()

    def keep_drawing() -> None:
        wait = _PATIENCE
        while not _bars.finished.wait(wait):
            _bars.draw()
            wait = 0.2

    if sys.stderr and sys.stderr.isatty():
        threading.Thread(target=keep_drawing, daemon=True).start()
    with warnings.catch_warnings(), progress.listening(_bars.hear):
        warnings.showwarning = lambda message, *_, **__: say_notes([str(message)])  # the libraries' own
        try:
            yield
        finally:
            _bars.finished.set()
            _bars.clear()
