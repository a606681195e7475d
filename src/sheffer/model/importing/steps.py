"""The four kinds of step that a traced model is made of. Each says what it is in torch, in real cells and in words.

Values are numbered, inputs first. Every quantised value is a short binary fraction, so torch's doubles are exact, and
a step's `forward` is its circuit, bit for bit.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sheffer.cells import IntegerBuilder
from sheffer.cells.identities import RealBuilder
from sheffer.cells.kinds import Mul
from sheffer.cells.sharing import shared_sums
from sheffer.model.exact import straight_through
from sheffer.model.importing.activations import Activation, Tabulated, tabulated
from sheffer.model.importing.rounding import Rounder, Word, coarsened, snapped
from sheffer.model.predicates import OPS, PredicateNeuron


@dataclass(frozen=True)
class Precision:
    bits: int
    weight_bits: int


class Step(nn.Module):
    """It reads the values that ``sources`` numbers, through its rounder, and makes ``size`` more."""

    def __init__(self, sources: Tensor, size: int) -> None:
        super().__init__()
        self.sources, self.size = nn.Buffer(sources.flatten().clone()), size
        self.rounder = Rounder(sources.numel())

    def fit(self, builder: IntegerBuilder, words: Sequence[Word], seen: Tensor, precision: Precision) -> None:
        """Choose formats, from the operands' words and the values that they were seen to take."""
        self.rounder.fit(builder, words, seen, precision.bits)

    def learn_widths(self) -> list[Tensor]:
        """Let training drop bits, and return the tensors that say how many."""
        self.rounder.truncates.fill_(True)
        return [self.rounder.dropped]

    def area(self) -> Tensor:
        """A smooth stand-in for its LUTs."""
        return self.rounder.bits.sum() / 2

    def real(self, builder: RealBuilder, operands: Sequence[int]) -> list[int]:
        raise NotImplementedError

    def integer(self, builder: IntegerBuilder, operands: Sequence[Word]) -> list[Word]:
        """Of operands that are rounded, as those of `forward` are."""
        raise NotImplementedError


