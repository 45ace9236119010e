"""k-nearest neighbours in one page of plain Python.

This is the lesson of docs/tutorial.md, and the reference that the fast engine is tested against.
"""

import csv
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

Point = Sequence[float]
Distance = Callable[[Point, Point], float]


class Neighbour(NamedTuple):
    distance: float
    row: int
    label: Any


def read_csv(path: str | Path, header: bool = True, skip: int = 0) -> tuple[list[list[float]], list[str]]:
    """The points and labels of a file of numbers whose last column is the label, less its first `skip` columns."""
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        rows = [row for row in csv.reader(file) if row][int(header) :]
    return [[float(cell) for cell in row[skip:-1]] for row in rows], [row[-1].strip() for row in rows]


def euclidean(a: Point, b: Point) -> float:
    """The straight line: the root of the summed squares. `hypot` is that, and cannot overflow on the way."""
    return math.hypot(*(x - y for x, y in zip(a, b, strict=True)))


def manhattan(a: Point, b: Point) -> float:
    """The walk along a grid of streets: the sum of the differences."""
    return sum(abs(x - y) for x, y in zip(a, b, strict=True))


def nearest(
    points: Sequence[Point], labels: Sequence[Any], query: Point, k: int, distance: Distance = euclidean
) -> list[Neighbour]:
    """The k closest rows, closest first. Of equally close rows, the earlier comes first."""
    if not 1 <= k <= len(points):
        raise ValueError(f"k must be between 1 and the number of rows, {len(points)}, not {k}.")
    return sorted(Neighbour(distance(query, point), row, labels[row]) for row, point in enumerate(points))[:k]


def vote(neighbours: Sequence[Neighbour]) -> Any:
    """The commonest label. A tie goes to the label whose rows are closer."""
    counts = Counter(neighbour.label for neighbour in neighbours)
    return min(counts, key=lambda label: (-counts[label], sum(n.distance for n in neighbours if n.label == label)))


def mean(neighbours: Sequence[Neighbour]) -> float:
    """The average label, for labels that are numbers."""
    return sum(float(neighbour.label) for neighbour in neighbours) / len(neighbours)


class KNearest:
    """Remembers the examples, and answers from the k closest: by `vote` for classes, or by `mean` for numbers."""

    def __init__(
        self, k: int = 5, distance: Distance = euclidean, answer: Callable[[Sequence[Neighbour]], Any] = vote
    ) -> None:
        self.k, self.distance, self.answer = k, distance, answer

    def fit(self, points: Iterable[Point], labels: Iterable[Any]) -> Self:
        self.points, self.labels = list(points), list(labels)
        return self

    def predict(self, queries: Iterable[Point]) -> list[Any]:
        return [self.answer(nearest(self.points, self.labels, query, self.k, self.distance)) for query in queries]
