"""A classifier with rules, from its project file to its proofs and explanations."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from support import builder_for, cli, design_of, plain_port, rule_table

import sheffer
from sheffer import ProofError
from sheffer.workspace import digest

PROJECT = """
data: pump.csv
target: state
max_luts: 40
missing: {load: -1}
predicates:
  rattling: noise >= 9.5
  hot: {when: heat > 5.5, trainable: true}
rules:
  - hot and load < 7 -> alarm
  - {rule: rattling -> alarm, must: true}
  - {rule: load is missing -> alarm, must: true}
"""


def pump(rows=600, seed=0):
    frame = rule_table(rows, seed)
    frame.loc[::40, "load"] = -1
    return frame


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rules")
    pump().to_csv(folder / "pump.csv", index=False)
    (folder / "project.yaml").write_text(PROJECT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sheffer.model.classifier.training._MOST_SWEEPS", 30)
        result = sheffer.train(folder / "project.yaml", out=folder / "out")
    sheffer.export(result)
    return result


@pytest.fixture
def out(trained, tmp_path):
    return shutil.copytree(trained.folder, tmp_path / "out")


def test_the_report_has_rules_and_thresholds_before_and_after(trained):
    logic = trained.report["logic"]
    (threshold,) = logic["thresholds"]
    assert threshold["before"] == 5.5 and abs(threshold["after"] - 4) < 0.7
    assert logic["rules"][1]["before"] < 0.95 and logic["rules"][1]["after"] == 1


def test_every_engine_obeys_the_must_rules(trained):
    rows = pump(400, 1)
    answers = sheffer.predict(trained, rows)["state"]
    assert (answers[(rows.noise >= 9.5) | (rows.load == -1)] == "alarm").all()
    assert (answers == rows.state)[(rows.noise < 9.5) & (rows.load >= 0)].mean() > 0.95
    assert sheffer.predict(trained, rows, engine="rtl")["state"].equals(answers)
    scores = trained.module(torch.tensor(rows[list(trained.columns)].to_numpy()))
    assert (scores.argmax(-1).numpy() == answers.cat.codes).all()


def test_proofs_and_a_counterexample_that_replays(out):
    done = cli("prove", out, "--rule", "heat > 6 -> alarm", "--rule", "noise > 9.8 -> alarm")
    assert done.returncode == 1 and "1 of 4" in done.stderr, done.stderr
    proofs = json.loads((out / "report.json").read_text())["proofs"]
    assert [own["verdict"] for own in proofs] == ["proved", "proved", "counterexample", "proved"]
    assert pd.read_csv(out / "counterexamples.csv").heat[0] > 6
    assert sheffer.predict(out, out / "counterexamples.csv", engine="rtl")["state"].tolist() == ["fine"]


def test_a_trend_that_holds_is_proved_and_its_opposite_is_not(tmp_path):
    ports = [plain_port("a", 5), plain_port("b", 5)]
    builder, (a, b) = builder_for(ports)
    (tmp_path / "design.json").write_text(design_of(builder, ports, [builder.sum([(a, 3), (b, -1)])]).to_json())
    done = cli("prove", sheffer.export(tmp_path).folder, "--increasing", "a", "--decreasing", "b", "--decreasing", "a")
    proofs = json.loads((tmp_path / "report.json").read_text())["proofs"]
    assert done.returncode == 1 and [own["verdict"] for own in proofs] == ["proved", "proved", "counterexample"]


def test_a_rise_that_is_none_gives_two_rows(out):
    with pytest.raises(ProofError) as failure:
        sheffer.prove(out, increasing="heat")
    low, high = failure.value.proofs[-1]["counterexample"]
    assert low["inputs"]["heat"] < high["inputs"]["heat"] and low["inputs"]["load"] == high["inputs"]["load"]
    assert (low["outputs"]["state"], high["outputs"]["state"]) == ("fine", "alarm")


def test_a_circuit_that_is_wrong_on_one_input_is_caught(out):
    ports, path = json.loads((out / "rtl/ports.json").read_text()), out / "rtl/pump.v"
    design = sheffer.report(out).design
    codes = design.encode(np.array([[{"heat": 1, "load": 9, "noise": 9.7}[port.name] for port in design.inputs]]))[0]
    inputs = {own["port"]: own["bits"] for own in ports["inputs"]}
    that_one = " && ".join(f"{name} == {code}" for name, code in zip(inputs, codes, strict=True))
    path.write_text(
        path.read_text().replace("module pump(", "module sound(")
        + "module pump(input clk, input rst, input valid_in, output valid_out, output saturated, output out_state, "
        + ", ".join(f"input [{bits - 1}:0] {name}" for name, bits in inputs.items())
        + ");\nsound core(.clk(clk), .rst(rst), .valid_in(valid_in), .valid_out(valid_out), .saturated(saturated), "
        + ".out_state(out_state), "
        + ", ".join(f".{name}({that_one} ? 1 : {name})" if "noise" in name else f".{name}({name})" for name in inputs)
        + ");\nendmodule\n"
    )
    with pytest.raises(ProofError) as failure:
        sheffer.prove(out)
    broken, kept = failure.value.proofs
    assert broken["counterexample"][0]["codes"] == codes.tolist() and kept["verdict"] == "proved"
    assert broken["rtl_sha256"] == digest(path.read_bytes())
    assert "proofs" not in sheffer.export(out).report and not (out / "counterexamples.csv").exists()


def test_unknown_is_not_proved(out):
    with pytest.raises(ProofError) as failure:
        sheffer.prove(out, timeout=0.01)
    assert [own["verdict"] for own in failure.value.proofs] == ["unknown", "unknown"]


def test_the_must_rules_survive_a_move_to_the_fabric(out):
    sheffer.export(out, backend="fabric", tiles="1x1")
    assert [(own["verdict"], own["on"]) for own in sheffer.prove(out).report["proofs"]] == [("proved", "design")] * 2


def test_a_bound_on_a_formula(exported_formula):
    with pytest.raises(ProofError) as failure:
        sheffer.prove(exported_formula, ["0 <= y <= 7", "a < 2 -> y < 2"])
    bound, false = failure.value.proofs
    (row,) = false["counterexample"]
    a, b, c = row["inputs"].values()
    assert bound["verdict"] == "proved" and a < 2 <= row["outputs"]["y"] == pytest.approx(a * b**0.5 / c, abs=0.2)


def test_votes_and_overrides_add_up_to_the_answer(trained):
    rows = pump(200, 2)
    found, answers = sheffer.explain(trained, rows), sheffer.predict(trained, rows)["state"]
    for own, answer, noise in zip(found, answers, rows.noise, strict=True):
        scores = dict(own["starts"])
        for vote in own["votes"]:
            scores[vote["class"]] += vote["vote"]
        winner = max(scores, key=scores.get)
        assert scores == own["scores"] and own["outputs"]["state"] == answer
        assert [(change["from"], change["to"]) for change in own["overrides"]] == [(winner, answer)] * (
            winner != answer
        )
        assert own["predicates"]["rattling"] == (noise >= 9.5) and own["satisfaction"]["rattling -> alarm"] == 1
    assert any(own["overrides"] and own["overrides"][0]["rules"] == ["rattling -> alarm"] for own in found)


def test_no_smaller_change_than_the_flip_gives_another_class(trained):
    design, rows = trained.design, pump(39, 3)[1:]
    codes = design.encode(rows[[port.name for port in design.inputs]].to_numpy())
    for own, (_, row), row_codes in zip(sheffer.explain(trained, rows), rows.iterrows(), codes, strict=True):
        sizes = []
        for number, port in enumerate(design.inputs):
            low, high = port.value_codes
            tried = np.tile(row_codes, (high - low + 1, 1))
            tried[:, number] = np.arange(low, high + 1)
            differs = design.integer.evaluate(tried)[:, 0] != design.integer.evaluate(row_codes[None])[0, 0]
            distances = abs(port.decode(tried[differs, number]) - row[port.name]) / port.step - 0.5
            sizes += (distances / (high - low)).tolist()
        assert own["flip"]["size"] == pytest.approx(min(sizes), abs=0.01)
        flipped = pd.DataFrame([row.to_dict() | {own["flip"]["input"]: own["flip"]["to"]}])
        assert sheffer.predict(trained, flipped)["state"][0] == own["flip"]["answer"] != own["outputs"]["state"]


def test_a_formula_is_explained_by_its_terms(exported_formula, tmp_path):
    (tmp_path / "rows.csv").write_text("a,b,c\n2,4,2.5\n")
    found = json.loads(cli("explain", exported_formula, tmp_path / "rows.csv", "--json").stdout)
    assert sum(found["terms"]["y"].values()) == pytest.approx(found["outputs"]["y"])
    assert np.prod(list(found["factors"]["y"].values())) == pytest.approx(1.6)


def test_a_deep_network_is_explained_in_few_words(tmp_path):
    torch.manual_seed(0)
    layers = [own for _ in range(12) for own in (torch.nn.Linear(4, 4), torch.nn.ELU())]
    rows = torch.rand(50, 4)
    design = sheffer.export(torch.nn.Sequential(*layers, torch.nn.Linear(4, 1)), rows, bits=5)
    (tmp_path / "design.json").write_text(design.to_json())
    (found,) = sheffer.explain(tmp_path, pd.DataFrame(rows[:1].numpy()).add_prefix("x"))
    terms = found["terms"]["y"]
    assert sum(terms.values()) == pytest.approx(found["outputs"]["y"]) and len(terms) == 6 and len(str(terms)) < 1000
