"""A real graph, regrouped into what costs hardware: wires, and the curves between them.

Each wire knows its range, its value on sample rows, and how much an error on it matters on each row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sheffer.cells import Graph, Port, kinds
from sheffer.cells.kinds import Array
from sheffer.cells.rewrites import between, outside_limits, split_eml
from sheffer.quantise.curves import Curve, curve_of, line
from sheffer.quantise.importance import weigh
from sheffer.quantise.ranges import reach_of, widest
from sheffer.quantise.wires import Variable, Wire, box_of, curve_range, proved_range

_FLAT = 1e-7  # of a curve's whole range


@dataclass(frozen=True)
class _Form:
    terms: dict[Wire, Curve]
    bias: float = 0.0


class Datapath:
    """The wires of a real graph, in order. An output is a port to keep, or the name of one to choose.

    ``weights`` has a column for each output, as for `weigh`. ``observed`` says that the rows are measurements, as
    for `reach_of`. With ``share``, a function that is read twice becomes a wire, and is not fused into its readers.
    """

    def __init__(
        self,
        graph: Graph,
        variables: Sequence[Variable],
        rows: Array,
        outputs: Sequence[Port | str],
        weights: Array | None = None,
        *,
        observed: bool = False,
        worst_case: bool = False,
        share: bool = False,
    ) -> None:
        self.real, self.variables, self.ports, self.graph = graph, variables, outputs, split_eml(graph)
        self.rows, self.worst_case = rows, worst_case
        self.box = box_of(variables)
        self.wires: list[Wire] = []
        self._values, self.observed = self.graph.trace(rows), observed
        self._forms: dict[int, _Form] = {}
        self._wire_of: dict[int, Wire] = {}
        shared = shared_functions(self.graph) if share else set()
        for place in sorted(outside_limits(self.graph)):
            cell = self.graph.cells[place]
            self._forms[place] = self._form(place, cell)
            # A table that smooth curves were fused into would round a kink off.
            if place in shared or _is_kinked(cell):
                self._forms[place] = _Form({self._wire(place): line(1.0)})
        self.outputs = [self._sum_wire(place, port) for place, port in zip(self.graph.outputs, outputs, strict=True)]
        self.reweigh(np.full((len(rows), len(outputs)), 1 / len(rows)) if weights is None else weights)
        self._find_harmless()

    def reweigh(self, weights: Array) -> None:
        self.weights = weights
        weigh(self.wires, self.outputs, weights, worst_case=self.worst_case)

    def port_of(self, wire: Wire) -> Port | None:
        """The fixed port of an output's wire."""
        port = self.ports[self.outputs.index(wire)] if wire in self.outputs else None
        return port if isinstance(port, Port) else None

    def _form(self, place: int, cell: kinds.Cell) -> _Form:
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
                return self._forms[cell.sources[0]]
            case kinds.Table():
                wire, last = self._wire_of[cell.sources[0]], len(cell.entries) - 1
                return _Form({wire: curve_of(lambda v: cell.apply(np.clip(np.round(v), 0, last)))})
            case kinds.Sum():
                sources, terms = [self._forms[source] for source in cell.sources], dict[Wire, Curve]()
                for form, weight in zip(sources, cell.weights, strict=True):
                    for wire, curve in form.terms.items():
                        terms[wire] = terms[wire].plus(curve.scaled(weight)) if wire in terms else curve.scaled(weight)
                return _Form(terms, float(cell.apply(*(np.float64(form.bias) for form in sources))))  # type: ignore[arg-type]
            case kinds.Exp() | kinds.Ln() | kinds.Function():
                wire, curve, bias = self._single(cell.sources[0], straight=_is_kinked(cell))
                return _Form({wire: curve.through(cell, bias, (wire.low, wire.high))})
            case kinds.Limit():
                wire, curve, bias = self._single(cell.sources[1])
                return _Form({wire: curve.into(between(self.graph.cells, cell.sources[1], [place]), bias, cell.centre)})
            case kinds.Mul():
                return self._product(place, cell)
            case kinds.Compare():
                source, curve, bias = self._single(cell.sources[0], straight=True)
                wire = self._truth(place, "compare")
                wire.terms, wire.bias = {source: curve}, bias - cell.threshold
            case kinds.Gate():
                wire = self._truth(place, "gate")
                wire.operands, wire.gate = tuple(map(self._wire, cell.sources)), cell
            case kinds.Select():
                wire = self._choice(place, cell)
            case _:
                raise ValueError(f"a {cell.kind} cell cannot be quantised")
        return _Form({self._added(wire): line(1.0)})

    def _truth(self, place: int, kind: Literal["compare", "gate"]) -> Wire:
        return Wire(kind, place, self._values[place] * 1.0, low=0, high=1, span=(0, 1))

    def _choice(self, place: int, cell: kinds.Select) -> Wire:
        # Each branch is a wire of its own, so that it can count in the same steps as the other.
        condition, a, b = self._wire(cell.sources[0]), *map(self._sum_wire, cell.sources[1:])
        wire = self._ranged(place, "select", min(a.span[0], b.span[0]), max(a.span[1], b.span[1]))
        for branch in (a, b):
            # Where a branch is not taken, it may be anything.
            if branch.high - branch.low > 2 * (wire.high - wire.low):
                branch.low, branch.high = max(branch.low, wire.low), min(branch.high, wire.high)
                branch.held = True
        wire.operands = (condition, a, b)
        return wire

    def _single(self, place: int, *, straight: bool = False) -> tuple[Wire, Curve, float]:
        """A cell as a curve of one wire, and a bias."""
        form = self._forms[place]
        if len(form.terms) == 1:
            ((wire, curve),) = form.terms.items()
            if not straight or (curve.kind == "line" and curve.gain):
                return wire, curve, form.bias
        return self._wire(place), line(1.0), 0.0

    def _product(self, place: int, cell: kinds.Mul) -> _Form:
        if cell.sources[0] == cell.sources[1]:
            wire, curve, bias = self._single(cell.sources[0])
            return _Form({wire: curve.times(bias, curve, bias)})
        first, second = (self._forms[source] for source in cell.sources)
        if len(first.terms | second.terms) == 1:
            ((wire, curve),) = first.terms.items()
            return _Form({wire: curve.times(first.bias, second.terms[wire], second.bias)})
        a, b = (self._wire(source) for source in cell.sources)
        wire = self._ranged(place, "product", *map(float, cell.bounds(*map(self._span, (a, b)))))
        wire.operands = (a, b)
        return _Form({self._added(wire): line(1.0)})

    def _input(self, place: int, number: int) -> _Form:
        variable, curve = self.variables[number], line(1.0)
        wire = Wire("input", place, self._values[place], variable.low, variable.high, port=number)
        if variable.port is not None and not variable.port.is_linear:
            wire.values = variable.port.encode(wire.values).astype(float)
            ends = np.array([variable.low, variable.high])
            wire.low, wire.high = ends if variable.port.labels else variable.port.encode(ends) + np.array([-0.5, 0.5])
            curve = curve_of(variable.port.value_at)
        wire.span = wire.low, wire.high
        return _Form({self._added(wire): curve})

    def _wire(self, place: int) -> Wire:
        """The wire that carries a cell's value."""
        known = self._wire_of.get(place)
        plain = known is not None and (known.kind != "input" or self._forms[place].terms[known].kind == "line")
        return self._wire_of[place] if plain else self._added(self._summed(place))

    def _sum_wire(self, place: int, port: Port | str | None = None) -> Wire:
        """A new wire for a cell, which only an output or a choice reads."""
        wire = self._summed(place)
        if isinstance(port, Port):
            wire.low, wire.high = port.value_range
        self.wires.append(wire)
        return wire

    def _summed(self, place: int) -> Wire:
        form = self._forms[place]
        ranges = [
            curve_range(curve, wire) if self.observed else proved_range(curve, *wire.span)
            for wire, curve in form.terms.items()
        ]
        wire = self._ranged(place, "sum", *widest(*(np.reshape(ranges, (-1, 2)).sum(axis=0) + form.bias)))
        wire.terms, wire.bias = form.terms, form.bias
        return wire

    def _span(self, wire: Wire) -> tuple[float, float]:
        return (wire.low, wire.high) if self.observed else wire.span

    def _ranged(self, place: int, kind: Literal["sum", "product", "select"], low: float, high: float) -> Wire:
        values = self._values[place]
        reach = reach_of(self.graph, place, values, (low, high), self.box, observed=self.observed)
        return Wire(kind, place, values, reach.low, reach.high, held=reach.held, span=reach.span)

    def _added(self, wire: Wire) -> Wire:
        self.wires.append(wire)
        self._wire_of.setdefault(wire.place, wire)
        return wire

    def _find_harmless(self) -> None:
        """A logarithm of zero is clamped, and no harm is done if its exp would be zero anyway."""
        for wire in reversed(self.wires):
            if wire.held and not self.observed and wire not in self.outputs:
                readers = [reader for reader in self.wires if wire in (*reader.terms, *reader.operands)]
                wire.harmless = all(
                    reader.harmless or (wire in reader.terms and self._flat(reader.terms[wire], wire))
                    for reader in readers
                )

    def _flat(self, curve: Curve, wire: Wire) -> bool:
        """Whether the curve has settled at each end of the wire that leaves room beyond the rows' values."""
        seen, span = wire.values[(wire.low <= wire.values) & (wire.values <= wire.high)], wire.high - wire.low
        seen = seen if len(seen) else np.array([wire.low / 2 + wire.high / 2])
        ends = [
            (end, side)
            for end, side, last in ((wire.low, -1, seen.min()), (wire.high, 1, seen.max()))
            if abs(end - last) > span / 8
        ]
        changes = [np.ptp(curve(end + side * span * np.array([0, 1, 1000]))) for end, side in ends]
        return bool(np.max(changes, initial=0) <= _FLAT * np.ptp(curve(seen)))


def _is_kinked(cell: kinds.Cell) -> bool:
    return isinstance(cell, kinds.Function) and cell.name in ("abs", "ramp")


def shared_functions(graph: Graph) -> set[int]:
    """The cells that take a table, and are read more than once."""
    readers, tables = graph.readers(), (kinds.Exp, kinds.Ln, kinds.Function, kinds.Limit)
    for place, cell in reversed(list(enumerate(graph.cells))):
        for source in cell.sources if isinstance(cell, kinds.Sum) else ():
            readers[source] += readers[place] - 1
    return {place for place in outside_limits(graph) if readers[place] > 1 and isinstance(graph.cells[place], tables)}
