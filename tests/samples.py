"""Small synthetic tables."""

import csv
import io

import numpy as np

HEADER = ["id", "joined", "city", "income", "score", "plan"]


def customers(count=90, seed=0):
    """Rows of text: an ID with leading zeros, a date, a category, two numbers with a few gaps, and a class."""
    random, rows = np.random.default_rng(seed), []
    for number in range(count):
        city, income, score = random.choice(["Zürich", "São Paulo", "Oslo"]), random.uniform(900, 9000), random.normal()
        day = str(np.datetime64("2021-01-01") + random.integers(900))
        plan = "gold" if income / 2000 + score + (city == "Oslo") > 3 else "basic"
        rows.append(
            [f"{number + 7:04}", day, str(city), f"{income:.2f}", "" if number % 17 == 5 else f"{score:.2f}", plan]
        )
    return rows


def as_csv(rows, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *rows] if header else rows)
    return text.getvalue()


def write(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def mixed(random, count=500, classes=True):
    """Columns for a data frame, in which only `a`, `b` and `kind` matter."""
    a, b, kind = random.normal(size=count), random.lognormal(size=count).round(2), random.choice(list("pqr"), count)
    amount = np.sin(2 * a) + np.log(b + 0.1) * (kind == "p") + (kind == "q") + 0.1 * random.normal(size=count)
    target = np.array(["low", "mid", "top"])[np.digitize(amount, [-0.2, 0.8])] if classes else np.exp(amount / 2)
    b[random.random(count) < 0.05] = np.nan
    return {"a": a, "noise": random.integers(0, 9, count) * 1000.0, "b": b, "kind": kind, "target": target}
