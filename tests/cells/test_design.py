import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import random_design

import sheffer
from sheffer import Design, InputError


@pytest.mark.parametrize("seed", range(5))
def test_a_design_comes_back_whole(seed, tmp_path):
    design = random_design(seed)
    (tmp_path / "design.json").write_text(design.to_json())
    loaded = Design.load(tmp_path / "design.json")
    assert loaded == design and loaded.to_json() == design.to_json()
    assert json.loads(design.to_json())["format"] == 1


def test_files_of_format_1_still_open():
    formula, classifier = (
        Design.load(Path(__file__).parents[1] / f"fixtures/{name}-1.json") for name in ("formula", "classifier")
    )
    rows = np.array([[1.0, 4, 2], [3, 9, 5], [4, 1, 2.5]])
    assert formula.real.evaluate(rows)[:, 0] == pytest.approx([1, 1.8, 1.6])
    assert formula.predict(rows)[:, 0] == pytest.approx([1, 1.8, 1.6], abs=0.15)
    assert formula.integer.evaluate(formula.encode(rows))[:, 0].tolist() == [45, 77, 74]
    rows = np.array([[9.0, 1], [9, 9], [1, 1]])
    assert [port.name for port in classifier.inputs] == ["heat", "load"]
    assert classifier.predict(rows)[:, 0].tolist() == classifier.real.evaluate(rows)[:, 0].tolist() == [0, 1, 1]


def test_rules_and_relations_of_format_1_still_open(tmp_path):
    fixtures = Path(__file__).parents[1] / "fixtures"
    shutil.copy(fixtures / "rules-1.json", tmp_path / "design.json")
    rows = pd.DataFrame([(9, 1, 0), (9, 9, 9.49), (9, 9, 9.5), (1, -1, 0)], columns=["heat", "load", "noise"])
    found = sheffer.explain(tmp_path, rows)
    assert [own["outputs"]["state"] for own in found] == ["alarm", "fine", "alarm", "alarm"]
    assert [round(own["predicates"]["hot"]) for own in found] == [1, 1, 1, 0]
    shutil.copy(fixtures / "relations-1.json", tmp_path / "design.json")
    assert sheffer.query(tmp_path, "old(x)").x.tolist() == ["Ann", "Cy"]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda d: d.update(format=2), "its format is 2.*Upgrade sheffer"),
        (lambda d: d["inputs"][0].update(offset=float("nan")), "holds NaN"),
        (lambda d: d["integer"]["cells"].append({"kind": "const", "sources": [], "value": 10**30}), "fraction"),
        (lambda d: d["real"]["cells"].append({"kind": "sum", "sources": [0], "weights": [], "bias": 0}), "one weight"),
        (lambda d: d["real"]["cells"].append({"kind": "table", "sources": [0], "entries": []}), "no entries"),
        (lambda d: d["inputs"][0].update(step=1e308), "holds 1e999"),
        (lambda d: d["inputs"][0].update(mantissa_bits=10**6), "cannot have a mantissa"),
        (lambda d: d["inputs"][0].update(missing_code=10**6), "cannot carry its missing code"),
        (lambda d: d["integer"]["cells"].append({"kind": "slice", "sources": [0], "low": 0, "width": 10**17}), "limit"),
        (lambda d: d.pop("inputs"), "inputs"),
        (lambda d: d.update(name="a; b"), "cannot name a Verilog module"),
        (lambda d: d["integer"]["cells"][-1].update(sources=[10**6]), "does not come before"),
        (lambda d: d["integer"]["cells"][0].update(kind="wizard"), "wizard"),
        (lambda d: d["integer"]["cells"][0].update(port=9), "port that is not there"),
        (lambda d: d["integer"]["cells"].append({"kind": "exp", "sources": [0]}), "cannot hold"),
        (
            lambda d: d["integer"]["cells"].append({"kind": "table", "sources": [0], "entries": [1]}),
            "is read at",
        ),
        (lambda d: [port.update(bits=1) for port in d["outputs"]], "does not fit its port"),
    ],
)
def test_a_damaged_design_is_refused_with_the_reason(damage, reason, tmp_path):
    fields = json.loads(random_design(0).to_json())
    damage(fields)
    (tmp_path / "design.json").write_text(json.dumps(fields).replace("1e+308", "1e999"))  # which no float holds
    with pytest.raises(InputError, match=reason):
        Design.load(tmp_path / "design.json")
