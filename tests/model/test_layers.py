import math

import numpy as np
import pytest
import torch

from sheffer.cells import Port
from sheffer.model import EmlLayer, EmlNetwork, Feature, Leaf, PredicateLayer, PredicateNetwork, Thresholds

PAIRS = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])


@pytest.mark.parametrize(
    ("theta", "truths"),
    [
        (-1, [0, 0, 0, 1]),
        (0.24, [0, 0, 0, 1]),
        (0.25, [0, 1, 1, 1]),
        (0.74, [0, 1, 1, 1]),
        (0.75, [0, 1, 1, 0]),
    ],
)
def test_theta_snaps_to_a_gate(theta, truths):
    layer = PredicateLayer(1).eval()
    layer.theta.data.fill_(theta)
    assert layer(PAIRS)[:, 0].tolist() == truths


def test_the_soft_gate_and_the_gradient_of_theta():
    def blend(theta, a=0.3, b=0.8):
        odds = [math.exp(-((theta - position) ** 2) / 0.1) for position in (0, 0.5, 1)]
        return np.dot(odds, [a * b, a + b - a * b, a + b - 2 * a * b]) / sum(odds)

    for hard, value in ((False, blend(0.4)), (True, 0.86)):
        layer = PredicateLayer(1, hard_forward=hard)
        layer.theta.data.fill_(0.4)
        output = layer(torch.tensor([0.3, 0.8]))
        output.backward()
        assert output.item() == pytest.approx(value, rel=1e-5)
        assert layer.theta.grad.item() == pytest.approx((blend(0.40001) - blend(0.39999)) / 2e-5, rel=1e-3)


def test_gradient_descent_finds_each_gate():
    layer, wanted = PredicateLayer(3), torch.tensor([[0.0, 0, 0], [0, 1, 1], [0, 1, 1], [1, 1, 0]])
    optimiser = torch.optim.Adam(layer.parameters(), 0.01)
    for step in range(200):
        layer.hard_forward = step > 100
        optimiser.zero_grad()
        (layer(PAIRS.repeat(1, 3)) - wanted).square().sum().backward()
        optimiser.step()
    assert torch.equal(layer.eval()(PAIRS.repeat(1, 3)), wanted)


@pytest.mark.parametrize("classes", [1, 2, 3, 26])
def test_any_predicate_network_is_its_design(classes):
    generator, trees = np.random.default_rng(classes), 3 * classes
    torch.manual_seed(classes)
    ports = [
        Port(name="a", bits=5, offset=-1.0, step=0.25),
        Port(name="b", bits=4, signed=True, offset=0.0, step=1.0),
        Port.category("c", "xyz"),
    ]
    choices = [
        (Feature((0,)), -2, 34),
        (Feature((1,)), -9, 9),
        (Feature((0, 1), (1, 0), (1, -1)), -5, 20),
        (Feature((2,), label=1), 1, 2),
    ]
    picked = [choices[k] for k in generator.integers(4, size=4 * trees)]
    layer = Thresholds(
        [f for f, _, _ in picked],
        [int(generator.integers(low, high)) for _, low, high in picked],
        [1.7] * len(picked),
    )
    network = PredicateNetwork(
        ports,
        Port.category("y", [str(k) for k in range(classes)]),
        layer,
        [k % classes for k in range(trees)],
    )
    for gates in (network.halves, network.trees):
        gates.theta.data.uniform_()
        gates.invert.bernoulli_()
    network.vote.data.normal_(0, 2)
    network.bias.data.normal_()
    rows = np.column_stack(
        [generator.uniform(-2, 8, 2000), generator.uniform(-9, 9, 2000), generator.integers(3, size=2000)]
    )
    assert (network.eval()(torch.tensor(rows)).argmax(-1).numpy() == network.design().predict(rows)[:, 0]).all()


def test_an_eml_network_is_its_real_graph():
    torch.manual_seed(0)
    network = EmlNetwork([Leaf(0, "value", 1.0, 2.0), Leaf(1, "log")], [EmlLayer(2, 1, 1), EmlLayer(4)], 3.0, 2.0)
    network.layers[0].affine.load_state_dict(
        {"weight": torch.tensor([[1.0, 2], [4, 0]]), "bias": torch.tensor([0.0, -7])}
    )
    network.layers[1].affine.load_state_dict({"weight": torch.tensor([[0.0, 0, 1, -1]]), "bias": torch.tensor([0.0])})
    a, b = rows = np.array([[0.0, 2, 9], [1, 2, 3]])
    wanted = 3 + 2 * (np.exp((a - 1) / 2) * b**2 - np.log(np.abs(2 * (a - 1) - 7)))
    assert network(torch.tensor(rows.T)).detach().numpy() == pytest.approx(wanted)
    assert network.graph().evaluate(rows.T)[:, 0] == pytest.approx(wanted)
