"""Deduction by training, against LTNtorch; and how time and memory grow.

Usage: python benchmarks/relations.py [closure] [growth]
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import ltn
import measuring
import numpy as np
import torch
from ltn import fuzzy_ops as ops
from measuring import Targets, print_head, print_row, verdicts
from scipy.sparse.csgraph import shortest_path
from torch import nn

import sheffer

SEEDS = range(100, 110)
TAXONOMY_AXIOMS = ("sub(a, b) and sub(b, c) -> sub(a, c)", "not sub(a, a)", "sub(a, b) -> not sub(b, a)")
FAMILY_AXIOMS = (
    "parent(a, b) -> ancestor(a, b)",
    "ancestor(a, b) and parent(b, c) -> ancestor(a, c)",
    "not parent(a, a)",
    "not ancestor(a, a)",
    "parent(a, b) -> not parent(b, a)",
    "ancestor(a, b) -> not ancestor(b, a)",
)


@dataclass(frozen=True)
class Task:
    edges: np.ndarray
    given: str
    asked: str
    axioms: tuple[str, ...]

    def lines(self) -> list[str]:
        return [f"{self.given}(n{a:03}, n{b:03})" for a, b in np.argwhere(self.edges)] + list(self.axioms)

    def scores(self, found: np.ndarray) -> tuple[float, float]:
        """F1 on the closure, and on the pairs that are no edge."""
        distances = shortest_path(self.edges)
        truth = np.isfinite(distances) & (distances > 0)
        pairs = ((found, truth), (found[~self.edges], truth[~self.edges]))
        whole, inferred = (2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs)
        return whole, inferred


def taxonomy(parents: list[int]) -> Task:
    edges = np.zeros((len(parents) + 1,) * 2, bool)
    edges[np.arange(1, len(edges)), parents] = True
    return Task(edges, "sub", "sub", TAXONOMY_AXIOMS)


def random_taxonomy(seed: int, classes: int = 25) -> Task:
    random = np.random.default_rng(seed)
    return taxonomy([random.integers(k) for k in range(1, classes)])


def family(parents: dict[int, list[int]]) -> Task:
    edges = np.zeros((17, 17), bool)
    for child, own in parents.items():
        edges[own, child] = True
    return Task(edges, "parent", "ancestor", FAMILY_AXIOMS)


def random_family(seed: int) -> Task:
    """Of 17 people, 14 have an earlier one as a parent, and 8 of those have two. The first three are all parents."""
    random = np.random.default_rng(seed)
    couples = random.choice(range(3, 17), 8, replace=False)
    parents = {k: list(random.choice(k, 1 + (k in couples), replace=False)) for k in range(3, 17)}
    task = family(parents)
    return task if task.edges[:3].any(axis=1).all() else random_family(seed + 1000)


def tasks() -> dict[str, list[Task]]:
    """The first two have the sizes of those in Bianchi and Hitzler's paper, whose own are only drawn."""
    levels = [0, 0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8, 8, 10, 12, 12, 14, 16]
    couples = {(0, 1): (6, 7), (2, 3): (8, 9), (4, 5): (10,), (7, 8): (11, 12), (9, 10): (13, 14), (12, 13): (15, 16)}
    return {
        "Taxonomy": [taxonomy(levels)],
        "Family": [family({child: list(pair) for pair, children in couples.items() for child in children})],
        "Random taxonomies": list(map(random_taxonomy, SEEDS)),
        "Random families": list(map(random_family, SEEDS)),
    }


def ours(task: Task, closed_world: bool = True) -> np.ndarray:
    with TemporaryDirectory() as out:
        sheffer.train(facts=task.lines(), closed_world=closed_world, out=out)
        return sheffer.query(out, f"{task.asked}(x, y)", everything=True).holds.to_numpy().reshape(task.edges.shape)


class NeuralTensor(nn.Module):
    def __init__(self, size: int, slices: int) -> None:
        super().__init__()
        self.blocks = nn.Parameter(0.1 * torch.randn(2 * size, slices * 2 * size) / size)
        self.lines, self.last = nn.Linear(2 * size, slices), nn.Linear(slices, 1)

    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        both = torch.cat([a, b], 1)
        squares = ((both @ self.blocks).reshape(len(both), -1, both.shape[1]) * both[:, None]).sum(-1)
        return self.last((squares + self.lines(both)).tanh()).sigmoid()


