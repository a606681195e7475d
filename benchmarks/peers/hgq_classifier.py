"""One HGQ-LUT run on a classification table, through to Verilog. It runs in the peer's own environment.

python hgq_classifier.py ROWS.npz FOLDER

The price of an EBOP rises through the run, so its checkpoints are a front. Three are written, each to a folder with
its result.json: the smallest within a quarter of a point, one point and three points of the best on validation rows.
"""

import json
import sys
from pathlib import Path

from hgq_training import Training  # isort: split

import jax
import keras
import numpy as np
from alkaid.trace import FVariable, FVArray
from hgq.config import QuantizerConfigScope
from hgq.layers import QDenseT

CHECKPOINTS, PERIODS = 500, 10
INPUT_FORMAT = (1, 2, 7)  # 10 bits within ±4
WORK, FEWEST_STEPS, MOST_STEPS = 5e6, 15_000, 60_000  # tables times steps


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


def main() -> None:
    rows, folder = dict(np.load(sys.argv[1])), Path(sys.argv[2])
    rows |= {name: np.floor(x.clip(-4, 3.999) * 128) / 128 for name, x in rows.items() if name.startswith("x_")}
    inputs, classes = rows["x_train"].shape[1], int(rows["y_train"].max()) + 1
    width, outputs = int(np.clip(classes + 2, 6, 16)), 1 if classes == 2 else classes
    keras.utils.set_random_seed(0)
    training = Training(
        network(inputs, width, outputs),
        rows["x_train"],
        rows["y_train"],
        lambda out, y: -jax.numpy.take_along_axis(jax.nn.log_softmax(logits(out)), y[:, None], 1).mean(),
    )
    span = int(np.clip(WORK / (width * (inputs + outputs)), FEWEST_STEPS, MOST_STEPS)) // CHECKPOINTS
    dearest = 8e-4 * max(13_000 / len(rows["y_train"]), 1) ** 0.5  # on few rows, a model pays more to fit noise
    checkpoints = []
    for checkpoint in range(CHECKPOINTS):
        beta = 5e-6 * (dearest / 5e-6) ** (checkpoint / CHECKPOINTS) / outputs**0.5
        training.advance(checkpoint * span + np.arange(span), span * CHECKPOINTS // PERIODS, 0.015, beta)
        answers = np.asarray(logits(training.outputs(rows["x_validation"]))).argmax(1)
        checkpoints.append((training.ebops(), float(np.mean(answers == rows["y_validation"])), training.state))
    best, checkpoints = max(point[1] for point in checkpoints), sorted(checkpoints, key=lambda point: point[0])
    chosen = {next(k for k, p in enumerate(checkpoints) if p[1] >= best - gap) for gap in (0.0025, 0.01, 0.03)}
    for ebops, _, state in (checkpoints[place] for place in sorted(chosen)):
        point = folder / f"{ebops:.0f}"
        # Without trace_minmax, which wakes pruned inputs and can cost a small checkpoint ten points.
        training.restore(state)
        logic = training.written(INPUT_FORMAT, point, lambda out: out > 0 if classes == 2 else tournament(out))
        result = {
            part: float(np.mean(logic.predict(rows[f"x_{part}"])[:, 0] == rows[f"y_{part}"]))
            for part in ("validation", "test")
        }
        (point / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
