import json
import re
import subprocess
import sys

import numpy as np
import pytest
from support import cli, random_codes, random_design, snapshot

import sheffer
from sheffer import CheckError
from sheffer.hdl import Pipeline, describe_ports, to_verilog
from sheffer.sim import run_testbench, vectors_text
from sheffer.tools import verilator_environment


def corrupt_row(folder, row):
    path = folder / "tb/vectors.csv"
    lines = path.read_text().splitlines()
    *inputs, y, saturated = lines[row].split(",")
    lines[row] = ",".join([*inputs, str(int(y) ^ 1), saturated])
    path.write_text("\n".join(lines) + "\n")


def test_a_good_core_passes_and_its_error_against_float_is_reported(exported_formula):
    simulation = sheffer.simulate(exported_formula).report["simulation"]
    assert simulation["mismatches"] == 0 and simulation["vectors"] > 18_000
    assert 0 < simulation["against_float"]["rms_error"] < simulation["against_float"]["max_abs_error"] < 0.2


def test_a_corrupt_expected_value_fails_and_names_its_row(exported_formula):
    corrupt_row(exported_formula, 40)
    corrupt_row(exported_formula, 17)
    before = snapshot(exported_formula)
    done = cli("simulate", exported_formula)
    assert done.returncode == 1 and "row 17 " in done.stderr and "Traceback" not in done.stderr
    assert snapshot(exported_formula) == before


@pytest.mark.parametrize("kept_lines", [0, 1])
def test_an_empty_vector_file_fails(exported_formula, kept_lines):
    path = exported_formula / "tb/vectors.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:kept_lines]))
    with pytest.raises(CheckError, match="holds no rows"):
        sheffer.simulate(exported_formula)


@pytest.mark.parametrize("entry", [0, -1])
def test_a_changed_table_entry_fails_and_names_a_row(exported_formula, entry):
    path = exported_formula / "rtl/formula.v"
    text = path.read_text()
    found = list(re.finditer(r"data = \d+'h([0-9a-f]+);", text))[entry]
    path.write_text(text[: found.start(1)] + f"{int(found[1], 16) ^ 1:x}" + text[found.end(1) :])
    with pytest.raises(CheckError, match=r"row \d+ of vectors.csv"):
        sheffer.simulate(exported_formula)


def test_the_testbench_runs_on_its_own_and_can_fail(exported_formula):
    folder = exported_formula.rename(exported_formula.with_name("with spaces é"))
    environment = {k: v for k, v in verilator_environment().items() if not k.startswith("PYTEST_")}

    def run():
        return subprocess.run(
            [sys.executable, folder / "tb/testbench.py"], env=environment, capture_output=True, text=True
        )

    assert "sheffer." not in (folder / "tb/testbench.py").read_text().split('"""')[2]
    assert run().returncode == 0
    corrupt_row(folder, 5)
    failed = run()
    assert failed.returncode == 1 and "row 5 of vectors.csv" in failed.stdout


@pytest.mark.parametrize("period_ns", [1000, 4])
def test_measured_latency_is_the_reported_latency(period_ns):
    design = random_design(2, cells=15)
    core = Pipeline(design, period_ns=period_ns)
    verilog, ports, vectors = (
        to_verilog(core),
        describe_ports(core),
        vectors_text(design, random_codes(design.inputs, 200)),
    )
    stages = len(set(re.findall(r"(stage\d+_valid|valid_out) <= ", verilog)))
    assert run_testbench(verilog, ports, vectors)["latency_cycles"] == ports["latency_cycles"] == stages
    assert (stages > 1) == (period_ns == 4)
    with pytest.raises(CheckError, match="stated latency"):
        run_testbench(verilog, ports | {"latency_cycles": stages + 1}, vectors)


def test_the_vectors_hold_the_corners(exported_formula):
    ports = json.loads((exported_formula / "rtl/ports.json").read_text())["inputs"]
    rows = np.loadtxt(exported_formula / "tb/vectors.csv", int, delimiter=",", skiprows=1)[:, :3].tolist()
    assert [0, 0, 0] in rows and [2 ** port["bits"] - 1 for port in ports] in rows
