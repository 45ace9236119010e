"""A folder of tables with an index.json that gives each one's file, target and task, and the splits for scoring."""

import argparse
import json
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearkin

MOST_ROWS, SMALL = 12_000, 2500


class Split(NamedTuple):
    train: Any
    y: Any
    test: Any
    truth: Any
    classes: bool

    def error(self, predicted):
        predicted = np.ravel(predicted)
        return np.mean(predicted != self.truth) if self.classes else np.sqrt(np.mean((predicted - self.truth) ** 2))

    def fit_nearkin(self):
        return nearkin.fit(self.train.assign(target_=self.y), task="classification" if self.classes else "regression")

    def words(self):
        return [name for name in self.train if not pd.api.types.is_numeric_dtype(self.train[name])]

    def prepared(self):
        """Training and test rows as scikit-learn needs them: filled, standardised and one-hot."""
        encoder = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), self.words()),
            remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
        )
        return encoder.fit_transform(self.train), encoder.transform(self.test)


def options_and_tables(description):
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--docs", type=Path, help="write the results into this folder's benchmarks.md")
    options = parser.parse_args()
    facts = json.loads((options.folder / "index.json").read_text())
    return options, {name: splits(options.folder, **table) for name, table in facts.items()}


def splits(folder, file, target, task):
    """A quarter of up to 12,000 shuffled rows is held out: each quarter in turn for a small table, else the first."""
    frame = pd.read_csv(folder / file, keep_default_na=False, na_values=[""]).dropna(subset=target)
    frame = frame.iloc[np.random.default_rng(0).permutation(len(frame))[:MOST_ROWS]].reset_index(drop=True)
    classes, y = task == "classification", frame.pop(target)
    y = pd.factorize(y)[0] if classes else y.to_numpy(float)
    quarters = [np.arange(len(frame)) % 4 == quarter for quarter in range(4 if len(frame) < SMALL else 1)]
    return [Split(frame[~held], y[~held], frame[held], y[held], classes) for held in quarters]
