import math
import re
from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sheffer.cells import Port
from sheffer.cells.names import is_module_name, module_name, wire_names


@given(st.integers(-4000, 4000), st.booleans())
def test_encoding_rounds_half_up_and_clips(eighths, signed):
    port = Port(name="x", bits=6, signed=signed, offset=-3.0, step=0.5)
    low, high = (-32, 31) if signed else (0, 63)
    wanted = math.floor((Fraction(eighths, 8) + 3) * 2 + Fraction(1, 2))
    assert port.encode(np.array(eighths / 8)) == min(max(wanted, low), high)


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e3), st.integers(1, 127))
def test_a_printed_threshold_is_the_first_value_of_its_code(offset, step, code):
    port = Port(name="x", bits=7, offset=offset, step=step)
    edge = port.edge(code)
    assert port.encode(np.array([edge - step / 1000, edge])).tolist() == [code - 1, code]


def test_a_missing_value_has_a_code_that_no_number_takes():
    port = Port(name="x", bits=3, offset=0.0, step=1.0, missing_code=0)
    assert port.encode(np.array([np.nan, -50, 0, 2, 50])).tolist() == [0, 1, 1, 2, 7]


def test_a_floating_point_port_is_half_precision():
    port = Port(name="x", bits=15, mantissa_bits=10, offset=0.0, step=2.0**-24)
    codes = np.arange(0x7C00)
    assert (port.decode(codes) == codes.astype(np.uint16).view(np.float16)).all()
    values = np.exp(np.random.default_rng(0).uniform(-18, 11, 1000))
    assert (port.encode(values) == values.astype(np.float16).view(np.uint16)).all()


def test_any_text_gives_legal_and_distinct_names():
    texts = [
        "module",
        "clk",
        "2nd",
        "a b",
        "a_b",
        "a_b_2",
        "Größe",
        "I",
        "i",
        "*/ x",
        "<b>",
        "=1+1",
        "温度",
        "湿度",
        "",
    ]
    wires = wire_names("in", [Port.category(text, "ab") for text in texts])
    assert len(set(wires)) == len(texts)
    assert all(re.fullmatch("in(_[a-z0-9]+)+", wire) for wire in wires)
    assert all(is_module_name(module_name(text)) for text in texts)
    assert [module_name(text) for text in ("Pump data", "table")] == ["pump_data", "core_table"]
