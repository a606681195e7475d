"""What each step does to a workspace. None of them writes to the disk."""

import io
import json
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from sheffer.cells.estimate import estimate
from sheffer.cells.kinds import Array
from sheffer.errors import CheckError, InputError
from sheffer.hdl import DEFAULT_CLOCK_MHZ, Pipeline, describe_ports, to_verilog
from sheffer.parts import PARTS
from sheffer.project import DEFAULT_MAX_NRMSE, Hardware, Project, validated
from sheffer.reporting import against_float, markdown, score
from sheffer.sim import checked_vectors, input_vectors, run_testbench, testbench_source, vectors_text
from sheffer.synthesis import Netlist, place_and_route, synthesize
from sheffer.tools import verilator_environment, verilator_version, yowasp_version
from sheffer.workspace import PORTS, Workspace, digest

if TYPE_CHECKING:
    from sheffer.flow.jobs import Trained

TEST_ROWS = "test_rows.npy"
VECTORS = "tb/vectors.csv"
TESTBENCH = "tb/testbench.py"
MARKDOWN = "report.md"
_MOST_TEST_ROWS = {"formula": 10_000, "classify": 200_000, "regress": 200_000}


def adopt(space: Workspace, trained: "Trained", project: Project) -> None:
    """Make a newly trained design the workspace's own, and score it."""
    rows, kind = trained.port_rows, trained.facts["job"]["kind"]
    libraries = ("sheffer", "numpy") + ("torch", "numba", "scikit-learn") * (kind != "formula")
    report = {
        "score": score(trained.design, rows, trained.y),
        **trained.facts,
        "estimate": {"lut4": round(estimate(trained.design).luts)},
        **_stored_settings(project),
        "tools": {name: version(name) for name in libraries},
    }
    target = project.max_nrmse or (DEFAULT_MAX_NRMSE if kind == "formula" else None)
    if target and (report["score"]["fixed"] or 0) > target:
        raise CheckError(
            f"The error target of {target:g} was not met: the test rows' NRMSE is {report['score']['fixed']:.3g}. "
            f"Raise --max-nrmse{' or --max-luts' if project.max_luts else ''}."
        )
    space.restart(trained.design, report)
    stored = io.BytesIO()
    np.save(stored, rows[: _MOST_TEST_ROWS[kind]])
    space.write(TEST_ROWS, stored.getvalue())


def settings(space: Workspace, **changes: Any) -> Hardware:
    """The stored options, with those changes that are not None, which are stored from now on."""
    stored = space.report.get("settings", {}) | {"seed": space.report.get("seed", 0)}
    options = validated(Hardware, stored | {key: value for key, value in changes.items() if value is not None})
    space.report |= _stored_settings(options)
    return options


def _stored_settings(options: Hardware) -> dict[str, Any]:
    """The options as report.json holds them. The name is in design.json."""
    return {"settings": options.model_dump(include=set(Hardware.model_fields) - {"seed", "name"}), "seed": options.seed}


