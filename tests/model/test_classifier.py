import re

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits, load_wine
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.model_selection import train_test_split
from support import by_the_printed_rules, on_both, on_pipeline, rule_table

import sheffer
from sheffer.data.dataset import split_table
from sheffer.data.reading import read_table
from sheffer.metrics import row_errors
from sheffer.model.classifier.pictures import picture_in
from sheffer.model.front import Point, ranked


@pytest.fixture
def brief_search(monkeypatch):
    """Enough where a threshold or two make the best circuit."""
    monkeypatch.setattr("sheffer.model.classifier.training._FEWEST_SWEEPS", 10)
    monkeypatch.setattr("sheffer.model.classifier.training._MOST_SWEEPS", 10)


def module_answers(result, frame):
    rows = frame[list(result.columns)].to_numpy(float)
    return np.array(result.design.outputs[0].labels)[result.module(torch.tensor(rows)).argmax(-1).numpy()]


def test_torch_integer_rtl_and_printed_rules_agree_on_and_beside_each_threshold(tmp_path):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"level": generator.uniform(-3, 8, 900).round(2), "valve": generator.integers(2, size=900)})
    frame["state"] = np.where((frame.level > 2.3) ^ (frame.valve == 1), "open", "shut")
    result = sheffer.train(frame, target="state", max_luts=6, out=tmp_path)
    rules, (level, valve) = result.report["rules"], result.design.inputs
    assert (valve.bits, valve.offset, valve.step) == (1, 0, 1)
    assert result.report["score"]["fixed"] > 0.97
    edges = [float(edge) for edge in re.findall(r"level (?:>=|<) (-?[\d.]+)", " ".join(rules))]
    assert edges and all(len(str(edge)) < 8 for edge in edges)
    rows = pd.DataFrame(
        [(edge + side * level.step, on) for edge in edges for side in (-1, -1e-6, 0, 1) for on in (0, 1)],
        columns=["level", "valve"],
    )
    wanted = [by_the_printed_rules(rules, row) for _, row in rows.iterrows()]
    assert len(set(wanted)) == 2
    assert module_answers(result, rows).tolist() == wanted
    for engine in ("float", "integer"):
        assert sheffer.predict(result, rows, engine=engine).state.tolist() == wanted
    assert [
        ("open", "shut")[code] for code, _ in on_both(result.design, result.design.encode(rows.to_numpy()))
    ] == wanted


def test_three_classes_within_a_budget(tmp_path):
    frame = load_wine(as_frame=True).frame
    result = sheffer.build(frame, target="target", max_luts=60, out=tmp_path)
    assert result.report["area"]["lut4"] <= 60 and result.report["score"]["fixed"] >= 0.85
    assert (module_answers(result, frame) == sheffer.predict(result, frame, engine="rtl").target).all()


def test_categories_and_gaps_carry_information(tmp_path, caplog):
    frame = rule_table(900).assign(maker=np.resize(["acme", "zenith", "orbit", "nova", "acme"], 900))
    frame.loc[frame.noise < 2, "load"] = np.nan
    frame = frame.assign(state=np.where(frame.load.isna() | (frame.maker == "orbit"), "alarm", "fine")).drop(
        columns="noise"
    )
    result = sheffer.train(frame, target="state", out=tmp_path)
    assert result.report["score"]["fixed"] == result.report["score"]["float"] == 1
    assert re.search("load is (missing|present)", " ".join(result.report["rules"]))
    rows = pd.DataFrame({"maker": ["orbit", "ACME", "nova", "new"], "load": [1, 1e9, np.nan, 1]})
    assert sheffer.predict(result, rows).state.tolist() == ["alarm", "fine", "alarm", "fine"]
    assert "1 value(s) of 'maker' are unseen" in caplog.text and "1 value(s) of 'load' are outside" in caplog.text


def test_parity_and_a_column_that_spans_many_decades(tmp_path):
    generator = np.random.default_rng(0)
    bits = pd.DataFrame(generator.integers(2, size=(1000, 8))).add_prefix("b")
    result = sheffer.train(bits.assign(y=bits.b0 ^ bits.b3 ^ bits.b4 ^ bits.b6), target="y", out=tmp_path)
    assert result.report["score"]["fixed"] == 1
    assert [port.name for port in result.design.inputs] == ["b0", "b3", "b4", "b6"]
    dose = pd.DataFrame({"dose": np.exp(generator.normal(0, 4, 1000))})
    assert sheffer.train(dose.assign(y=dose.dose > 0.01), target="y", out=tmp_path).report["score"]["fixed"] > 0.98


