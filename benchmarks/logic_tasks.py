"""The predicate-neuron paper's four small experiments, each on to Verilog. The exit status is 1 if a target is missed.

python benchmarks/logic_tasks.py WORK_FOLDER [PART ...]

The parts are operations, atoms, piecewise and parity. Each runs over several seeds beside a dense network, and the
first seed's circuit is simulated. Every parity circuit is, on all of its inputs.
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from measuring import Targets, print_head, print_row, verdicts
from torch import Tensor, nn
from torch.nn import functional

import sheffer
from sheffer.model import LogicCore, MaximalPredicateLayer, MinimalPredicateLayer, freeze_logic, harden

Batches = Callable[[], tuple[Tensor, Tensor]]


def dense(*widths: int) -> nn.Sequential:
    return nn.Sequential(*[part for a, b in pairwise(widths) for part in (nn.Linear(a, b), nn.ReLU())][:-1])


def fit(model: nn.Module, batches: Batches, loss: Callable, steps: int, rate: float, **options: float) -> nn.Module:
    """Adam, with a rate that falls to nothing."""
    optimiser = torch.optim.Adam(
        [weights for weights in model.parameters() if weights.requires_grad], rate, fused=True, **options
    )
    rates = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        x, y = batches()
        optimiser.zero_grad()
        loss(model(x), y).backward()
        optimiser.step()
        rates.step()
    return model


def over_seeds(count: int, run: Callable[[], tuple]) -> list[tuple]:
    """One tuple for each thing that ``run`` returns."""
    return list(zip(*(torch.manual_seed(seed) and run() for seed in range(count)), strict=True))


def in_rtl(model: nn.Module, rows: Tensor, tests: Tensor, folder: Path, **options: object) -> tuple[Tensor, str]:
    """The Verilog's outputs on the test rows, and its size."""
    sheffer.export(model, rows, out=folder, **options)
    names = [f"x{k}" for k in range(tests.shape[1])] if tests.shape[1] > 1 else ["x"]
    answers = sheffer.predict(folder, pd.DataFrame(tests.numpy(), columns=names), engine="rtl")
    return torch.tensor(
        answers.to_numpy(), dtype=torch.float32
    ), f"{sheffer.report(folder).report['estimate']['lut4']:,}"


def print_result(title: str, paper: str, ours: tuple, theirs: tuple, rtl: float, luts: str) -> None:
    print_head("Task", "Seeds", "Paper, and its dense", "Ours, mean", "Worst", "Dense, mean", "RTL", "LUT4, estimated")
    print_row(
        title, len(ours), paper, *(f"{figure:.2g}" for figure in (np.mean(ours), max(ours), np.mean(theirs), rtl)), luts
    )


def operations(work: Path) -> Targets:
    a, b, c = bits = torch.cartesian_prod(*[torch.tensor([0, 1])] * 3).T
    x, y = bits.T.float(), torch.stack([a & b, a | c, b ^ c], 1).float()

    def run() -> tuple:
        logic = MaximalPredicateLayer(3, hard_forward=True)
        logic.theta.data.uniform_()
        models = logic, nn.Sequential(dense(3, 10, 3), nn.Sigmoid())
        return logic, *(
            functional.mse_loss(fit(m, lambda: (x, y), functional.mse_loss, 50, 0.1)(x), y).item() for m in models
        )

    models, ours, theirs = over_seeds(10, run)
    answers, luts = in_rtl(models[0], x, x, work / "operations")
    print_result("Three operations, MSE", "0, 0.019", ours, theirs, rtl := functional.mse_loss(answers, y).item(), luts)
    yield "three operations: MSE 0", max(*ours, rtl) == 0


def people() -> Tensor:
    """The atoms of each person who could exist. The paper does not list them, so these are ours.

    They are woman, man, parent, mother, father, grandparent, grandmother, grandfather, daughter and son, and then
    the ten negations.
    """
    rows = []
    for female in (False, True):
        for generations in range(3):
            sexes, parent, grand = [female, not female], generations > 0, generations > 1
            facts = [*sexes, parent, *(parent and s for s in sexes), grand, *(grand and s for s in sexes), *sexes]
            rows.append(facts + [not fact for fact in facts])
    return torch.tensor(rows).float()


