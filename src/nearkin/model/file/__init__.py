"""The model file, as docs/files.md describes it.

`nearkin.container` is the bytes: a JSON description, raw arrays and a checksum, with no pickle. `v1` and `v2` each say
which records a version holds, and how those become today's objects. So the runtime classes are free to change.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nearkin import container
from nearkin.model.file import v1, v2
from nearkin.model.file.contents import Contents
from nearkin.tables import limits

_FORMAT = container.Format(b"\x89nearkin", "model", "`nearkin fit`", "fit the model anew", limits.MODEL_BYTES)
_READERS = {1: v1.RECORDS, 2: v2.RECORDS}


def is_model(source: str) -> bool:
    """By its name or its first bytes. Only a plain file is looked into, since reading uses up a pipe."""
    path = Path(source)
    with contextlib.suppress(OSError):
        if path.suffix != ".nearkin" and path.is_file():
            with path.open("rb") as file:
                return file.read(len(_FORMAT.magic)) == _FORMAT.magic
    return path.suffix == ".nearkin"


def write(contents: Contents, path: Path) -> None:
    container.write(_FORMAT, contents, max(_READERS), v2.describe, path)


@contextlib.contextmanager
def read(path: Path) -> Iterator[Contents]:
    """Any failure while the contents are put to use, too, is reported as damage."""
    with container.read(_FORMAT, path, _READERS) as contents, np.errstate(all="ignore"):
        if not contents.is_sound():
            raise ValueError("the parts do not fit together")
        yield contents
