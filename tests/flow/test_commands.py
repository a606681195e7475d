import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import cli, rule_table, snapshot

import sheffer
from sheffer.prediction import csv_text

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_build_writes_the_promised_files_and_figures(built_classifier):
    _, out, done = built_classifier
    assert {
        "design.json",
        "report.json",
        "report.md",
        "rtl/pump.v",
        "rtl/ports.json",
        "tb/testbench.py",
    } <= set(snapshot(out))
    report, ports = (json.loads((out / name).read_text()) for name in ("report.json", "rtl/ports.json"))
    assert report["score"]["metric"] == "accuracy" and min(report["score"]["fixed"], report["score"]["float"]) > 0.95
    assert report["simulation"]["mismatches"] == 0 and report["simulation"]["vectors"] > 120
    assert 0 < report["area"]["lut4"] < 30 and report["area"]["bram"] == report["area"]["dsp"] == 0
    timing = report["timing"]
    assert timing["latency_cycles"] == ports["latency_cycles"] == report["simulation"]["latency_cycles"] == 1
    assert timing["latency_ns"] == pytest.approx(1000 / timing["fmax_mhz"])
    assert {"yosys", "nextpnr", "verilator", "cocotb", "sheffer"} <= set(report["tools"]) and report["seed"] == 0
    assert ports["outputs"] == [
        {"name": "state", "port": "out_state", "bits": 1, "signed": False, "labels": ["alarm", "fine"]}
    ]
    for text in (done.stdout, (out / "report.md").read_text()):
        assert f"{report['area']['lut4']} LUT4" in text and f"{timing['fmax_mhz']:.1f} MHz" in text
    assert "train: done" in done.stderr


def test_the_same_command_and_seed_give_the_same_bytes(built_classifier, tmp_path):
    table, out, _ = built_classifier
    for step in (["train", table, "--target", "state", "-o"], ["export"]):
        assert cli(*step, tmp_path).returncode == 0
    for name in ("design.json", "rtl/pump.v", "tb/vectors.csv"):
        assert (tmp_path / name).read_bytes() == (out / name).read_bytes()


def test_a_formula_and_a_regressor_repeat_too(exported_formula, tmp_path):
    assert (
        cli(
            "train",
            "--formula",
            "a*sqrt(b)/c",
            "--range",
            "a=1:4",
            "b=1:9",
            "c=2:5",
            "--max-nrmse",
            0.03,
            "-o",
            tmp_path / "again",
        ).returncode
        == 0
    )
    assert snapshot(sheffer.export(tmp_path / "again").folder) == snapshot(exported_formula)
    frame = rule_table(120).drop(columns="state").eval("y = heat * load + noise")
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert cli("train", tmp_path / "t.csv", "--target", "y", "-o", tmp_path / "one").returncode == 0
    assert snapshot(sheffer.train(tmp_path / "t.csv", target="y", out=tmp_path / "two").folder) == snapshot(
        tmp_path / "one"
    )


@pytest.mark.parametrize("engine", ["float", "integer", "rtl"])
def test_predict_matches_columns_by_name(built_classifier, engine, tmp_path):
    (tmp_path / "rows.csv").write_text("extra;LOAD;noise;Heat\nx;1,5;5;9\ny;9,5;5;9\nz;1,5;5;1\n")
    done = cli("predict", built_classifier[1], tmp_path / "rows.csv", "--engine", engine)
    assert (done.returncode, done.stdout) == (0, "state\nalarm\nfine\nfine\n")


def test_ports_json_is_enough_to_drive_the_core(exported_formula):
    ports = json.loads((exported_formula / "rtl/ports.json").read_text())
    rows = np.loadtxt(exported_formula / "tb/vectors.csv", delimiter=",", skiprows=1)
    a, b, c, y = (
        port["offset"] + port["step"] * rows[:, k] for k, port in enumerate(ports["inputs"] + ports["outputs"])
    )
    (error,) = json.loads((exported_formula / "report.json").read_text())["error"]
    assert np.abs(y - a * np.sqrt(b) / c).max() <= error["bound_on_codes"]["abs_error"] < 0.3
    frame = pd.DataFrame({"c": c, "b": b, "a": a})
    assert sheffer.predict(exported_formula, frame, engine="rtl").y.tolist() == y.tolist()


def test_each_step_adds_only_its_own_keys(exported_formula):
    def keys():
        return {"score", "simulation", "area", "timing"} & set(
            json.loads((exported_formula / "report.json").read_text())
        )

    assert keys() == {"score"}
    assert cli("synth", exported_formula, "--part", "iCE40-HX8K").returncode == 0
    assert keys() == {"score", "area", "timing"}
    assert cli("report", exported_formula).returncode == 0
    assert "iCE40-HX8K" in (exported_formula / "report.md").read_text()
    assert cli("export", exported_formula, "--name", "other").returncode == 0
    assert keys() == {"score"} and "iCE40-HX8K" not in (exported_formula / "report.md").read_text()
    assert sorted(path.name for path in (exported_formula / "rtl").iterdir()) == ["other.v", "ports.json"]


