"""scikit-learn's `KernelDensity`, on our trees."""

from typing import Any, Self

import numpy as np
import sklearn.neighbors
from sklearn.utils.validation import _check_sample_weight, validate_data

from nearkin.errors import InputError
from nearkin.neighbors.trees import BallTree, KDTree


class KernelDensity(sklearn.neighbors.KernelDensity):  # type: ignore[misc]
    """`sklearn.neighbors.KernelDensity`. The tolerances are accepted, and the densities are exact."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self._validate_params()
        if self.algorithm == "kd_tree" and self.metric not in KDTree.valid_metrics:
            raise InputError(f"invalid metric for a k-d tree: {self.metric!r}. Leave the algorithm out.")
        X = validate_data(self, X, order="C", dtype=np.float64)
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
        count, width = X.shape
        sizes = {"scott": count, "silverman": count * (width + 2) / 4}
        self.bandwidth_ = sizes[self.bandwidth] ** (-1 / (width + 4)) if self.bandwidth in sizes else self.bandwidth
        self.tree_ = BallTree(X, self.leaf_size, self.metric, sample_weight, **(self.metric_params or {}))
        return self
