"""A vector type for Numba, so that kernels stay ordinary Python.

These are LLVM's generic vectors: any lane count works on any CPU, in as many registers as it takes. Operators work
lane by lane, a scalar operand is cast to the vector's type and repeated, and comparisons give vectors of booleans.
Lane counts must be constants. Positions count items from the start of a C-ordered array, whatever its shape.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from nearkin.compiled.jit import Array
from nearkin.compiled.target import BYTE_DOT, FEATURES

type Vector = Any
type _Emit = Callable[..., Any]

_BIT, _I8, _I16, _I32, _I64 = (ir.IntType(width) for width in (1, 8, 16, 32, 64))
_CACHE_LINE, _HUGE_PAGE = 64, 1 << 21
# LLVM's own compress is trusted only where it is one instruction. With SVE it puts lanes in the wrong order.
_COMPRESSED_LANES = 16 if "avx512f" in FEATURES else 8 if "avx2" in FEATURES else 1


class _Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def aligned(count: int, dtype: Any, boundary: int = _CACHE_LINE) -> Array:
    """An uninitialised array in whole cache lines, or other units."""
    size = count * np.dtype(dtype).itemsize
    raw = np.empty(size + -size % boundary + boundary, np.uint8)
    start = -raw.ctypes.data % boundary
    array: Array = raw[start : start + size].view(dtype)
    return array


def paged(count: int, dtype: Any) -> Array:
    """An uninitialised array, in huge pages if it would half fill one. Small pages cost more to map than to fill."""
    large = 2 * count * np.dtype(dtype).itemsize >= _HUGE_PAGE
    return aligned(count, dtype, _HUGE_PAGE) if large else np.empty(count, dtype)


def _primitive(define: Callable[..., Any]) -> Callable[..., Any]:
    primitive: Callable[..., Any] = intrinsic(prefer_literal=True)(define)
    return primitive


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _suffix(kind: Any) -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}"


def _pick(builder: Any, lanes: Any, first: Any, second: Any = None) -> Any:
    chosen = ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, first if second is None else second, chosen)


def _repeat(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, _I32(0))
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(_I32, lanes), None))


def _operands(context: Any, builder: Any, like: _Vector, kinds: Any, values: Any) -> list[Any]:
    return [
        value
        if isinstance(kind, _Vector)
        else _repeat(builder, context.cast(builder, value, kind, like.dtype), like.lanes)
        for kind, value in zip(kinds, values, strict=True)
    ]


# Memory


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, count: Any = None) -> Any:
    view = context.make_array(kind)(context, builder, array)
    if count is not None and config.BOUNDSCHECK:
        outside = builder.or_(
            builder.icmp_signed("<", at, _I64(0)), builder.icmp_signed(">", builder.add(at, count), view.nitems)
        )
        with builder.if_then(outside):
            context.call_conv.return_user_exc(builder, IndexError, ("vector access is out of bounds",))
    return builder.gep(view.data, [at])


def _at_most(builder: Any, count: Any, lanes: int) -> Any:
    return builder.select(builder.icmp_signed("<", count, _I64(lanes)), count, _I64(lanes))


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    numbers = ir.Constant(ir.VectorType(_I32, lanes), list(range(lanes)))
    return builder.icmp_signed("<", numbers, _repeat(builder, builder.trunc(count, _I32), lanes))


@_primitive
def item(_: Any, array: Any, at: Any) -> Any:
    """The one item at position `at`, without the cost of allowing for negative indices."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], args[1], _I64(1)))

    return array.dtype(array, types.intp), emit


@_primitive
def load(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """`lanes` items from position `at`, or as many as a vector given for `lanes` has."""
    count = lanes.lanes if isinstance(lanes, _Vector) else lanes.literal_value

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], _I64(count))
        vector = context.get_value_type(signature.return_type)
        return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)

    return _Vector(array.dtype, count)(array, types.intp, lanes), emit


