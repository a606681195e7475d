"""Formulas: all Feynman equations, and some of them against a tanh network and a plain datapath."""

import argparse
import os
import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from equations import COULOMB, Equation, drawn, feynman
from measuring import Targets, kept, print_head, print_row, report_in, run_parts, sheffer
from tanh_mlp import MOST_WEIGHTS, smallest_network

from sheffer import Design, export, synth
from sheffer.flow.measuring import quick_luts
from sheffer.formula.compiler import FormulaCompiler
from sheffer.formula.syntax import parse
from sheffer.project import Hardware
from sheffer.quantise import Goal

TARGET = 1e-2
_MOST_FOR_ULTRASCALE = 1500  # LUT4; Yosys can take over ten minutes to map a larger circuit for it
POLYNOMIAL = Equation("x·y + z", "x*y + z", dict.fromkeys("xyz", (-1.0, 1.0)))


def kept_job(path: Path, job: Callable[[Path], dict]) -> dict:
    with TemporaryDirectory() as folder:
        return kept(path, job, Path(folder))


def figures(equation: Equation, out: Path, *, ultrascale: bool = False) -> dict:
    report = report_in(out)
    found = {
        "nrmse": equation.nrmse(Design.load(out / "design.json")),
        "lut4": report["area"]["lut4"],
        "ns": report["timing"]["latency_ns"],
    }
    ultrascale &= found["lut4"] <= _MOST_FOR_ULTRASCALE
    return found | ({"lut6": synth(out, part="zynq-zu3eg").report["area"]["lut4"]} if ultrascale else {})


def ours(equation: Equation, work: Path) -> dict:
    def job(out: Path) -> dict:
        sheffer("build", *equation.words(), "--max-nrmse", TARGET, "-o", out)
        return figures(equation, out, ultrascale=True)

    return kept_job(work / f"ours-{equation.name}.json", job)


def circuit(found: dict) -> list[str]:
    return [f"{found['lut4']:,}", f"{found['ns']:.1f}", f"{found['lut4'] * found['ns']:,.0f}"]


def ratio(theirs: dict, own: dict) -> float:
    return theirs["lut4"] * theirs["ns"] / (own["lut4"] * own["ns"])


def all_equations(arguments: argparse.Namespace) -> Targets:
    def job(equation: Equation, target: float, out: Path) -> dict:
        seconds = sheffer("train", *equation.words(), "--max-nrmse", target, "-o", out).seconds
        sheffer("export", out)
        sheffer("simulate", out)
        report = report_in(out)
        (error,) = report["error"]
        looseness = (error["bound"]["abs_error"] or np.inf) / error["worst"]["abs_error"]
        found = {
            "nrmse": equation.nrmse(Design.load(out / "design.json")),
            "seconds": seconds,
            "lut4": report["estimate"]["lut4"],
            "looseness": looseness,
        }
        return found | {key: report["simulation"][key] for key in ("vectors", "mismatches")}

    def run(target: float, equation: Equation) -> dict:
        return kept_job(arguments.work / f"{equation.name}-{target:g}.json", partial(job, equation, target))

    print_head(
        "Target",
        "Met",
        "Vectors",
        "Mismatches",
        "`train`, median",
        "Slowest",
        "LUT4, estimated median",
        "Largest",
        "Bound / worst case, median",
        "Loosest",
    )
    for target in (1e-2, 1e-4):
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            results = list(threads.map(partial(run, target), feynman(arguments.data)))
        column = {key: [result[key] for result in results] for key in results[0]}
        met = sum(error <= target for error in column["nrmse"])
        spreads = (
            f"{pick(column[key]):{spec}}{unit}"
            for key, spec, unit in (("seconds", ".0f", " s"), ("lut4", ",.0f", ""), ("looseness", ".1f", ""))
            for pick in (statistics.median, max)
        )
        print_row(
            f"{target:g}",
            f"{met} of {len(results)}",
            f"{sum(column['vectors']):,}",
            sum(column["mismatches"]),
            *spreads,
        )
        yield (
            f"all equations at {target:g}, in 30 s, with no mismatch",
            met == len(results) and max(column["seconds"]) <= 30 and not any(column["mismatches"]),
        )


def mlp(arguments: argparse.Namespace) -> Targets:
    def job(equation: Equation, out: Path) -> dict:
        if not (network := smallest_network(equation, 0.8 * TARGET)):
            return {}
        formula, error, hidden = network
        sheffer(
            "build",
            *replace(equation, formula=formula).words(),
            "--max-nrmse",
            np.sqrt(TARGET**2 - error**2),
            "-o",
            out,
        )
        return figures(equation, out, ultrascale=True) | {"hidden": hidden}

    print_head(
        "Equation",
        "Hidden units",
        "NRMSE",
        "LUT4",
        "ns",
        "LUT4·ns",
        "Ratio",
        "Latency ratio",
        "LUT6, MLP",
        "LUT6, formula",
    )
    ratios, delays = [], []
    for equation in (COULOMB, *(equation for equation in drawn(arguments.data) if len(equation.ranges) <= 2)):
        own, theirs = (
            ours(equation, arguments.work),
            kept_job(arguments.work / f"mlp-{equation.name}.json", partial(job, equation)),
        )
        if not theirs:
            print_row(equation.name, f"none within {MOST_WEIGHTS} weights", *[""] * 7, own["lut6"])
            continue
        ratios.append(ratio(theirs, own))
        delays.append(theirs["ns"] / own["ns"])
        hidden = " + ".join(map(str, theirs["hidden"]))
        print_row(
            equation.name,
            hidden,
            f"{theirs['nrmse']:.4f}",
            *circuit(theirs),
            f"{ratios[-1]:.1f}",
            f"{delays[-1]:.1f}",
            theirs.get("lut6", ""),
            own["lut6"],
        )
    print("\nGeometric means: {:.1f}, and {:.1f} for latency".format(*map(statistics.geometric_mean, (ratios, delays))))
    yield "10 times below a tanh network", statistics.geometric_mean(ratios) >= 10


def plain(arguments: argparse.Namespace) -> Targets:
    def job(equation: Equation, out: Path) -> dict:
        compiler = FormulaCompiler(
            parse(equation.formula),
            equation.ranges,
            {},
            Goal(TARGET),
            np.random.default_rng(0).spawn(2)[0],
            style="plain",
        )
        (found,) = compiler.for_pipeline(
            synthesized=lambda design: quick_luts(replace(design, name="formula"), Hardware())
        )
        (out / "design.json").write_text(replace(found.circuit.design, name="formula").to_json())
        synth(export(out))
        return figures(equation, out)

    print_head("Equation", "Plain: LUT4", "ns", "LUT4·ns", "Chosen: LUT4·ns", "Ratio")
    ratios = []
    for equation in (*drawn(arguments.data), COULOMB, POLYNOMIAL):
        own, theirs = (
            ours(equation, arguments.work),
            kept_job(arguments.work / f"plain-{equation.name}.json", partial(job, equation)),
        )
        ratios.append(ratio(theirs, own))
        print_row(equation.name, *circuit(theirs), circuit(own)[-1], f"{ratios[-1]:.2f}")
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}")
    yield "the plain datapath is chosen where it wins by over 10%", min(ratios) >= 0.9


if __name__ == "__main__":
    raise SystemExit(run_parts(all_equations, mlp, plain))
