"""From a formula to a real graph, refusing one that is undefined on its ranges."""

import math
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import cast

import numpy as np

from sheffer.cells import Graph
from sheffer.cells.elementary import ELEMENTARY, FunctionName
from sheffer.cells.intervals import LARGEST
from sheffer.cells.kinds import Array
from sheffer.cells.ports import point_text
from sheffer.errors import InputError
from sheffer.formula.algebra import STYLES, Algebra, PoleError, Style, Truth
from sheffer.formula.calculator import CONSTANTS, DERIVED
from sheffer.formula.monomials import Monomial
from sheffer.formula.syntax import PARAMETERS, Expression, Formula, body_of, spelled

MAX_EXPONENT = 1000
_ROUNDING = 1e-12  # by which a value may leave a domain that it only touches
_WASTEFUL = 64  # a branch that is this many times larger where it is not taken is kept from going there
_IN_LOGARITHM = "is inside a logarithm"

Ranges = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class _Scope:
    """What names stand for, and the condition under which the present branch is taken."""

    names: Mapping[str, Monomial]
    guard: Truth | None = None


class _UndefinedError(Exception):
    def __init__(self, part: Expression, problem: str, point: Array) -> None:
        self.part, self.problem, self.point = part, problem, point
        self.guarded = False
        """Whether it arose in a branch that was already kept to the inputs on which it is taken."""


def algebra_for(ranges: Ranges) -> Algebra:
    return Algebra(np.array(list(ranges.values()), float).reshape(-1, 2).T)


def in_each_style(algebra: Algebra, outputs: Callable[[], list[int]]) -> dict[Style, Graph]:
    graphs = {}
    with np.errstate(all="ignore"):
        for algebra.style in STYLES:
            graphs[algebra.style] = algebra.builder.graph(outputs())
    return graphs


def translate(formula: Formula, ranges: Ranges) -> dict[Style, Graph]:
    """Real graphs that mean the same. Their input ports are the names of ``ranges``, in order."""
    algebra = algebra_for(ranges)
    try:
        return in_each_style(algebra, lambda: _Translator(algebra, list(ranges)).outputs(formula))
    except _UndefinedError as error:
        point = dict(zip(ranges, error.point, strict=True))
        # A term that reads an earlier output may depend on any variable.
        reads_output = any(name in formula and name not in ranges for name in error.part.names)
        used = list(ranges) if reads_output else [name for name in error.part.names if name in ranges]
        place = point_text(map(spelled, used), (point[name] for name in used))
        raise InputError(
            f"The formula is undefined on its ranges: {error.part.text} {error.problem}{place and f' at {place}'}."
        ) from None


