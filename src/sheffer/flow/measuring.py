# amaranth: UnusedElaboratable=no
"""The synth step: area, timing and a board's bitstream, held to the budget and the clock."""

import math
from dataclasses import asdict

from sheffer.boards import SUFFIXES, Bitstream, build_bitstream, clock_for
from sheffer.cache import fingerprint, remembered
from sheffer.cells import Design
from sheffer.cells.estimate import estimate
from sheffer.cells.technology import technology_of
from sheffer.errors import CheckError
from sheffer.flow.closing import limit_of
from sheffer.flow.exporting import clock_mhz, goal, stored_cut, verilog_of
from sheffer.flow.stages import board_digest, board_sources, record_tools
from sheffer.hdl import Pipeline, describe_ports
from sheffer.hdl.schedule import schedule
from sheffer.parts import PARTS
from sheffer.project import Hardware
from sheffer.synthesis import Netlist, Timing, best_netlist, place_and_route, synthesize
from sheffer.synthesis.routing import PLACEMENTS
from sheffer.tools import yowasp_version
from sheffer.workspace import Workspace, digest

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


def quick_luts(design: Design, options: Hardware) -> int:
    """Of a design that is not exported, as a pipeline of one stage."""
    core = Pipeline(design, cut=schedule(design, math.inf, technology_of(options.part), 0))
    return synthesize(verilog_of(core, design.name), describe_ports(core), PARTS[options.part], quick=True)[0].area.lut4


def measure(space: Workspace, options: Hardware) -> int | None:
    """Record area and timing. If a pipeline is over its budget, return its LUTs instead."""
    verilog, aim = space.rtl()[0], (options.part, options.board, clock_mhz(options), options.placements)
    inputs = fingerprint(verilog, board_digest(space), aim, options.grid or options.max_luts)
    if space.report.get("area", {}).get("inputs") == inputs and space.are_intact("bitstream/"):
        return None
    netlists = _netlists(space, options)
    if not options.grid and netlists[0].area.lut4 > (options.max_luts or math.inf):
        return netlists[0].area.lut4
    _route(space, netlists, options)
    space.report["area"]["inputs"] = inputs
    return None


def _netlists(space: Workspace, options: Hardware) -> list[Netlist]:
    """Those that the part can hold, the smallest first."""
    part, (verilog, ports) = PARTS[options.part], space.rtl()
    estimated = 0 if options.grid else estimate(space.design, technology_of(options.part)).luts
    made = [] if estimated > 2 * part.luts else synthesize(verilog, ports, part, quick=bool(options.board))
    if held := [own for own in made if own.area.lut4 <= part.luts and own.area.bram <= part.block_rams]:
        return held
    size = f"{made[0].area.lut4} LUT4 and {made[0].area.bram} block RAMs" if made else f"about {estimated:.0f} LUT4"
    raise CheckError(
        f"The circuit takes {size}, and the {part.title} has {part.luts} and {part.block_rams}. Change --part, or "
        f"{'lower --tiles or --word-bits' if options.grid else 'set --max-luts'}."
    )


def _route(space: Workspace, netlists: list[Netlist], options: Hardware) -> None:
    """No open tool times an UltraScale+."""
    part, (verilog, ports), report = PARTS[options.part], space.rtl(), space.report
    netlist, stages = netlists[0], 1 if options.grid else ports["latency_cycles"]
    if part.family != "xcup" and not options.board:
        netlist = best_netlist(netlists, part, clock_mhz(options), options.max_luts or math.inf, stages)
    for key in ("timing", "board", "vivado"):
        report.pop(key, None)
    space.discard("bitstream/")
    report["area"] = asdict(netlist.area) | {"part": part.title, "rtl_sha256": digest(verilog)}
    report["flags"] = {"yosys": netlist.recipe}
    record_tools(space, yosys=yowasp_version("yosys"))
    if part.family == "xcup":
        report["vivado"] = {"script": "vivado/build.tcl", "run": False}
        return
    if board := options.board:
        clock, name = clock_for(board, options.clock_mhz), f"bitstream/{ports['top']}{SUFFIXES[part.family]}"
        sources, tries = board_sources(space), options.placements or PLACEMENTS
        made = remembered(Bitstream, build_bitstream, board, clock, verilog, sources, tries, fabric=bool(options.grid))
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
        timing = place_and_route(netlist, part, clock_mhz(options), options.placements, stages)
    report["timing"] = {"fmax_mhz": timing.fmax_mhz, "fmax_by_seed": timing.fmax_by_seed}
    report["timing"] |= {"stage_ns": [round(own, 3) for own in timing.stage_ns]} if timing.stage_ns else {}
    report["flags"]["nextpnr"] = timing.flags
    record_tools(space, nextpnr=yowasp_version(part.nextpnr))
    record_latency(space)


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
        cut = stored_cut(space) if space.are_intact("rtl/") else None
        limit = f"{limit_of(cut, timing.get('stage_ns', []))} " if cut else ""
        is_final = options.grid or (
            "closed" in space.report["export"] and space.report["export"]["for"] == goal(options)
        )
        remedy = "." if is_final else ", or give the clock to `build`, which adds stages for it."
        stages = "" if options.grid else f" in {timing['latency_cycles']} stage(s)"
        raise CheckError(
            f"The clock of {wanted:g} MHz was not met: the circuit reaches {timing['fmax_mhz']:.1f} MHz{stages}, which "
            f"is {1000 / timing['fmax_mhz'] - 1000 / wanted:.2f} ns too slow. {limit}Lower --clock-mhz or choose a "
            f"faster {'--board' if options.board else '--part'}{remedy}"
        )
