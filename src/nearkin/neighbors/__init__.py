"""scikit-learn's neighbour estimators, on nearkin's search: change the import and nothing else.

docs/scikit-learn.md lists the additions, and each place where the answer differs.
"""

from sklearn.neighbors import (
    VALID_METRICS,
    VALID_METRICS_SPARSE,
    NearestCentroid,
    NeighborhoodComponentsAnalysis,
    sort_graph_by_row_values,
)

from nearkin.neighbors.classifiers import KNeighborsClassifier, RadiusNeighborsClassifier
from nearkin.neighbors.density import KernelDensity
from nearkin.neighbors.graphs import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from nearkin.neighbors.imputer import KNNImputer
from nearkin.neighbors.outliers import LocalOutlierFactor
from nearkin.neighbors.regressors import KNeighborsRegressor, RadiusNeighborsRegressor
from nearkin.neighbors.trees import BallTree, KDTree
from nearkin.neighbors.tuned import KNeighborsClassifierCV, KNeighborsRegressorCV

__all__ = [
    "VALID_METRICS",
    "VALID_METRICS_SPARSE",
    "BallTree",
    "KDTree",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KNeighborsTransformer",
    "KernelDensity",
    "LocalOutlierFactor",
    "NearestCentroid",
    "NearestNeighbors",
    "NeighborhoodComponentsAnalysis",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
    "sort_graph_by_row_values",
]
