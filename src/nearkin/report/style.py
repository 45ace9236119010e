"""The look of the figures. The colours are Okabe and Ito's, which colour-blind readers can tell apart."""

from typing import Any

import numpy as np
from matplotlib import cycler  # type: ignore[attr-defined]
from matplotlib.ticker import FuncFormatter

from nearkin.controls import escape_controls
from nearkin.tables.cells import Array, counted

COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#3a3a3a"
MARKERS = "o", "s", "^", "D", "v", "P"  # with the colours, these tell 42 classes apart
BLUE, GREY = COLOURS[0], "#b8b8b8"
_LEAST_POINTS = 20
_FLATTENED = 0.3  # of an axis, if nearly all points lie within so little of it
STYLE = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "legend.frameon": False,
    "svg.hashsalt": "nearkin",
    "text.usetex": False,
}


def label(text: Any, most: int = 28) -> str:
    """The user's text, short, and with no dollar sign left to start a formula."""
    plain = escape_controls(str(text))
    return (plain if len(plain) <= most else plain[: most - 1] + "…").replace("$", r"\$")


def _plain(value: float, _: Any) -> str:
    for size, suffix in (1e12, "T"), (1e9, "B"), (1e6, "M"):
        if size <= abs(value) < 1000 * size:
            return f"{value / size:.10g}{suffix}"
    return f"{value + 0.0:,.10g}" if abs(value) >= 10_000 else f"{round(value, 12) + 0.0:.10g}"


PLAIN = FuncFormatter(_plain)


def write_plainly(axis: Any) -> None:
    """Each tick in full, such as 250,000 or 1.5M, with no factor or offset in the corner."""
    axis.set_major_formatter(_plain)


def leave_out_strays(axes: Any, points: Array, needed: Array | None = None) -> None:
    """Narrows an axis on which a few far points would flatten the rest, and says so. `needed` points stay in view."""
    outside = np.zeros(len(points), bool)
    for at, set_limits in enumerate((axes.set_xlim, axes.set_ylim)):
        if len(known := points[:, at][np.isfinite(points[:, at])]) < _LEAST_POINTS:
            continue
        spared = 1 + len(known) // 200
        low, high = np.sort(known)[[spared, -1 - spared]]
        if 0 < high - low < _FLATTENED * np.ptp(known):
            kept = known[np.abs(known - (low + high) / 2) <= 0.75 * (high - low)]
            kept = kept if needed is None else np.append(kept, needed[:, at])
            low, high = np.nanmin(kept), np.nanmax(kept)
            set_limits(low - (high - low) / 20, high + (high - low) / 20)
            outside |= (points[:, at] < low) | (points[:, at] > high)
    if outside.any():
        note = f"{counted(int(outside.sum()), 'far row')} not shown"
        axes.annotate(note, (1, 0), (-4, 4), "axes fraction", "offset points", ha="right", fontsize=9, color="#555555")
