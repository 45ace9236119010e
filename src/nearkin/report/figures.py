"""Figures of a model. They use no global state of Matplotlib's, and draw the user's text as plain text."""

import warnings
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.learn.folds import error_by_k
from nearkin.model.evaluation import Evaluation, evaluate_training
from nearkin.model.fitted import FittedModel
from nearkin.model.model import Model, fit
from nearkin.options import Options
from nearkin.report.scatter import draw_regions, draw_rows
from nearkin.report.style import BLUE, GREY, STYLE, label, leave_out_strays, write_plainly
from nearkin.tables.cells import counted

_BARS, _MATRIX = 15, 30


def _draw_k(figure: Figure, model: FittedModel, row: Any) -> None:
    ks, uniform, weighted = error_by_k(model.training.ordered.problem())
    axes = figure.subplots()
    axes.plot(ks, uniform, "o-", markersize=4, label="one vote each")
    axes.plot(ks, weighted, "s--", markersize=4, label="weighted by distance")
    axes.set(
        xscale="log",
        xlabel="k, the number of neighbours",
        ylabel="share wrong" if len(model.training.labels) else "RMSE",
        title="Error of a plain vote on held-out rows",
    )
    axes.set_xticks(ticks := [k for k in (1, 2, 5, 10, 20, 50, 100) if k <= ks[-1]], map(str, ticks))
    axes.minorticks_off()
    axes.legend()


def _draw_importance(figure: Figure, model: FittedModel, row: Any) -> None:
    ranked = list(model.importance.items())
    bars, rest = ranked[:_BARS], ranked[_BARS:]
    if rest:
        bars.append((counted(len(rest), "other"), sum(share for _, share in rest)))
    figure.set_size_inches(6.4, 1.1 + 0.28 * len(bars))
    axes = figure.subplots()
    drawn = axes.barh(
        range(len(bars)), [share for _, share in bars], color=[BLUE if at < _BARS else GREY for at in range(len(bars))]
    )
    axes.bar_label(drawn, [f"{share:.0%}" for _, share in bars], padding=3)
    axes.set_yticks(range(len(bars)), [label(name) for name, _ in bars])
    axes.set(xticks=[], ylim=(len(bars) - 0.4, -0.6), title="How much each column matters")
    axes.margins(x=0.1)
    axes.spines["bottom"].set_visible(False)


def _draw_confusion(axes: Any, names: Sequence[Any], truth: Array, predicted: Array) -> None:
    shown = np.sort(np.argsort(-np.bincount(truth[truth >= 0], minlength=len(names)), kind="stable")[:_MATRIX])
    counts = np.array(
        [np.bincount(predicted[(truth == actual) & (predicted >= 0)], minlength=len(names))[shown] for actual in shown]
    )
    shares, ticks = counts / counts.sum(axis=1, keepdims=True).clip(1), [label(names[at], 14) for at in shown]
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)
    size = min(10, 150 / len(shown))
    for (actual, guess), count in np.ndenumerate(counts):
        if count:
            ink = "white" if shares[actual, guess] > 0.35 else "black"
            axes.text(guess, actual, count, ha="center", va="center", fontsize=size, color=ink)
    slanted = max(map(len, ticks)) * len(ticks) > 36
    axes.set_xticks(
        range(len(shown)), ticks, rotation=45 * slanted, ha="right" if slanted else "center", fontsize=max(size, 8)
    )
    axes.set_yticks(range(len(shown)), ticks, fontsize=max(size, 8))
    axes.set(xlabel="predicted", ylabel="actual")


def draw_errors(figure: Figure, model: FittedModel, evaluation: Evaluation | None) -> None:
    truth, predicted, *_ = (evaluation or evaluate_training(model.training, Options()))._trial
    figure.set_size_inches(*((7.5, 7) if model.training.dataset.n_classes > 12 else (5.2, 4.8)))
    axes = figure.subplots()
    axes.set_title(f"{label(model.training.target.name)}, on held-out rows")
    if model.training.task == "classification":
        _draw_confusion(axes, model.training.classes.to_list(), truth, predicted)
        return
    size, alpha = (14, 0.6) if len(truth) < 2000 else (5, 0.25)
    axes.scatter(truth, predicted, s=size, alpha=alpha, linewidths=0, rasterized=True)
    axes.axline((truth[0],) * 2, slope=1, color="black", linewidth=0.8)
    axes.legend([Line2D([], [], color="black", linewidth=0.8)], ["exactly right"], loc="upper left")
    axes.set(xlabel="actual", ylabel="predicted")
    axes.locator_params(nbins=5)
    for side in axes.xaxis, axes.yaxis:
        write_plainly(side)
    leave_out_strays(axes, np.column_stack([truth, predicted]))


_KINDS = {
    "rows": draw_rows,
    "regions": draw_regions,
    "k": _draw_k,
    "importance": _draw_importance,
    "errors": draw_errors,
}


def plot(model: Any, row: Any = None, figure: str = "rows", evaluation: Evaluation | None = None) -> Figure:
    """A Matplotlib figure of a model.

    Args:
        model: From `fit` or `load`, or a table to fit with no options.
        row: A new row to mark, and to join to its neighbours.
        figure: "rows" on pairs of the most important columns, decision "regions", the error against "k", each column's
            "importance", or the "errors" on held-out rows.
        evaluation: For "errors", one that is at hand, to save scoring again.
    """
    return draw((model if isinstance(model, Model) else fit(model))._fitted, row, figure, evaluation)


def draw(model: FittedModel, row: Any, figure: str, evaluation: Evaluation | None = None) -> Figure:
    if figure not in _KINDS:
        raise InputError(f"figure must be one of {', '.join(_KINDS)}, not {figure!r}.")
    with rc_context(STYLE):  # type: ignore[arg-type]
        canvas = Figure(figsize=(6.4, 4.4), layout="constrained")
        _KINDS[figure](canvas, model, evaluation if figure == "errors" else row)
    return canvas


def save(figure: Figure, file: IO[bytes], kind: str) -> None:
    with warnings.catch_warnings(), rc_context(STYLE):  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # a letter that the font lacks shows as a box
        unsigned = {"Software": None} if kind == "png" else {"Date": None, "Creator": None}
        figure.savefig(file, format=kind, dpi=130, metadata=unsigned)
