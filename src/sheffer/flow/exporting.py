# amaranth: UnusedElaboratable=no
"""The export step: a core's Verilog, a fabric's program, the wrappers and the testbench."""

import json
import math
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import yaml

from sheffer import protocol
from sheffer.beats import Beats
from sheffer.boards import board_sources, clock_for
from sheffer.cache import fingerprint, remembered
from sheffer.cells import Design
from sheffer.cells.kinds import Array
from sheffer.cells.technology import technology_of
from sheffer.fabric import Grid, compile_design, listing
from sheffer.flow.retargeting import retarget
from sheffer.flow.stages import TEST_ROWS, TESTBENCH, VECTORS, drop_stale, record_tools, stored_array
from sheffer.hdl import (
    DEFAULT_CLOCK_MHZ,
    AxiStream,
    Fabric,
    Pipeline,
    SerialShell,
    describe_ports,
    describe_program,
    to_verilog,
)
from sheffer.hdl.fusesoc import core_file
from sheffer.hdl.schedule import Plan, Schedule, planned, schedule
from sheffer.parts import PARTS
from sheffer.progress import log, working
from sheffer.project import Hardware
from sheffer.sim import input_vectors, testbench_source, vectors_text
from sheffer.synthesis import vivado_files
from sheffer.workspace import PORTS, PROGRAM, Workspace, digest

LISTING = "program.txt"
RPN = "program.rpn"
_CORE_FILE = "fusesoc.core"
_RTL_FILES = ("rtl/", "board/", "vivado/", "program.", _CORE_FILE)
_FABRIC_CLOCKS = 250_000  # for the test rows, and as many again for other vectors
_RPN_HEADER = """\
# The formula for a stack machine. A number or a name is pushed. `eml` pops v and u, and pushes exp(u) - ln|v|.
# `sheffer build program.rpn` reads this file back, and gives the same program.bin.
"""


def clock_mhz(options: Hardware) -> float:
    """The clock that stages are cut for, and that placement aims at."""
    return clock_for(options.board, options.clock_mhz).mhz if options.board else options.clock_mhz or DEFAULT_CLOCK_MHZ


def first_cut(design: Design, options: Hardware) -> Schedule:
    return schedule(design, 1000 / clock_mhz(options), technology_of(options.part), options.max_luts or math.inf)


def stored_cut(space: Workspace) -> Schedule | None:
    """That of the exported pipeline."""
    earlier = space.report.get("export", {})
    if not (plan := earlier.get("plan")) or earlier["design_sha256"] != space.design_digest():
        return None
    corrections = tuple(map(tuple, plan["corrections"]))
    return planned(space.design, Plan(plan["rows"], plan["stages"], corrections), technology_of(earlier["for"][0]))


def goal(options: Hardware) -> list[Any]:
    """The options that an export's timing and shell were made for."""
    return [options.part, options.clock_mhz, *([options.board.model_dump()] if options.board else [])]


def simulated_rows(space: Workspace, ports: dict[str, Any]) -> Array:
    """The test rows that the testbench drives. A fabric takes many clocks for each, so it may get only the first."""
    rows = stored_array(space, TEST_ROWS)
    return np.zeros((0, len(space.design.inputs))) if rows is None else rows[: _most_vectors(ports)]


def _most_vectors(ports: dict[str, Any]) -> int | None:
    return _FABRIC_CLOCKS // ports["interval_cycles"] if "fabric" in ports else None


def export(space: Workspace, options: Hardware) -> None:
    """A pipeline keeps the stages that it has, if its clock and part are the same."""
    if space.report.get("design_sha256") != space.design_digest():
        drop_stale(space)
    earlier = space.report.get("export", {})
    if earlier.get("inputs") == _inputs(space, options) and space.are_intact(*_RTL_FILES, "tb/"):
        log.info("export: nothing has changed")
        return
    same_goal = earlier.get("for") == goal(options)
    if options.name and options.name != space.design.name:
        before = space.design_digest()
        space.replace_design(replace(space.design, name=options.name))
        if earlier.get("design_sha256") == before:
            earlier["design_sha256"] = space.design_digest()
    retarget(space, options)
    design = space.design
    cut = None if options.grid else (same_goal and stored_cut(space)) or first_cut(design, options)
    ports = write_rtl(space, options, cut)
    space.write(TESTBENCH, testbench_source())
    working("export: finding rows that would show each fault")
    test_codes, built = design.encode(simulated_rows(space, ports)), cut.graph if cut else design.circuit
    codes, coverage = input_vectors(design, built, test_codes, options.seed, _most_vectors(ports))
    space.write(VECTORS, vectors_text(design, codes))
    space.report["export"] |= {"coverage": coverage, "inputs": _inputs(space, options)}


