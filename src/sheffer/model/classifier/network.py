"""The classifier as a torch module, and the Design that is the same function."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor, nn

from sheffer.cells import Builder, Design, IntegerBuilder, Port
from sheffer.cells.kinds import Argmax
from sheffer.cells.rewrites import narrow_inputs
from sheffer.model.classifier.gibbs import VOTES
from sheffer.model.predicates import OPS, Feature, PredicateLayer, Thresholds, straight_through

_PRESENT = -1e308  # every value passes this threshold, and a missing one does not


class PredicateNetwork(nn.Module):
    """Thresholds, two layers of gates that join each four of them into a tree, and votes for classes.

    It takes real values, with a column for each of ``inputs``, and gives each class's score. In eval mode
    ``scores.argmax(-1)`` is the circuit's output, bit for bit. Of two classes, the first always scores 0.
    """

    owner: Tensor

    def __init__(self, inputs: Sequence[Port], output: Port, thresholds: Thresholds, owner: Sequence[int]) -> None:
        super().__init__()
        self.inputs, self.output, self.thresholds = tuple(inputs), output, thresholds
        self.halves, self.trees = PredicateLayer(2 * len(owner)), PredicateLayer(len(owner))
        self.vote = nn.Parameter(torch.zeros(len(owner)))
        self.bias = nn.Parameter(torch.zeros(len(output.labels or ())))
        self.register_buffer("owner", torch.tensor(owner, dtype=torch.int64))

    def votes(self) -> Tensor:
        """Each vote, snapped to a single bit of either sign, or to none."""
        allowed = self.vote.new_tensor([0, *VOTES, *(-vote for vote in VOTES)])
        return straight_through(allowed[(self.vote[:, None] - allowed).abs().argmin(-1)], self.vote)

    def biases(self) -> Tensor:
        bias = straight_through(torch.floor(self.bias + 0.5), self.bias)
        return bias - bias[0] if len(bias) == 2 else bias

    def scores(self, codes: Tensor) -> Tensor:
        fired = self.trees(self.halves(self.thresholds(codes)))
        totals = fired.new_zeros((*fired.shape[:-1], len(self.bias)))
        return totals.index_add(-1, self.owner, fired * self.votes()) + self.biases()

    def forward(self, values: Tensor) -> Tensor:
        columns = values.detach().cpu().double().unbind(-1)
        codes = [
            torch.as_tensor(port.encode(column.numpy())) for port, column in zip(self.inputs, columns, strict=True)
        ]
        return self.scores(torch.stack(codes, -1).to(values.device))

    def design(self, fixed: Collection[int] = ()) -> Design:
        """The circuit. Ports lose the low bits that no predicate reads, unless their numbers are in ``fixed``."""
        real, integer = Builder(), IntegerBuilder([port.code_range for port in self.inputs])
        twins: dict[int, int] = {}

        def both(real_cell: int, integer_cell: int) -> tuple[int, int]:
            twins.setdefault(integer_cell, real_cell)
            return real_cell, integer_cell

        truths = []
        for feature, threshold in zip(self.thresholds.features, self.thresholds.thresholds().tolist(), strict=True):
            for port in feature.ports:
                both(real.input(port), integer.input(port))
            exact = _integer_predicate(integer, feature, threshold, self.inputs)
            constant = integer.constant_value(exact)
            truths.append(
                both(
                    real.const(constant)
                    if constant is not None
                    else _real_predicate(real, feature, threshold, self.inputs),
                    exact,
                )
            )
        for layer in (self.halves, self.trees):
            gates = zip(layer.ops().tolist(), truths[::2], truths[1::2], layer.invert.tolist(), strict=True)
            truths = [
                both(real.gate(OPS[op], a[0], b[0], (x, y)), integer.gate(OPS[op], a[1], b[1], (x, y)))
                for op, a, b, (x, y) in gates
            ]
        votes = list(zip(truths, self.votes().long().tolist(), self.owner.tolist(), strict=True))
        scores = []
        for label, bias in enumerate(self.biases().long().tolist()):
            own = [(truth, vote) for truth, vote, owner in votes if owner == label]
            scores.append(
                both(
                    real.sum([(t[0], v) for t, v in own], bias),
                    integer.sum([(t[1], v) for t, v in own], bias),
                )
            )
        winner = both(real.add(Argmax(tuple(s[0] for s in scores))), integer.add(Argmax(tuple(s[1] for s in scores))))
        places = real.final_places([winner[0]])
        integer.attribute({cell: places[twin] for cell, twin in twins.items() if twin in places})
        graph, inputs = narrow_inputs(integer.graph([winner[1]]), self.inputs, fixed)
        return Design(inputs=tuple(inputs), outputs=(self.output,), real=real.graph([winner[0]]), integer=graph)


def _integer_predicate(builder: IntegerBuilder, feature: Feature, threshold: int, ports: Sequence[Port]) -> int:
    codes = [builder.slice(builder.input(port), drop) for port, drop in zip(feature.ports, feature.drops, strict=True)]
    if feature.label is not None:
        codes = [
            builder.table(codes[0], (int(code == feature.label) for code in range(1 << ports[feature.ports[0]].bits)))
        ]
    return builder.compare(builder.sum(zip(codes, feature.signs, strict=True)), threshold)


def _real_predicate(builder: Builder, feature: Feature, threshold: int, ports: Sequence[Port]) -> int:
    values, port = [builder.input(number) for number in feature.ports], ports[feature.ports[0]]
    if feature.label is not None:
        return builder.table(values[0], (int(code == feature.label) for code in range(len(port.labels or ()) + 1)))
    if len(values) == 1:
        tests_presence = port.missing_code is not None and threshold == port.missing_code + 1
        return builder.compare(values[0], _PRESENT if tests_presence else port.edge(threshold))
    first, second = (ports[number].narrowed(drop) for number, drop in zip(feature.ports, feature.drops, strict=True))
    assert first.step and second.step and first.offset is not None and second.offset is not None
    ratio = feature.signs[1] * first.step / second.step
    edge = first.offset + ratio * second.offset + first.step * (threshold - 0.5)
    return builder.compare(builder.sum([(values[0], 1.0), (values[1], ratio)]), edge)