def test_a_design_file_alone_can_be_exported_and_checked(exported_formula, tmp_path):
    (tmp_path / "alone").mkdir()
    (tmp_path / "alone/design.json").write_bytes((exported_formula / "design.json").read_bytes())
    report = sheffer.report(sheffer.simulate(sheffer.export(tmp_path / "alone"))).report
    assert report["simulation"]["mismatches"] == 0 and "score" not in report


def test_the_example_project_meets_a_clock(tmp_path, little_refining, few_vectors):
    report = sheffer.build(EXAMPLES / "coulomb.yaml", out=tmp_path, clock_mhz=180).report
    assert report["score"]["fixed"] <= 1e-2 and report["timing"]["fmax_mhz"] >= 180
    assert report["simulation"]["latency_cycles"] == report["timing"]["latency_cycles"] > 1


def test_a_project_file_s_paths_are_relative_to_it(tmp_path):
    (tmp_path / "job").mkdir()
    rule_table(200).rename(columns={"state": "no"}).to_csv(tmp_path / "job/a.csv", index=False)
    rule_table(50, seed=1).rename(columns={"state": "no"}).to_csv(tmp_path / "job/b.csv", index=False)
    (tmp_path / "job/p.yaml").write_text(
        "data: a.csv\ntest: b.csv\ntarget: no\nmax-luts: 9\nignore: noise\nname: x\nout: built\n"
    )
    assert cli("train", "job/p.yaml", "--name", "valve", cwd=tmp_path).returncode == 0
    assert json.loads((tmp_path / "job/built/report.json").read_text())["score"]["rows"] == 50
    assert sheffer.Design.load(tmp_path / "job/built/design.json").name == "valve"


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["build", "nowhere.csv", "--target", "y"], 2, "Cannot read nowhere.csv"),
        (["build", "t.csv", "--target", "stat"], 2, "no column 'stat'. Did you mean 'state'"),
        (["build", "t.csv", "--target", "site"], 2, "only one value"),
        (["build", "t.csv"], 2, "--target"),
        (["build", "t.csv", "--target", "state", "--part", "virtex"], 2, "--part: 'virtex' is not one of"),
        (["build", "t.csv", "--target", "state", "--name", "module"], 2, "cannot name a Verilog module"),
        (["build", "t.csv", "--target", "state", "-o", "t.csv"], 2, "not a folder"),
        (["build", "p.yaml"], 2, "no option max_lut. Did you mean max_luts"),
        (["build", "--formula", "1/(x", "--range", "x=1:2"], 2, "does not parse"),
        (["build", "--formula", "1/x", "--range", "x=-1:2"], 2, "undefined on its ranges"),
        (
            ["build", "--formula", "1/x", "--range", "x=1:2", "--max-nrmse", "0.01", "--max-luts", "2"],
            1,
            "budget of 2 LUT4 cannot be met",
        ),
        (["synth", "out", "--clock-mhz", "900"], 1, "clock of 900 MHz was not met"),
        (["simulate", "elsewhere"], 2, "holds no design.json"),
        (["predict", "out", "t.csv"], 2, "no column 'a'"),
        (["predict", "out", "gap.csv"], 2, "line 3, column 'b': the value is missing"),
    ],
)
def test_a_failure_has_one_message_and_changes_nothing(words, status, message, exported_formula, tmp_path):
    rule_table(50).assign(site="a").to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "p.yaml").write_text("data: t.csv\ntarget: state\nmax_lut: 5\n")
    (tmp_path / "gap.csv").write_text("a,b,c\n1,2,3\n1,,3\n")
    before = snapshot(tmp_path)
    done = cli(*words, cwd=tmp_path)
    assert done.returncode == status and message in done.stderr
    assert done.stderr.count("Error") == 1 and "Traceback" not in done.stderr
    assert snapshot(tmp_path) == before


def test_doctor_finds_every_tool():
    done = cli("doctor")
    assert done.returncode == 0
    assert {"verilator", "yosys", "nextpnr-ecp5", "nextpnr-ice40"} <= {
        line.split()[1] for line in done.stdout.splitlines()
    }


def test_only_training_on_a_table_imports_torch(exported_formula):
    script = f"import sheffer, sys; sheffer.export({str(exported_formula)!r});"
    script += "import sheffer.flow.jobs, sheffer.prediction; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_labels_stay_text_in_csv():
    labels = ["=1+1", "@SUM(A1)", "-1", "+", "<=50K", 'a,"b"']
    read = pd.read_csv(io.StringIO(csv_text(pd.DataFrame({"=x": labels}))), dtype=str)
    assert read["'=x"].tolist() == ["'=1+1", "'@SUM(A1)", *labels[2:]]
