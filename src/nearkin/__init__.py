"""Exact, fast k-nearest neighbours.

Names load on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nearkin.forks import watch_forks

if TYPE_CHECKING:
    from nearkin.errors import InputError as InputError
    from nearkin.errors import Note as Note
    from nearkin.model.auditing import audit as audit
    from nearkin.model.evaluation import evaluate as evaluate
    from nearkin.model.filling import fill as fill
    from nearkin.model.inspection import inspect as inspect
    from nearkin.model.linking import match as match
    from nearkin.model.model import Model as Model
    from nearkin.model.model import fit as fit
    from nearkin.model.model import load as load
    from nearkin.model.similarity import similar as similar
    from nearkin.neighbors.auto import AutoClassifier as AutoClassifier
    from nearkin.neighbors.auto import AutoRegressor as AutoRegressor
    from nearkin.report.figures import plot as plot
    from nearkin.search import Before as Before
    from nearkin.search import Bits as Bits
    from nearkin.search import Hits as Hits
    from nearkin.search import Index as Index
    from nearkin.search import Other as Other
    from nearkin.search import Same as Same

_HOMES = {
    "AutoClassifier": "neighbors.auto",
    "AutoRegressor": "neighbors.auto",
    "Before": "search",
    "Bits": "search",
    "Hits": "search",
    "Index": "search",
    "InputError": "errors",
    "Model": "model.model",
    "Note": "errors",
    "Other": "search",
    "Same": "search",
    "audit": "model.auditing",
    "evaluate": "model.evaluation",
    "fill": "model.filling",
    "fit": "model.model",
    "inspect": "model.inspection",
    "load": "model.model",
    "match": "model.linking",
    "plot": "report.figures",
    "similar": "model.similarity",
}
__all__ = list(_HOMES)

watch_forks()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    globals()[name] = found = getattr(import_module(f"nearkin.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return __all__