class Affine(Step):
    """``weight @ (gains · operands + offsets) + bias`` for each group, which is a row of ``sources``.

    ``weight`` is [groups or 1, outputs, operands]. The gains stay apart from it, so that it trains on the user's scale.
    """

    def __init__(
        self, sources: Tensor, gains: Tensor, offsets: Tensor, weight: Tensor, bias: Tensor, *, trains: bool
    ) -> None:
        super().__init__(sources, len(sources) * weight.shape[1])
        self.gains, self.offsets = nn.Buffer(gains.clone()), nn.Buffer(offsets.clone())
        self.weight, self.bias = (nn.Parameter(tensor.detach().double().clone(), trains) for tensor in (weight, bias))
        self.means = nn.Buffer(torch.zeros_like(gains))
        self.points = nn.Buffer(torch.zeros(len(sources), weight.shape[1], dtype=torch.float64))
        self.dropped = nn.Buffer(torch.zeros_like(self.weight.detach()))

    def learn_widths(self) -> list[Tensor]:
        return super().learn_widths() + [self.dropped] * self.weight.requires_grad

    def area(self) -> Tensor:
        """A weight takes an adder as wide as its operand, and another for each three more bits."""
        codes = self._folded()[0].abs() * 2.0 ** self._shifts()
        bits = (torch.log2(codes + 1e-6) + 1.5 - self.dropped).relu()
        return ((0.7 * (2 * bits).tanh() + bits / 3) * (self.rounder.bits.view_as(self.gains)[:, None] + 2)).sum()

    def _folded(self) -> tuple[Tensor, Tensor]:
        return self.weight * self.gains[:, None], self.bias + (self.weight * self.offsets[:, None]).sum(-1)

    def _shifts(self) -> Tensor:
        """The weights' binary places. They stay as they were fitted when an operand loses bits."""
        return self.points[..., None] - self.rounder.fitted[0].view_as(self.gains)[:, None]

    def _snapped(self) -> tuple[Tensor, Tensor]:
        """The bias makes up for the weights' rounding and the operands' lost bits, on the average row."""
        weight, bias = self._folded()
        rounded = coarsened(weight, self._shifts(), self.dropped)
        missed = ((weight - rounded) * self.means[:, None]).sum(-1)
        lost = (2.0**-self.rounder.points - 2.0 ** -self.rounder.fitted[0].double()).view_as(self.gains) / 2
        return rounded, snapped(bias + missed + (rounded.detach() * lost[:, None]).sum(-1), self.points)

    def fit(self, builder: IntegerBuilder, words: Sequence[Word], seen: Tensor, precision: Precision) -> None:
        super().fit(builder, words, seen, precision)
        (weight, bias), points = self._folded(), self.rounder.points.view_as(self.gains)
        self.means[:] = seen.mean(0).view_as(self.gains)
        spans = torch.maximum((seen.amax(0) - seen.amin(0)).view_as(self.gains), 2.0**-points)
        largest = functional.pad(weight.abs() * spans[:, None], (0, 1)).amax(-1)
        largest = torch.where(largest > 0, largest, torch.where(bias != 0, bias.abs(), 1))
        codes = functional.pad(spans * 2.0**points, (0, 1), value=1).amax(-1, keepdim=True)
        self.points[:] = torch.log2(codes * 2.0 ** (precision.weight_bits - 1) / largest).ceil()
        # A sum that is exact in fewer places keeps only those, so that bits stay bits.
        for _ in range(0 if self.weight.requires_grad else 2 * precision.weight_bits + precision.bits):
            weight, bias = self._snapped()
            even = ((weight * 2.0 ** self._shifts()) % 2 == 0).all(-1) & ((bias * 2.0**self.points) % 2 == 0)
            self.points.sub_((even & (weight.any(-1) | (bias != 0))).double())

    def forward(self, operands: Tensor) -> Tensor:
        weight, bias = self._snapped()
        return (torch.einsum("bgk,gok->bgo", operands.view(len(operands), *self.gains.shape), weight) + bias).flatten(1)

    def _sums(
        self, operands: Sequence[int], weight: Tensor, bias: Tensor
    ) -> list[tuple[list[tuple[int, float]], float]]:
        groups = np.reshape(operands, self.gains.shape).tolist()
        return [
            (list(zip(group, row, strict=True)), constant)
            for group, rows, constants in zip(groups, weight.tolist(), bias.tolist(), strict=True)
            for row, constant in zip(rows, constants, strict=True)
        ]

    def real(self, builder: RealBuilder, operands: Sequence[int]) -> list[int]:
        weight, bias = self._folded()
        if self.dropped.any():
            # Training has seen only what rounding left of these weights.
            rounded = self._snapped()[0]
            weight, bias = rounded, bias + ((weight - rounded) * self.means[:, None]).sum(-1)
        return [builder.sum(*parts) for parts in self._sums(operands, weight, bias)]

    def integer(self, builder: IntegerBuilder, operands: Sequence[Word]) -> list[Word]:
        weight, bias = self._snapped()
        shifts = self.points[..., None] - self.rounder.points.view_as(self.gains)[:, None]
        codes = (weight * 2.0**shifts).long(), (bias * 2.0**self.points).long()
        sums = shared_sums(builder, self._sums([word.place for word in operands], *codes))  # type: ignore[arg-type]
        return list(map(Word, sums, self.points.flatten().long().tolist()))


class Curve(Step):
    """An activation of each operand. A ReLU is its rounder's clamp alone."""

    def __init__(self, sources: Tensor, activation: Activation) -> None:
        super().__init__(sources, sources.numel())
        self.activation, self.bits = activation, 0
        self.places = nn.Buffer(torch.full((self.size,), -64))

    def fit(self, builder: IntegerBuilder, words: Sequence[Word], seen: Tensor, precision: Precision) -> None:
        self.bits, self.rounder.flat = precision.bits, self.activation.flat(precision.bits)
        super().fit(builder, words, seen, precision)
        if self.activation.name in ("exp", "ln", "inverse"):
            # Their tables reach far beyond the values that occur, which must still be told apart.
            spans = self.activation.smooth(seen).aminmax(dim=0)
            self.places[:] = self.bits + (spans[1] - spans[0]).clamp(min=2.0**-4).log2().neg().floor().long()

    def area(self) -> Tensor:
        bits = self.rounder.bits
        return (
            super().area()
            if self.activation.name == "relu"
            else (self.bits * (1 + 2 ** (bits - 4))).clamp(max=30 * bits).sum()
        )

    def _tables(self) -> list[Tabulated]:
        forms = zip(self.rounder.formats.T.tolist(), self.places.tolist(), strict=True)
        return [tabulated(self.activation, *form, self.bits, places) for form, places in forms]

    def forward(self, operands: Tensor) -> Tensor:
        if self.activation.name == "relu":
            return operands
        addresses = (operands.detach() * 2.0**self.rounder.points - self.rounder.formats[1]).long().cpu().numpy().T
        exact = [table.results[own] * 2.0**-table.point for table, own in zip(self._tables(), addresses, strict=True)]
        smooth = self.activation.smooth(operands)
        return straight_through(operands.new_tensor(np.array(exact).T), smooth)

    def real(self, builder: RealBuilder, operands: Sequence[int]) -> list[int]:
        return [self.activation.real(builder, operand) for operand in operands]

    def integer(self, builder: IntegerBuilder, operands: Sequence[Word]) -> list[Word]:
        if self.activation.name == "relu":
            return list(operands)

        def looked_up(word: Word, table: Tabulated) -> Word:
            (place,) = builder.call(table.graph, word.place)
            return Word(place, table.point)

        return list(map(looked_up, operands, self._tables()))


