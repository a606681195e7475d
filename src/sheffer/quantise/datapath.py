"""A real graph, regrouped into what costs hardware: wires, and the curves between them.

Each wire knows its range, its value on sample rows, and how much an error on it matters on each row.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from sheffer.cells import Graph, Port, kinds
from sheffer.cells.kinds import Array
from sheffer.cells.rewrites import split_eml
from sheffer.quantise.curves import Curve, line
from sheffer.quantise.ranges import reach_of


@dataclass(frozen=True)
class Variable:
    """An input: its range, and its port if that is already settled."""

    name: str
    low: float
    high: float
    port: Port | None = None
    gaps: bool = False


@dataclass(eq=False)
class Wire:
    """An input; ``bias`` plus a curve of each of some wires; or the product of two wires.

    The wire of a category or a floating-point port carries the code. Any other carries the value.
    """

    kind: Literal["input", "sum", "product"]
    origin: int | None
    values: Array
    low: float
    high: float
    terms: dict["Wire", Curve] = field(default_factory=dict)
    bias: float = 0.0
    factors: tuple["Wire", ...] = ()
    port: int = -1
    fill: float | None = None
    """What stands in for an input's missing values."""
    held: bool = False
    """Whether inputs exist that take it outside ``low..high``, where it saturates."""
    importance: Array = field(default_factory=lambda: np.zeros(0))
    """Each row's share of the output's mean squared error, for a unit error on this wire."""


@dataclass(frozen=True)
class _Form:
    terms: dict[Wire, Curve]
    bias: float = 0.0


