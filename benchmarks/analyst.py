"""Each of nearkin's jobs as a pandas and scikit-learn script would do it: `python analyst.py JOB TABLE NEW MODEL`.

Each job imports only what it needs, since start-up is timed too.
"""

import pickle
import sys
from pathlib import Path

import pandas as pd


def read_new(path):
    rows = pd.read_csv(path)
    return rows.astype({name: object for name in rows if rows[name].isna().all()})


def encoder(frame):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    words = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    return make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), words), remainder=numbers
    )


def pipeline(X, tuned=True):
    """Textbook kNN, or kNN with k and the weights tuned and the probabilities calibrated, as nearkin's are."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.model_selection import GridSearchCV, KFold
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline

    model, folds = KNeighborsClassifier(n_jobs=-1), KFold(5, shuffle=True, random_state=0)
    if tuned:
        model = GridSearchCV(model, {"n_neighbors": [1, 5, 15, 45], "weights": ["uniform", "distance"]}, cv=folds)
    if tuned != "only":
        model = CalibratedClassifierCV(model, method="temperature", cv=folds, ensemble=False)
    return make_pipeline(encoder(X), model)


def held_out(X, y):
    from sklearn.model_selection import KFold, cross_val_predict

    return cross_val_predict(pipeline(X, "only"), X, y, cv=KFold(5, shuffle=True, random_state=0))


def similar(X, new):
    from sklearn.neighbors import NearestNeighbors

    encode = encoder(X).fit(X)
    return X.iloc[NearestNeighbors(n_jobs=-1).fit(encode.transform(X)).kneighbors(encode.transform(new))[1].ravel()]


def audit(X, y):
    from sklearn.neighbors import LocalOutlierFactor

    factors = LocalOutlierFactor(n_jobs=-1).fit(encoder(X).fit_transform(X)).negative_outlier_factor_
    return X[held_out(X, y) != y], factors.argsort()[:10], X[X.duplicated(keep=False)]


def plot(X, y, model):
    from matplotlib.figure import Figure
    from sklearn.inspection import permutation_importance

    ranked = X.columns[permutation_importance(model, X[:200], y[:200], n_repeats=1).importances_mean.argsort()]
    figure = Figure(figsize=(10, 4))
    for axes, pair in zip(figure.subplots(1, 2), (ranked[-2:], ranked[-4:-2]), strict=True):
        axes.scatter(*(pd.factorize(X[name][:6000], sort=True)[0] for name in pair), c=pd.factorize(y[:6000])[0])
    figure.savefig("theirs.png", dpi=130)


def main(job, table, new, saved):
    if job == "predict from a model":
        model, rows = pickle.loads(Path(saved).read_bytes()), read_new(new)
        return pd.DataFrame(model.predict_proba(rows)).to_csv()
    X = pd.read_csv(table)
    if job == "inspect":
        return X.describe(include="all"), X.isna().sum()
    y = X.pop("target")
    jobs = {
        "fit": lambda: Path(saved).write_bytes(pickle.dumps(pipeline(X).fit(X, y))),
        "predict": lambda: pd.DataFrame(pipeline(X).fit(X, y).predict_proba(read_new(new))).to_csv(),
        "predict --plain": lambda: pd.DataFrame(pipeline(X, False).fit(X, y).predict_proba(read_new(new))).to_csv(),
        "explain": lambda: (
            pickle.loads(Path(saved).read_bytes()).predict_proba(read_new(new)),
            similar(X, read_new(new)),
        ),
        "similar": lambda: similar(X, read_new(new)).to_csv(),
        "evaluate": lambda: pd.crosstab(y, held_out(X, y)),
        "audit": lambda: audit(X, y),
        "plot": lambda: plot(X, y, pickle.loads(Path(saved).read_bytes())),
        "report": lambda: (held_out(X, y), audit(X, y), plot(X, y, pipeline(X).fit(X, y))),
    }
    return jobs[job]()


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
