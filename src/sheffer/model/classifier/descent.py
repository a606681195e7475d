"""Quantization-aware training of a predicate network, and its passage to and from the discrete search."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch

from sheffer.cells import Port
from sheffer.cells.kinds import Gate
from sheffer.model.classifier.annealing import Lessons, State
from sheffer.model.classifier.gibbs import Forest
from sheffer.model.classifier.network import PredicateNetwork
from sheffer.model.predicates import OPS, PredicateLayer, Thresholds

_STEPS, _BATCH = 300, 256
_SLOPE = 0.5  # logits per vote


def _truth_table(op: int, invert: Sequence[bool]) -> int:
    truths = Gate((0, 0), OPS[op], (invert[0], invert[1])).apply(np.array([0, 1, 0, 1]), np.array([0, 0, 1, 1]))
    return int(truths @ [1, 2, 4, 8])


_GATE_OF = {_truth_table(op, invert): (op, invert) for op in range(3) for invert in product((True, False), repeat=2)}


def descend(lessons: Lessons, inputs: Sequence[Port], output: Port, trees: int, random: np.random.Generator) -> State:
    """Wire trees at random, and train their thresholds, gates and votes by gradient descent, soft and then hard."""
    scored = len(lessons.targets)
    owners = np.arange(trees) % scored
    sample = random.integers(len(lessons.codes), size=2000)
    values, targets = lessons.single_values[:, sample].astype(np.float32), lessons.targets[:, sample]
    centred = (values - values.mean(axis=1, keepdims=True)) / (values.std(axis=1, keepdims=True) + 1e-6)
    relevance = np.abs(targets @ centred.T).astype(float) + 1e-3
    chosen = [random.choice(len(values), p=relevance[owner] / relevance[owner].sum()) for owner in np.repeat(owners, 4)]
    candidates = [lessons.singles[place] for place in chosen]
    thresholds = [c.thresholds[max(int(random.choice(values[p])), 1)] for c, p in zip(candidates, chosen, strict=True)]
    softness = [0.3 * c.thresholds[values[p].astype(int)].std() + 0.3 for c, p in zip(candidates, chosen, strict=True)]
    layer = Thresholds([candidate.feature for candidate in candidates], thresholds, softness)
    network = PredicateNetwork(inputs, output, layer, (owners + (scored == 1)).tolist())
    network.halves.invert.copy_(torch.from_numpy(random.random((2 * trees, 2)) < 0.5))

    optimiser = torch.optim.Adam(
        [
            {"params": [network.vote, network.bias, layer.position], "lr": 0.1},
            {"params": [network.halves.theta, network.trees.theta], "lr": 0.01},
        ]
    )
    rates = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _STEPS)
    for step, batch in enumerate(random.integers(len(lessons.codes), size=(_STEPS, _BATCH))):
        network.halves.hard_forward = network.trees.hard_forward = step >= _STEPS // 2
        wanted = torch.from_numpy(lessons.targets[:, batch].T)
        wanted = torch.cat([1 - wanted, wanted], 1) if scored == 1 else wanted
        optimiser.zero_grad()
        scores = network.scores(torch.from_numpy(lessons.codes[batch]).long())
        torch.nn.functional.cross_entropy(_SLOPE * scores, wanted).backward()
        optimiser.step()
        rates.step()

    def tables(gates: PredicateLayer) -> np.ndarray:
        return np.array([_truth_table(*gate) for gate in zip(gates.ops().tolist(), gates.invert.tolist(), strict=True)])

    trained = zip(candidates, layer.thresholds().tolist(), strict=True)
    choices = [min(np.searchsorted(c.thresholds, threshold), len(c.thresholds) - 1) for c, threshold in trained]
    votes = network.votes().detach().long().numpy()
    # The search has positive votes only: a negative one is the inverted tree's, less a constant.
    gates = np.column_stack([tables(network.halves).reshape(-1, 2), tables(network.trees) ^ 15 * (votes < 0)])
    bias = network.biases().detach().long().numpy()[-scored:] + np.bincount(
        owners, np.minimum(votes, 0), scored
    ).astype(int)
    forest = Forest(np.reshape(chosen, (-1, 4)), np.reshape(choices, (-1, 4)), gates, np.abs(votes), owners, bias)
    return State(forest, tuple(lessons.singles), _SLOPE, len(lessons.codes) / (250 * trees), 9.0 * trees)


def network_of(state: State, inputs: Sequence[Port], output: Port) -> PredicateNetwork:
    """The forest as a torch module, in eval mode."""
    forest = state.forest
    live = np.flatnonzero(forest.vote)
    candidates = [state.candidates[place] for place in forest.feature[live].ravel()]
    thresholds = [int(c.thresholds[k]) for c, k in zip(candidates, forest.threshold[live].ravel(), strict=True)]
    softness = [np.ptp(candidate.thresholds) / 32 + 0.3 for candidate in candidates]
    layer = Thresholds([candidate.feature for candidate in candidates], thresholds, softness)
    network = PredicateNetwork(inputs, output, layer, (forest.owner[live] + (len(forest.bias) == 1)).tolist())
    with torch.no_grad():
        for gates, tables in (
            (network.halves, forest.gates[live, :2]),
            (network.trees, forest.gates[live, 2]),
        ):
            gates.theta.copy_(torch.tensor([_GATE_OF[table][0] / 2 for table in tables.ravel()]))
            gates.invert.copy_(torch.tensor([_GATE_OF[table][1] for table in tables.ravel()]).reshape(-1, 2))
        network.vote.copy_(torch.from_numpy(forest.vote[live]))
        network.bias[-len(forest.bias) :] = torch.from_numpy(forest.bias)
    return network.eval()
