"""Activation functions, in torch, as real cells and as tables."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import cast

import numpy as np
from torch import Tensor
from torch.nn import functional

from sheffer.cells import Graph, IntegerBuilder
from sheffer.cells.elementary import FunctionName
from sheffer.cells.identities import RealBuilder
from sheffer.cells.kinds import Array, Mul
from sheffer.model.importing.rounding import point_for

_MOST_DIRECT_BITS = 7  # a table with a longer address is interpolated
_SHARP = ("step", "inverse")  # a line between knots would miss these by far
# GELU is x · (1 + tanh(x · P(x²))) / 2. The first P is a fit that is within 4e-6 of it, and the second is torch's.
_GELU = {
    "gelu": (1.21211997e-06, -3.26205658e-05, -1.10656632e-04, 3.64328607e-02, 7.97854512e-01),
    "gelu_tanh": (0.044715 * math.sqrt(2 / math.pi), math.sqrt(2 / math.pi)),
}
_SMOOTH: dict[str, Callable[[Tensor, float], Tensor]] = {
    "sigmoid": lambda x, _: x.sigmoid(),
    "tanh": lambda x, _: x.tanh(),
    "elu": functional.elu,
    "gelu": lambda x, _: functional.gelu(x),
    "gelu_tanh": lambda x, _: functional.gelu(x),
    "exp": lambda x, limit: x.clamp(max=limit).exp(),
    "ln": lambda x, floor: x.abs().clamp(min=floor).log(),
    "inverse": lambda x, floor: x / x.square().clamp(min=floor**2),
    "sin": lambda x, _: x.sin(),
    "cos": lambda x, _: x.cos(),
    "gd": lambda x, _: 2 * (x / 2).tanh().atan(),
    "modulus": lambda x, _: functional.softplus(x, 2),
    "step": lambda x, _: 0 * x,
}


@dataclass(frozen=True)
class Activation:
    """``alpha`` is elu's own, where exp stops rising, or the least magnitude under ln or inverse.

    modulus is ``ln sqrt(1 + exp(2x))``, and step is 1 from 0 up.
    """

    name: str
    alpha: float = 1.0

    def flat(self, bits: int) -> tuple[float, float]:
        """Beyond these it has settled, to well within a step."""
        decay = (bits + 1) * math.log(2)
        ends = {
            "relu": (0.0, math.inf),
            "elu": (-decay, math.inf),
            "sigmoid": (-decay, decay),
            "tanh": (-decay / 2, decay / 2),
        }
        ends |= dict.fromkeys(_GELU, (-math.sqrt(2 * decay), math.inf))
        ends |= {"exp": (-math.inf, self.alpha), "gd": (-decay, decay), "modulus": (-decay, math.inf)}
        return ends.get(self.name, (-math.inf, math.inf))

    def smooth(self, values: Tensor) -> Tensor:
        """In torch, for its gradient. A ReLU needs none, since it is only a clamp."""
        return _SMOOTH[self.name](values, self.alpha)

    def real(self, builder: RealBuilder, x: int) -> int:
        match self.name:
            case "relu":
                return builder.function("ramp", x)
            case "tanh" | "sin" | "cos" | "gd":
                return builder.function(cast(FunctionName, self.name), x)
            case "exp":
                return builder.exp(
                    builder.line(builder.function("ramp", builder.line(x, -1.0, self.alpha)), -1.0, self.alpha)
                )
            case "ln":
                return builder.ln(x, self.alpha)
            case "inverse":
                size = builder.power(x, -1.0, self.alpha)
                return builder.select(builder.compare(x, -self.alpha), size, builder.line(size, -1.0))
            case "modulus":
                return builder.line(builder.ln(builder.line(builder.exp(builder.line(x, 2.0)), 1.0, 1.0)), 0.5)
            case "step":
                return builder.select(builder.compare(x, 0.0), builder.const(1.0), builder.const(0.0))
            case "sigmoid":
                return builder.line(builder.function("tanh", builder.line(x, 0.5)), 0.5, 0.5)
            case "elu":
                below = builder.exp(builder.line(builder.function("ramp", builder.line(x, -1.0)), -1.0))
                return builder.sum([(builder.function("ramp", x), 1.0), (below, self.alpha)], -self.alpha)
        square, series = builder.times(x, x), builder.const(0.0)
        for coefficient in _GELU[self.name]:
            series = builder.line(builder.times(series, square), 1.0, coefficient)
        return builder.times(x, builder.line(builder.function("tanh", builder.times(x, series)), 0.5, 0.5))

    def __call__(self, values: Array) -> Array:
        builder = RealBuilder()
        return builder.graph([self.real(builder, builder.input(0))]).evaluate(values[:, None])[:, 0]


@dataclass(frozen=True)
class Tabulated:
    """An activation's circuit on one input, the binary places of its result, and that result for each code."""

    graph: Graph
    point: int
    results: Array


@lru_cache(256)
def tabulated(activation: Activation, point: int, low: int, high: int, bits: int, places: int = -64) -> Tabulated:
    """A direct table, or lines between exactly rounded knots, so that a flat end is exact.

    Its result has at least so many binary ``places``.
    """
    address_bits = (high - low).bit_length()
    between = (
        0 if address_bits <= _MOST_DIRECT_BITS or activation.name in _SHARP else max(address_bits - bits // 2 - 1, 0)
    )
    first = low >> between
    knots = activation(np.arange(first, (high >> between) + 1 + bool(between)) * 2.0 ** (between - point))
    result_point = min(max(point_for(max(np.ptp(knots), 2.0**-bits), bits), places), 2 * bits)
    entries = np.floor(knots * 2.0**result_point + 0.5).astype(np.int64)
    builder = IntegerBuilder([(low, high)])
    code = builder.input(0)
    segment = builder.sum([(builder.slice(code, between), 1)], -first)
    result = builder.table(segment, entries.tolist())
    if between:
        rise = builder.add(Mul((builder.table(segment, np.diff(entries).tolist()), builder.slice(code, 0, between))))
        result = builder.sum([(result, 1), (builder.round(rise, between), 1)])
        result = builder.clamp(result, int(entries.min()), int(entries.max()), flagged=False)
    graph = builder.graph([result])
    results = graph.evaluate(np.arange(low, high + 1)[:, None])[:, 0] if between else entries
    return Tabulated(graph, result_point, results)
