import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import builder_for, by_hand, plain_port, random_codes, random_design

from sheffer.cells import Builder, Graph, kinds
from sheffer.cells.intervals import TooWideError, extreme, integer_ranges, real_bounds, width
from sheffer.cells.lowering import lower, signed_digits
from sheffer.cells.rewrites import merge_sums, narrow_inputs, split_eml

seeds = st.integers(0, 10**6)


@given(seeds)
def test_evaluation_matches_plain_python(seed):
    design = random_design(seed)
    codes = random_codes(design.inputs, 30, seed)
    assert design.circuit.evaluate(codes).tolist() == [by_hand(design.integer, row) for row in codes]


@given(seeds)
def test_rewrites_are_bit_exact_and_ranges_hold_every_value(seed):
    design = random_design(seed)
    codes = random_codes(design.inputs, 300, seed)
    for rewrite in (merge_sums, lower):
        graph = rewrite(design.circuit, design.code_ranges)
        assert (graph.evaluate(codes) == design.circuit.evaluate(codes)).all()
        for values, (low, high) in zip(graph.trace(codes), integer_ranges(graph, design.code_ranges), strict=True):
            assert low <= values.min() and values.max() <= high


def test_narrowed_ports_give_the_same_answers_for_real_values():
    ports = [plain_port("a", 8), plain_port("b", 8, signed=True), plain_port("fixed", 8)]
    builder, (a, b, c) = builder_for(ports)
    graph = builder.graph([builder.compare(a, 96), builder.slice(b, 3), builder.compare(b, -16), builder.slice(c, 4)])
    narrow, narrow_ports = narrow_inputs(graph, ports, fixed={2})
    assert [port.bits for port in narrow_ports] == [3, 5, 8]
    values = np.arange(-140, 270, 0.25)

    def answers(graph, ports):
        return graph.evaluate(np.column_stack([port.encode(values) for port in ports]))

    assert (answers(narrow, narrow_ports) == answers(graph, ports)).all()


def test_split_eml_cancels_and_drops_the_unused_half():
    builder = Builder()
    x, one = builder.input(0), builder.const(1.0)
    graph = builder.graph([builder.add(kinds.Eml((x, builder.add(kinds.Eml((x, one))))))])
    split = split_eml(graph)
    assert [cell.kind for cell in split.cells] == ["input", "exp", "sum"]
    rows = np.array([[-1.0], [0.5]])
    assert split.evaluate(rows) == pytest.approx(np.exp(rows) - rows)
    assert graph.evaluate(rows) == pytest.approx(np.exp(rows) - rows)


def test_subdivision_tightens_a_loose_interval():
    builder = Builder()
    x = builder.input(0)
    graph = builder.graph([builder.add(kinds.Mul((x, builder.sum([(x, -1.0)], 1.0))))])
    box = np.array([[0.0], [1.0]])
    assert real_bounds(graph, box[:1], box[1:])[-1][1] == 1
    found = extreme(graph, graph.outputs[0], box, largest=True)
    assert found.reached == pytest.approx(0.25) and 0.25 <= found.bound < 0.26


@given(st.integers(-(2**40), 2**40))
def test_signed_digits_and_widths(number):
    digits = signed_digits(number)
    assert sum(digits) == number and all(digit.bit_count() == 1 for digit in digits)
    assert len(digits) <= number.bit_count()
    bits = width(min(number, -1), max(number, 0))
    assert -(2 ** (bits - 1)) <= number < 2 ** (bits - 1)


def test_a_wire_that_would_wrap_is_refused():
    builder, (x,) = builder_for([plain_port("x", 32)])
    with pytest.raises(TooWideError, match="64 bits"):
        builder.add(kinds.Mul((x, x)))


def test_a_graph_cannot_read_forwards():
    with pytest.raises(ValueError, match="does not come before"):
        Graph((kinds.Compare((0,), 1),), (0,))
