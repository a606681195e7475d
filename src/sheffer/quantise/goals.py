"""Error targets, and the rows and bounds by which a circuit is held to them."""

import math
from dataclasses import dataclass

import numpy as np

from sheffer.cells import Design, Graph, kinds
from sheffer.cells.elementary import ELEMENTARY
from sheffer.cells.intervals import extreme
from sheffer.cells.kinds import Array
from sheffer.cells.rewrites import split_eml
from sheffer.quantise.bounds import Prover, Tolerance, exhausted
from sheffer.quantise.record import Circuit

_DESIGN_ROWS = 1 << 13
_CHECK_ROWS = 1 << 17
_OTHERS_ROWS = 100_000  # the target should hold for someone who checks it on this many rows of their own
_QUICK_BITS = 13  # of input codes, which take less time to try than to bound
_CLIMBERS = 32


@dataclass(frozen=True)
class Goal:
    """What each output must meet: an NRMSE over uniform inputs, and a tolerance for all inputs."""

    nrmse: float | None = None
    tolerance: Tolerance | None = None

    def __str__(self) -> str:
        if not self.tolerance:
            return f"{self.nrmse:g}"
        terms = ((self.tolerance.absolute, ""), (self.tolerance.relative, "·|y|"))
        bound = " + ".join(f"{size:g}{unit}" for size, unit in terms if size)
        return f"NRMSE {self.nrmse:g} and {bound}" if self.nrmse else bound