def peer(task: Task, steps: int, prior: float) -> np.ndarray:
    """LTNtorch's usual operators and loop, with the paper's smaller network. A ``prior`` adds `not p(a, b)`."""
    torch.manual_seed(0)
    vectors = nn.Parameter(torch.randn(len(task.edges), 10))
    named = {name: ltn.Predicate(NeuralTensor(10, 10)) for name in (task.given, task.asked)}
    given, asked = named[task.given], named[task.asked]
    both, implies, no = map(ltn.Connective, (ops.AndProd(), ops.ImpliesReichenbach(), ops.NotStandard()))
    every, together = ltn.Quantifier(ops.AggregPMeanError(2), "f"), ops.SatAgg()
    optimiser = torch.optim.Adam([vectors, *nn.ModuleList(named.values()).parameters()], 0.01)
    starts, ends = np.nonzero(task.edges)
    for _ in range(steps):
        a, b, c = (ltn.Variable(name, vectors) for name in "abc")
        s, e = ltn.diag(ltn.Variable("s", vectors[starts]), ltn.Variable("e", vectors[ends]))
        truths = [every([s, e], given(s, e)), every([a, b, c], implies(both(asked(a, b), given(b, c)), asked(a, c)))]
        truths += [every([a, b], implies(given(a, b), asked(a, b)))] if given is not asked else []
        for own in named.values():
            truths += [every(a, no(own(a, a))), every([a, b], implies(own(a, b), no(own(b, a))))]
        loss = 1 - together(*truths)
        if prior:
            loss = loss + prior * sum(own(a, b).value.mean() for own in named.values())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return (asked(ltn.Variable("a", vectors), ltn.Variable("b", vectors)).value >= 0.5).numpy()


def closure() -> Targets:
    torch.set_num_threads(1)
    ways: dict[str, Callable[[Task], np.ndarray]] = {
        "sheffer": ours,
        "sheffer, `--open-world`": lambda task: ours(task, False),
        "LTNtorch, 200 steps": lambda task: peer(task, 200, 0),
        "LTNtorch, 1,000 steps, prior 0.03": lambda task: peer(task, 1000, 0.03),
        "LTNtorch, 1,000 steps, prior 0.1": lambda task: peer(task, 1000, 0.1),
    }
    ours(random_taxonomy(0))  # Imports are not timed, on either side.
    print_head("Facts", "Trainer", "F1, closure", "Worst", "F1, inferred", "Worst", "Seconds")
    for name, group in tasks().items():
        seconds = {}
        for way, train in ways.items():
            start = time.perf_counter()
            scores = np.array([task.scores(train(task)) for task in group])
            seconds[way] = (time.perf_counter() - start) / len(group)
            figures = (f"{value:.2f}" for own in scores.T for value in (own.mean(), own.min()))
            print_row(name, way, *figures, f"{seconds[way]:.2f}")
            if train is ours:
                yield f"{name}: F1 of 0.95 and 0.9", bool((scores >= (0.95, 0.9)).all())
        yield f"{name}: half of LTNtorch's time", seconds["sheffer"] <= seconds["LTNtorch, 200 steps"] / 2


def growth() -> Targets:
    """Whole commands, with the import of torch. Each predicate has some facts, and implies the next."""
    print_head("Constants", "Predicates", "Arity", "Seconds", "MB")
    sizes = [(30, *own) for own in product((4, 30), (1, 2, 3))] + [(8, 4, 3), (64, 4, 3), (120, 4, 2), (500, 4, 2)]
    with TemporaryDirectory() as folder:
        path, random = Path(folder, "facts.txt"), np.random.default_rng(0)
        for constants, predicates, arity in sorted(sizes, key=lambda size: size[::-1]):
            terms = ", ".join("xyz"[:arity])
            rows = np.column_stack([np.arange(constants), random.integers(constants, size=(constants, 2))])[:, :arity]
            lines = [f"p{k % predicates}({', '.join(f'n{own:03}' for own in row)})" for k, row in enumerate(rows)]
            path.write_text("\n".join(lines + [f"p{k}({terms}) -> p{k + 1}({terms})" for k in range(predicates - 1)]))
            run = measuring.sheffer("train", "--facts", path, "-o", Path(folder, "out"))
            print_row(constants, predicates, arity, f"{run.seconds:.1f}", f"{run.peak_mb:.0f}")
        print()
        print_head("Classes in a taxonomy", "Groundings", "F1, closure", "F1, inferred", "Seconds", "MB")
        for classes in (50, 100, 200, 400):
            task = random_taxonomy(SEEDS[0], classes)
            path.write_text("\n".join(task.lines()))
            run = measuring.sheffer("train", "--facts", path, "-o", Path(folder, "out"))
            found = sheffer.query(Path(folder, "out"), "sub(x, y)", everything=True).holds.to_numpy()
            scores = (f"{own:.2f}" for own in task.scores(found.reshape(classes, classes)))
            print_row(classes, f"{classes**3:,}", *scores, f"{run.seconds:.1f}", f"{run.peak_mb:.0f}")
            yield f"{classes} classes within 2 GB", run.peak_mb < 2000


if __name__ == "__main__":
    sys.exit(verdicts(part for part in (closure, growth) if part.__name__ in sys.argv or len(sys.argv) == 1))
