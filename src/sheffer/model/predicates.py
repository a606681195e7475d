"""Predicate neurons: fuzzy gates that one parameter turns into AND, OR or XOR, and the layers that they form."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from sheffer.cells.kinds import GateOp

OPS: tuple[GateOp, ...] = ("and", "or", "xor")
# For each: p, q, its position on the θ axis, that times p and times q, and minus its square.
_TABLE = ((0, 1, 1), (1, -1, -2), (0, 0.5, 1), (0, 0.5, 1), (0, -0.5, -2), (0, -0.25, -1))


def _blend(theta: Tensor, table: Tensor, temperature: float) -> Tensor:
    """The softmax's mean of each row of the table. Its logits' ``-θ²`` is the same for each gate, and is left out."""
    return table @ torch.addr(table[5:].T, table[2], theta, beta=1 / temperature, alpha=2 / temperature).softmax(0)


def _chosen(theta: Tensor, table: Tensor) -> Tensor:
    return table.index_select(1, (theta >= 0.25).long() + (theta >= 0.75))


class _Gates(torch.autograd.Function):
    """Every gate, and every blend of gates, is ``p · (a + b) + q · ab``, so only (p, q) needs choosing.

    ``sides`` is [..., (a, b), gate]. A small layer's time goes on the number of torch calls, so they are kept few.
    """

    @staticmethod
    def forward(
        context: Any, sides: Tensor, theta: Tensor, table: Tensor, temperature: float, hardness: tuple[bool, bool]
    ) -> Tensor:
        soft = _blend(theta, table, temperature)
        hard = _chosen(theta, table) if any(hardness) else soft
        context.save_for_backward(sides, soft, hard if hardness[1] else soft)
        context.temperature = temperature
        (a, b), (p, q, *_) = sides.unbind(-2), (hard if hardness[0] else soft).to(sides.dtype).unbind()
        return torch.addcmul(p, q, b).mul_(a).addcmul_(p, b)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        sides, soft, routed = context.saved_tensors
        by_sides, by_theta, gradient = None, None, gradient.unsqueeze(-2)
        crossed = sides.flip(-2).mul_(gradient)
        if context.needs_input_grad[1]:
            # The derivative of a softmax's mean is its covariance with the position.
            p, q, position, p_position, q_position, _ = soft.unbind()
            slopes = torch.addcmul(p_position, p, position, value=-1), torch.addcmul(q_position, q, position, value=-1)
            each = torch.addcmul(slopes[0], slopes[1], sides, value=0.5).mul_(crossed)
            by_theta = each.sum_to_size(p.shape).mul_(2 / context.temperature)
        if context.needs_input_grad[0]:
            by_sides = crossed.mul_(routed[1]).addcmul_(routed[0], gradient)
        return by_sides, by_theta, None, None, None


class PredicateNeuron(nn.Module):
    """``count`` gates on truths in [0, 1], called as ``neuron(a, b)``: AND below θ = 0.25, OR below 0.75, else XOR.

    The soft form blends the three by a softmax of ``-(θ - position)² / temperature``, with positions 0, ½ and 1.
    θ always takes its gradient from that. ``hard_forward`` gives the value, and ``hard_backward`` the inputs'
    gradients, of the chosen gate instead. All three are in the `state_dict`, and eval mode changes none.
    """

    def __init__(
        self,
        count: int = 1,
        *,
        temperature: float = 0.1,
        theta: float = 0.5,
        hard_forward: bool = False,
        hard_backward: bool = False,
    ) -> None:
        super().__init__()
        if not temperature > 0:
            raise ValueError(f"the temperature must be above 0, not {temperature}")
        self.temperature, self.hard_forward, self.hard_backward = temperature, hard_forward, hard_backward
        self.theta = nn.Parameter(torch.full((count,), float(theta)))
        self.table = nn.Buffer(torch.tensor(_TABLE), persistent=False)

    def get_extra_state(self) -> Tensor:
        return torch.tensor([self.temperature, self.hard_forward, self.hard_backward], dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        self.temperature, self.hard_forward, self.hard_backward = float(state[0]), bool(state[1]), bool(state[2])

    def ops(self) -> Tensor:
        """Each gate's place in OPS."""
        return (2 * _chosen(self.theta, self.table)[2]).long()

    def coefficients(self) -> Tensor:
        """The p and q of each gate's value, ``p · (a + b) + q · ab``."""
        theta = self.theta.detach()
        return (_chosen(theta, self.table) if self.hard_forward else _blend(theta, self.table, self.temperature))[:2]

    def gates(self, sides: Tensor) -> Tensor:
        """Of truths that are arranged [..., (a, b), gate]."""
        sides = sides if sides.is_floating_point() else sides.to(self.theta.dtype)
        return _Gates.apply(sides, self.theta, self.table, self.temperature, (self.hard_forward, self.hard_backward))

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        shape = torch.broadcast_shapes(a.shape, b.shape, self.theta.shape)
        sides = torch.stack([side.expand(shape).reshape(*shape[:-1], -1, len(self.theta)) for side in (a, b)], -2)
        return self.gates(sides).reshape(shape)

    def extra_repr(self) -> str:
        return f"gates={len(self.theta)}, temperature={self.temperature}"


