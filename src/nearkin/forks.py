"""Polars' threads do not survive a fork, and a child that waits for them waits for ever. This makes that an error."""

import contextlib
import os
import sys

from nearkin.errors import InputError

_TASKS = "/proc/self/task"
_pool_started = _pool_lost = False


def _before_fork() -> None:
    """Linux lists a process's threads by name. Elsewhere, the pool is taken to run once a table has been read."""
    global _pool_started
    if "polars" not in sys.modules:
        return
    from pathlib import Path

    _pool_started |= "nearkin.tables.sources" in sys.modules and not Path(_TASKS).exists()
    for name in Path(_TASKS).glob("*/comm"):
        with contextlib.suppress(OSError):  # the thread has just ended
            _pool_started |= name.read_bytes() == b"polars-0\n"


def _in_child() -> None:
    global _pool_lost
    _pool_lost = _pool_started


def watch_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_child=_in_child)


def check_not_forked() -> None:
    if _pool_lost:
        raise InputError(
            "This process was forked after its parent had used Polars, which cannot work here. Start workers with "
            'multiprocessing.get_context("spawn"), or fit and load models only after the fork.'
        )
