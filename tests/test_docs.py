import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
from support import in_process

import sheffer
from sheffer.board_file import load_board
from sheffer.cli import app
from sheffer.cli.jobs import job_arguments
from sheffer.project import load_project

DOCS = Path(__file__).parents[1] / "docs"
PAGES = sorted([*DOCS.glob("*.md"), *DOCS.parent.glob("*.md"), DOCS.parent / "examples/README.md"])
COMMANDS = typer.main.get_group(app).commands


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[1]


def check_command(line):
    """The real parser takes it, and a job's options are sound. The tutorial's commands are also run."""
    name, *words = shlex.split(line, comments=True)[1:]
    context = COMMANDS[name].make_context(name, words)
    if name == "sweep":
        context = COMMANDS["build"].make_context(name, list(context.params["job"]))
    elif name in ("build", "train"):
        sources, options = job_arguments(context)
        if not any(source.endswith((".yaml", ".rpn")) or source == "JOB" for source in sources):
            load_project(*sources, **options)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_s_commands_and_links_are_right(page):
    text = page.read_text(encoding="utf-8")
    for line in re.findall(r"(?m)^(?: {4})?(sheffer .*)", text) + re.findall(r"`(sheffer [a-z]+ (?!-)[^`]+)`", text):
        check_command(line)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings], path


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_s_help_has_examples_that_parse(name):
    shown = in_process(name, "--help")
    assert "--json" in shown and f"`sheffer {name}" in (DOCS / "usage.md").read_text(encoding="utf-8")
    for line in shown.split("Examples:")[1].strip().splitlines():
        check_command(line)


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(example("python.md", "python"), {})
    assert "start at" in capsys.readouterr().out


def test_the_torch_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(example("torch.md", "python"), names := {})
    assert (names["network"](names["x"]).argmax(1) == names["y"]).float().mean() > 0.9
    assert (tmp_path / "out/mine/rtl/model.v").exists()


def test_the_fabric_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(example("fabric.md", "python"), {})
    assert capsys.readouterr().out.startswith("1 // streaming")


def test_the_board_example_reads(tmp_path):
    (tmp_path / "board.yaml").write_text(example("boards.md", "yaml"))
    assert load_board(tmp_path / "board.yaml").rx_pin == "M13"


def test_the_project_file_example_trains(tmp_path, little_refining):
    (tmp_path / "project.yaml").write_text(example("ports.md", "yaml"))
    design = sheffer.train(tmp_path / "project.yaml", out=tmp_path / "out").design
    assert [port.bits for port in design.inputs + design.outputs] == [12, 12, 16]


def test_the_formula_examples_run(tmp_path, capsys, little_refining):
    (tmp_path / "project.yaml").write_text(example("formulas.md", "yaml"))
    design = sheffer.train(tmp_path / "project.yaml", out=tmp_path / "out").design
    assert design.predict(np.array([[2, 0], [0.3, 0.4]])) == pytest.approx(np.array([[2, 0.25], [0.5, 1]]), abs=0.03)
    exec(example("formulas.md", "python"), {})
    assert "module exp(" in capsys.readouterr().out


def test_the_law_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(example("models.md", "python"), {})
    assert r"\pi" in capsys.readouterr().out


def test_the_rule_examples_run(tmp_path):
    subprocess.run([sys.executable, DOCS.parent / "examples/cancer_table.py", tmp_path / "cancer.csv"], check=True)
    (tmp_path / "project.yaml").write_text(example("rules.md", "yaml"))
    report = sheffer.train(tmp_path / "project.yaml", out=tmp_path / "out").report
    assert report["score"]["fixed"] > 0.9 and report["logic"]["rules"][1]["after"] == 1
    exec(example("rules.md", "python"), names := {})
    assert names["theory"]("hot(steam) and not hot(ice)") > 0.9


def test_the_relation_example_runs(tmp_path):
    result = sheffer.train(facts=example("relations.md", "text"), out=tmp_path)
    assert sheffer.query(result, "ancestor(Ann, x)").x.tolist() == ["Bob", "Cy", "Dee"]
