import pytest
from support import builder_for, design_of, plain_port

from sheffer import ToolError
from sheffer.hdl import Pipeline, describe_ports, to_verilog
from sheffer.parts import PARTS
from sheffer.synthesis import place_and_route, synthesize
from sheffer.tools import run_yowasp


def adder(bits):
    ports = [plain_port("a", bits), plain_port("b", bits)]
    builder, (a, b) = builder_for(ports)
    core = Pipeline(design_of(builder, ports, [builder.sum([(a, 1), (b, 1)])]))
    return to_verilog(core), describe_ports(core)


@pytest.mark.parametrize(("part", "slowest", "fastest"), [("ecp5-85f", 150, 400), ("ice40-up5k", 20, 100)])
def test_a_wide_adder_takes_a_lut_and_a_register_for_each_bit(part, slowest, fastest, monkeypatch):
    monkeypatch.undo()  # All three placements run.
    # Its 145 pins are more than the UP5K's package has.
    netlist = synthesize(*adder(47), PARTS[part])
    assert 47 <= netlist.area.lut4 <= 49
    assert (netlist.area.ff, netlist.area.bram, netlist.area.dsp) == (48 + 1, 0, 0)
    timing = place_and_route(netlist, PARTS[part], 50)
    assert timing.fmax_mhz == sorted(timing.fmax_by_seed)[1] and slowest < timing.fmax_mhz < fastest


def test_a_tool_that_fails_gives_its_name_and_its_log():
    verilog, ports = adder(2)
    with pytest.raises(ToolError, match=r"(?s)yosys failed\. Its log is .*yosys\.log.*syntax error"):
        synthesize(verilog.replace("endmodule", "oops", 1), ports, PARTS["ecp5-85f"])


def test_an_error_late_in_synthesis_is_not_lost(tmp_path):
    (tmp_path / "core.v").write_text(adder(2)[0])
    with pytest.raises(ToolError, match="No such command: oops"):
        run_yowasp("yosys", ["-q", "-p", "read_verilog core.v; synth_ice40; oops"], tmp_path)
