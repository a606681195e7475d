import itertools

import numpy as np
import pytest
from amaranth.sim import Simulator
from support import (
    builder_for,
    by_hand,
    design_of,
    in_verilator,
    on_both,
    on_pipeline,
    plain_port,
    random_codes,
    random_design,
)

from sheffer.cells import Port, kinds
from sheffer.hdl import Pipeline, to_verilog
from sheffer.hdl.schedule import schedule
from sheffer.quantise import eml_cell


def in_amaranth(core, codes):
    results = []

    async def bench(context):
        for row in [*codes, *[None] * core.latency]:
            if context.get(core.valid_out):
                results.append([context.get(getattr(core, name)) for name in [*core.output_names, "saturated"]])
            context.set(core.valid_in, row is not None)
            for name, code in zip(core.input_names, row or [], strict=False):
                context.set(getattr(core, name), code)
            await context.tick()

    simulator = Simulator(core)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return results


@pytest.mark.parametrize("seed", range(24))
def test_random_designs_at_any_period(seed):
    design = random_design(seed, cells=20)
    codes = random_codes(design.inputs, 40, seed).tolist()
    core = Pipeline(design, period_ns=[2, 5, 1000][seed % 3])
    assert in_amaranth(core, codes) == [by_hand(design.integer, row) for row in codes]


@pytest.mark.parametrize("period_ns", [3, 1000])
def test_a_large_random_design_in_verilator(period_ns):
    design = random_design(period_ns, cells=200)
    codes = random_codes(design.inputs, 500)
    assert in_verilator(design, codes, period_ns).tolist() == [by_hand(design.integer, row) for row in codes]


def test_a_shorter_period_takes_more_stages():
    design = random_design(1, for_fabric=True)  # with no DSP, which alone is slower than 4 ns
    plans = [schedule(design, period) for period in (1000, 10, 4)]
    assert 1 == plans[0].latency < plans[1].latency < plans[2].latency
    assert plans[1].period_ns <= 10 and plans[2].period_ns <= 4


def test_one_rounding_rule_and_negation_of_the_most_negative_code():
    ports = [plain_port("x", 5, signed=True)]
    builder, (x,) = builder_for(ports)
    design = design_of(builder, ports, [builder.round(x, 2), builder.sum([(x, -1)])])
    codes = [[-16], [-7], [-6], [-5], [-2], [-1], [1], [2], [5], [6], [15]]
    rounded = [-4, -2, -1, -1, 0, 0, 0, 1, 1, 2, 4]
    wanted = [[nearest, -code, 0] for nearest, (code,) in zip(rounded, codes, strict=True)]
    assert on_both(design, codes) == wanted
    coarse_port = Port(name="x", bits=5, signed=True, offset=0.0, step=4.0)
    assert coarse_port.encode(np.array(codes)[:, 0]).tolist() == rounded


@pytest.mark.parametrize("period_ns", [2.5, 1000])
def test_no_term_or_class_is_dropped_and_the_lowest_index_wins_ties(period_ns):
    ports = [plain_port(f"s{k}", 2, signed=True) for k in range(26)]
    builder, splans = builder_for(ports)
    bits = [builder.compare(score, 0) for score in splans]
    outputs = [builder.sum((term, 1) for term in terms[:count]) for terms in (splans, bits) for count in (1, 3, 5)]
    outputs += [builder.add(kinds.Argmax(tuple(splans[:count]))) for count in (1, 2, 3, 26)]
    design = design_of(builder, ports, outputs)
    ties = [[int(k in pair) for k in range(26)] for pair in itertools.combinations_with_replacement(range(26), 2)]
    rows = ties + [[level] * 26 for level in (-2, 0, 1)] + random_codes(ports, 200).tolist()
    wanted = [
        [sum(terms[:count]) for terms in (row, [int(v >= 0) for v in row]) for count in (1, 3, 5)]
        + [row.index(max(row[:count])) for count in (1, 2, 3, 26)]
        + [0]
        for row in rows
    ]
    # Rows go in back to back, so a path of another depth would mix neighbours.
    assert on_both(design, rows, period_ns) == wanted


@pytest.mark.parametrize("bits", [11, 16])
def test_nothing_wraps_at_the_end_codes(bits):
    ports = [plain_port("a", bits), plain_port("b", bits, signed=True), plain_port("c", bits, signed=True)]
    builder, (a, b, c) = builder_for(ports)
    outputs = [
        builder.sum([(a, 7), (b, -5), (c, 3)], -1),
        builder.add(kinds.Mul((b, c))),
        builder.add(kinds.Mul((a, b))),
    ]
    rows = list(itertools.product((0, 2**bits - 1), *[(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)] * 2))
    wanted = [[7 * a - 5 * b + 3 * c - 1, b * c, a * b, 0] for a, b, c in rows]
    design = design_of(builder, ports, outputs)
    assert (on_both(design, rows) if bits == 11 else on_pipeline(design, rows).tolist()) == wanted


@pytest.mark.parametrize(("bits", "step"), [(8, 1 / 4), (16, 1 / 1024)])
def test_a_bare_eml_cell_saturates_and_takes_the_magnitude(bits, step):
    u, v = (Port(name=name, bits=bits, signed=True, offset=0.0, step=step) for name in "uv")
    design = eml_cell(u, v, Port(name="y", bits=16, signed=True, offset=0.0, step=1 / 256))
    codes = design.encode(np.array([[20.0, 1], [0, 0], [0, -1]]))
    wanted = [[32767, 1], [32767, 1], [256, 0]]
    assert design.circuit.evaluate(codes).tolist() == on_pipeline(design, codes).tolist() == wanted


def test_users_text_stays_inside_its_comment():
    ports = [plain_port("*/ x `define\nendmodule", 2), plain_port("/* synthesis translate_off */", 2)]
    builder, (a, b) = builder_for(ports)
    design = design_of(builder, ports, [builder.sum([(a, 1), (b, 1)])])
    header = [line for line in to_verilog(Pipeline(design)).splitlines() if line.startswith("// in_")]
    assert len(header) == 2 and not set("*`") & set("".join(header))
    assert on_both(design, [[3, 2]]) == [[5, 0]]
