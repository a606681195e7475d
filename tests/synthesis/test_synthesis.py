from dataclasses import replace

import pytest
from support import builder_for, design_of, plain_port

from sheffer import ToolError
from sheffer.hdl import Pipeline, describe_ports, to_verilog
from sheffer.hdl.schedule import schedule
from sheffer.parts import PARTS
from sheffer.synthesis import Area, Netlist, Timing, best_netlist, place_and_route, synthesize
from sheffer.tools import run_yowasp


def adder(bits):
    ports = [plain_port("a", bits), plain_port("b", bits)]
    builder, (a, b) = builder_for(ports)
    core = Pipeline(design_of(builder, ports, [builder.sum([(a, 1), (b, 1)])]))
    return to_verilog(core), describe_ports(core)


@pytest.mark.parametrize(("part", "slowest", "fastest"), [("ecp5-85f", 150, 400), ("ice40-up5k", 20, 100)])
def test_a_wide_adder_takes_a_lut_and_a_register_for_each_bit(part, slowest, fastest):
    # Its 145 pins are more than the UP5K's package has.
    netlist = synthesize(*adder(47), PARTS[part])[0]
    assert 47 <= netlist.area.lut4 <= 49
    assert (netlist.area.ff, netlist.area.bram, netlist.area.dsp) == (48 + 1, 0, 0)
    timing = place_and_route(netlist, PARTS[part], 50, 3)
    assert timing.fmax_mhz == sorted(timing.fmax_by_seed)[1] and slowest < timing.fmax_mhz < fastest


def test_a_tool_that_fails_gives_its_name_and_its_log():
    verilog, ports = adder(2)
    with pytest.raises(ToolError, match=r"(?s)yosys failed\. Its log is .*yosys\.log.*syntax error"):
        synthesize(verilog.replace("endmodule", "oops", 1), ports, PARTS["ecp5-85f"])


def test_an_error_late_in_synthesis_is_not_lost(tmp_path):
    (tmp_path / "core.v").write_text(adder(2)[0])
    with pytest.raises(ToolError, match="No such command: oops"):
        run_yowasp("yosys", ["-q", "-p", "read_verilog core.v; synth_ice40; oops"], tmp_path)


def test_each_stage_is_timed_by_itself():
    ports = [plain_port("a", 40), plain_port("b", 40)]
    builder, (a, b) = builder_for(ports)
    total = builder.sum([(builder.slice(builder.sum([(a, 1), (b, 1)]), 38), 1)])
    design = design_of(builder, ports, [builder.gate("xor", *(builder.slice(total, k, 1) for k in (0, 1)))])
    whole = schedule(design, 1000)
    after = tuple(int(cell.kind == "gate") for cell in whole.graph.cells)
    core = Pipeline(design, cut=replace(whole, stages=after))
    netlist = synthesize(to_verilog(core), describe_ports(core), PARTS["ecp5-85f"])[0]
    timing = place_and_route(netlist, PARTS["ecp5-85f"], 50, 1, 2)
    assert (
        timing.stage_ns[0] == pytest.approx(1000 / timing.fmax_mhz)
        and 0.5 < timing.stage_ns[1] < timing.stage_ns[0] - 0.8
    )


def test_the_netlist_is_chosen_by_the_clock_and_then_by_area_times_delay(monkeypatch):
    speeds = {100: 90, 104: 110, 110: 112, 200: 400}
    netlists = [Netlist(Area(luts, 0, 0, 0), "", "") for luts in speeds]
    monkeypatch.setattr(
        "sheffer.synthesis.routing.place_and_route", lambda own, *_: Timing((speeds[own.area.lut4],), "")
    )
    chosen = [best_netlist(netlists, None, *aims).area.lut4 for aims in ((50,), (111,), (300,), (50, 103))]
    assert chosen == [104, 110, 110, 100]
