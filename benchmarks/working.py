"""The loss and CPU time of the model against tuned LightGBM, on tables with dates, text and large categories."""

import argparse
import json
import time
import timeit
import warnings
from pathlib import Path
from statistics import geometric_mean

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

import nearkin
from benchmarks.machine import finish, hardware, table

LOSS = "Loss / LightGBM's"
SIZES = {8: 20, 31: 20, 127: 10}  # leaves, and the least rows in one
SETTINGS = {"learning_rate": 0.05, "subsample": 0.8, "subsample_freq": 1, "colsample_bytree": 0.7, "reg_lambda": 1}


def fit(X, y, facts):
    return nearkin.fit(X.assign(target_=y), "target_", task=facts["task"])


def speed(X, y, new, facts):
    """Rows a second in a batch, and the milliseconds of one row given as a dict."""
    model, batch = fit(X[~new], y[~new], facts), X[new].sample(10_000, replace=True, random_state=0)
    seconds = min(timeit.repeat(lambda: model.predict(batch), number=1, repeat=3))
    rows = pl.from_pandas(batch[:100]).to_dicts()
    singles = [timeit.timeit(lambda row=row: model.predict(row), number=1) for row in rows]
    return {"Rows / s": len(batch) / seconds, "One row, ms": 1000 * np.median(singles)}


def promise(X, y, new, facts):
    """How `evaluate` and the intervals at level 0.9 fare on the future."""
    found, truth = fit(X[~new], y[~new], facts).predict(X[new], level=0.9), y[new]
    promised = nearkin.evaluate(X[~new].assign(target_=y[~new]), "target_", task=facts["task"]).rmse
    covered = (found["low"].to_numpy() <= truth) & (truth <= found["high"].to_numpy())
    return {
        "Promised / real error": promised / np.sqrt(np.mean((found["prediction"].to_numpy() - truth) ** 2)),
        "Covered": covered.mean(),
        "Covered or `unusual`": np.mean(covered | found["unusual"].is_not_null().to_numpy()),
    }


def ours(X, y, new, facts):
    answers = fit(X[~new], y[~new], facts).predict(X[new])
    if facts["task"] == "regression":
        return answers["prediction"].fill_null(y[~new].mean()).to_numpy()  # a row with nothing usable gets no answer
    names = (f"probability_{label}" for label in range(y.max() + 1))
    return np.column_stack([answers[name] if name in answers else np.zeros(len(answers)) for name in names])


def engineered(cells, new, facts):
    """The features that an analyst would make of one column."""
    if cells.name in facts["dates"]:
        clock = cells.dt
        return [(cells - pd.Timestamp(0)).dt.total_seconds(), clock.hour, clock.dayofweek, clock.dayofyear]
    if pd.api.types.is_numeric_dtype(cells):
        return [cells.astype(float)]
    text, features = cells.fillna("").astype(str), []
    if (known := text[~new]).nunique() < 0.6 * len(known):
        features.append(text.where(text.isin(known)).astype("category"))
    if cells.name in facts["text"]:
        counts = TfidfVectorizer(min_df=2, sublinear_tf=True).fit(known).transform(text)
        topics = TruncatedSVD(min(30, counts.shape[1] - 1), random_state=0).fit(counts[~new])
        features += list(topics.transform(counts).T)
    return features


def rival(X, y, new, facts):
    features = pd.DataFrame(dict(enumerate(part for name in X for part in engineered(X[name], new, facts))))
    known, y, places = features[~new], y[~new], np.arange((~new).sum())
    stopping = places >= len(places) * 7 // 8 if "future_from" in facts else places % 8 == 0
    kind = lightgbm.LGBMRegressor if facts["task"] == "regression" else lightgbm.LGBMClassifier
    losses = {}
    for leaves, least in SIZES.items():
        model = kind(n_estimators=2000, num_leaves=leaves, min_child_samples=least, n_jobs=1, verbose=-1, **SETTINGS)
        stop = lightgbm.early_stopping(40, verbose=False)
        model.fit(known[~stopping], y[~stopping], eval_set=[(known[stopping], y[stopping])], callbacks=[stop])
        losses[model] = min(model.best_score_["valid_0"].values())
    model = min(losses, key=losses.get)
    model.set_params(n_estimators=int(1.1 * model.best_iteration_) + 1).fit(known, y)
    return (model.predict if facts["task"] == "regression" else model.predict_proba)(features[new])


def compare(path, facts):
    """Our loss over the rival's, the CPU seconds of each, and our speed or, on the future, our promises."""
    X = pd.read_parquet(path)
    y, classes = X.pop(facts["target"]), facts["task"] == "classification"
    y = pd.factorize(y, sort=True)[0] if classes else y.to_numpy(float)
    dated = "future_from" in facts
    new = (X[facts["dates"][0]] >= facts["future_from"]).to_numpy() if dated else np.arange(len(X)) % 4 == 0
    truth, losses, seconds = np.eye(y.max() + 1)[y[new]] if classes else y[new], [], []
    for contender in ours, rival:
        start = time.process_time()
        losses.append(np.linalg.norm(contender(X, y, new, facts) - truth))
        seconds.append(time.process_time() - start)
    figures = {LOSS: losses[0] / losses[1], "nearkin, CPU s": seconds[0], "LightGBM, CPU s": seconds[1]}
    return figures | (promise if dated else speed)(X, y, new, facts)


def section(folder):
    tables = json.loads((folder / "index.json").read_text())
    results = pd.DataFrame({name: compare(folder / f"{name}.parquet", facts) for name, facts in tables.items()}).T
    overall = {LOSS: geometric_mean, "Rows / s": geometric_mean, "One row, ms": geometric_mean}
    results.loc["**All**"] = [
        overall.get(name, sum if "CPU" in name else np.mean)(figures) for name, figures in results.items()
    ]
    styles = [
        "{:,.0f}" if "Rows" in name else "{:.1f}" if name.endswith("s") and name != LOSS else "{:.3f}"
        for name in results
    ]
    rows = [[name, *map(str.format, styles, figures, strict=True)] for name, figures in results.iterrows()]
    return table([f"Table in `{folder.name}/`", *results], rows)


def main():
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--docs", type=Path, help="write the results into this folder's benchmarks.md")
    folders, X = parser.parse_args().folders, pd.DataFrame(np.random.default_rng(0).random((3000, 4)))
    for task in "regression", "classification":  # so that no kernel is compiled on the clock
        ours(X, (X[0] > 0.5).to_numpy(int), np.arange(3000) % 4 == 0, {"task": task})
    finish("working", "\n\n".join([f"On {hardware()}.", *map(section, folders)]))


if __name__ == "__main__":
    main()
