# amaranth: UnusedElaboratable=no
"""The export step: a core's Verilog, a fabric's program, the wrappers and the testbench."""

import json
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import yaml

from sheffer import protocol
from sheffer.beats import Beats
from sheffer.boards import board_sources, clock_for
from sheffer.cells import Design
from sheffer.cells.kinds import Array
from sheffer.fabric import Grid, compile_design, listing
from sheffer.flow.retargeting import retarget
from sheffer.flow.stages import TEST_ROWS, TESTBENCH, VECTORS, record_tools, refresh_report, stored_array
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
from sheffer.parts import PARTS
from sheffer.progress import working
from sheffer.project import Hardware
from sheffer.sim import input_vectors, testbench_source, vectors_text
from sheffer.synthesis import vivado_files
from sheffer.workspace import PORTS, PROGRAM, Workspace

LISTING = "program.txt"
RPN = "program.rpn"
_FABRIC_CLOCKS = 250_000  # for the test rows, and as many again for other vectors
_RPN_HEADER = """\
# The formula for a stack machine. A number or a name is pushed. `eml` pops v and u, and pushes exp(u) - ln|v|.
# `sheffer build program.rpn` reads this file back, and gives the same program.bin.
"""


def clock_mhz(options: Hardware) -> float:
    """The clock that stages are cut for, and that placement aims at."""
    return clock_for(options.board, options.clock_mhz).mhz if options.board else options.clock_mhz or DEFAULT_CLOCK_MHZ


def pipeline_for(design: Design, options: Hardware, squeeze: float = 1.0) -> Pipeline:
    return Pipeline(design, period_ns=squeeze * 1000 / clock_mhz(options) / PARTS[options.part].slowness)


def goal(options: Hardware) -> list[Any]:
    """The options that an export's timing and shell were made for."""
    return [options.part, options.clock_mhz, *([options.board.model_dump()] if options.board else [])]


def simulated_rows(space: Workspace, ports: dict[str, Any]) -> Array:
    """The test rows that the testbench drives. A fabric takes many clocks for each, so it may get only the first."""
    rows = stored_array(space, TEST_ROWS)
    return np.zeros((0, len(space.design.inputs))) if rows is None else rows[: _most_vectors(ports)]


def _most_vectors(ports: dict[str, Any]) -> int | None:
    return _FABRIC_CLOCKS // ports["interval_cycles"] if "fabric" in ports else None


def export(space: Workspace, options: Hardware, squeeze: float | None = None) -> Pipeline | Fabric:
    """A pipeline's stages are made ``squeeze`` times as long as the clock's estimate allows."""
    earlier = space.report.get("export", {})
    squeeze = squeeze or (earlier["squeeze"] if earlier.get("for") == goal(options) else 1.0)
    if space.report.get("design_sha256") != space.design_digest():
        refresh_report(space, write_markdown=False)
    if options.name and options.name != space.design.name:
        space.replace_design(replace(space.design, name=options.name))
    retarget(space, options)
    for prefix in ("rtl/", "board/", "vivado/", "program."):
        space.discard(prefix)
    space.report.pop("fabric", None)
    design = space.design
    if options.grid:
        ports, core = _compile(space, options.grid, options), Fabric(options.grid)
    else:
        core = pipeline_for(design, options, squeeze)
        ports = describe_ports(core)
    verilog = to_verilog(core, ports["top"])
    space.write(f"rtl/{ports['top']}.v", verilog)
    _wrap(space, core, verilog, ports, options)
    space.write(PORTS, json.dumps(ports, indent=1) + "\n")
    space.write(TESTBENCH, testbench_source())
    working("export: finding rows that would show each fault")
    built = core.schedule.graph if isinstance(core, Pipeline) else design.circuit
    test_codes = design.encode(simulated_rows(space, ports))
    codes, coverage = input_vectors(design, built, test_codes, options.seed, _most_vectors(ports))
    space.write(VECTORS, vectors_text(design, codes))
    space.report["export"] = {"design_sha256": space.design_digest(), "for": goal(options), "squeeze": squeeze}
    space.report["export"]["coverage"] = coverage
    record_tools(space, amaranth=version("amaranth"))
    return core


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
        files = vivado_files([top, *[f"{top}_axi"] * options.axi], part, clock_mhz(options))
    for name, text in files.items():
        space.write(f"{'board' if options.board else 'vivado'}/{name}", text)
