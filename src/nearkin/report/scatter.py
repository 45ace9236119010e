"""The training rows on pairs of columns."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.learn.attribution import attribute
from nearkin.model.fitted import FittedModel
from nearkin.model.queries import read_queries
from nearkin.options import ReadOptions
from nearkin.report.style import COLOURS, GREY, MARKERS, label
from nearkin.tables.columns import Column

_DRAWN, _JOINED, _LEVELS, _NAMED_CLASSES, _GRID = 6000, 7, 12, 30, 110
_FEW = 20  # values, which would hide one another
_SIZES = "XXS", "XS", "S", "M", "L", "XL", "XXL", "XXXL"


class _Axis(NamedTuple):
    """A column as positions. A category has a place for each of its commonest levels."""

    at: int
    column: Column
    levels: Array
    gap: float  # between its few positions, or 0 if it has many

    def positions(self, values: Array) -> Array:
        cells = values[:, self.at]
        if self.column.kind != "category":
            return cells
        return np.where(np.isin(cells, self.levels), np.searchsorted(self.levels, cells), np.nan)

    def dress(self, axis: Any) -> None:
        axis.set_label_text(label(self.column.name))
        if self.column.kind == "category":
            names = [label(self.column.show(level) or "(missing)", 12) for level in self.levels]
            axis.set_ticks(
                range(len(names)), names, rotation=40 * (axis.axis_name == "x" and sum(map(len, names)) > 36)
            )
        elif self.column.kind == "date":
            ticks = np.linspace(self.column.low, self.column.high, 3)
            axis.set_ticks(ticks, [self.column.show(round(tick) if np.ptp(ticks) > 6 else tick) for tick in ticks])
        else:
            axis.get_major_locator().set_params(nbins=6, integer=self.gap >= 1)


class _Scene:
    def __init__(self, model: FittedModel, row: Any, most: int, smooth_only: bool = False) -> None:
        self.model, self.dataset, self.new = model, model.training.dataset, None
        self.rows = np.random.default_rng(0).permutation(len(self.dataset.X))[:_DRAWN]
        if row is not None:
            queries = next(read_queries(row, model.training.schema, ReadOptions(), []))
            if len(queries.values) != 1 or not queries.usable[0]:
                raise InputError("A figure marks exactly one new row, with something usable in it.")
            self.new, X = queries.values, model.training.feature_map.transform(queries.values)
            self.near = attribute(model.predictor, X, model.predictor.search(X), 0).rows[:_JOINED]
            self.rows = np.append(self.rows, np.setdiff1d(self.near, self.rows))
        self.axes = self._choose_axes(most, smooth_only)

    def _choose_axes(self, most: int, smooth_only: bool) -> list[_Axis]:
        """The most important columns, in the table's order."""
        columns, importance = self.model.training.schema.features, self.model.importance
        values = self.dataset.X[self.rows]
        smooth = [column.kind != "category" and len(np.unique(values[:, at])) > 2 for at, column in enumerate(columns)]
        ranked = sorted(
            range(len(columns)), key=lambda at: (smooth_only and not smooth[at], -importance[columns[at].name])
        )
        axes = []
        for at in sorted(ranked[: most if len(ranked) >= most else 2]):
            levels, counts = np.unique(values[:, at], return_counts=True)
            gaps = np.diff(levels[~np.isnan(levels)])
            gap = 1.0 if columns[at].kind == "category" else float(gaps.min()) if 0 < len(gaps) < _FEW else 0.0
            axes.append(_Axis(at, columns[at], np.sort(levels[np.argsort(-counts, kind="stable")[:_LEVELS]]), gap))
        return axes

    def class_styles(self) -> list[tuple[int, str, str]]:
        """The commonest classes, each with a colour and a marker. Clothing sizes come in their own order."""
        names = [str(name).upper() for name in self.model.training.classes]
        sizes = np.bincount(self.dataset.y, minlength=len(names))
        common = sorted(np.argsort(-sizes, kind="stable")[:_NAMED_CLASSES].tolist())
        if set(names) <= set(_SIZES):
            common.sort(key=lambda code: _SIZES.index(names[code]))
        return [(code, COLOURS[at % len(COLOURS)], MARKERS[at % len(MARKERS)]) for at, code in enumerate(common)]

    def _place(self, pair: list[_Axis], rows: Array) -> Array:
        """With one column, it is drawn against the target. Equal values are shaken apart, always alike."""
        shake = np.random.default_rng(1).uniform(-0.3, 0.3, (4099, 2))[rows % 4099]
        places = [axis.positions(self.dataset.X[rows]) + shake[:, at] * axis.gap for at, axis in enumerate(pair)]
        places.append(self.dataset.y[rows] + shake[:, 1] * bool(self.dataset.n_classes))
        return np.column_stack(places[:2])

    def draw(self, axes: Any, pair: list[_Axis]) -> Any:
        points, targets, crowded = self._place(pair, self.rows), self.dataset.y[self.rows], len(self.rows) > 1500
        look = {"s": 7 if crowded else 17, "alpha": 0.6 if crowded else 0.8, "linewidths": 0, "rasterized": crowded}
        dots = None
        if self.dataset.n_classes:
            styles = self.class_styles()
            axes.scatter(*points[~np.isin(targets, [code for code, *_ in styles])].T, color=GREY, **look)
            styles.sort(key=lambda style: -np.count_nonzero(targets == style[0]))  # rare ones on top
            for code, colour, marker in styles:
                axes.scatter(*points[targets == code].T, color=colour, marker=marker, **look)
        else:
            low, high = np.quantile(targets, [0.01, 0.99])
            dots = axes.scatter(*points.T, c=targets, cmap="viridis", vmin=low, vmax=high, **look)
        for axis, side in zip(pair, (axes.xaxis, axes.yaxis), strict=False):
            axis.dress(side)
        if len(pair) == 1:
            axes.set_ylabel(label(self.model.training.target.name))
            if self.dataset.n_classes:
                axes.set_yticks([])
        if self.new is not None:
            near = self._place(pair, self.near)
            here = [*(axis.positions(self.new)[0] for axis in pair), near[:, 1].mean() if len(near) else np.nan][:2]
            for point in near:
                axes.plot(*zip(here, point, strict=True), color="black", linewidth=0.8, zorder=3)
            axes.scatter(*near.T, s=60, facecolors="none", edgecolors="black", linewidths=0.8, zorder=3)
            axes.scatter(*here, s=190, marker="*", color="white", edgecolors="black", linewidths=1.1, zorder=4)
        return dots

    def add_key(self, figure: Figure, dots: Any) -> None:
        classes, styles = self.model.training.classes, self.class_styles() if dots is None else []
        entries = [(label(classes[code], 18), colour, colour, marker) for code, colour, marker in styles]
        if self.dataset.n_classes > _NAMED_CLASSES:
            entries.append(("others", GREY, GREY, "o"))
        if self.new is not None:
            entries += [("new row", "white", "black", "*"), ("neighbours", "none", "black", "o")]
        if dots is not None:
            figure.colorbar(
                dots, ax=figure.axes, label=label(self.model.training.target.name), aspect=30
            ).solids.set_alpha(1)  # type: ignore[union-attr]
        if entries:
            handles = [
                Line2D([], [], linestyle="", marker=marker, mfc=face, mec=edge, markersize=12 if marker == "*" else 7)
                for _, face, edge, marker in entries
            ]
            names, beside = [name for name, *_ in entries], dots is None
            figure.legend(
                handles,
                names,
                title=label(self.model.training.target.name) if beside else None,
                loc="outside right upper" if beside else "outside upper right",
                ncols=1 if beside and len(names) <= 15 else 2,
            )
        if (count := len(self.dataset.X)) > _DRAWN:
            figure.supxlabel(f"A sample of {_DRAWN:,} of the {count:,} rows", fontsize=9, color="#555555")