@_primitive
def load_some(_: Any, array: Any, at: Any, count: Any, lanes: Any) -> Any:
    """Like `load`, but lanes from `count` on are zero and touch no memory."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        address = builder.bitcast(
            _address(context, builder, array, args[0], args[1], _at_most(builder, args[2], vector.count)),
            vector.as_pointer(),
        )
        result = cgutils.alloca_once(builder, vector)
        with builder.if_else(builder.icmp_signed(">=", args[2], _I64(vector.count))) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=1), result)
            with part:
                name, mask = f"llvm.masked.load.{_suffix(vector)}.p0", _first_lanes(builder, args[2], vector.count)
                builder.store(_call(builder, name, vector, address, _I32(1), mask, vector(None)), result)
        return builder.load(result)

    return _Vector(array.dtype, lanes.literal_value)(array, types.intp, types.intp, lanes), emit


@_primitive
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write all lanes at position `at`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], _I64(vector.lanes))
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=1)

    return (types.void(array, types.intp, vector), emit) if array.dtype == vector.dtype else None


@_primitive
def store_some(_: Any, array: Any, at: Any, count: Any, vector: Any) -> Any:
    """Write the first `count` lanes at position `at`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = args[3]
        address = builder.bitcast(
            _address(context, builder, array, args[0], args[1], _at_most(builder, args[2], vector.lanes)),
            value.type.as_pointer(),
        )
        with builder.if_else(builder.icmp_signed(">=", args[2], _I64(vector.lanes))) as (whole, part):
            with whole:
                builder.store(value, address, align=1)
            with part:
                name, mask = f"llvm.masked.store.{_suffix(value.type)}.p0", _first_lanes(builder, args[2], vector.lanes)
                _call(builder, name, ir.VoidType(), value, address, _I32(1), mask)

    return (types.void(array, types.intp, types.intp, vector), emit) if array.dtype == vector.dtype else None


@_primitive
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Ask for the cache line of position `at`, which need not exist."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *args), _I8.as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    return types.void(array, types.intp), emit


# Making and converting


@_primitive
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """`value` in every lane."""
    vector = _Vector(types.unliteral(value), lanes.literal_value)
    return vector(vector.dtype, lanes), lambda context, builder, _, args: _repeat(builder, args[0], vector.lanes)


@_primitive
def lane_numbers(_: Any, lanes: Any) -> Any:
    """0, 1, 2, ... as int32."""
    count = lanes.literal_value
    return _Vector(types.int32, count)(lanes), lambda *_: ir.VectorType(_I32, count)(list(range(count)))


@_primitive
def convert(_: Any, vector: Any, to: Any) -> Any:
    """The values as the NumPy scalar type `to`. Floats become the nearest integers, which must fit."""
    source, target = vector.dtype, to.instance_type

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, result = args[0], context.get_value_type(signature.return_type)
        if source == target:
            return value
        if source == types.boolean:
            return (builder.uitofp if isinstance(target, types.Float) else builder.zext)(value, result)
        if isinstance(source, types.Integer):
            return (builder.sitofp if isinstance(target, types.Float) else builder.trunc)(value, result)
        if isinstance(target, types.Integer):
            return builder.fptosi(_call(builder, f"llvm.rint.{_suffix(value.type)}", value.type, value), result)
        return (builder.fpext if target.bitwidth > source.bitwidth else builder.fptrunc)(value, result)

    return _Vector(target, vector.lanes)(vector, to), emit


@_primitive
def reinterpret(_: Any, vector: Any, to: Any) -> Any:
    """The same bits as lanes of the NumPy scalar type `to`."""
    result = _Vector(to.instance_type, vector.lanes * vector.dtype.bitwidth // to.instance_type.bitwidth)
    return result(vector, to), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(result)
    )


# Lane by lane


def _define(symbol: Any, on_floats: _Emit, on_integers: _Emit, result: Any = None) -> None:
    @type_callable(symbol)
    def infer(_: Any) -> Any:
        def typer(a: Any, b: Any) -> Any:
            return _Vector(result or a.dtype, a.lanes) if isinstance(a, _Vector) else None

        return typer

    @lower_builtin(symbol, _Vector, types.Any)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        like = signature.args[0]
        operation = on_floats if isinstance(like.dtype, types.Float) else on_integers
        return operation(builder, *_operands(context, builder, like, signature.args, args))


