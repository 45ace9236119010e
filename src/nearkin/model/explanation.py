"""Why a row got its prediction, laid out like a valuer's grid of comparable sales."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain, pairwise
from typing import Any

import numpy as np

from nearkin.learn.attribution import Attribution, attribute
from nearkin.learn.splines import small_category
from nearkin.model.branch import Answers, Branch
from nearkin.model.display import Block, Renderable, TableBlock, format_cell
from nearkin.model.projected import TextEncoder
from nearkin.model.queries import Queries
from nearkin.model.training import Training
from nearkin.tables.cells import Array, counted, listing, quote
from nearkin.tables.columns import Column
from nearkin.vote.neighbourhoods import Neighbourhoods

_NEIGHBOURS, _IN_GRID, _COLUMNS = 10, 4, 8  # listed, shown side by side, and shown
_WORDS = 5
REST = "(local pattern)"  # among the adjustments: all that is no one column's effect


@dataclass(frozen=True)
class Neighbour:
    """A training row that voted. Its `outcome` is its value, or 1 if it is of the predicted class."""

    name: str
    line: int
    values: dict[str, str | None]
    target: str | None
    distance: float
    share: float
    outcome: float
    differs_most: list[str]
    adjustments: dict[str, float]
    shared_words: dict[str, list[str]]  # for each text


@dataclass(frozen=True, repr=False)
class Explanation(Renderable):
    """`vote` + all `adjustments` + `limit` = `total`: the predicted value, or the predicted class's share of the vote.

    `vote` sums share times outcome over the `neighbours` and the `others`. `limit` keeps a value in its bounds.
    An adjustment goes by its column's name, or by "(local pattern)" where it is no one column's effect.
    """

    target: str
    task: str
    ids: dict[str, Any]
    row: dict[str, str | None]
    result: dict[str, Any]  # as from `predict`
    neighbours: list[Neighbour] = field(default_factory=list)
    others: dict[str, float] = field(default_factory=dict)  # their count, share and mean outcome
    vote: float = 0.0
    adjustments: dict[str, float] = field(default_factory=dict)
    limit: float = 0.0
    total: float = 0.0
    estimates: dict[str, str | None] = field(default_factory=dict)  # for gaps where training has next to none
    notes: list[str] = field(default_factory=list)

    @property
    def prediction(self) -> Any:
        return self.result["prediction"]

    def to_dict(self) -> dict[str, Any]:
        parts = asdict(self)
        del parts["notes"]
        return {**parts.pop("result"), **parts}

    def _amount(self, value: float, signed: bool = True) -> str:
        text = f"{abs(value):.1%}" if self.task == "classification" else format_cell(abs(value), 3 if signed else 4)
        return ("-" if value < 0 else "+" * signed) + text

    def _is_slight(self, amount: float) -> bool:
        """Too small to show in the figures around it."""
        return abs(amount) <= (5e-4 if self.task == "classification" else 1e-4 * abs(self.total))

    def _headline(self) -> list[Block]:
        result, who = self.result, "".join(f"{name} {value}: " for name, value in self.ids.items())
        if self.prediction is None:
            return [f"{who}No prediction: the row has nothing usable in it, or no training row is within the radius."]
        line = f"{who}{self.target} = {format_cell(self.prediction)}"
        if result.get("probability") is not None:
            line += (
                f", with a probability of {min(result['probability'], 0.99):.0%}"
                f"{' or more' * (result['probability'] > 0.99)}"
            )
        if "low" in result:
            line += f", likely between {format_cell(result['low'])} and {format_cell(result['high'])}"
        if "plausible" in result:
            line += f" (plausible: {format_cell(result['plausible'])})"
        blocks: list[Block] = [f"{line}."]
        if self.estimates:
            blocks.append(f"Take care: it has no {listing(list(self.estimates))}, so the other columns stand in.")
        if result["unusual"] and result["unusual"] not in self.estimates:
            blocks.append(f"Take care: its {quote(result['unusual'])} is unlike anything in training.")
        return blocks

    def _grid(self) -> TableBlock:
        shown = self.neighbours[:_IN_GRID]
        weight = {name: sum(abs(n.adjustments.get(name, 0)) * n.share for n in shown) for name in self.row}
        named = {name for neighbour in shown for name in neighbour.differs_most}
        chosen = set(sorted(self.row, key=lambda name: (-weight[name], name not in named))[:_COLUMNS])

        def cell(value: str | None, change: float) -> str:
            return (value or "?") + ("" if self._is_slight(change) else f" ({self._amount(change)})")

        own = self.row | {name: f"about {value}" for name, value in self.estimates.items() if value}
        rows = [
            [name, own[name] or "?", *(cell(n.values[name], n.adjustments.get(name, 0)) for n in shown)]
            for name in self.row
            if name in chosen
        ]
        if rest := [name for name in self.row if name not in chosen]:
            sums = (sum(n.adjustments.get(name, 0) for name in rest) for n in shown)
            rows.append([counted(len(rest), "other"), "", *(cell("...", amount) for amount in sums)])
        if not all(self._is_slight(n.adjustments.get(REST, 0)) for n in shown):
            rows.append(["local pattern", "", *(cell("...", n.adjustments.get(REST, 0)) for n in shown)])
        rows.append([self.target, "", *(cell(n.target, sum(n.adjustments.values())) for n in shown)])
        return TableBlock(["", "new row", *(neighbour.name for neighbour in shown)], rows)

    def _sum(self) -> TableBlock:
        ranked = [(name, amount) for name, amount in self.adjustments.items() if name != REST]
        what = f"vote for {self.prediction}" if self.task == "classification" else "mean"
        named = min(_COLUMNS, sum(not self._is_slight(amount) for _, amount in ranked))
        parts = [(f"adjusted for {name}", amount) for name, amount in ranked[:named]]
        if (rest := ranked[named:]) and not self._is_slight(sum(amount for _, amount in rest)):
            parts.append((f"adjusted for {counted(len(rest), 'other')}", sum(amount for _, amount in rest)))
        if not self._is_slight(self.adjustments.get(REST, 0)):
            parts.append(("local pattern, due to no one column", self.adjustments[REST]))
        if self.limit:
            parts.append(("kept within its limits", self.limit))
        rows = [(label, self._amount(amount)) for label, amount in parts]
        end = "total, before calibration" if self.task == "classification" else "total"
        vote, total = (self._amount(amount, signed=False) for amount in (self.vote, self.total))
        return TableBlock(["how it adds up", ""], [(f"neighbours' {what}", vote), *rows, (end, total)])

    def _voters(self) -> TableBlock:
        """Where two distances share the vote, neither orders the voters, so none is shown."""
        neighbours, words = self.neighbours, [list(chain(*n.shared_words.values())) for n in self.neighbours]
        columns: dict[str, list[Any]] = {
            "neighbour": [n.name for n in neighbours],
            "target": [n.target for n in neighbours],
            "distance": [format_cell(n.distance, 3) for n in neighbours],
            "vote": [f"{n.share:.1%}" for n in neighbours],
            "differs most in": [n.differs_most for n in neighbours],
            "words in common": words,
        }
        if any(a.distance > b.distance for a, b in pairwise(neighbours)):
            del columns["distance"]
        if not any(words):
            del columns["words in common"]
        rows: list[Sequence[Any]] = list(zip(*columns.values(), strict=True))
        if self.others:
            mean = self._amount(self.others["outcome"], signed=False)
            mean += f" are {self.prediction}" if self.task == "classification" else ""
            count, share = counted(int(self.others["count"]), "other"), f"{self.others['share']:.1%}"
            rows.append([{"neighbour": count, "target": mean, "vote": share}.get(name, "") for name in columns])
        return TableBlock([self.target if name == "target" else name for name in columns], rows)

    def _parts(self) -> str:
        vote, change = self._amount(self.vote, signed=False), self._amount(self.total - self.vote)
        if self.task == "regression":
            return f"The neighbours alone give {vote}, and adjusting them for how they differ adds {change}."
        return (
            f"The neighbours alone give {self.prediction} {vote} of the vote, and adjusting them for how they differ "
            f"adds {change}. A plus is towards {self.prediction}."
        )

    def _blocks(self) -> list[Block]:
        if not self.neighbours:
            return self._headline()
        if not self.adjustments:
            return [*self._headline(), self._voters(), self._grid()]
        return [*self._headline(), self._parts(), self._voters(), self._grid(), self._sum()]


def _ranked(amounts: Array, names: list[str]) -> dict[str, float]:
    order = np.argsort(-np.abs(amounts), kind="stable")[: np.count_nonzero(amounts)]
    return {names[at]: amount for at, amount in zip(order.tolist(), amounts[order].tolist(), strict=True)}


def _shared_words(
    training: Training, cells: dict[str, str | None], values: dict[str, str | None]
) -> dict[str, list[str]]:
    """For each text that differs, the rarest words that both rows have."""
    found = {}
    for encoder in training.encoders:
        name = training.names[encoder.column]
        if isinstance(encoder, TextEncoder) and cells[name] != values[name]:
            found[name] = encoder.vocabulary.shared_words(cells[name] or "", values[name] or "")[:_WORDS]
    return {name: words for name, words in found.items() if words}


def _neighbour(training: Training, cells: dict[str, str | None], parts: Attribution, at: int) -> Neighbour:
    columns, row = training.schema.features, int(parts.rows[at])
    names, differences = training.names, parts.differences[at]
    values = {c.name: c.show(value) for c, value in zip(columns, training.values[row].tolist(), strict=True)}
    return Neighbour(
        name=training.name_of(row),
        line=int(training.lines[row]),
        values=values,
        target=training.outcome(row),
        distance=float(parts.distances[at]),
        share=float(parts.shares[at]),
        outcome=float(parts.outcomes[at]),
        differs_most=list(_ranked(differences * (differences > differences.max() / 3), names))[:2],
        adjustments=_ranked(parts.adjustments[at], [*names, REST]),
        shared_words=_shared_words(training, cells, values),
    )


def _by_column(branch: Branch, parts: Attribution, X: Array, output: int) -> Array:
    """Each neighbour's adjustment for each column whose effect it reflects, and last, all the rest."""
    training, amounts = branch.training, branch.training.feature_map.by_column(parts.adjustments)
    if not amounts.any():
        return np.column_stack([amounts, amounts[:, 0]])
    shown = np.sign(amounts) == branch.effects.signs(training.dataset.X[parts.rows], X, output)
    # The check knows neither the levels of a large category nor the future, so those stand as the model has them.
    shown[:, np.array(training.dataset.n_levels[: amounts.shape[1]]) > small_category(training.dataset)] = True
    if any(trend.extrapolates for trend in branch.ensemble.trends):
        shown[:, training.time] = True
    return np.column_stack([amounts * shown, (amounts * ~shown).sum(axis=1)])


