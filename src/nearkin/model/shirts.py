"""The demo's table: synthetic people and the shirt sizes that they chose."""

import random

NEW_ROW = {"height_cm": "177", "weight_kg": "79", "chest_cm": "98", "waist_cm": "90"}


def shirts_csv(count: int = 400) -> str:
    """Always the same text: Python promises the sequence of `random()` for a seed, and nothing else is used."""
    draw = random.Random(3).random

    def noise() -> float:
        return sum(draw() for _ in range(12)) - 6  # close to a standard normal

    lines = ["id,height_cm,weight_kg,chest_cm,waist_cm,size"]
    for number in range(1, count + 1):
        tall, broad = noise(), noise()
        height, weight = 178 + 7.5 * tall, 82 + 6 * tall + 10 * broad + 2 * noise()
        chest, waist = 101.5 + 2.5 * tall + 8 * broad + 2.5 * noise(), 92 + 1.5 * tall + 9 * broad + 3.5 * noise()
        fit = 0.7 * chest + 0.2 * waist + 0.07 * height + 1.3 * noise()  # taste makes the sizes overlap
        size = ("S", "M", "L", "XL")[(fit > 94.5) + (fit > 102.5) + (fit > 110)]
        lines.append(f"{number},{height:.0f},{weight:.0f},{chest:.0f},{waist:.0f},{size}")
    return "\n".join(lines) + "\n"
