"""One flow for everybody's circuits: every recipe, the best netlist, and the median of three placements."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sheffer import Design
from sheffer.cells.technology import technology_of
from sheffer.hdl import Pipeline, describe_ports, to_verilog
from sheffer.hdl.schedule import schedule
from sheffer.parts import DEFAULT_PART, PARTS
from sheffer.synthesis import best_netlist, place_and_route, synthesize

_CLOCK_MHZ = 10  # which any circuit meets in one stage. More stages only add latency.
_REGISTERED = """
module registered(input clk, rst, valid_in, input [{0}:0] x,
                  output reg valid_out, output saturated, output reg [{1}:0] y);
  wire [{1}:0] result;
  peer logic_(.model_inp(x), .model_out(result));
  assign saturated = 0;
  always @(posedge clk) {{valid_out, y}} <= {{valid_in, result}};
endmodule
"""


def _measured(verilog: str, ports: Mapping[str, Any], part: str, placements: int) -> dict[str, Any]:
    netlists = synthesize(verilog, ports, PARTS[part])
    if PARTS[part].family in ("gowin", "xcup"):  # Neither is timed without a board.
        return {"lut4": netlists[0].area.lut4, "ns": None}
    netlist = best_netlist(netlists, PARTS[part], _CLOCK_MHZ)
    timing = place_and_route(netlist, PARTS[part], _CLOCK_MHZ, placements)
    return {"lut4": netlist.area.lut4, "ff": netlist.area.ff, "ns": 1000 / timing.fmax_mhz}


def own_circuit(design: Design, part: str = DEFAULT_PART, placements: int = 3) -> dict[str, Any]:
    """With the cost model's figures beside the measured ones."""
    technology = technology_of(part)
    core = Pipeline(design, cut=schedule(design, 1e6, technology))
    cost = core.schedule.mapped.cost(technology)
    found = _measured(to_verilog(core), describe_ports(core), part, placements)
    return found | {"estimated_lut4": cost.luts, "estimated_ns": cost.delay_ns}


def peer_circuit(folder: Path) -> dict[str, Any]:
    """Of the combinational module `peer` in the folder's src/."""
    sources = [path for path in sorted((folder / "src").rglob("*.v")) if "wrapper" not in path.name]
    top_in, top_out = map(int, re.findall(r"put wire \[(\d+):0\]", (folder / "src/peer.v").read_text()))
    verilog = "\n".join([*(path.read_text() for path in sources), _REGISTERED.format(top_in, top_out)])
    ports = {
        "top": "registered",
        "inputs": [{"port": "x", "bits": top_in + 1}],
        "outputs": [{"port": "y", "bits": top_out + 1}],
    }
    return _measured(verilog, ports, DEFAULT_PART, 3)
