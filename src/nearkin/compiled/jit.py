"""The ways in which a Python function becomes machine code.

Compiled code allocates nothing, never holds the GIL, and uses no fast-math. Each dtype, layout and read-only flag
compiles anew, so callers normalise their arrays first.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy.typing as npt
from numba.core.compiler import Compiler
from numba.core.dispatcher import Dispatcher
from numba.core.typing.templates import infer_getattr, make_overload_method_template
from numba.extending import overload, register_jitable

from nearkin.compiled.cache import KernelCache
from nearkin.compiled.loops import Pipeline

type Array = npt.NDArray[Any]
type Step = Callable[[], Any]  # reads and writes arrays that were chosen in advance

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "pipeline_class": Pipeline}
_INLINED = _OPTIONS | {"forceinline": True}
_methods: set[Any] = set()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(f"{function.__module__}.{function.__name__}")
    return cast("Function", dispatcher)


def pinned(step: Step) -> Step:
    """A step for repeated use. If it is a kernel's call, the arguments' types are looked up once, not every time."""
    if not (isinstance(step, functools.partial) and isinstance(step.func, Dispatcher)):
        return step
    return functools.partial(step.func.compile(tuple(map(numba.typeof, step.args))), *step.args)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call a function."""
    return cast("Function", register_jitable(**_INLINED)(function))


def unrolled[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper with a long scalar loop, which LLVM may unroll."""
    return cast("Function", register_jitable(**_INLINED | {"pipeline_class": Compiler})(function))


def method[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call a method of a NamedTuple.

    A kernel is specialised for the class of each tuple that it is given, so one traversal serves every metric and
    layout. Methods of one name must have the same parameters, and Numba needs the tuple to have a field.
    """
    _methods.add(function)
    _expose(function.__name__, tuple(inspect.getargs(function.__code__).args))
    return function


@functools.cache
def _expose(name: str, parameters: tuple[str, ...]) -> None:
    def find(self: Any, *_: Any) -> Any:
        return getattr(self.instance_class, name)

    find.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter(parameter, inspect.Parameter.POSITIONAL_OR_KEYWORD) for parameter in parameters]
    )
    overload(find, jit_options=_INLINED, strict=False)(find)
    any_tuple: Any = make_overload_method_template(numba.types.BaseNamedTuple, name, find, inline="never")

    class OurTuples(any_tuple):  # type: ignore[misc]
        """Plain `overload_method` would hide the field of this name in every NamedTuple of the process."""

        def _resolve(self, typ: Any, attr: str) -> Any:
            return super()._resolve(typ, attr) if getattr(typ.instance_class, attr, None) in _methods else None

    infer_getattr(OurTuples)