def _estimates(training: Training, values: Array) -> dict[str, str | None]:
    def show(column: Column, value: float) -> str | None:
        return format_cell(value, 3) if column.kind == "number" and not math.isnan(value) else column.show(value)

    gaps, estimated = training.gap_model.gaps(values)[0], training.gap_model.estimated(values)[0].tolist()
    cells = zip(training.schema.features, estimated, gaps, strict=True)
    return {column.name: show(column, value) for column, value, is_gap in cells if is_gap}


def explain(
    branch: Branch,
    queries: Queries,
    row: int,
    X: Array,
    result: dict[str, Any],
    answers: Answers,
    searches: Sequence[Neighbourhoods],
) -> Explanation:
    training, predictor = branch.training, branch.predictor
    cells = {c.name: c.show(value) for c, value in zip(training.schema.features, queries.values[row], strict=True)}
    if queries.cells:  # a cell that training does not know is shown as it was given
        given = queries.cells.take(slice(row, row + 1))
        cells |= {name: given.text(name)[0] for name in cells if cells[name] is None}
    head = training.target.name, training.task, {column.name: column[row] for column in queries.ids}, cells, result
    if result["prediction"] is None:
        return Explanation(*head)
    output = int(answers.labels[0]) if training.dataset.n_classes else 0
    parts, total = attribute(predictor, X, searches, output), float(answers.scores[0, output])
    parts = parts._replace(
        adjustments=_by_column(branch, parts, X, output), differences=training.feature_map.by_column(parts.differences)
    )
    vote, adjustments = float(parts.shares @ parts.outcomes), parts.shares @ parts.adjustments
    others = {}
    if len(rest := parts.shares[_NEIGHBOURS:]):
        share = float(rest.sum())
        others = {"count": len(rest), "share": share, "outcome": float(rest @ parts.outcomes[_NEIGHBOURS:]) / share}
    limited = not training.dataset.n_classes and total in predictor.limits and adjustments.any()
    neighbours = [_neighbour(training, cells, parts, at) for at in range(min(len(parts.rows), _NEIGHBOURS))]
    limit = total - vote - float(adjustments.sum()) if limited else 0.0
    estimates = _estimates(training, queries.values[row : row + 1])
    return Explanation(*head, neighbours, others, vote, _ranked(adjustments, [*cells, REST]), limit, total, estimates)
