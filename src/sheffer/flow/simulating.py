"""The simulate step: the core against the integer model, and a board's shell against the real client."""

import math
from importlib.metadata import version

import numpy as np

from sheffer.beats import Beats
from sheffer.boards import Client, clock_for
from sheffer.cache import fingerprint
from sheffer.cells.kinds import Array
from sheffer.errors import CheckError, InputError, ToolError
from sheffer.flow.exporting import simulated_rows
from sheffer.flow.stages import VECTORS, WAVES, board_digest, record_tools
from sheffer.parts import PARTS
from sheffer.progress import log, working
from sheffer.project import Hardware
from sheffer.reporting import against_float
from sheffer.sim import checked_vectors, run_testbench, waves_of
from sheffer.sim.board import SimulatedBoard
from sheffer.synthesis import gate_level
from sheffer.tools import verilator_environment, verilator_version
from sheffer.workspace import Workspace, digest

_SERIAL_CLOCKS = 3_000_000  # for the rows that go through the shell
_PATIENCE_CLOCKS = 100_000
_WAVE_ROWS, _WAVE_CLOCKS = 200, 2000


def simulate(
    space: Workspace, options: Hardware, *, netlist: bool = False, icarus: bool = False, force: bool = False
) -> None:
    """A ``netlist`` or ``icarus`` run is beside the usual one, and stays in the report while its files do."""
    verilog, ports = space.rtl()
    design, rows, program = space.design, simulated_rows(space, ports), space.program(ports)
    vectors = space.text(VECTORS)
    codes, outputs = np.hsplit(checked_vectors(design, vectors), [len(design.inputs)])
    if not np.array_equal(codes[: len(rows)], design.encode(rows)):
        raise CheckError(f"{VECTORS} no longer starts with the test rows. Run `sheffer export` again.")
    made_of = {"rtl_sha256": digest(verilog), "vectors_sha256": digest(vectors)}
    made_of |= {"program_sha256": digest(program)} if program else {}
    earlier, simulator = space.report.get("simulation", {}), verilator_version(verilator_environment())
    inputs = fingerprint(made_of, space.design_digest(), ports, board_digest(space), simulator)
    has_passed = earlier.get("inputs") == inputs and not force
    if has_passed and not (netlist or icarus):
        log.info("simulate: nothing has changed")
        return
    result = dict(earlier)
    if not has_passed:
        kept = ("netlist", "icarus") if made_of.items() <= earlier.items() else ()
        result = {key: earlier[key] for key in kept if key in earlier} | run_testbench(verilog, ports, vectors, program)
        if space.is_intact(VECTORS) and "coverage" in space.report["export"]:
            result["coverage"] = space.report["export"]["coverage"]
        if len(rows):
            result["against_float"] = against_float(design, rows, outputs[: len(rows)])
    if icarus:
        result["icarus"] = run_testbench(verilog, ports, vectors, program, "icarus")
    if netlist:
        gates, recipe = gate_level(verilog, ports, PARTS[options.part], space.report.get("flags", {}).get("yosys"))
        try:
            result["netlist"] = run_testbench(gates, ports, vectors, program) | {"recipe": recipe}
        except CheckError as error:
            raise CheckError(f"The RTL is right, and its netlist from `{recipe}` is not. {error}") from error
    if options.board and not has_passed:
        result["board_sha256"] = board_digest(space)
        result["serial_vectors"] = _through_the_shell(space, options, codes, outputs)
    space.report["simulation"] = result | made_of | {"inputs": inputs}
    record_tools(space, cocotb=version("cocotb"), verilator=simulator)


def record_waves(space: Workspace, wrong_row: int | None = None) -> None:
    """Of the first vectors, or of those that end with a wrong one."""
    verilog, ports = space.rtl()
    program, (header, *rows) = space.program(ports), filter(None, space.text(VECTORS).splitlines())
    count = min(_WAVE_ROWS, math.ceil(_WAVE_CLOCKS / ports["interval_cycles"]))
    end = wrong_row or min(count, len(rows))
    start = max(end - count, 0)
    space.write(WAVES, waves_of(verilog, ports, "\n".join([header, *rows[start:end]]), program))
    space.report["waves"] = {"rows": [start + 1, end], "rtl_sha256": digest(verilog), "program_sha256": digest(program)}


def board_of(space: Workspace, options: Hardware) -> SimulatedBoard:
    verilog, ports = space.rtl()
    if not options.board or not space.has("board/shell.v"):
        raise InputError(f"{space.folder} was made for no board. Run `sheffer export --board NAME` on it.")
    clock = clock_for(options.board, options.clock_mhz)
    return SimulatedBoard(verilog + space.text("board/shell.v"), f"{ports['top']}_shell", clock.mhz, clock.baud)


def _through_the_shell(space: Workspace, options: Hardware, codes: Array, outputs: Array) -> int:
    assert options.board
    verilog, ports = space.rtl()
    program, clock = space.program(ports), clock_for(options.board, options.clock_mhz)
    row_bytes = sum(beats.count * beats.size for beats in (Beats.of(ports, side) for side in ("in", "out")))
    count = min(max(_SERIAL_CLOCKS // (10 * clock.clocks_per_bit * row_bytes), 4), 256)
    picks = np.unique(np.linspace(0, len(codes) - 1, count, dtype=int))
    with board_of(space, options) as board:
        working("simulate: sending rows to the board's shell, through a pseudo-terminal")
        patience = _PATIENCE_CLOCKS / 1e6 / clock.mhz
        try:
            with Client(
                board.device, clock.baud, verilog, ports, program, patience_s=patience, now=board.now
            ) as client:
                answers = client(codes[picks])
        except (InputError, ToolError) as error:
            raise CheckError(f"The simulation of board/shell.v failed. Run `sheffer export` again. {error}") from error
    if (wrong := (answers != outputs[picks]).any(axis=1)).any():
        row, answer = picks[wrong.argmax()] + 1, answers[wrong.argmax()].tolist()
        raise CheckError(f"Row {row} of {VECTORS} comes back from board/shell.v as {answer}.")
    return len(picks)
