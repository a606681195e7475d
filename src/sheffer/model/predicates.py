"""Predicate layers: thresholds on input codes, and gates that one parameter snaps to AND, OR or XOR."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from sheffer.cells.kinds import GateOp

OPS: tuple[GateOp, ...] = ("and", "or", "xor")


def straight_through(hard: Tensor, soft: Tensor) -> Tensor:
    """Exactly the value of ``hard``, with the gradient of ``soft``."""
    return hard.detach() + (soft - soft.detach())


@dataclass(frozen=True)
class Feature:
    """What a predicate tests: ``Σ sign · (code >> drop)`` over one or two ports, or whether a code is ``label``."""

    ports: tuple[int, ...]
    drops: tuple[int, ...] = (0,)
    signs: tuple[int, ...] = (1,)
    label: int | None = None


class Thresholds(nn.Module):
    """``feature >= threshold`` for each feature, on integer codes. Gradients see a sigmoid of width ``softness``."""

    ports: Tensor
    drops: Tensor
    signs: Tensor
    labels: Tensor
    softness: Tensor

    def __init__(self, features: Sequence[Feature], thresholds: Sequence[float], softness: Sequence[float]) -> None:
        super().__init__()
        self.features = tuple(features)
        for name in ("ports", "drops", "signs"):
            pairs = [(*getattr(feature, name), 0)[:2] for feature in features]
            self.register_buffer(name, torch.tensor(pairs, dtype=torch.int64).reshape(-1, 2))
        labels = [-1 if feature.label is None else feature.label for feature in features]
        self.register_buffer("labels", torch.tensor(labels, dtype=torch.int64))
        self.register_buffer("softness", torch.tensor(softness, dtype=torch.float64))
        # In units of the softness, so that one learning rate suits every column.
        self.position = nn.Parameter((torch.tensor(thresholds, dtype=torch.float64) - 0.5) / self.softness)

    def thresholds(self) -> Tensor:
        return torch.ceil(self.position.detach() * self.softness).long()

    def forward(self, codes: Tensor) -> Tensor:
        values = ((codes[..., self.ports] >> self.drops) * self.signs).sum(-1)
        values = torch.where(self.labels >= 0, (values == self.labels).long(), values)
        soft = torch.sigmoid(values / self.softness - self.position).float()
        return straight_through((values >= self.thresholds()).float(), soft)


class PredicateLayer(nn.Module):
    """Gates on neighbouring pairs of truths in [0, 1]: AND below θ = 0.25, OR below 0.75, and XOR above.

    The soft form blends the three by a softmax of ``-(θ - position)² / temperature``, with positions 0, ½
    and 1. θ always takes its gradient from that. The output is the snapped gate's in eval mode, or with
    ``hard_forward``. Inputs are first inverted where the ``invert`` buffer says so.
    """

    invert: Tensor

    def __init__(self, gates: int, *, temperature: float = 0.1, hard_forward: bool = False) -> None:
        super().__init__()
        self.temperature, self.hard_forward = temperature, hard_forward
        self.theta = nn.Parameter(torch.full((gates,), 0.25))
        self.register_buffer("invert", torch.zeros(gates, 2, dtype=torch.bool))

    def ops(self) -> Tensor:
        """Each gate's place in OPS."""
        return (self.theta >= 0.25).long() + (self.theta >= 0.75).long()

    def forward(self, truths: Tensor) -> Tensor:
        pairs = truths.unflatten(-1, (len(self.theta), 2))
        a, b = torch.where(self.invert, 1 - pairs, pairs).unbind(-1)
        # Each gate is p · (a + b) + q · ab, so only the two coefficients need blending.
        coefficients = self.theta.new_tensor([[0, 1], [1, -1], [1, -2]])
        distances = self.theta[:, None] - self.theta.new_tensor([0, 0.5, 1])
        blended = torch.softmax(-(distances**2) / self.temperature, -1) @ coefficients
        if self.hard_forward or not self.training:
            blended = straight_through(coefficients[self.ops()], blended)
        return blended[:, 0] * (a + b) + blended[:, 1] * a * b
