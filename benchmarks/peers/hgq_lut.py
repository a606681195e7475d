"""One HGQ-LUT run on a regression task, through to Verilog. It runs in the peer's own environment.

python hgq_lut.py ROWS.npz FOLDER --width N --steps N --target NRMSE [--ramp]

ROWS.npz holds standardised x and y for train, validation and test. Of the checkpoints that meet the target on the
validation rows, the one with the fewest EBOPs is kept; if none does, the most accurate. FOLDER gets its Verilog and
result.json.
"""

import argparse
import json
import os
from pathlib import Path

os.environ["KERAS_BACKEND"] = "jax"

import jax
import keras
import numpy as np
from alkaid.codegen import RTLModel
from alkaid.converter import trace_model
from alkaid.trace import trace
from hgq.config import QuantizerConfigScope
from hgq.layers import QDenseT
from hgq.utils import trace_minmax

BATCH = 256
CHECKPOINTS = 400
INPUT_FORMAT = (1, 1, 10)  # 12 bits; a standardised uniform input stays within ±1.74


def network(inputs: int, width: int) -> keras.Model:
    options = {"table_idxs": (4, 4), "n_hl": 2, "d_hl": 16, "subnn_activation": "swish"}
    with (
        QuantizerConfigScope(place="table", homogeneous_axis=(0,), b0=14, i0=5),
        QuantizerConfigScope(place="datalane", round_mode="TRN", f0=8),
    ):
        return keras.Sequential([keras.Input((inputs,)), QDenseT(width, **options), QDenseT(1, **options)])


def trained(rows: dict[str, np.ndarray], width: int, steps: int, target: float, ramp: bool) -> keras.Model:
    """Adam with cosine restarts, while beta, the price of an EBOP, rises. It waits while the target is missed.

    With ``ramp`` it rises evenly instead, from 3e-9 to 2e-7.
    """
    x, y = (jax.numpy.asarray(rows[f"{name}_train"], "float32") for name in "xy")
    model, optimiser = network(x.shape[1], width), keras.optimizers.Adam()
    optimiser.build(model.trainable_variables)
    betas, ebops = (
        [k for k, v in enumerate(model.non_trainable_variables) if v.name == name] for name in ("beta", "ebops")
    )
    rate_place = [variable.name for variable in optimiser.variables].index("learning_rate")

    def loss(weights, fixed, batch):
        outputs, fixed, penalties = model.stateless_call(weights, fixed, x[batch], training=True, return_losses=True)
        return ((outputs[:, 0] - y[batch]) ** 2).mean() + sum(penalties), fixed

    def step(state, settings):
        (weights, fixed, moments), (batch, rate, beta) = state, settings
        fixed = [beta if k in betas else value for k, value in enumerate(fixed)]
        gradients, fixed = jax.grad(loss, has_aux=True)(weights, fixed, batch)
        weights, moments = optimiser.stateless_apply(
            [*moments[:rate_place], rate, *moments[rate_place + 1 :]], gradients, weights
        )
        return (weights, fixed, moments), None

    run = jax.jit(lambda state, settings: jax.lax.scan(step, state, settings)[0])
    check = jax.jit(lambda state: model.stateless_call(*state[:2], rows["x_validation"].astype("float32"))[0][:, 0])
    groups = (model.trainable_variables, model.non_trainable_variables, optimiser.variables)
    state = tuple([variable.value for variable in group] for group in groups)
    random, span, period, beta, best, met = (
        np.random.default_rng(1),
        steps // CHECKPOINTS,
        steps // 8,
        3e-9,
        None,
        False,
    )
    for checkpoint in range(CHECKPOINTS):
        phases = (checkpoint * span + np.arange(span)) % period / period
        rates = (0.003 * (1 + np.cos(np.pi * phases)) / 2).astype("float32")
        beta = 3e-9 * (2e-7 / 3e-9) ** (checkpoint / CHECKPOINTS) if ramp else beta
        state = run(state, (random.integers(len(x), size=(span, BATCH)), rates, np.full(span, beta, "float32")))
        error = float(np.sqrt(np.mean((check(state) - rows["y_validation"]) ** 2)) / rows["y_validation"].std())
        rank = max(error, target), sum(float(state[1][k]) for k in ebops)
        best, met = min(best or (rank, state), (rank, state), key=lambda pair: pair[0]), met or error <= target
        if (checkpoint + 1) * span % period == 0:
            beta, met = beta * (3 if met else 1.3 if best[0][0] > target else 0.7), False
    for group, values in zip(groups[:2], best[1], strict=False):
        for variable, value in zip(group, values, strict=True):
            variable.assign(value)
    return model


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
    model = trained(rows, arguments.width, arguments.steps, arguments.target, arguments.ramp)
    trace_minmax(model, rows["x_train"].astype("float32"), batch_size=4096)
    logic = trace(*trace_model(model, inputs_kif=INPUT_FORMAT))
    RTLModel(logic, arguments.folder, "peer", ternary_fuse=False).write()
    result = {"ebops": sum(float(layer.ebops) for layer in model.layers)}
    for part in ("validation", "test"):
        errors = logic.predict(rows[f"x_{part}"])[:, 0] - rows[f"y_{part}"]
        result[part] = float(np.sqrt(np.mean(errors**2)) / rows[f"y_{part}"].std())
    (arguments.folder / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
