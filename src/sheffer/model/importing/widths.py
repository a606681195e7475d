"""Learning a network's bit widths: training with a price on its estimated area, which also prunes it."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from sheffer.errors import InputError
from sheffer.model.importing.network import QuantisedNetwork
from sheffer.model.importing.precision import Loss, batch_of
from sheffer.model.importing.steps import Step

_WIDTH_RATE = 0.03  # bits a step


def narrowing(
    network: QuantisedNetwork,
    rows: Any,
    targets: Tensor,
    loss: Loss | None = None,
    *,
    prices: tuple[float, float] = (0.01, 1.0),
    stages: int = 8,
    steps: int = 250,
    rate: float = 3e-3,
    batch: int = 256,
    seed: int = 0,
) -> Iterator[QuantisedNetwork]:
    """Train the network in place, with each weight's and each value's width, and yield it after each stage.

    It minimises ``ln(loss) + price · ln(area)``. The price rises between the two ``prices`` from stage to stage, so
    at 1 it would give up 1% of its loss for 1% of its area. A weight that is left with no bits is pruned.
    """
    x, y, loss = batch_of(network, rows, targets, loss)
    if min(prices) <= 0:
        raise InputError(f"`prices` must be above 0, not {prices}.")
    parts = [step for step in network.modules() if isinstance(step, Step)]
    widths = [width for step in parts if step is not network.last for width in step.learn_widths()]
    weights: list[Tensor] = [own for own in network.parameters() if own.requires_grad]
    optimiser = torch.optim.Adam([{"params": weights}, {"params": widths}])
    random = torch.Generator().manual_seed(seed)
    for stage in range(stages):
        for width in widths:
            width.requires_grad_()
        price = prices[0] * (prices[1] / prices[0]) ** (stage / max(stages - 1, 1))
        with torch.enable_grad():
            for step in range(steps):
                # The widths hold still at the end, while the weights settle on them.
                left = 1 - step / steps
                optimiser.param_groups[0]["lr"], optimiser.param_groups[1]["lr"] = (
                    rate * left,
                    _WIDTH_RATE * (left > 0.3),
                )
                chosen = torch.randint(len(x), (batch,), generator=random)
                optimiser.zero_grad()
                area = torch.stack([part.area() for part in parts]).sum()
                ((loss(network(x[chosen]), y[chosen]) + 1e-30).log() + price * (area + 1).log()).backward()
                if nn.utils.clip_grad_norm_(weights + widths, 1e3).isfinite():
                    optimiser.step()
                for width in widths:
                    width.data.clamp_(min=0)
        for width in widths:
            width.requires_grad_(False).grad = None
        yield network