def _compare(sign: str) -> tuple[_Emit, _Emit]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b), lambda builder, a, b: builder.icmp_signed(sign, a, b)


def _prefer(test: _Emit) -> _Emit:
    return lambda builder, a, b: builder.select(test(builder, a, b), a, b)


def minimum(a: Vector, b: Vector) -> Vector:
    """The smaller in each lane, or `b` if either is NaN."""
    return np.where(a < b, a, b)


def maximum(a: Vector, b: Vector) -> Vector:
    """The larger in each lane, or `b` if either is NaN."""
    return np.where(a > b, a, b)


_Build = ir.IRBuilder
_OPERATORS: list[tuple[Any, ...]] = [
    (operator.add, _Build.fadd, _Build.add),
    (operator.iadd, _Build.fadd, _Build.add),
    (operator.sub, _Build.fsub, _Build.sub),
    (operator.isub, _Build.fsub, _Build.sub),
    (operator.mul, _Build.fmul, _Build.mul),
    (operator.truediv, _Build.fdiv, None),
    (operator.pow, lambda builder, a, b: _call(builder, f"llvm.pow.{_suffix(a.type)}", a.type, a, b), None),
    (operator.and_, None, _Build.and_),
    (operator.or_, None, _Build.or_),
    (operator.xor, None, _Build.xor),
    (operator.rshift, None, _Build.ashr),
    (minimum, *map(_prefer, _compare("<"))),
    (maximum, *map(_prefer, _compare(">"))),
]
for _operator in _OPERATORS:
    _define(*_operator)
for _symbol, _sign in (
    (operator.lt, "<"),
    (operator.le, "<="),
    (operator.gt, ">"),
    (operator.eq, "=="),
    (operator.ne, "!="),
):
    _define(_symbol, *_compare(_sign), types.boolean)