def test_units_do_not_change_the_result(tmp_path, brief_search):
    frame = rule_table()
    scaled = frame.assign(heat=frame.heat * 1e-6, load=frame.load * 1e6, idle=5.0)
    plain, other = (
        sheffer.train(f, target="state", max_luts=12, out=tmp_path / str(k)) for k, f in enumerate((frame, scaled))
    )
    assert plain.design.integer == other.design.integer
    assert plain.report["score"] == other.report["score"]


def test_test_rows_play_no_part(tmp_path, brief_search):
    frame = rule_table()
    _, held_out = train_test_split(np.arange(600), test_size=0.2, random_state=0, stratify=frame.state)
    spoilt = frame.copy()
    spoilt.loc[held_out, ["heat", "load"]] = 1e4
    first, second = (
        sheffer.train(f, target="state", max_luts=12, out=tmp_path / str(k)) for k, f in enumerate((frame, spoilt))
    )
    assert first.design == second.design
    assert first.report["score"]["fixed"] > 0.95 > 0.7 > second.report["score"]["fixed"]


def test_the_smallest_within_one_paired_standard_error_is_chosen():
    def point(luts, wrong):
        return Point(None, None, luts, np.isin(np.arange(100), wrong).astype(float), len(wrong))

    best, close, worse = point(300, range(10)), point(200, range(4, 15)), point(100, range(14))
    assert ranked([worse, close, best], None) == [close]
    assert ranked([worse, close, best], 250) == [close, worse]
    assert ranked([worse, close, best], 50) == []


def test_a_budget_below_any_classifier_fails(tmp_path):
    with pytest.raises(sheffer.CheckError, match="budget of 2 LUT4 cannot be met"):
        sheffer.train(load_wine(as_frame=True).frame, target="target", max_luts=2, out=tmp_path)


@pytest.mark.parametrize("classes", [2, 5])
def test_row_errors_add_up_to_scikit_learns_metrics_and_are_their_influence(classes):
    generator = np.random.default_rng(0)
    truth = np.minimum(generator.geometric(0.7, 2000) - 1, classes - 1)
    answers = np.where(generator.random(2000) < 0.7, truth, generator.integers(classes, size=2000))

    def f1(rows):
        return f1_score(truth[rows], answers[rows], average="binary" if classes == 2 else "macro")

    everything, errors = np.arange(2000), row_errors("f1", answers, truth, classes)
    assert 1 - errors.mean() == pytest.approx(f1(everything))
    assert 1 - row_errors("balanced_accuracy", answers, truth, classes).mean() == pytest.approx(
        balanced_accuracy_score(truth, answers)
    )
    for row in range(12):
        loss = f1(np.delete(everything, row)) - f1(everything)
        assert 2000 * loss == pytest.approx(errors[row] - errors.mean(), rel=0.1)


def rare_table(rows, seed):
    """One row in twenty is a fault, whose reading is 1.5 higher on average. Bayes's rule is known."""
    generator = np.random.default_rng(seed)
    fault = generator.random(rows) < 0.05
    frame = pd.DataFrame({"reading": generator.normal(1.5 * fault), "noise": generator.normal(size=rows)})
    return frame.assign(state=np.where(fault, "fault", "sound"))


