"""EML layers: exp and ln cells with affine leaves, which can train through the tables of their own circuit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from sheffer.cells import Builder, Design, Graph, kinds
from sheffer.model.predicates import straight_through


@dataclass(frozen=True)
class Leaf:
    """``(f(column) - centre) / scale``, where f is the value, its logarithm, or whether it is ``label``."""

    column: int
    kind: Literal["value", "log", "label"]
    centre: float = 0.0
    scale: float = 1.0
    label: int = 0
    labels: int = 0
    fill: float | None = None
    """What stands in for a missing value."""

    def cell(self, builder: Builder) -> int:
        """The cell of a real graph that holds f."""
        value = builder.input(self.column)
        if self.kind == "label":
            return builder.table(value, (float(code == self.label) for code in range(self.labels + 1)))
        value = value if self.fill is None else builder.add(kinds.Fill((value,), self.fill))
        return builder.add(kinds.Ln((value,))) if self.kind == "log" else value


def leaf_graph(leaves: Sequence[Leaf]) -> Graph:
    builder = Builder()
    return builder.graph([builder.sum([(f.cell(builder), 1 / f.scale)], -f.centre / f.scale) for f in leaves])


class EmlLayer(nn.Module):
    """The halves of EML cells: ``exps`` outputs ``exp(u)``, then ``lns`` outputs ``ln|v|``, with affine u and v.

    The affine map that follows forms ``exp(u) - ln(v)`` with any weights. With no cells, the layer is that
    map alone, with one output. Weights that the ``mask`` buffer clears stay out of the circuit.
    """

    mask: Tensor

    def __init__(self, in_features: int, exps: int = 0, lns: int = 0) -> None:
        super().__init__()
        self.exps, self.lns = exps, lns
        self.affine = nn.Linear(in_features, max(exps + lns, 1), dtype=torch.float64)
        self.register_buffer("mask", torch.ones_like(self.affine.weight, dtype=torch.bool))

    def forward(self, values: Tensor) -> Tensor:
        sums = nn.functional.linear(
            values.to(self.affine.weight.dtype), self.affine.weight * self.mask, self.affine.bias
        )
        if not self.exps + self.lns:
            return sums
        return torch.cat([sums[..., : self.exps].exp(), sums[..., self.exps :].abs().log()], -1)


class EmlNetwork(nn.Module):
    """Layers that each read the leaves and every earlier layer. The last has one output: ``centre + scale ·`` it.

    With a ``quantiser``, which makes a Design of a real graph, the output is that circuit's, bit for bit, and
    the gradient is the real network's. The tables are made again whenever the weights have changed.
    """

    def __init__(
        self, leaves: Sequence[Leaf], layers: Sequence[EmlLayer], centre: float = 0.0, scale: float = 1.0
    ) -> None:
        super().__init__()
        self.leaves, self.centre, self.scale = tuple(leaves), centre, scale
        self.layers = nn.ModuleList(layers)
        self.digits = 17
        """The significant digits that the graph's constants keep."""
        self.quantiser: Callable[[Graph], Design] | None = None
        self._design: Design | None = None

    def real(self, values: Tensor) -> Tensor:
        """The output before quantisation."""
        rows = values.detach().cpu().double().reshape(-1, values.shape[-1]).numpy()
        known = torch.from_numpy(leaf_graph(self.leaves).evaluate(rows)).to(values.device)
        for layer in self.layers:
            known = torch.cat([known, layer(known)], -1)
        return (self.centre + self.scale * known[:, -1]).reshape(values.shape[:-1])

    def forward(self, values: Tensor) -> Tensor:
        real = self.real(values)
        if self.quantiser is None:
            return real
        exact = self.design().predict(values.detach().cpu().double().reshape(-1, values.shape[-1]).numpy())
        return straight_through(torch.from_numpy(exact).to(values.device).reshape(real.shape), real.nan_to_num())

    def design(self) -> Design:
        if self.quantiser is None:
            raise ValueError("the network has no quantiser")
        graph = self.graph()
        if self._design is None or self._design.real != graph:
            self._design = self.quantiser(graph)
        return self._design

    def graph(self) -> Graph:
        """The real graph, in the user's units."""
        builder = Builder()
        known = [(leaf.cell(builder), leaf.centre, leaf.scale) for leaf in self.leaves]

        def affine(weights: Sequence[float], bias: float) -> int:
            terms = [(cell, weight / scale) for (cell, _, scale), weight in zip(known, weights, strict=False)]
            short = [(cell, float(f"{weight:.{self.digits}g}")) for cell, weight in terms]
            # The bias makes up for the rounding of the weights, at the leaves' centres.
            moved = sum(weight * centre for (_, weight), (_, centre, _) in zip(short, known, strict=False))
            bias = bias - moved if abs(bias - moved) > 1e-13 * abs(moved) else 0.0
            return builder.sum(short, float(f"{bias:.{min(self.digits + 1, 17)}g}"))

        for layer in self.layers:
            assert isinstance(layer, EmlLayer)
            rows = zip((layer.affine.weight * layer.mask).tolist(), layer.affine.bias.tolist(), strict=True)
            if not layer.exps + layer.lns:
                ((weights, bias),) = rows
                return builder.graph([affine([w * self.scale for w in weights], self.centre + bias * self.scale)])
            sums = [affine(weights, bias) for weights, bias in rows]
            known += [
                (builder.add((kinds.Exp if k < layer.exps else kinds.Ln)((s,))), 0.0, 1.0) for k, s in enumerate(sums)
            ]
        return builder.graph([builder.sum([(known[-1][0], self.scale)], self.centre)])
