"""Version 2 of the model file, which is the one that is written."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nearkin.learn.calibration import Calibration
from nearkin.learn.conformal import HeldOutErrors
from nearkin.learn.embeddings.learned import LinearEmbedding, MonotoneEmbedding
from nearkin.learn.embeddings.standard import StandardEmbedding
from nearkin.learn.ensemble import BaseLearner, Component, Ensemble
from nearkin.learn.fitting import Hyperparameters
from nearkin.learn.novelty import NoveltyBounds
from nearkin.learn.splines import KINDS, SplineBasis
from nearkin.learn.terms import Vocabulary
from nearkin.learn.trends.additive import AdditiveModel
from nearkin.learn.trends.transformed import Drift, Exponential
from nearkin.learn.trends.trees import BoostedTrees, Nodes, TreeInputs
from nearkin.model.calendar import Calendar
from nearkin.model.dependence import Subjects
from nearkin.model.file.contents import Contents, SavedBranch
from nearkin.model.projected import TextEncoder, VectorEncoder
from nearkin.model.training import Choices, Training
from nearkin.tables.columns import Column
from nearkin.tables.matching import Schema
from nearkin.vote.weights import VoteRule

# Each record's name in the file, its class, and its fields. A field is `stored=attribute` where the two names differ,
# so an attribute that is renamed changes this table and not the format.
_SCHEMA: dict[str, tuple[type, str]] = {
    "model": (Contents, "training branches"),
    "branch": (SavedBranch, "split ensemble calibration novelty trend_values"),
    "training": (
        Training,
        "schema target labels settings values y costs encoders column_order lines place ids time subjects "
        "named_splits choices",
    ),
    "choices": (Choices, "declared shuffle balanced cost order"),
    "subjects": (Subjects, "column hashes codes"),
    "schema": (Schema, "names named features ids target"),
    "column": (Column, "name kind missing levels cased unit style low high order vectors"),
    "settings": (Hyperparameters, "k radius metric weights scale"),
    "ensemble": (Ensemble, "components trends balanced"),
    "component": (Component, "embedding learners"),
    "learner": (BaseLearner, "rule nugget trend weight"),
    "rule": (VoteRule, "k radius kernel temperature"),
    "standard": (StandardEmbedding, "metric features is_level fill masks shift unit normalised"),
    "monotone": (MonotoneEmbedding, "basis coef"),
    "linear": (LinearEmbedding, "basis coef projection"),
    "splines": (SplineBasis, "features kinds fill starts lows highs linear initial"),
    "additive": (AdditiveModel, "basis coef unit level_features level_offsets"),
    "trees": (BoostedTrees, "inputs nodes roots constant unit"),
    "exponential": (Exponential, "base log_factor"),
    "drift": (Drift, "base feature end slope"),
    "tree_inputs": (TreeInputs, "features statistics fill"),
    "nodes": (Nodes, "input threshold left value"),
    "calendar": (Calendar, "column parts"),
    "text": (TextEncoder, "column known vocabulary coef"),
    "vocabulary": (Vocabulary, "terms weights"),
    "vectors": (VectorEncoder, "column known centre coef"),
    "calibration": (Calibration, "knots curves errors loss horizon growth"),
    "errors": (HeldOutErrors, "sizes classes subjects"),
    "novelty": (NoveltyBounds, "lows highs distance"),
}


_RECORD_OF = {kind: (record, fields) for record, (kind, fields) in _SCHEMA.items()}


@functools.cache
def attributes(fields: str) -> dict[str, str]:
    """From each stored name to its attribute."""
    return {field.partition("=")[0]: field.rpartition("=")[2] for field in fields.split()}


def reader(kind: Callable[..., Any], fields: str) -> Callable[..., Any]:
    return lambda **stored: kind(**{attribute: stored[name] for name, attribute in attributes(fields).items()})


def describe(value: Any) -> tuple[str, dict[str, Any]] | None:
    """The record's name and its fields, or None for a value that is no record."""
    if type(value) not in _RECORD_OF:
        return None
    record, fields = _RECORD_OF[type(value)]
    stored = {name: getattr(value, attribute) for name, attribute in attributes(fields).items()}
    return record, stored | {"kinds": [KINDS[at] for at in value.kinds]} if isinstance(value, SplineBasis) else stored


def _splines(kinds: Sequence[str], **same: Any) -> SplineBasis:
    return SplineBasis(kinds=np.array([KINDS.index(kind) for kind in kinds]), **same)


RECORDS = {
    record: reader(_splines if kind is SplineBasis else kind, fields) for record, (kind, fields) in _SCHEMA.items()
}