def _unary(name: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.{name}.{_suffix(args[0].type)}", args[0].type, *args)

    return _primitive(lambda _, vector: (vector(vector), emit))


magnitude, square_root, count_ones = _unary("fabs"), _unary("sqrt"), _unary("ctpop")


@_primitive
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, with one rounding or two as the CPU prefers: not for the functions that define a distance."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _operands(context, builder, a, signature.args, args)
        return _call(builder, f"llvm.fmuladd.{_suffix(args[0].type)}", args[0].type, *operands)

    return a(a, b, c), emit


@_primitive
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes of `mask`, and `b` in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(*_operands(context, builder, a, signature.args, args))

    return a(mask, a, b), emit


def _join(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        parts = [_pick(builder, range(2 * a.type.count), a, b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _add_pairs(builder: Any, vector: Any) -> Any:
    count = vector.type.count
    return builder.add(_pick(builder, range(0, count, 2), vector), _pick(builder, range(1, count, 2), vector))


def _register_dot(builder: Any, total: Any, rows: Any, query: Any) -> Any:
    name, lanes = BYTE_DOT.instruction, BYTE_DOT.lanes
    operands = [builder.bitcast(words, ir.VectorType(_I8, 4 * lanes)) for words in (rows, query)]
    if name is None:
        products = builder.mul(*(builder.sext(values, ir.VectorType(_I32, 4 * lanes)) for values in operands))
        return builder.add(total, _add_pairs(builder, _add_pairs(builder, products)))
    if name == "sdot":  # as assembly, since LLVM may not know that this CPU has it
        binding.initialize_native_asmparser()
        kind = ir.FunctionType(total.type, [total.type, *(operand.type for operand in operands)])
        sdot = ir.InlineAsm(kind, ".arch_extension dotprod\nsdot $0.4s, $2.16b, $3.16b", "=w,0,w,w")
        return builder.call(sdot, [total, *operands], attrs=("readnone", "nounwind"))
    if "pmadd" not in name:
        return _call(builder, name, total.type, total, *operands)
    pairs = _call(builder, name, ir.VectorType(_I16, 2 * lanes), *operands)
    widen = "llvm.x86.avx512.pmaddw.d.512" if lanes == 16 else "llvm.x86.avx2.pmadd.wd"
    return builder.add(total, _call(builder, widen, total.type, pairs, pairs.type([1] * 2 * lanes)))


@_primitive
def byte_dot(_: Any, total: Any, rows: Any, query: Any) -> Any:
    """`total` plus, in each int32 lane, the dot product of the bytes of `rows` and `query`: a word or a vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _operands(context, builder, total, signature.args, args)
        registers = [range(at, at + BYTE_DOT.lanes) for at in range(0, total.lanes, BYTE_DOT.lanes)]
        return _join(
            builder,
            [_register_dot(builder, *(_pick(builder, lanes, operand) for operand in operands)) for lanes in registers],
        )

    return total(total, rows, query), emit


# Across lanes


def _reduction(combine: _Emit, combine_integers: _Emit) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        while half := value.type.count // 2:  # a fixed order: the upper half onto the lower
            halves = _pick(builder, range(half), value), _pick(builder, range(half, 2 * half), value)
            value = (combine if isinstance(signature.return_type, types.Float) else combine_integers)(builder, *halves)
        return builder.extract_element(value, _I32(0))

    return _primitive(lambda _, vector: (vector.dtype(vector), emit))


sum_lanes = _reduction(_Build.fadd, _Build.add)
least, greatest = (_reduction(*map(_prefer, _compare(sign))) for sign in "<>")


def _bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), _I64)


@_primitive
def bits(_: Any, mask: Any) -> Any:
    """An integer with a bit for each true lane."""
    return types.int64(mask), lambda context, builder, _, args: _bits(builder, args[0])


@_primitive
def count_true(_: Any, mask: Any) -> Any:
    """The number of true lanes."""
    return types.int64(mask), lambda context, builder, _, args: builder.ctpop(_bits(builder, args[0]))


@_primitive
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a nonzero integer."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(args[0], _BIT(1))


def _compress(builder: Any, vector: Any, mask: Any) -> Any:
    """One register's lanes of `mask`, moved to its front."""
    if _COMPRESSED_LANES == 1:
        return vector
    if _COMPRESSED_LANES == 16:
        name = f"llvm.experimental.vector.compress.{_suffix(vector.type)}"
        return _call(builder, name, vector.type, vector, mask, vector.type(ir.Undefined))
    # AVX2 has no compress instruction, so look up the shuffle.
    orders = bytes(lane for byte in range(256) for lane in sorted(range(8), key=lambda lane: not byte >> lane & 1))
    table = builder.module.globals.get("compress_orders") or cgutils.global_constant(
        builder.module, "compress_orders", cgutils.make_bytearray(orders)
    )
    words, entries = ir.VectorType(_I32, 8), builder.bitcast(table, ir.VectorType(_I8, 8).as_pointer())
    order = builder.zext(builder.load(builder.gep(entries, [_bits(builder, mask)]), align=1), words)
    return _call(builder, "llvm.x86.avx2.permd", words, builder.bitcast(vector, words), order)


@_primitive
def store_compressed(_: Any, array: Any, at: Any, vector: Any, mask: Any) -> Any:
    """Write the 32-bit lanes of `mask` side by side at `at`. The rest of a whole vector's room may be overwritten."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], _I64(vector.lanes))
        for start in range(0, vector.lanes, _COMPRESSED_LANES):
            part, chosen = (_pick(builder, range(start, start + _COMPRESSED_LANES), whole) for whole in args[2:])
            packed = _compress(builder, part, chosen)
            builder.store(packed, builder.bitcast(address, packed.type.as_pointer()), align=1)
            address = builder.gep(address, [builder.ctpop(_bits(builder, chosen))])

    return (types.void(array, types.intp, vector, mask), emit) if array.dtype == vector.dtype else None
