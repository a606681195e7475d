"""The tables and equations of the race, and each side's points on them. Finished steps are kept in a work folder."""

import json
import shutil
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from circuits import own_circuit, peer_circuit
from equations import COULOMB, Equation, drawn
from measuring import kept, report_in, sheffer
from splits import classification_tables, split, target_of

from sheffer import Design
from sheffer.cells.estimate import estimate

Point = dict[str, Any]

# Settings and the cost model are developed on these alone.
TUNING = ("banknote", "magic", "phoneme", "satimage", "Coulomb", "I.6.2", "I.12.1", "I.30.3", "II.10.9")
QUICK = ("banknote", "pima", "I.12.1")
PEERS = {"hgq": "HGQ-LUT", "torchlogix": "torchlogix"}
_SCRIPTS = Path(__file__).parent / "peers"


@dataclass(frozen=True)
class Contest:
    name: str
    folder: Path
    python: Path | None
    """That of the peers' environment."""

    @property
    def is_tuning(self) -> bool:
        return self.name in TUNING

    def rows(self) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def saved_rows(self) -> Path:
        """The file that the peers' scripts read."""
        np.savez(path := self.folder / "rows.npz", **self.rows())
        return path

    def swept(self, peer: str, script: str, seconds: float) -> dict[str, Any]:
        """A peer's sweep, of at least so much processor time, with each point's circuit measured."""
        folder = self.folder / peer
        if not (done := folder / "result.json").exists() or json.loads(done.read_bytes())["seconds"] < seconds:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            subprocess.run([self.python, _SCRIPTS / script, self.saved_rows(), folder, str(seconds)], check=True)
        result = json.loads(done.read_bytes())
        for point in result["points"]:
            own = folder / point["folder"]
            point |= {"peer": PEERS[peer]} | kept(own / "measured.json", peer_circuit, own)
        return result

    def ran(self, folder: str, *words: object) -> dict[str, float]:
        return kept(self.folder / f"{folder}.json", lambda: asdict(sheffer(*words, "-o", self.folder / folder)))


@dataclass(frozen=True)
class TableContest(Contest):
    table: Path

    def rows(self) -> dict[str, np.ndarray]:
        parts = split(self.table, 0)
        mean, deviation = parts["train"].x.mean(axis=0), parts["train"].x.std(axis=0)
        x = {f"x_{name}": (rows.x - mean) / deviation for name, rows in parts.items()}
        return x | {f"y_{name}": rows.y for name, rows in parts.items()}

    def trained(self, seed: int = 0) -> dict[str, float]:
        return self.ran(f"sheffer-{seed}", "train", self.table, "--target", target_of(self.table), "--seed", seed)

    def design(self, point: Point, seed: int = 0) -> Design:
        return Design.load(self.folder / f"sheffer-{seed}/front/{point['point']}.json").without_unused_inputs()

    def front(self, seed: int = 0) -> list[Point]:
        """That of a default run, with each point's test accuracy."""

        def scored() -> list[Point]:
            columns, test = list(pd.read_csv(self.table, nrows=0).columns), split(self.table, seed)["test"]
            points = report_in(self.folder / f"sheffer-{seed}")["front"]
            for point in points:
                design = self.design(point, seed)
                answers, cost = (
                    design.predict(test.x[:, [columns.index(p.name) for p in design.inputs]]),
                    estimate(design),
                )
                point |= {"test": float(np.mean(answers[:, 0] == test.y)), "estimate": cost.luts * cost.delay_ns}
            return points

        self.trained(seed)
        return kept(self.folder / f"front-{seed}.json", scored)

    def measured(self, point: Point) -> Point:
        return point | kept(self.folder / f"point-{point['point']}.json", lambda: own_circuit(self.design(point)))

    def result(self) -> dict[str, Any]:
        """Each peer point that no cheaper one matches meets our smallest that is at least as accurate."""
        front, seconds = self.front(), self.trained()["processor_seconds"]
        sweeps = {"hgq": "hgq_classifier.py", "torchlogix": "logic_gates.py"}
        sweeps = {peer: self.swept(peer, script, seconds) for peer, script in sweeps.items()}
        theirs = sorted((point for own in sweeps.values() for point in own["points"]), key=product)
        matches = []
        for place, peer in enumerate(theirs):
            if all(peer["test"] > other["test"] for other in theirs[:place]):
                enough = [point["test"] >= peer["test"] - 1e-9 for point in front]
                ours = front[enough.index(True)] if any(enough) else max(front, key=lambda point: point["test"])
                steady = next((point for k, point in enumerate(front) if all(enough[k:])), front[-1])
                luck = steady["estimate"] / ours["estimate"]
                matches.append({"peer": peer, "ours": self.measured(ours), "short": not any(enough), "luck": luck})
        return {"seconds": seconds, "sweeps": sweeps, "front": front, "matches": matches}


@dataclass(frozen=True)
class FormulaContest(Contest):
    equation: Equation

    def rows(self) -> dict[str, np.ndarray]:
        return self.equation.standardised_rows()

    def built(self, target: float) -> Point:
        """A default `build` for that NRMSE."""
        folder = f"sheffer-{target:g}"
        run = self.ran(folder, "build", *self.equation.words(), "--max-nrmse", target)

        def judged() -> Point:
            design = Design.load(self.folder / folder / "design.json")
            return {"test": self.equation.nrmse(design), "folder": folder} | own_circuit(design)

        return kept(self.folder / f"point-{target:g}.json", judged) | {"seconds": run["processor_seconds"]}

    def result(self) -> dict[str, Any]:
        """Ours is built for the error that the peer reaches on the test rows, rounded down."""
        sweep = self.swept("hgq", "hgq_formula.py", 0)
        while True:
            (peer,) = sweep["points"]
            ours = self.built(float(np.format_float_positional(0.995 * peer["test"], 3, fractional=False)))
            if sweep["seconds"] >= ours["seconds"]:
                break
            sweep = self.swept("hgq", "hgq_formula.py", ours["seconds"])
        match = {"peer": peer, "ours": ours, "short": ours["test"] > peer["test"], "luck": 1.0}
        return {"seconds": ours["seconds"], "sweeps": {"hgq": sweep}, "matches": [match]}


def product(point: Point) -> float:
    return max(point["lut4"], 1) * point["ns"]


def tables(data: Path, work: Path, python: Path | None = None) -> list[TableContest]:
    return [TableContest(path.stem, work / path.stem, python, path) for path in classification_tables(data)]


def formulas(data: Path, work: Path, python: Path | None = None) -> list[FormulaContest]:
    return [FormulaContest(own.name, work / own.name, python, own) for own in (*drawn(data), COULOMB)]
