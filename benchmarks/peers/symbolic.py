"""Operon, a KAN or an EQL network on the same rows, in a time limit on one core. It runs in the peers' environment.

python benchmarks/peers/symbolic.py operon|kan|eql ROWS.npz RESULT.json [--seconds 60]

The result holds the predictions for x_test of the model that fits best, and every formula that the peer offers.
"""

import argparse
import json
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import sympy
import torch

Result = tuple[np.ndarray, list[str]]


def operon(x: np.ndarray, y: np.ndarray, tests: np.ndarray, seconds: float) -> Result:
    from pyoperon.sklearn import SymbolicRegressor

    model = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,exp,log,sin,cos,tanh,asin,sqrt,square,constant,variable",
        objectives=["r2", "length"],
        optimizer_iterations=3,
        max_length=30,
        population_size=500,
        generations=10**6,
        max_evaluations=10**9,
        model_selection_criterion="mean_squared_error",
        max_time=round(seconds),
        random_state=0,
    ).fit(np.asfortranarray(x), y)
    names = [f"x{k}" for k in range(x.shape[1])]
    front = [model.get_model_string(entry["tree"], 9, names).replace("^", "**") for entry in model.pareto_front_]
    return model.predict(np.asfortranarray(tests)), front


def kan(x: np.ndarray, y: np.ndarray, tests: np.ndarray, seconds: float) -> Result:
    """Two shapes, with and without products, on ever finer grids. The better is then made symbolic."""
    from kan import KAN

    torch.set_default_dtype(torch.float64)
    centre, scale = x.mean(axis=0), 2 * x.std(axis=0)
    rows, targets = torch.tensor((x - centre) / scale), torch.tensor(y / y.std())[:, None]
    held = len(y) // 10
    data = {"train_input": rows[held:], "train_label": targets[held:]}
    data |= {"test_input": rows[:held], "test_label": targets[:held]}
    best, start = (np.inf, None), time.process_time()
    for turn, hidden in enumerate(([2, 0], [2, 2])):
        model = KAN([x.shape[1], hidden, 1], grid=3, seed=turn, auto_save=False)
        for stage, grid in enumerate((3, 5, 10)):
            model = model.refine(grid) if stage else model
            model.auto_save = False  # which `refine` turns on
            while time.process_time() - start < 0.8 * seconds * (3 * turn + stage + 1) / 6:
                loss = model.fit(data, steps=3, update_grid=False, lamb=1e-4 * (not stage))["test_loss"][-1]
                if loss < best[0]:
                    with torch.no_grad():
                        best = loss, model, model(torch.tensor((tests - centre) / scale))[:, 0].numpy() * y.std()
            with suppress(RuntimeError):
                model.update_grid(data["train_input"])
    _, model, predictions = best
    with suppress(Exception):
        model(data["train_input"][:40])  # Matching functions to edges would take minutes on all the rows.
        model.auto_symbolic(lib=["x", "x^2", "1/x", "1/x^2", "sqrt", "exp", "log", "tanh", "sin"], verbose=0)
        while time.process_time() - start < seconds:
            model.fit(data, steps=2, update_grid=False)
        names = [f"x{k}" for k in range(x.shape[1])]
        return predictions, [str(model.symbolic_formula(names, [centre, scale])[0][0] * y.std())]
    return predictions, []


def _eql_forward(layers: list, values: list, stack, sin, cos) -> tuple:
    """A numerator and a denominator. Each hidden layer has two each of identity, sine and cosine, and four products."""
    for weights, biases in layers[:-1]:
        sums = values @ weights + biases
        values = stack([sums[:, :2], sin(sums[:, 2:4]), cos(sums[:, 4:6]), sums[:, 6:10] * sums[:, 10:]], 1)
    sums = values @ layers[-1][0] + layers[-1][1]
    return sums[:, 0], sums[:, 1]


def eql(x: np.ndarray, y: np.ndarray, tests: np.ndarray, seconds: float) -> Result:
    """Sahoo, Lampert and Martius's network with division: no penalty, then L1, then small weights held at zero."""
    scale, held, runs = np.abs(x).max(axis=0), len(y) // 10, []
    rows, targets = torch.tensor(x / scale).float(), torch.tensor(y / y.std()).float()
    for depth, penalty in ((1, 1e-4), (2, 1e-4), (2, 1e-5)):
        sizes = zip([x.shape[1]] + [10] * depth, [14] * depth + [2], strict=True)
        layers = [((torch.randn(a, b) / (a + b) ** 0.5).requires_grad_(), torch.zeros(b)) for a, b in sizes]
        layers[-1][1][1] = 1
        optimiser = torch.optim.Adam([part.requires_grad_() for layer in layers for part in layer], fused=True)
        start, masks = time.process_time(), None
        for step in count():
            if (done := (time.process_time() - start) / (seconds / 3)) >= 1:
                break
            optimiser.param_groups[0]["lr"] = 0.01 * min(1, 2.01 - 2 * done)
            batch, floor = torch.randint(held, len(y), (128,)), 0.5 / (1 + step / 50) ** 0.5
            above, below = _eql_forward(layers, rows[batch], torch.cat, torch.sin, torch.cos)
            loss = (above / below.clamp(min=floor) - targets[batch]).square().mean() + (floor - below).relu().mean()
            if 0.25 < done < 0.9:
                loss = loss + penalty * sum(weights.abs().sum() for weights, _ in layers)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            if done >= 0.9:
                masks = masks or [weights.abs() > 1e-3 for weights, _ in layers]
                for (weights, _), mask in zip(layers, masks, strict=True):
                    weights.data *= mask
        runs.append([[part.detach().double().numpy() for part in layer] for layer in layers])

    def answers(layers: list, rows: np.ndarray, sin=np.sin, cos=np.cos) -> np.ndarray:
        above, below = _eql_forward(layers, rows / scale, np.concatenate, sin, cos)
        return y.std() * above / below

    best = min(runs, key=lambda layers: np.mean((answers(layers, x[:held]) - y[:held]) ** 2))
    symbols = np.array([sympy.symbols(f"x:{x.shape[1]}")])
    return answers(best, tests), [str(answers(best, symbols, np.vectorize(sympy.sin), np.vectorize(sympy.cos))[0])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["operon", "kan", "eql"])
    parser.add_argument("rows", type=Path)
    parser.add_argument("result", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    rows, start = np.load(arguments.rows), time.process_time()
    peer = {"operon": operon, "kan": kan, "eql": eql}[arguments.peer]
    predictions, formulas = peer(rows["x"], rows["y"], rows["x_test"], arguments.seconds)
    result = {"seconds": time.process_time() - start, "formulas": formulas, "predictions": predictions.tolist()}
    arguments.result.write_text(json.dumps(result))


if __name__ == "__main__":
    main()
