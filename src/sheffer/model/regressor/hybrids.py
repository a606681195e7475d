"""The hybrid as a regressor: splitting capacity between trunk and head, and training down to ever fewer LUTs."""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from sheffer.cells import Builder, Design, IntegerBuilder, Port, kinds
from sheffer.cells.estimate import estimate
from sheffer.cells.kinds import Array
from sheffer.cells.ports import encoded
from sheffer.cells.rewrites import narrow_inputs
from sheffer.data.dataset import Rows
from sheffer.errors import CheckError
from sheffer.laws.patterns import telling_columns
from sheffer.model.eml import HybridNetwork
from sheffer.model.exact import as_rows, straight_through
from sheffer.model.front import Wishes
from sheffer.model.importing.network import QuantisedNetwork
from sheffer.model.importing.steps import Precision
from sheffer.model.importing.widths import narrowing
from sheffer.model.regressor.leaves import Leaf
from sheffer.progress import working
from sheffer.quantise import Variable
from sheffer.quantise.ports import aligned_port

_FEWEST_ROWS, _MOST_ROWS = 100, 100_000
_MOST_LEAVES = 40
_BITS = 9
_LEAST_EFFORT = 0.1
_SPARSITY = 1e-3
_SPLITS = (((6,), 0), ((12,), 0), ((12,), 1), ((8,), 2), ((12, 6), 0))  # the trunk's widths, and the head's depth
_LAYER_NS, _LEVEL_NS, _WEIGHT_LUTS, _NODE_LUTS = 5.0, 8.0, 5.0, 150.0  # the least that each comes to, once narrowed
_FLOAT_STEPS, _STAGES, _STAGE_STEPS = 1200, 6, 200


class HybridRegressor(nn.Module):
    """A quantised hybrid behind a table's ports. The network reads each leaf's code, and has standardised outputs."""

    network: QuantisedNetwork

    def __init__(
        self, leaves: Sequence[Leaf], ports: Sequence[Port], fixed: set[int], targets: dict[str, tuple[float, float]]
    ) -> None:
        super().__init__()
        self.leaves, self.ports, self.fixed, self.targets = leaves, ports, fixed, targets

    def _code(self, builder: IntegerBuilder, leaf: Leaf) -> int:
        code, port = builder.input(leaf.column), self.ports[leaf.column]
        if leaf.kind == "label":
            return builder.table(code, (int(other == leaf.label) for other in range(port.code_range[1] + 1)))
        if leaf.fill is None or port.missing_code is None:
            return code
        return builder.select(
            builder.compare(code, port.missing_code + 1), code, builder.const(int(port.encode(np.array(leaf.fill))))
        )

    def codes(self, rows: Array) -> Array:
        builder = IntegerBuilder([port.code_range for port in self.ports])
        graph = builder.graph([self._code(builder, leaf) for leaf in self.leaves])
        return graph.evaluate(encoded(self.ports, rows))

    def inner_ports(self) -> dict[str, Port]:
        outer = [
            Port(name="", bits=1, offset=0.0, step=1.0) if leaf.kind == "label" else self.ports[leaf.column]
            for leaf in self.leaves
        ]
        return {
            f"x{k}": Port(name=f"x{k}", bits=port.bits, signed=port.signed, offset=0.0, step=1.0)
            for k, port in enumerate(outer)
        }

    def design(self) -> Design:
        inner, real = self.network.design(), Builder()
        integer = IntegerBuilder([port.code_range for port in self.ports])

        def value(leaf: Leaf) -> int:
            offset, step = self.ports[leaf.column].offset or 0, self.ports[leaf.column].step or 1
            return real.sum([(leaf.cell(real), 1 / step)], -offset / step)

        places = integer.copy(
            inner.integer, lambda _, c: self._code(integer, self.leaves[c.port]) if isinstance(c, kinds.Input) else None
        )
        whole = replace(inner.real, outputs=tuple(range(len(inner.real.cells))))
        moved = real.copy(whole, lambda _, c: value(self.leaves[c.port]) if isinstance(c, kinds.Input) else None)
        graph, inputs = narrow_inputs(integer.graph(places), self.ports, self.fixed)
        scalings = list(zip(inner.outputs, inner.real.outputs, self.targets.items(), strict=True))
        values = [real.sum([(moved[own], size)], mean) for _, own, (_, (mean, size)) in scalings]
        kept = real.final_places(values)
        return Design(
            inputs=tuple(inputs),
            outputs=tuple(
                replace(port, name=name, offset=mean, step=(port.step or 1) * size)
                for port, _, (name, (mean, size)) in scalings
            ),
            real=real.graph(values),
            integer=replace(
                graph, origins=tuple(None if own is None else kept.get(moved[own]) for own in graph.origins)
            ),
        )

    def forward(self, values: Tensor) -> Tensor:
        rows = as_rows(values)
        soft = self.network(torch.from_numpy(self.codes(rows)))
        soft = soft * soft.new_tensor([size for _, size in self.targets.values()])
        return (
            straight_through(soft.new_tensor(self.design().predict(rows)), soft)
            .reshape(*values.shape[:-1], -1)
            .squeeze(-1)
        )


