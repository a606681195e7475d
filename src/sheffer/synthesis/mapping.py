"""Netlists and their area from Yosys, for Verilog and its ports.json."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sheffer.cache import remembered
from sheffer.parts import LOGIC_TABLES, Part, synthesis_script
from sheffer.progress import working
from sheffer.synthesis.wrapper import REGISTER, TOP, wrapper_rtlil
from sheffer.threads import cores, in_parallel
from sheffer.tools import run_yowasp, scratch, yowasp_version

_SOFT_COMPARES = " -nowidelut -cmp2softlogic"
# Flags move area a long way in either direction, so each recipe runs.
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

# Other scripts for ABC, which follow the best of those on an ECP5. They take too long on a large circuit.
MAPPERS = (
    'scratchpad -set abc9.script "+&dch;&if -W 600 -C 32;&mfs"; ',
    "scratchpad -copy abc9.script.flow3mfs abc9.script; ",
)
_MOST_REMAPPED_LUTS = 1200
TOOLS_AT_ONCE = cores() + 1  # so that the last of three does not run alone

_FLIP_FLOPS, _BLOCK_RAMS = "TRELLIS_FF|SB_DFF|DFF|FD", "DP16KD|SB_RAM|SB_SPRAM|SP|SDP|DPB|DPX9|RAMB"
CLOCKED_CELLS = f"{_FLIP_FLOPS}|{_BLOCK_RAMS}"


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


def synthesize(verilog: str, ports: Mapping[str, Any], part: Part, *, quick: bool = False) -> list[Netlist]:
    """The netlists that the family's recipes give, the smallest first."""
    if not yowasp_version.cache_info().currsize:
        working("synth: starting Yosys (its first run on a machine takes about a minute)")
    recipes = recipes_for(verilog, ports, part)
    working(f"synth: Yosys {yowasp_version('yosys')}, {len(recipes)} recipe(s)")
    files = {"core.v": verilog, "wrapper.il": wrapper_rtlil(ports, few_pins=part.family == "ice40")}

    def run(recipe: str) -> Netlist:
        return remembered(Netlist, _mapped, files, reading(ports), recipe)

    found = in_parallel(run, recipes, most=TOOLS_AT_ONCE)
    best = min(found, key=lambda netlist: netlist.area.lut4)
    if part.family == "ecp5" and "fabric" not in ports and not quick and 2 < best.area.lut4 <= _MOST_REMAPPED_LUTS:
        found += in_parallel(run, [mapper + best.recipe for mapper in MAPPERS])
    return sorted(
        {netlist.text: netlist for netlist in reversed(found)}.values(),
        key=lambda own: (own.area.lut4, len(own.recipe)),
    )


def _mapped(files: Mapping[str, str], start: str, recipe: str) -> Netlist:
    with scratch(files) as folder:
        script = f"{start}read_rtlil wrapper.il; {synthesis_script(recipe, TOP)} -json netlist.json"
        run_yowasp("yosys", ["-q", "-p", script], folder)
        text = (folder / "netlist.json").read_text(encoding="utf-8")
    return Netlist(count_cells(json.loads(text)["modules"][TOP]), recipe, text)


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


def wrapper_bits(module: Mapping[str, Any]) -> set[int]:
    return set(module["netnames"].get(REGISTER, {"bits": []})["bits"])


def count_cells(module: Mapping[str, Any]) -> Area:
    """Count a module of a Yosys JSON netlist, leaving out the wrapper's registers."""
    outside = wrapper_bits(module)
    kinds = Counter(
        cell["type"] for cell in module["cells"].values() if outside.isdisjoint(cell["connections"].get("Q", []))
    )

    def total(prefixes: str) -> int:
        return sum(count for kind, count in kinds.items() if re.match(prefixes, kind))

    return Area(
        lut4=sum(count * _LUTS.get(kind, 0) for kind, count in kinds.items()),
        ff=total(_FLIP_FLOPS),
        bram=total(_BLOCK_RAMS),
        dsp=total("MULT|SB_MAC16|DSP48"),
    )