def atom_rows(count: int) -> tuple[Tensor, Tensor]:
    """Some of a person's atoms, and often a stray one. The flag is false if two of them contradict each other."""
    everyone = people()
    x = everyone[torch.randint(len(everyone), (count,))] * (torch.rand(count, 20) < torch.rand(count, 1))
    x = torch.maximum(x, (torch.rand(count, 20) < 0.15 * torch.rand(count, 1)).float())
    satisfiable = (x @ (everyone.T @ everyone == 0).float() * x).sum(1) == 0
    return x, torch.cat([x, satisfiable[:, None]], 1)


class Atoms(nn.Module):
    """The paper's 190 gates. Its 21 outputs read the atoms too, without which the flag was not learnt."""

    def __init__(self) -> None:
        super().__init__()
        self.pairs, self.last = MaximalPredicateLayer(20), nn.Linear(210, 21)

    def truths(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.pairs(x)], 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.truths(x))


def drawn_from(x: Tensor, y: Tensor, batch: int) -> Batches:
    def batches() -> tuple[Tensor, Tensor]:
        chosen = torch.randint(len(x), (batch,))
        return x[chosen], y[chosen]

    return batches


def atoms(work: Path) -> Targets:
    loss, options = functional.binary_cross_entropy_with_logits, {"betas": (0.9, 0.99), "eps": 1e-12}

    def sharpened(model: nn.Module, last: nn.Linear, x: Tensor, y: Tensor) -> nn.Module:
        """Adam is slow to grow weights that already separate the rows, so try them larger."""
        with torch.no_grad():
            logits = model(x)
            scale = min((1, 2, 4), key=lambda scale: loss(scale * logits, y))
            for weights in last.parameters():
                weights *= scale
        return model

    def run() -> tuple:
        (x, y), test = atom_rows(200_000), atom_rows(20_000)
        freeze_logic(logic := fit(Atoms(), drawn_from(x, y, 256), loss, 1000, 0.03, **options))
        # Gates that share an atom are much alike, so the last layer learns from their whitened truths.
        mean = (truths := logic.truths(x)).mean(0)
        variances, axes = torch.linalg.eigh(truths[:30_000].T.cov())
        whitening = axes * (variances + 1e-4).rsqrt() @ axes.T
        last = fit(nn.Linear(210, 21), drawn_from((truths - mean) @ whitening, y, 256), loss, 9000, 0.1, **options)
        logic.last.weight.data = last.weight.data @ whitening
        logic.last.bias.data = last.bias.data - logic.last.weight.data @ mean
        plain = fit(dense(20, 40, 40, 40, 21), drawn_from(x, y, 256), loss, 10_000, 0.01, **options)
        models = sharpened(logic, logic.last, x, y), sharpened(plain, plain[-1], x, y)
        return logic, *(loss(model(test[0]).double(), test[1].double()).item() for model in models)

    models, ours, theirs = over_seeds(3, run)
    (rows, _), (x, y) = atom_rows(20_000), atom_rows(20_000)
    answers, luts = in_rtl(models[0], rows, x, work / "atoms", bits=10)
    print_result(
        "20 atoms, BCE", "9.9e-07, 3.8e-06", ours, theirs, rtl := loss(answers.double(), y.double()).item(), luts
    )
    yield "20 atoms: BCE 1e-6", max(np.mean(ours), rtl) <= 1e-6


SPAN = 500
MOST_PARITY_STEPS = 7500


def branched(x: Tensor) -> Tensor:
    return torch.where(x < -200, x, torch.where(x < 200, -x, 2 * x))


class Piecewise(nn.Module):
    """The paper's network: x times a Logic Core of x. ``steepness`` sharpens its predicates as it trains."""

    def __init__(self) -> None:
        super().__init__()
        self.core = nn.Sequential(LogicCore(1, 3, 2), nn.Sigmoid(), nn.Linear(2, 2))
        self.last, self.steepness = nn.Linear(2, 1, bias=False), 10.0
        thresholds, _, gates, _ = self.core[0]
        thresholds.weight.data = thresholds.weight.data.sign()
        thresholds.bias.data.uniform_(-0.8, 0.8)
        gates.theta.data.uniform_()
        thresholds.register_forward_hook(lambda _, __, sums: sums * self.steepness)

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.core(x / SPAN) * x)


