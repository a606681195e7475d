"""The cost model against real synthesis on each FPGA family, and clocks that are asked for.

`fit` gives the figures of sheffer/cells/technology.py, from the tuning half. `cost_model` checks them on the other.
"""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import contests
import numpy as np
from circuits import own_circuit
from equations import COULOMB
from measuring import Targets, kept, print_head, print_row, report_in, run_parts, sheffer
from scipy.optimize import least_squares

from sheffer import Design
from sheffer.cells.estimate import Mapped, map_design
from sheffer.cells.lowering import Style
from sheffer.cells.technology import Factors, Technology, technology_of
from sheffer.parts import PARTS

FAMILY_PARTS = ("ecp5-85f", "ice40-up5k", "gw1nr-9", "zynq-zu3eg")
_SIZES = (25, 120, 400)  # LUT4, of the points that are taken from each table's front
_ROBUST = {"loss": "cauchy", "f_scale": 0.1}  # Synthesis can fold a tiny circuit of many classes to a third.
_PULL = 0.2  # of each factor towards the others, for a resource that few designs use


def designs(arguments: Namespace, *, tuning: bool) -> Iterator[tuple[Path, Design]]:
    """Each with the stem of the files that keep its measurements."""
    for table in (own for own in contests.tables(arguments.data, arguments.work) if own.is_tuning == tuning):
        front = [point for point in table.front() if point["lut4"] >= 10]
        nearest = (min(front, key=lambda point: abs(np.log(point["lut4"] / size))) for size in _SIZES if front)
        for number, point in {point["point"]: point for point in nearest}.items():
            yield table.folder / f"point-{number}", table.design(point)
    for formula in (own for own in contests.formulas(arguments.data, arguments.work) if own.is_tuning == tuning):
        formula.ran("trained", "train", *formula.equation.words(), "--max-nrmse", 0.01)
        yield formula.folder / "trained", Design.load(formula.folder / "trained/design.json")


def measured(stem: Path, design: Design, part: str) -> dict[str, float]:
    return kept(stem.with_name(f"{stem.name}-{part}.json"), own_circuit, design, part, 1)


def fitted(start: Technology, samples: Sequence[tuple[Mapped, dict[str, float]]]) -> Technology:
    """By least squares on the logarithms. Block RAM and DSPs keep to the mean of the other delays."""

    def with_area(logs: np.ndarray) -> Technology:
        return replace(start, area=Factors(*np.exp(logs).tolist()))

    def area_misses(logs: np.ndarray) -> list[float]:
        misses = [np.log(own.luts(with_area(logs)) / real["lut4"]) for own, real in samples]
        return [*misses, *_PULL * (logs - logs.mean())]

    def with_delay(logs: np.ndarray) -> Technology:
        delay = Factors(*np.exp([*logs[:5], logs[:5].mean()]).tolist())
        return replace(start, delay=delay, register_ns=float(np.exp(logs[5])), spread=float(logs[6]))

    def delay_misses(logs: np.ndarray) -> list[float]:
        misses = [np.log(own.cost(with_delay(logs)).delay_ns / real["ns"]) for own, real in samples]
        return [*misses, *_PULL * (logs[:6] - logs[:5].mean() - np.log([1] * 5 + [0.7]))]

    start = with_area(least_squares(area_misses, np.zeros(5), **_ROBUST).x)
    return with_delay(least_squares(delay_misses, np.zeros(7), **_ROBUST).x) if samples[0][1]["ns"] else start


def fit(arguments: Namespace) -> Targets:
    for part in FAMILY_PARTS:
        start = technology_of(part)
        samples = [
            (map_design(design, Style(start.lut_inputs)), measured(stem, design, part))
            for stem, design in designs(arguments, tuning=True)
        ]
        print(PARTS[part].family, fitted(start, samples))
    yield from ()


def cost_model(arguments: Namespace) -> Targets:
    print_head(
        "Part", "Designs", "Area: median error", "Within 15%", "Worst", "Delay: median error", "Within 15%", "Worst"
    )
    for part in FAMILY_PARTS:
        runs, cells = [measured(stem, design, part) for stem, design in designs(arguments, tuning=False)], []
        for key, name in (("lut4", "area"), ("ns", "delay")):
            if not runs[0][key]:
                cells += [""] * 3
                continue
            errors = np.array([run[f"estimated_{key}"] / run[key] - 1 for run in runs])
            cells += [
                f"{np.median(abs(errors)):.0%}",
                (abs(errors) <= 0.15).sum(),
                f"{errors[abs(errors).argmax()]:+.0%}",
            ]
            yield f"{PARTS[part].family} {name} within 15% on each", abs(errors).max() <= 0.15
        print_row(PARTS[part].title, len(runs), *cells)


def clocks(arguments: Namespace) -> Targets:
    jobs = {
        "MAGIC, `--max-luts 200`": (
            [arguments.data / "tabular/magic.csv", "--target", "class", "--max-luts", 200],
            300,
        ),
        "Coulomb's law at 1e-2": ([*COULOMB.words(), "--max-nrmse", 0.01], 200),
    }
    print_head("Job", "`--clock-mhz`", "Test score", "Stages", "MHz", "LUT4", "FF", "ns", "Mismatches")
    for title, (words, mhz) in jobs.items():
        sheffer("build", *words, "--clock-mhz", mhz, "-o", out := arguments.work / f"clock-{mhz}")
        report = report_in(out)
        score, area, timing = (report[key] for key in ("score", "area", "timing"))
        print_row(
            *(
                title,
                mhz,
                f"{score['metric']} {score['fixed']:.3g}",
                timing["latency_cycles"],
                f"{timing['fmax_mhz']:.0f}",
            ),
            *(area["lut4"], area["ff"], f"{timing['latency_ns']:.1f}", report["simulation"]["mismatches"]),
        )
        yield f"{mhz} MHz", timing["fmax_mhz"] >= mhz


if __name__ == "__main__":
    raise SystemExit(run_parts(cost_model, clocks, fit))
