"""The one cost model: LUTs and delay, roughly those of an ECP5 of speed grade 8.

Training and word-length search use the formulas. `cell_cost` is for lowered graphs, and a Technology corrects it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sheffer.cells.intervals import width
from sheffer.cells.kinds import Cell, Compare, Const, Gate, Input, Known, Mul, Row, Select, Shift, Slice, Sum, Table
from sheffer.cells.rewrites import trailing_zeros
from sheffer.cells.technology import Resource

LUT_NS = 0.7  # one LUT and the wire to it
GATE_NS = 0.5  # the same among gates and counters, whose wires are short and whose depth Yosys lessens
TABLE_NS = 1.0  # the same, for an address that many LUTs read
WIDE_MUX_NS = 0.17
CARRY_NS = 1.3  # into a carry chain and out again
CARRY_BIT_NS = 0.025
LONGEST_LOGIC_COMPARE = 10  # bits; a longer comparison is faster in a carry chain
DSP_NS, BLOCK_RAM_NS = 4.2, 4.6
DSP_BITS, BLOCK_RAM_BITS, BLOCK_RAM_WIDTH = 18, 18_432, 36
DSP_LUTS, BLOCK_RAM_LUTS = 30, 50  # what one is taken to be worth, where the user allows them
LUTS_PER_VOTE = 1.7  # its share of the counters

Ranges = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Cost:
    luts: float
    delay_ns: float


WIRING = Cost(0, 0)


def compare_luts(threshold: int, bits: int) -> int:
    """``code >= threshold`` reads the bits from the threshold's lowest 1 upwards, three more in each LUT."""
    return math.ceil(max(bits - trailing_zeros(threshold) - 1, 0) / 3)


def voting_luts(votes: Any, totals: Any, biases: Any) -> float:
    """Counters and the argmax, from each class's number of votes, their total, and its bias."""
    if len(votes) == 2:
        return max(LUTS_PER_VOTE * (votes[1] - 2.5), 0)
    least = biases[votes > 0].min(initial=biases.max())
    bits = np.ceil(np.log2(np.maximum(totals + biases - least, 0) + 1)) * (votes > 0)
    counters = LUTS_PER_VOTE * np.maximum(votes - 0.6 * bits, 0).sum()
    return float(counters + 2.4 * (bits.sum() - bits.max()) + 0.6 * np.count_nonzero(votes))


def adder_luts(bits: Any) -> Any:
    """Carry cells come in pairs, and the carry out takes one."""
    return bits + 1.0


def multiplier_luts(bits_a: Any, bits_b: Any) -> Any:
    """Of a Product that keeps about as many bits as its wider factor has."""
    narrow, wide = np.minimum(bits_a, bits_b), np.maximum(bits_a, bits_b)
    return (narrow + 1) * (wide - narrow / 2 + 3.5)


def dsp_luts(bits_a: Any, bits_b: Any) -> Any:
    count = np.ceil((bits_a + 1) / DSP_BITS) * np.ceil((bits_b + 1) / DSP_BITS)
    return DSP_LUTS * count + (count - 1) * 2 * DSP_BITS


def block_ram_luts(entries: Any, bits: Any) -> Any:
    return BLOCK_RAM_LUTS * np.maximum(np.ceil(entries * bits / BLOCK_RAM_BITS), np.ceil(bits / BLOCK_RAM_WIDTH))


def _rom_bit_luts(entries: Any) -> Any:
    return np.where(entries <= 2, 0, np.maximum(entries / 16, 1) * np.where(entries > 16, 1.2, 1))


def rom_luts(entries: Any, bits: Any) -> Any:
    """``bits`` is how many change within a run of 16 entries, on average. The others cost little."""
    return _rom_bit_luts(entries) * bits


def shifter_luts(bits: Any, places: Any) -> Any:
    return 0.8 * bits * np.ceil(np.log2(np.maximum(places, 1)))


def shifter_ns(places: int) -> float:
    levels, single = divmod((places - 1).bit_length(), 2)
    return levels * float(table_ns(5)) + single * TABLE_NS


def table_ns(address_bits: Any) -> Any:
    """A slice's own multiplexers join eight LUTs. A larger table takes another LUT for each two bits."""
    return TABLE_NS + WIDE_MUX_NS * np.clip(address_bits - 4, 0, 3) + 0.6 * np.maximum(address_bits - 7, 0)


