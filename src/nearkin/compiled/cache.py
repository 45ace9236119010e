"""The disk cache of compiled kernels.

Numba's own cache overlooks edits to a callee in another file, shares one index between racing processes, and raises
when a file is damaged or no folder is writable. Here each specialisation is one checksummed file, written atomically,
whose name covers the package's whole source, the compiler and the CPU. Any trouble only costs a compilation.
No kernel is compiled, and so none is stored, until the vector operations have passed `selfcheck`.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import tempfile
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize

from nearkin import progress
from nearkin.compiled.target import FEATURES

_LAYERS = "compiled", "search", "vote", "learn"  # those that have kernels
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def folder() -> Path:
    """Where this very build of the package keeps its kernels."""
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    build = hashlib.sha256(
        repr((sys.version, numba.__version__, llvmlite.__version__, np.__version__, settings)).encode()
    )
    package = Path(__file__).parent.parent
    for source in sorted(path for layer in _LAYERS for path in (package / layer).rglob("*.py")):
        build.update(source.read_bytes())
    root = os.environ.get("NEARKIN_CACHE_DIR") or platformdirs.user_cache_dir("nearkin")
    return Path(root, build.hexdigest()[:16])


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Stands in for the cache of one Numba dispatcher."""

    def __init__(self, name: str) -> None:
        self._name, self._compiling = name, contextlib.ExitStack()

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = hashlib.sha256(repr((signature, codegen.magic_tuple(), sorted(FEATURES))).encode())
        return folder() / f"{self._name}-{key.hexdigest()[:16]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        stored = b""
        with contextlib.suppress(OSError):
            stored = self._path(sig, target_context.codegen()).read_bytes()
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            from nearkin.compiled import selfcheck

            if not self._name.startswith(selfcheck.__name__):
                selfcheck.check_vector_operations()
            self._compiling.enter_context(progress.task(progress.COMPILING))
            return None
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        self._compiling.close()
        path, payload = self._path(sig, cres.codegen), serialize.dumps(cres._reduce())
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as drafts:
                draft = Path(drafts, path.name)
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)
