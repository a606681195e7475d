"""HGQ-LUT's sweep on a classification table, through to Verilog.

The price of an EBOP rises through each run, so its checkpoints are a front.
"""

from sweeping import MOST_EBOPS, Checkpoint, Sweep, chosen  # isort: split

from hgq_training import Training  # isort: split

import jax
import keras
import numpy as np
from alkaid.trace import FVariable, FVArray
from hgq.config import QuantizerConfigScope
from hgq.layers import QDenseT

CHECKPOINTS, PERIODS = 500, 10
INPUT_FORMAT = (1, 2, 7)  # 10 bits within ±4
WORK, FEWEST_STEPS, MOST_STEPS = 3.5e6, 10_000, 80_000  # tables times steps
SETTINGS = ((2 / 3, 0.02, 1), (1, 0.01, 0.75), (1 / 3, 0.02, 3))  # the share of the width, the rate, the top price
GAPS = (0.0025, 0.01, 0.02, 0.04)


def network(inputs: int, width: int, outputs: int) -> keras.Model:
    with (
        QuantizerConfigScope(place="table", homogeneous_axis=(0,)),
        QuantizerConfigScope(place="datalane", round_mode="TRN", f0=4),
    ):
        layers = [QDenseT(width, batch_norm=True, table_idxs=(4, 4)), QDenseT(outputs, table_idxs=(4, 4))]
        return keras.Sequential([keras.Input((inputs,)), *layers])


def logits(outputs):
    return jax.numpy.hstack([outputs * 0, outputs]) if outputs.shape[1] == 1 else outputs


def tournament(scores: FVArray) -> FVArray:
    """A balanced argmax with one subtraction a match. alkaid's own is a chain with two, and takes twice as long."""
    entrants = [
        (score, FVariable.from_const(float(k), hwconf=scores.hwconf)) for k, score in enumerate(scores.tolist())
    ]
    while len(entrants) > 1:
        winners = []
        for (a, i), (b, j) in zip(entrants[::2], entrants[1::2], strict=False):
            loses = (a - b).is_negative()
            winners.append((loses.msb_mux(b, a), loses.msb_mux(j, i)))
        entrants = winners + entrants[2 * len(winners) :]
    return FVArray(np.array([entrants[0][1]]), scores.solver_options, hwconf=scores.hwconf)


def trained(rows: dict[str, np.ndarray], share: float, rate: float, price: float, seed: int) -> list[Checkpoint]:
    inputs, classes = rows["x_train"].shape[1], int(rows["y_train"].max()) + 1
    width, outputs = round(share * np.clip(classes + 2, 6, 16)), 1 if classes == 2 else classes
    keras.utils.set_random_seed(seed)
    training = Training(
        network(inputs, width, outputs),
        rows["x_train"],
        rows["y_train"],
        lambda out, y: -jax.numpy.take_along_axis(jax.nn.log_softmax(logits(out)), y[:, None], 1).mean(),
    )
    steps = min(WORK / (width * (inputs + outputs)), MOST_STEPS * (len(rows["y_train"]) / 13_000) ** 0.5)
    span = int(max(steps, FEWEST_STEPS)) // CHECKPOINTS
    dearest = price * 8e-4 * max(13_000 / len(rows["y_train"]), 1) ** 0.5  # on few rows, a model pays more to fit noise
    checkpoints, settings = [], f"width {width}, rate {rate}, seed {seed}"
    for checkpoint in range(CHECKPOINTS):
        beta = 5e-6 * (dearest / 5e-6) ** (checkpoint / CHECKPOINTS) / outputs**0.5
        training.advance(checkpoint * span + np.arange(span), span * CHECKPOINTS // PERIODS, rate, beta)
        if training.ebops() <= MOST_EBOPS:
            answers = np.asarray(logits(training.outputs(rows["x_validation"]))).argmax(1)
            accuracy = float(np.mean(answers == rows["y_validation"]))
            checkpoints.append(Checkpoint(training.ebops(), accuracy, settings, (training, training.state)))
    return checkpoints


def main() -> None:
    sweep = Sweep()
    rows, two_classes = sweep.rows, sweep.rows["y_train"].max() == 1
    rows |= {name: np.floor(x.clip(-4, 3.999) * 128) / 128 for name, x in rows.items() if name.startswith("x_")}
    checkpoints = [point for settings, seed in sweep.runs(SETTINGS) for point in trained(rows, *settings, seed)]
    for point in chosen(checkpoints, GAPS):
        training, state = point.model
        # Without trace_minmax, which wakes pruned inputs and can cost a small checkpoint ten points.
        training.restore(state)
        logic = training.written(
            INPUT_FORMAT, sweep.next_folder(), (lambda out: out > 0) if two_classes else tournament
        )
        scores = {
            part: float(np.mean(logic.predict(rows[f"x_{part}"])[:, 0] == rows[f"y_{part}"]))
            for part in ("validation", "test")
        }
        sweep.record(point, scores | {"ebops": point.size})
    sweep.finish(checkpoints)


if __name__ == "__main__":
    main()
