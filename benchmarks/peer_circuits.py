"""A peer's combinational Verilog, through sheffer's own synthesis flow in one stage."""

import json
import re
from pathlib import Path

from sheffer.parts import DEFAULT_PART, PARTS
from sheffer.synthesis import place_and_route, synthesize

_REGISTERED = """
module registered(input clk, rst, valid_in, input [{0}:0] x,
                  output reg valid_out, output saturated, output reg [{1}:0] y);
  wire [{1}:0] result;
  peer logic_(.model_inp(x), .model_out(result));
  assign saturated = 0;
  always @(posedge clk) {{valid_out, y}} <= {{valid_in, result}};
endmodule
"""


def measured(folder: Path) -> dict[str, float]:
    """The LUT4s and nanoseconds of the module `peer` in the folder's src/. They are kept, and not measured again."""
    if not (kept := folder / "measured.json").exists():
        sources = [path for path in sorted((folder / "src").rglob("*.v")) if "wrapper" not in path.name]
        bits_in, bits_out = (
            int(top) + 1 for top in re.findall(r"put wire \[(\d+):0\]", (folder / "src/peer.v").read_text())
        )
        verilog = "\n".join([*(path.read_text() for path in sources), _REGISTERED.format(bits_in - 1, bits_out - 1)])
        ports = {
            "top": "registered",
            "inputs": [{"port": "x", "bits": bits_in}],
            "outputs": [{"port": "y", "bits": bits_out}],
        }
        netlist = synthesize(verilog, ports, PARTS[DEFAULT_PART])
        timing = place_and_route(netlist, PARTS[DEFAULT_PART], 50)
        kept.write_text(json.dumps({"lut4": netlist.area.lut4, "ns": 1000 / timing.fmax_mhz}))
    return json.loads(kept.read_bytes())
