"""The model file, as docs/files.md describes it: a JSON description, raw arrays, and a checksum. No pickle."""

import contextlib
import dataclasses
import hashlib
import json
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nearkin.errors import InputError
from nearkin.learn.calibration import Calibration
from nearkin.learn.distance import Warped
from nearkin.learn.examples import Examples
from nearkin.learn.fitting import Wishes
from nearkin.learn.novelty import Familiar
from nearkin.learn.predictor import Design, Member, Panel
from nearkin.learn.ramps import Basis
from nearkin.learn.scaled import Scaled
from nearkin.learn.trend import Trend
from nearkin.learn.weights import POWER, Rule
from nearkin.model.training import Training
from nearkin.tables import limits
from nearkin.tables.columns import MEASURED, Column
from nearkin.tables.matching import Schema
from nearkin.tables.writing import replacing

MAGIC = b"\x89nearkin"
VERSION = 1
_HEAD = struct.Struct("<8sIQQ")  # the magic, the version, and the bytes of the description and of the arrays
_CHECKSUM = hashlib.sha256().digest_size
_DTYPES = {"f": "<f8", "i": "<i8", "b": "|b1"}


class Saved(NamedTuple):
    training: Training
    design: Design
    calibration: Calibration | None
    familiar: Familiar


# These names and their fields are the format. To change one, raise VERSION and migrate in `_decode`.
_TABLE_RECORDS = Saved, Training, Schema, Column, Wishes, Examples
_LEARNED_RECORDS = Design, Panel, Member, Rule, Scaled, Warped, Basis, Trend, Calibration, Familiar
_RECORDS: dict[str, Any] = {kind.__name__: kind for kind in (*_TABLE_RECORDS, *_LEARNED_RECORDS)}


def _encode(value: Any, arrays: list[Any]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value, _DTYPES[value.dtype.kind]))
        return {"array": {"dtype": arrays[-1].dtype.str, "shape": value.shape}}
    if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        names = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
        return {type(value).__name__: {name: _encode(getattr(value, name), arrays) for name in names}}
    if isinstance(value, dict):
        return {"map": value}
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return {"number": repr(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _decode(value: Any, data: bytes, at: list[int]) -> Any:
    """Arrays follow one another from `at[0]`, in the order in which the description names them."""
    if not isinstance(value, dict):
        return tuple(_decode(item, data, at) for item in value) if isinstance(value, list) else value
    ((kind, fields),) = value.items()
    if kind == "array":
        _require(fields["dtype"] in _DTYPES.values() and all(0 <= size <= len(data) for size in fields["shape"]))
        array = np.frombuffer(data, fields["dtype"], math.prod(fields["shape"]), at[0]).reshape(fields["shape"])
        at[0] += array.nbytes
        return array.astype(array.dtype.newbyteorder("="))
    if kind in ("map", "number"):
        return dict(fields) if kind == "map" else float(fields)
    return _RECORDS[kind](**{name: _decode(field, data, at) for name, field in fields.items()})


def write(saved: Saved, path: Path) -> None:
    arrays: list[Any] = []
    stripped = saved._replace(training=dataclasses.replace(saved.training, subjects=None))
    description = json.dumps(_encode(stripped, arrays), separators=(",", ":"), allow_nan=False).encode()
    size, checksum = sum(array.nbytes for array in arrays), hashlib.sha256()
    if max(size, len(description)) > limits.MODEL_BYTES:
        raise InputError(f"The model would take {size:,} bytes, which is over the limit. Use fewer rows or columns.")
    head = _HEAD.pack(MAGIC, VERSION, len(description), size)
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
def read(path: Path) -> Iterator[Saved]:
    """The file's contents. Any failure while they are put to use, too, is reported as damage."""
    damaged = InputError(f"{path} is damaged or was altered. Copy it again, or fit the model anew.")
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD.size)
            if not head.startswith(MAGIC):
                raise InputError(f"{path} is not a nearkin model. Make one with `nearkin fit`.")
            _, version, described, size = _HEAD.unpack(head.ljust(_HEAD.size, b"\0"))
            if version > VERSION:
                raise InputError(
                    f"{path} has format version {version}, but this nearkin reads up to {VERSION}. Upgrade nearkin."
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
        with np.errstate(all="ignore"):
            saved = _decode(json.loads(data[:described]), data, [described])
            _check(saved)
            yield saved
    except Exception as error:
        raise damaged from error


def _require(condition: Any) -> None:
    if not condition:
        raise ValueError("the parts do not fit together")


def _within(numbers: Any, end: int, count: int) -> bool:
    return bool(numbers.dtype.kind == "i" and numbers.shape == (count,) and ((numbers >= 0) & (numbers < end)).all())


def _check_basis(basis: Basis, width: int) -> int:
    count, ramps = len(basis.columns), len(basis.lows)
    _require(_within(basis.columns, width, count) and _within(basis.kinds, 3, count) and basis.fill.shape == (count,))
    _require(_within(basis.starts, ramps + 1, count + 1) and (np.diff(basis.starts) > 0).all())
    _require(basis.starts[0] == 0 and basis.starts[-1] == ramps and all(part.shape == (ramps,) for part in basis[4:]))
    return ramps


def _check_training(training: Training) -> None:
    examples, columns, names = training.examples, training.schema.needed, set(training.schema.names)
    count, width = examples.values.shape
    _require(examples.targets.shape == training.lines.shape == (count,) and width == len(columns))
    _require(training.labels.shape == (examples.classes,) and examples.classes <= limits.CLASSES)
    _require(not np.isinf(examples.values).any() and np.isfinite(examples.targets).all())
    _require(not examples.classes or _within(examples.targets, examples.classes, count))
    for cells in training.ids.values():
        _require(isinstance(cells, list) and len(cells) == count and all(isinstance(c, str | None) for c in cells))
    _require(all(isinstance(name, str) for name in (*names, *training.schema.ids)))
    for column, values in zip((*columns, training.target), (*examples.values.T, training.labels), strict=True):
        _require(column.kind in MEASURED and column.name in names and column.low <= column.high)
        _require(all(isinstance(text, str) for text in (column.unit, *column.levels)))
        _require(len(set(column.levels)) == len(column.levels))
        _require(column.kind != "category" or ((values >= -1) & (values < len(column.levels))).all())
    _require(examples.levels == tuple(len(column.levels) for column in columns))


def _check(saved: Saved) -> None:
    """Kernels check no bounds, so every index and shape that they trust is checked here."""
    _check_training(saved.training)
    examples, trend, width = saved.training.examples, saved.design.trend, len(saved.training.schema.needed)
    if trend:
        _require(trend.slopes.shape == (_check_basis(trend.basis, width) + 1, examples.classes or 1))
        for at, offsets in zip(trend.level_columns, trend.level_offsets, strict=True):
            _require(examples.levels[at] and offsets.shape == (examples.levels[at] + 2, trend.slopes.shape[1]))
    _require(len(saved.design.panels) <= 8)
    for space, members in saved.design.panels:
        if isinstance(space, Warped):
            _require(space.heights.shape == (_check_basis(space.basis, width),))
            _require(len(space.turn) in (0, len(space.columns)))
        _require(len(members) <= 64)
        _require(all(m.rule.k >= 1 and 0 <= m.rule.shape <= POWER and m.nugget >= 0 for m in members))
    if saved.calibration:
        _require(saved.calibration.misses.ndim == 1 and saved.calibration.knots.shape == saved.calibration.curves.shape)
        _require(len(saved.calibration.knots) == (1 if examples.classes else 3) and saved.calibration.knots.ndim == 2)
