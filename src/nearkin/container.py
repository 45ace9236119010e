"""A file of records and arrays: a head, a JSON description, the raw arrays, and a checksum."""

import contextlib
import functools
import hashlib
import json
import math
import os
import struct
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nearkin.drafts import replacing
from nearkin.errors import InputError

_HEAD = struct.Struct("<8sIQQ")  # the magic, the version, and the bytes of the description and of the arrays
_CHECKSUM = hashlib.sha256().digest_size
_DTYPES = {"f": "<f8", "i": "<i8", "b": "|b1", "float32": "<f4", "float16": "<f2", "int8": "|i1", "uint8": "|u1"}
_NESTED, _PLAIN = {list, dict}, {str, int, bool, type(None)}
_ALIGNMENT = 64  # of the first array

type Describe = Callable[[Any], tuple[str, dict[str, Any]] | None]  # gives a record's name and fields
type Records = Mapping[str, Callable[..., Any]]  # makes each record's object from its fields


class Format(NamedTuple):
    magic: bytes
    noun: str  # this and the next two are for messages
    maker: str
    remedy: str
    most_bytes: int


@functools.cache
def _stored_type(dtype: np.dtype[Any]) -> str:
    return _DTYPES.get(dtype.name) or _DTYPES[dtype.kind]


def _encode(value: Any, describe: Describe, arrays: list[Any]) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value, _stored_type(value.dtype)))
        return {"array": {"dtype": arrays[-1].dtype.str, "shape": value.shape}}
    if isinstance(value, dict):
        return {"map": value}
    if type(value) is tuple:
        return [_encode(item, describe, arrays) for item in value]
    if record := describe(value):
        return {record[0]: {name: _encode(field, describe, arrays) for name, field in record[1].items()}}
    value = value.item() if isinstance(value, np.generic) else value
    return {"number": repr(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _decode(value: Any, records: Records, data: Any, at: list[int]) -> Any:
    """Arrays follow one another from `at[0]`, in the order in which the description names them."""
    if isinstance(value, list):
        return tuple([_decode(item, records, data, at) if type(item) in _NESTED else item for item in value])
    if not isinstance(value, dict):
        return value
    ((kind, fields),) = value.items()
    if kind == "array":
        if fields["dtype"] not in _DTYPES.values() or not all(size >= 0 for size in fields["shape"]):
            raise ValueError("no such array")
        dtype, start = np.dtype(fields["dtype"]), at[0]
        at[0] += dtype.itemsize * math.prod(fields["shape"])
        array = data[start : at[0]].view(dtype).reshape(fields["shape"])
        borrowed = isinstance(data, np.memmap) and array.flags.aligned and dtype.isnative
        return array if borrowed else np.array(array, dtype.newbyteorder("="))
    if kind in ("map", "number"):
        return dict(fields) if kind == "map" else float(fields)
    return records[kind](**dict(zip(fields, _decode(list(fields.values()), records, data, at), strict=True)))


def write(kind: Format, root: Any, version: int, describe: Describe, path: Path) -> None:
    arrays: list[Any] = []
    description = json.dumps(_encode(root, describe, arrays), separators=(",", ":"), allow_nan=False).encode()
    description += b" " * (-(_HEAD.size + len(description)) % _ALIGNMENT)
    size, checksum = sum(array.nbytes for array in arrays), hashlib.sha256()
    if max(size, len(description)) > kind.most_bytes:
        raise InputError(
            f"The {kind.noun} would take {size:,} bytes, which is over the limit. Use fewer rows or columns."
        )
    head = _HEAD.pack(kind.magic, version, len(description), size)
    with replacing(path) as file:
        for part in head, description, *(array.ravel().view(np.uint8).data for array in arrays if array.size):
            checksum.update(part)
            file.write(part)
        file.write(checksum.digest())


@contextlib.contextmanager
def read(kind: Format, path: Path, readers: Mapping[int, Records], mmap: bool = False) -> Iterator[Any]:
    """The root record, by the reader of its version. Any failure while it is put to use, too, is reported as damage."""
    damaged = InputError(f"{path} is damaged or was altered. Copy it again, or {kind.remedy}.")
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD.size)
            if not head.startswith(kind.magic):
                raise InputError(f"{path} is not a nearkin {kind.noun}. Make one with {kind.maker}.")
            _, version, described, size = _HEAD.unpack(head.ljust(_HEAD.size, b"\0"))
            if version > max(readers):
                raise InputError(
                    f"{path} has format version {version}, but this nearkin reads up to {max(readers)}. "
                    "Upgrade nearkin."
                )
            if max(described, size) > kind.most_bytes:
                raise InputError(f"{path} claims a size over the limit of {kind.most_bytes:,} bytes.")
            if os.fstat(file.fileno()).st_size != _HEAD.size + described + size + _CHECKSUM:
                raise InputError(f"{path} is truncated or has bytes added. Copy it again, or {kind.remedy}.")
            file.seek(0)
            data = np.memmap(file, np.uint8, "r") if mmap else np.frombuffer(file.read(), np.uint8)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
    if hashlib.sha256(data[:-_CHECKSUM].data).digest() != data[-_CHECKSUM:].tobytes():
        raise damaged
    try:
        start = _HEAD.size + described
        yield _decode(json.loads(data[_HEAD.size : start].tobytes()), readers[version], data[:-_CHECKSUM], [start])
    except Exception as error:
        raise damaged from error
