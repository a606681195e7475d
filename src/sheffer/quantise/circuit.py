"""From a datapath to an integer graph, at a given price of error."""

import math
from collections.abc import Mapping

import numpy as np

from sheffer.cells import Design, IntegerBuilder, Port
from sheffer.cells.intervals import width
from sheffer.cells.kinds import Mul
from sheffer.cells.rewrites import narrow_inputs
from sheffer.quantise.curves import Curve
from sheffer.quantise.datapath import Datapath, Variable, Wire, curve_range
from sheffer.quantise.fixed import (
    Fixed,
    Prices,
    counted_from,
    doublings,
    rounded,
    total,
    truncated,
    worthwhile_step,
)
from sheffer.quantise.terms import Term

_OPEN_BITS = 40  # a port starts this wide, and keeps the bits that something reads
_MOST_BITS = 44  # of a wire, so that a table's address is exact as a float, even with an exponent above it

Part = tuple[Wire, Wire]
"""A wire, and one wire that it reads: the unit in which error is traded for LUTs."""


def parts_of(datapath: Datapath) -> list[Part]:
    return [(wire, source) for wire in datapath.wires for source in (*wire.terms, *wire.factors)]


def build_design(datapath: Datapath, name: str, prices: Mapping[Part, Prices]) -> Design:
    """The circuit in which each part is the cheapest at its own prices."""
    variables = datapath.variables
    fixed = {number for number, variable in enumerate(variables) if variable.port}
    ports = [variable.port or _open_port(variable) for variable in variables]
    design = _Circuit(datapath, ports, fixed, prices).design(name)
    multiplied = {factor.port for wire in datapath.wires for factor in wire.factors}
    settled = {n for n, variable in enumerate(variables) if variable.gaps or n in multiplied} - fixed
    if not settled:
        return design
    ports = [
        aligned_port(variable, design.inputs[number].bits) if number in settled else ports[number]
        for number, variable in enumerate(variables)
    ]
    return _Circuit(datapath, ports, fixed | settled, prices).design(name)


def _open_port(variable: Variable) -> Port:
    """Equal cells over the range, so that dropping a low bit gives the same kind of port."""
    step = (variable.high - variable.low) / 2**_OPEN_BITS
    return Port(name=variable.name, bits=_OPEN_BITS, offset=variable.low + step / 2, step=step)


def aligned_port(variable: Variable, bits: int) -> Port:
    """A port whose values are whole steps from zero, as a multiplier needs. It has room for a missing code."""
    bits = max(bits, 2)
    step = (variable.high - variable.low) / (2**bits - 1 - variable.gaps)
    offset = (round(variable.low / step) - variable.gaps) * step
    return Port(name=variable.name, bits=bits, offset=offset, step=step, missing_code=0 if variable.gaps else None)


