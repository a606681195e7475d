"""Time and memory at a usual size and at ten times that, on generated inputs.

python benchmarks/scale.py
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from measuring import Run, print_head, print_row, sheffer

from sheffer.cells import Builder, Design, IntegerBuilder, Port


def table(rows: int = 20_000, columns: int = 10, classes: int = 2) -> pd.DataFrame:
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, columns)).round(3)).add_prefix("x")
    scores = np.tanh(frame.to_numpy()[:, :10]) @ random.normal(size=(10, classes))
    return frame.assign(y=[f"c{k}" for k in scores.argmax(axis=1)])


def classifier(folder: Path, **sizes: int) -> Run:
    table(**sizes).to_csv(folder / "table.csv", index=False)
    return sheffer("train", folder / "table.csv", "--target", "y", "--max-luts", 600, "-o", folder / "classifier")


def prediction(folder: Path, rows: int, suffix: str) -> Run:
    path = folder / f"rows.{suffix}"
    getattr(table(rows), {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(path, index=False)
    return sheffer("predict", folder / "classifier", path)


def formula(folder: Path, terms: int) -> Run:
    text = " + ".join(f"x{k}*sin(x{(k + 1) % terms})" for k in range(terms))
    ranges = (f"x{k}=1:3" for k in range(terms))
    return sheffer("train", "--formula", text, "--range", *ranges, "--max-nrmse", 0.01, "-o", folder / "formula")


def ladder(folder: Path, gates: int) -> Run:
    ports = tuple(Port(name=f"x{k}", bits=1, offset=0.0, step=1.0) for k in range(20))
    graphs = []
    for builder in (Builder(), IntegerBuilder([(0, 1)] * len(ports))):
        wires = [builder.input(k) for k in range(len(ports))]
        for _ in range(gates // 2):
            wires.append(builder.gate("xor", wires[-20], builder.gate("and", wires[-1], wires[-3])))
        graphs.append(builder.graph(wires[-1:]))
    (out := folder / f"ladder{gates}").mkdir()
    (out / "design.json").write_text(
        Design(inputs=ports, outputs=ports[:1], real=graphs[0], integer=graphs[1]).to_json()
    )
    return sheffer("export", out)


def main(folder: Path) -> None:
    jobs: dict[str, tuple[int, Callable[[int], Run]]] = {
        "`train`, classes": (10, lambda size: classifier(folder, classes=size)),
        "`train`, columns": (10, lambda size: classifier(folder, columns=size)),
        "`train`, rows": (20_000, lambda size: classifier(folder, rows=size)),
        "`predict`, rows of CSV": (200_000, partial(prediction, folder, suffix="csv")),
        "`predict`, rows of Parquet": (200_000, partial(prediction, folder, suffix="parquet")),
        "`predict`, rows of .xlsx": (10_000, partial(prediction, folder, suffix="xlsx")),
        "`train`, a formula's terms": (3, partial(formula, folder)),
        "`export`, gates that reconverge": (2000, partial(ladder, folder)),
    }
    print_head("Job", "Usual size", "Seconds", "MB", "At ten times: seconds", "MB")
    for name, (usual, job) in jobs.items():
        runs = job(usual), job(10 * usual)
        print_row(name, f"{usual:,}", *(own for run in runs for own in (f"{run.seconds:.1f}", f"{run.peak_mb:.0f}")))


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name))
