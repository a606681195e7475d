"""Soft rules teach what the labels do not."""

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.model_selection import StratifiedKFold
from support import cli, rule_table

import sheffer
from sheffer.flow.tables import split_for, tables_of
from sheffer.project import load_project


def features(frame):
    return frame.drop(columns="state")


def test_a_classifier_follows_a_rule_where_it_has_no_rows(tmp_path):
    table, beyond = rule_table(), rule_table(100, 1).assign(heat=1.0, noise=11.0)
    result = sheffer.train(table, target="state", rule="noise > 10.5 -> alarm", max_luts=40, out=tmp_path)
    assert (sheffer.predict(result, beyond)["state"] == "alarm").mean() > 0.9
    assert result.report["score"]["fixed"] > 0.93


def test_a_regressor_follows_a_soft_rule_and_obeys_a_must_rule(tmp_path, monkeypatch):
    monkeypatch.setattr("sheffer.model.regressor.shapes._STEPS", ((0, 0), (2, 0), (4, 0)))
    monkeypatch.setattr("sheffer.model.regressor.training._BUDGET_SHARES", (0.03, 0.5))
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.uniform(0, 4, 200)})
    table["y"] = table.x + random.normal(0, 0.3, 200)
    rules = {"rule": "x > 6 -> y < 1", "must": "y >= 0.5"}
    result = sheffer.train(table, target="y", effort=0, max_luts=200, out=tmp_path, **rules)
    low, middle, far = sheffer.predict(result, pd.DataFrame({"x": [0, 2, 7.2]}))["y"]
    assert 0.5 <= low < 0.7 and middle == pytest.approx(2, abs=0.3) and far < 2


def test_rows_with_no_label_learn_from_rules():
    table, test = rule_table(400), rule_table(500, 1)
    labels = table.state.where(table.index < 12)
    rules = ["heat > 4 and load < 7 <-> alarm"]
    plain, ruled = (sheffer.RuleClassifier(own).fit(features(table), labels) for own in ([], rules))
    assert ruled.score(features(test), test.state) > max(plain.score(features(test), test.state) + 0.05, 0.9)


def test_a_neural_predicate_learns_what_its_rule_says_of_it():
    table = rule_table(400)
    model = sheffer.RuleClassifier(["risky and load < 7 <-> alarm"], {"risky": {"neural": "heat"}})
    assert min(model.fit(features(table), table.state).satisfaction_.values()) > 0.8


def test_proposed_rules_paste_into_a_project(tmp_path, monkeypatch):
    monkeypatch.setattr("sheffer.model.classifier.training._FEWEST_SWEEPS", 10)
    monkeypatch.setattr("sheffer.model.classifier.training._MOST_SWEEPS", 10)
    rule_table().to_csv(tmp_path / "pump.csv", index=False)
    text = cli("propose", tmp_path / "pump.csv", "--target", "state").stdout
    conditions = [own["when"].split() for own in yaml.safe_load(text)["predicates"].values()]
    assert {(name, round(float(level))) for name, _, level in conditions} >= {("heat", 4), ("load", 7)}
    (tmp_path / "project.yaml").write_text("data: pump.csv\ntarget: state\nmax_luts: 30\nfolds: 2\n" + text)
    report = sheffer.train(tmp_path / "project.yaml", out=tmp_path / "out").report
    assert min(rule["before"] for rule in report["logic"]["rules"]) > 0.8
    assert all(len(report["folds"][own]["auc"]["folds"]) == 2 for own in ("circuit", "guide"))
    assert report["folds"]["circuit"]["accuracy"]["mean"] > 0.9


def test_folds_are_scikit_learns_and_nothing_is_fitted_on_the_one_held_out():
    table = rule_table(100).assign(noise=np.arange(100) * 1.5)
    project = load_project(table, target="state", seed=42, missing="noise=0")
    for fold, (_, held) in enumerate(StratifiedKFold(4, shuffle=True, random_state=42).split(table, table.state)):
        data, test, _ = split_for(project, *tables_of(project), (fold, 4))
        train, checks, tests = (set(np.nan_to_num(rows.x[:, 2]) / 1.5) for rows in (data.train, data.validation, test))
        assert tests == set(held) and not tests & (train | checks)
        assert sum(np.isnan(rows.x).sum() for rows in (data.train, data.validation, test)) == 1
