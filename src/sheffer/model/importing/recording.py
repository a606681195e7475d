"""Recording a model's steps, as it runs on tensors that hold the numbers of its values."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from sheffer.model.importing.activations import Activation
from sheffer.model.importing.steps import Affine, Curve, Gates, Step
from sheffer.model.predicates import PredicateNeuron

MOST_WEIGHTS = 200_000  # each is an adder or more, and the largest part has 84,000 LUTs
_SECOND_ROW = 2.0**40  # a batch of two shows whether an operation mixes rows


class Unsupported(Exception):
    pass


class Numbers(Tensor):
    """Stands in for a batch of two rows. Each entry is an alias: a gain and an offset on some value."""

    recorder: Recorder

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recorder = next(leaf for leaf in tree_leaves([args, kwargs]) if isinstance(leaf, cls)).recorder
        with torch._C.DisableTorchFunctionSubclass():
            return recorder.call(recorder, function, args, kwargs or {})


class Recorder:
    """The steps so far. The ``inputs`` are the first values, and ``call`` stands in for each of torch's functions."""

    def __init__(self, inputs: int, call: Callable[..., Any]) -> None:
        self.steps: list[Step] = []
        self.call, self._count, self._inputs, self._weights = call, inputs, inputs, 0
        self._aliases = torch.empty(0, 3, dtype=torch.float64)

    def wrapped(self, numbers: Tensor) -> Numbers:
        wrapped = numbers.as_subclass(Numbers)
        wrapped.recorder = self
        return wrapped

    def aliased(self, values: Tensor, gains: Any = 1.0, offsets: Any = 0.0) -> Numbers:
        columns = (
            torch.as_tensor(part, dtype=torch.float64).flatten().expand(values.numel())
            for part in (values, gains, offsets)
        )
        numbers = len(self._aliases) + torch.arange(values.numel(), dtype=torch.float64).view(values.shape)
        self._aliases = torch.cat([self._aliases, torch.stack(list(columns), 1)])
        return self.wrapped(torch.stack([numbers, numbers + _SECOND_ROW]))

    def _parts(self, numbers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For one row: the values, their gains and their offsets."""
        if numbers.dim() == 0 or len(numbers) != 2 or not (numbers[1] == numbers[0] + _SECOND_ROW).all():
            raise Unsupported("an operation across the rows of a batch")
        values, gains, offsets = self._aliases[numbers[0].long()].unbind(-1)
        return values.long(), gains, offsets

    def traced(self, tensor: Any) -> Numbers:
        """A constant is the first input, with no gain."""
        if isinstance(tensor, Numbers):
            return tensor
        if not isinstance(tensor, Tensor) or tensor.dim() == 0 or len(tensor) != 2 or not torch.equal(*tensor):
            raise Unsupported("something that is neither made from the input nor the same for every row")
        return self.aliased(torch.zeros(tensor.shape[1:]), 0.0, tensor[0])

    def added(self, step: Step, shape: Sequence[int]) -> Numbers:
        self.steps.append(step)
        self._count += step.size
        return self.aliased(torch.arange(self._count - step.size, self._count).view(tuple(shape)))

    def affine(self, numbers: Tensor, weight: Tensor, bias: Tensor, *, trains: bool = False) -> Numbers:
        """Of the last axis."""
        values, gains, offsets = (part.reshape(-1, numbers.shape[-1]) for part in self._parts(numbers))
        self._weights += len(values) * weight[0].numel()
        if self._weights > MOST_WEIGHTS:
            raise Unsupported(f"more than {MOST_WEIGHTS:,} weights, each of which would take adders of its own")
        step = Affine(values, gains, offsets, weight, bias, trains=trains)
        return self.added(step, (*numbers.shape[1:-1], weight.shape[1]))

    def values(self, numbers: Tensor) -> Tensor:
        """Values with no gain or offset. Those of a whole layer, such as a batch norm's, fold into its weights."""
        values, gains, offsets = self._parts(numbers)
        if (gains == 1).all() and not offsets.any():
            return values
        first = self._inputs
        for step in self.steps:
            if isinstance(step, Affine) and torch.equal(values.flatten(), torch.arange(first, first + step.size)):
                gains, offsets = gains.reshape(len(step.gains), -1), offsets.reshape(len(step.gains), -1)
                weight, bias = step.weight * gains[..., None], step.bias * gains + offsets
                folded = Affine(
                    step.sources.view(step.gains.shape),
                    step.gains,
                    step.offsets,
                    weight,
                    bias,
                    trains=step.weight.requires_grad,
                )
                return self._parts(self.added(folded, values.shape))[0]
            first += step.size
        return self._parts(self.affine(numbers[..., None], torch.ones(1, 1, 1), torch.zeros(1, 1)))[0][..., 0]

    def scaled(self, numbers: Tensor, gain: Any = 1.0, offset: Any = 0.0) -> Numbers:
        numbers, gain, offset = torch.broadcast_tensors(
            numbers, *(torch.as_tensor(part, dtype=torch.float64) for part in (gain, offset))
        )
        values, gains, offsets = self._parts(numbers)
        if not (torch.equal(*gain) and torch.equal(*offset)):
            raise Unsupported("a constant that differs from row to row")
        return self.aliased(values, gains * gain[0], offsets * gain[0] + offset[0])

    def pair(self, a: Tensor, b: Tensor) -> Tensor:
        shape = torch.broadcast_shapes(a.shape, b.shape)
        return torch.stack([self.values(self.traced(side)).expand(shape[1:]) for side in (a, b)])

    def curve(self, numbers: Tensor, activation: Activation) -> Numbers:
        return self.added(Curve(self.values(numbers), activation), numbers.shape[1:])

    def gates(self, neuron: PredicateNeuron, sides: Tensor) -> Tensor:
        with torch._C.DisableTorchFunctionSubclass():
            if not len(neuron.theta):
                return self.wrapped(sides[..., 0, :])
            pair = self.values(sides).movedim(-2, 0)
            return self.added(Gates(pair, neuron), pair.shape[1:])
