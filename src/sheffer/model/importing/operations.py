"""What each of torch's functions means in a trace. Arguments keep torch's names, since a model may use those."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from sheffer.model.importing.activations import Activation
from sheffer.model.importing.recording import Numbers, Recorder, Unsupported
from sheffer.model.importing.steps import Product

_CONSTANTS = {"ones_like", "zeros_like", "full_like", "new_ones", "new_zeros", "new_full", "new_tensor"}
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


def call(recorder: Recorder, function: Callable[..., Any], args: Sequence[Any], options: dict[str, Any]) -> Any:
    spelling = function.__name__
    name = _SPELLINGS.get(spelling.strip("_"), spelling.strip("_"))
    args = args or [options.pop(key) for key in ("input", "tensors") if key in options]
    if name in ("to", "type_as") and not function(torch.zeros(1), *args[1:], **options).is_floating_point():
        raise Unsupported(f"`{name}` a type of whole numbers")
    if name in _UNCHANGED:
        if "dropout" in name and any([*args[2:3], options.get("training"), options.get("train")]):
            raise Unsupported("a dropout that stays on in eval mode")
        return args[0]
    if name in _CONSTANTS:
        return function(*args, **options)
    if name in _FACTS:
        return tree_map_only(Tensor, recorder.wrapped, function(*args, **options))
    if name in _MOVES:
        if name.startswith(("cat", "concat")) or name.endswith("stack"):
            args = [[recorder.traced(part) for part in args[0]], *args[1:]]
        others = [] if name.endswith("_as") else tree_leaves([args[1:], options])
        if any(isinstance(other, Numbers) for other in others):
            raise Unsupported("an index that depends on the input")
        return tree_map_only(Tensor, recorder.wrapped, function(*args, **options))
    if name not in _OPERATIONS:
        raise Unsupported(f"the operation `{name}`")
    in_place = options.pop("inplace", False) or spelling.startswith("__i") or spelling == f"{name}_"
    try:
        result = _OPERATIONS[name](recorder, *args, **options)
    except TypeError:
        raise Unsupported(f"`{name}` with those arguments") from None
    if in_place:
        args[0].copy_(result)
    # A constant cannot become traced in place, but `total += x` goes on with what is returned.
    return args[0] if in_place and isinstance(args[0], Numbers) else result


def _linear(recorder: Recorder, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Numbers:
    if isinstance(weight, Numbers) or isinstance(bias, Numbers) or input.dim() < 2:
        raise Unsupported("a matrix product whose weights depend on the input")
    return recorder.affine(
        input, weight[None], torch.zeros(1, len(weight)) if bias is None else bias[None], trains=True
    )


def _matmul(recorder: Recorder, input: Tensor, other: Tensor) -> Numbers:
    if isinstance(other, Numbers) or other.dim() != 2:
        raise Unsupported("`matmul` with anything but a constant matrix on the right")
    return _linear(recorder, input, other.T)


def _batch_norm(
    recorder: Recorder,
    input: Tensor,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> Numbers:
    if training:
        raise Unsupported("a batch norm with no running statistics")
    gain = (1 if weight is None else weight) / torch.sqrt(running_var.double() + eps)
    offset = (0 if bias is None else bias) - running_mean * gain
    return recorder.scaled(input, *(part.view(-1, *[1] * (input.dim() - 2)) for part in (gain, offset)))


def _add(recorder: Recorder, input: Any, other: Any, alpha: float = 1.0) -> Numbers:
    if not isinstance(other, Numbers):
        return recorder.scaled(input, 1.0, alpha * other)
    if not isinstance(input, Numbers):
        return recorder.scaled(other, alpha, input)
    return _sum(recorder, torch.stack(torch.broadcast_tensors(input, recorder.scaled(other, alpha)), -1), -1)


def _sub(recorder: Recorder, input: Any, other: Any, alpha: float = 1.0) -> Numbers:
    return _add(recorder, input, other, -alpha)


def _rsub(recorder: Recorder, input: Any, other: Any) -> Numbers:
    return _sub(recorder, other, input)


def _neg(recorder: Recorder, input: Tensor) -> Numbers:
    return recorder.scaled(input, -1.0)


def _mul(recorder: Recorder, input: Any, other: Any) -> Numbers:
    if not (isinstance(input, Numbers) and isinstance(other, Numbers)):
        return recorder.scaled(input, other) if isinstance(input, Numbers) else recorder.scaled(other, input)
    pair = recorder.pair(input, other)
    return recorder.added(Product(pair), pair.shape[1:])


def _div(recorder: Recorder, input: Any, other: Any) -> Numbers:
    if isinstance(other, Numbers):
        raise Unsupported("a division by something that depends on the input")
    return recorder.scaled(input, 1 / torch.as_tensor(other, dtype=torch.float64))


def _reduced(
    recorder: Recorder, input: Tensor, dim: Any, keepdim: bool, combine: Callable[[Tensor], Tensor]
) -> Numbers:
    axes = [0] if dim is None else sorted(axis % input.dim() for axis in (dim if isinstance(dim, Sequence) else [dim]))
    if 0 in axes:
        raise Unsupported("an operation across the rows of a batch")
    result = combine(input.movedim(axes, list(range(-len(axes), 0))).flatten(-len(axes)))
    shape = [1 if axis in axes else size for axis, size in enumerate(input.shape) if keepdim or axis not in axes]
    return recorder.wrapped(result.reshape(shape))


def _sum(recorder: Recorder, input: Tensor, dim: Any = None, keepdim: bool = False) -> Numbers:
    def total(terms: Tensor) -> Tensor:
        return recorder.affine(terms, torch.ones(1, 1, terms.shape[-1]), torch.zeros(1, 1))

    return _reduced(recorder, input, dim, keepdim, total)


def _mean(recorder: Recorder, input: Tensor, dim: Any = None, keepdim: bool = False) -> Numbers:
    total = _sum(recorder, input, dim, keepdim)
    return recorder.scaled(total, total.numel() / input.numel())


def _prod(recorder: Recorder, input: Tensor, dim: Any = None, keepdim: bool = False) -> Numbers:
    def product(factors: Tensor) -> Tensor:
        return reduce(partial(_mul, recorder), map(recorder.wrapped, factors.unbind(-1)))

    return _reduced(recorder, input, dim, keepdim, product)


def _elu(recorder: Recorder, input: Tensor, alpha: float = 1.0) -> Numbers:
    return recorder.curve(input, Activation("elu", alpha))


def _gelu(recorder: Recorder, input: Tensor, approximate: str = "none") -> Numbers:
    return recorder.curve(input, Activation("gelu" if approximate == "none" else "gelu_tanh"))


_OPERATIONS: dict[str, Callable[..., Numbers]] = {
    "linear": _linear,
    "matmul": _matmul,
    "batch_norm": _batch_norm,
    "add": _add,
    "sub": _sub,
    "rsub": _rsub,
    "neg": _neg,
    "mul": _mul,
    "div": _div,
    "sum": _sum,
    "mean": _mean,
    "prod": _prod,
    "elu": _elu,
    "gelu": _gelu,
    "relu": lambda recorder, input: recorder.curve(input, Activation("relu")),
    "sigmoid": lambda recorder, input: recorder.curve(input, Activation("sigmoid")),
    "tanh": lambda recorder, input: recorder.curve(input, Activation("tanh")),
}
