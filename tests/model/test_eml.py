import mpmath
import numpy as np
import pytest
import torch
from support import on_pipeline

import sheffer
from sheffer.cells.estimate import estimate
from sheffer.model import EmlNode, EmlTree, HybridNetwork, narrowing, quantised
from sheffer.model.regressor.hybrids import fitted

BY_MPMATH = {
    "eml": lambda u, v, ln: mpmath.exp(u) - ln(v),
    "edl": lambda u, v, ln: mpmath.exp(u) / ln(v),
    "swapped": lambda u, v, ln: ln(u) - mpmath.exp(v),
}


@pytest.mark.parametrize("variant", BY_MPMATH)
def test_nodes_agree_with_mpmath_and_have_the_right_gradients(variant):
    pairs = [(0.5, -2.0), (-1.5, 0.3)]
    for real, own in ((True, pairs), (False, [*pairs, (0.3 - 2j, -1 + 0.5j)])):
        u, v = torch.tensor(own, dtype=torch.float64 if real else torch.complex128).T
        ln = (lambda value: mpmath.log(abs(value))) if real else mpmath.log
        node = EmlNode(variant, real=real)
        assert node(u, v).tolist() == pytest.approx([complex(BY_MPMATH[variant](*pair, ln)) for pair in own])
        assert torch.autograd.gradcheck(node, [side[-1:].clone().requires_grad_() for side in (u, v)])


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("variant", BY_MPMATH)
@pytest.mark.parametrize("leaves", ["affine", "gumbel"])
def test_training_never_returns_nan(leaves, variant, real):
    torch.manual_seed(0)
    tree, x = EmlTree(2, 7, leaves, variant, real=real), torch.tensor([[0, 0], [1, 1], [1e6, -1e6], [-1e-20, 50]])
    optimiser = torch.optim.Adam(tree.parameters(), 3.0)
    for _ in range(8):
        optimiser.zero_grad()
        (loss := tree(x).square().mean()).backward()
        optimiser.step()
        assert loss.isfinite() and all(weights.isfinite().all() for weights in tree.parameters())


def snapped_gumbel_tree(x, y):
    tree = EmlTree(2, 2, "gumbel")
    optimiser = torch.optim.Adam(tree.parameters(), 0.1)
    for step in range(600):
        tree.anneal(step / 600)
        optimiser.zero_grad()
        (tree(x) - y).square().mean().log1p().backward()
        optimiser.step()
    tree.snap()
    return tree


def test_a_gumbel_tree_hardens_and_snaps_to_its_target():
    torch.manual_seed(0)
    x = 1 + 2 * torch.rand(64, 2)
    y = (np.e - (x[:, 1].exp() - x[:, 0].log()).log())[:, None]
    for _ in range(10):  # Not every start gets there.
        tree = snapped_gumbel_tree(x, y)
        if (tree(x) - y).abs().max() < 1e-3:
            break
    assert tree.formula("xy") == "eml(1, eml(y, x))" and torch.allclose(tree(x), y, atol=1e-5)


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("variant", BY_MPMATH)
def test_a_hybrid_exports_whole(variant, real):
    torch.manual_seed(1)
    model, x = HybridNetwork(2, (3,), 2, 2, variant=variant, real=real).double(), torch.rand(200, 2).double()
    model.heads[0].weights[0].data[int(variant != "swapped") * 2, 0] *= -1  # under a logarithm, which turns complex
    network = quantised(model, x, bits=10)
    design, wanted = network.design(), model(x).detach().numpy()
    assert design.real.evaluate(x.numpy()) == pytest.approx(wanted, abs=2e-3 * np.abs(wanted).max())
    assert (design.predict(x.numpy()) == network(x).detach().numpy()).all()
    assert design.predict(x.numpy()) == pytest.approx(wanted, abs=0.01)


def test_narrowing_prunes_and_drops_bits_and_stays_exact_in_rtl():
    torch.manual_seed(0)
    x = torch.rand(400, 3) * 2 - 1
    y = (x[:, :1] * 2).exp() / 3 + x[:, 1:2].abs()
    network = quantised(fitted(HybridNetwork(3, (6,), 1, 2), x, y, 300), x, bits=7)
    before = estimate(network.design()).luts
    *_, network = narrowing(network, x, y, prices=(1.5, 1.5), stages=1, steps=250)
    design = sheffer.export(network)
    assert estimate(design).luts < 0.6 * before and (network(x) - y).square().mean() < 0.1 * y.var()
    read = x.double().numpy()[:, [int(port.name[1:]) for port in design.inputs]]
    assert (design.decode(on_pipeline(design, design.encode(read))) == network(x).detach().numpy()).all()
