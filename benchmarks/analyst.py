"""Each of nearkin's jobs as a pandas and scikit-learn script would do it: `python analyst.py JOB`.

It reads table.csv, new.csv and one.csv. Each job imports only what it needs, since start-up is timed too.
"""

import pickle
import sys
from pathlib import Path

import pandas as pd

GRID = {"n_neighbors": [1, 5, 15, 45], "weights": ["uniform", "distance"]}
SAVED = Path("theirs.pickle")


def read_table():
    X = pd.read_csv("table.csv")
    return X, X.pop("target")


def read_new(path):
    rows = pd.read_csv(path)
    return rows.astype({name: object for name in rows if rows[name].isna().all()})


def calendar(cells):
    days = pd.to_datetime(cells).dt
    return pd.concat([days.year, days.month, days.dayofweek], axis=1).to_numpy()


def encoder(frame):
    """The columns `note` and `day` hold text and dates."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

    words = [name for name in frame.select_dtypes(exclude="number") if name not in ("note", "day")]
    parts = [(OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=30), words)]
    if "note" in frame:
        from sklearn.decomposition import TruncatedSVD
        from sklearn.feature_extraction.text import TfidfVectorizer

        parts.append((make_pipeline(TfidfVectorizer(), TruncatedSVD(20, random_state=0)), "note"))
        parts.append((make_pipeline(FunctionTransformer(calendar), StandardScaler()), "day"))
    return make_column_transformer(*parts, remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()))


def folds():
    from sklearn.model_selection import KFold

    return KFold(5, shuffle=True, random_state=0)


def voter(tuned=True, classes=True):
    """Textbook kNN, or kNN with k and the weights chosen by a small grid search."""
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

    model = (KNeighborsClassifier if classes else KNeighborsRegressor)(n_jobs=-1)
    return GridSearchCV(model, GRID, cv=folds()) if tuned else model


def encoded(X, model):
    from sklearn.pipeline import make_pipeline

    return make_pipeline(encoder(X), model)


def fit(X, y, tuned=True):
    """With calibrated probabilities, as nearkin's are."""
    from sklearn.calibration import CalibratedClassifierCV

    chosen = encoded(X, voter()).fit(X, y)[-1].best_estimator_ if tuned else voter(False)
    return encoded(X, CalibratedClassifierCV(chosen, method="temperature", cv=folds(), ensemble=False)).fit(X, y)


def predict(model, new):
    return pd.DataFrame(model.predict_proba(new))


def held_out(X, y, model):
    from sklearn.model_selection import cross_val_predict

    return cross_val_predict(encoded(X, model), X, y, cv=folds())


def evaluate(X, y):
    """Tuned inside each fold, and beside textbook kNN."""
    return pd.crosstab(y, held_out(X, y, voter())), (held_out(X, y, voter(False)) == y).mean()


def inspect(X):
    return X.describe(include="all"), X.isna().sum()


def similar(X, new):
    from sklearn.neighbors import NearestNeighbors

    encode = encoder(X).fit(X)
    return X.iloc[NearestNeighbors(n_jobs=-1).fit(encode.transform(X)).kneighbors(encode.transform(new))[1].ravel()]


def explain(model, X, row):
    rows = model[-1].calibrated_classifiers_[0].estimator.kneighbors(model[0].transform(row))[1]
    return predict(model, row), X.iloc[rows.ravel()]


def audit(X, y):
    from sklearn.neighbors import LocalOutlierFactor

    chosen = encoded(X, voter()).fit(X, y)[-1].best_estimator_
    factors = LocalOutlierFactor(n_jobs=-1).fit(encoder(X).fit_transform(X)).negative_outlier_factor_
    return X[held_out(X, y, chosen) != y], factors.argsort()[:10], X[X.duplicated(keep=False)]


def importance(model, X, y):
    from sklearn.feature_selection import f_classif
    from sklearn.inspection import permutation_importance

    if X.shape[1] > 1000:  # permuting each would take an hour
        return X.columns[f_classif(X, y)[0].argsort()]
    return X.columns[permutation_importance(model, X[:200], y[:200], n_repeats=1).importances_mean.argsort()]


def plot(model, X, y):
    from matplotlib.figure import Figure

    ranked, figure = importance(model, X, y), Figure(figsize=(10, 4))
    for axes, pair in zip(figure.subplots(1, 2), (ranked[-2:], ranked[-4:-2]), strict=True):
        axes.scatter(*(pd.factorize(X[name][:6000], sort=True)[0] for name in pair), c=pd.factorize(y[:6000])[0])
    figure.savefig("theirs.png", dpi=130)


def report(X, y):
    from matplotlib.figure import Figure

    scores, model = evaluate(X, y), fit(X, y)
    plot(model, X, y)
    for name, draw in ("errors", lambda axes: axes.imshow(scores[0])), ("bars", lambda axes: axes.barh(range(9), 1)):
        draw((figure := Figure()).subplots())
        figure.savefig(f"theirs-{name}.png", dpi=130)
    return scores, inspect(X), audit(X, y), [explain(model, X, X[at : at + 1]) for at in range(3)]


def load():
    return pickle.loads(SAVED.read_bytes())


def save(model):
    SAVED.write_bytes(pickle.dumps(model))


JOBS = {
    "inspect": lambda: inspect(pd.read_csv("table.csv")),
    "fit": lambda: save(fit(*read_table())),
    "predict from a model": lambda: predict(load(), read_new("one.csv")).to_csv(),
    "predict": lambda: predict(fit(*read_table()), read_new("new.csv")).to_csv(),
    "predict --plain": lambda: predict(fit(*read_table(), tuned=False), read_new("new.csv")).to_csv(),
    "update": lambda: len(pickle.dumps(fit(*(part[1:] for part in read_table())))),
    "explain": lambda: explain(load(), read_table()[0], read_new("one.csv")),
    "similar": lambda: similar(read_table()[0], read_new("new.csv")).to_csv(),
    "evaluate": lambda: evaluate(*read_table()),
    "audit": lambda: audit(*read_table()),
    "plot": lambda: plot(load(), *read_table()),
    "report": lambda: report(*read_table()),
}

if __name__ == "__main__":
    print(JOBS[sys.argv[1]]())
