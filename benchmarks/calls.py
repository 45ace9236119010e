"""Times the public Python calls, or their pandas and scikit-learn equals, in a process that has loaded its libraries.

`python -m benchmarks.calls ours|theirs [CALL ...]` reads the files of the current folder, and prints JSON.
"""

import ctypes
import gc
import json
import sys
import timeit
import warnings

import numpy as np
import pandas as pd
import sklearn.impute
import sklearn.neighbors
from sklearn.model_selection import GridSearchCV

import nearkin
import nearkin.neighbors
from benchmarks import analyst
from benchmarks.machine import forget_peak, memory

PATIENCE = 0.3  # seconds for which a call is repeated


def uncached(model, name):
    vars(model._fitted).pop(name, None)
    return model


def our_tables(X, y, new, amounts):
    frame, row = X.assign(target=y), new[:1].to_dict("records")[0]
    (model := nearkin.fit(frame)).save("ours.nearkin")
    return {
        "inspect": lambda: nearkin.inspect("table.csv"),
        "fit": lambda: nearkin.fit(frame)._fitted.contents(),
        "fit(metric=…)": lambda: nearkin.fit(frame, metric="euclidean")._fitted.contents(),
        "Model.predict": lambda: model.predict(new),
        "Model.predict, one row": lambda: model.predict(row),
        "Model.explain": lambda: model.explain(row),
        "Model.importance": lambda: uncached(model, "importance").importance,
        "Model.save": lambda: model.save("ours.nearkin"),
        "load, and predict a row": lambda: nearkin.load("ours.nearkin").predict(row),
        "similar": lambda: nearkin.similar(X, new),
        "evaluate": lambda: nearkin.evaluate(frame),
        "evaluate(metric=…)": lambda: nearkin.evaluate(frame, metric="euclidean"),
        "audit": lambda: nearkin.audit(frame),
        "plot": lambda: nearkin.plot(uncached(model, "importance")).savefig("ours.png", dpi=130),
        "AutoClassifier": lambda: nearkin.AutoClassifier().fit(X, y).predict(new),
        "AutoRegressor": lambda: nearkin.AutoRegressor().fit(X, amounts).predict(new),
    }


def their_tables(X, y, new, amounts):
    model, row = analyst.fit(X, y), new[:1]
    analyst.save(model)
    calls = {
        "inspect": lambda: analyst.inspect(pd.read_csv("table.csv")),
        "fit": lambda: analyst.fit(X, y),
        "Model.predict": lambda: analyst.predict(model, new),
        "Model.predict, one row": lambda: analyst.predict(model, row),
        "Model.explain": lambda: analyst.explain(model, X, row),
        "Model.importance": lambda: analyst.importance(model, X, y),
        "Model.save": lambda: analyst.save(model),
        "load, and predict a row": lambda: analyst.predict(analyst.load(), row),
        "similar": lambda: analyst.similar(X, new),
        "evaluate": lambda: analyst.evaluate(X, y),
        "audit": lambda: analyst.audit(X, y),
        "plot": lambda: analyst.plot(model, X, y),
        "AutoClassifier": lambda: analyst.encoded(X, analyst.voter()).fit(X, y).predict(new),
        "AutoRegressor": lambda: analyst.encoded(X, analyst.voter(classes=False)).fit(X, amounts).predict(new),
    }
    return calls | {f"{name}(metric=…)": calls[name] for name in ("fit", "evaluate")}


