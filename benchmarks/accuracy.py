"""The error and fit time of `nearkin.fit`, against default CatBoost and grid-searched scikit-learn kNN."""

import pickle
import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from benchmarks.machine import finish, hardware, table
from benchmarks.tables import options_and_tables

GRID = {"n_neighbors": [1, 3, 5, 7, 11, 15, 21, 31, 51], "weights": ["uniform", "distance"], "p": [1, 2]}
BOOSTING = [Path(sys.prefix, "catboost", "bin", "python"), "-P", Path(__file__).with_name("boosting.py")]
NOISY = "phoneme", "california_housing"


def timing_the_fit(fit):
    """From a function that fits, and returns one that predicts, to one that gives the predictions and the seconds."""

    def contender(split):
        start = time.perf_counter()
        predict, seconds = fit(split), time.perf_counter() - start
        return predict(), seconds

    return contender


@timing_the_fit
def nearkin(split):
    model = split.fit_nearkin()
    model._fitted.main.calibration = None  # only predictions are scored, and calibrating never changes them
    return lambda: model.predict(split.test)["prediction"].to_numpy()


def catboost(split):
    train, test = (frame.fillna(dict.fromkeys(split.words(), "missing")) for frame in (split.train, split.test))
    problem = pickle.dumps((train, split.y, test, split.words(), split.classes))
    done = subprocess.run(BOOSTING, input=problem, stdout=subprocess.PIPE, check=True)
    return pickle.loads(done.stdout)


@timing_the_fit
def grid_search(split):
    (train, test), scoring = split.prepared(), "accuracy" if split.classes else "neg_mean_squared_error"
    kind = KNeighborsClassifier if split.classes else KNeighborsRegressor
    model = GridSearchCV(kind(), GRID, scoring=scoring, cv=KFold(5, shuffle=True, random_state=0), n_jobs=-1)
    model.fit(train, split.y)
    return lambda: model.predict(test)


def trial(contender, splits):
    """The mean error, and the total seconds of fitting. A perfect score counts as half a wrong row."""
    errors, seconds = [], 0
    for split in splits:
        predictions, spent = contender(split)
        seconds += spent
        errors.append(split.error(predictions))
    return max(float(np.mean(errors)), 0.5 / sum(len(split.truth) for split in splits) * splits[0].classes), seconds


def with_noise(split):
    random = np.random.default_rng(0)

    def noisy(frame):
        return frame.join(pd.DataFrame(random.normal(size=(len(frame), 50)), frame.index).add_prefix("noise_"))

    return split._replace(train=noisy(split.train), test=noisy(split.test))


def main():
    _, tables = options_and_tables(__doc__)
    for splits in tables.values():  # so that no kernel is compiled on the clock
        nearkin(splits[0]._replace(train=splits[0].train[:300], y=splits[0].y[:300]))
    results = {}
    for name, splits in tables.items():
        results[name] = np.array([trial(contender, splits) for contender in (nearkin, catboost, grid_search)])
        print(name, results[name].round(4).tolist(), flush=True)
    names, (_, *totals) = list(results), (seconds := sum(results.values())[:, 1])
    halves = {"All": names, "Used in development (odd rows)": names[::2], "The others (even rows)": names[1::2]}
    ratios = [
        [
            label,
            *(
                f"{geometric_mean(results[name][0, 0] / results[name][peer, 0] for name in half):.3f}"
                for peer in (1, 2)
            ),
        ]
        for label, half in halves.items()
    ]
    noise = [
        f"{trial(nearkin, list(map(with_noise, tables[name])))[0] / results[name][0, 0] - 1:+.1%} on {name}"
        for name in NOISY
        if name in tables
    ]
    text = "\n\n".join(
        [
            table(["Tables", "Error / CatBoost's", "Error / grid-searched kNN's"], ratios),
            f"All fits together take {seconds[0]:.0f} s, "
            f"against {totals[0]:.0f} s for CatBoost and {totals[1]:.0f} s for "
            f"the grid search, on {hardware()}. Fifty columns of noise change the error by {', '.join(noise)}.",
            table(
                ["Table", "nearkin", "CatBoost", "Grid-searched kNN"],
                [
                    [name, *(f"{error:.5g}" if error > 1000 else f"{error:.4g}" for error in results[name][:, 0])]
                    for name in names
                ],
            ),
        ]
    )
    finish("accuracy", text)


if __name__ == "__main__":
    main()
