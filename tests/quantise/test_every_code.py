"""The exp, ln and gate cells as Verilog, on every code at each small width."""

from itertools import product

import mpmath
import numpy as np
import pytest
from support import builder_for, design_of, on_both, on_pipeline, plain_port

from sheffer.cells import Port
from sheffer.cells.words import Word
from sheffer.quantise import exp_cell, ln_cell


@pytest.mark.parametrize("function", ["exp", "ln"])
def test_exp_and_ln_from_2_to_10_bits(function):
    """All the widths are one core, whose input is cut short for each."""
    ports = [plain_port("code", 10)]
    builder, (code,) = builder_for(ports)
    outputs, exact = [], []
    for bits in range(2, 11):
        x = Port(name="x", bits=bits, offset=-2.0 if function == "exp" else 2.0**-bits, step=4 / 2**bits)
        y = Port(name="y", bits=bits + 2, signed=True, offset=0.0, step=4 / 2**bits)
        design = {"exp": exp_cell, "ln": ln_cell}[function](x, y)
        assert all(len(cell.entries) <= 2**bits for cell in design.integer.cells if cell.kind == "table")
        own = builder.slice(code, 0, bits)
        outputs += builder.copy(design.integer, lambda _, cell, own=own: own if cell.kind == "input" else None)
        exact.append([getattr(mpmath, function)(x.offset + x.step * (k % 2**bits)) / y.step for k in range(1024)])
    found = on_pipeline(design_of(builder, ports, outputs), np.arange(1024)[:, None])
    assert abs(found[:, :-1] - np.array(exact, float).T).max() < 1 and not found[:, -1].any()


@pytest.mark.parametrize("bits", range(12, 17))
def test_the_fabrics_exp_and_log_on_every_word(bits):
    word = Word(bits)
    powers, values, one = (
        np.arange(-word.largest - 1, word.largest + 1),
        np.arange(1, word.largest + 1),
        2**word.fraction_bits,
    )
    assert abs(word.exp2(powers) - 2 ** (powers / one + word.unit_octave)).max() < 3
    assert abs(word.log2(values) - (np.log2(values) - word.unit_octave) * one).max() < 3


def test_every_gate_and_every_threshold_up_to_5_bits():
    ports = [plain_port("a", 1), plain_port("b", 1)]
    builder, (a, b) = builder_for(ports)
    forms = list(product(["and", "or", "xor"], product([False, True], repeat=2)))
    design = design_of(builder, ports, [builder.gate(op, a, b, invert) for op, invert in forms])
    rows, least = list(product((0, 1), repeat=2)), {"and": (2,), "or": (1, 2), "xor": (1,)}
    assert on_both(design, rows) == [[*((a ^ i) + (b ^ j) in least[op] for op, (i, j) in forms), 0] for a, b in rows]
    ports = [plain_port(f"x{bits}{signed}", bits, signed) for bits in range(1, 6) for signed in (False, True)]
    builder, codes = builder_for(ports)
    levels = [(k, level) for k, port in enumerate(ports) for level in range(port.code_range[0], port.code_range[1] + 2)]
    design = design_of(builder, ports, [builder.compare(codes[k], level) for k, level in levels])
    rows = [[port.code_range[0] + k % 2**port.bits for port in ports] for k in range(32)]
    assert on_pipeline(design, rows).tolist() == [[*(row[k] >= level for k, level in levels), 0] for row in rows]
