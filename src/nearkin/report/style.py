"""The look of the figures. The colours are Okabe and Ito's, which colour-blind readers can tell apart."""

from typing import Any

from matplotlib import cycler  # type: ignore[attr-defined]

from nearkin.controls import escape_controls

COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#3a3a3a"
MARKERS = "o", "s", "^", "D", "v", "P"  # with the colours, these tell 42 classes apart
BLUE, GREY = COLOURS[0], "#b8b8b8"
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