class Datapath:
    """The wires of a real graph with one output, in order.

    ``observed`` says that the rows are measurements, as for `reach_of`. ``output`` fixes the output port.
    """

    def __init__(
        self,
        graph: Graph,
        variables: list[Variable],
        rows: Array,
        weights: Array | None = None,
        *,
        observed: bool = False,
        output: Port | None = None,
    ) -> None:
        self.real, self.variables, self.output_port = graph, variables, output
        self.wires: list[Wire] = []
        self._graph = split_eml(graph)
        self._values = self._graph.trace(rows)
        self._observed = observed
        self._box = np.array([[v.low for v in variables], [v.high for v in variables]])
        self._forms: list[_Form] = []
        self._wire_of: dict[int, Wire] = {}
        for place, cell in enumerate(self._graph.cells):
            self._forms.append(self._form(place, cell))
        self.output = self._sum_wire(self._graph.outputs[0], output)
        self._weigh(np.full(len(rows), 1 / len(rows)) if weights is None else weights / weights.sum())

    def _form(self, place: int, cell: kinds.Cell) -> _Form:
        sources = [self._forms[source] for source in cell.sources]
        match cell:
            case kinds.Const():
                return _Form({}, cell.value)
            case kinds.Input():
                return self._input(place, cell.port)
            case kinds.Fill():
                wire = self._wire_of[cell.sources[0]]
                port = self.variables[wire.port].port
                stand_in = cell.value if port is None or port.is_linear else port.encode(np.array(cell.value))
                wire.fill = cell.value
                wire.values = np.where(np.isnan(self._values[cell.sources[0]]), stand_in, wire.values)
                return sources[0]
            case kinds.Table():
                wire, last = self._wire_of[cell.sources[0]], len(cell.entries) - 1
                return _Form({wire: Curve(lambda v: cell.apply(np.clip(np.round(v), 0, last)))})
            case kinds.Sum():
                terms: dict[Wire, Curve] = {}
                for form, weight in zip(sources, cell.weights, strict=True):
                    for wire, curve in form.terms.items():
                        terms[wire] = terms[wire].plus(curve.scaled(weight)) if wire in terms else curve.scaled(weight)
                return _Form(terms, float(cell.apply(*(np.float64(form.bias) for form in sources))))  # type: ignore[arg-type]
            case kinds.Exp() | kinds.Ln():
                inner = sources[0] if len(sources[0].terms) == 1 else _Form({self._wire(cell.sources[0]): line(1.0)})
                ((wire, curve),) = inner.terms.items()
                if isinstance(cell, kinds.Exp):
                    return _Form({wire: curve.exp(inner.bias)})
                return _Form({wire: curve.ln(inner.bias, (wire.low, wire.high))})
            case kinds.Mul() if len(sources[0].terms | sources[1].terms) == 1:
                ((wire, curve),) = sources[0].terms.items()
                return _Form({wire: curve.times(sources[0].bias, sources[1].terms[wire], sources[1].bias)})
            case kinds.Mul():
                a, b = (self._wire(source) for source in cell.sources)
                wire = self._add(place, "product", *map(float, cell.bounds((a.low, a.high), (b.low, b.high))))
                wire.factors = (a, b)
                return _Form({wire: line(1.0)})
        raise ValueError(f"a {cell.kind} cell cannot be quantised")

    def _input(self, place: int, number: int) -> _Form:
        variable, curve = self.variables[number], line(1.0)
        wire = Wire("input", self._graph.origin(place), self._values[place], variable.low, variable.high, port=number)
        if variable.port is not None and not variable.port.is_linear:
            wire.values = variable.port.encode(wire.values).astype(float)
            ends = np.array([variable.low, variable.high])
            wire.low, wire.high = ends if variable.port.labels else variable.port.encode(ends) + np.array([-0.5, 0.5])
            curve = Curve(variable.port.value_at)
        self.wires.append(wire)
        self._wire_of[place] = wire
        return _Form({wire: curve})

    def _wire(self, place: int) -> Wire:
        """The wire that carries a cell's value."""
        known = self._wire_of.get(place)
        plain = known is not None and (known.kind != "input" or self._forms[place].terms[known].kind == "line")
        return self._wire_of[place] if plain else self._sum_wire(place, None)

    def _sum_wire(self, place: int, port: Port | None) -> Wire:
        form = self._forms[place]
        ranges = np.array([curve_range(curve, wire) for wire, curve in form.terms.items()]).reshape(-1, 2)
        wire = self._add(place, "sum", *(ranges.sum(axis=0) + form.bias))
        wire.terms, wire.bias = form.terms, form.bias
        if port is not None:
            wire.low, wire.high = map(float, port.value_at(np.array(port.value_codes)))
        return wire

    def _add(self, place: int, kind: Literal["sum", "product"], low: float, high: float) -> Wire:
        values = self._values[place]
        reach = reach_of(self._graph, place, values, (low, high), self._box, observed=self._observed)
        wire = Wire(kind, self._graph.origin(place), values, reach.low, reach.high, held=reach.held)
        self.wires.append(wire)
        self._wire_of.setdefault(place, wire)
        return wire

    def _weigh(self, weights: Array) -> None:
        slopes = {wire: np.zeros(len(weights)) for wire in self.wires}
        slopes[self.output] += (self.output.values >= self.output.low) & (self.output.values <= self.output.high)
        with np.errstate(all="ignore"):
            for wire in reversed(self.wires):
                slope = np.nan_to_num(slopes[wire], posinf=0, neginf=0)
                wire.importance = weights * slope**2
                for source, other in zip(wire.factors, wire.factors[::-1], strict=True):
                    slopes[source] += slope * other.values
                for source, curve in wire.terms.items():
                    nudge = 1e-7 * (source.high - source.low)
                    above, below = (np.clip(source.values + d, source.low, source.high) for d in (nudge, -nudge))
                    slopes[source] += slope * (curve(above) - curve(below)) / (above - below)


def curve_range(curve: Curve, wire: Wire) -> tuple[float, float]:
    """The least and largest value of a curve over a wire's range, found on a fine grid."""
    grid = np.linspace(wire.low, wire.high, 4097)
    if curve.pole is not None and wire.low <= curve.pole <= wire.high:
        grid = np.append(grid, curve.pole)
    values = curve(grid)
    return float(np.nanmin(values)), float(np.nanmax(values))
