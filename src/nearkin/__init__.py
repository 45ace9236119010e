"""Exact, fast k-nearest neighbours.

Names load on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.errors import InputError
    from nearkin.model import Evaluation, Model, evaluate, fit
    from nearkin.search import Hits, Index

__all__ = ["Evaluation", "Hits", "Index", "InputError", "Model", "evaluate", "fit"]

_HOMES = {
    "Evaluation": "model",
    "Hits": "search",
    "Index": "search",
    "InputError": "errors",
    "Model": "model",
    "evaluate": "model",
    "fit": "model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    globals()[name] = found = getattr(import_module(f"nearkin.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return __all__
