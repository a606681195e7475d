"""HGQ-LUT's best circuit for an equation. Runs are kept in a work folder, and are not repeated."""

import json
import subprocess
from pathlib import Path

import numpy as np
from equations import Equation
from peer_circuits import measured

_SCRIPT = Path(__file__).parent / "peers/hgq_lut.py"
_RUNS = ((1, 240_000), (3, 160_000), (8, 80_000))  # hidden widths and steps, tried until one meets the target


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
    return results[folder] | measured(folder)
