"""The commands in a report must make the same folder again."""

import html
import re
import shlex
import shutil

import pytest
from support import in_process, rule_table, snapshot

import sheffer
from sheffer.flow import recipes
from sheffer.project import load_project
from sheffer.workspace import Workspace

OWN_BOARD = {"title": "mine", "part": "ice40-hx8k", "package": "ct256", "oscillator_mhz": 12}
OWN_BOARD |= {"clock_pin": "J3", "rx_pin": "B10", "tx_pin": "B12"}
TABLE = {"data": "-odd name.csv", "target": "state"}


@pytest.mark.parametrize(
    "job",
    [
        {"formula": "-a*`b c`", "ranges": "a=-pi:1e-7 `b c`=2:3", "max_abs_error": 0.1, "dsp": True, "seed": 3},
        {"formula": "a", "ranges": "a=0:1", "ports": {"a": {"bits": 12, "step": 0.001}}, "board": "ulx3s"},
        {"rpn": "1 x eml", "ranges": "x=1:2", "tiles": "1x1", "board": OWN_BOARD},
        TABLE | {"ignore": ["it's", "-x"], "missing": {"a=b": [0, "n/a"]}, "metric": "f1", "lambda": 1, "axi": True},
        TABLE | {"rules": ["a > 1 -> b"], "must": ["$(a) > 2 -> b"], "test": "t.xlsx#Sheet 2", "board": "icebreaker"},
        TABLE | {"predicates": {"hot": {"when": "a > 1", "trainable": True}}, "rules": [{"rule": "hot", "weight": 2}]},
        {"facts": ["likes(Ann, Bob)", "forall x: likes(x, x)"], "closed_world": False, "forall": "pmean"},
        {"facts": "facts.txt", "closed_world": False},
    ],
)
def test_a_job_s_command_gives_the_same_options(job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project, space, found = load_project(**job), Workspace("out"), []
    space.report["settings"] = {"board": None}
    recipes.record(space, "build", project)
    recipe = recipes.recipe_of(space.report)
    (tmp_path / "project.yaml").write_text(recipe.project)
    monkeypatch.setattr(sheffer, "build", lambda *source, **own: found.append(load_project(*source, **own)), False)
    monkeypatch.setattr("sheffer.cli.jobs.show_summary", lambda *_: None)
    in_process(*shlex.split(recipe.commands[0])[1:])
    paths = {"data", "test"}
    assert found[0].model_dump(exclude=paths) == project.model_dump(exclude=paths)
    assert [str(getattr(found[0], key)).removeprefix("./") for key in paths] == [
        str(getattr(project, k)) for k in paths
    ]
    assert ("forall" in found[0].model_fields_set) == ("forall" in job)


def test_the_commands_follow_later_steps(tmp_path, monkeypatch):
    rule_table(200).to_csv(tmp_path / "pump.csv", index=False)
    first = sheffer.train(tmp_path / "pump.csv", target="state", max_luts=8, ignore="noise", out=tmp_path / "first")
    other = next(own["point"] for own in reversed(first.report["front"]) if not own["chosen"])
    sheffer.export(sheffer.pick(first, point=other), name="valve", axi=True)
    sheffer.report(sheffer.prove(first, "not saturated"))
    commands = html.unescape(re.search(r'id="commands">([^<]*)', (first.folder / "report.html").read_text())[1])

    (tmp_path / "again").mkdir()
    shutil.copy(tmp_path / "pump.csv", tmp_path / "again")
    monkeypatch.chdir(tmp_path / "again")
    for command in commands.splitlines():
        in_process(*shlex.split(command)[1:])
    assert snapshot(tmp_path / "again/out") == snapshot(first.folder)
