"""How well and how fast `match`, `fill` and `serve` do their jobs: `python -m benchmarks.jobs FOLDER`."""

import argparse
import http.client
import json
import re
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn.impute import IterativeImputer, KNNImputer

import nearkin
from benchmarks.machine import finish, hardware, table, timed
from benchmarks.people import mistyped, people

COMMAND = [sys.executable, "-m", "nearkin"]
LINKED = {"febrl4{}.csv": "rec_id", "restaurants_{}.csv": "unique_id"}
FILLED = "california_housing", "wine_white", "pendigits", "adult"
CLIENTS, SECONDS = 16, 5


def score(found, truth):
    """The right pairs, and the pairs offered."""
    ours, theirs = (found[name].cast(pl.String).str.extract(r"(\d+)") for name in (truth, f"match_{truth}"))
    return (ours == theirs).sum(), theirs.count()


def matching(data):
    for name, truth in LINKED.items():
        paths = (data / "jobs" / name.format(side) for side in "ab")
        left, right = (pl.from_pandas(pd.read_csv(path, dtype=str, skipinitialspace=True)) for path in paths)
        numbers = [side[truth].str.extract(r"(\d+)").cast(int) for side in (left, right)]
        halved = right.filter(~numbers[1].is_in(numbers[0].gather_every(2).implode()))
        for one_to_one in False, True:
            (joined, _), (good, offered) = (
                score(nearkin.match(left, side, one_to_one, ignore=truth), truth) for side in (right, halved)
            )
            shares = joined / len(left), good / offered, good / (len(left) // 2)
            yield [
                name.partition("{")[0].strip("_") + ", one to one" * one_to_one,
                *(f"{share:.1%}" for share in shares),
            ]


def matching_many(folder):
    random, paths = np.random.default_rng(0), [folder / f"{name}.csv" for name in ("left", "right", "out")]
    everyone = people(random, 150_000)
    everyone[:100_000].write_csv(paths[0])
    mistyped(random, everyone[50_000:]).write_csv(paths[1])
    seconds, peak = timed([*COMMAND, "match", *paths[:2], "--ignore", "truth", "--one-to-one", "-o", paths[2]])
    good, offered = score(pl.read_csv(paths[2], infer_schema=False), "truth")
    return (
        "`nearkin match --one-to-one` on 100,000 synthetic people against 100,000, of whom half have a partner, "
        f"takes {seconds:.0f} s and {peak:,.0f} MB. It finds {good / 50_000:.1%} of the partners, and "
        f"{good / offered:.1%} of its pairs are right."
    )


def filling(path):
    whole = pd.read_csv(path).dropna()
    whole = whole.sample(min(len(whole), 10_000), random_state=0).reset_index(drop=True)
    gappy = whole.mask(hidden := np.random.default_rng(0).random(whole.shape) < 0.1)
    numbers, words = (whole.select_dtypes(**{side: "number"}).columns for side in ("include", "exclude"))
    centre, unit = gappy[numbers].mean(), gappy[numbers].std()

    def by_scikit_learn(imputer):
        hot = [pd.get_dummies(gappy[name], dtype=float).mask(gappy[name].isna()) for name in words]
        filled = imputer.fit_transform(np.hstack([(gappy[numbers] - centre) / unit, *hot]))
        first, *rest = np.split(filled, np.cumsum([len(numbers), *(part.shape[1] for part in hot)])[:-1], axis=1)
        levels = {
            name: part.columns[scores.argmax(axis=1)] for name, part, scores in zip(words, hot, rest, strict=True)
        }
        return (pd.DataFrame(first, columns=numbers) * unit + centre).assign(**levels)

    def cell(fill, runs):
        start = time.perf_counter()
        filled = [fill() for _ in range(runs)][-1]
        seconds, gaps = (time.perf_counter() - start) / runs, pd.DataFrame(hidden, columns=whole.columns)
        error = np.sqrt((((filled[numbers] - whole[numbers]) / unit)[gaps[numbers]] ** 2).mean()).mean()
        wrong = f", {np.mean([(filled[n] != whole[n])[gaps[n]].mean() for n in words]):.1%} wrong" if len(words) else ""
        return f"{error:.3f}{wrong}; {seconds:.2f} s"

    nearkin.fill(gappy)
    peers = (cell(lambda kind=kind: by_scikit_learn(kind()), 1) for kind in (KNNImputer, IterativeImputer))
    return [f"{path.stem}, {len(whole):,} x {whole.shape[1]}", cell(lambda: nearkin.fill(gappy).to_pandas(), 3), *peers]


def serving(source, folder):
    path, model = folder / "model.nearkin", nearkin.fit(source)
    model.save(path)
    rows = pl.read_csv(source).select(model.features).head(500)
    asked = list(
        zip(
            (json.dumps({"rows": [row]}).encode() for row in rows.to_dicts()),
            model.predict(rows).to_dicts(),
            strict=True,
        )
    )
    with subprocess.Popen([*COMMAND, "serve", path, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        port = int(next(found[1] for line in server.stderr if (found := re.search(r":(\d+)/", line))))

        def client(first):
            connection, end, done, wrong = (
                http.client.HTTPConnection("127.0.0.1", port),
                time.perf_counter() + SECONDS,
                0,
                0,
            )
            while time.perf_counter() < end:
                body, expected = asked[(31 * first + done) % len(asked)]
                connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
                done, wrong = done + 1, wrong + (json.load(connection.getresponse()).get("rows") != [expected])
            return done, wrong

        def load():
            with ThreadPoolExecutor(CLIENTS) as pool:
                done, wrong = np.sum(list(pool.map(client, range(CLIENTS))), axis=0)
            return (
                done,
                wrong,
                int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]) / 1e3,
            )

        try:
            done, wrong, memory = np.array([load() for _ in range(3)]).T
        finally:
            server.terminate()
    return [
        source.stem,
        f"{done[1:].mean() / SECONDS:,.0f}",
        f"{wrong.sum():.0f}",
        ", ".join(f"{each:.0f}" for each in memory),
    ]


def main():
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--docs", type=Path, help="write the results into this folder's benchmarks.md")
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        header = ["Tables", "Joined rightly", "With half of the partners gone: right pairs", "Partners found"]
        finish("match", f"{table(header, matching(data))}\n\n{matching_many(folder)}")
        header = ["Table", "nearkin", "KNNImputer", "IterativeImputer"]
        finish("fill", table(header, [filling(data / "tabular" / f"{name}.csv") for name in FILLED]))
        header = ["Model", "Predictions / s", "Errors or other answers", f"MB after each {SECONDS} s"]
        served = [serving(data / "tabular" / f"{name}.csv", folder) for name in ("california_housing", "adult")]
        finish("serve", f"{table(header, served)}\n\nAll on {hardware()}.")


if __name__ == "__main__":
    main()
