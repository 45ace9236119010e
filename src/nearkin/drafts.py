"""Writes a file whole or not at all."""

import contextlib
import os
import signal
import stat
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from nearkin.errors import InputError


class _Terminated(BaseException):
    """Carries a signal's number up the stack, so that drafts are removed on the way."""


@contextlib.contextmanager
def _cleaning_up_on_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP end a process at once. If nobody else handles them, this ends it after the block is left."""

    def terminate(number: int, _: Any) -> None:
        raise _Terminated(number)

    fatal = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    ours = [number for number in fatal if is_main and signal.getsignal(number) == signal.SIG_DFL]
    try:
        try:
            for number in ours:
                signal.signal(number, terminate)
            yield
        finally:
            for number in ours:
                signal.signal(number, signal.SIG_DFL)
    except _Terminated as ended:
        signal.raise_signal(ended.args[0])
        raise


def _inherit_rights(draft: Path, old: os.stat_result) -> None:
    """Where the group cannot be kept, its rights are not handed to another."""
    mode = stat.S_IMODE(old.st_mode)
    if hasattr(os, "chown"):
        try:
            os.chown(draft, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
        except PermissionError:
            mode &= ~stat.S_IRWXG
    draft.chmod(mode)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on the disk."""
    target = path.resolve()
    draft = target.with_name(f".nearkin-{os.urandom(8).hex()}")  # beside it, so as to get the folder's usual rights
    with _cleaning_up_on_signals():
        try:
            draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                _inherit_rights(draft, target.stat())
            draft.replace(target)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror or error}. Nothing was changed.") from None
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()
