"""The smallest tanh network that fits an equation, as a formula for the same back end."""

from itertools import pairwise

import numpy as np
from equations import Equation
from scipy.optimize import least_squares

MOST_WEIGHTS = 130
_HIDDEN = [(n,) for n in (2, 3, 4, 5, 6, 8, 10, 12, 16)] + [
    (2, 2),
    (3, 2),
    (3, 3),
    (4, 2),
    (4, 3),
    (4, 4),
    (6, 3),
    (6, 6),
    (8, 8),
]
_ROWS = 3000
_DECAY = 3e-4  # large weights that cancel would need wide wires


def _layers(weights: np.ndarray, sizes: tuple[int, ...]) -> list[np.ndarray]:
    """A matrix for each layer, with its biases in the last row."""
    parts = np.split(weights, np.cumsum([(a + 1) * b for a, b in pairwise(sizes)])[:-1])
    return [part.reshape(-1, size) for part, size in zip(parts, sizes[1:], strict=True)]


def forward(layers: list[np.ndarray], x: np.ndarray) -> list[np.ndarray]:
    values = [x]
    for layer in layers:
        total = values[-1] @ layer[:-1] + layer[-1]
        values.append(total if layer is layers[-1] else np.tanh(total))
    return values


def fitted_layers(sizes: tuple[int, ...], x: np.ndarray, y: np.ndarray, seed: int) -> list[np.ndarray]:
    count, decay = sum((a + 1) * b for a, b in pairwise(sizes)), _DECAY * np.sqrt(len(x))

    def residuals(weights: np.ndarray) -> np.ndarray:
        return np.concatenate([forward(_layers(weights, sizes), x)[-1].T.ravel() - y.T.ravel(), decay * weights])

    def slopes(layers: list[np.ndarray], output: np.ndarray) -> np.ndarray:
        values, slope, blocks = forward(layers, x), np.tile(output, (len(x), 1)), []
        for layer, inputs in zip(layers[::-1], values[-2::-1], strict=True):
            blocks.append((np.column_stack([inputs, np.ones(len(x))])[:, :, None] * slope[:, None]).reshape(len(x), -1))
            slope = slope @ layer[:-1].T * (1 - inputs**2)
        return np.hstack(blocks[::-1])

    def jacobian(weights: np.ndarray) -> np.ndarray:
        outputs = (slopes(_layers(weights, sizes), output) for output in np.eye(sizes[-1]))
        return np.vstack([*outputs, decay * np.eye(count)])

    start = np.random.default_rng(seed).normal(0, 0.4, count)
    return _layers(least_squares(residuals, start, jacobian, method="lm", max_nfev=200).x, sizes)


def smallest_network(equation: Equation, target: float) -> tuple[str, float, tuple[int, ...]] | None:
    """Its formula, its NRMSE on validation rows, and its hidden widths. None if MOST_WEIGHTS are too few."""
    random = np.random.default_rng(0)
    (x, y), (checks, truth) = equation.sample(_ROWS, random), equation.sample(100_000, random)
    shapes = {
        (x.shape[1], *hidden, 1): sum((a + 1) * b for a, b in pairwise((x.shape[1], *hidden, 1))) for hidden in _HIDDEN
    }
    for sizes in sorted((sizes for sizes in shapes if shapes[sizes] <= MOST_WEIGHTS), key=shapes.get):
        for seed in range(2):
            layers = fitted_layers(sizes, (x - x.mean(axis=0)) / x.std(axis=0), y / y.std(), seed)
            layers[0][:-1] /= x.std(axis=0)[:, None]
            layers[0][-1] -= x.mean(axis=0) @ layers[0][:-1]
            layers[-1] *= y.std()
            error = float(np.sqrt(np.mean((forward(layers, checks)[-1][:, 0] - truth) ** 2)) / truth.std())
            if error <= target:
                names = list(equation.ranges)
                for layer in layers:
                    sums = [
                        " + ".join(
                            [*(f"{w:.7g}*{name}" for w, name in zip(unit, names, strict=False)), f"{unit[-1]:.7g}"]
                        )
                        for unit in layer.T
                    ]
                    names = [f"tanh({text})" for text in sums]
                return sums[0], error, sizes[1:-1]
    return None
