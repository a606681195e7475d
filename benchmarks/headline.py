"""The three headline jobs, each as one whole build.

python benchmarks/headline.py DATA_FOLDER [--seed N]

DATA_FOLDER holds tabular/magic.csv and tabular/power_plant.csv.
"""

import argparse
import math
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import print_head, print_row, report_in, sheffer


@dataclass(frozen=True)
class Job:
    title: str
    words: list[object]
    measure: str
    least: float = -math.inf
    most: float = math.inf
    lut_ns: float = math.inf
    seconds: float = 180
    megabytes: float = math.inf


def jobs(data: Path) -> list[Job]:
    magic = [data / "tabular/magic.csv", "--target", "class", "--max-luts", 200]
    coulomb = [Path(__file__).parents[1] / "examples/coulomb.yaml"]
    plant = [data / "tabular/power_plant.csv", "--target", "PE"]
    return [
        Job("MAGIC, `--max-luts 200`", magic, "fixed", least=0.88, lut_ns=2000, megabytes=2000),
        Job("Coulomb's law", coulomb, "fixed", most=1e-2, lut_ns=3500, seconds=120),
        Job("Power plant", plant, "r2", least=0.94),
        Job("Power plant, `--max-luts 150`", [*plant, "--max-luts", 150], "r2"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print_head(
        "Job", "Test score", "LUT4", "Estimate", "FF", "Cycles", "MHz", "ns", "LUT4·ns", "Build", "Memory", "Targets"
    )
    for job in jobs(arguments.data):
        with TemporaryDirectory() as folder:
            run = sheffer("build", *job.words, "--seed", arguments.seed, "-o", folder)
            report = report_in(Path(folder))
        score, area, timing = report["score"][job.measure], report["area"], report["timing"]
        product = area["lut4"] * timing["latency_ns"]
        met = job.least <= score <= job.most and product <= job.lut_ns and not area["bram"] + area["dsp"]
        met = met and run.seconds <= job.seconds and run.peak_mb <= job.megabytes
        print_row(
            job.title,
            f"{'R²' if job.measure == 'r2' else report['score']['metric']} {score:.4g}",
            *(area["lut4"], report["estimate"]["lut4"], area["ff"], timing["latency_cycles"]),
            *(f"{timing['fmax_mhz']:.1f}", f"{timing['latency_ns']:.1f}", f"{product:,.0f}"),
            *(f"{run.seconds:.0f} s", f"{run.peak_mb:.0f} MB", "met" if met else "missed"),
        )


if __name__ == "__main__":
    main()
