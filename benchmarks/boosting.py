"""Default CatBoost, from a pickle to a pickle. It has no build for Python 3.15 yet, so another Python runs this."""

import pickle
import sys
import time

from catboost import CatBoostClassifier, CatBoostRegressor

train, y, test, words, classes = pickle.load(sys.stdin.buffer)
kind, start = CatBoostClassifier if classes else CatBoostRegressor, time.perf_counter()
model = kind(verbose=False, allow_writing_files=False, cat_features=words).fit(train, y)
seconds = time.perf_counter() - start
pickle.dump((model.predict(test), seconds), sys.stdout.buffer)