class _Circuit:
    def __init__(self, datapath: Datapath, ports: list[Port], fixed: set[int], prices: Mapping[Part, Prices]) -> None:
        self.datapath, self.ports, self.fixed, self.prices = datapath, ports, fixed, prices
        self.builder = IntegerBuilder([port.code_range for port in ports])
        self.values: dict[Wire, Fixed] = {}
        for wire in datapath.wires:
            self.builder.origin = wire.origin
            build = {"input": self._input, "sum": self._sum, "product": self._product}[wire.kind]
            value = self._confined(wire, build(wire))
            self.values[wire] = truncated(self.builder, value, width(*self.builder.ranges[value.place]) - _MOST_BITS)

    def design(self, name: str) -> Design:
        builder, result, port = self.builder, self.values[self.datapath.output], self.datapath.output_port
        if port is None:
            low, high = builder.ranges[result.place]
            port = Port(name=name, bits=width(low, high), signed=low < 0, offset=result.offset, step=result.step)
            place = result.place
        else:
            result = rounded(builder, result, port.offset or 0, doublings(result.step, port.step or 1))
            place = builder.clamp(result.place, *port.value_codes)
        integer, inputs = narrow_inputs(builder.graph([place]), self.ports, self.fixed)
        return Design(inputs=tuple(inputs), outputs=(port,), real=self.datapath.real, integer=integer)

    def _input(self, wire: Wire) -> Fixed:
        port, code = self.ports[wire.port], self.builder.input(wire.port)
        if wire.fill is not None and port.missing_code is not None:
            stand_in = self.builder.const(int(port.encode(np.array(wire.fill))))
            code = self.builder.select(self.builder.compare(code, port.missing_code + 1), code, stand_in)
        if port.labels is None and (variable := self.datapath.variables[wire.port]).port:
            # The user's port may reach beyond the range that the tables are made for.
            ends = port.encode(np.array([variable.low, variable.high])).tolist()
            code = self.builder.clamp(code, *ends)
        return Fixed(code, port.offset or 0, port.step or 1) if port.is_linear else Fixed(code, 0, 1)

    def _sum(self, wire: Wire) -> Fixed:
        unit, terms = self._unit(wire), []
        for (source, curve), limits in zip(wire.terms.items(), self._limits(wire), strict=True):
            smooth = source.kind != "input" or self.ports[source.port].labels is None
            prices = self.prices[wire, source]
            term = Term(
                self.builder,
                curve,
                source,
                self.values[source],
                wire.importance,
                unit,
                prices,
                limits,
                smooth,
            )
            terms.append(term.build())
        return total(self.builder, terms, wire.bias, unit)

    def _unit(self, wire: Wire) -> float:
        """The wire's step, up to a power of two: the one that makes its neighbours cheapest."""
        if wire is self.datapath.output and self.datapath.output_port:
            return self.datapath.output_port.step or 1
        readers: list[Curve] = [reader.terms[wire] for reader in self.datapath.wires if wire in reader.terms]
        for curve in readers:
            if curve.kind == "exp" and abs(curve.rate) * (wire.high - wire.low) > 2:
                return -math.log(2) / curve.rate
        for source, curve in wire.terms.items():
            if curve.kind == "line" and curve.gain:
                return abs(curve.gain * self.values[source].step)
        return 1.02 * (wire.high - wire.low) or 1.0

    def _limits(self, wire: Wire) -> list[tuple[float, float]]:
        """For each term, the values past which the sum is out of range whatever the other terms are."""
        if not (wire.held or (wire is self.datapath.output and self.datapath.output_port)):
            return [(-math.inf, math.inf)] * len(wire.terms)
        span = wire.high - wire.low
        ranges = np.array([curve_range(curve, source) for source, curve in wire.terms.items()])
        ranges = np.clip(ranges, -1e3 * (span + abs(wire.high)), 1e3 * (span + abs(wire.high)))
        others = ranges.sum(axis=0) - ranges + wire.bias
        return [(wire.low - most - span / 4, wire.high - least + span / 4) for least, most in others]

    def _product(self, wire: Wire) -> Fixed:
        operands = []
        for factor, other in zip(wire.factors, wire.factors[::-1], strict=True):
            importance, price = float(wire.importance @ other.values**2), self.prices[wire, factor].error
            size = max(abs(factor.low), abs(factor.high))
            # A bit of one operand costs two LUTs for each bit of the other, which has about as many.
            bits = max(math.log2(size / worthwhile_step(importance, price, 20)), 1)
            wanted, value = (
                min(worthwhile_step(importance, price, 2 * bits + 2), size / 2),
                self.values[factor],
            )
            if factor.kind == "input" and factor.port not in self.fixed:
                # Only the port's width is wanted here. It is then aligned, and the circuit is built again.
                value = truncated(self.builder, value, doublings(value.step, wanted))
                value = Fixed(value.place, round(value.offset / value.step) * value.step, value.step)
            operands.append(counted_from(self.builder, value, 0, wanted))
        place = self.builder.add(Mul((operands[0].place, operands[1].place)))
        return Fixed(place, 0, operands[0].step * operands[1].step)

    def _confined(self, wire: Wire, value: Fixed) -> Fixed:
        """Clamp a wire that saturates, or whose codes reach far beyond the values that can occur."""
        low, high = self.builder.ranges[value.place]
        first, last = sorted((end - value.offset) / value.step for end in (wire.low, wire.high))
        is_fixed_output = wire is self.datapath.output and self.datapath.output_port
        if wire.kind == "input" or is_fixed_output or not (wire.held or high - low > 4 * (last - first + 8)):
            return value
        first = math.floor(first) - 1
        rebased = self.builder.sum([(value.place, 1)], -first)
        place = self.builder.clamp(rebased, 0, math.ceil(last) + 1 - first, flagged=wire.held)
        return Fixed(place, value.offset + first * value.step, value.step)
