"""Whether intervals cover, probabilities are calibrated, and the audit finds flipped labels."""

from statistics import geometric_mean

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

import nearkin
from benchmarks.machine import finish, table
from benchmarks.tables import options_and_tables

LEVEL, FLIPPED = 0.9, 0.05
FLOOR = 1e-3  # of a probability, so that one zero does not decide the forest's log loss


def outcomes(split):
    """For each test row: whether it was covered, its prediction, and for classes our log loss and the forest's."""
    found = split.fit_nearkin().predict(split.test, level=LEVEL)
    predicted = found["prediction"].to_numpy()
    if not split.classes:
        return pd.DataFrame(
            {
                "covered": (found["low"].to_numpy() <= split.truth) & (split.truth <= found["high"].to_numpy()),
                "predicted": predicted,
            }
        )
    train, test = split.prepared()
    forest = RandomForestClassifier(random_state=0, n_jobs=-1).fit(train, split.y)
    right = forest.classes_ == split.truth[:, None]
    chances = {"ours": found.select("^probability_.*$").to_numpy(), "forest": forest.predict_proba(test)}
    losses = {name: -np.log((chance * right).sum(axis=1).clip(FLOOR)) for name, chance in chances.items()}
    return pd.DataFrame(
        losses
        | {
            "covered": [
                truth in (labels or ()) for truth, labels in zip(split.truth, found["plausible"].to_list(), strict=True)
            ]
        }
    )


def flips_found(frame, target):
    random, labels = np.random.default_rng(0), frame[target].to_numpy().copy()
    classes, flipped = np.unique(labels), random.choice(len(frame), round(FLIPPED * len(frame)), replace=False)
    labels[flipped] = classes[
        (np.searchsorted(classes, labels[flipped]) + random.integers(1, len(classes), len(flipped))) % len(classes)
    ]
    worst = nearkin.audit(frame.assign(**{target: labels}), target).labels[: len(flipped)]
    return np.isin([row["line"] - 1 for row in worst], flipped).sum() / len(flipped)


def main():
    options, tables = options_and_tables(__doc__)
    results = {}
    for name, splits in tables.items():
        results[name] = pd.concat(map(outcomes, splits))
        print(name, results[name].mean().round(3).to_dict(), flush=True)
    coverage = {name: found["covered"].mean() for name, found in results.items()}
    lowest = min((name for name in results if len(results[name]) >= 500), key=coverage.get)
    losses = [found["ours"].mean() / found["forest"].mean() for found in results.values() if "ours" in found]
    rows = [
        ["Coverage at level 0.9, mean over all tables", f"{np.mean(list(coverage.values())):.1%}"],
        [
            "The same for intervals alone",
            f"{np.mean([coverage[name] for name in results if 'predicted' in results[name]]):.1%}",
        ],
        [f"Lowest among tables with 500 test rows or more ({lowest})", f"{coverage[lowest]:.1%}"],
        ["Log loss over the default random forest's, geometric mean", f"{geometric_mean(losses):.2f}"],
    ]
    for name in {"california_housing", "diamonds"} & set(results):
        dearest = results[name].nlargest(len(results[name]) // 5, "predicted")
        rows.append([f"Coverage of the top fifth by prediction, {name}", f"{dearest['covered'].mean():.1%}"])
    files = [
        options.folder / "pendigits.csv",
        options.folder / "segment.csv",
        options.folder.parent / "classic" / "breast-cancer-wisconsin-header.data",
    ]
    rows += [
        [f"Flipped labels among as many top findings, {path.stem}", f"{flips_found(pd.read_csv(path), 'class'):.0%}"]
        for path in files
        if path.exists()
    ]
    finish("trust", table(["Measure", "Result"], rows))


if __name__ == "__main__":
    main()