def arrays(ours, P, y, Q, amounts):
    """Each call fits and then answers, on the encoded table. The radius holds about ten rows."""
    home, jobs = nearkin.neighbors if ours else sklearn.neighbors, {"n_jobs": -1 if len(P) > 1000 else None}
    radius = float(np.median(nearkin.Index(P).query(Q[:200], 10)[0][:, -1]))
    gappy = np.where(np.random.default_rng(0).random(P.shape) < 0.05, np.nan, P)[:10_000]
    imputer = nearkin.neighbors.KNNImputer if ours else sklearn.impute.KNNImputer

    def nearest(rows):
        return home.NearestNeighbors(radius=radius, **jobs).fit(rows)

    def grow():
        index = nearkin.Index(P[:-50]) if ours else None
        for at in range(len(P) - 50, len(P), 10):  # scikit-learn can only fit again
            (index.add(P[at : at + 10]), index.query(Q[:10], 5)) if ours else nearest(P[: at + 10]).kneighbors(Q[:10])

    def tuned(name, targets):
        grid = GridSearchCV(getattr(sklearn.neighbors, name)(**jobs), analyst.GRID, cv=analyst.folds())
        return (getattr(home, f"{name}CV")(**analyst.GRID) if ours else grid).fit(P, targets).predict(Q)

    def transforming(name, **settings):
        return getattr(home, name)(**settings, **jobs).fit(P).transform(Q)

    def predicting(name, targets, **settings):
        return getattr(home, name)(**settings, **jobs).fit(P, targets).predict(Q)

    return {
        "Index.query": lambda: nearkin.Index(P).query(Q, 5) if ours else nearest(P).kneighbors(Q),
        "Index.within": lambda: nearkin.Index(P).within(Q, radius) if ours else nearest(P).radius_neighbors(Q),
        "Index.add": grow,
        "NearestNeighbors": lambda: nearest(P).kneighbors(Q),
        "KNeighborsClassifier": lambda: predicting("KNeighborsClassifier", y),
        "KNeighborsRegressor": lambda: predicting("KNeighborsRegressor", amounts),
        "RadiusNeighborsClassifier": lambda: predicting("RadiusNeighborsClassifier", y, radius=radius, outlier_label=0),
        "RadiusNeighborsRegressor": lambda: predicting("RadiusNeighborsRegressor", amounts, radius=radius),
        "KNeighborsTransformer": lambda: transforming("KNeighborsTransformer"),
        "RadiusNeighborsTransformer": lambda: transforming("RadiusNeighborsTransformer", radius=radius),
        "kneighbors_graph": lambda: home.kneighbors_graph(P, 5, **jobs),
        "radius_neighbors_graph": lambda: home.radius_neighbors_graph(P, radius, **jobs),
        "LocalOutlierFactor": lambda: home.LocalOutlierFactor(**jobs).fit_predict(P),
        "KNNImputer": lambda: imputer().fit_transform(gappy),
        "KNeighborsClassifierCV": lambda: tuned("KNeighborsClassifier", y),
        "KNeighborsRegressorCV": lambda: tuned("KNeighborsRegressor", amounts),
    }


def measure(call):
    """The best seconds, and the megabytes by which one more run raises the process's size."""
    times = []
    while not times or (sum(times) < 10 * PATIENCE if len(times) < 2 else sum(times) < PATIENCE and len(times) < 20):
        times.append(timeit.timeit(call, number=1))
    gc.collect()
    if sys.platform == "linux":  # or memory that was freed but kept would hide the peak
        ctypes.CDLL(None).malloc_trim(0)
    forget_peak()
    idle = memory("VmRSS")
    call()
    return min(times), (memory("VmHWM") - idle) / 1e6


def main(side, *chosen):
    warnings.simplefilter("ignore")
    (X, y), new = analyst.read_table(), analyst.read_new("new.csv")
    codes, encode = pd.factorize(y, sort=True)[0], analyst.encoder(X).fit(X)
    amounts = codes + np.random.default_rng(0).random(len(y))
    calls = (our_tables if side == "ours" else their_tables)(X, y, new, amounts)
    calls |= arrays(side == "ours", encode.transform(X), codes, encode.transform(new), amounts)
    calls = {name: call for name, call in calls.items() if name in (chosen or calls)}
    results = {call: measure(call) for call in dict.fromkeys(calls.values())}
    print(json.dumps({name: results[call] for name, call in calls.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
