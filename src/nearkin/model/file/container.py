"""A file of records and arrays: a head, a JSON description, the raw arrays, and a checksum."""

import contextlib
import hashlib
import json
import math
import struct
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from nearkin.errors import InputError
from nearkin.tables import limits
from nearkin.tables.writing import replacing

MAGIC = b"\x89nearkin"
_HEAD = struct.Struct("<8sIQQ")  # the magic, the version, and the bytes of the description and of the arrays
_CHECKSUM = hashlib.sha256().digest_size
_DTYPES = {"f": "<f8", "i": "<i8", "b": "|b1", "float32": "<f4"}

Describe: TypeAlias = Callable[[Any], tuple[str, dict[str, Any]] | None]  # gives a record's name and fields
Records: TypeAlias = Mapping[str, Callable[..., Any]]  # makes each record's object from its fields


def _encode(value: Any, describe: Describe, arrays: list[Any]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value, _DTYPES.get(value.dtype.name) or _DTYPES[value.dtype.kind]))
        return {"array": {"dtype": arrays[-1].dtype.str, "shape": value.shape}}
    if isinstance(value, dict):
        return {"map": value}
    if type(value) is tuple:
        return [_encode(item, describe, arrays) for item in value]
    if not isinstance(value, str) and (record := describe(value)):
        return {record[0]: {name: _encode(field, describe, arrays) for name, field in record[1].items()}}
    value = value.item() if isinstance(value, np.generic) else value
    return {"number": repr(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _decode(value: Any, records: Records, data: bytes, at: list[int]) -> Any:
    """Arrays follow one another from `at[0]`, in the order in which the description names them."""
    if not isinstance(value, dict):
        return tuple(_decode(item, records, data, at) for item in value) if isinstance(value, list) else value
    ((kind, fields),) = value.items()
    if kind == "array":
        if fields["dtype"] not in _DTYPES.values() or not all(0 <= size <= len(data) for size in fields["shape"]):
            raise ValueError("no such array")
        array = np.frombuffer(data, fields["dtype"], math.prod(fields["shape"]), at[0]).reshape(fields["shape"])
        at[0] += array.nbytes
        return array.astype(array.dtype.newbyteorder("="))
    if kind in ("map", "number"):
        return dict(fields) if kind == "map" else float(fields)
    return records[kind](**{name: _decode(field, records, data, at) for name, field in fields.items()})


def write(root: Any, version: int, describe: Describe, path: Path) -> None:
    arrays: list[Any] = []
    description = json.dumps(_encode(root, describe, arrays), separators=(",", ":"), allow_nan=False).encode()
    size, checksum = sum(array.nbytes for array in arrays), hashlib.sha256()
    if max(size, len(description)) > limits.MODEL_BYTES:
        raise InputError(f"The model would take {size:,} bytes, which is over the limit. Use fewer rows or columns.")
    head = _HEAD.pack(MAGIC, version, len(description), size)
    with replacing(path) as file:
        for part in head, description, *(array.ravel().data for array in arrays):
            checksum.update(part)
            file.write(part)
        file.write(checksum.digest())


def is_model(source: Any) -> bool:
    """By its name or its first bytes. Only a plain file is looked into, since reading uses up a pipe."""
    path = Path(source)
    with contextlib.suppress(OSError):
        if path.suffix != ".nearkin" and path.is_file():
            with path.open("rb") as file:
                return file.read(len(MAGIC)) == MAGIC
    return path.suffix == ".nearkin"


@contextlib.contextmanager
def read(path: Path, readers: Mapping[int, Records]) -> Iterator[Any]:
    """The root record, by the reader of its version. Any failure while it is put to use, too, is reported as damage."""
    damaged = InputError(f"{path} is damaged or was altered. Copy it again, or fit the model anew.")
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD.size)
            if not head.startswith(MAGIC):
                raise InputError(f"{path} is not a nearkin model. Make one with `nearkin fit`.")
            _, version, described, size = _HEAD.unpack(head.ljust(_HEAD.size, b"\0"))
            if version > max(readers):
                raise InputError(
                    f"{path} has format version {version}, but this nearkin reads up to {max(readers)}. "
                    "Upgrade nearkin."
                )
            if max(described, size) > limits.MODEL_BYTES:
                raise InputError(f"{path} claims a size over the limit of {limits.MODEL_BYTES:,} bytes.")
            if path.stat().st_size != _HEAD.size + described + size + _CHECKSUM:
                raise InputError(f"{path} is truncated or has bytes added. Copy it again, or fit the model anew.")
            data, checksum = file.read(described + size), hashlib.sha256(head)
            checksum.update(data)
            if checksum.digest() != file.read():
                raise damaged
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
    try:
        yield _decode(json.loads(data[:described]), readers[version], data, [described])
    except Exception as error:
        raise damaged from error
