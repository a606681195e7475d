"""Tracing a torch model into steps, by running it on tensors that hold the numbers of its values.

Whatever only moves values about, such as `cat` or a slice, then works by itself, and so do loops and shape arithmetic.
"""

import traceback
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial, reduce
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from sheffer.errors import InputError
from sheffer.model.eml import EmlNode, EmlTree
from sheffer.model.importing.activations import Activation
from sheffer.model.importing.eml import traced_node, traced_tree
from sheffer.model.importing.steps import Affine, Curve, Gates, Product, Step
from sheffer.model.predicates import PredicateNeuron

MOST_WEIGHTS = 200_000  # each is an adder or more, and the largest part has 84,000 LUTs
_SECOND_ROW = 2.0**40  # a batch of two shows whether an operation mixes rows
_FACTS = {"size", "dim", "ndimension", "numel", "len", "is_floating_point", "is_contiguous", "stride", "repr", "get"}
_UNCHANGED = {
    "to",
    "float",
    "double",
    "type_as",
    "detach",
    "contiguous",
    "dropout",
    "dropout1d",
    "alpha_dropout",
    "pos",
}
_SPELLINGS = {
    "truediv": "div",
    "itruediv": "div",
    "iadd": "add",
    "isub": "sub",
    "imul": "mul",
    "radd": "add",
    "rmul": "mul",
}
_MOVES = {
    *("cat", "concat", "concatenate", "stack", "hstack", "getitem", "view", "reshape", "flatten", "unflatten", "clone"),
    *("squeeze", "unsqueeze", "split", "chunk", "unbind", "narrow", "select", "index_select", "gather", "flip", "roll"),
    *("expand", "expand_as", "view_as", "repeat", "repeat_interleave", "tile", "transpose", "permute"),
}


class Unsupported(Exception):
    pass


class _Numbers(Tensor):
    """Stands in for a batch of two rows. Each entry is an alias: a gain and an offset on some value."""

    tracer: Tracer

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        tracer = next(leaf for leaf in tree_leaves([args, kwargs]) if isinstance(leaf, cls)).tracer
        with torch._C.DisableTorchFunctionSubclass():
            return tracer.call(function, args, kwargs or {})


