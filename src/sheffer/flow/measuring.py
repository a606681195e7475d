"""The synth step: area, timing and a board's bitstream, held to the budget and the clock."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypeVar

from sheffer.boards import SUFFIXES, Bitstream, build_bitstream, clock_for
from sheffer.cache import remembered
from sheffer.cells import Design
from sheffer.cells.estimate import estimate
from sheffer.errors import CheckError
from sheffer.flow.exporting import clock_mhz, pipeline_for
from sheffer.flow.stages import board_digest, board_sources, record_tools
from sheffer.hdl import describe_ports, to_verilog
from sheffer.parts import PARTS
from sheffer.project import Hardware
from sheffer.synthesis import Netlist, Timing, place_and_route, synthesize
from sheffer.tools import yowasp_version
from sheffer.workspace import Workspace, digest

Value = TypeVar("Value")
_FEWEST_TILE_RAMS = {"ecp5": 2, "ice40": 7, "gowin": 2, "xcup": 0}
_FEWEST_TILE_LUTS = 250


def check_grid(options: Hardware) -> None:
    """Refuse at once a fabric that the part cannot hold."""
    part, grid = PARTS[options.part], options.grid
    most = min(part.luts // _FEWEST_TILE_LUTS, part.block_rams // (_FEWEST_TILE_RAMS[part.family] or 1))
    if grid and grid.tiles > most:
        raise CheckError(
            f"The {part.title} has room for {most} tiles at most, not {grid.size}. "
            "Lower --tiles, or choose a larger part."
        )


def _once(options: Hardware, kind: type[Value], make: Callable[..., Value], *arguments: Any, **more: Any) -> Value:
    """A fabric is the same for every model, so it is synthesized only once on a machine."""
    return remembered(kind, make, *arguments, **more) if options.grid else make(*arguments, **more)


def luts_of(design: Design, options: Hardware) -> int:
    """Of a design that is not exported, as a pipeline."""
    core = pipeline_for(design, options)
    return synthesize(to_verilog(core), describe_ports(core), PARTS[options.part]).area.lut4


def map_to_luts(space: Workspace, options: Hardware) -> Netlist:
    part, (verilog, ports) = PARTS[options.part], space.rtl()
    estimated = 0 if options.grid else estimate(space.design).luts
    if options.grid:
        ports = {"top": ports["top"], "fabric": {key: ports["fabric"][key] for key in ("ports_in", "ports_out")}}
    netlist = None if estimated > 2 * part.luts else _once(options, Netlist, synthesize, verilog, ports, part)
    if netlist and netlist.area.lut4 <= part.luts and netlist.area.bram <= part.block_rams:
        return netlist
    size = f"{netlist.area.lut4} LUT4 and {netlist.area.bram} block RAMs" if netlist else f"about {estimated:.0f} LUT4"
    raise CheckError(
        f"The circuit takes {size}, and the {part.title} has {part.luts} and {part.block_rams}. Change --part, or "
        f"{'lower --tiles or --word-bits' if options.grid else 'set --max-luts'}."
    )


def route(space: Workspace, netlist: Netlist, options: Hardware) -> float | None:
    """Record area and timing, and return Fmax. No open tool times an UltraScale+."""
    part, (verilog, ports), report = PARTS[options.part], space.rtl(), space.report
    for key in ("timing", "board", "vivado"):
        report.pop(key, None)
    space.discard("bitstream/")
    report["area"] = asdict(netlist.area) | {"part": part.title, "rtl_sha256": digest(verilog)}
    report["flags"] = {"yosys": netlist.recipe}
    record_tools(space, yosys=yowasp_version("yosys"))
    if part.family == "xcup":
        report["vivado"] = {"script": "vivado/build.tcl", "run": False}
        return None
    if board := options.board:
        clock, name = clock_for(board, options.clock_mhz), f"bitstream/{ports['top']}{SUFFIXES[part.family]}"
        made = _once(
            options, Bitstream, build_bitstream, board, clock, verilog, board_sources(space), fabric=bool(options.grid)
        )
        space.write(name, made.content)
        report["area"]["board_sha256"] = board_digest(space)
        report["board"] = {
            "title": board.title,
            "bitstream": name,
            "clock_mhz": clock.mhz,
            "baud": clock.baud,
            "use": made.use,
        }
        report["flags"]["yosys_top"], timing = made.flags["yosys"], Timing((made.fmax_mhz,), made.flags["nextpnr"])
    else:
        timing = _once(options, Timing, place_and_route, netlist, part, clock_mhz(options))
    report["timing"] = {"fmax_mhz": timing.fmax_mhz, "fmax_by_seed": timing.fmax_by_seed}
    report["flags"]["nextpnr"] = timing.flags
    record_tools(space, nextpnr=yowasp_version(part.nextpnr))
    record_latency(space)
    return timing.fmax_mhz


def record_latency(space: Workspace) -> None:
    """A fabric keeps its Fmax when its program changes, but not its latency."""
    if timing := space.report.get("timing"):
        ports = space.rtl()[1]
        timing |= {key: ports[key] for key in ("latency_cycles", "interval_cycles")}
        timing["latency_ns"] = 1000 * ports["latency_cycles"] / timing["fmax_mhz"]


def check_budget(luts: int, options: Hardware, *, estimated: bool = False) -> None:
    """On a fabric the budget only sized the model."""
    if options.max_luts is not None and not options.grid and luts > options.max_luts:
        raise CheckError(
            f"The budget of {options.max_luts} LUT4 cannot be met: the circuit takes "
            f"{'an estimated ' * estimated}{luts}. Raise --max-luts, or allow more error."
        )


def is_too_slow(space: Workspace, options: Hardware) -> bool:
    return bool(options.max_latency_ns and space.report.get("timing", {}).get("latency_ns", 0) > options.max_latency_ns)


def check_clock(space: Workspace, options: Hardware) -> None:
    timing, wanted = space.report.get("timing"), clock_mhz(options)
    if is_too_slow(space, options):
        raise CheckError(
            f"The budget of {options.max_latency_ns:g} ns cannot be met: the circuit takes "
            f"{space.report['timing']['latency_ns']:.2f}. Raise --max-latency-ns, or allow more error."
        )
    if timing and (options.clock_mhz or options.board) and timing["fmax_mhz"] < wanted:
        remedy = "." if options.grid else ", or give the clock to `build`, which adds stages for it."
        raise CheckError(
            f"The clock of {wanted:g} MHz was not met: the circuit reaches {timing['fmax_mhz']:.1f} MHz"
            + ("" if options.grid else f" in {timing['latency_cycles']} stage(s)")
            + f", which is {1000 / timing['fmax_mhz'] - 1000 / wanted:.2f} ns too slow. Lower --clock-mhz or choose a "
            f"faster {'--board' if options.board else '--part'}{remedy}"
        )