def test_the_metric_moves_the_threshold_and_probabilities_stay_calibrated(tmp_path, brief_search):
    train, test = rare_table(3000, 0), rare_table(20_000, 1)
    truly = 1 / (1 + 19 * np.exp(1.125 - 1.5 * test.reading))
    scores = {}
    for metric in ("accuracy", "Balanced-Accuracy", "F1"):
        result = sheffer.train(train, target="state", test=test, metric=metric, scores=True, max_luts=30, out=tmp_path)
        scores[metric], answers = result.report["score"], sheffer.predict(result, test)
        assert list(answers) == ["state", "score(fault)", "score(sound)", "P(fault)", "P(sound)"]
        assert scores[metric]["f1"] == pytest.approx(f1_score(test.state, answers.state, pos_label="fault"))
        assert answers["P(fault)"].mean() == pytest.approx(0.05, abs=0.02)
        assert (answers["P(fault)"] - truly).abs().mean() < 0.035
        assert np.allclose(answers["P(fault)"] + answers["P(sound)"], 1)
    # The best that can be had: accuracy 0.953, balanced accuracy 0.773 and F1 0.386.
    assert scores["accuracy"]["fixed"] > 0.945
    assert scores["Balanced-Accuracy"]["balanced_accuracy"] > 0.75 > 0.65 > scores["accuracy"]["balanced_accuracy"]
    assert scores["F1"]["f1"] > 0.34


def test_many_classes_with_their_scores_in_verilog(tmp_path):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.integers(0, 16, (700, 2)), columns=["row", "column"])
    frame["cell"] = [f"r{row // 4}c{column // 6}" for row, column in frame.to_numpy()]
    result = sheffer.train(frame, target="cell", scores=True, out=tmp_path)
    assert len(result.design.outputs) == 13 and result.report["score"]["fixed"] > 0.97
    rows = frame[[port.name for port in result.design.inputs]].to_numpy(float)
    answers = result.design.decode(on_pipeline(result.design, result.design.encode(rows)))
    assert (answers[:, 0] == answers[:, 1:].argmax(axis=1)).all()
    assert answers == pytest.approx(result.design.real.evaluate(rows))


def test_a_tiny_table_gets_a_tiny_circuit(tmp_path):
    def table(rows, seed):
        generator = np.random.default_rng(seed)
        frame = pd.DataFrame(generator.normal(size=(rows, 12))).add_prefix("x")
        return frame.assign(y=(frame.x3 > 0) ^ (generator.random(rows) < 0.1))

    report = sheffer.train(table(70, 0), target="y", test=table(3000, 1), out=tmp_path).report
    assert report["score"]["fixed"] > 0.8 and report["estimate"]["lut4"] < 12
    assert sheffer.train(table(10, 2), target="y", out=tmp_path).report["job"]["rows"]["train"] == 6


def test_pictures_are_found_from_their_values_alone():
    def picture(pixels):
        frame = pd.DataFrame(pixels.reshape(len(pixels), -1)).add_prefix("p").assign(y=digits.target)
        return picture_in(split_table(read_table(frame), None, "y", None, (), 0)[0])

    digits = load_digits()
    pixels = np.pad(digits.images.repeat(2, axis=1).repeat(2, axis=2), [(0, 0), (0, 0), (1, 3)])
    found = picture(pixels)
    assert (found.height, found.width) == (16, 20)
    rows = pixels.reshape(len(pixels), -1)[:200, found.places]
    assert 0.8 < np.corrcoef(found.jittered(rows, np.random.default_rng(0)).ravel(), rows.ravel())[0, 1] < 0.98
    assert picture(np.random.default_rng(0).permutation(pixels.reshape(len(pixels), -1), axis=1)) is None
    assert picture(np.random.default_rng(0).normal(size=(len(pixels), 144)).cumsum(axis=1)) is None


def test_a_table_of_pictures_trains(tmp_path, monkeypatch):
    monkeypatch.setattr("sheffer.model.classifier.teacher._BATCH", 64)
    generator = np.random.default_rng(0)
    upright, places = generator.random(400) < 0.5, generator.uniform(2, 7, (400, 1, 1))
    y, x = np.indices((10, 10))
    pixels = 255 * np.exp(-((np.where(upright[:, None, None], x, y) - places) ** 2) / 3)
    frame = pd.DataFrame(pixels.reshape(400, -1).round()).add_prefix("p").assign(upright=upright)
    assert sheffer.train(frame, target="upright", max_luts=40, out=tmp_path).report["score"]["fixed"] > 0.95


def test_classifier_options_are_refused_elsewhere(tmp_path):
    with pytest.raises(sheffer.InputError, match="--metric and --scores are for classes"):
        sheffer.train(rule_table(), target="heat", scores=True, out=tmp_path)
    with pytest.raises(sheffer.InputError, match="balanced_accuracy"):
        sheffer.train(rule_table(), target="state", metric="auc", out=tmp_path)
