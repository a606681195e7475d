"""HGQ-LUT's best circuit for an equation. Runs are kept in a work folder, and are not repeated."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
from equations import Equation

from sheffer.parts import DEFAULT_PART, PARTS
from sheffer.synthesis import place_and_route, synthesize

_SCRIPT = Path(__file__).parent / "peers/hgq_lut.py"
_RUNS = ((1, 240_000), (3, 160_000), (8, 80_000))  # hidden widths and steps, tried until one meets the target
_REGISTERED = """
module registered(input clk, rst, valid_in, input [{0}:0] x,
                  output reg valid_out, output saturated, output reg [{1}:0] y);
  wire [{1}:0] result;
  peer logic_(.model_inp(x), .model_out(result));
  assign saturated = 0;
  always @(posedge clk) {{valid_out, y}} <= {{valid_in, result}};
endmodule
"""


def trained_peers(equation: Equation, target: float, work: Path, python: Path) -> dict[Path, dict[str, float]]:
    def run(width: int, steps: int, *flags: str) -> bool:
        folder = work / f"hgq{''.join(flags)}-{equation.name}-{width}"
        if not (folder / "result.json").exists():
            folder.mkdir(parents=True, exist_ok=True)
            np.savez(folder / "rows.npz", **equation.standardised_rows())
            options = [f"--width={width}", f"--steps={steps}", f"--target={target}", *flags]
            subprocess.run([python, _SCRIPT, folder / "rows.npz", folder, *options], check=True)
        results[folder] = json.loads((folder / "result.json").read_bytes()) | {"width": width}
        return results[folder]["validation"] <= target

    results = {}
    if next((width for width, steps in _RUNS if run(width, steps)), None) == 1:
        run(*_RUNS[0], "--ramp")
    return results


def best_peer(equation: Equation, target: float, work: Path, python: Path) -> dict[str, float]:
    """The smallest run that meets the target on its validation rows, in one stage. Else the nearest, unmeasured."""
    results = trained_peers(equation, target, work, python)
    folder = min(results, key=lambda folder: (max(results[folder]["validation"], target), results[folder]["ebops"]))
    if results[folder]["validation"] > target:
        return results[folder]
    if not (measured := folder / "measured.json").exists():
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
        measured.write_text(json.dumps({"lut4": netlist.area.lut4, "ns": 1000 / timing.fmax_mhz}))
    return results[folder] | json.loads(measured.read_bytes())
