"""Finding laws in numbers: the Feynman equations, with and without noise and beside three peers; NIST's sets.

python benchmarks/recovery.py DATA_FOLDER WORK_FOLDER [feynman noisy peers nist] [--peer-python PYTHON]

Each search has one core. Runs are kept in the work folder, and are not repeated.
"""

import argparse
import json
import re
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import sympy
from equations import Equation, drawn, feynman
from measuring import Targets, print_head, print_row, verdicts
from sameness import has_structure, is_same

from sheffer.laws import find_law
from sheffer.laws.expression import constants_in
from sheffer.laws.fitting import Meter, Sample

_NOISY_ROWS = 8000
_PEERS = ("operon", "kan", "eql")


def kept(path: Path, run: Callable[[], dict]) -> dict:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(run()))
    return json.loads(path.read_bytes())


def _symbols(equation: Equation) -> tuple[list[sympy.Symbol], sympy.Expr]:
    symbols = sympy.symbols(f"x:{len(equation.ranges)}", positive=True)
    names = dict(zip(equation.ranges, symbols, strict=True)) | {"arcsin": sympy.asin}
    return list(symbols), sympy.sympify(equation.formula, names)


def _r2(predictions: np.ndarray, y: np.ndarray) -> float:
    return float(np.nan_to_num(1 - np.mean((predictions - y) ** 2) / y.var(), nan=-1e9))


def ours(equation: Equation, work: Path, noise: float = 0.0) -> dict:
    def run() -> dict:
        rows = equation.measurements(_NOISY_ROWS, noise) if noise else equation.measurements()
        start, (symbols, truth) = time.process_time(), _symbols(equation)
        finding = find_law(rows["x"], rows["y"])
        found, seconds = finding.law.expression(symbols), time.process_time() - start
        return {
            "seconds": seconds,
            "formula": str(found),
            "fit": finding.fit,
            "r2": _r2(finding.law(rows["x_test"]), rows["y_test"]),
            "right": (has_structure if noise else is_same)(found, truth, symbols, rows["x_test"]),
        }

    return kept(work / f"feynman-{noise:g}" / f"{equation.name}.json", run)


def all_equations(data: Path, work: Path, noise: float) -> Targets:
    results = {equation.name: ours(equation, work, noise) for equation in feynman(data)}
    right, close = sum(r["right"] for r in results.values()), sum(r["r2"] > 0.999 for r in results.values())
    seconds = [result["seconds"] for result in results.values()]
    print_head("Noise", "Right", "R² > 0.999", "Called exact, and not right", "Median time", "Longest", "Not right")
    claimed = sum(result["fit"] == "exact" and not result["right"] for result in results.values())
    missed = ", ".join(name for name, result in results.items() if not result["right"])
    print_row(f"{noise:.0%}", right, close, claimed, f"{np.median(seconds):.1f} s", f"{max(seconds):.0f} s", missed)
    if noise:
        yield "70 with the right structure, at 1% noise", right >= 70
    else:
        yield "85 recovered exactly", right >= 85
        yield "100 at R² > 0.999", close == 100
    yield f"60 s each, at {noise:.0%} noise", max(seconds) <= 60


def _peer(peer: str, equation: Equation, work: Path, python: Path) -> dict:
    rows, (symbols, truth) = equation.measurements(), _symbols(equation)
    stored, result = (work / "peers" / f"{equation.name}.{ending}" for ending in ("npz", f"{peer}.json"))
    if not result.exists():
        stored.parent.mkdir(parents=True, exist_ok=True)
        np.savez(stored, **rows)
        subprocess.run([python, Path(__file__).parent / "peers/symbolic.py", peer, stored, result], check=True)
    run = json.loads(result.read_bytes())
    names = {symbol.name: symbol for symbol in symbols}
    forms = [sympy.sympify(text, names) for text in run["formulas"] if len(text) < 400]
    # Operon works in single precision, so a peer's constants get more room, and any formula of its front counts.
    right = any(is_same(sympy.expand(form), truth, symbols, rows["x_test"], 1e-3) for form in forms)
    return {"seconds": run["seconds"], "r2": _r2(np.array(run["predictions"]), rows["y_test"]), "right": right}