class _Translator:
    def __init__(self, algebra: Algebra, variables: list[str]) -> None:
        self.algebra, self.corner = algebra, algebra.survey.box[0]
        self.variables = {name: algebra.of(algebra.builder.input(port)) for port, name in enumerate(variables)}
        self.defined: dict[str, Monomial] = {}
        self.suspects: dict[int, tuple[Expression, str]] = {}
        """For each cell that reaches zero, the term that is at fault if that turns out to be a pole."""

    def outputs(self, formula: Formula) -> list[int]:
        cells = []
        for name, node in formula.items():
            cells.append(self._cell(node, _Scope(ChainMap(self.variables, self.defined))))
            self.defined[name] = self.algebra.of(cells[-1])
            for end in (self.algebra.survey.extreme(cells[-1], largest) for largest in (False, True)):
                if not abs(end.reached) < LARGEST:
                    raise _UndefinedError(node, f"passes {LARGEST:g}", end.point)
        return cells

    def _cell(self, node: Expression, scope: _Scope) -> int:
        try:
            return self.algebra.cell(self._value(node, scope))
        except PoleError as pole:
            raise _UndefinedError(*self.suspects.get(pole.cell, (node, "has a pole")), pole.point) from None

    def _value(self, node: Expression, scope: _Scope) -> Monomial:
        if node.kind == "call" and node.word == "where":
            return self._choice(node, scope)
        value = self._operation(node, [self._value(operand, scope) for operand in node.operands], scope)
        if not math.isfinite(value.scale):
            raise _UndefinedError(node, "is too large for a floating-point number", self.corner)
        return value

    def _operation(self, node: Expression, values: list[Monomial], scope: _Scope) -> Monomial:
        match node.kind:
            case "number":
                return Monomial(float(node.word))
            case "name":
                return scope.names[node.word] if node.word in scope.names else Monomial(CONSTANTS[node.word])
            case "sum" | "signed":
                return self.algebra.sum(
                    [value.scaled(float(f"{op}1")) for op, value in zip(node.word, values, strict=True)]
                )
            case "product":
                factors = zip(node.word, node.operands, values, strict=True)
                return reduce(
                    Monomial.times,
                    (v if op == "*" else self._nonzero(part, v, "is a divisor").to_the(-1) for op, part, v in factors),
                )
            case "power":
                return self._power(node.operands[0], *values)
        return self._derived(node, values) if node.word in DERIVED else self._primitive(node, values)

    def _derived(self, node: Expression, values: list[Monomial]) -> Monomial:
        """Faults are named by the user's call, and not by the terms that it stands for."""
        if node.word == "sinc" and not values[0].scale:  # Zero everywhere, so there is no limit to take.
            return Monomial(1.0)
        earlier = dict(self.suspects)
        try:
            value = self._value(body_of(node.word), _Scope(dict(zip(PARAMETERS, values, strict=False))))
        except _UndefinedError as error:
            raise _UndefinedError(node, "has no real value", error.point) from None
        self.suspects |= {
            cell: (node, "has a pole") for cell, fault in self.suspects.items() if earlier.get(cell) != fault
        }
        return value

    def _primitive(self, node: Expression, values: list[Monomial]) -> Monomial:
        algebra, part, first = self.algebra, node.operands[0], values[0]
        match node.word:
            case "sqrt":
                return self._power(part, first, Monomial(0.5))
            case "exp":
                return algebra.exp(first)
            case "ln":
                return self._ln(part, self._not_negative(part, first, _IN_LOGARITHM))
            case "eml":
                return algebra.sum([algebra.exp(first), self._ln(node.operands[1], values[1]).scaled(-1)])
            case "abs":
                return first.magnitude()
            case "max":
                return reduce(algebra.larger, values)
            case "min":
                return reduce(algebra.larger, (value.scaled(-1) for value in values)).scaled(-1)
            case "atan2":
                return algebra.angle(*values)
            case "tan" if zeros := algebra.zeros(cosine := algebra.function("cos", first)):
                self.suspects |= dict.fromkeys(zeros, (node, "has a pole"))
                return algebra.function("sin", first).times(cosine.to_the(-1))
        for side, edge in zip((-1, 1), ELEMENTARY[node.word].domain, strict=True):
            if math.isfinite(edge):
                end = algebra.extreme(first, side > 0)
                if side * (end.reached - edge) > (-1e-15 if node.word == "atanh" else _ROUNDING):
                    raise _UndefinedError(part, f"is inside {node.word} and is {end.reached:.6g}", end.point)
        return algebra.function(cast(FunctionName, node.word), first)

    def _ln(self, part: Expression, value: Monomial) -> Monomial:
        return self.algebra.ln(self._nonzero(part, value, _IN_LOGARITHM))

    def _nonzero(self, part: Expression, value: Monomial, why: str) -> Monomial:
        """A zero that is not everywhere may yet cancel, so it is only noted."""
        if value.scale == 0:
            raise _UndefinedError(part, f"{why} and is zero", self.corner)
        self.suspects |= dict.fromkeys(self.algebra.zeros(value), (part, f"{why} and reaches zero"))
        return value

    def _not_negative(self, part: Expression, value: Monomial, why: str) -> Monomial:
        signs = [self.algebra.survey.side(cell) for cell, power in value.powers.items() if power % 2]
        if value.scale * math.prod(signs) <= 0 and (least := self.algebra.extreme(value, False)).reached < 0:
            raise _UndefinedError(part, f"{why} and is {least.reached:.3g}", least.point)
        return value

    def _power(self, part: Expression, base: Monomial, power: Monomial) -> Monomial:
        algebra = self.algebra
        if not power.is_constant:
            self._nonzero(part, self._not_negative(part, base, "has a variable power"), "has a variable power")
            return algebra.exp(power.times(algebra.ln(base, floored=algebra.extreme(power, False).reached <= 0)))
        if abs(power.scale) > MAX_EXPONENT and not base.is_constant:
            raise InputError(f"The formula raises {part.text} to {power.scale:g}; the limit is ±{MAX_EXPONENT}.")
        if not power.scale.is_integer():
            self._not_negative(part, base, "is under a root")
        return (self._nonzero(part, base, "has a negative power") if power.scale < 0 else base).to_the(power.scale)

    def _truth(self, node: Expression, scope: _Scope) -> Truth:
        algebra = self.algebra
        if node.kind == "comparison":
            a, b = (self._value(side, scope) for side in node.operands)
            truth = algebra.at_least(a, b) if node.word in (">=", "<") else algebra.at_least(b, a)
            return truth if node.word.endswith("=") else ~truth
        truths = [self._truth(operand, scope) for operand in node.operands]
        if node.kind == "inverse":
            return ~truths[0]
        if node.kind == "all":
            return reduce(algebra.both, truths)
        return ~reduce(algebra.both, [~truth for truth in truths])

    def _choice(self, node: Expression, scope: _Scope) -> Monomial:
        algebra, truth = self.algebra, self._truth(node.operands[0], scope)
        if algebra.decided(truth) is not None:
            return self._value(node.operands[1 if algebra.decided(truth) else 2], scope)
        guards = (algebra.both(scope.guard, side) if scope.guard else side for side in (truth, ~truth))
        return algebra.where(
            truth,
            *(
                self._branch(part, replace(scope, guard=guard))
                for part, guard in zip(node.operands[1:], guards, strict=True)
            ),
        )

    def _branch(self, node: Expression, scope: _Scope) -> Monomial:
        """A branch that misbehaves where it is not taken gets, there, the inputs of a row on which it is."""
        assert scope.guard
        algebra, survey = self.algebra, self.algebra.survey
        taken = (survey.values(scope.guard.cell, survey.rows) != 0) != scope.guard.inverted
        try:
            cell = self._cell(node, scope)
            sizes = np.abs(survey.values(cell, survey.rows))
            if not taken.any() or sizes.max() <= _WASTEFUL * sizes[taken].max():
                return algebra.of(cell)
        except _UndefinedError as error:
            if error.guarded:
                raise
        row = (
            survey.rows[taken.argmax()]
            if taken.any()
            else survey.extreme(scope.guard.cell, not scope.guard.inverted).point
        )
        names = {
            name: algebra.where(scope.guard, value, Monomial(float(survey.values(algebra.cell(value), row[None])[0])))
            if survey.inputs_of(algebra.cell(value)) & survey.inputs_of(scope.guard.cell)
            else value
            for name, value in scope.names.items()
            if name in node.names
        }
        try:
            return algebra.of(self._cell(node, _Scope(names)))
        except _UndefinedError as error:
            error.guarded = True
            raise
