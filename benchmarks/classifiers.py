"""The classifier trainer against gradient boosting, on MNIST, and against the clock."""

from argparse import Namespace
from dataclasses import asdict

import numpy as np
import pandas as pd
from contests import tables
from measuring import Targets, kept, print_head, print_row, report_in, run_parts, sheffer
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from splits import split, target_of
from threadpoolctl import threadpool_limits

from sheffer import CheckError, export, pick, synth

SPLITS = range(5)


def boosting(arguments: Namespace) -> Targets:
    print_head("Table", "Boosting", "Top of the front", "Gap", "LUT4", "Default choice", "LUT4")
    for contest in tables(arguments.data, arguments.work):
        table, runs = contest.table, []
        for seed in SPLITS:
            front, (*known, test) = contest.front(seed), split(table, seed).values()
            x, y = np.vstack([rows.x for rows in known]), np.concatenate([rows.y for rows in known])
            with threadpool_limits(1):
                theirs = HistGradientBoostingClassifier(random_state=0).fit(x, y).score(test.x, test.y)
            top, chosen = front[-1], next(point for point in front if point["chosen"])
            runs.append([theirs, top["test"], top["lut4"], chosen["test"], chosen["lut4"]])
        theirs, top, top_luts, chosen, luts = np.mean(runs, axis=0)
        print_row(
            *(table.stem, f"{theirs:.1%}", f"{top:.1%}", f"{100 * (top - theirs):+.1f}", f"{top_luts:,.0f}"),
            *(f"{chosen:.1%}", f"{luts:,.0f}"),
        )
        allowed = 2 if table.stem == "letter" else 1
        yield f"{table.stem}: within {allowed} point(s) of boosting", top >= theirs - allowed / 100


def mnist(arguments: Namespace) -> Targets:
    folder, arrays = arguments.work / "mnist", np.load(arguments.data / "mnist.npz")
    folder.mkdir(parents=True, exist_ok=True)
    for part in ("train", "test"):
        pixels = pd.DataFrame(arrays[f"x_{part}"].reshape(-1, 784)).add_prefix("p")
        pixels.assign(digit=arrays[f"y_{part}"]).to_csv(folder / f"{part}.csv", index=False)
    out, words = folder / "out", ("--test", folder / "test.csv", "--target", "digit", "--max-luts", 5000)
    run = kept(folder / "run.json", lambda: asdict(sheffer("train", folder / "train.csv", *words, "-o", out)))
    # As `build` does, but with the training timed by itarguments.
    while "area" not in report_in(out):
        try:
            synth(export(out), max_luts=5000)
        except CheckError:
            pick(out, max_luts=report_in(out)["estimate"]["lut4"] - 1)
    if "simulation" not in report_in(out):
        sheffer("simulate", out)
    report = report_in(out)
    accuracy, luts, timing = report["score"]["fixed"], report["area"]["lut4"], report["timing"]
    print_head("Accuracy", "LUT4", "Estimate", "FF", "Cycles", "ns", "Mismatches", "`train`", "Memory")
    print_row(
        *(f"{accuracy:.2%}", luts, report["estimate"]["lut4"], report["area"]["ff"], timing["latency_cycles"]),
        *(f"{timing['latency_ns']:.1f}", report["simulation"]["mismatches"]),
        *(f"{run['seconds']:.0f} s", f"{run['peak_mb']:.0f} MB"),
    )
    yield "MNIST: 97.5% in 5,000 LUT4 and 30 minutes", accuracy >= 0.975 and luts <= 5000 and run["seconds"] <= 1800


def training_time(arguments: Namespace) -> Targets:
    paths = {"letter": arguments.data / "tabular/letter.csv"}
    for rows in (20_000, 200_000):
        x, y = make_classification(rows, 16, n_informative=12, n_classes=10, n_clusters_per_class=3, random_state=0)
        paths[f"generated-{rows}"] = path = arguments.work / f"generated-{rows}.csv"
        pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(path, index=False)
    print_head("Table", "`train`", "Memory")
    runs = []
    for name, path in paths.items():
        runs.append(sheffer("train", path, "--target", target_of(path), "--force", "-o", arguments.work / "timed"))
        print_row(name, f"{runs[-1].seconds:.0f} s", f"{runs[-1].peak_mb:.0f} MB")
    letter, small, large = (run.seconds for run in runs)
    yield "20,000 rows in 60 s", max(letter, small) <= 60
    yield "ten times the rows in ten times that, and 2 GB", large <= 10 * small and runs[-1].peak_mb < 2000


if __name__ == "__main__":
    raise SystemExit(run_parts(boosting, mnist, training_time))
