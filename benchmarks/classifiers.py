"""The classifier trainer against gradient boosting, HGQ-LUT and torchlogix. The exit status is 1 if a target is missed.

python benchmarks/classifiers.py DATA_FOLDER WORK_FOLDER --peer-python PYTHON [PART ...]

The parts are boosting, peers, mnist and speed. DATA_FOLDER holds tabular/*.csv and mnist.npz. Runs are kept in
WORK_FOLDER, and are not repeated. PYTHON has the packages of peers/requirements.txt.
"""

import argparse
import json
import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import Targets, print_head, print_row, report_in, sheffer, verdicts
from peer_circuits import measured
from scipy.stats import gmean
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from splits import classification_tables, split, target_of
from threadpoolctl import threadpool_limits

from sheffer import CheckError, Design, export, pick, synth

SPLITS = range(5)
PEERS = {"hgq": ("HGQ-LUT", "hgq_classifier.py"), "logix": ("torchlogix", "logic_gates.py")}
MOST_EBOPS = 6000  # a larger HGQ-LUT circuit takes Yosys half an hour


def kept_run(folder: Path, *words: object) -> dict[str, float]:
    if not (kept := folder / "run.json").exists():
        run = sheffer(*words, "-o", folder)
        kept.write_text(json.dumps(asdict(run)))
    return json.loads(kept.read_bytes())


class Benchmark:
    def __init__(self, data: Path, work: Path, python: Path | None) -> None:
        self.data, self.work, self.python = data, work, python

    def front(self, table: Path, seed: int) -> list[dict[str, float]]:
        """A default run's front, which the validation rows chose, with each point's test accuracy."""
        folder, test = self.work / table.stem / f"sheffer-{seed}", split(table, seed)["test"]
        kept_run(folder, "train", table, "--target", target_of(table), "--seed", seed)
        columns, points = list(pd.read_csv(table, nrows=0).columns), report_in(folder)["front"]
        for point in points:
            design = Design.load(folder / f"front/{point['point']}.json")
            answers = design.predict(test.x[:, [columns.index(port.name) for port in design.inputs]])
            point["test"] = float(np.mean(answers[:, 0] == test.y))
        return points

    def boosting(self) -> Targets:
        print_head("Table", "Boosting", "Top of the front", "Gap", "LUT4", "Default choice", "LUT4")
        for table in classification_tables(self.data):
            runs = []
            for seed in SPLITS:
                front, (*known, test) = self.front(table, seed), split(table, seed).values()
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

    def peer_points(self, table: Path) -> list[dict]:
        """Of both peers' points, which the validation rows chose, each that no cheaper one matches."""
        folder, parts, points = self.work / table.stem, split(table, 0), []
        folder.mkdir(parents=True, exist_ok=True)
        mean, deviation = parts["train"].x.mean(axis=0), parts["train"].x.std(axis=0)
        for name, (title, script) in PEERS.items():
            if not (folder / name).exists():
                x = {f"x_{part}": (rows.x - mean) / deviation for part, rows in parts.items()}
                np.savez(folder / "rows.npz", **x, **{f"y_{part}": rows.y for part, rows in parts.items()})
                command = [self.python, Path(__file__).parent / "peers" / script, folder / "rows.npz", folder / name]
                subprocess.run(command, check=True)
            points += [
                {"peer": title} | json.loads((point / "result.json").read_bytes()) | measured(point)
                for point in (folder / name).iterdir()
                if int(point.name) <= MOST_EBOPS
            ]
        points.sort(key=lambda point: point["lut4"] * point["ns"])
        return [p for k, p in enumerate(points) if all(p["test"] > other["test"] for other in points[:k])]

    def synthesized(self, table: Path, point: int) -> tuple[int, float]:
        folder = self.work / table.stem / f"point-{point}"
        if not (folder / "report.json").exists() or "timing" not in report_in(folder):
            shutil.copytree(folder.with_name("sheffer-0"), folder, dirs_exist_ok=True)
            for words in (("pick", "--point", point), ("export",), ("synth",)):
                sheffer(*words, folder)
        report = report_in(folder)
        return report["area"]["lut4"], report["timing"]["latency_ns"]

    def peers(self) -> Targets:
        print_head("Table", "Peer", "Accuracy", "LUT4", "ns", "Sheffer", "LUT4", "ns", "Ratio")
        means = {}
        for table in classification_tables(self.data):
            front, ratios = self.front(table, 0), []
            for peer in self.peer_points(table):
                ours = next((point for point in front if point["test"] >= peer["test"] - 1e-9), None)
                luts, ns = self.synthesized(table, (ours or front[-1])["point"])
                ratios.append(peer["lut4"] * peer["ns"] / (luts * ns))
                print_row(
                    *(table.stem, peer["peer"], f"{peer['test']:.1%}", f"{peer['lut4']:,}", f"{peer['ns']:.1f}"),
                    f"{(ours or front[-1])['test']:.1%}" + ("" if ours else ", short of it"),
                    *(f"{luts:,}", f"{ns:.1f}", f"{ratios[-1]:.1f}"),
                )
                if not ours:
                    yield f"{table.stem}: reaches {peer['test']:.1%}", False
            means[table.stem] = gmean(ratios)
        print(", ".join(f"{name} {mean:.1f}" for name, mean in means.items()))
        yield f"5 times below the peers: {gmean(list(means.values())):.1f}", gmean(list(means.values())) >= 5
        yield f"2 times on each table: {min(means.values()):.1f}", min(means.values()) >= 2

    def mnist(self) -> Targets:
        folder, arrays = self.work / "mnist", np.load(self.data / "mnist.npz")
        folder.mkdir(parents=True, exist_ok=True)
        for part in ("train", "test"):
            pixels = pd.DataFrame(arrays[f"x_{part}"].reshape(-1, 784)).add_prefix("p")
            pixels.assign(digit=arrays[f"y_{part}"]).to_csv(folder / f"{part}.csv", index=False)
        out, words = folder / "out", ("--test", folder / "test.csv", "--target", "digit", "--max-luts", 5000)
        run = kept_run(out, "train", folder / "train.csv", *words)
        # As `build` does, but with the training timed by itself.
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

    def speed(self) -> Targets:
        tables = {"letter": self.data / "tabular/letter.csv"}
        for rows in (20_000, 200_000):
            x, y = make_classification(rows, 16, n_informative=12, n_classes=10, n_clusters_per_class=3, random_state=0)
            name = f"generated-{rows}"
            tables[name] = self.work / f"{name}.csv"
            pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(tables[name], index=False)
        print_head("Table", "`train`", "Memory")
        runs = []
        for name, table in tables.items():
            runs.append(kept_run(self.work / f"timed-{name}", "train", table, "--target", target_of(table)))
            print_row(name, f"{runs[-1]['seconds']:.0f} s", f"{runs[-1]['peak_mb']:.0f} MB")
        letter, small, large = (run["seconds"] for run in runs)
        yield "20,000 rows in 60 s", max(letter, small) <= 60
        yield "ten times the rows in ten times that, and 2 GB", large <= 10 * small and runs[-1]["peak_mb"] < 2000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", default=["boosting", "peers", "mnist", "speed"])
    parser.add_argument("--peer-python", type=Path)
    arguments = parser.parse_intermixed_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    benchmark = Benchmark(arguments.data, arguments.work, arguments.peer_python)
    return verdicts(getattr(benchmark, part) for part in arguments.parts)


if __name__ == "__main__":
    raise SystemExit(main())
