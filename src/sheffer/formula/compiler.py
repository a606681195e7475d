"""A formula with its ranges and ports, checked and ready to become a circuit."""

from collections.abc import Mapping
from typing import Any

import mpmath
import numpy as np

from sheffer.cells import Port, kinds
from sheffer.cells.kinds import Array
from sheffer.cells.ports import point_text
from sheffer.errors import CheckError, InputError
from sheffer.formula.algebra import Style
from sheffer.formula.calculator import CONSTANTS
from sheffer.formula.evaluation import outputs_at
from sheffer.formula.pure import Trees
from sheffer.formula.reduction import reduced
from sheffer.formula.syntax import Formula, spelled
from sheffer.formula.translate import Ranges, translate
from sheffer.quantise import Compiler, Goal, Variable

_EXACT_ROWS, _EXACT_TREE_ROWS = 24, 4
_EXACT_DIGITS = 100
_NOISE = 0.02  # of the allowed error, which floating point itself may take


def ordered_ranges(formula: Formula, ranges: Ranges) -> dict[str, tuple[float, float]]:
    """The range of each of the formula's variables, in the user's order."""
    known, used = {*ranges, *CONSTANTS}, set[str]()
    for output, node in formula.items():
        if missing := [spelled(name) for name in node.names if name not in known]:
            raise InputError(
                f"The formula uses {', '.join(missing)} without a range. Add --range {missing[0]}=LOW:HIGH."
            )
        known, used = known | {output}, used | set(node.names)
    if unused := [name for name in ranges if name not in used]:
        raise InputError(f"There is a range for {', '.join(unused)}, which the formula does not use.")
    if not ranges:
        raise InputError("The formula has no variable, so there is no circuit to build.")
    return dict(ranges)


class FormulaCompiler(Compiler):
    """``ports`` are the formats that the user fixed, by name. With ``pure``, the circuit is made from the pure form.

    A ``style`` keeps to that one way of multiplying.
    """

    def __init__(
        self,
        formula: Formula,
        ranges: Ranges,
        ports: Mapping[str, Port],
        goal: Goal,
        random: np.random.Generator,
        *,
        pure: bool = False,
        style: Style | None = None,
    ) -> None:
        self._formula, self._ranges, self._trees = formula, ranges, Trees(list(ranges))
        # In a pure tree, eml is the complex cell, which only the tree itself can work out.
        self._complex = pure and any(
            node.word == "eml" and node.operands for output in formula.values() for node in output.nodes()
        )
        graphs = {} if self._complex else translate(formula, ranges)
        self._roots = self._trees.of(formula, list(ranges)) if pure else []
        graphs = reduced(self._trees, self._roots, ranges) if pure else graphs
        variables = [_variable(name, *ends, ports.get(name)) for name, ends in ranges.items()]
        outputs = [name if name in ranges else ports.get(name, name) for name in formula]
        super().__init__([graphs[style]] if style else list(graphs.values()), variables, outputs, goal, random)
        self._check_sizes(goal)
        self._check_precision(goal, random)

    def truth(self, rows: Array) -> Array:
        """The formula as it is written, but for what cannot be worked out that way, such as a limit."""
        graph = self.judge.graph
        if self._complex or any(isinstance(cell, kinds.Limit) for cell in graph.cells):
            return graph.evaluate(rows)
        outputs = outputs_at(self._formula, dict(zip(self._ranges, rows.T, strict=True)))
        values = np.column_stack([np.broadcast_to(output, len(rows)) for output in outputs])
        unknown = ~np.isfinite(values).all(axis=1)
        values[unknown] = graph.evaluate(rows[unknown])
        return values

    def pure_form(self) -> list[dict[str, Any]]:
        texts, rpns = (self._trees.written(self._roots, pattern) for pattern in ("eml({}, {})", "{} {} eml"))
        return [
            {"name": name, "nodes": self._trees.sizes[root], "formula": text, "rpn": rpn}
            for name, root, text, rpn in zip(self._formula, self._roots, texts, rpns, strict=False)
        ]

    def _place(self, row: Array) -> str:
        return point_text(map(spelled, self._ranges), row)

    def _check_sizes(self, goal: Goal) -> None:
        for name, values, deviation in zip(self._formula, self.judge.truth.T, self.judge.deviations, strict=True):
            subject = "The formula" if len(self._formula) == 1 else name
            if not np.isfinite(values).all():
                raise InputError(f"{subject} is too large for a floating-point number on part of its ranges.")
            if not deviation > 1e-12 * np.abs(values).max() or deviation < 1e-100:
                raise InputError(
                    f"{subject} is {values[0]:.6g} all over its ranges, to within rounding, "
                    "so there is no circuit to build."
                )
        if goal.tolerance and not goal.tolerance.absolute and (zero := self.judge.zero()) is not None:
            raise CheckError(
                f"The error target of {goal} cannot be met: the formula reaches zero near {self._place(zero)}, "
                "where it allows no error at all. Add --max-abs-error."
            )

    def _check_precision(self, goal: Goal, random: np.random.Generator) -> None:
        """Hold the floating-point truth, on which all else rests, against mpmath."""
        rows = random.uniform(self.judge.box[0], self.judge.box[1], (_EXACT_ROWS, len(self._ranges)))
        values = self.judge.graph.evaluate(rows)
        allowed = np.minimum(
            (goal.nrmse or 1) * self.judge.deviations, goal.tolerance.allowed(values) if goal.tolerance else np.inf
        )
        for number, (row, found, written, most) in enumerate(
            zip(rows, values, self.truth(rows), np.broadcast_to(allowed, values.shape), strict=True)
        ):
            exact = self._exact_as_written(row)
            exact += [self._trees.values(self._roots, row)] if self._roots and number < _EXACT_TREE_ROWS else []
            for wanted in np.array(exact, complex):
                if not (np.abs(wanted.imag) <= _NOISE * most).all():
                    raise InputError(
                        f"The formula is not real at {self._place(row)}: it is {max(wanted, key=np.imag):.6g}."
                    )
                if not (np.abs([found, written] - wanted) <= _NOISE * most).all():
                    raise CheckError(
                        f"The error target of {goal} cannot be met: at {self._place(row)}, terms cancel beyond what "
                        "floating point can follow. Write the formula without that difference, as 2*sin(x/2)**2 "
                        "stands for 1 - cos(x)."
                    )

    def _exact_as_written(self, row: Array) -> list[list[Any]]:
        """The outputs in mpmath, or nothing where only a limit gives them, as for 0/0 or 0·ln 0."""
        if self._complex:
            return []
        variables = dict(zip(self._ranges, map(mpmath.mpf, row), strict=True))
        try:
            with mpmath.workdps(_EXACT_DIGITS):
                outputs = outputs_at(self._formula, variables, exact=True)
        except ZeroDivisionError:
            return []
        return [] if any(map(mpmath.isnan, outputs)) else [outputs]


def _variable(name: str, low: float, high: float, port: Port | None) -> Variable:
    if port is not None and port.clipped(np.array([low, high])).any():
        first, last = port.value_range
        raise InputError(f"The port of {name} spans {first:g} to {last:g}, less than its range of {low:g} to {high:g}.")
    return Variable(name, low, high, port)
