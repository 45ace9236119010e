"""Draws the model's results from the tables in benchmarks.md: `python -m benchmarks.charts DOCS`."""

import re
import sys
from pathlib import Path

from matplotlib.figure import Figure

WON, LOST = "#0072b2", "#d55e00"


def ratios(page):
    """For each working table: its name, and our loss and CPU time over LightGBM's."""
    for block in page.split("<!-- working -->")[1].split("| Table in `")[1:]:
        for name, *figures in re.findall(r"(?m)^\| (\w+) \| ([\d.]+) \| ([\d.]+) \| ([\d.]+) \|", block):
            loss, ours, theirs = map(float, figures)
            yield name + ", future" * block.startswith("dated"), loss, ours / theirs


def main():
    folder = Path(sys.argv[1])
    names, *columns = zip(*sorted(ratios((folder / "benchmarks.md").read_text()), key=lambda row: -row[1]), strict=True)
    figure = Figure(figsize=(8, 1 + 0.24 * len(names)), layout="constrained")
    for axes, values, title in zip(figure.subplots(1, 2, sharey=True), columns, ("Loss", "CPU time"), strict=True):
        colours = [WON if value <= 1 else LOST for value in values]
        bars = axes.barh(names, [value - 1 for value in values], left=1, color=colours)
        axes.bar_label(bars, [f"{value:.2f}" for value in values], padding=3, fontsize=9)
        axes.set(title=f"{title} over tuned LightGBM's", xscale="log", xticks=[], ylim=(-0.6, len(names) - 0.4))
        reach = (max(values) / min(values)) ** 0.2
        axes.set_xlim(min(values) / reach, max(values) * reach)
        axes.minorticks_off()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(folder / "model.png", dpi=110)


if __name__ == "__main__":
    main()
