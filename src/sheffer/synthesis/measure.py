"""Area from Yosys and Fmax from nextpnr, for Verilog and its ports.json."""

import json
import os
import statistics
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sheffer.parts import LOGIC_TABLES, Part, synthesis_script
from sheffer.processes import in_parallel
from sheffer.progress import working
from sheffer.synthesis.wrapper import REGISTER, TOP, wrapper_rtlil
from sheffer.tools import run_yowasp, scratch, yowasp_version

SEEDS = (1, 2, 3)
_SOFT_COMPARES = " -nowidelut -cmp2softlogic"
# Flags move area a long way in either direction, so each recipe runs and the smallest netlist is kept.
RECIPES = {
    "ecp5": tuple(f"synth_ecp5 -nobram -nodsp -nolutram{flags}" for flags in ("", " -nowidelut", _SOFT_COMPARES)),
    "ice40": ("synth_ice40 -nobram", "synth_ice40 -nobram -noabc9"),
    "gowin": ("synth_gowin -family gw1n -nobram -nolutram -nowidelut",),
    "xcup": ("synth_xilinx -family xcup -flatten -noiopad -noclkbuf -nobram -nolutram -nodsp -nosrl",),
}

# The LUTs that each cell takes from the part, as nextpnr or the vendor counts them.
_LUTS = {"SB_LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6, "ALU": 1, "RAM16SDP4": 6, "INV": 1, "SRL16E": 1, "SRLC32E": 1}
_LUTS |= {"RAM32M": 4, "RAM64M": 4, "RAM32M16": 8, "RAM64M8": 8, "RAM32X16DR8": 8} | {
    f"LUT{inputs}": 1 for inputs in range(1, 7)
}

# One more than there are cores, so that the last of three does not run alone.
_JOBS = (os.cpu_count() or 1) + 1


@dataclass(frozen=True)
class Area:
    """The core's own cells. ``lut4`` takes in carry cells and LUT RAM. On UltraScale+ its LUTs have six inputs."""

    lut4: int
    ff: int
    bram: int
    dsp: int


@dataclass(frozen=True)
class Netlist:
    area: Area
    recipe: str
    text: str


@dataclass(frozen=True)
class Timing:
    fmax_by_seed: tuple[float, ...]
    flags: str

    @property
    def fmax_mhz(self) -> float:
        return statistics.median(self.fmax_by_seed)


def synthesize(verilog: str, ports: Mapping[str, Any], part: Part) -> Netlist:
    """The smallest netlist that the family's recipes give."""
    working("synth: starting Yosys (its first run on a machine takes about a minute)")
    recipes = recipes_for(verilog, ports, part)
    working(f"synth: Yosys {yowasp_version('yosys')}, {len(recipes)} recipe(s)")
    wrapper = wrapper_rtlil(ports, few_pins=part.family == "ice40")

    def run(recipe: str) -> Netlist:
        with scratch({"core.v": verilog, "wrapper.il": wrapper}) as folder:
            script = f"{reading(ports)}read_rtlil wrapper.il; {synthesis_script(recipe, TOP)} -json netlist.json"
            run_yowasp("yosys", ["-q", "-p", script], folder)
            text = (folder / "netlist.json").read_text(encoding="utf-8")
        return Netlist(count_cells(json.loads(text)["modules"][TOP]), recipe, text)

    return min(in_parallel(run, recipes, _JOBS), key=lambda netlist: netlist.area.lut4)


def recipes_for(verilog: str, ports: Mapping[str, Any], part: Part) -> list[str]:
    recipes = [recipe for recipe in RECIPES[part.family] if " >= " in verilog or _SOFT_COMPARES not in recipe]
    recipes = [part.full_recipe] if "fabric" in ports else recipes
    for resource in ports.get("uses", ()):
        recipes = [
            recipe.replace(f" -no{resource}", "") + " -dsp" * (resource == "dsp" and "-dsp" in part.full_recipe)
            for recipe in recipes
        ]
    return recipes


def reading(ports: Mapping[str, Any]) -> str:
    """The start of a script for core.v."""
    return "read_verilog core.v; " + LOGIC_TABLES * ("bram" in ports.get("uses", ()))


def count_cells(module: Mapping[str, Any]) -> Area:
    """Count a module of a Yosys JSON netlist, leaving out the wrapper's registers."""
    wrapper_bits = set(module["netnames"].get(REGISTER, {"bits": []})["bits"])
    kinds = Counter(
        cell["type"] for cell in module["cells"].values() if wrapper_bits.isdisjoint(cell["connections"].get("Q", []))
    )

    def total(*prefixes: str) -> int:
        return sum(count for kind, count in kinds.items() if kind.startswith(prefixes))

    return Area(
        lut4=sum(count * _LUTS.get(kind, 0) for kind, count in kinds.items()),
        ff=total("TRELLIS_FF", "SB_DFF", "DFF", "FD"),
        bram=total("DP16KD", "SB_RAM", "SB_SPRAM", "SP", "SDP", "DPB", "DPX9", "RAMB"),
        dsp=total("MULT", "SB_MAC16", "DSP48"),
    )


def place_and_route(netlist: Netlist, part: Part, clock_mhz: float) -> Timing:
    """The routed Fmax for each placement seed."""
    tool, alone = part.nextpnr, "--out-of-context" if part.family == "ecp5" else "--pcf-allow-unconstrained"
    working(f"synth: {netlist.area.lut4} LUT4; nextpnr {yowasp_version(tool)}, {len(SEEDS)} seeds")
    flags = [*part.device_flags, "--package", part.package, alone, "--freq", f"{clock_mhz:g}", "--timing-allow-fail"]

    def run(seed: int) -> float:
        with scratch({"netlist.json": netlist.text}) as folder:
            files = ["--json", "netlist.json", "--report", "timing.json"]
            run_yowasp(tool, [*flags, *files, "--seed", str(seed)], folder)
            clocks = json.loads((folder / "timing.json").read_bytes())["fmax"]
        return min(clock["achieved"] for clock in clocks.values())

    return Timing(tuple(in_parallel(run, SEEDS, _JOBS)), " ".join([tool, *flags]))