class Tracer:
    """A model's steps. The inputs are the first values, as codes: each stands for ``gain · code + offset``."""

    def __init__(self, model: nn.Module, shape: Sequence[int], gains: Tensor, offsets: Tensor) -> None:
        self.steps: list[Step] = []
        self._count, self._inputs, self._weights = len(gains), len(gains), 0
        self._aliases = torch.empty(0, 3, dtype=torch.float64)
        model, within = deepcopy(model).cpu().eval(), list[str]()
        for name, module in model.named_modules():
            place = f"{name or 'the model'} ({type(module).__name__})"
            module.register_forward_pre_hook(lambda *_, place=place: within.append(place))
            module.register_forward_hook(lambda *_: within.__delitem__(-1))
            if isinstance(module, PredicateNeuron):
                module.gates = partial(self._gates, module)  # type: ignore[method-assign]
            elif isinstance(module, EmlNode | EmlTree):
                module.forward = partial(traced_tree if isinstance(module, EmlTree) else traced_node, self, module)  # type: ignore[method-assign, arg-type]
        try:
            with torch.no_grad():
                results = tree_leaves(model(self._aliased(torch.arange(self._count).view(*shape), gains, offsets)))
            with torch._C.DisableTorchFunctionSubclass():
                self.outputs = self._values(torch.cat([self._traced(result).reshape(2, -1) for result in results], 1))
        except Unsupported as error:
            library = str(Path(torch.__file__).parent), str(Path(__file__).parents[1])
            lines = [
                line for line in traceback.extract_tb(error.__traceback__) if not line.filename.startswith(library)
            ]
            source = f", at line {lines[-1].lineno} of {Path(lines[-1].filename).name}" if lines else ""
            raise InputError(f"Cannot export {error}, in {within[-1] if within else 'the result'}{source}.") from None

    def call(self, function: Callable[..., Any], args: Sequence[Any], options: dict[str, Any]) -> Any:
        spelling = function.__name__
        name = _SPELLINGS.get(spelling.strip("_"), spelling.strip("_"))
        if name == "to" and not function(torch.zeros(1), *args[1:], **options).is_floating_point():
            raise Unsupported("`to` a type of whole numbers")
        if name in _UNCHANGED:
            if options.get("training"):
                raise Unsupported("a dropout that stays on in eval mode")
            return args[0]
        if name in ("ones_like", "zeros_like", "full_like", "new_ones", "new_zeros", "new_full", "new_tensor"):
            return function(*args, **options)
        if name in _FACTS:
            return tree_map_only(Tensor, self._wrapped, function(*args, **options))
        if name in _MOVES:
            if name.startswith(("cat", "concat")) or name.endswith("stack"):
                args = [[self._traced(part) for part in args[0]], *args[1:]]
            if any(isinstance(leaf, _Numbers) for leaf in tree_leaves([args[1:], options])) and not name.endswith(
                "_as"
            ):
                raise Unsupported("an index that depends on the input")
            return tree_map_only(Tensor, self._wrapped, function(*args, **options))
        if not hasattr(self, f"_op_{name}"):
            raise Unsupported(f"the operation `{name}`")
        in_place = options.pop("inplace", False) or spelling.startswith("__i") or spelling == f"{name}_"
        try:
            result = getattr(self, f"_op_{name}")(*args, **options)
        except TypeError:
            raise Unsupported(f"`{name}` with those arguments") from None
        return args[0].copy_(result) if in_place else result

    def _wrapped(self, numbers: Tensor) -> _Numbers:
        wrapped = numbers.as_subclass(_Numbers)
        wrapped.tracer = self
        return wrapped

    def _aliased(self, values: Tensor, gains: Any = 1.0, offsets: Any = 0.0) -> _Numbers:
        columns = (
            torch.as_tensor(part, dtype=torch.float64).flatten().expand(values.numel())
            for part in (values, gains, offsets)
        )
        numbers = len(self._aliases) + torch.arange(values.numel(), dtype=torch.float64).view(values.shape)
        self._aliases = torch.cat([self._aliases, torch.stack(list(columns), 1)])
        return self._wrapped(torch.stack([numbers, numbers + _SECOND_ROW]))

    def _parts(self, numbers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For one row: the values, their gains and their offsets."""
        if numbers.dim() == 0 or len(numbers) != 2 or not (numbers[1] == numbers[0] + _SECOND_ROW).all():
            raise Unsupported("an operation across the rows of a batch")
        values, gains, offsets = self._aliases[numbers[0].long()].unbind(-1)
        return values.long(), gains, offsets

    def _traced(self, tensor: Any) -> _Numbers:
        """A constant is the first input, with no gain."""
        if isinstance(tensor, _Numbers):
            return tensor
        if not isinstance(tensor, Tensor) or tensor.dim() == 0 or len(tensor) != 2 or not torch.equal(*tensor):
            raise Unsupported("something that is neither made from the input nor the same for every row")
        return self._aliased(torch.zeros(tensor.shape[1:]), 0.0, tensor[0])

    def _added(self, step: Step, shape: Sequence[int]) -> _Numbers:
        self.steps.append(step)
        self._count += step.size
        return self._aliased(torch.arange(self._count - step.size, self._count).view(tuple(shape)))

    def affine(self, numbers: Tensor, weight: Tensor, bias: Tensor, *, trains: bool = False) -> _Numbers:
        """Of the last axis."""
        values, gains, offsets = (part.reshape(-1, numbers.shape[-1]) for part in self._parts(numbers))
        self._weights += len(values) * weight[0].numel()
        if self._weights > MOST_WEIGHTS:
            raise Unsupported(f"more than {MOST_WEIGHTS:,} weights, each of which would take adders of its own")
        step = Affine(values, gains, offsets, weight, bias, trains=trains)
        return self._added(step, (*numbers.shape[1:-1], weight.shape[1]))

    def _values(self, numbers: Tensor) -> Tensor:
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
                return self._parts(self._added(folded, values.shape))[0]
            first += step.size
        return self._parts(self.affine(numbers[..., None], torch.ones(1, 1, 1), torch.zeros(1, 1)))[0][..., 0]

    def _scaled(self, numbers: Tensor, gain: Any = 1.0, offset: Any = 0.0) -> _Numbers:
        numbers, gain, offset = torch.broadcast_tensors(
            numbers, *(torch.as_tensor(part, dtype=torch.float64) for part in (gain, offset))
        )
        values, gains, offsets = self._parts(numbers)
        if not (torch.equal(*gain) and torch.equal(*offset)):
            raise Unsupported("a constant that differs from row to row")
        return self._aliased(values, gains * gain[0], offsets * gain[0] + offset[0])

    def _pair(self, a: Tensor, b: Tensor) -> Tensor:
        shape = torch.broadcast_shapes(a.shape, b.shape)
        return torch.stack([self._values(self._traced(side)).expand(shape[1:]) for side in (a, b)])

    def curve(self, numbers: Tensor, activation: Activation) -> _Numbers:
        return self._added(Curve(self._values(numbers), activation), numbers.shape[1:])

    def _gates(self, neuron: PredicateNeuron, sides: Tensor) -> Tensor:
        with torch._C.DisableTorchFunctionSubclass():
            if not len(neuron.theta):
                return self._wrapped(sides[..., 0, :])
            pair = self._values(sides).movedim(-2, 0)
            return self._added(Gates(pair, neuron), pair.shape[1:])

    def _op_linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> _Numbers:
        if isinstance(weight, _Numbers) or isinstance(bias, _Numbers) or input.dim() < 2:
            raise Unsupported("a matrix product whose weights depend on the input")
        return self.affine(
            input, weight[None], torch.zeros(1, len(weight)) if bias is None else bias[None], trains=True
        )

    def _op_matmul(self, input: Tensor, other: Tensor) -> _Numbers:
        if isinstance(other, _Numbers) or other.dim() != 2:
            raise Unsupported("`matmul` with anything but a constant matrix on the right")
        return self._op_linear(input, other.T)

    def _op_batch_norm(
        self,
        input: Tensor,
        running_mean: Any,
        running_var: Any,
        weight: Any,
        bias: Any,
        training: bool,
        momentum: float,
        eps: float,
    ) -> _Numbers:
        if training:
            raise Unsupported("a batch norm with no running statistics")
        gain = (1 if weight is None else weight) / torch.sqrt(running_var.double() + eps)
        offset = (0 if bias is None else bias) - running_mean * gain
        return self._scaled(input, *(part.view(-1, *[1] * (input.dim() - 2)) for part in (gain, offset)))

    def _op_add(self, input: Any, other: Any, alpha: float = 1.0) -> _Numbers:
        if not isinstance(other, _Numbers):
            return self._scaled(input, 1.0, alpha * other)
        if not isinstance(input, _Numbers):
            return self._scaled(other, alpha, input)
        return self._op_sum(torch.stack(torch.broadcast_tensors(input, self._scaled(other, alpha)), -1), -1)

    def _op_sub(self, input: Any, other: Any, alpha: float = 1.0) -> _Numbers:
        return self._op_add(input, other, -alpha)

    def _op_rsub(self, input: Any, other: Any) -> _Numbers:
        return self._op_sub(other, input)

    def _op_neg(self, input: Tensor) -> _Numbers:
        return self._scaled(input, -1.0)

    def _op_mul(self, input: Any, other: Any) -> _Numbers:
        if not (isinstance(input, _Numbers) and isinstance(other, _Numbers)):
            return self._scaled(input, other) if isinstance(input, _Numbers) else self._scaled(other, input)
        pair = self._pair(input, other)
        return self._added(Product(pair), pair.shape[1:])

    def _op_div(self, input: Any, other: Any) -> _Numbers:
        if isinstance(other, _Numbers):
            raise Unsupported("a division by something that depends on the input")
        return self._scaled(input, 1 / torch.as_tensor(other, dtype=torch.float64))

    def _reduced(self, input: Tensor, dim: Any, keepdim: bool, combine: Callable[[Tensor], Tensor]) -> _Numbers:
        axes = (
            [0] if dim is None else sorted(axis % input.dim() for axis in (dim if isinstance(dim, Sequence) else [dim]))
        )
        if 0 in axes:
            raise Unsupported("an operation across the rows of a batch")
        result = combine(input.movedim(axes, list(range(-len(axes), 0))).flatten(-len(axes)))
        return self._wrapped(
            result.reshape(
                [1 if axis in axes else size for axis, size in enumerate(input.shape) if keepdim or axis not in axes]
            )
        )

    def _op_sum(self, input: Tensor, dim: Any = None, keepdim: bool = False) -> _Numbers:
        return self._reduced(
            input, dim, keepdim, lambda terms: self.affine(terms, torch.ones(1, 1, terms.shape[-1]), torch.zeros(1, 1))
        )

    def _op_mean(self, input: Tensor, dim: Any = None, keepdim: bool = False) -> _Numbers:
        total = self._op_sum(input, dim, keepdim)
        return self._scaled(total, total.numel() / input.numel())

    def _op_prod(self, input: Tensor, dim: Any = None, keepdim: bool = False) -> _Numbers:
        return self._reduced(
            input, dim, keepdim, lambda factors: reduce(self._op_mul, map(self._wrapped, factors.unbind(-1)))
        )

    def _op_relu(self, input: Tensor) -> _Numbers:
        return self.curve(input, Activation("relu"))

    def _op_elu(self, input: Tensor, alpha: float = 1.0) -> _Numbers:
        return self.curve(input, Activation("elu", alpha))

    def _op_gelu(self, input: Tensor, approximate: str = "none") -> _Numbers:
        return self.curve(input, Activation("gelu" if approximate == "none" else "gelu_tanh"))

    def _op_sigmoid(self, input: Tensor) -> _Numbers:
        return self.curve(input, Activation("sigmoid"))

    def _op_tanh(self, input: Tensor) -> _Numbers:
        return self.curve(input, Activation("tanh"))