def piecewise(work: Path) -> Targets:
    def batches(count: int = 512) -> tuple[Tensor, Tensor]:
        x = SPAN * (2 * torch.rand(count, 1) - 1)
        return x, branched(x)

    def run() -> tuple:
        (x, y), check = batches(100_000), batches(2000)
        starts = [fit(Piecewise(), batches, functional.mse_loss, 300, 0.05) for _ in range(10)]
        logic = min(starts, key=lambda start: functional.mse_loss(start(check[0]), check[1]))
        for stage in range(6):
            logic.steepness = 10 * 3.0**stage
            harden(logic, stage > 0)
            fit(logic, batches, functional.l1_loss if stage else functional.mse_loss, 700, 0.03 / 2.5**stage)
        plain = dense(1, 32, 32, 1)
        fit(plain, lambda: tuple(part / SPAN for part in batches()), functional.l1_loss, 6000, 0.01)
        return logic, functional.l1_loss(logic(x), y).item(), functional.l1_loss(SPAN * plain(x / SPAN), y).item()

    models, ours, theirs = over_seeds(5, run)
    x, y = batches(100_000)
    answers, luts = in_rtl(models[0], batches(20_000)[0], x, work / "piecewise", bits=13)
    print_result("Piecewise, MAE", "1.78, 94", ours, theirs, rtl := functional.l1_loss(answers, y).item(), luts)
    yield "piecewise: MAE 0.5", max(*ours, rtl) <= 0.5


def parity_rows(fair: bool) -> tuple[Tensor, Tensor]:
    """Unless its bits are fair, each row has its own share of ones, so that a wrong gate shows in the gradient."""
    x = (torch.rand(256, 20) < (0.5 if fair else torch.rand(256, 1) ** 2)).float()
    return x, x.sum(1, keepdim=True) % 2


def learnt_parity(fair: bool) -> tuple[nn.Module, int]:
    """The paper's layers and rate, and its switch to hard gates. It stops after 20 batches with no error."""
    logic = nn.Sequential(*(MinimalPredicateLayer(width) for width in (20, 10, 5, 3, 2)))
    optimiser, steps, right = torch.optim.Adam(logic.parameters(), 0.1, fused=True), 0, 0
    while right < 20 and steps <= MOST_PARITY_STEPS:
        for layer in logic if steps % 500 == 0 and not right else ():  # about one start in ten gets stuck
            layer.theta.data.uniform_()
        x, y = parity_rows(fair)
        optimiser.zero_grad()
        (loss := functional.mse_loss(logic(x), y)).backward()
        optimiser.step()
        for layer in logic:
            layer.theta.data.clamp_(0, 1)  # far outside, its gradient vanishes
        harden(logic, bool(loss < 0.1))
        steps, right = steps + 1, right + 1 if loss == 0 else 0
    return logic, steps


def parity(work: Path) -> Targets:
    every = (torch.arange(1 << 20)[:, None] >> torch.arange(20) & 1).float()
    sample, odd = every[::97], every.sum(1, keepdim=True) % 2

    def run() -> tuple:
        logic, steps = learnt_parity(fair=False)
        answers, luts = in_rtl(logic, sample, every, work / "parity")
        return steps, int((answers != odd).sum()), luts

    def plain() -> tuple:
        model = fit(dense(20, 64, 64, 1), partial(parity_rows, False), functional.mse_loss, MOST_PARITY_STEPS, 0.01)
        return (((model(sample) > 0.5) != odd[::97]).float().mean().item(),)

    (steps, errors, luts), (theirs,) = over_seeds(10, run), over_seeds(3, plain)
    solved = [count <= MOST_PARITY_STEPS for count in over_seeds(3, partial(learnt_parity, fair=True))[1]]
    print_head("Exact in RTL", "Steps, mean", "Most", "LUT4, estimated", "Solved from fair bits", "Dense, rows wrong")
    print_row(
        f"{errors.count(0)} of 10",
        f"{np.mean(steps):.0f}",
        max(steps),
        luts[0],
        f"{sum(solved)} of 3",
        f"{np.mean(theirs):.0%}",
    )
    yield "parity: exact on 10 of 10 seeds in 7,500 steps", not any(errors) and max(steps) <= MOST_PARITY_STEPS


def main() -> int:
    parts = {part.__name__: part for part in (operations, atoms, piecewise, parity)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    return verdicts(partial(parts[name], arguments.work) for name in arguments.parts)


if __name__ == "__main__":
    raise SystemExit(main())
