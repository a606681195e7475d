import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support import cli

import sheffer


def ring(rows, seed):
    frame = pd.DataFrame(np.random.default_rng(seed).uniform(-1, 1, (rows, 2)), columns=["east", "north"])
    return frame.assign(where=np.where(np.hypot(frame.east, frame.north) < 0.8, "inside", "outside"))


@pytest.fixture(scope="module")
def _trained(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sheffer.model.classifier.training._MOST_SWEEPS", 30)
        out = tmp_path_factory.mktemp("ring")
        return sheffer.train(ring(900, 0), target="where", test=ring(500, 1), max_luts=50, out=out)


@pytest.fixture
def folder(_trained, tmp_path):
    return shutil.copytree(_trained.folder, tmp_path / "out")


def test_any_point_can_be_taken_and_the_first_choice_taken_back(_trained, folder):
    front, test = _trained.report["front"], ring(500, 1)
    assert len(front) > 4 and [point["lut4"] for point in front] == sorted(point["lut4"] for point in front)
    result = sheffer.pick(folder, point=2)
    assert result.report["estimate"]["lut4"] == front[1]["lut4"] and result.report["settings"]["max_luts"] is None
    assert result.report["score"]["fixed"] == (sheffer.predict(folder, test)["where"] == test["where"]).mean()
    assert result.report["score"]["fixed"] < _trained.report["score"]["fixed"]
    assert result.report["rules"] != _trained.report["rules"] and not (folder / "rtl").exists()
    assert [point["point"] for point in result.report["front"] if point["chosen"]] == [2]
    assert sheffer.pick(folder, max_luts=50).report | {"made": _trained.report["made"]} == _trained.report
    assert (folder / "design.json").read_bytes() == (_trained.folder / "design.json").read_bytes()


def test_the_steps_that_had_run_run_again_and_yosys_holds_the_budget(folder):
    sheffer.export(folder, name="ring")
    before = sheffer.synth(folder, max_luts=99).report
    report = sheffer.pick(folder, max_luts=20).report
    assert report["area"]["lut4"] <= 20 < before["area"]["lut4"] and "timing" in report and "simulation" not in report
    assert json.loads((folder / "rtl/ports.json").read_text())["top"] == "ring"
    test = ring(500, 1)
    assert sheffer.predict(folder, test, engine="rtl").equals(sheffer.predict(folder, test))


def test_a_regressors_front(tmp_path):
    frame = pd.DataFrame({"x": np.random.default_rng(0).uniform(1, 5, 200)})
    first = sheffer.train(frame.assign(y=np.sqrt(frame.x)), target="y", max_nrmse=0.02, out=tmp_path).report
    last = sheffer.pick(tmp_path, point=len(first["front"])).report
    assert last["score"]["fixed"] < first["score"]["fixed"] and last["estimate"]["lut4"] > first["estimate"]["lut4"]
    assert "x" in last["formula"]


def test_a_bad_choice_or_a_damaged_front_changes_nothing(folder, tmp_path):
    (alone := tmp_path / "alone").mkdir()
    shutil.copy(folder / "design.json", alone)
    design = (folder / "design.json").read_bytes()
    for options, message in [({}, "either"), ({"point": 1, "max_luts": 9}, "either"), ({"point": 0}, "from 1 to")]:
        with pytest.raises(sheffer.InputError, match=message):
            sheffer.pick(folder, **options)
    with pytest.raises(sheffer.InputError, match="holds no front"):
        sheffer.pick(alone, point=1)
    with pytest.raises(sheffer.CheckError, match="budget of 1 LUT4"):
        sheffer.pick(folder, max_luts=1)
    (folder / "front/test_rows.npz").write_bytes(b"PK")
    done = cli("pick", folder, "--point", "1", cwd=folder)
    assert done.returncode == 2 and "test_rows.npz is missing or has been changed" in done.stderr
    assert (folder / "design.json").read_bytes() == design


def test_a_classifier_that_the_fabric_cannot_hold_gives_way_to_a_smaller_one(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (2500, 2)), columns=["east", "north"])
    frame["band"] = (np.hypot(frame.east, frame.north) * 5 % 3).astype(int)
    result = sheffer.export(sheffer.train(frame, target="band", tiles="1x1", scores=True, out=tmp_path))
    assert "does not fit the fabric" in result.report["notes"][-1] and not result.report["front"][-1]["chosen"]
    assert sheffer.predict(result, frame, engine="rtl").equals(sheffer.predict(result, frame))
