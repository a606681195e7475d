import json
import resource
import signal
import subprocess
import sys
from functools import partial

import pytest
from support import snapshot

import sheffer
from sheffer import InputError
from sheffer.workspace import Workspace

JOB = {"formula": "x + z", "ranges": "x=0:1 z=0:1", "max_nrmse": 0.1}


@pytest.fixture(autouse=True)
def _little_refining(monkeypatch):
    monkeypatch.setattr("sheffer.quantise.compiler._MOST_REFINEMENTS", 0)
    monkeypatch.setattr("sheffer.flow.jobs._FORMULA_TEST_ROWS", 20_000)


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
    listening = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A shell's background job ignores it.
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=listening) as process:
        assert any("synth: done" in line for line in process.stderr)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0 and snapshot(exported_formula) == before


def test_a_full_disk_leaves_the_last_good_folder(exported_formula):
    before, (_, hard) = snapshot(exported_formula), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, hard))  # design.json fits, and the test rows do not
    try:
        with pytest.raises(InputError, match=r"Cannot write to .*File too large"):
            sheffer.train(out=exported_formula, **JOB)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (hard, hard))
    assert snapshot(exported_formula) == before


KILLED = """
import os, sys
from sheffer.workspace import Workspace
space, calls = Workspace(sys.argv[1]), []
space.restart(space.design, {})
for name in "abc":
    space.write(f"new/{name}", name)
def dying(call):
    return lambda *a, **k: os._exit(9) if len(calls) == int(sys.argv[2]) else calls.append(0) or call(*a, **k)
for name in ("fsync", "rename", "replace", "unlink"):
    setattr(os, name, dying(getattr(os, name)))
space.commit()
"""


@pytest.mark.parametrize(("calls", "is_new"), [(3, False), (6, False), (7, True), (9, True), (13, True)])
def test_a_kill_in_mid_commit_leaves_the_old_files_or_the_new(exported_formula, calls, is_new):
    old = {name: content for name, content in snapshot(exported_formula).items() if name != "report.json"}
    assert subprocess.run([sys.executable, "-c", KILLED, exported_formula, str(calls)]).returncode == 9
    sheffer.report(exported_formula)
    now = {name: content for name, content in snapshot(exported_formula).items() if not name.startswith("report.")}
    assert now == ({"design.json": old["design.json"], **{f"new/{k}": k.encode() for k in "abc"}} if is_new else old)


def test_a_step_never_overwrites_a_build_that_came_between(exported_formula):
    slow, slow_build = Workspace(exported_formula), Workspace(exported_formula)
    slow_build.restart(slow.design, {})
    between = snapshot(sheffer.export(sheffer.train(out=exported_formula, **JOB)).folder)
    with pytest.raises(InputError, match="Another command changed"):
        slow.commit()
    assert snapshot(exported_formula) == between
    slow_build.commit()
    assert set(snapshot(exported_formula)) == {"design.json", "report.json"}


def test_a_report_never_shows_results_of_other_verilog(exported_formula):
    assert "simulation" in sheffer.report(sheffer.simulate(exported_formula)).report
    with open(exported_formula / "rtl/formula.v", "a") as verilog:
        verilog.write("// edited\n")
    assert "simulation" not in sheffer.report(exported_formula).report
    assert "| Simulation | not run |" in (exported_formula / "report.md").read_text()