def draw_rows(figure: Figure, model: FittedModel, row: Any) -> None:
    scene = _Scene(model, row, 4)
    pairs = [scene.axes[at : at + 2] for at in range(0, len(scene.axes), 2)]
    figure.set_size_inches(1.6 + 4.4 * len(pairs), 4.4)
    drawn = [
        scene.draw(axes, pair)
        for axes, pair in zip(figure.subplots(1, len(pairs), squeeze=False)[0], pairs, strict=True)
    ]
    scene.add_key(figure, drawn[0])


def draw_regions(figure: Figure, model: FittedModel, row: Any) -> None:
    """The prediction over two columns, with the others as in the new row, or else at their middle values."""
    scene = _Scene(model, row, 2, smooth_only=True)
    if len(scene.axes) < 2 or any(axis.column.kind == "category" for axis in scene.axes):
        raise InputError("Regions need two columns of numbers or dates. Draw the rows instead.")
    figure.set_size_inches(7, 5)
    axes, values = figure.subplots(), model.training.values[scene.rows]
    dots = scene.draw(axes, scene.axes)
    middle = [
        np.argmax(np.bincount(cells.astype(int) + 1)) - 1
        if levels
        else np.sort(cells)[np.count_nonzero(~np.isnan(cells)) // 2]
        for cells, levels in zip(values.T, scene.dataset.n_levels, strict=False)
    ]
    grid = np.tile(middle if scene.new is None else scene.new[0], (_GRID**2, 1)).astype(float)
    bounds = axes.get_xlim(), axes.get_ylim()
    for axis, places in zip(scene.axes, np.meshgrid(*(np.linspace(*ends, _GRID) for ends in bounds)), strict=True):
        grid[:, axis.at] = places.ravel()
    raw = model.predictor.predict_all(model.training.feature_map.transform(grid))
    look = {"extent": (*bounds[0], *bounds[1]), "origin": "lower", "aspect": "auto", "zorder": 0}
    if dots is None:
        colours = {code: colour for code, colour, _ in scene.class_styles()}
        palette = ListedColormap(["white", *(colours.get(code, GREY) for code in range(scene.dataset.n_classes))])
        axes.imshow(palette(raw.labels.reshape(_GRID, _GRID) + 1), alpha=0.22, **look)  # type: ignore[arg-type]
    else:
        axes.imshow(raw.scores.reshape(_GRID, _GRID), cmap=dots.cmap, norm=dots.norm, alpha=0.45, **look)  # type: ignore[arg-type]
    if values.shape[1] > 2:
        others = "at their middle values" if scene.new is None else "as in the new row"
        axes.set_title(f"Shaded by prediction, with other columns {others}", fontsize=10)
    scene.add_key(figure, dots)
