"""Synthetic people, and the same people as another office would type them."""

import numpy as np
import polars as pl

SYLLABLES = [first + vowel + last for first in "bdfghjklmnprstvw" for vowel in "aeiou" for last in ("", "n", "r", "l")]


def _words(random, count, distinct, syllables):
    """Some are far commoner than others."""
    stock = np.array(list(map("".join, np.random.default_rng(distinct).choice(SYLLABLES, (distinct, syllables)))))
    odds = 1 / np.arange(20, distinct + 20)
    return random.choice(stock, count, p=odds / odds.sum())


def people(random, count):
    return pl.DataFrame(
        {
            "truth": np.arange(count),
            "given": _words(random, count, 1000, 2),
            "surname": _words(random, count, 20_000, 3),
            "street": [f"{random.integers(1, 99)} {word} road" for word in _words(random, count, 10_000, 2)],
            "town": _words(random, count, 300, 3),
            "born": (np.datetime64("1940-01-01") + random.integers(25_000, size=count)).astype(str),
            "phone": [f"0{number // 10**4}-{number % 10**4:04}" for number in random.integers(10**6, 10**7, count)],
        }
    )


def mistyped(random, table):
    """A third of the cells get a slip, and a tenth are lost."""

    def slip(cell, chance, place):
        at = int(place * (len(cell) - 1))
        swapped, dropped = cell[:at] + cell[at + 1] + cell[at] + cell[at + 2 :], cell[:at] + cell[at + 1 :]
        return None if chance < 0.1 else swapped if chance < 0.27 else dropped if chance < 0.43 else cell

    names = [name for name in table.columns if name != "truth"]
    return table.with_columns(
        pl.Series(name, list(map(slip, table[name], *random.random((2, len(table))), strict=True))) for name in names
    )
