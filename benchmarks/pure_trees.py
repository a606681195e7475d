"""Blind recovery of pure EML trees: the law search, Adam with Gumbel leaves, and plain enumeration.

python benchmarks/pure_trees.py [--runs 10]

The named targets are those of the first EML paper, with x and y from 1 to 3. The random ones are new for each run.
A tree counts as recovered if it matches to nine digits on fresh rows.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
import torch
from measuring import Targets, print_head, print_row, verdicts

from sheffer.laws import find_law
from sheffer.model import EmlTree

Tree = str | tuple["Tree", "Tree"]
Model = Callable[[np.ndarray], np.ndarray]
_TARGETS: dict[int, Tree] = {
    2: ("1", ("y", "x")),
    3: (("1", ("y", "x")), "1"),
    4: ("1", (("1", ("x", "y")), "1")),
    5: ("1", (("1", ("1", ("x", "y"))), "1")),
    6: ("1", ((("1", (("x", "y"), "1")), "1"), "1")),
}


def value(tree: Tree, rows: np.ndarray) -> np.ndarray:
    if isinstance(tree, str):
        return {"1": np.ones(len(rows)), "x": rows[:, 0], "y": rows[:, 1]}[tree] + 0j
    return np.exp(value(tree[0], rows)) - np.log(value(tree[1], rows) + 0j)


def _random_tree(depth: int, random: np.random.Generator) -> Tree:
    if not depth:
        return str(random.choice(["1", "x", "y"]))
    sides = _random_tree(depth - 1, random), _random_tree(min(depth - 1, random.integers(3)), random)
    return sides if random.random() < 0.3 else sides[::-1]


def _tame_tree(depth: int, rows: np.ndarray, random: np.random.Generator) -> Tree:
    """One that is real, moderate and not constant."""
    while True:
        y = value(tree := _random_tree(depth, random), rows)
        if np.abs(y).max() < 1e3 and not y.imag.any() and y.real.std() > 0.01:
            return tree


def by_search(x: np.ndarray, y: np.ndarray, depth: int, seed: int) -> Model:
    return find_law(x, y, effort=0.22, seed=seed).law


def by_adam(x: np.ndarray, y: np.ndarray, depth: int, seed: int) -> Model:
    """The paper's method, told the depth: one run of Adam, hardening and snapping."""
    torch.manual_seed(seed)
    tree, rows, wanted = EmlTree(2, depth, "gumbel").double(), torch.tensor(x[:64]), torch.tensor(y[:64, None])
    optimiser, steps = torch.optim.Adam(tree.parameters(), 0.1, fused=True), 1200
    for step in range(steps):
        tree.anneal(step / steps)
        optimiser.zero_grad()
        (tree(rows) - wanted).square().mean().log1p().backward()
        optimiser.step()
    tree.snap()
    return lambda rows: tree(torch.tensor(rows)).detach().numpy()[:, 0]


def by_enumeration(x: np.ndarray, y: np.ndarray, depth: int, seed: int) -> Model:
    """Every tree, by its number of nodes, on one row and then on all."""

    @cache
    def values(nodes: int) -> np.ndarray:
        if not nodes:
            return np.array([1, *x[0]], complex)
        pairs = ((values(left), values(nodes - 1 - left)) for left in range(nodes))
        return np.concatenate([(np.exp(a)[:, None] - np.log(b + 0j)).ravel() for a, b in pairs])

    def tree_at(nodes: int, place: int) -> Tree:
        for left in range(nodes):
            rights = len(values(nodes - 1 - left))
            if place < len(values(left)) * rights:
                return tree_at(left, place // rights), tree_at(nodes - 1 - left, place % rights)
            place -= len(values(left)) * rights
        return "1xy"[place]

    trees: Iterator[Tree] = (
        tree_at(nodes, place) for nodes in range(9) for place in np.flatnonzero(abs(values(nodes).real - y[0]) < 1e-9)
    )  # Nine nodes would take 5 GB.
    found = next((tree for tree in trees if np.allclose(value(tree, x).real, y, rtol=0, atol=1e-8)), "1")
    return lambda rows: value(found, rows).real


def recovered(runs: int, named: bool) -> Targets:
    print_head(f"Depth, {'named' if named else 'random'} trees", "Law search", "Adam and Gumbel", "Enumeration")
    for depth, target in _TARGETS.items():
        wins, seconds = np.zeros(3, int), np.zeros(3)
        for seed in range(runs):
            random = np.random.default_rng([depth, seed])
            x, fresh = random.uniform(1, 3, (2, 500, 2))
            tree = target if named else _tame_tree(depth, np.vstack([x, fresh]), random)
            for k, method in enumerate((by_search, by_adam, by_enumeration)):
                start, truth = time.process_time(), value(tree, fresh).real
                wins[k] += np.allclose(method(x, value(tree, x).real, depth, seed)(fresh), truth, 0, 1e-9 * truth.std())
                seconds[k] += time.process_time() - start
        print_row(depth, *(f"{won} of {runs}, {spent / runs:.2g} s" for won, spent in zip(wins, seconds, strict=True)))
        if named:
            yield f"90% at depth {depth}", wins[0] >= 0.9 * runs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    runs = parser.parse_args().runs
    torch.set_num_threads(1)
    with np.errstate(all="ignore"):
        return verdicts([partial(recovered, runs, True), partial(recovered, runs // 2, False)])


if __name__ == "__main__":
    raise SystemExit(main())
