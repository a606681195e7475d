"""Giving a real graph its circuit, and training it on through that circuit's tables."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np
import torch

from sheffer.cells import Design, Graph, Port
from sheffer.cells.intervals import TooWideError
from sheffer.cells.kinds import Array
from sheffer.cells.words import Word
from sheffer.data.dataset import Rows
from sheffer.model.regressor.network import EmlNetwork
from sheffer.quantise import Circuit, Datapath, Search, Variable, build_circuit, parts_of, word_design
from sheffer.quantise.fixed import Prices

QUANTISING_ROWS = 8000
_TUNING_STEPS = 12
_SCALING_ROWS = 200


@dataclass(frozen=True)
class Quantiser:
    """Makes the circuit of a real graph whose weights are still moving. An output is a port to keep, or a name."""

    variables: list[Variable]
    rows: Array
    outputs: Sequence[Port | str]
    allowed: Array | float = 1.0
    """The RMS error that rounding may bring to each output."""
    prices: tuple[Prices, ...] = ()
    word: Word | None = None
    """The fabric's, in place of prices."""

    def datapath(self, graph: Graph) -> Datapath:
        weights = np.ones((len(self.rows), len(self.outputs))) / (len(self.rows) * np.square(self.allowed))
        return Datapath(graph, self.variables, self.rows, self.outputs, weights, observed=True)

    def __call__(self, graph: Graph) -> Design:
        if self.word:
            return word_design(graph, self.variables, self.rows, self.outputs, self.word, observed=True)
        datapath = self.datapath(graph)
        return build_circuit(datapath, dict(zip(parts_of(datapath), cycle(self.prices)))).design


def quantised(graph: Graph, quantiser: Quantiser, allowed: Array, refinements: int = 0) -> EmlNetwork | None:
    """The graph with the cheapest circuit that stays within ``allowed`` of each output."""
    real = graph.evaluate(quantiser.rows)
    if not np.isfinite(real).all():
        return None
    quantiser = replace(quantiser, allowed=np.maximum(allowed, 1e-12 * real.std(axis=0) + 1e-100))

    def measure(circuit: Circuit) -> float:
        return math.sqrt(np.mean(((circuit.design.predict(quantiser.rows) - real) / quantiser.allowed) ** 2, 0).max())

    try:
        finder = Search(quantiser.datapath(graph), measure, 1.0)
    except TooWideError:
        return None
    finder.settle()
    finder.refine(refinements)
    if (found := finder.best) is None:
        return None
    return EmlNetwork(graph, replace(quantiser, prices=tuple(found.prices.values())), quantiser.rows[:_SCALING_ROWS])


def on_words(graph: Graph, quantiser: Quantiser, word: Word) -> EmlNetwork | None:
    """The graph with its circuit on the fabric's words, if they can hold it."""
    network = EmlNetwork(graph, replace(quantiser, word=word), quantiser.rows[:_SCALING_ROWS])
    try:
        network.design()
    except TooWideError:
        return None
    return network


def tuned(network: EmlNetwork, train: Rows, size: Callable[[Design], float]) -> EmlNetwork:
    """Train on the circuit's own error, and keep the step with the least that is no larger."""
    x, y = torch.from_numpy(train.x[:QUANTISING_ROWS]), torch.from_numpy(train.y[:QUANTISING_ROWS])
    best, student, least, luts = network, deepcopy(network), math.inf, size(network.design())
    optimiser = torch.optim.Adam(student.parameters())
    with suppress(TooWideError):
        for _ in range(_TUNING_STEPS * bool(len(student.changes))):
            optimiser.zero_grad()
            loss = ((student(x).reshape(y.shape) - y) / y.std(0).clamp(min=1e-150)).square().mean()
            if loss.item() < least and size(student.design()) <= luts:
                best, least = deepcopy(student), loss.item()
            loss.backward()
            # The weights are at the real graph's optimum, so steps are about the size of its rounding.
            optimiser.param_groups[0]["lr"] = 2e-3 * math.sqrt(min(least, 1))
            optimiser.step()
    return best