class Product(Step):
    """The first half of the operands times the second."""

    def __init__(self, sources: Tensor) -> None:
        super().__init__(sources, sources.numel() // 2)

    def area(self) -> Tensor:
        return 2 * self.rounder.bits.view(2, -1).prod(0).sum()

    def forward(self, operands: Tensor) -> Tensor:
        return operands[:, : self.size] * operands[:, self.size :]

    def real(self, builder: RealBuilder, operands: Sequence[int]) -> list[int]:
        return list(map(builder.times, operands[: self.size], operands[self.size :]))

    def integer(self, builder: IntegerBuilder, operands: Sequence[Word]) -> list[Word]:
        return [_times(builder, a, b) for a, b in zip(operands[: self.size], operands[self.size :], strict=True)]


class Gates(Step):
    """Predicate neurons between the halves of the operands. A hard one is a gate on bits, and else one multiplier."""

    def __init__(self, sources: Tensor, neuron: PredicateNeuron) -> None:
        super().__init__(sources, sources.numel() // 2)
        self.neuron = PredicateNeuron(len(neuron.theta)).double()
        self.neuron.load_state_dict(neuron.state_dict())
        self.neuron.requires_grad_(neuron.theta.requires_grad)
        self.coefficient_point = 0

    def fit(self, builder: IntegerBuilder, words: Sequence[Word], seen: Tensor, precision: Precision) -> None:
        self.coefficient_point = precision.weight_bits
        super().fit(builder, words, seen, precision)

    def _coefficients(self, *, exact: bool) -> Tensor:
        pairs = self.neuron.coefficients().repeat(1, self.size // len(self.neuron.theta))
        return pairs if exact else snapped(pairs, self.coefficient_point)

    def forward(self, operands: Tensor) -> Tensor:
        a, b, (p, q) = operands[:, : self.size], operands[:, self.size :], self._coefficients(exact=False)
        smooth = self.neuron(*(side.view(len(a), -1, len(self.neuron.theta)) for side in (a, b)))
        return straight_through(p * (a + b) + q * a * b, smooth.flatten(1))

    def real(self, builder: RealBuilder, operands: Sequence[int]) -> list[int]:
        gates = zip(
            operands[: self.size], operands[self.size :], self._coefficients(exact=True).T.tolist(), strict=True
        )
        return [builder.sum([(a, p), (b, p), (builder.times(a, b), q)]) for a, b, (p, q) in gates]

    def integer(self, builder: IntegerBuilder, operands: Sequence[Word]) -> list[Word]:
        gates = zip(
            operands[: self.size], operands[self.size :], self._coefficients(exact=False).T.tolist(), strict=True
        )
        return [self._gate(builder, a, b, p, q) for a, b, (p, q) in gates]

    def _gate(self, builder: IntegerBuilder, a: Word, b: Word, p: float, q: float) -> Word:
        op = dict(zip([(0.0, 1.0), (1.0, -1.0), (1.0, -2.0)], OPS, strict=True)).get((p, q))
        if op and self.neuron.hard_forward:
            if all(word.point == 0 and set(builder.ranges[word.place]) <= {0, 1} for word in (a, b)):
                return Word(builder.gate(op, a.place, b.place), 0)
            # As a product of distances from -p/q, whose interval is as tight as the truths'.
            product = _times(builder, *(_line(builder, [(word, 1)], p / q) for word in (a, b)))
            return _line(builder, [(product, q)], -p * p / q)
        return _line(builder, [(a, p), (b, p), (_times(builder, a, b), q)], 0)


def _times(builder: IntegerBuilder, a: Word, b: Word) -> Word:
    return Word(builder.add(Mul((a.place, b.place))), a.point + b.point)


def _line(builder: IntegerBuilder, terms: Sequence[tuple[Word, float]], bias: float) -> Word:
    """An exact sum, of weights that are short binary fractions."""

    def places(number: float) -> int:
        return int(math.log2(float(number).as_integer_ratio()[1]))

    point = max(places(bias), *(places(weight * 2.0**-word.point) for word, weight in terms))
    scaled = [(word.place, int(weight * 2.0 ** (point - word.point))) for word, weight in terms]
    return Word(builder.sum(scaled, int(bias * 2.0**point)), point)