class _Standardised(nn.Module):
    def __init__(self, network: nn.Module, rows: Tensor) -> None:
        super().__init__()
        self.network = network
        self.means, self.deviations = nn.Buffer(rows.mean(0)), nn.Buffer(rows.std(0).clamp(min=0.1))

    def forward(self, rows: Tensor) -> Tensor:
        return self.network((rows - self.means) / self.deviations)


def hybrids(
    leaves: Sequence[Leaf],
    variables: Sequence[Variable],
    outputs: Sequence[Port | str],
    train: Rows,
    checks: Rows,
    wishes: Wishes,
) -> Iterator[HybridRegressor]:
    """One hybrid at ever smaller sizes. There is none for few rows, a fixed output or a floating-point input."""
    ports = [variable.port or aligned_port(variable, _BITS) for variable in variables]
    if (
        len(train) < _FEWEST_ROWS
        or wishes.effort < _LEAST_EFFORT
        or any(isinstance(port, Port) for port in outputs)
        or any(port.mantissa_bits for port in ports)
    ):
        return
    means, sizes = train.y.mean(axis=0), train.y.std(axis=0) + 1e-150
    targets = dict(zip(map(str, outputs), zip(means.tolist(), sizes.tolist(), strict=True), strict=True))
    model = HybridRegressor(leaves, ports, {k for k, variable in enumerate(variables) if variable.port}, targets)
    y, truth = ((rows.y[:_MOST_ROWS] - means) / sizes for rows in (train, checks))
    telling = (
        telling_columns(model.codes(train.x[:2000]), own[:2000], most=_MOST_LEAVES // len(targets) + 1) for own in y.T
    )
    model.leaves = [leaves[k] for k in sorted(set[int]().union(*telling))]
    x = model.codes(train.x[:_MOST_ROWS]).astype(float)
    rows, check_rows = torch.from_numpy(x).float(), torch.from_numpy(model.codes(checks.x[:_MOST_ROWS])).float()

    def merit(split: tuple[nn.Module, float]) -> float:
        with torch.no_grad():
            error = float(np.nan_to_num(np.mean((split[0](check_rows).numpy() - truth) ** 2), nan=1e9))
        return math.log(error + 1e-9) + 0.25 * math.log(split[1])

    working("train: splitting a hybrid between trunk and head")
    steps, splits = round(_FLOAT_STEPS * min(wishes.effort, 3)), list[tuple[nn.Module, float]]()
    inputs, wanted = rows.to(wishes.device), torch.from_numpy(y).float().to(wishes.device)
    for hidden, depth in _SPLITS:
        network = HybridNetwork(x.shape[1], hidden, depth, 2 * len(targets), len(targets))
        luts = _WEIGHT_LUTS * sum(weights.numel() for weights in network.parameters())
        luts += _NODE_LUTS * (2**depth - 1) * len(targets)
        delay = _LAYER_NS * (len(hidden) + 1) + _LEVEL_NS * depth
        if not splits or (luts <= 2 * (wishes.max_luts or math.inf) and delay <= (wishes.max_latency_ns or math.inf)):
            trained = fitted(_Standardised(network, rows).to(wishes.device), inputs, wanted, steps, _SPARSITY)
            splits.append((trained.cpu(), luts * delay))
    try:
        inner = model.inner_ports()
        model.network = QuantisedNetwork(min(splits, key=merit)[0], x, Precision(_BITS, 4), list(inner), ports=inner)
        steps = max(round(_STAGE_STEPS * min(wishes.effort, 3)), 1)
        stages = narrowing(model.network, x, torch.from_numpy(y), prices=(0.4, 2.2), stages=_STAGES, steps=steps)
        for _ in stages:
            working(f"train: narrowing the hybrid, now at about {estimate(model.design()).luts:.0f} LUT4")
            yield deepcopy(model)
    except CheckError:
        return  # Its wires are too wide, and the other models remain.


def fitted(
    network: nn.Module, x: Tensor, y: Tensor, steps: int, sparsity: float = 0.0, rate: float = 0.02
) -> nn.Module:
    """By Adam, on the mean squared error. Halving a weight is worth about ``sparsity`` of that error."""
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.01, fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 30, 1 - step / steps)
        chosen = torch.randint(len(x), (256,))
        optimiser.zero_grad()
        loss = nn.functional.mse_loss(network(x[chosen]), y[chosen])
        if sparsity and step > steps / 4:
            dense = (part.weight for part in network.modules() if isinstance(part, nn.Linear))
            loss = loss + sparsity * loss.detach() * sum((weights.abs() + 0.02).log().sum() for weights in dense)
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
    return network.eval()
