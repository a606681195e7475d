"""From the search's forest of truth tables to a network of gates."""

from collections.abc import Sequence

import numpy as np

from sheffer.cells import Port
from sheffer.cells.kinds import Gate
from sheffer.model.classifier.annealing import State
from sheffer.model.classifier.forest import ROOT
from sheffer.model.classifier.network import PredicateNetwork
from sheffer.model.classifier.thresholds import Thresholds
from sheffer.model.classifier.truth_tables import INPUTS, TRUE, formulas
from sheffer.model.predicates import OPS

Literal = tuple[int, bool]
"""A truth's number, and whether it is inverted."""


def network_of(state: State, inputs: Sequence[Port], output: Port) -> PredicateNetwork:
    forest, known = state.forest, formulas()
    leaves = [
        list(zip(*tree, strict=True)) for tree in zip(forest.feature.tolist(), forest.threshold.tolist(), strict=True)
    ]
    numbers = {
        leaf: number for number, leaf in enumerate(sorted({leaf for tree in leaves for leaf in tree if leaf[1]}))
    }
    gates: dict[Gate, int] = {}

    def wired(table: int, slots: Sequence[Literal]) -> Literal:
        if known.length[table] == 1:
            truth, inverted = slots[INPUTS.index(table ^ TRUE if table & 1 else table)]
            return truth, inverted != bool(table & 1)
        (a, invert_a), (b, invert_b) = (wired(part, slots) for part in known.parts[table].tolist())
        gate = Gate((a, b), OPS[known.op[table]], (invert_a, invert_b))
        return gates.setdefault(gate, len(numbers) + len(gates)), False

    votes, biases = [], forest.bias.tolist()
    for tree, tables, vote, owner in zip(
        leaves, forest.tables.tolist(), forest.vote.tolist(), forest.owner.tolist(), strict=True
    ):
        slots = [(numbers.get(leaf, -1), False) for leaf in tree]
        branches = [
            wired(tables[k], slots[4 * k : 4 * k + 4]) if known.reads[tables[ROOT]] >> k & 1 else (-1, False)
            for k in range(ROOT)
        ]
        truth, inverted = wired(tables[ROOT], branches)
        votes.append((truth, owner, -vote if inverted else vote))
        biases[owner] += vote * inverted
    tests = [(state.candidates[feature], choice) for feature, choice in numbers]
    thresholds = Thresholds(
        [candidate.feature for candidate, _ in tests],
        [int(candidate.thresholds[choice]) for candidate, choice in tests],
        [np.ptp(candidate.thresholds) / 32 + 0.3 for candidate, _ in tests],
    )
    return PredicateNetwork(inputs, output, thresholds, list(gates), votes, biases).eval()