def is_sign_flip(cell: Sum, ranges: Ranges) -> bool:
    """Whether a Sum takes half of an unsigned source's span from it, which only turns its top bit."""
    low, high = ranges[cell.sources[0]]
    return cell.weights == (1,) and low >= 0 and cell.bias == -(1 << width(low, high) - 1)


def is_wiring(cell: Sum, ranges: Ranges) -> bool:
    """Whether a Sum only shifts, inverts and concatenates, so that no carry can arise."""
    if len(cell.sources) == 1 and cell.bias == 0 and cell.weights[0] > 0 and int(cell.weights[0]).bit_count() == 1:
        return True
    if is_sign_flip(cell, ranges):
        return True
    taken, bias = 0, int(cell.bias)
    for source, weight in zip(cell.sources, cell.weights, strict=True):
        low, high = ranges[source]
        field = ((1 << width(low, high)) - 1) * abs(int(weight))
        repeats_a_bit = weight > 0 and high <= 1
        if low < 0 or not (int(weight).bit_count() == 1 or repeats_a_bit) or taken & field:
            return False
        taken |= field
        bias -= field if weight < 0 else 0
    return bias >= 0 and not taken & bias


def read_bits(cell: Compare, ranges: Ranges) -> range:
    """Those from the threshold's lowest 1 upwards."""
    bits = width(*ranges[cell.sources[0]])
    return range(min(trailing_zeros(int(cell.threshold)), bits - 1), bits)


def resource_of(cell: Cell) -> Resource:
    if isinstance(cell, Mul) or (isinstance(cell, Table) and cell.block):
        return "blocks"
    named: dict[str, Resource] = {"sum": "adders", "compare": "compares", "table": "tables", "gate": "gates"}
    return named.get(cell.kind, "selects")


def cell_cost(cell: Cell, bits: int, ranges: Ranges, lut_inputs: int) -> Cost:
    """The cost of a cell of a lowered graph, whose own value has ``bits`` bits."""
    widths = [width(*ranges[source]) for source in cell.sources]
    match cell:
        case Input() | Const() | Slice() | Known():
            return WIRING
        case Sum() if is_wiring(cell, ranges):
            return WIRING
        case Sum():
            shifts = sorted(trailing_zeros(int(number)) for number in (*cell.weights, cell.bias))
            carried = max(bits - shifts[1], 1)
            return Cost(carried + carried % 2, CARRY_NS + CARRY_BIT_NS * carried)
        case Compare():
            read = len(read_bits(cell, ranges))
            if read > LONGEST_LOGIC_COMPARE:
                return Cost(read, CARRY_NS + CARRY_BIT_NS * read)
            luts = math.ceil((read - 1) / (lut_inputs - 1))
            return Cost(luts, LUT_NS * min(luts, 2))
        case Gate():
            return Cost(1, GATE_NS)
        case Mul():
            return Cost(float(dsp_luts(*widths)), DSP_NS + 2 * CARRY_NS * (max(widths) >= DSP_BITS))
        case Table() if cell.block:
            return Cost(float(block_ram_luts(len(cell.entries), bits)), BLOCK_RAM_NS)
        case Select() | Row():
            return Cost(bits, LUT_NS)
        case Shift():
            places = min(ranges[cell.sources[1]][1], widths[0]) + 1
            return Cost(float(shifter_luts(bits, places)), shifter_ns(places))
        case Table() if bits == 1 and widths[0] <= lut_inputs:
            return Cost(1, GATE_NS)
        case Table():
            address = widths[0] - (lut_inputs - 4)
            delay = float(table_ns(address)) if bits > 1 else LUT_NS * (1 + 0.5 * max(address - 4, 0))
            return Cost(table_luts(cell.entries, bits, lut_inputs), delay)
    raise ValueError(f"a {cell.kind} cell must be lowered before it has a cost")


def table_luts(entries: Sequence[float], bits: int, lut_inputs: int = 4) -> float:
    size = 1 << lut_inputs
    runs = np.pad(np.array(entries, np.int64), (0, -len(entries) % size), "edge").reshape(-1, size)
    changing = np.bitwise_or.reduce(runs ^ runs[:, :1], axis=1) & ((1 << bits) - 1)
    return float(rom_luts(max(len(entries) * 16 / size, min(len(entries), 16)), np.bitwise_count(changing).mean()))
