import json
import os
import re
import shlex
import subprocess
import sys

import pytest
import yaml
from IPython.core.formatters import DisplayFormatter
from support import cli, in_process, rule_table

import sheffer
from sheffer import CheckError, InputError
from sheffer.project import load_project
from sheffer.tools import verilator_environment


def test_json_is_all_that_a_command_prints(built_classifier, exported_formula, tmp_path):
    table, out, _ = built_classifier
    report = json.loads(in_process("export", exported_formula, "--json"))
    stored = json.loads((exported_formula / "report.json").read_text())
    assert report.pop("folder") == str(exported_formula) and report | {"files": stored["files"]} == stored
    answers = [json.loads(line) for line in in_process("predict", out, table, "--json").splitlines()]
    assert answers == [{"state": own} for own in in_process("predict", out, table).splitlines()[1:]]
    proposed = in_process("propose", table, "--target", "state")
    assert json.loads(in_process("propose", table, "--target", "state", "--json")) == yaml.safe_load(proposed)
    assert all(own["ok"] for own in json.loads(in_process("doctor", "--json"))["findings"])
    done = cli("simulate", tmp_path, "--json")
    assert json.loads(done.stdout) == {"error": done.stderr.strip().removeprefix("Error: "), "exit_status": 2}


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("s", ["simulate", "sweep", "synth"]),
        ("build --max-l", ["--max-latency-ns", "--max-luts"]),
        ("synth out --board ", ["icebreaker", "orangecrab", "tangnano9k", "ulx3s"]),
        ("predict out rows.csv --engine r", ["rtl"]),
    ],
)
def test_bash_completes_commands_options_and_values(typed, offered):
    words = ["sheffer", *typed.split(" ")]
    script = f"""eval "$(_SHEFFER_COMPLETE=source_bash sheffer)"; COMP_WORDS=({shlex.join(words)})
        COMP_CWORD={len(words) - 1}; _sheffer_completion sheffer; echo "${{COMPREPLY[@]}}" """
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
    printed = subprocess.run(["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert sorted(printed.stdout.split()) == offered, printed.stderr


@pytest.mark.parametrize(
    "names",
    [{}, {"heat": "heat: #1 'in' [°C]", "load": "no", "noise": "*a\u2028b", "state": "- 007"}],
    ids=["plain", "odd"],
)
@pytest.mark.parametrize("is_class", [True, False], ids=["class", "quantity"])
def test_init_writes_a_project_whose_every_example_works(tmp_path, monkeypatch, names, is_class):
    frame = rule_table(120) if is_class else rule_table(120).eval("state = heat * load")
    frame = frame.rename(columns=names)
    frame.to_csv(tmp_path / "my table.csv", index=False, sep=";")
    path = sheffer.init(tmp_path / "my table.csv", tmp_path / "jobs/p.yaml")
    project = load_project(path)
    assert project.data.samefile(tmp_path / "my table.csv") and project.target == (frame.columns[-1],)

    path.write_text(re.sub(r"(?m)^# (?=\w+:|  )(?!tiles)", "", path.read_text()))
    project = load_project(path)
    assert project.board and project.rules[0].must and list(project.ports) == [frame.columns[0]]
    if is_class:
        assert sheffer.train(path, max_luts=30).design.inputs[0].bits == 12
    with pytest.raises(InputError, match="is there already"):
        sheffer.init(tmp_path / "my table.csv", path)


def changes_in(vcd, name):
    """The values that a top-level signal takes."""
    code = re.search(rf"\$var wire +\d+ (\S+) {name}\b", vcd)[1]
    return [int(bits, 2) for bits in re.findall(rf"(?m)^b([01]+) {re.escape(code)}$", vcd)]


def test_waves_show_the_rows_up_to_a_wrong_one(exported_formula):
    rows = [line.split(",") for line in (exported_formula / "tb/vectors.csv").read_text().splitlines()[1:]]
    assert sheffer.simulate(exported_formula, waves=True).report["waves"]["rows"] == [1, 200]
    assert {int(row[3]) for row in rows[:200]} <= set(changes_in((exported_formula / "waves.vcd").read_text(), "out_y"))

    first_seen = {tuple(row[:3]): number for number, row in reversed(list(enumerate(rows, 1)))}
    (a, b, c), wrong = next((codes, number) for codes, number in sorted(first_seen.items()) if number > 300)
    path = exported_formula / "rtl/formula.v"
    widths = {own["port"]: own["bits"] for own in json.loads(path.with_name("ports.json").read_text())["inputs"]}
    y_bits = sheffer.Design.load(exported_formula / "design.json").outputs[0].bits
    path.write_text(
        path.read_text().replace("module formula(", "module sound(")
        + f"module formula(input clk, input rst, input valid_in, output valid_out, output saturated, "
        f"output [{y_bits - 1}:0] out_y, {', '.join(f'input [{bits - 1}:0] {name}' for name, bits in widths.items())});"
        f"sound core(.valid_in(valid_in && !(in_a == {a} && in_b == {b} && in_c == {c})), .*);\nendmodule\n"
    )
    with pytest.raises(CheckError, match=rf"row {wrong} of vectors.csv.*waves.vcd"):
        sheffer.simulate(exported_formula, waves=True)
    report = json.loads((exported_formula / "report.json").read_text())
    assert report["waves"]["rows"] == [wrong - 199, wrong] and "simulation" not in report
    assert "waves" not in sheffer.export(exported_formula).report and not (exported_formula / "waves.vcd").exists()


def test_a_fusesoc_project_can_depend_on_the_core(exported_formula, tmp_path):
    sheffer.export(exported_formula, name="law", axi=True)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/mine.core").write_text(
        "CAPI=2:\nname: ::mine:0\nfilesets: {rtl: {depend: ['sheffer:generated:law']}}\n"
        "targets: {default: {filesets: [rtl], toplevel: law, flow: lint, flow_options: {tool: verilator}}}\n"
    )
    for words in (["mine"], ["--target", "lint", "sheffer:generated:law"]):
        command = [sys.executable, "-m", "fusesoc.main", "--cores-root", "mine", "--cores-root", "out", "run", *words]
        environment = verilator_environment() | {f"XDG_{own}_HOME": str(tmp_path) for own in ("CACHE", "DATA")}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0 and "verilator" in done.stdout + done.stderr, done.stdout + done.stderr


def test_a_notebook_shows_results_and_designs_briefly(built_classifier, exported_formula):
    for shown, expected in [
        (sheffer.report(exported_formula), "<mfrac>"),
        (sheffer.Design.load(exported_formula / "design.json"), "<svg"),
        (sheffer.Design.load(built_classifier[1] / "design.json"), "alarm: start at"),
    ]:
        forms, _ = DisplayFormatter().format(shown)
        assert expected in forms["text/html"] and len(forms["text/plain"]) < 300


@pytest.mark.parametrize(
    ("module", "extra", "call"),
    [
        ("apycula", "gowin", lambda out, job: sheffer.build(**job, board="tangnano9k", clock_mhz=81, out=out)),
        ("distributed", "cluster", lambda out, job: sheffer.sweep(**job, scheduler="tcp://127.0.0.1:1", out=out)),
    ],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, module, extra, call):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(sheffer.ToolError, match=rf"pip install '\.\[{extra}\]'"):
        call(tmp_path, {"formula": "x", "ranges": "x=0:1"})
