"""Fmax from nextpnr, and the choice among netlists that it allows."""

import json
import math
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

from sheffer.cache import remembered
from sheffer.parts import Part
from sheffer.progress import working
from sheffer.synthesis.mapping import CLOCKED_CELLS, TOOLS_AT_ONCE, Netlist, wrapper_bits
from sheffer.synthesis.wrapper import TOP
from sheffer.threads import in_parallel
from sheffer.tools import run_yowasp, scratch, yowasp_version

PLACEMENTS = 3
_MOST_RIVALS = 3
_NEAR = 1.12  # a netlist that is larger by more seldom makes up for it in speed


@dataclass(frozen=True)
class Timing:
    fmax_by_seed: tuple[float, ...]
    flags: str
    stage_ns: tuple[float, ...] = ()
    """The longest path into each rank of a pipeline's registers, as a mean over the seeds."""

    @property
    def fmax_mhz(self) -> float:
        return statistics.median(self.fmax_by_seed)


def place_and_route(
    netlist: Netlist, part: Part, clock_mhz: float, placements: int | None = None, stages: int = 1
) -> Timing:
    """With seeds from 1 up. Give a pipeline's ``stages`` to have each one timed."""
    seeds = range(1, (placements or PLACEMENTS) + 1)
    working(f"synth: {netlist.area.lut4} LUT4; nextpnr {yowasp_version(part.nextpnr)}, {len(seeds)} seed(s)")
    runs = in_parallel(
        lambda seed: remembered(Timing, _routed, netlist, part, clock_mhz, seed, stages), seeds, most=TOOLS_AT_ONCE
    )
    stage_ns = tuple(map(statistics.fmean, zip(*(run.stage_ns for run in runs), strict=True)))
    return Timing(tuple(run.fmax_mhz for run in runs), runs[0].flags, stage_ns)


def best_netlist(
    netlists: Sequence[Netlist], part: Part, clock_mhz: float, max_luts: float = math.inf, stages: int = 1
) -> Netlist:
    """Of the smallest few, each placed once: the least area times delay that meets the clock, or else the fastest."""
    most = max(min(_NEAR * netlists[0].area.lut4, max_luts), netlists[0].area.lut4)
    if len(rivals := [own for own in netlists if own.area.lut4 <= most][:_MOST_RIVALS]) == 1:
        return rivals[0]

    def merit(netlist: Netlist) -> tuple[float, float]:
        fmax = place_and_route(netlist, part, clock_mhz, 1, stages).fmax_mhz
        return -min(fmax, clock_mhz), netlist.area.lut4 / fmax

    merits = in_parallel(merit, rivals, most=TOOLS_AT_ONCE)
    return rivals[merits.index(min(merits))]


def _routed(netlist: Netlist, part: Part, clock_mhz: float, seed: int, stages: int) -> Timing:
    flags = [*part.device_flags, *part.alone_flags, "--freq", f"{clock_mhz:g}", "--timing-allow-fail"]
    with scratch({"netlist.json": netlist.text}) as folder:
        files = ["--json", "netlist.json", "--report", "timing.json", *["--detailed-timing-report"] * (stages > 1)]
        run_yowasp(part.nextpnr, [*flags, *files, "--seed", str(seed)], folder)
        report = json.loads((folder / "timing.json").read_bytes())
    fmax = min(clock["achieved"] for clock in report["fmax"].values())
    stage_ns = [0.0] * stages
    if stages > 1:
        depths = _register_depths(json.loads(netlist.text)["modules"][TOP])
        for net in report["detailed_net_timings"]:
            if (stage := depths.get(net["net"], stages)) < stages:
                stage_ns[stage] = max(stage_ns[stage], *(end["delay"][-1] for end in net["endpoints"]))
    # The arrivals leave out the set-up time.
    rest = 1000 / fmax - max(stage_ns)
    return Timing((fmax,), " ".join([part.nextpnr, *flags]), tuple(own + rest for own in stage_ns))


def _register_depths(module: Mapping[str, Any]) -> dict[str, int]:
    """How many of the core's registers come before each net, by nextpnr's name for it."""
    drivers, outside = dict[int, tuple[list[int], bool]](), wrapper_bits(module)
    for cell in module["cells"].values():
        sides: dict[str, list[int]] = {"input": [], "output": []}
        for port, bits in cell["connections"].items():
            sides[cell["port_directions"][port]] += bits
        clocked = bool(re.match(CLOCKED_CELLS, cell["type"]))
        drivers |= {bit: (sides["input"], clocked) for bit in sides["output"] if bit not in outside}
    depths: dict[int, int] = {}
    for bit in TopologicalSorter({bit: inputs for bit, (inputs, _) in drivers.items()}).static_order():
        inputs, clocked = drivers.get(bit, ([], False))
        depths[bit] = max((depths[own] for own in inputs), default=0) + clocked
    return {
        name if len(net["bits"]) == 1 else f"{name}[{index}]": depths[bit]
        for name, net in module["netnames"].items()
        for index, bit in enumerate(net["bits"], net.get("offset", 0))
        if bit in depths
    }
