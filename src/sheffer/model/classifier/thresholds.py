"""A classifier's predicates: thresholds on input codes."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from sheffer.model.exact import straight_through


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