def weighted_rows(box: Array, count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Rows that lean to the ends of the ranges, where tails are, and weights that make them uniform."""
    fractions = random.random((box.shape[1], count))
    fractions[:, ::2] = np.sin(fractions[:, ::2] * np.pi / 2) ** 2
    density = np.exp(-np.log(np.pi * np.sqrt(fractions * (1 - fractions)) + 1e-30).sum(axis=0).clip(-300))
    weights = 1 / (1 + density)
    return box[0] + (box[1] - box[0]) * fractions.T, weights / weights.sum()


class Judge:
    """Says what share of its goal a circuit's error takes. ``graph`` is the truth."""

    def __init__(self, graph: Graph, box: Array, goal: Goal, random: np.random.Generator) -> None:
        self.graph, self.box, self.goal = graph, box, goal
        self._rows, self._weights = weighted_rows(box, _CHECK_ROWS, random)
        self.truth = graph.evaluate(self._rows)
        with np.errstate(all="ignore"):
            squares = (self.truth - self._weights @ self.truth) ** 2
            self.deviations = np.sqrt(self._weights @ squares)
            self._spreads = squares / self.deviations**2
        self._random = random

    def zero(self) -> Array | None:
        """An input at which an output is zero, if there is one."""
        for output, values in zip(self.graph.outputs, self.truth.T, strict=True):
            if values.min() <= 0 <= values.max():
                return self._rows[np.abs(values).argmin()]
            nearest = extreme(self.graph, output, self.box, largest=bool(values[0] < 0), zero_matters=True)
            if nearest.reached * values[0] <= 0 or (
                nearest.bound * values[0] <= 0 and abs(nearest.reached) < 1e-15 * self.deviations.min()
            ):
                return nearest.point
        return None

    def design_rows(self) -> tuple[Array, Array]:
        """Rows to size a circuit on, and what each output's squared error is worth on each."""
        rows, weights = weighted_rows(self.box, _DESIGN_ROWS, self._random)
        worth = weights[:, None] / (self.goal.nrmse * self.deviations) ** 2 if self.goal.nrmse else 0
        if not (tolerance := self.goal.tolerance):
            return rows, np.asarray(worth)
        hard = self._near_poles(rows, tolerance)
        rows, worth = np.concatenate([rows, hard]), np.pad(worth, [(0, len(hard)), (0, 0)]) if self.goal.nrmse else 0
        return rows, worth + np.nan_to_num(1 / tolerance.allowed(self.graph.evaluate(rows)) ** 2, posinf=0) / len(rows)

    def _near_poles(self, rows: Array, tolerance: Tolerance) -> Array:
        """Rows ever nearer to a pole or to a zero of an output, for as long as that changes an output."""
        graph, found = split_eml(self.graph), [rows[:0]]
        levels = [(output, 0.0) for output in graph.outputs] * bool(tolerance.relative)
        levels += [(cell.sources[0], 0.0) for cell in graph.cells if isinstance(cell, kinds.Ln)]
        levels += [
            (cell.sources[0], edge)
            for cell in graph.cells
            if isinstance(cell, kinds.Function)
            for edge in ELEMENTARY[cell.name].domain
            if math.isfinite(edge)
        ]
        for place, level in levels[:32]:
            part = Graph.pruned(graph.cells, [place])
            distances = np.abs(part.evaluate(rows)[:, 0] - level)
            path, start = [rows[np.argsort(distances)[: 8 * _CLIMBERS : 8]]], np.nanmedian(distances)
            for reach in 0.6 ** np.arange(5, 65):
                tries = (
                    path[-1] + reach * np.ptp(self.box, axis=0) * self._random.normal(size=(8, *path[-1].shape))
                ).clip(*self.box)
                tries[0] = path[-1]
                distances = np.abs(part.evaluate(tries.reshape(-1, rows.shape[1]))[:, 0] - level).reshape(8, -1)
                path.append(tries[distances.argmin(axis=0), np.arange(_CLIMBERS)])
            if distances.min() < 0.01 * start:
                values = graph.evaluate(np.concatenate(path)).reshape(len(path), _CLIMBERS, -1)
                with np.errstate(invalid="ignore"):
                    moving = (np.abs(values - values[-1]) > tolerance.allowed(values[-1]) / 4).any(axis=2)
                found.append(np.unique(np.array(path)[moving & np.isfinite(values).all(axis=2)], axis=0))
        return np.concatenate(found)[:: 1 + sum(map(len, found)) // _DESIGN_ROWS]

    def nrmse_shares(self, design: Design) -> Array:
        """With three standard errors of the ratio to the deviation added, for luck here and on others' rows."""
        if not self.goal.nrmse:
            return np.zeros(len(design.outputs))
        weights = self._weights
        squares = ((design.predict(self._rows) - self.truth) / self.deviations) ** 2
        mean = weights @ squares
        luck = (weights * (weights + 1 / _OTHERS_ROWS)) @ (squares - mean * self._spreads) ** 2
        return np.sqrt(mean + 3 * np.sqrt(luck)) / self.goal.nrmse


class Trial:
    """The judging of one search's circuits. ``proved`` has each design's share of the tolerance, by output."""

    def __init__(self, judge: Judge) -> None:
        self.judge, self.proved = judge, dict[Design, Array]()
        self.prover = Prover(judge.box, judge.goal.tolerance) if judge.goal.tolerance else None

    def __call__(self, circuit: Circuit) -> float:
        shares = self.judge.nrmse_shares(circuit.design)
        if self.prover:
            bound = self.prover.bound(circuit, 6 if self.proved else 40)
            tried = exhausted(circuit, [self.prover.tolerance], _QUICK_BITS)
            self.proved[circuit.design] = bound = bound if tried is None else np.minimum(bound, tried[0])
            shares = np.maximum(shares, bound)
        return float(shares.max())

    def reweighed(self, circuit: Circuit, rows: Array, weights: Array) -> Array:
        """Weights that lean further to the rows and outputs on which the circuit is nearest to failing."""
        shares = self.judge.nrmse_shares(circuit.design) + np.zeros_like(weights)
        if self.prover:
            shares = np.maximum(shares, self.prover.at(circuit, rows))
        shares = np.nan_to_num(shares, nan=0, posinf=0)
        strain = 0.02 + (shares / (shares.max() or 1)) ** 3
        allowed = (
            self.prover.tolerance.allowed(self.judge.graph.evaluate(rows)) if self.prover else self.judge.deviations
        )
        mass = np.nan_to_num(weights * allowed**2, posinf=0)
        return weights * strain * mass.sum() / (mass * strain).sum()
