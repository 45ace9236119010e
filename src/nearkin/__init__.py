"""Exact, fast k-nearest neighbours.

Names load on first use, so importing the package costs nothing.
"""

from nearkin.forks import watch_forks
lazy from nearkin.errors import InputError, Note
lazy from nearkin.model.auditing import audit
lazy from nearkin.model.evaluation import evaluate
lazy from nearkin.model.filling import fill
lazy from nearkin.model.inspection import inspect
lazy from nearkin.model.linking import match
lazy from nearkin.model.model import Model, fit, load
lazy from nearkin.model.similarity import similar
lazy from nearkin.neighbors.auto import AutoClassifier, AutoRegressor
lazy from nearkin.report.figures import plot
lazy from nearkin.search import Before, Bits, Hits, Index, Other, Same

__all__ = [
    "AutoClassifier",
    "AutoRegressor",
    "Before",
    "Bits",
    "Hits",
    "Index",
    "InputError",
    "Model",
    "Note",
    "Other",
    "Same",
    "audit",
    "evaluate",
    "fill",
    "fit",
    "inspect",
    "load",
    "match",
    "plot",
    "similar",
]

watch_forks()


def __dir__() -> list[str]:
    return __all__
