"""The fuzzy meanings, against LTNtorch and against truth tables."""

from itertools import product

import ltn
import numpy as np
import pytest
import torch
from ltn import fuzzy_ops as ops
from torch import nn

from sheffer import InputError
from sheffer.logic.formulas import Call, Joined, Quantified
from sheffer.logic.fuzzy import Semantics, sure
from sheffer.model import Theory, hybrid_loss
from sheffer.rule_options import Logic

CONNECTIVES = {
    "product": (ops.AndProd(stable=False), ops.OrProbSum(stable=False), ops.ImpliesReichenbach(stable=False)),
    "godel": (ops.AndMin(), ops.OrMax(), ops.ImpliesGodel()),
    "lukasiewicz": (ops.AndLuk(), ops.OrLuk(), ops.ImpliesLuk()),
}
QUANTIFIERS = {
    ("mean", "mean"): (ops.AggregMean(), ops.AggregMean()),
    ("pmean", "pmean"): (ops.AggregPMeanError(3, stable=False), ops.AggregPMean(3, stable=False)),
    ("min", "pmean"): (ops.AggregMin(), ops.AggregPMean(3, stable=False)),
}


class Joint(nn.Module):
    def __init__(self, inputs, outputs=None):
        super().__init__()
        self.layer, self.is_function = nn.Linear(inputs, outputs or 1), bool(outputs)

    def forward(self, *rows):
        values = self.layer(torch.cat(rows, 1))
        return values if self.is_function else (2 * values).sigmoid()


@pytest.mark.parametrize(("tnorm", "means"), list(product(CONNECTIVES, QUANTIFIERS)))
def test_truths_and_gradients_are_those_of_ltntorch(tnorm, means):
    torch.manual_seed(0)
    p, r, f, c, xs, ys = Joint(2), Joint(4), Joint(2, 2), torch.randn(2), torch.randn(5, 2), torch.randn(7, 2)
    theory = Theory({"p": p, "r": r}, {"f": f}, {"c": c}, tnorm=tnorm, forall=means[0], exists=means[1], p=3)
    both, either, implies = map(ltn.Connective, CONNECTIVES[tnorm])
    no, iff = ltn.Connective(ops.NotStandard()), ltn.Connective(ops.Equiv(*CONNECTIVES[tnorm][::2]))
    every, some = (ltn.Quantifier(own, kind) for own, kind in zip(QUANTIFIERS[means], "fe", strict=True))
    P, R, F, C = ltn.Predicate(p), ltn.Predicate(r), ltn.Function(f), ltn.Constant(c)
    x, y = ltn.Variable("x", xs), ltn.Variable("y", ys)
    expected = {
        "forall x, y: p(x) and not p(y) -> r(x, y) or r(c, x)": every(
            [x, y], implies(both(P(x), no(P(y))), either(R(x, y), R(C, x)))
        ),
        "forall x: exists y: r(f(x), y) <-> p(y)": every(x, some(y, iff(R(F(x), y), P(y)))),
        "exists x: p(x) xor (forall y: r(y, x))": some(x, no(iff(P(x), every(y, R(y, x))))),
        "r(x, y) implies p(f(f(x)))": implies(R(x, y), P(F(F(x)))),
    }
    for text, theirs in expected.items():
        ours = theory(text, x=xs, y=ys)
        assert ours.detach().numpy() == pytest.approx(theirs.value.detach().numpy(), abs=1e-5), text
        slopes = [
            torch.autograd.grad(own.sum(), r.layer.weight, None, True, materialize_grads=True)[0]
            for own in (ours, theirs.value)
        ]
        assert torch.allclose(*slopes, atol=1e-4), text
    together = ops.SatAgg(ops.AggregPMeanError(3, stable=False))(*list(expected.values())[:3])
    assert theory.satisfaction(*list(expected)[:3], x=xs, y=ys).item() == pytest.approx(together.item(), abs=1e-5)


def test_the_harmonic_mean_and_the_maximum():
    truths, theory = torch.tensor([0.2, 0.5, 0.9]), Theory({"p": lambda x: x}, forall="harmonic mean")
    assert theory("forall x: p(x)", x=truths).item() == pytest.approx(3 / (5 + 2 + 1 / 0.9), abs=1e-5)
    assert theory("exists x: p(x)", x=truths).item() == pytest.approx(0.9)


@pytest.mark.parametrize("tnorm", CONNECTIVES)
@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("not p(a) and p(b) or p(c)", lambda a, b, c: ((not a) and b) or c),
        ("p(a) -> p(b) -> p(c)", lambda a, b, c: not a or not b or c),
        ("p(a) or p(b) xor p(c) and p(a)", lambda a, b, c: a or (b != (c and a))),
        ("if p(a) then p(b) iff p(c)", lambda a, b, c: (not a or b) == c),
        ("¬p(a) ∧ p(b) → p(c) ∨ p(a)", lambda a, b, c: a or not b or c),
        ("p(a) XOR p(b) XOR p(c)", lambda a, b, c: (a + b + c) % 2),
    ],
)
def test_on_true_and_false_every_logic_is_boolean(tnorm, text, meaning):
    ends = torch.tensor([0.0, 1.0])
    truths = Theory({"p": lambda x: x}, tnorm=tnorm)(text, a=ends, b=ends, c=ends)
    assert truths.ravel().tolist() == [bool(meaning(*row)) for row in product((False, True), repeat=3)]


class Cube:
    xp, truths, most = np, np.random.default_rng(0).random((9, 9, 9)), 0

    def size(self, variable):
        return 9

    def truth(self, atom, at):
        found = self.truths[tuple(at[term] for term in atom.terms)]
        self.most = max(self.most, found.size)
        return sure(found)


@pytest.mark.parametrize("mean", ["mean", "hmean", "pmean", "min"])
def test_a_large_grounding_is_taken_in_parts_with_the_same_truth(mean):
    inner = Quantified("exists", ("z",), Joined("not", (Call("t", ("x", "y", "z")),)))
    formula, logic, world = Quantified("forall", ("x", "y"), inner), Logic(forall=mean, exists=mean), Cube()
    assert Semantics(world, logic, at_once=20)(formula) == pytest.approx(Semantics(Cube(), logic)(formula))
    assert world.most <= 20


def test_a_grounding_too_large_for_its_gradients_is_refused():
    with pytest.raises(InputError, match="1,000,000,000 groundings"):
        Theory({"p": lambda *_: None})("forall x, y, z: p(x, y, z)", **dict.fromkeys("xyz", torch.zeros(1000)))


def test_the_loss_blends_by_alpha_and_lambda():
    loss = hybrid_loss(torch.tensor(0.6), torch.tensor(0.8), torch.tensor(0.1), alpha=0.5, lambda_=0.4)
    assert loss.item() == pytest.approx(0.5 * 0.6 + 0.5 * (1 - (0.8 + 0.04) / 1.4))
