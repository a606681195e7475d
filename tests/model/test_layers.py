import numpy as np
import pytest
import torch

from sheffer.cells import Port
from sheffer.cells.kinds import Gate
from sheffer.model import EmlLayer, EmlNetwork, Feature, Leaf, PredicateNetwork, Thresholds
from sheffer.model.predicates import OPS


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
    gates = [
        Gate(
            tuple(generator.integers(4 * trees + made, size=2).tolist()),
            OPS[made % 3],
            tuple((generator.random(2) < 0.5).tolist()),
        )
        for made in range(6 * trees)
    ]
    votes = [(int(generator.integers(10 * trees)), k % classes, 1) for k in range(trees)]
    network = PredicateNetwork(
        ports, Port.category("y", [str(k) for k in range(classes)]), layer, gates, votes, [0] * classes
    )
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
