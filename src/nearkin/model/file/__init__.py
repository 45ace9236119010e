"""The model file, as docs/files.md describes it.

`container` is the bytes: a JSON description, raw arrays and a checksum, with no pickle. `v1` and `v2` each say which
records a version holds, and how those become today's objects. So the runtime classes are free to change.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nearkin.model.file import container, v1, v2
from nearkin.model.file.contents import Contents

_READERS = {1: v1.RECORDS, 2: v2.RECORDS}


def write(contents: Contents, path: Path) -> None:
    container.write(contents, max(_READERS), v2.describe, path)


@contextlib.contextmanager
def read(path: Path) -> Iterator[Contents]:
    """Any failure while the contents are put to use, too, is reported as damage."""
    with container.read(path, _READERS) as contents, np.errstate(all="ignore"):
        if not contents.is_sound():
            raise ValueError("the parts do not fit together")
        yield contents
