"""The fabric's area, clock and compile time, beside the pipeline and on the boards. The exit status is 1 on a miss.

python benchmarks/fabric.py DATA_FOLDER [--only grids|models|compiler|boards]

DATA_FOLDER holds tabular/magic.csv and tabular/letter.csv.
"""

import argparse
import shutil
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measuring import Targets, print_head, print_row, report_in, sheffer, verdicts

from sheffer import Design, train
from sheffer.fabric import Grid, compile_design

COULOMB = Path(__file__).parents[1] / "examples/coulomb.yaml"


def grids(data: Path, work: Path) -> Targets:
    print_head("Tiles", "LUT4", "LUT4 a tile", "FF", "Block RAM", "DSP", "MHz", "MHz by seed")
    found = {}
    for side in (1, 2, 3, 4):
        sheffer("build", COULOMB, "--tiles", f"{side}x{side}", "-o", work / "grid")
        area, timing = found[side] = [report_in(work / "grid")[key] for key in ("area", "timing")]
        print_row(
            f"{side}x{side}",
            *(f"{area['lut4']:,}", f"{area['lut4'] / side**2:.0f}", f"{area['ff']:,}", area["bram"], area["dsp"]),
            f"{timing['fmax_mhz']:.1f}",
            ", ".join(f"{mhz:.0f}" for mhz in timing["fmax_by_seed"]),
        )
    area, tiles, luts = found[4][0], np.array(list(found)) ** 2, [area["lut4"] for area, _ in found.values()]
    line = np.polyfit(tiles, luts, 1)
    print(
        f"\nLUT4 = {line[1]:.0f} + {line[0]:.0f} a tile, to within {abs(np.polyval(line, tiles) / luts - 1).max():.1%}"
    )
    yield (
        "a tile in 600 LUT4, 2 block RAMs and 1 DSP",
        area["lut4"] <= 9600 and area["bram"] <= 32 and area["dsp"] <= 16,
    )
    yield "150 MHz at 1x1", found[1][1]["fmax_mhz"] >= 150
    yield "4x4 within 15% of that", found[4][1]["fmax_mhz"] >= 0.85 * found[1][1]["fmax_mhz"]
    yield "area within 5% of linear", np.allclose(np.polyval(line, tiles), luts, 0.05)


def models(data: Path, work: Path) -> Targets:
    print_head(
        "Model", "Back end", "Test score", "LUT4", "RAM, DSP", "Clocks a row", "Million rows/s", "Latency", "New model"
    )
    jobs = {"MAGIC": [data / "tabular/magic.csv", "--target", "class", "--max-luts", 200], "Coulomb": [COULOMB]}
    for title, words in jobs.items():
        for tiles in (None, "1x1", "2x2", "4x4"):
            out = work / f"{title}-{tiles}"
            if tiles in (None, "1x1"):
                sheffer("train", *words, *["--tiles", tiles] * bool(tiles), "-o", out)
            else:
                shutil.copytree(work / f"{title}-1x1", out)
            seconds = sheffer("export", out, *["--tiles", tiles] * bool(tiles)).seconds
            seconds += sheffer("synth", out).seconds * (not tiles)
            sheffer("simulate", out)
            report = report_in(out)
            area, timing, score = report["area"], report["timing"], report["score"]
            print_row(
                *(title, f"fabric {tiles}" if tiles else "pipeline", f"{score['metric']} {score['fixed']:.3g}"),
                *(f"{area['lut4']:,}", f"{area['bram']}, {area['dsp']}", timing["interval_cycles"]),
                f"{timing['fmax_mhz'] / timing['interval_cycles']:.1f}",
                f"{timing['latency_ns']:.0f} ns",
                f"{seconds:.1f} s",
            )
    yield "MAGIC on 4x4 in 16 clocks a row", report_in(work / "MAGIC-4x4")["fabric"]["interval_cycles"] <= 16


def compiler(data: Path, work: Path) -> Targets:
    print_head("Design", "Cells", "Tiles", "Instructions", "Clocks a row", "Compile")
    random = np.random.default_rng(0)
    terms = [
        f"{w:.3f}*exp({u:.3f}*x{i} - {v:.3f}*log(x{j}))"
        for (w, u, v), (i, j) in zip(random.uniform(0.1, 1, (130, 3)), random.integers(8, size=(130, 2)), strict=True)
    ]
    ranges = {f"x{k}": (1, 3) for k in range(8)}
    designs: dict[str, Design] = {
        "letter, `--max-luts 2000`": train(
            data / "tabular/letter.csv", target="class", max_luts=2000, tiles="4x4", out=work / "letter"
        ).design,
        "130 random EML terms": train(
            formula=" + ".join(terms), ranges=ranges, max_nrmse=0.01, tiles="4x4", out=work / "terms"
        ).design,
    }
    for title, design in designs.items():
        for side in (4, 6):
            start = time.perf_counter()
            use = compile_design(design, Grid(side, side)).use()
            seconds, cells = time.perf_counter() - start, len(design.integer.cells)
            print_row(
                title, f"{cells:,}", use["tiles"], use["instructions"], use["interval_cycles"], f"{seconds:.1f} s"
            )
            yield f"1,000 cells of {title} on {use['tiles']} in 5 s", cells >= 1000 and seconds <= 5


def boards(data: Path, work: Path) -> Targets:
    print_head("Board", "Tiles", "Clock", "Fmax", "Logic cells", "Block RAM")
    for board, tiles, mhz in (
        ("icebreaker", "2x2", 36),
        ("ulx3s", "4x4", 100),
        ("orangecrab", "4x4", 96),
        ("tangnano9k", "2x2", 81),
    ):
        sheffer("build", COULOMB, "--tiles", tiles, "--board", board, "--clock-mhz", mhz, "-o", work / "board")
        report = report_in(work / "board")
        use, kinds = (
            report["board"]["use"],
            (("ICESTORM_LC", "TRELLIS_COMB", "LUT4"), ("ICESTORM_RAM", "DP16KD", "BSRAM")),
        )
        shares = ["{:,} of {:,}".format(*next(use[name] for name in names if name in use)) for names in kinds]
        clocks = (f"{report['board']['clock_mhz']:g} MHz", f"{report['timing']['fmax_mhz']:.1f} MHz")
        print_row(report["board"]["title"], tiles, *clocks, *shares)
        yield f"a bitstream for the {board}", (work / "board" / report["board"]["bitstream"]).stat().st_size > 0


def main() -> int:
    parts = {part.__name__: part for part in (grids, models, compiler, boards)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    with TemporaryDirectory() as work:
        return verdicts(
            partial(part, arguments.data, Path(work)) for name, part in parts.items() if arguments.only in (None, name)
        )


if __name__ == "__main__":
    raise SystemExit(main())
