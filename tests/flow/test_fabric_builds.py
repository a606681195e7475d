import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from support import cli, rule_table, snapshot

import sheffer
from sheffer import CheckError, InputError
from sheffer.tools import verilator_environment

TREE = {"formula": "eml(x, eml(1, z))", "ranges": "x=-1:1 z=1:9"}


@pytest.fixture
def exported_tree(tmp_path, few_vectors):
    return sheffer.export(sheffer.train(**TREE, tiles="1x1", out=tmp_path / "tree")).folder


def test_a_second_model_needs_no_synthesis(tmp_path, monkeypatch, few_vectors):
    words = ["--formula", TREE["formula"], "--range", "x=-1:1", "z=1:9", "--backend", "fabric", "--tiles", "1X1"]
    done = cli("build", *words, "-o", tmp_path / "law")
    assert done.returncode == 0, done.stderr
    law = json.loads((tmp_path / "law" / "report.json").read_bytes())
    assert law["score"]["fixed"] < 1e-3 and law["simulation"]["mismatches"] == 0
    assert (law["area"]["bram"], law["area"]["dsp"]) == (2, 1)
    assert law["timing"]["latency_cycles"] == law["simulation"]["latency_cycles"] == law["fabric"]["latency_cycles"]
    assert f"one row each {law['fabric']['interval_cycles']} clock(s)" in done.stdout

    for room in ("mapping", "routing"):
        monkeypatch.setattr(f"sheffer.synthesis.{room}.run_yowasp", None)
    table = rule_table()
    pump = sheffer.build(table, target="state", tiles="1x1", max_luts=30, out=tmp_path / "pump")
    assert pump.report["area"] == law["area"] and pump.report["score"]["fixed"] > 0.95
    first, second = (snapshot(tmp_path / name) for name in ("law", "pump"))
    assert (
        first["rtl/fabric_1x1_w16.v"] == second["rtl/fabric_1x1_w16.v"]
        and first["program.bin"] != second["program.bin"]
    )
    assert sheffer.predict(pump, table, engine="rtl").equals(sheffer.predict(pump, table))


def test_the_rpn_listing_loads_back_to_the_same_program(exported_tree, tmp_path):
    text = (exported_tree / "program.rpn").read_text()
    assert [word for line in text.split("rpn: |")[1].splitlines() for word in line.split("#")[0].split()] == [
        "x",
        "1",
        "z",
        "eml",
        "eml",
    ]
    again = sheffer.export(sheffer.train(exported_tree / "program.rpn", out=tmp_path / "again")).folder
    assert (again / "program.bin").read_bytes() == (exported_tree / "program.bin").read_bytes()
    answer = sheffer.predict(again, pd.DataFrame({"x": [0.5], "z": [2.0]}), engine="rtl")["y"][0]
    assert answer == pytest.approx(np.exp(0.5) - np.log(np.e - np.log(2)), abs=2e-3)


def test_a_regressor_is_quantised_and_tuned_on_words(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"a": random.uniform(1, 5, 400), "b": random.uniform(0, 2, 400), "kind": random.choice(["p", "q"], 400)}
    )
    table["y"] = np.sqrt(table.a) * np.exp(-table.b) + (table.kind == "p") + random.normal(0, 0.02, 400)
    result = sheffer.train(table, target="y", tiles="2x2", out=tmp_path)
    sheffer.export(result)
    assert result.report["score"]["fixed"] < 1.02 * result.report["score"]["float"] < 0.3
    assert {"exp2", "log2"} & {cell.kind for cell in result.design.integer.cells}
    rows = table[:100]
    values = rows.assign(kind=rows.kind.map(result.design.inputs[-1].labels.index))[list(result.columns)]
    expected = result.module(torch.tensor(values.to_numpy(float))).detach().numpy()
    assert np.array_equal(sheffer.predict(result, rows, engine="rtl")["y"], expected)


def test_a_pipelines_design_moves_to_the_fabric_and_back(exported_formula, monkeypatch):
    monkeypatch.setattr("sheffer.flow.exporting._FABRIC_CLOCKS", 5000)
    before = snapshot(exported_formula)
    trained = sheffer.report(exported_formula)
    moved = sheffer.export(exported_formula, tiles="2x2")
    assert moved.design.inputs == trained.design.inputs and "estimate" not in moved.report
    assert moved.report["score"]["fixed"] < trained.report["score"]["fixed"]
    assert sheffer.simulate(moved).report["simulation"]["mismatches"] == 0
    assert "simulation" not in sheffer.export(moved, word_bits=18).report
    back = sheffer.export(exported_formula, backend="pipeline")
    after = snapshot(exported_formula)
    assert back.report["score"] == trained.report["score"] and "fabric" not in back.report
    assert {name: after[name] for name in after if "report" not in name} == {
        name: before[name] for name in before if "report" not in name
    }


def test_a_fabrics_design_also_builds_as_a_pipeline(exported_tree):
    rows = pd.DataFrame({"x": np.linspace(-1, 1, 50), "z": np.linspace(9, 1, 50)})
    expected = sheffer.predict(exported_tree, rows, engine="rtl")
    assert sheffer.predict(sheffer.export(exported_tree, backend="pipeline"), rows, engine="rtl").equals(expected)


def test_a_wrong_program_fails_the_checks(exported_tree, tmp_path):
    path, sound = exported_tree / "program.bin", (exported_tree / "program.bin").read_bytes()

    def testbench():
        command = [sys.executable, exported_tree / "tb" / "testbench.py"]
        return subprocess.run(
            command, env=verilator_environment() | {"PYTEST_CURRENT_TEST": ""}, capture_output=True, text=True
        )

    other = sheffer.export(
        sheffer.train(formula="x + z", ranges=TREE["ranges"], tiles="1x1", out=tmp_path / "other")
    ).folder
    larger = sheffer.export(sheffer.train(**TREE, tiles="2x1", out=tmp_path / "larger")).folder
    for content, refusal, fault in [
        (sound[:-3], "cut short", "did not take program.bin"),
        ((larger / "program.bin").read_bytes(), "is for 2x1 tiles", "did not take program.bin"),
        ((other / "program.bin").read_bytes(), "was not made from", "stated latency"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=refusal):
            sheffer.simulate(exported_tree)
        done = testbench()
        assert done.returncode == 1 and fault in done.stdout


def test_a_changed_table_entry_in_the_verilog_fails_the_simulation(exported_tree):
    path = exported_tree / "rtl" / "fabric_1x1_w16.v"
    before, entry, after = path.read_text().partition("ram[200] = 32'd")
    assert entry
    path.write_text(before + entry + "1" + after.lstrip("0123456789"))
    with pytest.raises(CheckError, match=r"mismatch.*row \d+ of vectors.csv"):
        sheffer.simulate(exported_tree)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tiles": "4"}, "ROWSxCOLUMNS"),
        ({"tiles": "0x2"}, "1 to 16 rows"),
        ({"tiles": "2x2", "backend": "pipeline"}, "--tiles is for --backend fabric"),
        ({"word_bits": 40}, "--word-bits"),
        ({"backend": "fabric", "max_luts": 100}, "no meaning"),
        ({"backend": "fabric", "name": "loaded"}, "one of the fabric's ports"),
        ({"backend": "fabric", "ports": {"x": {"bits": 20}}}, "x has 20 bits"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        sheffer.train(**TREE, out=tmp_path, **options)
