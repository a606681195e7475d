"""Giving an EML network its circuit, and training it on through that circuit's tables."""

import math
from collections.abc import Callable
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
from sheffer.model.eml import EmlNetwork
from sheffer.quantise import Circuit, Datapath, Search, Variable, build_circuit, parts_of, word_design
from sheffer.quantise.fixed import Prices

QUANTISING_ROWS = 8000
_TUNING_STEPS = 25


@dataclass(frozen=True)
class Quantiser:
    """Makes the circuit of a real graph, for a network whose weights are still moving."""

    variables: list[Variable]
    rows: Array
    name: str
    output: Port | None
    prices: tuple[Prices, ...] = ()
    word: Word | None = None
    """The fabric's, in place of prices."""

    def datapath(self, graph: Graph) -> Datapath:
        return Datapath(graph, self.variables, self.rows, [self.output or self.name], observed=True)

    def __call__(self, graph: Graph) -> Design:
        if self.word:
            return word_design(graph, self.variables, self.rows, [self.output or self.name], self.word, observed=True)
        datapath = self.datapath(graph)
        return build_circuit(datapath, dict(zip(parts_of(datapath), cycle(self.prices)))).design


def _copy(network: EmlNetwork, quantiser: Quantiser | None = None) -> EmlNetwork:
    twin = EmlNetwork(network.leaves, deepcopy(list(network.layers)), network.centre, network.scale).eval()  # type: ignore[arg-type]
    twin.digits, twin.quantiser = network.digits, quantiser or network.quantiser
    return twin


def quantised(network: EmlNetwork, quantiser: Quantiser, allowed: float, refinements: int) -> EmlNetwork | None:
    """A copy of the network with the cheapest circuit that stays within ``allowed`` of it."""
    graph = network.graph()
    real = graph.evaluate(quantiser.rows)
    if not np.isfinite(real).all():
        return None

    def measure(circuit: Circuit) -> float:
        return math.sqrt(np.mean((circuit.design.predict(quantiser.rows) - real) ** 2))

    try:
        finder = Search(quantiser.datapath(graph), measure, max(allowed, 1e-12 * real.std(), 1e-150))
    except TooWideError:
        return None
    finder.settle()
    if refinements:
        finder.refine(refinements)
    found = finder.best
    return _copy(network, replace(quantiser, prices=tuple(found.prices.values()))) if found else None


def on_words(network: EmlNetwork, quantiser: Quantiser, word: Word) -> EmlNetwork | None:
    """A copy of the network with its circuit on the fabric's words, if they can hold it."""
    twin = _copy(network, replace(quantiser, word=word))
    try:
        twin.design()
    except TooWideError:
        return None
    return twin


def tuned(network: EmlNetwork, train: Rows, size: Callable[[Design], float]) -> EmlNetwork:
    """Train on the circuit's own error, and keep the step with the least that is no larger."""
    x, y = (
        torch.from_numpy(train.x[: 2 * QUANTISING_ROWS]),
        torch.from_numpy(train.y[: 2 * QUANTISING_ROWS]),
    )
    best, student, least, luts = network, _copy(network), math.inf, size(network.design())
    optimiser = torch.optim.Adam(student.parameters())
    with suppress(TooWideError):
        for _ in range(_TUNING_STEPS):
            optimiser.zero_grad()
            loss = ((student(x) - y) / student.scale).square().mean()
            if loss.item() < least and size(student.design()) <= luts:
                best, least = _copy(student), loss.item()
            loss.backward()
            if not all(weights.grad is not None and weights.grad.isfinite().all() for weights in student.parameters()):
                break
            # The weights are at the real network's optimum, so steps are about the size of its rounding. They
            # are relative for a small weight, which may stand before a huge exp.
            before = [weights.detach().clone() for weights in student.parameters()]
            optimiser.param_groups[0]["lr"] = 1e-3 * math.sqrt(least)
            optimiser.step()
            for weights, old in zip(student.parameters(), before, strict=True):
                weights.data = torch.lerp(old, weights.data, old.abs().clamp(max=1))
    return best
