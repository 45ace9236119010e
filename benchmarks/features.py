"""Each command, start-up included, against the script in analyst.py: `python -m benchmarks.features [JOB ...]`."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.machine import finish, hardware, table, timed

COMMAND = [sys.executable, "-m", "nearkin"]
SCRIPT = [sys.executable, Path(__file__).with_name("analyst.py")]
JOBS = {
    "inspect": "inspect table.csv",
    "fit": "fit table.csv -o ours.nearkin",
    "predict from a model": "predict ours.nearkin one.csv",
    "predict": "predict table.csv new.csv",
    "predict --plain": "predict table.csv new.csv --plain",
    "explain": "explain ours.nearkin one.csv",
    "similar": "similar table.csv new.csv",
    "evaluate": "evaluate table.csv",
    "audit": "audit table.csv",
    "plot": "plot ours.nearkin -o ours.png",
    "report": "report table.csv -o ours.html",
}
# Rows, number columns, category columns, classes, the share of missing cells, and the share of repeated rows.
SHAPES = {
    "300 x 8": (300, 6, 2, 3, 0, 0),
    "3k x 12, mostly categories, gaps": (3000, 3, 9, 2, 0.3, 0),
    "30k x 12, 40 classes, repeats": (30_000, 10, 2, 40, 0.02, 0.4),
    "1k x 300": (1000, 300, 0, 4, 0, 0),
}


def synthetic(rows, numbers, categories, classes, gaps, repeats):
    random, count = np.random.default_rng(0), rows + rows // 4
    values = random.normal(size=(count, numbers + categories)).round(3)
    values = np.where(random.random((count, 1)) < repeats, values[random.integers(200, size=count)], values)
    score = values[:, 0] + np.abs(values[:, 1]) + values[:, -1] + 0.2 * random.normal(size=count)
    values[random.random(values.shape) < gaps] = np.nan
    frame = pl.DataFrame(values, [f"x{at}" for at in range(values.shape[1])], nan_to_null=True).fill_nan(None)
    frame = frame.with_columns(
        ("v" + (pl.col(name) * 1.5).floor().cast(pl.Int64).cast(pl.String)).alias(name)
        for name in frame.columns[numbers:]
    )
    return frame.with_columns(target=pl.Series([f"c{rank * classes // count}" for rank in score.argsort().argsort()]))


def main():
    jobs = [job for job in JOBS if job in sys.argv] or list(JOBS)
    rows = {job: [f"`{job}`"] for job in jobs}
    for name, shape in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            frame = synthetic(*shape)
            frame[: shape[0]].write_csv(Path(folder, "table.csv"))
            for file, part in ("new.csv", frame[shape[0] :]), ("one.csv", frame[-1]):
                part.drop("target").write_csv(Path(folder, file))
            for job in jobs:
                new = "one.csv" if "one.csv" in JOBS[job] else "new.csv"
                ours = min(
                    timed([*COMMAND, *JOBS[job].split()], cwd=folder) for _ in range(2 if shape[0] < 1000 else 1)
                )
                theirs = timed([*SCRIPT, job, "table.csv", new, "theirs.pickle"], cwd=folder)
                rows[job].append(f"{ours[0]:.1f} / {theirs[0]:.1f} s, {ours[1]:.0f} / {theirs[1]:.0f} MB")
                print(name, job, rows[job][-1], sep=" | ", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        cold = os.environ | {"NEARKIN_CACHE_DIR": folder}
        demo = timed([*COMMAND, "demo"], env=cold)[0]
    with tempfile.TemporaryDirectory() as folder:
        code = (
            "import numpy, nearkin; nearkin.Index(numpy.random.rand(20000, 12)).query(numpy.random.rand(2000, 12), 5)"
        )
        query = timed([sys.executable, "-c", code], env=cold | {"NEARKIN_CACHE_DIR": folder})[0]
    helping = min(timed([*COMMAND, "--help"])[0] for _ in range(3))
    finish(
        "features",
        f"{table(['nearkin / script', *SHAPES], rows.values())}\n\n`nearkin --help` takes {helping:.2f} s. "
        "With nothing compiled yet, "
        f"a first `Index` query takes {query:.1f} s and a first `nearkin demo` {demo:.0f} s. All on {hardware()}.",
    )


if __name__ == "__main__":
    main()
