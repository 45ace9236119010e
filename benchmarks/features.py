"""Each command and Python call against its equal in analyst.py: `python -m benchmarks.features [JOB or CALL ...]`."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.machine import finish, hardware, table, timed
from nearkin.compiled import cache

COMMAND = [sys.executable, "-m", "nearkin"]
SCRIPT = [sys.executable, Path(__file__).with_name("analyst.py")]
JOBS = {
    "inspect": "inspect table.csv",
    "fit": "fit table.csv -o ours.nearkin",
    "predict from a model": "predict ours.nearkin one.csv",
    "predict": "predict table.csv new.csv",
    "predict --plain": "predict table.csv new.csv --plain",
    "update": "update ours.nearkin --remove 'line 2' -o updated.nearkin",
    "explain": "explain ours.nearkin one.csv",
    "similar": "similar table.csv new.csv",
    "evaluate": "evaluate table.csv",
    "audit": "audit table.csv",
    "plot": "plot ours.nearkin -o ours.png",
    "report": "report table.csv -o ours.html",
}


def synthetic(rows, numbers, categories=0, classes=2, gaps=0.0, repeats=0.0):
    """With a quarter as many rows again, to be the new ones."""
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


def with_text_and_dates(rows):
    """A note of a dozen words, a day, and one of 1,500 shops. Each says something about the target."""
    frame, random = synthetic(rows, 5, 2, gaps=0.05), np.random.default_rng(1)
    count, high = len(frame), (frame["target"] == "c1").to_numpy()
    told = high ^ (random.random((3, count)) < 0.3)
    vocabulary = np.array(["".join(word) for word in random.choice(list("aeioubdgklmnprst"), (5000, 6))])
    words = random.zipf(1.3, (count, 12)) % 5000
    words[:, 0] = 100 + 10 * told[0] + random.integers(10, size=count)
    days = 7 * random.integers(150, size=count) + np.where(told[1], random.integers(2, size=count), 2 + words[:, 1] % 5)
    return frame.select(
        pl.exclude("target"),
        note=pl.Series(map(" ".join, vocabulary[words])),
        day=np.datetime64("2023-01-07") + days.astype("m8[D]"),
        shop=vocabulary[2 * random.integers(750, size=count) + told[2]],
        target="target",
    )


SHAPES = {
    "300 x 12": partial(synthetic, 300, 3, 9, gaps=0.3),
    "3k x 12": partial(synthetic, 3000, 3, 9, gaps=0.3),
    "30k x 12": partial(synthetic, 30_000, 3, 9, gaps=0.3),
    "80 classes": partial(synthetic, 5000, 10, 2, classes=80, gaps=0.02, repeats=0.4),
    "Text and dates": partial(with_text_and_dates, 15_000),
    "1k x 300": partial(synthetic, 1000, 300, classes=4),
    "200 x 10k": partial(synthetic, 200, 10_000),
}


def write_files(folder, frame):
    rows = len(frame) * 4 // 5
    frame[:rows].write_csv(folder / "table.csv")
    for file, part in ("new.csv", frame[rows:]), ("one.csv", frame[-1]):
        part.drop("target").write_csv(folder / file)


class Timing(NamedTuple):
    """Each side is seconds and megabytes."""

    name: str
    shape: str
    ours: tuple
    theirs: tuple

    @property
    def lead(self):
        return self.theirs[0] / self.ours[0]

    def seconds(self):
        return [np.format_float_positional(side[0], 2, fractional=False, trim="-") for side in (self.ours, self.theirs)]


def summary(label, timings):
    leads, memory = [each.lead for each in timings], max(each.ours[1] for each in timings)
    return [
        label,
        f"{geometric_mean(leads):.1f}x",
        f"{sum(lead >= 1 for lead in leads)} of {len(leads)}",
        f"{memory:.0f}",
    ]


def results(timings):
    """A line for each shape and interface, and then the cases that lose by a tenth and a millisecond or more."""
    lines = [
        summary(f"{label}, {shape}", some)
        for label, is_command in (("Commands", True), ("Calls", False))
        for shape in SHAPES
        if (some := [t for t in timings if t.shape == shape and t.name.startswith("nearkin ") == is_command])
    ]
    losses = sorted((t for t in timings if t.lead < 0.9 and t.ours[0] > t.theirs[0] + 1e-3), key=lambda t: t.lead)
    overall = table(["", "Lead, geometric mean", "Won", "Our largest peak, MB"], lines)
    by_shape = {shape: [f"`{t.name}` {1 / t.lead:.1f}x" for t in losses if t.shape == shape] for shape in SHAPES}
    losing = table(
        ["Table", "Where we are slower"], [[shape, ", ".join(some)] for shape, some in by_shape.items() if some]
    )
    return f"{overall}\n\n{losing}"


def best_of_two(command, folder):
    """A long run stands alone, unless it compiled something."""
    kernels, first = set(cache.folder().glob("*")), timed(command, cwd=folder)
    stands = first[0] > 4 and kernels == set(cache.folder().glob("*"))
    return first if stands else min(first, timed(command, cwd=folder))


def commands(folder, chosen):
    for job in (job for job in JOBS if job in (chosen or JOBS)):
        ours = best_of_two([*COMMAND, *shlex.split(JOBS[job])], folder)
        yield f"nearkin {job}", ours, best_of_two([*SCRIPT, job], folder)


def calls(folder, chosen):
    def run(side):
        command = [sys.executable, "-m", "benchmarks.calls", side, *chosen]
        here = os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)}
        return json.loads(subprocess.run(command, cwd=folder, env=here, check=True, stdout=subprocess.PIPE).stdout)

    ours, theirs = run("ours"), run("theirs")
    for name in ours:
        yield name, ours[name], theirs[name]


def cold(command):
    with tempfile.TemporaryDirectory() as folder:
        return timed(command, env=os.environ | {"NEARKIN_CACHE_DIR": folder})[0]


def main():
    chosen, timings = sys.argv[1 : [*sys.argv, "--docs"].index("--docs")], []
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            write_files(Path(folder), SHAPES[shape]())
            for name, *sides in (*commands(folder, chosen), *calls(folder, chosen)):
                timings.append(Timing(name, shape, *sides))
                print(shape, name, *timings[-1].seconds(), sep=" | ", flush=True)
    code = "import numpy, nearkin; nearkin.Index(numpy.random.rand(20000, 12)).query(numpy.random.rand(2000, 12), 5)"
    finish(
        "features",
        f"{results(timings)}\n\n"
        f"`nearkin --help` takes {best_of_two([*COMMAND, '--help'], None)[0]:.2f} s. With nothing compiled yet, "
        f"a first `Index` query takes {cold([sys.executable, '-c', code]):.1f} s and a first `nearkin demo` "
        f"{cold([*COMMAND, 'demo']):.0f} s. All on {hardware()}.",
    )


if __name__ == "__main__":
    main()
