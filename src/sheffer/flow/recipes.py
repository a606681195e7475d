"""The commands that make a folder again. Files are named without their folders, so a report shows no local path."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from sheffer.board_file import board_name
from sheffer.flow.reuse import SOURCES, source_digest
from sheffer.options import flag
from sheffer.project import Hardware, Project
from sheffer.reporting.text import Report
from sheffer.workspace import Workspace

_FILE_ONLY = {"ports", "predicates", "functions", "forall", "exists", "p"}
_EXPORTED = ("name", "part", "clock_mhz", "backend", "tiles", "word_bits", "board", "axi")
_SYNTHESIZED = ("max_luts", "placements")


@dataclass(frozen=True)
class Recipe:
    """``start`` says what the commands need beside them, which may be the text of a ``project`` file."""

    start: str
    project: str
    commands: list[str]


def record(space: Workspace, step: str, project: Project) -> None:
    """Keep a job as the options of a project file, and the state in which it left the folder."""
    options: dict[str, Any] = {}
    hashes: dict[str, str] = {}
    for key in SOURCES:
        source = getattr(project, key)
        if isinstance(source, tuple):
            options[key] = list(source)
        elif source is not None:
            is_file = isinstance(source, str | Path)
            options[key] = Path(source).name if is_file else "model.parquet" if key == "data" else f"{key}.parquet"
            hashes |= {options[key]: found} if is_file and (found := source_digest(source)) else {}
    options |= project.model_dump(mode="json", exclude_defaults=True, exclude={*SOURCES, "out"})
    options |= {"forall": project.forall} if "forall" in project.model_fields_set else {}  # The job sets its default.
    if project.board:
        del options["board"]
        options.pop("part", None)
        options["board"] = board_name(project.board) or project.board.model_dump(exclude_defaults=True)
    space.report["recipe"] = {"step": step, "options": options, "sha256": hashes}
    space.report["recipe"] |= {"settings": dict(space.report["settings"]), "point": _chosen(space.report)}


def _chosen(report: Report) -> int | None:
    return next((number for number, own in enumerate(report.get("front", ()), 1) if own["chosen"]), None)


def recipe_of(report: Report) -> Recipe:
    commands = _later_steps(report)
    start, project = "Start with this design.json in the folder out. How it was trained is not recorded.", ""
    if job := report.get("recipe"):
        options = job["options"]
        sources = [options[key] for key in SOURCES if isinstance(options.get(key), str)]
        start = f"Start beside {' and '.join(sources)}." if sources else ""
        if any(own not in job["sha256"] and own.endswith(".parquet") for own in sources):
            start += " A DataFrame stands as a Parquet file."
        if (words := _words(options)) is None:
            project = yaml.safe_dump(options, sort_keys=False, default_flow_style=None, allow_unicode=True)
            start, words = f"{start} Save this as project.yaml.", ["project.yaml"]
        commands.insert(0, [job["step"], *words, "-o", "out"])
    return Recipe(start.strip(), project, [shlex.join(["sheffer", *words]) for words in commands])


def _later_steps(report: Report) -> list[list[str]]:
    """Those that lead from the folder as its job left it to the folder as it is."""
    job, settings, commands = report.get("recipe", {}), report["settings"], list[list[str]]()
    is_picked = bool(job) and _chosen(report) != job["point"]
    commands += [["pick", "out", "--point", str(_chosen(report))]] * is_picked
    before = job.get("settings") or Hardware().model_dump()
    changed = {key: own for key, own in settings.items() if own is not None and own != before.get(key)}
    if "board" in changed:
        changed["board"] = board_name(Hardware(board=changed["board"]).board) or "board.yaml"
        changed.pop("part", None)
    elif before.get("board") and not settings["board"]:
        changed["part"] = settings["part"]
    simulation = report.get("simulation", {})
    is_built = job.get("step") == "build" and not changed.keys() & {*_EXPORTED, *_SYNTHESIZED}
    if "export" in report and not is_built:
        commands.append(["export", "out", *_flags({key: changed[key] for key in _EXPORTED if key in changed})])
    if "area" in report and not is_built:
        commands.append(["synth", "out", *_flags({key: changed[key] for key in _SYNTHESIZED if key in changed})])
    extras = [f"--{key}" for key in ("netlist", "icarus") if key in simulation]
    commands += [["simulate", "out", *extras]] * bool(extras or (simulation and not is_built))
    proofs = report.get("proofs", [])
    commands += [["prove", "out"]] * (any(own.get("must") for own in proofs) and not is_built)
    commands += [["prove", "out", *_flags(own["asked"])] for own in proofs if "asked" in own]
    commands += [["report", "out"]] * (job.get("step") != "build")
    return commands


def _words(options: dict[str, Any]) -> list[str] | None:
    """A job on the command line, if all of it can be said there."""
    rest, rules = dict(options), options.get("rules", [])
    musts = [bool(rule.get("must")) for rule in rules]
    if (
        rest.keys() & _FILE_ONLY
        or any(rule.keys() - {"rule", "must"} for rule in rules)
        or musts != sorted(musts)  # The command line puts must-rules last.
        or isinstance(rest.get("facts"), list)
        or isinstance(rest.get("board"), dict)
    ):
        return None
    table = rest.pop("data", "")
    rest["rules"], rest["must"] = ([own["rule"] for own in rules if own.get("must", False) == must] for must in (0, 1))
    rest["missing"] = [f"{name}={value}" for name, values in rest.get("missing", {}).items() for value in values]
    rest["ranges"] = [
        f"{name if name.isidentifier() else f'`{name}`'}={_number(low)}:{_number(high)}"
        for name, (low, high) in rest.get("ranges", {}).items()
    ]
    return [f"./{table}" if table.startswith("-") else table] * bool(table) + _flags(rest)


def _number(value: object) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _flags(options: dict[str, Any]) -> list[str]:
    words = []
    for key, values in options.items():
        if isinstance(values, bool):
            words.append(flag(key) if values else {"closed_world": "--open-world"}.get(key, f"--no-{key}"))
        else:
            words += [
                own
                for value in (values if isinstance(values, list) else [values])
                for own in (flag(key), _number(value))
            ]
    return words
