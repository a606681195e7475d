"""The classifier as a torch module, and the Design that is the same function."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from sheffer.cells import Builder, Design, IntegerBuilder, Port
from sheffer.cells.intervals import width
from sheffer.cells.kinds import PRESENT, Argmax, Gate
from sheffer.cells.rewrites import narrow_inputs
from sheffer.model.classifier.forest import VOTES
from sheffer.model.classifier.thresholds import Feature, Thresholds
from sheffer.model.exact import straight_through
from sheffer.model.predicates import OPS, PredicateNeuron


@dataclass(frozen=True)
class Calibration:
    """A class's logit is ``slope · score + offset``."""

    slope: float
    offsets: tuple[float, ...]


class PredicateNetwork(nn.Module):
    """Thresholds, gates on those and on each other, and votes for classes.

    It takes real values, with a column for each of ``inputs``, and gives each class's score, so that
    ``scores.argmax(-1)`` is the circuit's output, bit for bit. Of two classes, the first always scores 0.

    Truths are numbered with the thresholds first and then the gates. Each of ``votes`` is a truth, a class and a vote.
    """

    def __init__(
        self,
        inputs: Sequence[Port],
        output: Port,
        thresholds: Thresholds,
        gates: Sequence[Gate],
        votes: Sequence[tuple[int, int, int]],
        biases: Sequence[int],
    ) -> None:
        super().__init__()
        self.inputs, self.output, self.thresholds = tuple(inputs), output, thresholds
        self.fixed: Collection[int] = ()
        depths, levels = [0] * len(thresholds.features), defaultdict[int, list[int]](list)
        for number, gate in enumerate(gates):
            depths.append(1 + max(depths[source] for source in gate.sources))
            levels[depths[-1]].append(number)
        place = torch.tensor(depths, dtype=torch.int64).argsort(stable=True).argsort()
        self.layers = nn.ModuleList(_Gates([gates[n] for n in levels[depth]], place) for depth in sorted(levels))
        truths, owners, sizes = torch.tensor(votes, dtype=torch.int64).reshape(-1, 3).T
        self.voters, self.owner = nn.Buffer(place[truths]), nn.Buffer(owners.clone())
        self.vote, self.bias = nn.Parameter(sizes.float()), nn.Parameter(torch.tensor(biases).float())

    def votes(self) -> Tensor:
        """Each vote, snapped to a single bit of either sign, or to none."""
        allowed = self.vote.new_tensor([0, *VOTES, *(-vote for vote in VOTES)])
        return straight_through(allowed[(self.vote[:, None] - allowed).abs().argmin(-1)], self.vote)

    def biases(self) -> Tensor:
        bias = straight_through(torch.floor(self.bias + 0.5), self.bias)
        return bias - bias[0] if len(bias) == 2 else bias

    def forward(self, values: Tensor) -> Tensor:
        columns = values.detach().cpu().double().unbind(-1)
        codes = [
            torch.as_tensor(port.encode(column.numpy())) for port, column in zip(self.inputs, columns, strict=True)
        ]
        truths = self.thresholds(torch.stack(codes, -1).to(values.device))
        for layer in self.layers:
            truths = torch.cat([truths, layer(truths)], -1)
        totals = truths.new_zeros((*truths.shape[:-1], len(self.bias)))
        return totals.index_add(-1, self.owner, truths[..., self.voters] * self.votes()) + self.biases()

    def design(self, calibration: Calibration | None = None) -> Design:
        """The circuit. Ports lose the low bits that no predicate reads, unless their numbers are in ``self.fixed``.

        With a calibration, each class's score is an output too, whose port decodes to its logit.
        """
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
            known = integer.constant_value(exact)
            twin = _real_predicate(real, feature, threshold, self.inputs) if known is None else real.const(known)
            truths.append(both(twin, exact))
        for layer in self.layers:
            assert isinstance(layer, _Gates)
            for op, sources, (x, y) in zip(
                layer.neuron.ops().tolist(), layer.pairs.tolist(), layer.invert.tolist(), strict=True
            ):
                a, b = (truths[source] for source in sources)
                truths.append(both(real.gate(OPS[op], a[0], b[0], (x, y)), integer.gate(OPS[op], a[1], b[1], (x, y))))
        votes = list(zip(self.voters.tolist(), self.votes().long().tolist(), self.owner.tolist(), strict=True))
        scores = []
        for label, bias in enumerate(self.biases().long().tolist()):
            own = [(truths[truth], vote) for truth, vote, owner in votes if owner == label]
            scores.append(
                both(real.sum([(t[0], v) for t, v in own], bias), integer.sum([(t[1], v) for t, v in own], bias))
            )
        results = [
            both(real.add(Argmax(tuple(s[0] for s in scores))), integer.add(Argmax(tuple(s[1] for s in scores))))
        ]
        outputs = [self.output]
        if calibration:
            for name, (value, code), offset in zip(self.output.labels or (), scores, calibration.offsets, strict=True):
                low, high = integer.ranges[code]
                results.append(both(real.sum([(value, calibration.slope)], offset), integer.sum([(code, 1)], -low)))
                outputs.append(
                    Port(
                        name=f"score({name})",
                        bits=width(0, high - low),
                        offset=offset + calibration.slope * low,
                        step=calibration.slope,
                    )
                )
        values, codes = zip(*results, strict=True)
        places = real.final_places(values)
        integer.attribute({cell: places[twin] for cell, twin in twins.items() if twin in places})
        graph, inputs = narrow_inputs(integer.graph(codes), self.inputs, self.fixed)
        return Design(inputs=tuple(inputs), outputs=tuple(outputs), real=real.graph(values), integer=graph)


class _Gates(nn.Module):
    """Gates that read only earlier layers. ``place`` renumbers their sources."""

    def __init__(self, gates: Sequence[Gate], place: Tensor) -> None:
        super().__init__()
        self.neuron = PredicateNeuron(len(gates), hard_forward=True)
        self.neuron.theta.data = torch.tensor([OPS.index(gate.op) / 2 for gate in gates])
        self.pairs = nn.Buffer(place[torch.tensor([gate.sources for gate in gates])])
        self.invert = nn.Buffer(torch.tensor([gate.invert for gate in gates]))

    def forward(self, truths: Tensor) -> Tensor:
        read = truths[..., self.pairs]
        return self.neuron(*torch.where(self.invert, 1 - read, read).unbind(-1))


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
        return builder.compare(values[0], PRESENT if tests_presence else port.edge(threshold))
    first, second = (ports[number].narrowed(drop) for number, drop in zip(feature.ports, feature.drops, strict=True))
    assert first.step and second.step and first.offset is not None and second.offset is not None
    ratio = feature.signs[1] * first.step / second.step
    edge = first.offset + ratio * second.offset + first.step * (threshold - 0.5)
    return builder.compare(builder.sum([(values[0], 1.0), (values[1], ratio)]), edge)