def _inputs(space: Workspace, options: Hardware) -> str:
    settings = options.model_dump(include=set(Hardware.model_fields) - {"placements", "max_latency_ns"})
    return fingerprint(space.design_digest(), settings, space.has(TEST_ROWS) and digest(space.read(TEST_ROWS)))


def write_rtl(space: Workspace, options: Hardware, cut: Schedule | None) -> dict[str, Any]:
    """The core, what surrounds it, and ports.json, which it returns. A fabric has no ``cut``."""
    for prefix in _RTL_FILES:
        space.discard(prefix)
    space.report.pop("fabric", None)
    core: Pipeline | Fabric
    if options.grid:
        ports, core = _compile(space, options.grid, options), Fabric(options.grid)
    else:
        core = Pipeline(space.design, cut=cut)
        ports = describe_ports(core)
    verilog = verilog_of(core, ports["top"])
    space.write(f"rtl/{ports['top']}.v", verilog)
    _wrap(space, core, verilog, ports, options)
    space.write(PORTS, json.dumps(ports, indent=1) + "\n")
    space.write(_CORE_FILE, core_file(_modules(ports["top"], options), [PORTS, *[PROGRAM] * bool(options.grid)]))
    space.report["export"] = {"design_sha256": space.design_digest(), "for": goal(options)}
    space.report["export"] |= {"plan": asdict(cut.plan)} if cut else {}
    record_tools(space, amaranth=version("amaranth"))
    return ports


def _modules(top: str, options: Hardware) -> list[str]:
    """Those in rtl/, with the outermost last."""
    return [top, *[f"{top}_axi"] * options.axi]


def verilog_of(core: Pipeline | Fabric, top: str) -> str:
    """Amaranth takes seconds, and `build` comes back to a core that it has tried."""
    made_of = (core.design, core.schedule.graph, core.schedule.stages) if isinstance(core, Pipeline) else core.grid
    return remembered(str, lambda *_: to_verilog(core, top), "verilog", made_of, top)


def _compile(space: Workspace, grid: Grid, options: Hardware) -> dict[str, Any]:
    working(f"export: placing the design on {grid.size} tiles")
    compiled, job = compile_design(space.design, grid), space.report.get("job", {})
    space.write(PROGRAM, compiled.program.to_bytes())
    space.write(LISTING, listing(compiled))
    space.report["fabric"] = compiled.use()
    if "rpn" in job and job["word_bits"] == grid.word_bits:
        ranges = {name: f"{low!r}:{high!r}" for name, (low, high) in job["ranges"].items()}
        project = {"tiles": grid.size, "word_bits": grid.word_bits, "seed": options.seed}
        project |= {key: job[key] for key in ("max_nrmse", "max_abs_error", "max_rel_error", "pure") if job.get(key)}
        project |= {"ranges": ranges} | ({"ports": job["ports"]} if job["ports"] else {})
        text = yaml.safe_dump(project, sort_keys=False, allow_unicode=True)
        space.write(RPN, _RPN_HEADER + text + "rpn: |\n" + "".join(f"  {line}\n" for line in job["rpn"]))
    return describe_program(compiled, options.name)


def _wrap(space: Workspace, core: Pipeline | Fabric, verilog: str, ports: dict[str, Any], options: Hardware) -> None:
    """Write what surrounds the core, and add to ``ports`` what it takes to drive that."""
    top, part = ports["top"], PARTS[options.part]
    if options.axi or options.board:
        for side in ("in", "out"):
            beats = Beats.of(ports, side)
            ports[f"beat_bytes_{side}"] = beats.size
            for entry, span in zip(ports[f"{side}puts"], beats.spans, strict=True):
                entry |= {"byte": span.start, "bytes": len(span)}
    if options.axi:
        space.write(f"rtl/{top}_axi.v", to_verilog(AxiStream(core, module=top), f"{top}_axi"))
    files = {}
    if options.board:
        clock = clock_for(options.board, options.clock_mhz)
        shell = SerialShell(core, clocks_per_bit=clock.clocks_per_bit, identity=protocol.identity(verilog), module=top)
        files = board_sources(options.board, clock, f"{top}_shell") | {"shell.v": to_verilog(shell, f"{top}_shell")}
        ports["baud"] = clock.baud
    elif part.family == "xcup":
        files = vivado_files(_modules(top, options), part, clock_mhz(options))
    for name, text in files.items():
        space.write(f"{'board' if options.board else 'vivado'}/{name}", text)
