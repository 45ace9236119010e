"""Version 1 of the model file, read into today's objects. Its names are fixed for good."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.model.file.v2 import RECORDS as V2
from nearkin.model.file.v2 import reader
from nearkin.model.training import Choices

_KINDS = "number", "missing", "level"
_KERNELS = "uniform", "distance", "gaussian", "triangular", "epanechnikov", "softmax", "power"


def _training(examples: Any, wishes: Any, columns: Any, subjects: None, **same: Any) -> tuple[Any, bool]:
    """Also whether the classes are balanced."""
    rows = {"values": examples["values"], "y": examples["targets"], "time": None, "subjects": None, "named_splits": ()}
    options = {"settings": wishes, "costs": np.empty(0), "choices": Choices(balanced=examples["balanced"])}
    training = V2["training"](column_order=columns, encoders=(), **options, **rows, **same)
    return training, examples["balanced"]


def _saved(training: tuple[Any, bool], design: Any, calibration: Any, familiar: Any) -> Any:
    trends = (design["trend"],) if design["trend"] else ()
    ensemble = V2["ensemble"](components=design["panels"], trends=trends, balanced=training[1])
    branch = V2["branch"](
        split="shuffled", ensemble=ensemble, calibration=calibration, novelty=familiar, trend_values=()
    )
    return V2["model"](training=training[0], branches=(branch,))


def _calibration(misses: Any, **same: Any) -> Any:
    errors = V2["errors"](sizes=misses, classes=np.empty(0, int), subjects=np.empty(0, int))
    return V2["calibration"](errors=errors, loss=0.0, horizon=0.0, growth=0.0, **same)


def _scaled(**same: Any) -> Any:
    return V2["standard"](masks=np.zeros(len(same["fill"]), int), **same)


def _basis(kinds: Any, **same: Any) -> Any:
    return V2["splines"](kinds=[_KINDS[kind] for kind in kinds], **same)


def _warped(metric: str, basis: Any, heights: Any, turn: Any) -> Any:
    return V2["linear" if len(turn) else "monotone"](basis=basis, coef=heights, projection=turn)


RECORDS: dict[str, Callable[..., Any]] = {
    "Saved": _saved,
    "Training": _training,
    "Examples": dict,
    "Schema": reader(V2["schema"], "names named needed=features ids target"),
    "Column": lambda **same: V2["column"](order=(), vectors=np.empty((0, 0), np.float32), **same),
    "Wishes": V2["settings"],
    "Design": dict,
    "Panel": reader(V2["component"], "space=embedding members=learners"),
    "Member": lambda trended, share, **same: V2["learner"](trend=0 if trended else None, weight=share, **same),
    "Rule": lambda shape, **same: V2["rule"](kernel=_KERNELS[shape], **same),
    "Scaled": reader(_scaled, "metric columns=features is_level fill shift unit directions=normalised"),
    "Warped": _warped,
    "Basis": reader(_basis, "columns=features kinds fill starts lows highs linear even=initial"),
    "Trend": reader(V2["additive"], "basis slopes=coef unit level_columns=level_features level_offsets"),
    "Calibration": _calibration,
    "Familiar": V2["novelty"],
}
