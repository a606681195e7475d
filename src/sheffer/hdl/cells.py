"""The hardware of each lowered cell. All of it is combinational, but for a block RAM, which takes a clock."""

import operator
from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from sheffer.cells import kinds
from sheffer.cells.cost import LONGEST_LOGIC_COMPARE, Ranges, is_sign_flip, is_wiring
from sheffer.cells.intervals import width
from sheffer.cells.rewrites import trailing_zeros

_GATES = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_LUT_ENTRIES = 16


def shape_of(bounds: tuple[int, int]) -> Shape:
    return Shape(width(*bounds), signed=bounds[0] < 0)


class Rom(wiring.Component):
    """``data = entries[address]``, in LUTs. The exp and ln cells are sums of these."""

    def __init__(self, entries: Sequence[int], address: Shape, data: Shape) -> None:
        self._entries = entries[: 1 << address.width]
        super().__init__({"address": In(address), "data": Out(data)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        with m.Switch(self.address):
            for address, entry in enumerate(self._entries[:-1]):
                with m.Case(address):
                    m.d.comb += self.data.eq(entry)
            with m.Default():
                m.d.comb += self.data.eq(self._entries[-1])
        return m


def build_cell(m: Module, cell: kinds.Cell, sources: list[Value], result: Signal, ranges: Ranges, live: int) -> None:
    """Drive ``result`` with the cell's value, of which ``live`` bits are read. ``ranges`` are those of its graph."""
    match cell:
        case kinds.Sum() if is_sign_flip(cell, ranges):
            value = Cat(sources[0][:-1], ~sources[0][-1]).as_signed()
        case kinds.Sum() if is_wiring(cell, ranges):
            value = _wiring(cell, sources)
        case kinds.Sum():
            value = _addition(m, cell, sources, result.name, live)
        case kinds.Known():
            value = sources[0]
        case kinds.Slice():
            value = sources[0].shift_right(cell.low)
            if cell.width is not None:
                value = (value & ((1 << cell.width) - 1))[: cell.width]
        case kinds.Compare():
            value = _at_least(sources[0], int(cell.threshold))
        case kinds.Gate():
            a, b = (~source if invert else source for source, invert in zip(sources, cell.invert, strict=True))
            value = _GATES[cell.op](a, b)
        case kinds.Select():
            value = Mux(*sources)
        case kinds.Row():
            factor, digit = sources
            half = factor.shift_right(1).as_signed() if factor.shape().signed else Cat(factor[1:], 0).as_signed()
            value = Mux(digit >> 1, Mux(digit[0], factor, half), Mux(digit[0], 0, ~half))
        case kinds.Mul():
            value = sources[0] * sources[1]
        case kinds.Table() if cell.block:
            m.submodules[f"{result.name}_ram"] = ram = Memory(
                shape=result.shape(), depth=len(cell.entries), init=_fitted(cell, result), attrs={"rom_style": "block"}
            )
            port = ram.read_port()
            m.d.comb += port.addr.eq(sources[0])
            value = port.data
        case kinds.Shift():
            value = sources[0] >> sources[1]
        case kinds.Table():
            value = _look_up(m, [int(entry) for entry in cell.entries], sources[0], result)
        case _:
            raise ValueError(f"a {cell.kind} cell must be lowered before it is built")
    m.d.comb += result.eq(value)


def _fitted(cell: kinds.Table, result: Signal) -> list[int]:
    """An entry that is never read need not fit the wire."""
    return [Const(int(entry), result.shape()).value for entry in cell.entries]


def _wiring(cell: kinds.Sum, sources: list[Value]) -> Value:
    if sources[0].shape().signed:
        return sources[0].shift_left(trailing_zeros(int(cell.weights[0])))
    constant, fields = int(cell.bias), dict[int, Value]()
    for source, weight in zip(sources, map(int, cell.weights), strict=True):
        fields |= {k: source if weight > 0 else ~source for k in range(weight.bit_length()) if abs(weight) >> k & 1}
        constant += min(weight, 0) * ((1 << len(source)) - 1)
    pieces, filled = [], 0
    for position in sorted(fields):
        pieces += [Const(constant >> filled, position - filled), fields[position]]
        filled = position + len(fields[position])
    return Cat(*pieces, Const(constant >> filled, (constant >> filled).bit_length()))


def _addition(m: Module, cell: kinds.Sum, sources: list[Value], name: str, bits: int) -> Value:
    terms = [(int(weight), source) for weight, source in zip(cell.weights, sources, strict=True)]
    if len(terms) == 1:
        terms.append((1, Const(int(cell.bias))))
    (weight_a, a), (weight_b, b) = sorted(terms, key=lambda term: (term[0] < 0, abs(term[0])))
    a, b = a.shift_left(trailing_zeros(weight_a)), b.shift_left(trailing_zeros(weight_b))
    # Below the second operand's lowest bit there is nothing to add.
    skip = min(trailing_zeros(weight_b), len(a) - 1, bits - 1)
    upper_a, upper_b = a.shift_right(skip), b.shift_right(skip)
    # Without `keep`, Yosys would merge a tree of adders into full adders, at half as much area again.
    total = Signal(bits - skip, name=f"{name}_total", attrs={"keep": 1})
    m.d.comb += total.eq(upper_a - upper_b if weight_b < 0 else upper_a + upper_b)
    return Cat(a[:skip], total)


def _at_least(value: Value, threshold: int) -> Value:
    if value.shape().signed:
        threshold += 1 << len(value) - 1
        value = Cat(value[:-1], ~value[-1])
    lowest = trailing_zeros(threshold)
    if len(value) - lowest > LONGEST_LOGIC_COMPARE:
        return value[lowest:] >= threshold >> lowest
    # As gates, because Yosys gives `>=` a carry chain of several times the area.
    holds = value[lowest]
    for bit in range(lowest + 1, len(value)):
        holds = value[bit] & holds if threshold >> bit & 1 else value[bit] | holds
    return holds


def _look_up(m: Module, entries: list[int], address: Value, result: Signal) -> Value:
    if len(entries) <= _LUT_ENTRIES and len(result) == 1:
        return Const(sum((entry & 1) << place for place, entry in enumerate(entries)), len(entries)) >> address
    m.submodules[f"{result.name}_rom"] = rom = Rom(entries, address.shape(), result.shape())
    m.d.comb += rom.address.eq(address)
    return rom.data
