import re

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split
from support import in_verilator, rule_table

import sheffer
from sheffer.model.front import Point, ranked


def module_answers(result, frame):
    rows = frame[list(result.columns)].to_numpy(float)
    return np.array(result.design.outputs[0].labels)[result.module(torch.tensor(rows)).argmax(-1).numpy()]


def by_the_printed_rules(rules, row):
    """The class that a reader of the rules would give. The rules are in Python's syntax, but for xor."""
    scores = {}
    for line in rules:
        if start := re.fullmatch(r"(.*): start at (-?\d+)", line):
            label, scores[start[1]] = start[1], int(start[2])
        else:
            vote, condition = line.split(" if ")
            scores[label] += int(vote) * eval(f"({condition})".replace(" xor ", ") != ("), {}, dict(row))
    return max(scores, key=scores.get)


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
        ("open", "shut")[code] for code in in_verilator(result.design, result.design.encode(rows.to_numpy()))[:, 0]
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


def test_units_do_not_change_the_result(tmp_path):
    frame = rule_table()
    scaled = frame.assign(heat=frame.heat * 1e-6, load=frame.load * 1e6, idle=5.0)
    plain, other = (
        sheffer.train(f, target="state", max_luts=12, out=tmp_path / str(k)) for k, f in enumerate((frame, scaled))
    )
    assert plain.design.integer == other.design.integer
    assert plain.report["score"] == other.report["score"]


def test_test_rows_play_no_part(tmp_path):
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
