"""Predicate neurons: fuzzy gates that one parameter turns into AND, OR or XOR, and the layers that they form."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from sheffer.cells.kinds import GateOp

OPS: tuple[GateOp, ...] = ("and", "or", "xor")


def straight_through(hard: Tensor, soft: Tensor) -> Tensor:
    """Exactly the value of ``hard``, with the gradient of ``soft``."""
    return hard.detach() + (soft - soft.detach())


class _Gates(torch.autograd.Function):
    """Every gate, and every blend of gates, is ``p · (a + b) + q · ab``, so only (p, q) needs choosing.

    It has one (p, q) for the value, one for the inputs' gradients, and the derivative of one for θ's.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(a: Tensor, b: Tensor, theta: Tensor, pairs: Tensor) -> Tensor:
        p, q = pairs[0]
        return torch.addcmul(torch.addcmul(p, q, b).mul_(a), p, b) if a.shape == b.shape else p * (a + b) + q * a * b

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        context.save_for_backward(*inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        a, b, theta, (_, (p, q), (dp, dq)) = context.saved_tensors
        by_a, by_b, by_theta, _ = context.needs_input_grad
        return (
            (torch.addcmul(p, q, b) * gradient).sum_to_size(a.shape) if by_a else None,
            (torch.addcmul(p, q, a) * gradient).sum_to_size(b.shape) if by_b else None,
            (torch.addcmul(torch.addcmul(dp, dq, b) * a, dp, b) * gradient).sum_to_size(theta.shape)
            if by_theta
            else None,
            None,
        )


class PredicateNeuron(nn.Module):
    """``count`` gates on truths in [0, 1], called as ``neuron(a, b)``: AND below θ = 0.25, OR below 0.75, else XOR.

    The soft form blends the three by a softmax of ``-(θ - position)² / temperature``, with positions 0, ½ and 1.
    θ always takes its gradient from that. ``hard_forward`` gives the value, and ``hard_backward`` the inputs'
    gradients, of the chosen gate instead. Those two are part of the `state_dict`, and eval mode changes neither.
    """

    hardness: Tensor
    _gates: Tensor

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
        self.temperature = temperature
        self.theta = nn.Parameter(torch.full((count,), float(theta)))
        # The last stands for θ's gradient, which is never hard.
        self.register_buffer("hardness", torch.tensor([hard_forward, hard_backward, False]))
        self.register_buffer("_gates", torch.tensor([[0, 0.5, 1], [0, 1, 1], [1, -1, -2]]), persistent=False)

    @property
    def hard_forward(self) -> bool:
        return bool(self.hardness[0])

    @hard_forward.setter
    def hard_forward(self, hard: bool) -> None:
        self.hardness[0] = hard

    @property
    def hard_backward(self) -> bool:
        return bool(self.hardness[1])

    @hard_backward.setter
    def hard_backward(self, hard: bool) -> None:
        self.hardness[1] = hard

    def ops(self) -> Tensor:
        """Each gate's place in OPS."""
        return (self.theta >= 0.25).long() + (self.theta >= 0.75)

    def coefficients(self) -> Tensor:
        """[use, (p, q), gate], for the value, the inputs' gradients and θ's."""
        distances = self._gates[0, :, None] - self.theta.detach()
        pulls = distances * (2 / self.temperature)
        shares = torch.softmax(pulls * distances * -0.5, 0)
        slopes = shares * (pulls - (shares * pulls).sum(0))
        soft = (self._gates[1:, :, None] * torch.stack([shares, shares, slopes])[:, None]).sum(2)
        return torch.where(self.hardness[:, None, None], self._gates[1:].index_select(1, self.ops()), soft)

    def gates(self, a: Tensor, b: Tensor) -> Tensor:
        kind = a.dtype if a.is_floating_point() else self.theta.dtype
        return _Gates.apply(a.to(kind), b.to(kind), self.theta, self.coefficients().to(kind))

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return self.gates(a, b)

    def extra_repr(self) -> str:
        return f"gates={len(self.theta)}, temperature={self.temperature}"


class _Layer(PredicateNeuron):
    """``pairs`` holds the two inputs of each gate. ``options`` are PredicateNeuron's."""

    pairs: Tensor

    def __init__(self, in_features: int, pairs: Tensor, passed: int, **options: Any) -> None:
        super().__init__(pairs.shape[1], **options)
        self.in_features, self.out_features = in_features, pairs.shape[1] + passed
        self.register_buffer("pairs", pairs, persistent=False)

    def _check(self, truths: Tensor) -> None:
        if truths.shape[-1] != self.in_features:
            raise ValueError(f"{type(self).__name__} takes {self.in_features} truths, not {truths.shape[-1]}")


class MaximalPredicateLayer(_Layer):
    """A gate for every pair of the last axis, in the order (0, 1), (0, 2), ..., (1, 2), ..."""

    def __init__(self, in_features: int, **options: Any) -> None:
        if in_features < 2:
            raise ValueError(f"a maximal layer needs at least 2 inputs, not {in_features}")
        super().__init__(in_features, torch.triu_indices(in_features, in_features, 1), 0, **options)

    def forward(self, truths: Tensor) -> Tensor:  # type: ignore[override]
        self._check(truths)
        return self.gates(*(truths.gather(-1, side.expand(*truths.shape[:-1], -1)) for side in self.pairs))


class MinimalPredicateLayer(_Layer):
    """A gate for each of (0, 1), (2, 3), ... of the last axis. An odd input at the end passes through."""

    def __init__(self, in_features: int, **options: Any) -> None:
        super().__init__(in_features, torch.arange(in_features // 2 * 2).view(-1, 2).T, in_features % 2, **options)

    def forward(self, truths: Tensor) -> Tensor:  # type: ignore[override]
        self._check(truths)
        paired, odd = truths.split([2 * len(self.theta), self.in_features % 2], -1)
        gates = self.gates(*(side.contiguous() for side in paired.unflatten(-1, (len(self.theta), 2)).unbind(-1)))
        return torch.cat([gates, odd], -1) if self.in_features % 2 else gates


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
