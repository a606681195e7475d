"""Taking a zero out of a function of one value, so that it can cancel against a divisor's."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Polynomial
from numpy.polynomial.polynomial import polyval

from sheffer.cells import Graph, kinds
from sheffer.cells.elementary import ELEMENTARY
from sheffer.cells.kinds import Array

_NODES, _TERMS = 64, 24
_HIGHEST_ORDER = 8
_NEGLIGIBLE = 1e-12  # of the largest coefficient


@dataclass(frozen=True)
class Zero:
    """Near it, a function is ``(v - centre)**order`` times a power ``series`` of ``(v - centre) / radius``."""

    centre: float
    order: int
    radius: float
    series: tuple[float, ...]

    def is_all_of(self, function: Graph, ends: tuple[float, float]) -> bool:
        """Whether the function is that power everywhere. One with a kink can be so only near the zero."""
        if len(self.series) > 1 or any(getattr(cell, "name", "") in ("abs", "ramp") for cell in function.cells):
            return False
        points = np.linspace(*ends, 65)
        power = self.series[0] * (points - self.centre) ** self.order
        return bool(np.abs(function.evaluate(points[:, None])[:, 0] - power).max() <= 1e-9 * np.abs(power).max())


def cores_of(graph: Graph) -> list[int]:
    """The cells through which all inputs pass on their way to the last cell, deepest first."""
    frontier, cores = {len(graph.cells) - 1}, []
    while not isinstance(cell := graph.cells[max(frontier)], kinds.Input):
        frontier.remove(max(frontier))
        frontier.update(source for source in cell.sources if not isinstance(graph.cells[source], kinds.Const))
        cores += list(frontier) * (len(frontier) == 1)
    return cores[::-1]


def zero_near(function: Graph, guess: float, ends: tuple[float, float]) -> Zero | None:
    """The zero at about ``guess``, if there is one, from the Taylor series that Cauchy's integral gives."""
    circle = np.exp(2j * np.pi * (np.arange(_NODES) + 0.5) / _NODES)
    for radius in 2 * max(ends[1] - ends[0], 1) * 0.5 ** np.arange(60):
        terms = np.fft.fft(_continued(function, guess + radius * circle)) / _NODES * circle[0] ** -np.arange(_NODES)
        noise = _NEGLIGIBLE * np.abs(terms).max()
        if 0 < noise < np.inf and np.abs(terms[_TERMS:]).max() < noise / 10:
            taylor = Polynomial(terms[:_TERMS].real)
            near = np.linspace(guess - radius / 2, guess + radius / 2, 33).clip(*ends)
            # A kink can have a smooth continuation, which is then not the function.
            misfit = np.abs(taylor((near - guess) / radius) - function.evaluate(near[:, None])[:, 0]).max()
            return _zero_of(taylor, guess, float(radius), noise) if misfit < 1e3 * noise else None
    return None


def _zero_of(taylor: Polynomial, origin: float, radius: float, noise: float) -> Zero | None:
    for order in range(_HIGHEST_ORDER, 0, -1):
        root, simple = 0.0, taylor.deriv(order - 1)
        for _ in range(8):
            root -= simple(root) / simple.deriv()(root)
        terms = np.pad(taylor(Polynomial([root if abs(root) < 0.01 else 0, 1])).coef, (0, _TERMS))
        if np.abs(terms[:order]).max() < noise and abs(terms[order]) > 1e3 * noise:
            series = np.trim_zeros(np.where(np.abs(terms) > noise / 1e3, terms, 0)[order:], "b")
            centre = origin + radius * root * (abs(root) < 0.01)
            centre = float(f"{centre:.13g}") if abs(centre) > 1e-13 * radius else 0.0
            return Zero(
                centre, order, radius / 2, tuple((series / radius**order * 0.5 ** np.arange(len(series))).tolist())
            )
    return None


def _continued(function: Graph, points: Array) -> Array:
    """The function at complex points around a real one."""
    values: list[Array] = []
    for cell in function.cells:
        sources = [values[source] for source in cell.sources]
        match cell:
            case kinds.Input():
                value = points
            case kinds.Const():
                value = np.full_like(points, cell.value)
            case kinds.Sum() | kinds.Mul() | kinds.Exp():
                value = cell.apply(*sources)
            case kinds.Ln():
                value = np.log(sources[0] * np.copysign(1, sources[0].real.mean()))
            case kinds.Function():
                value = ELEMENTARY[cell.name].formula(sources[0]) + 0j
            case kinds.Limit():
                within = (sources[1] - cell.centre) / cell.radius
                value = np.where(np.abs(within) < 1, polyval(within, cell.series), sources[0])
            case _:
                value = points * np.nan
        values.append(value)
    return values[-1]
