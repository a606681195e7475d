import logging
import os
import shutil

import pytest
import torch
from support import rule_table, snapshot

import sheffer
from sheffer.cache import prune, remembered


@pytest.fixture
def copied(built_classifier, tmp_path):
    return shutil.copy(built_classifier[0], tmp_path), shutil.copytree(built_classifier[1], tmp_path / "out")


def forbid(monkeypatch, *names):
    for name in names:
        monkeypatch.setattr(f"sheffer.flow.{name}", lambda *_, name=name, **__: pytest.fail(f"{name} ran"))


def test_a_second_build_runs_no_step_and_changes_no_byte(copied, monkeypatch):
    (table, out), before = copied, snapshot(copied[1])
    forbid(monkeypatch, "jobs.run_job", "exporting.write_rtl", "measuring.synthesize", "simulating.run_testbench")
    assert sheffer.build(table, target="state", out=out).columns == ("heat", "load", "noise")
    for step in (sheffer.export, sheffer.synth, sheffer.simulate):
        step(out)
    assert snapshot(out) == before
    with pytest.raises(pytest.fail.Exception, match="run_testbench ran"):
        sheffer.simulate(out, force=True)


@pytest.mark.parametrize("change", ["a cell", "the seed", "force", "the design", "the front"])
def test_any_change_trains_again(copied, monkeypatch, change):
    table, out = copied
    options = {"the seed": {"seed": 1}, "force": {"force": True}}.get(change, {})
    if change == "a cell":
        rule_table().replace({"noise": {rule_table().noise[0]: 1.234}}).to_csv(table, index=False)
    if change == "the design":
        (out / "design.json").write_text((out / "design.json").read_text() + " ")
    if change == "the front":
        (out / "front/1.json").unlink()
    forbid(monkeypatch, "jobs.run_job")
    for step in (sheffer.train, sheffer.build):
        with pytest.raises(pytest.fail.Exception, match="run_job ran"):
            step(table, target="state", out=out, **options)


def test_a_lost_or_edited_file_is_exported_again(exported_formula):
    before = snapshot(exported_formula)
    (exported_formula / "tb/vectors.csv").unlink()
    sheffer.export(exported_formula)
    (exported_formula / "rtl/formula.v").write_text("")
    sheffer.export(exported_formula)
    assert snapshot(exported_formula) == before


def test_a_stored_design_still_gives_its_module(tmp_path, caplog):
    caplog.set_level(logging.INFO, "sheffer")
    frame = rule_table(150)
    first, again, late = (sheffer.train(frame, target="state", max_luts=5, out=tmp_path) for _ in range(3))
    assert caplog.messages.count("train: nothing has changed") == 2
    rows = torch.tensor(frame[list(again.columns)].to_numpy())
    assert torch.equal(first.module(rows), again.module(rows))
    frame["heat"] += 1
    with pytest.raises(sheffer.InputError, match="The table has changed since"):
        late.module  # noqa: B018


def test_the_cache_drops_what_has_gone_longest_unused(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    made = []

    def text(number):
        made.append(number)
        return f"text {number}"

    assert [remembered(str, text, number) for number in (1, 2, 1)] == ["text 1", "text 2", "text 1"]
    files = list((tmp_path / "sheffer/results").iterdir())
    for path in files:
        os.utime(path, (0, 0))
    remembered(str, text, 2)
    monkeypatch.setattr("sheffer.cache._MOST_BYTES", files[0].stat().st_size)
    prune(files[0].parent)
    assert [remembered(str, text, number) for number in (2, 1)] == ["text 2", "text 1"] and made == [1, 2, 1]


def test_a_missing_gpu_is_bad_input(tmp_path):
    for job in ({"source": rule_table(50), "target": "state"}, {"facts": ["likes(Ann, Bob)"]}):
        with pytest.raises(sheffer.InputError, match=r"--device cuda:99: torch .* CUDA device"):
            sheffer.train(**job, device="CUDA:99", out=tmp_path)
    with pytest.raises(sheffer.InputError, match="cpu, cuda or cuda:N, not 'gpu'"):
        sheffer.train(rule_table(50), target="state", device="gpu", out=tmp_path)
