import itertools
from dataclasses import replace

import numpy as np
import pytest
from support import builder_for, by_hand, design_of, in_icarus, plain_port, random_codes, random_design

from sheffer.cells import kinds
from sheffer.cells.cost import is_wiring
from sheffer.cells.estimate import estimate
from sheffer.cells.intervals import integer_ranges
from sheffer.cells.lowering import Style, lower
from sheffer.cells.technology import ECP5, technology_of
from sheffer.flow.closing import closed, limit_of
from sheffer.hdl import Pipeline, describe_ports, to_verilog
from sheffer.hdl.schedule import Plan, planned, schedule
from sheffer.synthesis import Timing


@pytest.mark.parametrize("style", [Style(4, 2), Style(4, 4), Style(6, None), Style(6, 2)], ids=repr)
def test_every_style_gives_the_same_numbers(style):
    for seed in range(12):
        design = random_design(seed, cells=20)
        codes = random_codes(design.inputs, 30, seed)
        lowered = lower(design.circuit, design.code_ranges, style)
        assert lowered.evaluate(codes).tolist() == [by_hand(design.integer, row) for row in codes]
        ranges = integer_ranges(lowered, design.code_ranges)
        assert all(len(c.sources) + bool(c.bias) <= 2 or is_wiring(c, ranges) for c in lowered.cells if c.kind == "sum")


@pytest.mark.parametrize(("part", "rows", "stages"), [("ecp5-85f", 2, 5), ("zynq-zu3eg", 4, 1)])
def test_compressor_trees_in_icarus(part, rows, stages):
    design = random_design(3, cells=30)
    core, codes = (
        Pipeline(design, cut=planned(design, Plan(rows, stages), technology_of(part))),
        random_codes(design.inputs, 40),
    )
    assert in_icarus(to_verilog(core), describe_ports(core), codes) == [by_hand(design.integer, row) for row in codes]


@pytest.mark.parametrize(("count", "size"), [(3, 1), (5, 1), (5, 2), (7, 2)])
def test_a_final_among_many_gives_the_first_of_the_largest(count, size, monkeypatch):
    monkeypatch.setattr("sheffer.cells.argmax._group_size", lambda *_: size)
    ports = [plain_port(f"s{k}", 2) for k in range(count)]
    builder, scores = builder_for(ports)
    design = design_of(builder, ports, [builder.add(kinds.Argmax(tuple(scores)))])
    rows = list(itertools.product(range(4), repeat=count))
    answers = lower(design.circuit, design.code_ranges).evaluate(np.array(rows))[:, 0]
    assert answers.tolist() == [row.index(max(row)) for row in rows]


def parity(bits):
    ports = [plain_port(f"x{k}", 1) for k in range(bits)]
    builder, inputs = builder_for(ports)
    total = inputs[0]
    for bit in inputs[1:]:
        total = builder.gate("xor", total, bit)
    return design_of(builder, ports, [total])


def test_gates_are_packed_to_the_size_of_the_lut():
    for inputs, luts in ((4, 10), (6, 6)):
        technology = replace(ECP5, lut_inputs=inputs, area=ECP5.area._replace(gates=1.0))
        assert estimate(parity(31), technology).luts == luts


def test_a_table_that_widens_goes_after_the_register_if_there_is_time():
    ports = [plain_port("a", 3), plain_port("b", 40), plain_port("c", 40)]
    builder, (a, b, c) = builder_for(ports)
    first = builder.sum([(b, 1), (c, 1)])
    outputs = [
        builder.table(a, [1000 * k**2 + k for k in range(8)]),
        builder.sum([(builder.slice(first, 1), 1), (c, -1)]),
    ]
    cut = planned(design_of(builder, ports, outputs), Plan(None, 2), ECP5)
    assert [stage for cell, stage in zip(cut.graph.cells, cut.stages, strict=True) if cell.kind == "table"] == [1]


@pytest.mark.parametrize(("slowness", "stages"), [(0.76, 3), (1.0, 4), (1.4, 6)])
def test_routing_corrects_the_number_of_stages_either_way(slowness, stages):
    """A chain of 12 LUTs, in a clock that has room for 3.1 of them as they are estimated."""
    design = parity(37)
    whole = schedule(design, 1000)
    lut_ns = max(whole.delays)
    period = ECP5.register_ns + 3.1 * lut_ns

    def routed(cut):
        luts = np.bincount(cut.stages, np.array(whole.delays) > 0)
        stage_ns = ECP5.register_ns + luts * lut_ns * slowness
        return Timing((1000 / stage_ns.max(),), "", tuple(stage_ns))

    found = closed(schedule(design, period), 1000 / period, routed)
    assert found.latency == stages and routed(found).fmax_mhz >= 1000 / period
    assert planned(design, found.plan, ECP5).stages == found.stages


def test_a_clock_out_of_reach_names_the_cell_that_limits_it():
    ports = [plain_port("a", 30), plain_port("b", 30)]
    builder, (a, b) = builder_for(ports)
    design, tries = design_of(builder, ports, [builder.compare(builder.sum([(a, 1), (b, 1)]), 5 << 28)]), []
    found = closed(schedule(design, 1), 1000, lambda cut: tries.append(cut) or Timing((1000 / cut.period_ns,), ""))
    assert len(tries) == 1
    assert limit_of(found, []) == "Stage 1 limits it, with only an adder of 31 bits, which no register can split."
