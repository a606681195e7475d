"""The Feynman equations of a data folder, and rows for those who must learn them."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import sympy

from sheffer import Design

_ROWS = {"train": 16_000, "validation": 4_000, "test": 10_000}


@dataclass(frozen=True)
class Equation:
    name: str
    formula: str
    ranges: dict[str, tuple[float, float]]

    def sample(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Uniform rows, and their values by SymPy."""
        symbols = {name: sympy.Symbol(name) for name in self.ranges}
        function = sympy.lambdify(list(symbols.values()), sympy.sympify(self.formula, symbols | {"arcsin": sympy.asin}))
        x = random.uniform(*np.array(list(self.ranges.values())).T, (count, len(symbols)))
        return x, function(*x.T)

    def nrmse(self, design: Design) -> float:
        """Against SymPy, on rows that sheffer has not seen."""
        x, y = self.sample(1_000_000, np.random.default_rng(7))
        answers = design.predict(x[:, [list(self.ranges).index(port.name) for port in design.inputs]])[:, 0]
        return float(np.sqrt(np.mean((answers - y) ** 2)) / y.std())

    def standardised_rows(self) -> dict[str, np.ndarray]:
        """x_train, y_train and so on, scaled by the training rows."""
        random = np.random.default_rng(0)
        parts = {part: self.sample(count, random) for part, count in _ROWS.items()}
        return {
            f"{side}_{part}": (values - train.mean(axis=0)) / train.std(axis=0)
            for part, pair in parts.items()
            for side, values, train in zip("xy", pair, parts["train"], strict=True)
        }

    def measurements(self, count: int = 2000, noise: float = 0.0, seed: int = 0) -> dict[str, np.ndarray]:
        """x and y, with Gaussian noise of that share of y's RMS; and x_test and y_test, which have none."""
        random = np.random.default_rng(seed)
        (x_test, y_test), (x, y) = self.sample(10_000, random), self.sample(count, random)
        y = y + noise * np.sqrt(np.mean(y**2)) * random.normal(size=count)
        return {"x": x, "y": y, "x_test": x_test, "y_test": y_test}

    def words(self) -> list[str]:
        return [
            f"--formula={self.formula}",
            "--range",
            *(f"{name}={low}:{high}" for name, (low, high) in self.ranges.items()),
        ]


COULOMB = Equation("Coulomb", "q1*q2/(4*pi*eps*r**2)", dict.fromkeys(("q1", "q2", "eps", "r"), (1.0, 5.0)))


def feynman(data: Path) -> list[Equation]:
    with (data / "feynman/equations.csv").open() as file:
        rows = list(csv.DictReader(file))
    return [
        Equation(
            row["name"],
            row["formula"],
            {
                name: tuple(map(float, ends.split(":")))
                for name, ends in (word.split("=") for word in row["variables"].split())
            },
        )
        for row in rows
    ]


def drawn(data: Path, count: int = 8) -> list[Equation]:
    """Some, by a fixed seed."""
    equations = feynman(data)
    return [equations[k] for k in sorted(np.random.default_rng(0).choice(len(equations), count, replace=False))]
