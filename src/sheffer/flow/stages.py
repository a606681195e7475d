"""What the steps share: a workspace's design, test rows, settings and report. None of this writes to the disk."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from sheffer.cells import Design
from sheffer.cells.estimate import estimate
from sheffer.cells.kinds import Array
from sheffer.cells.technology import technology_of
from sheffer.errors import CheckError, InputError
from sheffer.formula.syntax import DEFAULT_OUTPUT, spelled
from sheffer.options import validated
from sheffer.parts import PARTS
from sheffer.project import Hardware, overridden
from sheffer.quantise import Goal, Tolerance
from sheffer.reporting import score
from sheffer.workspace import COUNTEREXAMPLES, Workspace, digest

if TYPE_CHECKING:
    from torch import nn

TEST_ROWS = "test_rows.npy"
TEST_TARGETS = "test_targets.npy"
TRAINED_DESIGN = "design.trained.json"
VECTORS = "tb/vectors.csv"
TESTBENCH = "tb/testbench.py"
MARKDOWN, HTML = "report.md", "report.html"
WAVES = "waves.vcd"
PURE_FILES = ("pure.txt", "pure.rpn")
FRONT = "front/"
_MODEL_KEYS = ("formula", "laws", "models", "pure", "rules", "logic", "relations", "folds", "unread")
_DESIGN_KEYS = (
    *_MODEL_KEYS,
    "score",
    "error",
    "tried",
    "front",
    "estimate",
    "notes",
    "job",
    "trained",
    "made",
    "recipe",
)
MOST_TEST_ROWS = {"formula": 10_000, "module": 200_000, "relations": 200_000, "classify": 200_000, "regress": 200_000}


@dataclass(frozen=True)
class Trained:
    """A design, and its part of the report. ``x`` has a column for each of ``columns``, which ``module`` takes."""

    design: Design
    facts: dict[str, Any]
    columns: tuple[str, ...]
    x: Array = field(repr=False)
    y: Array | None = field(repr=False)
    module: nn.Module | None = None
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @property
    def port_rows(self) -> Array:
        return self.x[:, [self.columns.index(port.name) for port in self.design.inputs]]


def adopt(space: Workspace, trained: Trained, options: Hardware) -> None:
    """Make a newly trained design the workspace's own, and score it."""
    rows, kind = trained.port_rows, trained.facts["job"]["kind"]
    libraries = ("sheffer", "numpy") + ("torch", "numba", "scikit-learn") * (kind != "formula")
    report = {
        **({} if trained.y is None else {"score": score(trained.design, rows, trained.y)}),
        **trained.facts,
        **(
            {}
            if options.grid
            else {"estimate": {"lut4": round(estimate(trained.design, technology_of(options.part)).luts)}}
        ),
        **stored_settings(options),
        "tools": {name: trained.facts.get("tools", {}).get(name) or version(name) for name in libraries},
    }
    check_error(report, "--word-bits" if options.grid else "--max-luts" if options.max_luts else None)
    space.restart(trained.design, report)
    targets = {} if trained.y is None else {TEST_TARGETS: trained.y}
    for name, array in {TEST_ROWS: rows, **targets}.items():
        stored = io.BytesIO()
        np.save(stored, array[: MOST_TEST_ROWS[kind]])
        space.write(name, stored.getvalue())
    for name, content in trained.files.items():
        space.write(name, content)
    if trees := report.get("pure"):
        named = [tree["name"] for tree in trees] != [DEFAULT_OUTPUT]
        for file, key, line in zip(PURE_FILES, ("formula", "rpn"), ("{1} = {0}\n", "{} ->{}\n"), strict=True):
            space.write(
                file, "".join((line if named else "{}\n").format(tree[key], spelled(tree["name"])) for tree in trees)
            )


def goal_of(job: Mapping[str, Any]) -> Goal:
    absolute, relative = (job.get(key) or 0.0 for key in ("max_abs_error", "max_rel_error"))
    return Goal(job.get("max_nrmse"), Tolerance(absolute, relative) if absolute or relative else None)


def check_error(report: dict[str, Any], remedy: str | None) -> None:
    for output in report.get("error", []):
        if (share := output["bound"].get("share_of_target", 0)) is None or share > 1:
            raise CheckError(
                f"The error target of {goal_of(report['job'])} cannot be proved for {output['name']}. "
                f"Raise --max-abs-error{f' or {remedy}' if remedy else ''}."
            )
    target = report.get("job", {}).get("max_nrmse")
    if target and (report.get("score", {}).get("fixed") or 0) > target:
        raise CheckError(
            f"The error target of {target:g} was not met: the test rows' NRMSE is {report['score']['fixed']:.3g}. "
            f"Raise --max-nrmse{f' or {remedy}' if remedy else ''}."
        )


def settings(space: Workspace, **changes: Any) -> Hardware:
    """The stored options, with those changes that are not None, which are stored from now on."""
    stored = space.report.get("settings", {}) | {"seed": space.report.get("seed", 0)}
    options = validated(Hardware, overridden(stored, {k: v for k, v in changes.items() if v is not None}))
    space.report |= stored_settings(options)
    return options


def stored_settings(options: Hardware) -> dict[str, Any]:
    return {"settings": options.model_dump(include=set(Hardware.model_fields) - {"seed"}), "seed": options.seed}


def stored_array(space: Workspace, name: str) -> Array | None:
    """Test rows or their targets. A design.json that came alone has none."""
    if not space.has(name) or space.report.get("design_sha256") != space.design_digest():
        return None
    try:
        return np.load(io.BytesIO(space.read(name)), allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(f"{space.folder / name} is damaged. Delete it, or train again.") from error


def drop_stale(space: Workspace) -> None:
    """Drop results that are not of the present files."""
    report = space.report
    if report.get("design_sha256") != space.design_digest():
        for name in (TEST_ROWS, TEST_TARGETS, TRAINED_DESIGN, FRONT, *PURE_FILES):
            space.discard(name)
        for key in _DESIGN_KEYS:
            report.pop(key, None)
    try:
        verilog, ports = space.rtl()
        present = digest(verilog), digest(space.program(ports))
    except InputError:
        present = "", ""
        report.pop("fabric", None)
    simulation = report.get("simulation", {})
    if (simulation.get("rtl_sha256"), simulation.get("program_sha256", digest(b""))) != present:
        report.pop("simulation", None)
    elif simulation.get("board_sha256") != board_digest(space):
        simulation.pop("serial_vectors", None)
    made_of = [(own["rtl_sha256"], own.get("program_sha256", digest(b""))) for own in report.get("proofs", [])]
    if set(made_of) != {present}:
        report.pop("proofs", None)
        space.discard(COUNTEREXAMPLES)
    area, part = report.get("area", {}), PARTS[settings(space).part]
    if (area.get("rtl_sha256"), area.get("part"), area.get("board_sha256")) != (
        present[0],
        part.title,
        board_digest(space),
    ):
        space.discard("bitstream/")
        for key in ("area", "timing", "flags", "board", "vivado"):
            report.pop(key, None)
    waves = report.get("waves", {})
    if (waves.get("rtl_sha256"), waves.get("program_sha256")) != present:
        report.pop("waves", None)
        space.discard(WAVES)


def board_sources(space: Workspace) -> dict[str, str]:
    """The files in board/, which surround the core."""
    return {name.removeprefix("board/"): space.text(name) for name in space.names("board/")}


def board_digest(space: Workspace) -> str | None:
    sources = board_sources(space)
    return digest("".join(sources.values())) if sources else None


def record_tools(space: Workspace, **versions: str | None) -> None:
    space.report["tools"] = space.report.get("tools", {}) | versions