class MaximalPredicateLayer(PredicateNeuron):
    """A gate for every pair of the last axis, in the order (0, 1), (0, 2), ..., (1, 2), ..."""

    def __init__(self, in_features: int, **options: Any) -> None:
        if in_features < 2:
            raise ValueError(f"a maximal layer needs at least 2 inputs, not {in_features}")
        self.in_features, self.out_features = in_features, in_features * (in_features - 1) // 2
        super().__init__(self.out_features, **options)
        self.pairs = nn.Buffer(torch.triu_indices(in_features, in_features, 1).flatten(), persistent=False)

    def forward(self, truths: Tensor) -> Tensor:  # type: ignore[override]
        batch = _batch_of(truths, self.in_features)
        return self.gates(truths.gather(-1, self.pairs.expand(*batch, -1)).view(*batch, 2, self.out_features))


class MinimalPredicateLayer(PredicateNeuron):
    """A gate for each of (0, 1), (2, 3), ... of the last axis. An odd input at the end passes through."""

    def __init__(self, in_features: int, **options: Any) -> None:
        self.in_features, self.out_features = in_features, (in_features + 1) // 2
        super().__init__(in_features // 2, **options)

    def forward(self, truths: Tensor) -> Tensor:  # type: ignore[override]
        batch, (count, odd) = _batch_of(truths, self.in_features), divmod(self.in_features, 2)
        gates = self.gates((truths[..., :-1] if odd else truths).view(*batch, count, 2).transpose(-1, -2).contiguous())
        return torch.cat([gates, truths[..., -1:]], -1) if odd else gates


def _batch_of(truths: Tensor, width: int) -> list[int]:
    *batch, given = truths.shape
    if given != width:
        raise ValueError(f"the layer takes {width} truths, not {given}")
    return batch


class LogicCore(nn.Sequential):
    """A Linear and a sigmoid that make ``predicates`` truths, a layer of gates, and a Linear of those.

    Its output is meant to scale another signal. ``options`` are PredicateNeuron's.
    """

    def __init__(
        self,
        in_features: int,
        predicates: int,
        out_features: int,
        *,
        layer: Literal["maximal", "minimal"] = "maximal",
        **options: Any,
    ) -> None:
        if layer not in ("maximal", "minimal"):
            raise ValueError(f"layer is 'maximal' or 'minimal', not {layer!r}")
        gates = (MaximalPredicateLayer if layer == "maximal" else MinimalPredicateLayer)(predicates, **options)
        super().__init__(
            nn.Linear(in_features, predicates), nn.Sigmoid(), gates, nn.Linear(gates.out_features, out_features)
        )


def _neurons(model: nn.Module) -> list[PredicateNeuron]:
    return [module for module in model.modules() if isinstance(module, PredicateNeuron)]


def harden(model: nn.Module, hard: bool = True, *, backward: bool | None = None) -> None:
    """Set ``hard_forward`` on every predicate neuron in a model, and ``hard_backward`` if it is given."""
    for neuron in _neurons(model):
        neuron.hard_forward = hard
        neuron.hard_backward = neuron.hard_backward if backward is None else backward


def freeze_logic(model: nn.Module) -> None:
    """Make every gate hard in both passes, and stop training its θ. The layers around the gates still train."""
    harden(model, backward=True)
    for neuron in _neurons(model):
        neuron.theta.requires_grad_(False).grad = None


def copy_logic(source: nn.Module, target: nn.Module) -> None:
    """Start a new network from another's gates, frozen. Their predicate layers must match, in order."""
    sizes = [[len(neuron.theta) for neuron in _neurons(model)] for model in (source, target)]
    if sizes[0] != sizes[1]:
        raise ValueError(f"the source has layers of {sizes[0]} gates, and the target of {sizes[1]}")
    for old, new in zip(_neurons(source), _neurons(target), strict=True):
        new.theta.data.copy_(old.theta)
    freeze_logic(target)
