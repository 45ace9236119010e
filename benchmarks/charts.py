"""Draws the charts of benchmarks.md from its tables: `python -m benchmarks.charts DOCS`."""

import re
import sys
from pathlib import Path

from matplotlib.figure import Figure

WON, LOST = "#0072b2", "#d55e00"


def section(page, name):
    return page.split(f"<!-- {name} -->")[1]


def draw_ratios(axes, names, ratios, labels, won, title):
    """Bars from 1, on a logarithmic scale."""
    colours = [WON if won(ratio) else LOST for ratio in ratios]
    bars = axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, labels, padding=3, fontsize=9)
    margin = (max(ratios) / min(ratios)) ** 0.25
    axes.set(title=title, xscale="log", xticks=[], ylim=(-0.6, len(names) - 0.4))
    axes.set_xlim(min(*ratios, 1) / margin, max(ratios) * margin)
    axes.minorticks_off()
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def figure_for(names):
    return Figure(figsize=(8, 1 + 0.22 * len(names)), layout="constrained")


def search_chart(page):
    rows = re.findall(
        r"(?m)^\| ([^|]+) \| [^|]+ \| (\S+) [^|]+ \| ([\d.]+)x", section(page, "search") + section(page, "more")
    )
    leads, names, peers = zip(*sorted((float(lead), name, peer) for name, peer, lead in rows), strict=True)
    figure, labels = figure_for(names), [f"{lead}x {peer}" for lead, peer in zip(leads, peers, strict=True)]
    draw_ratios(figure.subplots(), names, leads, labels, lambda lead: lead >= 1, "Times faster than the fastest peer")
    return figure


def model_chart(page):
    rows = [
        (float(loss), float(ours) / float(theirs), name + ", future" * block.startswith("dated"))
        for block in section(page, "working").split("| Table in `")[1:]
        for name, loss, ours, theirs in re.findall(r"(?m)^\| (\w+) \| ([\d.]+) \| ([\d.]+) \| ([\d.]+) \|", block)
    ]
    *columns, names = zip(*sorted(rows, reverse=True), strict=True)
    figure = figure_for(names)
    for axes, ratios, title in zip(figure.subplots(1, 2, sharey=True), columns, ("Loss", "CPU time"), strict=True):
        labels = [f"{ratio:.2f}" for ratio in ratios]
        draw_ratios(axes, names, ratios, labels, lambda ratio: ratio <= 1, f"{title} over tuned LightGBM's")
    return figure


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, chart in ("search", search_chart), ("model", model_chart):
        chart((folder / "benchmarks.md").read_text()).savefig(folder / f"{name}.png", dpi=110)
