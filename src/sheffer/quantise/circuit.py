"""From a datapath to an integer graph, at a given price of error."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from sheffer.cells import Design, IntegerBuilder, Port
from sheffer.cells.intervals import width
from sheffer.cells.rewrites import narrow_inputs, trailing_zeros
from sheffer.quantise.curves import Curve, line
from sheffer.quantise.datapath import Datapath
from sheffer.quantise.fixed import (
    Fixed,
    Prices,
    chosen,
    counted_from,
    doublings,
    product,
    rounded,
    total,
    truncated,
    worthwhile_step,
)
from sheffer.quantise.ports import (
    aligned_port,
    filled_input,
    open_port,
    output_port,
    repeating_span,
    threshold_span,
    thresholds_of,
)
from sheffer.quantise.record import Circuit, Part, Stage
from sheffer.quantise.terms import Term
from sheffer.quantise.wires import Wire

_MOST_BITS = 44  # of a wire, so that a table's address is exact as a float, even with an exponent above it
_HAIR_BITS = 12  # of an open port, by which an edge may be off the threshold that it was put on
_OUTPUT_BIT_LUTS = 4  # what one more bit costs in registers, and in the logic that reads it
_STRAIGHT = line(1.0)

Stages = dict[tuple[object, ...], Stage]
"""Stages that have been made, which the next circuit of a search will mostly want again."""


def parts_of(datapath: Datapath) -> list[Part]:
    traded = (wire for wire in datapath.wires if wire.kind != "gate")
    outputs = [(wire, wire) for wire in datapath.outputs if not datapath.port_of(wire)]
    return outputs + list(
        dict.fromkeys(
            (wire, source)
            for wire in traded
            for source in (*wire.terms, *wire.operands[: 1 if wire.kind == "select" else 2])
        )
    )


def build_circuit(datapath: Datapath, prices: Mapping[Part, Prices], made: Stages | None = None) -> Circuit:
    """The circuit in which each part is the cheapest at its own prices."""
    variables, wires, made = datapath.variables, datapath.wires, {} if made is None else made
    ports = [variable.port or open_port(variable) for variable in variables]
    factors = {factor for wire in wires if wire.kind == "product" for factor in wire.operands}
    unsettled = {number for number, variable in enumerate(variables) if variable.gaps and not variable.port}
    for wire in wires:
        if wire.kind == "input" and not (variable := variables[wire.port]).port:
            if thresholds := thresholds_of(wire, wires):
                ports[wire.port] = open_port(variable, threshold_span(wire.low, wire.high, thresholds))
            elif wire in factors:
                unsettled.add(wire.port)
            else:
                ports[wire.port] = open_port(variable, None if datapath.observed else repeating_span(wire, wires))
    fixed = {number for number, variable in enumerate(variables) if variable.port}
    circuit = _Wiring(datapath, ports, fixed, unsettled, prices, made).finished()
    if not unsettled:
        return circuit
    for number in unsettled:
        ports[number] = aligned_port(variables[number], circuit.design.inputs[number].bits)
    return _Wiring(datapath, ports, fixed | unsettled, set(), prices, made).finished()


class _Wiring:
    """``fixed`` ports keep all their bits. Of ``unsettled`` ones, only the width is wanted."""

    def __init__(
        self,
        datapath: Datapath,
        ports: list[Port],
        fixed: set[int],
        unsettled: set[int],
        prices: Mapping[Part, Prices],
        made: Stages,
    ) -> None:
        self.datapath, self.prices, self.made = datapath, prices, made
        self.ports, self.fixed, self.unsettled = ports, fixed, unsettled
        self.builder = IntegerBuilder([port.code_range for port in ports])
        self.circuit = Circuit(datapath.graph, datapath.box, datapath.wires, datapath.outputs)
        self.values: dict[Wire, Fixed] = {}
        self.choices = {
            branch: wire for wire in datapath.wires if wire.kind == "select" for branch in wire.operands[1:]
        }
        for wire in datapath.wires:
            self.builder.origin = datapath.graph.origin(wire.place)
            value = getattr(self, f"_{wire.kind}")(wire)
            short = truncated(self.builder, value, width(*self.builder.ranges[value.place]) - _MOST_BITS)
            self.circuit.slips[wire] = self.circuit.slips.get(wire, 0) + abs(short.step - value.step) / 2
            self.values[wire] = self._confined(wire, short)

    def finished(self) -> Circuit:
        places, outputs = zip(*map(self._output, self.datapath.outputs, self.datapath.ports), strict=True)
        integer, inputs = narrow_inputs(self.builder.graph(places), self.ports, self.fixed)
        self.circuit.design = Design(inputs=tuple(inputs), outputs=outputs, real=self.datapath.real, integer=integer)
        return self.circuit

    def _output(self, wire: Wire, port: Port | str) -> tuple[int, Port]:
        value = self.values[wire]
        if isinstance(port, str):
            wanted = worthwhile_step(wire.importance.sum(), self.prices[wire, wire].error, _OUTPUT_BIT_LUTS)
            drop = doublings(value.step, min(wanted, (wire.high - wire.low) / 2 or 1))
            short = truncated(self.builder, value, drop)
            self.circuit.slips[wire] += abs(short.step - value.step) / 2
            return short.place, output_port(self.builder, port, short)

        def fitted(builder: IntegerBuilder, source: Fixed) -> Fixed:
            return rounded(builder, source, port.offset or 0, doublings(source.step, port.step or 1))

        return self.builder.clamp(self._staged((wire, wire), _STRAIGHT, fitted).place, *port.value_codes), port

    def _staged(
        self, part: Part, curve: Curve, build: Callable[[IntegerBuilder, Fixed], Fixed], *choices: object
    ) -> Fixed:
        """Add what ``build`` makes of a wire. ``choices`` are all else that it depends on."""
        source = self.values[part[1]]
        codes, own = self.builder.ranges[source.place], replace(source, place=0)
        key = (part, own, codes, *choices)
        if key not in self.made:
            builder = IntegerBuilder([codes])
            with np.errstate(all="ignore"):
                result = build(builder, replace(source, place=builder.input(0)))
            self.made[key] = Stage(builder.graph([result.place]), own, codes, result, curve)
        stage = self.circuit.stages[part] = self.made[key]
        (place,) = self.builder.call(stage.graph, source.place)
        return replace(stage.result, place=place)

    def _input(self, wire: Wire) -> Fixed:
        port = self.ports[wire.port]
        code = filled_input(self.builder, wire.port, port, wire.fill)
        if port.labels is None and (variable := self.datapath.variables[wire.port]).port:
            # The user's port may reach beyond the range that the tables are made for.
            ends = port.encode(np.array([variable.low, variable.high])).tolist()
            code = self.builder.clamp(code, *ends)
        return Fixed(code, port.offset or 0, port.step or 1) if port.is_linear else Fixed(code, 0, 1)

    def _sum(self, wire: Wire) -> Fixed:
        unit = self._unit(wire)

        def term(source: Wire, curve: Curve, limits: tuple[float, float]) -> Fixed:
            smooth = not source.is_truth and (source.kind != "input" or self.ports[source.port].labels is None)
            prices = self.prices[wire, source]

            def build(builder: IntegerBuilder, value: Fixed) -> Fixed:
                return Term(builder, curve, source, value, wire.importance, unit, prices, limits, smooth).best().build()

            return self._staged((wire, source), curve, build, unit, prices)

        return total(
            self.builder, list(map(term, wire.terms, wire.terms.values(), self._limits(wire))), wire.bias, unit
        )

    def _unit(self, wire: Wire) -> float:
        """The wire's step, up to a power of two: the one that makes its neighbours cheapest."""
        if port := self.datapath.port_of(wire):
            return port.step or 1
        if wire in self.choices:
            return self._unit(self.choices[wire])
        readers = [reader.terms[wire] for reader in self.datapath.wires if wire in reader.terms]
        for curve in readers:
            if curve.kind == "exp" and abs(curve.rate) * (wire.high - wire.low) > 2:
                return -math.log(2) / curve.rate
            if curve.period and wire.high - wire.low > curve.period:
                return curve.period
        # A choice's second branch may read wires that its first, which asks for the unit, comes before.
        for source, curve in (wire.operands[1] if wire.kind == "select" else wire).terms.items():
            if curve.kind in ("line", "abs", "ramp") and curve.gain and not source.is_truth:
                return abs(curve.gain * self.values[source].step)
        return 1.02 * (wire.high - wire.low) or 1.0

    def _limits(self, wire: Wire) -> list[tuple[float, float]]:
        """For each term, the values past which the sum is out of range whatever the other terms are."""
        span, ranges = wire.high - wire.low, np.reshape(wire.term_ranges, (-1, 2))
        if not (wire.held or self.datapath.port_of(wire)) and np.isfinite(ranges).all():
            return [(-math.inf, math.inf)] * len(wire.terms)
        # Two terms that have poles could cancel, but only within a step of both poles.
        ranges = np.where(np.isinf(ranges), np.sign(ranges) * (span + abs(wire.high)), ranges)
        ranges = np.clip(ranges, -1e3 * (span + abs(wire.high)), 1e3 * (span + abs(wire.high)))
        others = ranges.sum(axis=0) - ranges + wire.bias
        return [(wire.low - most - span / 4, wire.high - least + span / 4) for least, most in others]

    def _product(self, wire: Wire) -> Fixed:
        def operand(factor: Wire, other: Wire) -> Fixed:
            prices = self.prices[wire, factor]
            importance = float(wire.importance @ np.nan_to_num(other.values, posinf=0, neginf=0) ** 2)
            size = max(abs(factor.low), abs(factor.high))
            # A bit of one operand costs a LUT for each bit of the other, which has about as many.
            bits = max(math.log2(size / worthwhile_step(importance, prices.error, 10)), 1)
            wanted = min(worthwhile_step(importance, prices.error, 1 if prices.dsp else bits / 2 + 2), size / 2)
            unsettled = factor.port in self.unsettled

            def build(builder: IntegerBuilder, value: Fixed) -> Fixed:
                if unsettled:
                    # Only the port's width is wanted here. It is then aligned, and the circuit is built again.
                    value = truncated(builder, value, doublings(value.step, wanted))
                    value = Fixed(value.place, round(value.offset / value.step) * value.step, value.step)
                return counted_from(builder, value, 0, wanted)

            return self._staged((wire, factor), _STRAIGHT, build, wanted, unsettled)

        a, b = map(operand, wire.operands, wire.operands[::-1])
        prices, step = self.prices[wire, wire.operands[0]], a.step * b.step
        rows = min(width(*self.builder.ranges[factor.place]) for factor in (a, b)) / 2
        # Each row adds its own rounding, and takes two LUTs for each bit.
        wanted = worthwhile_step(1.3 * rows * wire.importance.sum(), prices.error, 2 * rows)
        value, slip = product(self.builder, a.place, b.place, doublings(step, wanted), dsp=prices.dsp)
        self.circuit.slips[wire] = slip * abs(step)
        return Fixed(value.place, value.offset * step, value.step * step)

    def _compare(self, wire: Wire) -> Fixed:
        ((source, curve),) = wire.terms.items()
        value, drop = self.values[source], 0
        if source.port not in self.fixed:
            near = (
                source.importance.sum()
                if source.kind == "input"
                else source.importance.max() * len(source.values) / 100
            )
            drop = max(doublings(value.step, worthwhile_step(near, self.prices[wire, source].error, 0.4)), 0)
        position, rising = (-wire.bias / curve.gain - value.offset) / value.step, curve.gain * value.step > 0
        first = math.ceil(position - 1e-9) if rising else math.floor(position + 1e-9) + 1
        if source.kind == "input" and source.port not in self.fixed:
            on_edge = trailing_zeros((first + (1 << _HAIR_BITS - 1)) >> _HAIR_BITS) + _HAIR_BITS
            drop = min(on_edge, 62) if on_edge > _HAIR_BITS + 6 else drop
        first = (first + (1 << drop >> 1)) >> drop << drop
        self.circuit.edges[wire] = value.offset + (first - 0.5) * value.step
        above = self.builder.compare(value.place, first)
        return Fixed(above if rising else self.builder.negate(above), 0, 1)

    def _gate(self, wire: Wire) -> Fixed:
        assert wire.gate
        truths = tuple(self.values[truth].place for truth in wire.operands)
        return Fixed(self.builder.add(replace(wire.gate, sources=truths)), 0, 1)

    def _select(self, wire: Wire) -> Fixed:
        condition, if_true, if_false = (self.values[operand] for operand in wire.operands)
        wanted = worthwhile_step(wire.importance.sum(), self.prices[wire, wire.operands[0]].error, 1)
        value, slip = chosen(self.builder, condition.place, if_true, if_false, wanted)
        self.circuit.slips[wire] = slip
        return value

    def _confined(self, wire: Wire, value: Fixed) -> Fixed:
        """Clamp a wire that saturates, or whose codes reach far beyond the values that can occur."""
        low, high = self.builder.ranges[value.place]
        first, last = sorted((end - value.offset) / value.step for end in (wire.low, wire.high))
        if (
            wire.kind == "input"
            or self.datapath.port_of(wire)
            or not (wire.held or high - low > 4 * (last - first + 8))
        ):
            return value
        first, last = math.floor(first) - 1, math.ceil(last) + 1
        rebased = self.builder.sum([(value.place, 1)], -first)
        place = self.builder.clamp(rebased, 0, last - first, flagged=wire.held and not wire.harmless)
        least, most = sorted(value.offset + end * value.step for end in (first, last))
        self.circuit.clamps[wire] = least, most
        return Fixed(place, value.offset + first * value.step, value.step)