def _test_rows(space: Workspace) -> Array:
    """The rows that the design was scored on. A design.json that came alone has none."""
    if space.has(TEST_ROWS) and space.report.get("design_sha256") == space.design_digest():
        try:
            return np.load(io.BytesIO(space.read(TEST_ROWS)), allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise InputError(f"{space.folder / TEST_ROWS} is damaged. Delete it, or train again.") from error
    return np.zeros((0, len(space.design.inputs)))


def export(space: Workspace, options: Hardware, squeeze: float | None = None) -> Pipeline:
    """Write rtl/ and tb/. Stages are made ``squeeze`` times as long as the clock's estimate allows."""
    rows, earlier = _test_rows(space), space.report.get("export", {})
    if options.name and options.name != space.design.name:
        refresh_report(space, write_markdown=False)
        space.replace_design(replace(space.design, name=options.name))
    goal = [options.part, options.clock_mhz]
    squeeze = squeeze or (earlier["squeeze"] if earlier.get("for") == goal else 1.0)
    period_ns = squeeze * 1000 / (options.clock_mhz or DEFAULT_CLOCK_MHZ) / PARTS[options.part].slowness
    design = space.design
    core = Pipeline(design, period_ns=period_ns)
    space.discard("rtl/")
    space.write(f"rtl/{design.name}.v", to_verilog(core))
    space.write(PORTS, json.dumps(describe_ports(core), indent=1) + "\n")
    space.write(TESTBENCH, testbench_source())
    space.write(VECTORS, vectors_text(design, input_vectors(design, design.encode(rows), options.seed)))
    space.report["export"] = {"design_sha256": space.design_digest(), "for": goal, "squeeze": squeeze}
    _record_tools(space, amaranth=version("amaranth"))
    return core


def simulate(space: Workspace) -> None:
    verilog, ports = space.rtl()
    design, rows = space.design, _test_rows(space)
    vectors = space.text(VECTORS)
    codes, outputs = np.hsplit(checked_vectors(design, vectors), [len(design.inputs)])
    if not np.array_equal(codes[: len(rows)], design.encode(rows)):
        raise CheckError(f"{VECTORS} no longer starts with the test rows. Run `sheffer export` again.")
    result = run_testbench(verilog, ports, vectors)
    if len(rows):
        result["against_float"] = against_float(design, rows, outputs[: len(rows)])
    space.report["simulation"] = result | {"rtl_sha256": digest(verilog)}
    _record_tools(space, cocotb=version("cocotb"), verilator=verilator_version(verilator_environment()))


def map_to_luts(space: Workspace, options: Hardware) -> Netlist:
    part, estimated = PARTS[options.part], estimate(space.design).luts
    netlist = None if estimated > 2 * part.luts else synthesize(*space.rtl(), part)
    if netlist is None or netlist.area.lut4 > part.luts:
        size = netlist.area.lut4 if netlist else f"about {estimated:.0f}"
        raise CheckError(
            f"The circuit takes {size} LUT4, and the {part.title} has {part.luts}. Change --part, or set --max-luts."
        )
    return netlist


def route(space: Workspace, netlist: Netlist, options: Hardware) -> float:
    """Record area and timing, and return Fmax."""
    part, (verilog, ports) = PARTS[options.part], space.rtl()
    timing = place_and_route(netlist, part, options.clock_mhz or DEFAULT_CLOCK_MHZ)
    space.report["area"] = asdict(netlist.area) | {"part": part.title, "rtl_sha256": digest(verilog)}
    space.report["timing"] = {
        "fmax_mhz": timing.fmax_mhz,
        "latency_cycles": ports["latency_cycles"],
        "latency_ns": 1000 * ports["latency_cycles"] / timing.fmax_mhz,
        "fmax_by_seed": timing.fmax_by_seed,
    }
    space.report["flags"] = {"yosys": netlist.recipe, "nextpnr": timing.flags}
    _record_tools(space, yosys=yowasp_version("yosys"), nextpnr=yowasp_version(f"nextpnr-{part.family}"))
    return timing.fmax_mhz


def check_budget(luts: int, options: Hardware, *, estimated: bool = False) -> None:
    if options.max_luts is not None and luts > options.max_luts:
        raise CheckError(
            f"The budget of {options.max_luts} LUT4 cannot be met: the circuit takes "
            f"{'an estimated ' * estimated}{luts}. Raise --max-luts, or allow more error."
        )


def check_clock(space: Workspace, options: Hardware) -> None:
    timing = space.report["timing"]
    if options.clock_mhz is not None and timing["fmax_mhz"] < options.clock_mhz:
        raise CheckError(
            f"The clock of {options.clock_mhz:g} MHz was not met: the circuit reaches {timing['fmax_mhz']:.1f} MHz in "
            f"{timing['latency_cycles']} stage(s). Lower --clock-mhz, choose a faster --part, or give the clock to "
            "`build`, which adds stages for it."
        )


def refresh_report(space: Workspace, *, write_markdown: bool) -> None:
    """Drop results that are not of the present files, and keep report.md in step with report.json."""
    report = space.report
    if report.get("design_sha256") != space.design_digest():
        space.discard(TEST_ROWS)
        for key in ("score", "formula", "rules", "front", "estimate", "notes", "job"):
            report.pop(key, None)
    try:
        present = digest(space.rtl()[0])
    except InputError:
        present = None
    if report.get("simulation", {}).get("rtl_sha256") != present:
        report.pop("simulation", None)
    area, part = report.get("area", {}), PARTS[settings(space).part]
    if area.get("rtl_sha256") != present or area.get("part") != part.title:
        for key in ("area", "timing", "flags"):
            report.pop(key, None)
    if write_markdown or space.has(MARKDOWN):
        space.write(MARKDOWN, markdown(report, space.design))


def _record_tools(space: Workspace, **versions: str | None) -> None:
    space.report["tools"] = space.report.get("tools", {}) | versions
