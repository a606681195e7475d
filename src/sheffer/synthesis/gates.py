"""A core after synthesis, as Verilog that any simulator can run."""

from collections.abc import Mapping
from typing import Any

from sheffer.parts import PARTS, Part, synthesis_script
from sheffer.progress import working
from sheffer.synthesis.mapping import reading, recipes_for
from sheffer.tools import run_yowasp, scratch, yowasp_version

_MODELS = {
    "ecp5": "-I +/ecp5 +/ecp5/cells_sim.v",
    "ice40": "+/ice40/cells_sim.v",
    "gowin": "+/gowin/cells_sim.v",
    "xcup": "+/xilinx/cells_sim.v",
}


def gate_level(verilog: str, ports: Mapping[str, Any], part: Part, recipe: str | None) -> tuple[str, str]:
    """The netlist with Yosys's models of its cells written in, and the recipe that made it.

    Only the iCE40's block RAM and DSP have models, so a core that uses those is mapped to that family.
    """
    if part.family != "ice40" and ("fabric" in ports or ports.get("uses")):
        part, recipe = PARTS["ice40-up5k"], None
    recipes = recipes_for(verilog, ports, part)
    recipe, top = recipe if recipe and recipe.endswith(tuple(recipes)) else recipes[0], ports["top"]
    working(f"simulate: mapping the core with Yosys {yowasp_version('yosys')}")
    script = (
        f"{reading(ports)}{synthesis_script(recipe, top)}; write_verilog -noattr mapped.v; design -reset; "
        f"read_verilog -defer -nowb {_MODELS[part.family]}; read_verilog mapped.v; hierarchy -simcheck -top {top}; "
        "proc; flatten; opt_expr -keepdc; opt_clean -purge; "
        "memory_collect; setundef -zero; opt_clean; write_verilog -noattr flat.v"
    )
    with scratch({"core.v": verilog}) as folder:
        run_yowasp("yosys", ["-q", "-p", script], folder)
        return (folder / "flat.v").read_text(encoding="utf-8"), recipe
