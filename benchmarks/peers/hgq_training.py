"""HGQ's training step as one compiled loop, with the price of an EBOP and the rate given for each step."""

import os
from collections.abc import Callable
from pathlib import Path

os.environ["KERAS_BACKEND"] = "jax"

import jax
import keras
import numpy as np
from alkaid.codegen import RTLModel
from alkaid.converter import trace_model
from alkaid.trace import trace

BATCH = 256


class Training:
    """``loss`` maps a batch's outputs and targets to a number."""

    def __init__(self, model: keras.Model, x: np.ndarray, y: np.ndarray, loss: Callable) -> None:
        self.model, self.x, self.random = model, x.astype("float32"), np.random.default_rng(1)
        x, y, optimiser = jax.numpy.asarray(self.x), jax.numpy.asarray(y), keras.optimizers.Adam()
        optimiser.build(model.trainable_variables)
        betas, self._ebops = (
            [k for k, v in enumerate(model.non_trainable_variables) if v.name == name] for name in ("beta", "ebops")
        )
        rate_place = [variable.name for variable in optimiser.variables].index("learning_rate")

        def penalised(weights, fixed, batch):
            outputs, fixed, prices = model.stateless_call(weights, fixed, x[batch], training=True, return_losses=True)
            return loss(outputs, y[batch]) + sum(prices), fixed

        def step(state, settings):
            (weights, fixed, moments), (batch, rate, beta) = state, settings
            fixed = [beta if k in betas else value for k, value in enumerate(fixed)]
            gradients, fixed = jax.grad(penalised, has_aux=True)(weights, fixed, batch)
            weights, moments = optimiser.stateless_apply(
                [*moments[:rate_place], rate, *moments[rate_place + 1 :]], gradients, weights
            )
            return (weights, fixed, moments), None

        self._run = jax.jit(lambda state, settings: jax.lax.scan(step, state, settings)[0])
        self._call = jax.jit(lambda state, rows: model.stateless_call(*state[:2], rows)[0])
        groups = (model.trainable_variables, model.non_trainable_variables, optimiser.variables)
        self.state = tuple([variable.value for variable in group] for group in groups)

    def advance(self, steps: np.ndarray, period: int, rate: float, beta: float) -> None:
        """Take those steps of Adam with cosine restarts."""
        rates = (rate * (1 + np.cos(np.pi * (steps % period) / period)) / 2).astype("float32")
        batches = self.random.integers(len(self.x), size=(len(steps), BATCH))
        self.state = self._run(self.state, (batches, rates, np.full(len(steps), beta, "float32")))

    def outputs(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self._call(self.state, rows.astype("float32")))

    def ebops(self) -> float:
        return sum(float(self.state[1][k]) for k in self._ebops)

    def restore(self, state: tuple) -> None:
        model = self.model
        for group, values in zip((model.trainable_variables, model.non_trainable_variables), state, strict=False):
            for variable, value in zip(group, values, strict=True):
                variable.assign(value)

    def written(self, input_format: tuple, folder: Path, finish: Callable = lambda outputs: outputs):
        """Write the model's Verilog, with ``finish`` after it, and return its logic."""
        inputs, outputs = trace_model(self.model, inputs_kif=input_format)
        logic = trace(inputs, finish(outputs))
        RTLModel(logic, folder, "peer", ternary_fuse=False).write()
        logic.save(folder / "logic.json")
        return logic