def peers(data: Path, work: Path, python: Path) -> Targets:
    print_head("Method", "Recovered, of 20", "R² > 0.999", "Median NRMSE", "Median time")
    counts = {}
    for name in ("sheffer", *_PEERS):
        results = [ours(e, work) if name == "sheffer" else _peer(name, e, work, python) for e in drawn(data, 20)]
        r2, counts[name] = np.array([r["r2"] for r in results]), sum(r["right"] for r in results)
        seconds = np.median([result["seconds"] for result in results])
        print_row(name, counts[name], (r2 > 0.999).sum(), f"{np.median(np.sqrt(1 - r2)):.1e}", f"{seconds:.1f} s")
    yield "More recovered than any peer", counts.pop("sheffer") > max(counts.values())


def _nist_set(path: Path) -> dict:
    text = path.read_text()
    first, last = map(int, re.search(r"Data\s+\(lines (\d+) to\s+(\d+)", text).groups())
    table = np.loadtxt(text.splitlines()[first - 1 : last])
    x, y = table[:, 1:], np.log(table[:, 0]) if "log[y]" in text else table[:, 0]
    start, finding = time.process_time(), find_law(x, y)
    law, theirs = finding.law, int(re.search(r"(\d+) Parameters", text)[1])
    seconds, sample, left_out = time.process_time() - start, Sample(x, y, Meter()), []
    with np.errstate(all="ignore"):
        for row in range(len(y)):
            tree = sample.part(np.delete(np.arange(len(y)), row)).fit(law.tree, False, 300, 1e6).law
            left_out.append(sample.values(tree)[row] - y[row])
    return {
        "rows": len(y),
        "residual": float(np.sum((law(x) - y) ** 2)),
        "certified": float(re.search(r"Residual Sum of Squares:\s+(\S+)", text)[1]),
        "parameters": constants_in(law.tree),
        "theirs": theirs,
        "front": min(
            float(np.sum((other(x) - y) ** 2)) for other in finding.front if constants_in(other.tree) <= 2 * theirs
        ),
        "left_out": float(np.sum(np.square(left_out))),
        "seconds": seconds,
        "formula": str(law.expression([f"x{k}" for k in range(x.shape[1])])),
    }


def nist(data: Path, work: Path) -> Targets:
    print_head("Set", "Rows", "Residual / certified", "Parameters", "Certified", "RMSE", "Leave-one-out RMSE", "Time")
    met = on_front = 0
    for path in sorted(data.glob("nist_strd/*.dat")):
        r = kept(work / "nist" / f"{path.stem}.json", partial(_nist_set, path))
        met += r["residual"] <= 1.1 * r["certified"] and r["parameters"] <= 2 * r["theirs"]
        on_front += r["front"] <= 1.1 * r["certified"]
        errors = (f"{np.sqrt(r[key] / r['rows']):.3g}" for key in ("residual", "left_out"))
        ratio = f"{r['residual'] / r['certified']:.3g}"
        print_row(path.stem, r["rows"], ratio, r["parameters"], r["theirs"], *errors, f"{r['seconds']:.0f} s")
    print(f"With the best law of the front that has at most twice the parameters: {on_front} sets.")
    yield f"20 NIST sets within 10%, with at most twice the parameters: {met}", met >= 20


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--peer-python", type=Path)
    arguments = parser.parse_args()
    places = arguments.data, arguments.work
    parts = {
        "feynman": partial(all_equations, *places, 0.0),
        "noisy": partial(all_equations, *places, 0.01),
        "peers": partial(peers, *places, arguments.peer_python),
        "nist": partial(nist, *places),
    }
    return verdicts(parts[name] for name in arguments.parts or parts)


if __name__ == "__main__":
    raise SystemExit(main())
