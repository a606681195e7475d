import numpy as np
import pytest
from support import builder_for, design_of, plain_port

from sheffer.cells.estimate import estimate
from sheffer.cells.sharing import shared_sums


@pytest.mark.parametrize(("shape", "most_pairs"), [((12, 8), 10**6), ((12, 40), 100)])
def test_shared_adders_give_the_matrix_product_in_less_area(shape, most_pairs, monkeypatch):
    monkeypatch.setattr("sheffer.cells.sharing._MOST_PAIRS", most_pairs)
    random, ports = np.random.default_rng(0), [plain_port(f"x{k}", 6, True) for k in range(shape[1])]
    weights = random.integers(-99, 99, shape)
    builder, inputs = builder_for(ports)
    sums = [(list(zip(inputs, row, strict=True)), 7) for row in weights.tolist()]
    shared = design_of(builder, ports, shared_sums(builder, sums))
    plain = design_of(builder, ports, [builder.sum(*own) for own in sums])
    codes = random.integers(-32, 32, (200, shape[1]))
    assert (shared.integer.evaluate(codes) == codes @ weights.T + 7).all()
    assert estimate(shared).luts < 0.9 * estimate(plain).luts
