"""HGQ-LUT's sweep on an equation, through to Verilog. It aims at NRMSE 1e-2.

Wider networks are tried until one gets there. The point that is kept has the best trade of size against error, among
those near the target or, if none came near it, near the best.
"""

from sweeping import MOST_EBOPS, Checkpoint, Sweep  # isort: split

from hgq_training import Training  # isort: split

import keras
import numpy as np
from hgq.config import QuantizerConfigScope
from hgq.layers import QDenseT
from hgq.utils import trace_minmax

TARGET, NEAR = 1e-2, 1.4
CHECKPOINTS = 400
WIDTHS = ((1, 240_000), (3, 120_000), (6, 60_000))  # and steps
INPUT_FORMAT = (1, 1, 10)  # 12 bits; a standardised uniform input stays within ±1.74


def network(inputs: int, width: int) -> keras.Model:
    options = {"table_idxs": (4, 4), "n_hl": 2, "d_hl": 16, "subnn_activation": "swish"}
    with (
        QuantizerConfigScope(place="table", homogeneous_axis=(0,), b0=14, i0=5),
        QuantizerConfigScope(place="datalane", round_mode="TRN", f0=8),
    ):
        return keras.Sequential([keras.Input((inputs,)), QDenseT(width, **options), QDenseT(1, **options)])


def trained(rows: dict[str, np.ndarray], width: int, steps: int, seed: int, dearest: float | None) -> list[Checkpoint]:
    """Beta, the price of an EBOP, rises evenly to ``dearest``. Without that, it waits while the target is missed."""
    keras.utils.set_random_seed(seed)
    model = network(rows["x_train"].shape[1], width)
    training = Training(model, rows["x_train"], rows["y_train"], lambda out, y: ((out[:, 0] - y) ** 2).mean())
    span, period, beta, checkpoints = steps // CHECKPOINTS, CHECKPOINTS // 8, 1e-8, []
    for checkpoint in range(CHECKPOINTS):
        beta = 3e-9 * (dearest / 3e-9) ** (checkpoint / CHECKPOINTS) if dearest else beta
        training.advance(checkpoint * span + np.arange(span), period * span, 0.003, beta)
        error = nrmse(training.outputs(rows["x_validation"]), rows["y_validation"])
        checkpoints.append(
            Checkpoint(training.ebops(), error, f"width {width}, seed {seed}", (training, training.state))
        )
        if (checkpoint + 1) % period == 0:
            met = min(point.validation for point in checkpoints[-period:]) <= TARGET
            beta *= 4 if training.ebops() > MOST_EBOPS and checkpoint > 2 * period else 3 if met else 1.2
    return checkpoints


def nrmse(outputs: np.ndarray, y: np.ndarray) -> float:
    return float(np.sqrt(np.mean((outputs[:, 0] - y) ** 2)) / y.std())


def main() -> None:
    sweep, grid = Sweep(), 2.0 ** INPUT_FORMAT[2]
    rows, checkpoints = sweep.rows, []
    rows |= {name: np.floor(values * grid) / grid for name, values in rows.items() if name.startswith("x_")}
    place, reached = 0, False
    for _, seed in sweep.runs(WIDTHS):
        run = trained(rows, *WIDTHS[place], seed, 1e-7 * 2**seed if reached else None)
        reached |= min(point.validation for point in run) <= NEAR * TARGET
        place = min(place + (not reached), len(WIDTHS) - 1)
        checkpoints += run
    small = [point for point in checkpoints if point.size <= max(MOST_EBOPS, min(p.size for p in checkpoints))]
    nearest = NEAR * max(TARGET, min(point.validation for point in small))
    point = min((p for p in small if p.validation <= nearest), key=lambda p: p.size * p.validation**0.6)
    training, state = point.model
    training.restore(state)
    trace_minmax(training.model, training.x, batch_size=4096)
    logic = training.written(INPUT_FORMAT, sweep.next_folder())
    scores = {part: nrmse(logic.predict(rows[f"x_{part}"]), rows[f"y_{part}"]) for part in ("validation", "test")}
    sweep.record(point, scores | {"ebops": point.size})
    sweep.finish(checkpoints)


if __name__ == "__main__":
    main()
