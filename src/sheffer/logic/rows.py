"""A table's rows as the world that its rules speak of."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.logic.formulas import Among, AtLeast, Atom, Call, Formula, Missing, Quantified, Same, calls_in
from sheffer.logic.fuzzy import GROUNDINGS_AT_ONCE, Places, Semantics, Truth, groundings, sigmoid, sure
from sheffer.logic.rulebook import Rulebook

SLOPE = 10.0  # of a soft threshold, for each standard deviation
_MOST_OTHER_ROWS = 1000


class RowWorld:
    """``values`` holds each column: a label as its place, or for an output also as a probability of each.

    A comparison of inputs with a fixed threshold is 0 or 1. One that is trained is a sigmoid, and so, with a
    ``slope``, is one of an output.
    """

    def __init__(
        self,
        book: Rulebook,
        values: Mapping[str, Any],
        weights: Mapping[str, Any] | None = None,
        slope: float | None = None,
        xp: Any = np,
        array: Callable[[Array], Any] = lambda values: np.asarray(values, float),
    ) -> None:
        self.book, self.values, self.slope, self.xp, self._array = book, values, slope, xp, array
        self.weights = book.knowledge.arrays() if weights is None else weights
        self.rows = len(next(iter(values.values())))

    def size(self, variable: str) -> int:
        return self.rows

    def array(self, values: Array) -> Any:
        return self._array(values)

    def truth(self, atom: Atom, at: Places) -> Truth:
        match atom:
            case Same():
                return sure(self.array(np.equal(*(at[str(term)] for term in atom.terms))))
            case Call():
                return sure(sigmoid(self._learned(atom, at)))
            case Missing():
                return sure(self.array(self._gaps(atom.value, at)))
            case Among():
                values = self._read(atom.value, at)
                if self.values[atom.value.name].ndim == 2:
                    return sure(values[..., list(atom.labels)].sum(-1))
                return self._unless(self.array(np.isin(values, atom.labels)), np.isnan(values))
        gaps: Any = sum(self._gaps(call, at) for call, _ in atom.terms)
        return self._unless(self._at_least(atom, at), gaps > 0)

    def _unless(self, truth: Any, gaps: Array) -> Truth:
        if not gaps.any():
            return sure(truth)
        unknown = self.array(gaps)
        return truth * (1 - unknown), truth * (1 - unknown) + unknown

    def _read(self, call: Call, at: Places) -> Any:
        return self.values[call.name][at[str(call.terms[0])]]

    def _gaps(self, call: Call, at: Places) -> Array:
        column = self.book.columns.get(call.name)
        return np.isnan(self._read(call, at)) if column and not column.is_output else np.zeros((), bool)

    def _at_least(self, atom: AtLeast, at: Places) -> Any:
        columns = [self.book.columns.get(call.name) for call, _ in atom.terms]
        moving = [not column or (column.is_output and self.slope is not None) for column in columns]
        # Inputs stay in double precision, in which a value on a threshold is on it.
        still: Any = sum(w * self._read(call, at) for (call, w), own in zip(atom.terms, moving, strict=True) if not own)
        if not (atom.key or any(moving)):
            return self.array(still > atom.threshold if atom.strict else still >= atom.threshold)
        scale = deviation_of(self.book, atom)
        distance = self.array(np.nan_to_num((still - atom.threshold) / scale))
        for (call, weight), column, own in zip(atom.terms, columns, moving, strict=True):
            if own:
                distance = distance + weight / scale * (self._read if column else self._learned)(call, at)
        return sigmoid((self.slope or SLOPE) * (distance - self.weights[atom.key] if atom.key else distance))

    def _learned(self, call: Call, at: Places) -> Any:
        """One hidden layer, on the columns of each of the call's rows."""
        inputs = self.array(np.column_stack([self._standard(name) for name in self.book.learned[call.name].neural]))
        first, bias, last, offset = (self.weights[f"{call.name}.{part}"] for part in ("w1", "b1", "w2", "b2"))
        hidden = sum((inputs @ first[k])[at[str(row)]] for k, row in enumerate(call.terms))
        return self.xp.tanh(hidden + bias) @ last + offset

    def _standard(self, name: str) -> Array:
        column, values = self.book.columns[name], self.values[name][:, None]
        if column.labels:
            return values == np.arange(len(column.labels))
        return np.nan_to_num((values - column.mean) / column.deviation).clip(-10, 10)


def deviation_of(book: Rulebook, atom: AtLeast) -> float:
    """The unit of a comparison's slope, and of its threshold's shift."""
    columns = book.columns
    return math.hypot(*(w * (columns[call.name].deviation if call.name in columns else 1) for call, w in atom.terms))


def first_weights(book: Rulebook, random: np.random.Generator) -> dict[str, Array]:
    weights: dict[str, Array] = {key: np.zeros(()) for key in book.thresholds}
    for name, symbol in book.learned.items():
        width = sum(len(book.columns[column].labels or "1") for column in symbol.neural)
        weights[f"{name}.w1"] = random.normal(0, width**-0.5, (symbol.arity, width, symbol.hidden))
        weights[f"{name}.b1"], weights[f"{name}.b2"] = np.zeros(symbol.hidden), np.zeros(())
        weights[f"{name}.w2"] = random.normal(0, symbol.hidden**-0.5, symbol.hidden)
    return weights


def _rows_within(most_groundings: int, formula: Formula) -> int:
    """How many rows each of its variables can range over."""
    variables = groundings(formula, lambda _: 2).bit_length() - 1
    return int(most_groundings ** (1 / max(variables, 1)))


def satisfaction(book: Rulebook, formula: Formula, values: Mapping[str, Array]) -> float:
    """A closed formula's truth on those rows or, if it speaks of several at once, on as many as is quick."""
    rows = _rows_within(4 * GROUNDINGS_AT_ONCE, formula)
    world = RowWorld(book, {name: own[:rows] for name, own in values.items()})
    return float(np.clip(Semantics(world, book.knowledge)(formula), 0, 1))


def row_truths(book: Rulebook, formula: Formula, values: Mapping[str, Array]) -> Truth:
    """For each row, as the formula's first variable. Any others range over the first rows."""
    world, at = RowWorld(book, values), {}
    count = world.rows
    if isinstance(formula, Quantified):
        first, *others = formula.variables
        at = {first: np.arange(count)}
        formula = Quantified(formula.op, tuple(others), formula.body) if others else formula.body
        world.rows = min(count, max(_rows_within(_MOST_OTHER_ROWS, formula), 2))
    least, most = (np.broadcast_to(t, count).clip(0, 1) for t in Semantics(world, book.knowledge).bounds(formula, at))
    return least, most


def is_broken(book: Rulebook, statement: Formula, values: Mapping[str, Array]) -> Array:
    """The rows on which an exact statement is false."""
    world = RowWorld(book, values)
    at = {str(call.terms[0]): np.arange(world.rows) for call in calls_in(statement)}
    return np.broadcast_to(Semantics(world, book.knowledge)(statement, at) < 0.5, world.rows)
