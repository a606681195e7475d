import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import snapshot

import sheffer
from sheffer import InputError

JOB = {"formula": "x + z", "ranges": "x=0:1 z=0:1", "max_nrmse": 0.1}


@pytest.fixture(autouse=True)
def _little_refining(monkeypatch):
    monkeypatch.setattr("sheffer.quantise.compiler._MOST_REFINEMENTS", 0)


def test_a_new_design_clears_old_results_and_nothing_else(exported_formula):
    mine = {
        "notes.txt": b"mine",
        "rtl/wrapper.v": b"module wrapper; endmodule",
        "tb/testbench.py": b"# edited",
    }
    for name, content in mine.items():
        (exported_formula / name).write_bytes(content)
    after = snapshot(sheffer.train(out=exported_formula, **JOB).folder)
    assert set(after) == {"design.json", "report.json", "test_rows.npy", "test_targets.npy", *mine}
    assert all(after[name] == content for name, content in mine.items())


@pytest.mark.parametrize("name", ["report.json", "design.json", "report.md", "tb/vectors.csv"])
def test_a_file_that_sheffer_did_not_write_is_never_replaced(name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"mine": true}')
    with pytest.raises(InputError, match="not a file that sheffer wrote"):
        sheffer.build(out=tmp_path, **JOB)
    assert snapshot(tmp_path) == {name: b'{"mine": true}'}


def test_a_report_cannot_direct_deletion_outside_its_folder(exported_formula, tmp_path):
    report = json.loads((exported_formula / "report.json").read_text())
    (tmp_path / "precious").write_bytes((exported_formula / "design.json").read_bytes())
    report["files"]["../precious"] = report["files"]["design.json"]
    (exported_formula / "report.json").write_text(json.dumps(report))
    sheffer.train(out=exported_formula, **JOB)
    assert (tmp_path / "precious").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_leaves_the_last_good_folder(stop, exported_formula):
    before = snapshot(exported_formula)
    command = [
        sys.executable,
        "-m",
        "sheffer",
        "build",
        "--formula",
        "x",
        "--range",
        "x=0:1",
        "-o",
        exported_formula,
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("synth: done" in line for line in process.stderr)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0 and snapshot(exported_formula) == before


def test_a_full_disk_leaves_the_last_good_folder(exported_formula, monkeypatch):
    before, write = snapshot(exported_formula), Path.write_bytes

    def fills_up(path, content):
        if b'"generator"' in content:
            raise OSError(28, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", fills_up)
    with pytest.raises(InputError, match="No space left"):
        sheffer.train(out=exported_formula, **JOB)
    assert snapshot(exported_formula) == before


def test_a_report_never_shows_results_of_other_verilog(exported_formula):
    assert "simulation" in sheffer.report(sheffer.simulate(exported_formula)).report
    with open(exported_formula / "rtl/formula.v", "a") as verilog:
        verilog.write("// edited\n")
    assert "simulation" not in sheffer.report(exported_formula).report
    assert "| Simulation | not run |" in (exported_formula / "report.md").read_text()
