import copy
import itertools

import mpmath
import pytest
import torch
from torch import nn

from sheffer.model import (
    LogicCore,
    MaximalPredicateLayer,
    MinimalPredicateLayer,
    PredicateNeuron,
    copy_logic,
    freeze_logic,
    harden,
)

PAIRS = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])
MODES = list(itertools.product((False, True), repeat=2))


@pytest.mark.parametrize(
    ("theta", "truths"),
    [(-1, [0, 0, 0, 1]), (0.24, [0, 0, 0, 1]), (0.25, [0, 1, 1, 1]), (0.74, [0, 1, 1, 1]), (0.75, [0, 1, 1, 0])],
)
def test_theta_snaps_to_a_gate(theta, truths):
    assert MinimalPredicateLayer(2, theta=theta, hard_forward=True)(PAIRS)[:, 0].tolist() == truths


@pytest.mark.parametrize(("forward", "backward"), MODES)
@pytest.mark.parametrize("theta", [-0.25, 0.125, 0.375, 0.875])
def test_values_and_gradients_are_the_papers_equations(theta, forward, backward):
    def gates(a, b):
        return [a * b, a + b - a * b, a + b - 2 * a * b]

    def hard(a, b, theta):
        return gates(a, b)[(theta >= 0.25) + (theta >= 0.75)]

    def soft(a, b, theta):
        odds = [mpmath.exp(-((theta - position) ** 2) / 0.07) for position in (0, 0.5, 1)]
        return mpmath.fdot(odds, gates(a, b)) / sum(odds)

    neuron = PredicateNeuron(theta=theta, temperature=0.07, hard_forward=forward, hard_backward=backward).double()
    a, b = (torch.tensor([value], dtype=torch.float64, requires_grad=True) for value in (0.3, 0.8))
    (y := neuron(a, b)).backward()
    at, routed = (0.3, 0.8, theta), hard if backward else soft
    wanted = [
        (hard if forward else soft)(*at),
        *(mpmath.diff(routed, at, orders) for orders in ((1, 0, 0), (0, 1, 0))),
        mpmath.diff(soft, at, (0, 0, 1)),
    ]
    assert [part.item() for part in (y, a.grad, b.grad, neuron.theta.grad)] == pytest.approx(list(map(float, wanted)))


@pytest.mark.parametrize("hard", MODES)
@pytest.mark.parametrize(("ours", "name"), [(MaximalPredicateLayer, "PredicateLayer"), (MinimalPredicateLayer, None)])
@pytest.mark.parametrize("shape", [(7,), (5, 2), (2, 3, 6), (0, 5)])
def test_layers_agree_with_the_papers_package(ours, name, hard, shape):
    from predicateneuron import torch as package

    torch.manual_seed(0)
    options = {"temperature": 0.08, "hard_forward": hard[0], "hard_backward": hard[1]}
    layers = ours(shape[-1], **options).double(), getattr(package, name or ours.__name__)(shape[-1], **options).double()
    theta, truths, results = torch.rand(len(layers[0].theta)).double() * 1.4 - 0.2, torch.rand(shape).double(), []
    for layer in layers:
        layer.theta.data, x = theta.clone(), truths.clone().requires_grad_()
        y = layer(x)
        (y * torch.arange(y.numel()).view(y.shape).sin()).sum().backward()
        results.append((y, x.grad, layer.theta.grad))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_any_dtype_and_device(dtype):
    core, rows = LogicCore(3, 5, 2, layer="minimal"), torch.rand(4, 6, 3)
    result = copy.deepcopy(core).to(dtype)(rows.to(dtype))
    result.sum().backward()
    assert result.dtype == dtype and result.float().detach() == pytest.approx(core(rows).detach(), abs=0.02)
    assert core[2](torch.rand(5, dtype=dtype)).dtype == dtype
    assert MaximalPredicateLayer(4).to("meta")(torch.empty(2, 4, dtype=dtype, device="meta")).shape == (2, 6)


def test_bits_broadcasting_one_input_and_a_wrong_width():
    assert MinimalPredicateLayer(3, theta=1, hard_forward=True)(torch.tensor([True, True, True])).tolist() == [0, 1]
    assert MinimalPredicateLayer(1)(torch.tensor([[0.25]])).tolist() == [[0.25]]
    neuron, a, b = PredicateNeuron(3).double(), torch.rand(4, 1).double(), torch.rand(3).double()
    for sides in ((a, b), (a, a), (b[0], b[1])):
        assert torch.autograd.gradcheck(neuron, [side.clone().requires_grad_() for side in sides])
    with pytest.raises(ValueError, match="takes 4 truths, not 5"):
        MaximalPredicateLayer(4)(torch.rand(5))


def test_the_state_dict_keeps_the_switches_and_a_compiled_layer_follows_them():
    torch.manual_seed(0)
    core, twin, rows = LogicCore(3, 4, 2), LogicCore(3, 4, 2), torch.rand(5, 3)
    core[2].theta.data.uniform_()
    compiled = torch.compile(twin, backend="aot_eager", fullgraph=True)
    for hard in (False, True):
        harden(core, hard, backward=hard)
        twin.load_state_dict(core.state_dict())
        assert (twin[2].hard_forward, twin[2].hard_backward) == (hard, hard)
        found, wanted = (
            (y := model(rows), *torch.autograd.grad(y.square().sum(), list(model.parameters())))
            for model in (compiled, core)
        )
        torch.testing.assert_close(found, wanted)


def test_descent_finds_each_gate_and_frozen_logic_starts_a_new_network():
    layer, wanted = MinimalPredicateLayer(6), torch.tensor([[0.0, 0, 0], [0, 1, 1], [0, 1, 1], [1, 1, 0]])
    optimiser = torch.optim.Adam(layer.parameters(), 0.02)
    for _ in range(60):
        optimiser.zero_grad()
        (loss := (layer(PAIRS.repeat(1, 3)) - wanted).square().mean()).backward()
        optimiser.step()
        if loss < 0.01:
            harden(layer)
    assert torch.equal(layer(PAIRS.repeat(1, 3)), wanted)
    freeze_logic(layer)
    theta = layer.theta.clone()
    optimiser.step()
    assert torch.equal(layer.theta, theta)

    new = nn.Sequential(nn.Linear(2, 6), nn.Sigmoid(), MinimalPredicateLayer(6))
    copy_logic(layer, new)
    new(PAIRS).sum().backward()
    assert new[2].ops().tolist() == [0, 1, 2] and new[2].theta.grad is None and new[0].weight.grad.any()
    with pytest.raises(ValueError, match=r"\[3\] gates, and the target of \[6\]"):
        copy_logic(layer, MaximalPredicateLayer(4))
