"""Surrogates through to RTL, beside linear regression and the smallest tanh network that is as accurate.

python benchmarks/surrogates.py DATA_FOLDER WORK_FOLDER [battery motor]

The battery's moving averages are columns of the table, so they are computed outside the core. The motor is simulated.
Builds are kept in the work folder, and are not repeated.
"""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import Targets, print_head, print_row, report_in, sheffer, verdicts
from motor import motor_table
from sklearn.linear_model import LinearRegression
from tanh_mlp import fitted_layers, forward
from threadpoolctl import threadpool_limits

from sheffer import Design
from sheffer.cells.estimate import estimate
from sheffer.cells.identities import RealBuilder
from sheffer.data.dataset import Dataset, Rows, split_table
from sheffer.data.reading import read_table
from sheffer.model.regressor.quantising import Quantiser, quantised
from sheffer.quantise import Variable

_HIDDEN = ((2,), (3,), (4,), (6,), (8,), (12,), (6, 4), (8, 6), (16,), (12, 8))
_ROWS = 4000


def _nrmse(predicted: np.ndarray, y: np.ndarray) -> float:
    y = y.reshape(len(y), -1)
    return float(np.max(np.sqrt(np.mean((predicted.reshape(y.shape) - y) ** 2, axis=0)) / y.std(axis=0)))


def _tanh_circuit(data: Dataset, wanted: float) -> tuple[tuple[int, ...], Design] | None:
    """By the same quantiser, with all the room for rounding that the validation rows leave."""
    chosen = np.random.default_rng(0).permutation(len(data.train))[:_ROWS]
    x, y, checks = data.train.x[chosen], data.train.y[chosen].reshape(len(chosen), -1), data.validation
    variables = [Variable(f"x{k}", own.min(), own.max()) for k, own in enumerate(data.train.x.T)]
    quantiser, found = Quantiser(variables, x, [f"y{k}" for k in range(y.shape[1])]), []
    for hidden in _HIDDEN:
        scaled = ((rows - rows.mean(axis=0)) / rows.std(axis=0) for rows in (x, y))
        layers = fitted_layers((x.shape[1], *hidden, y.shape[1]), *scaled, 0)
        layers[0][:-1] /= x.std(axis=0)[:, None]
        layers[0][-1] -= x.mean(axis=0) @ layers[0][:-1]
        layers[-1] *= y.std(axis=0)
        layers[-1][-1] += y.mean(axis=0)
        if (error := _nrmse(forward(layers, checks.x)[-1], checks.y)) >= wanted:
            continue
        builder = RealBuilder()
        values = [builder.input(k) for k in range(x.shape[1])]
        for layer in layers:
            sums = [builder.sum(zip(values, unit[:-1], strict=True), unit[-1]) for unit in layer.T.tolist()]
            values = [builder.function("tanh", total) for total in sums]
        allowed = np.sqrt(wanted**2 - error**2) * checks.y.reshape(len(checks), -1).std(axis=0)
        found.append((hidden, quantised(builder.graph(sums), quantiser, allowed, 40).design()))
        if len(found) == 2:  # The next size up leaves more room, and may be the cheaper circuit.
            break
    return min(found, key=lambda entry: _area_latency(entry[1]), default=None)


def _area_latency(design: Design) -> float:
    cost = estimate(design)
    return cost.luts * cost.delay_ns


def _compared(name: str, work: Path, data: Dataset, test: Rows, words: Sequence[object]) -> Targets:
    if not (work / name / "report.md").exists():
        print(f"The build took {sheffer('build', *words, '-o', work / name).seconds:.0f} s.")
    report, design = report_in(work / name), Design.load(work / name / "design.json")
    read = [[column.name for column in data.features].index(port.name) for port in design.inputs]
    linear = _nrmse(LinearRegression().fit(data.train.x, data.train.y).predict(test.x), test.y)
    ours, cost = report["score"]["fixed"], estimate(design)
    print_head(name, "Test NRMSE", "LUT4, estimated", "ns, estimated", "LUT4", "ns", "Mismatches")
    measured = report["area"]["lut4"], f"{report['timing']['latency_ns']:.1f}", report["simulation"]["mismatches"]
    print_row(", ".join(report["models"]), f"{ours:.4f}", round(cost.luts), f"{cost.delay_ns:.1f}", *measured)
    print_row("linear regression", f"{linear:.4f}", *[""] * 5)
    with threadpool_limits(1):
        peer = _tanh_circuit(data, _nrmse(design.predict(data.validation.x[:, read]), data.validation.y))
    if peer:
        cost, error = estimate(peer[1]), _nrmse(peer[1].predict(test.x), test.y)
        print_row(f"tanh {peer[0]}", f"{error:.4f}", round(cost.luts), f"{cost.delay_ns:.1f}", *[""] * 3)
    ratio = _area_latency(peer[1]) / _area_latency(design) if peer else np.nan
    yield f"{name}: beats linear regression", ours < linear
    yield f"{name}: a fifth of the tanh network's area x latency: {ratio:.2f} times, estimated", ratio >= 5


def battery(folder: Path, work: Path) -> Targets:
    table = pd.read_csv(folder / "battery/panasonic_18650pf.csv.gz")
    held, paths = table.cycle.str.contains("US06|LA92"), (work / "battery.csv", work / "battery_test.csv")
    for rows, path in zip((table[~held], table[held]), paths, strict=True):
        rows.to_csv(path, index=False)
    data, test, _ = split_table(*map(read_table, paths), "soc", None, (), 0, "cycle")
    yield from _compared(
        "battery", work, data, test, [paths[0], "--test", paths[1], "--target=soc", "--group=cycle", "--max-luts=800"]
    )
    rmse = report_in(work / "battery")["score"]["fixed"] * test.y.std()
    yield f"battery: RMSE of 0.02 on the US06 and LA92 cycles: {rmse:.4f}", rmse <= 0.02


def motor(work: Path) -> Targets:
    motor_table().to_csv(path := work / "motor.csv", index=False)
    data, test, _ = split_table(read_table(path), None, ["torque_nm", "loss_w"], None, (), 0)
    yield from _compared("motor", work, data, test, [path, "--target=torque_nm", "--target=loss_w", "--max-nrmse=0.02"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    parts = {"battery": partial(battery, arguments.data, arguments.work), "motor": partial(motor, arguments.work)}
    return verdicts(parts[name] for name in arguments.parts or parts)


if __name__ == "__main__":
    raise SystemExit(main())
