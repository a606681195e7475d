import numpy as np
import pytest
import torch

from sheffer.cells import Port
from sheffer.cells.kinds import Gate
from sheffer.model import Feature, PredicateNetwork, Thresholds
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
