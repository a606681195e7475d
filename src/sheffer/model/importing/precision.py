"""Giving a user's model the fewest bits that meet an error target, and training it on at that precision."""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sheffer.cells.kinds import Array
from sheffer.errors import CheckError, InputError
from sheffer.model.exact import as_doubles
from sheffer.model.importing.network import QuantisedNetwork
from sheffer.model.importing.steps import Precision
from sheffer.model.importing.tracing import RUNNING_ERRORS

FEWEST_BITS, MOST_BITS = 2, 18
DEFAULT_MAX_ERROR = 0.01

Loss = Callable[[Tensor, Tensor], Tensor]


def is_model(thing: object) -> bool:
    return isinstance(thing, nn.Module)


def rows_of(source: Any, option: str = "rows") -> Array:
    """A tensor, an array or a DataFrame of numbers, with the batch first."""
    try:
        rows = np.array(as_doubles(source) if isinstance(source, Tensor) else source, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{option}` must hold numbers alone: {error}.") from error
    if rows.ndim < 2 or len(rows) < 2 or not rows.size:
        raise InputError(
            f"`{option}` must be a batch of the model's inputs, at least two, and its shape is {rows.shape}."
        )
    if not np.isfinite(rows).all():
        raise InputError(f"`{option}` has a missing or infinite value, in row {np.argwhere(~np.isfinite(rows))[0, 0]}.")
    return rows


def _in_batches(module: nn.Module, rows: Array, kind: torch.dtype = torch.float64) -> Tensor:
    with torch.no_grad():
        results = [module(part) for part in torch.from_numpy(rows).to(kind).split(1024)]
    return torch.cat(
        [torch.cat([t.reshape(len(t), -1) for t in ([r] if isinstance(r, Tensor) else r)], 1) for r in results]
    )


def quantised(
    model: nn.Module,
    rows: Any,
    *,
    bits: int | None = None,
    weight_bits: int | None = None,
    max_error: float | None = None,
    **naming: Any,
) -> QuantisedNetwork:
    """A model in fixed point, with formats chosen on typical rows. ``naming`` is inputs, outputs, labels and ports.

    Without ``bits``, it takes the fewest at which it is within ``max_error`` of the model on those rows: the worst
    output's NRMSE or, with labels, the share of answers that differ.
    """
    for option, value in (("bits", bits), ("weight_bits", weight_bits)):
        if value is not None and value not in range(FEWEST_BITS, MOST_BITS + 1):
            raise InputError(f"`{option}` is a whole number from {FEWEST_BITS} to {MOST_BITS}, not {value!r}.")
    if max_error is not None and not (isinstance(max_error, int | float) and max_error >= 0):
        raise InputError(f"`max_error` is a number of 0 or more, not {max_error!r}.")
    if naming.get("inputs") is None and hasattr(rows, "columns"):
        naming["inputs"] = list(rows.columns)
    rows = rows_of(rows)
    try:
        kind = torch.float64 if any(weights.dtype == torch.float64 for weights in model.parameters()) else torch.float32
        wanted = _in_batches(deepcopy(model).to("cpu", kind).eval(), rows[:20_000], kind).double()
    except RUNNING_ERRORS as fault:
        raise InputError(f"The model does not run on rows of shape {rows.shape[1:]}: {fault}") from fault
    if not wanted.isfinite().all():
        raise InputError("The model's outputs on those rows are not all finite numbers.")
    allowed = (math.inf if bits else DEFAULT_MAX_ERROR) if max_error is None else max_error
    tried = bits or FEWEST_BITS
    while True:
        network = QuantisedNetwork(model, rows, Precision(tried, weight_bits or tried), **naming).eval()
        found = _in_batches(network, rows[: len(wanted)])
        if network.labels:
            error = float((found.argmax(1) != wanted.argmax(1)).double().mean())
        else:
            scales = torch.where(wanted.std(0) > 0, wanted.std(0), wanted.abs().mean(0) + 1e-300)
            error = float(((found - wanted).square().mean(0).sqrt() / scales).max())
        if error <= allowed:
            return network
        if bits or tried == MOST_BITS:
            raise CheckError(
                f"The error target of {allowed:g} cannot be met: at {tried} bits the circuit differs from the model by "
                f"{error:.3g}. Raise `max_error`, or set `bits` and fine-tune."
            )
        tried += 1


def batch_of(network: QuantisedNetwork, rows: Any, targets: Tensor, loss: Loss | None) -> tuple[Tensor, Tensor, Loss]:
    """Rows and targets as the network's loss takes them, and that loss."""
    x, y = torch.from_numpy(rows_of(rows)), torch.as_tensor(targets).to(network.last.sources.device)
    if len(x) != len(y):
        raise InputError(f"There are {len(x)} rows and {len(y)} targets.")
    y = y if network.labels and not y.is_floating_point() else y.double().reshape(len(y), -1)
    return x, y, loss or (nn.functional.cross_entropy if network.labels else nn.functional.mse_loss)


def fine_tune(
    network: QuantisedNetwork,
    rows: Any,
    targets: Tensor,
    loss: Loss | None = None,
    *,
    steps: int = 1000,
    rate: float = 1e-3,
    batch: int = 256,
    seed: int = 0,
) -> float:
    """Train a network on its circuit's own outputs with Adam, keep its best weights, and return their loss.

    The loss is by default cross-entropy if the network has labels, and else the mean squared error.
    """
    x, y, loss = batch_of(network, rows, targets, loss)
    best, least = deepcopy(network.state_dict()), float(loss(_in_batches(network, x.numpy()), y))
    if not (trained := [weights for weights in network.parameters() if weights.requires_grad]):
        return least
    optimiser, random = torch.optim.Adam(trained, rate), torch.Generator().manual_seed(seed)
    rates = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(1, steps + 1):
        chosen = torch.randint(len(x), (batch,), generator=random)
        optimiser.zero_grad()
        loss(network(x[chosen]), y[chosen]).backward()
        optimiser.step()
        rates.step()
        if (steps - step) % max(steps // 20, 1) == 0 and (
            now := float(loss(_in_batches(network, x.numpy()), y))
        ) < least:
            best, least = deepcopy(network.state_dict()), now
    network.load_state_dict(best)
    return least
