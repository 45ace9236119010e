"""The training rows on pairs of columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nearkin.compiled.jit import Array
from nearkin.errors import InputError
from nearkin.learn.attribution import attribute
from nearkin.model.fitted import FittedModel
from nearkin.model.globe import LATITUDE, LONGITUDE
from nearkin.model.queries import read_queries
from nearkin.options import ReadOptions
from nearkin.report.style import COLOURS, GREY, MARKERS, PLAIN, label, leave_out_strays, write_plainly
from nearkin.tables.columns import CONTENT_KINDS, Column

_DRAWN, _JOINED, _LEVELS, _NAMED_CLASSES, _GRID = 6000, 7, 12, 30, 110
_FEW = 20  # values, which would hide one another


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
            slanted = axis.axis_name == "x" and max(map(len, names)) * len(names) > 36
            axis.set_ticks(range(len(names)), names, **({"rotation": 40, "ha": "right"} if slanted else {}))
        elif self.column.kind == "date":
            ticks = np.linspace(self.column.low, self.column.high, 3)
            axis.set_ticks(ticks, [self.column.show(round(tick) if np.ptp(ticks) > 6 else tick) for tick in ticks])
        elif self.column.kind in CONTENT_KINDS:
            axis.set(ticks=[], label_text=f"{label(self.column.name)}, as a score")
        else:
            axis.get_major_locator().set_params(nbins=5, integer=self.gap >= 1)
            write_plainly(axis)


def _as_a_map(chosen: list[int], columns: Sequence[Column]) -> list[int]:
    """A longitude and a latitude come first, as x and y."""
    place = [at for name in (LONGITUDE, LATITUDE) for at in chosen if name.search(columns[at].name)]
    return [*place, *(at for at in chosen if at not in place)] if len(set(place)) == len(place) == 2 else chosen


class _Scene:
    def __init__(self, model: FittedModel, row: Any, most: int, smooth_only: bool = False) -> None:
        self.model, self.dataset, self.new = model, model.training.dataset, None
        self.rows = np.random.default_rng(0).permutation(len(self.dataset.X))[:_DRAWN]
        if row is not None:
            queries = next(read_queries(row, model.training.schema, ReadOptions(), []))
            if len(queries.values) != 1 or not queries.usable[0]:
                raise InputError("A figure marks exactly one new row, with something usable in it.")
            self.new, (branch,), *_ = model.new_rows(queries)
            self.values, predictor = queries.values, model.branch(model.training.splits[branch]).predictor
            self.near = attribute(predictor, self.new, predictor.search(self.new), 0).rows[:_JOINED]
            self.rows = np.append(self.rows, np.setdiff1d(self.near, self.rows))
        self.axes = self._choose_axes(most, smooth_only)

    def _choose_axes(self, most: int, smooth_only: bool) -> list[_Axis]:
        """The most important columns, in the table's order."""
        columns, importance = self.model.training.schema.features, self.model.importance
        # Text and vectors are drawn by their first feature, which is their score for the target if they have one.
        sources = self.model.training.feature_map.sources.tolist()
        encoded = {at for at in sources[len(columns) :] if columns[at].kind in CONTENT_KINDS}
        features = [sources.index(at, len(columns)) if at in encoded else at for at in range(len(columns))]
        values = self.dataset.X[self.rows][:, features]
        smooth = [not column.is_coded and len(np.unique(values[:, at])) > 2 for at, column in enumerate(columns)]
        crowded = [column.kind == "category" and len(column.levels) > 2 * _LEVELS for column in columns]
        ranked = sorted(
            range(len(columns)),
            key=lambda at: (smooth_only and not smooth[at], crowded[at], -importance[columns[at].name]),
        )
        axes = []
        for at in _as_a_map(sorted(ranked[: most if len(ranked) >= most else 2]), columns):
            levels, counts = np.unique(values[:, at], return_counts=True)
            gaps = np.diff(levels[~np.isnan(levels)])
            gap = 1.0 if columns[at].kind == "category" else float(gaps.min()) if 0 < len(gaps) < _FEW else 0.0
            axes.append(
                _Axis(features[at], columns[at], np.sort(levels[np.argsort(-counts, kind="stable")[:_LEVELS]]), gap)
            )
        return axes

    def class_styles(self) -> list[tuple[int, str, str]]:
        """The commonest classes, each with a colour and a marker."""
        sizes = np.bincount(self.dataset.y, minlength=self.dataset.n_classes)
        common = sorted(np.argsort(-sizes, kind="stable")[:_NAMED_CLASSES].tolist())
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
            write_plainly(axes.yaxis)
            if self.dataset.n_classes:
                axes.set_yticks([])
        needed = np.empty((0, 2))
        if self.new is not None:
            near = self._place(pair, self.near)
            here = [*(axis.positions(self.new)[0] for axis in pair), near[:, 1].mean() if len(near) else np.nan][:2]
            for point in near:
                axes.plot(*zip(here, point, strict=True), color="black", linewidth=0.8, zorder=3)
            axes.scatter(*near.T, s=60, facecolors="none", edgecolors="black", linewidths=0.8, zorder=3)
            axes.scatter(*here, s=190, marker="*", color="white", edgecolors="black", linewidths=1.1, zorder=4)
            needed = np.vstack([near, here])
        leave_out_strays(axes, points, needed)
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
                dots, ax=figure.axes, label=label(self.model.training.target.name), aspect=30, format=PLAIN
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
    if len(scene.axes) < 2 or any(axis.column.is_coded for axis in scene.axes):
        raise InputError("Regions need two columns of numbers or dates. Draw the rows instead.")
    figure.set_size_inches(7, 5)
    axes, values = figure.subplots(), model.training.values[scene.rows]
    dots = scene.draw(axes, scene.axes)
    middle = [
        np.argmax(np.bincount(cells.astype(int) + 1)) - 1
        if column.is_coded
        else np.sort(cells)[np.count_nonzero(~np.isnan(cells)) // 2]
        for cells, column in zip(values.T, model.training.schema.features, strict=True)
    ]
    grid = np.tile(middle if scene.new is None else scene.values[0], (_GRID**2, 1)).astype(float)
    bounds = axes.get_xlim(), axes.get_ylim()
    for axis, places in zip(scene.axes, np.meshgrid(*(np.linspace(*ends, _GRID) for ends in bounds)), strict=True):
        grid[:, axis.at] = places.ravel()
    raw = model.main.predictor.predict_all(model.training.feature_map.transform(grid))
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
