"""Fault simulation, against changing the graph; and the vectors that it directs."""

import re
from dataclasses import replace

import numpy as np
import pytest
from support import builder_for, design_of, plain_port, random_codes, random_design, rule_design

from sheffer import CheckError
from sheffer.cells import Graph, kinds
from sheffer.hdl import Pipeline, describe_ports, to_verilog
from sheffer.sim import input_vectors, run_testbench, vectors_text
from sheffer.sim.faults import Faults


def with_cell(graph, place, cell):
    return Graph((*graph.cells[:place], cell, *graph.cells[place + 1 :]), graph.outputs)


@pytest.mark.parametrize("seed", range(6))
def test_a_fault_shows_just_where_the_changed_graph_differs(seed, monkeypatch):
    design, random = random_design(seed), np.random.default_rng(0)
    graph, codes = design.circuit, random_codes(design.inputs, 200)
    faults, values, trials, wanted = Faults(graph, design.code_ranges), graph.trace(codes), [], []
    for place in np.unique(faults.places):
        rows, found, rising = faults.met(place, values, random)
        trials.append((rows, found, np.where(rising, 1, -1)))
        forced = np.column_stack([codes[rows], (values[place][rows] + trials[-1][2]).clip(*faults.ranges[place])])
        changed = with_cell(graph, place, kinds.Input((), 4)).evaluate(forced)
        wanted += (changed != graph.evaluate(codes[rows])).any(axis=1).tolist()
    assert 0 < np.mean(wanted) < 1
    assert faults.shown(values, *map(np.concatenate, zip(*trials, strict=True))).tolist() == wanted
    monkeypatch.setattr("sheffer.sim.faults._MOST_WORK", 0)
    monkeypatch.setattr("sheffer.sim.faults._FEW_TRIALS", 150)
    hurried = faults.shown(values, *map(np.concatenate, zip(*trials, strict=True)))
    assert 0 < hurried.sum() < sum(wanted) and np.array(wanted)[hurried].all()


def test_the_vectors_show_every_threshold_and_entry_that_random_rows_miss():
    ports = [plain_port(name, 16) for name in "abcd"]
    builder, (a, b, c, d) = builder_for(ports)
    rare = builder.gate("and", builder.compare(a, 65_001), builder.compare(b, 700), (False, True))
    entries = np.random.default_rng(0).integers(1, 99, 64).tolist()
    curve = builder.round(builder.sum([(builder.table(builder.slice(c, 10), entries), 1), (builder.slice(d, 8), 1)]), 3)
    design = design_of(builder, ports, [builder.select(rare, curve, builder.const(0))])
    graph, (codes, coverage) = design.circuit, input_vectors(design, design.circuit, np.zeros((0, 4), int), 0)
    assert all(own["shown"] == own["faults"] for own in coverage.values() if own)
    mutants = []
    for place, cell in enumerate(graph.cells):
        if cell.kind == "compare":
            mutants += [with_cell(graph, place, replace(cell, threshold=cell.threshold + step)) for step in (-1, 1)]
        for k in range(64 * (cell.kind == "table")):
            step = 1 if entries[k] < max(entries) else -1
            mutants += [
                with_cell(graph, place, replace(cell, entries=(*entries[:k], entries[k] + step, *entries[k + 1 :])))
            ]

    def caught(rows):
        return np.mean([(own.evaluate(rows) != graph.evaluate(rows)).any() for own in mutants])

    assert caught(codes) == 1 and caught(random_codes(ports, len(codes))) < 0.1


def test_a_missing_output_register_is_caught():
    core = Pipeline(design := rule_design(), period_ns=1000)
    broken, count = re.subn(r"@\(posedge clk\)(\s+\S+ )<=", r"@*\1=", to_verilog(core), count=1)
    assert count == 1 and core.latency == 1
    with pytest.raises(CheckError, match=r"row \d+ of vectors"):
        run_testbench(
            broken, describe_ports(core), vectors_text(design, random_codes(design.inputs, 99)), b"", "icarus"
        )
