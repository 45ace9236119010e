"""scikit-learn's neighbour estimators, on nearkin's search: change the import and nothing else.

docs/scikit-learn.md lists the additions, and each place where the answer differs.
"""

from nearkin.neighbors.classifiers import KNeighborsClassifier, RadiusNeighborsClassifier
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
from nearkin.neighbors.tuned import KNeighborsClassifierCV, KNeighborsRegressorCV

__all__ = [
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
