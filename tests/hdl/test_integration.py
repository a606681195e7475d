# amaranth: UnusedElaboratable=no
"""Cores among other Verilog, in a 4-state simulator, after synthesis, and at large sizes."""

import cProfile
import io
import json
import pstats
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy
from support import (
    builder_for,
    by_hand,
    design_of,
    in_icarus,
    lint,
    on_both,
    on_pipeline,
    plain_port,
    random_codes,
    rule_design,
)

import sheffer
from sheffer import CheckError
from sheffer.cells import kinds
from sheffer.hdl import Pipeline, describe_ports, to_verilog
from sheffer.parts import PARTS
from sheffer.prediction import csv_text
from sheffer.sim import run_testbench, vectors_text
from sheffer.synthesis import gate_level

NAMES = ["module", "clk", "2nd", "a b", "a_b", "Größe", "I", "E", "lambda", "*/ x", "<b>", "=1+1"]


def exported(design, folder, **options):
    folder.mkdir(exist_ok=True)
    (folder / "design.json").write_text(design.to_json())
    return sheffer.export(folder, **options).folder


@pytest.mark.parametrize("options", [{"clock_mhz": 300}, {"tiles": "1x1"}])
def test_no_x_after_reset_and_no_lint_in_any_file(options, tmp_path):
    out = exported(rule_design(), tmp_path, axi=True, board=None if "clock_mhz" in options else "ulx3s", **options)
    ports = json.loads((out / "rtl/ports.json").read_bytes())
    core, vectors = (out / f"rtl/{ports['top']}.v").read_text(), (out / "tb/vectors.csv").read_text()
    for around in (out / f"rtl/{ports['top']}_axi.v", *out.glob("board/shell.v")):
        lint(core, around.read_text())
    few = "".join(vectors.splitlines(keepends=True)[:60])
    program = b"".join(path.read_bytes() for path in out.glob("program.bin"))
    assert run_testbench(core, ports, few, program, "icarus")["vectors"] == 59
    with pytest.raises(CheckError, match="X"):
        run_testbench(re.sub(r"\bsaturated (<?=) [^;]*;", r"saturated \1 1'bx;", core), ports, few, program, "icarus")


def test_two_cores_share_no_module_name():
    ports = [plain_port("x", 6)]
    builder, (x,) = builder_for(ports)
    design = design_of(builder, ports, [builder.sum([(builder.table(x, range(0, 192, 3)), 1), (x, 1)])])
    cores = [Pipeline(replace(design, name=name)) for name in ("pump", "pump_2")]
    first, second = map(to_verilog, cores)
    modules = re.findall(r"^module (\S+?) ?\(", first + second, re.MULTILINE)
    assert len(modules) == len(set(modules)) == 4
    assert in_icarus(first + second, describe_ports(cores[1]), [[5]]) == [[20, 0]]


def test_any_names_give_legal_ports_and_stay_text(tmp_path, little_refining):
    *inputs, output = NAMES
    formula = {output: " + ".join(f"`{name}`" for name in inputs)}
    result = sheffer.train(formula=formula, ranges=dict.fromkeys(inputs, (0, 1)), max_nrmse=0.05, out=tmp_path)
    assert {str(symbol) for symbol in sympy.sympify(result.report["formula"]).free_symbols} == set(inputs)
    core = Pipeline(result.design)
    assert len(set(core.input_names + core.output_names)) == 12
    codes = random_codes(result.design.inputs, 5)
    assert on_pipeline(result.design, codes).tolist() == [by_hand(result.design.integer, row) for row in codes]
    printed = pd.read_csv(io.StringIO(csv_text(sheffer.predict(result, pd.DataFrame([dict.fromkeys(inputs, 0.5)])))))
    assert printed["'=1+1"][0] == pytest.approx(5.5, abs=0.3)
    report = (sheffer.report(sheffer.export(result)).folder / "report.md").read_text()
    assert r"\<b\>" in report and not re.search(r"(?m)^(?!    ).*<b>", report)


def test_every_bit_of_784_inputs_is_driven():
    ports = [plain_port(f"p{k}", 8) for k in range(784)]
    builder, pixels = builder_for(ports)
    packed = [builder.sum(zip(pixels[k : k + 7], (256**n for n in range(7)), strict=True)) for k in range(0, 784, 7)]
    design, codes = design_of(builder, ports, packed), random_codes(ports, 20)
    words = [[int.from_bytes(bytes(row[k : k + 7]), "little") for k in range(0, 784, 7)] for row in codes.tolist()]
    rows = (",".join(map(str, [*row, *own, 0])) + "\n" for row, own in zip(codes, words, strict=True))
    echoes = vectors_text(design, codes[:0]) + "".join(rows)
    assert run_testbench(to_verilog(core := Pipeline(design)), describe_ports(core), echoes)["vectors"] == 22


def ladder(levels):
    ports = [plain_port(name, 1) for name in "abc"]
    builder, (a, b, c) = builder_for(ports)
    for _ in range(levels):
        a, b, c = builder.gate("xor", c, builder.gate("and", a, b)), builder.gate("xor", a, b), a
    return design_of(builder, ports, [a, b])


def test_gates_that_reconverge_export_in_linear_work():
    def calls(levels):
        with cProfile.Profile() as profile:
            to_verilog(Pipeline(ladder(levels), period_ns=1e6))
        return pstats.Stats(profile).total_calls

    calls(1)
    assert calls(60) < 5.5 * calls(12)
    codes = np.indices((2, 2, 2)).reshape(3, -1).T
    wanted = [by_hand(ladder(40).integer, row) for row in codes]
    assert on_both(ladder(40), codes, 4) == wanted


def test_a_table_beyond_the_limit_is_refused_with_its_size():
    ports = [plain_port("x", 16)]
    builder, (x,) = builder_for(ports)
    with pytest.raises(CheckError, match=r"65,536 entries.*--bram"):
        Pipeline(design_of(builder, ports, [builder.table(x, range(1 << 16))]))


def test_a_netlist_with_block_ram_and_a_dsp_gives_the_same_outputs():
    ports = [plain_port("a", 9), plain_port("b", 12, signed=True)]
    builder, (a, b) = builder_for(ports)
    curve = builder.add(kinds.Table((a,), tuple(np.random.default_rng(0).integers(-999, 999, 512).tolist()), True))
    core = Pipeline(design := design_of(builder, ports, [builder.add(kinds.Mul((curve, b), True))]))
    gates, recipe = gate_level(to_verilog(core), describe_ports(core), PARTS["ecp5-85f"], None)
    assert "ice40" in recipe and "SB_MAC16" in gates and "RDATA" in gates
    vectors = vectors_text(design, random_codes(ports, 600))
    assert run_testbench(gates, describe_ports(core), vectors)["mismatches"] == 0


def test_simulate_replays_the_netlist_from_any_path_and_can_fail(tmp_path, monkeypatch):
    (tmp_path / "tëmp dir").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tëmp dir"))
    out = exported(rule_design(), tmp_path / "mon café")
    simulation = sheffer.simulate(out, netlist=True).report["simulation"]
    assert simulation["netlist"]["vectors"] == simulation["vectors"] and "ecp5" in simulation["netlist"]["recipe"]
    path = next(out.glob("rtl/*.v"))
    path.write_text(re.sub(r"(saturated <= )(.*);", r"\1\2\n`ifdef SYNTHESIS\n^ 1'b1\n`endif\n;", path.read_text()))
    with pytest.raises(CheckError, match="The RTL is right, and its netlist"):
        sheffer.simulate(out, netlist=True)
