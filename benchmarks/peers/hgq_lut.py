"""One HGQ-LUT run on a regression task, through to Verilog. It runs in the peer's own environment.

python hgq_lut.py ROWS.npz FOLDER --width N --steps N --target NRMSE [--ramp]

ROWS.npz holds standardised x and y for train, validation and test. Of the checkpoints that meet the target on the
validation rows, the one with the fewest EBOPs is kept; if none does, the most accurate. FOLDER gets its Verilog and
result.json.
"""

import argparse
import json
from pathlib import Path

from hgq_training import Training  # isort: split

import keras
import numpy as np
from hgq.config import QuantizerConfigScope
from hgq.layers import QDenseT
from hgq.utils import trace_minmax

CHECKPOINTS = 400
INPUT_FORMAT = (1, 1, 10)  # 12 bits; a standardised uniform input stays within ±1.74


def network(inputs: int, width: int) -> keras.Model:
    options = {"table_idxs": (4, 4), "n_hl": 2, "d_hl": 16, "subnn_activation": "swish"}
    with (
        QuantizerConfigScope(place="table", homogeneous_axis=(0,), b0=14, i0=5),
        QuantizerConfigScope(place="datalane", round_mode="TRN", f0=8),
    ):
        return keras.Sequential([keras.Input((inputs,)), QDenseT(width, **options), QDenseT(1, **options)])


def best_state(training: Training, rows: dict[str, np.ndarray], steps: int, target: float, ramp: bool) -> tuple:
    """Beta, the price of an EBOP, rises, and waits while the target is missed.

    With ``ramp`` it rises evenly instead, from 3e-9 to 2e-7.
    """
    span, period, beta, best, met = steps // CHECKPOINTS, steps // 8, 3e-9, None, False
    for checkpoint in range(CHECKPOINTS):
        beta = 3e-9 * (2e-7 / 3e-9) ** (checkpoint / CHECKPOINTS) if ramp else beta
        training.advance(checkpoint * span + np.arange(span), period, 0.003, beta)
        errors = training.outputs(rows["x_validation"])[:, 0] - rows["y_validation"]
        error = float(np.sqrt(np.mean(errors**2)) / rows["y_validation"].std())
        present = (max(error, target), training.ebops()), training.state
        best, met = min(best or present, present, key=lambda pair: pair[0]), met or error <= target
        if (checkpoint + 1) * span % period == 0:
            beta, met = beta * (3 if met else 1.3 if best[0][0] > target else 0.7), False
    return best[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("folder", type=Path)
    for name, kind in (("width", int), ("steps", int), ("target", float)):
        parser.add_argument(f"--{name}", type=kind, required=True)
    parser.add_argument("--ramp", action="store_true")
    arguments = parser.parse_args()
    keras.utils.set_random_seed(1)
    rows, grid = dict(np.load(arguments.rows)), 2.0 ** INPUT_FORMAT[2]
    rows |= {name: np.floor(values * grid) / grid for name, values in rows.items() if name.startswith("x_")}
    model = network(rows["x_train"].shape[1], arguments.width)
    training = Training(model, rows["x_train"], rows["y_train"], lambda out, y: ((out[:, 0] - y) ** 2).mean())
    training.restore(best_state(training, rows, arguments.steps, arguments.target, arguments.ramp))
    trace_minmax(model, training.x, batch_size=4096)
    logic = training.written(INPUT_FORMAT, arguments.folder)
    result = {"ebops": sum(float(layer.ebops) for layer in model.layers)}
    for part in ("validation", "test"):
        errors = logic.predict(rows[f"x_{part}"])[:, 0] - rows[f"y_{part}"]
        result[part] = float(np.sqrt(np.mean(errors**2)) / rows[f"y_{part}"].std())
    (arguments.folder / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
