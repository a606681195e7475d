"""Evaluating and fitting a law, in Numba: Levenberg–Marquardt under Student's t, which outliers hardly move.

A law comes as three tables and its constants. `nodes` has rows of function and end of terms; `terms`, of end of
factors and whether the scale is free; `factors`, of atom and whether the power is free. Atoms are the columns and then
the nodes. The constants are the scales and then the powers.
"""

import math

import numpy as np
from numba import njit

from sheffer.cells.kinds import Array

TAILS = 4.0
"""The degrees of freedom. Up to a fifth of the rows can be wild, and an exact law still has no error."""
_TINY = 1e-100  # stands in for zero, so that a product can be divided by its factors
# With forceinline, a first run and a cached one run the same instructions, and so round alike.
_kernel = njit(
    cache=True, forceinline=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"}
)


@_kernel
def _apply(function: int, sums: Array, values: Array, slopes: Array) -> None:
    for row in range(len(sums)):
        u = sums[row]
        if function == 0:
            value, slope = u, 1.0
        elif function == 1:
            value = slope = math.exp(u)
        elif function == 2:
            value, slope = math.log(abs(u)), 1 / u
        elif function == 3:
            value, slope = math.sin(u), math.cos(u)
        elif function == 4:
            value, slope = math.cos(u), -math.sin(u)
        elif function == 5:
            value = 1 - 2 / (math.exp(2 * u) + 1) if abs(u) > 0.1 else math.tanh(u)
            slope = 1 - value * value
        elif function == 6:
            value = math.asin(min(max(u, -1.0), 1.0))
            slope = 1 / math.sqrt(1 - u * u + 1e-12) if abs(u) < 1 else 0.0
        elif function == 7:
            value, slope = math.atan(u), 1 / (1 + u * u)
        else:
            rising = math.exp(u) / 2
            value, slope = rising + 0.25 / rising, rising - 0.25 / rising
        values[row], slopes[row] = _TINY if value == 0 else value, slope


@_kernel
def _forward(nodes: Array, terms: Array, factors: Array, constants: Array, atoms: Array, products: Array) -> None:
    """``atoms`` holds each atom's value, logarithm and slope. ``products`` gets each term without its scale."""
    values, logs, slopes = atoms[0], atoms[1], atoms[2]
    first, rows = len(values) - len(nodes), values.shape[1]
    logged, exponent, sums = np.zeros(len(values), np.bool_), np.empty(rows), np.empty(rows)
    term = factor = 0
    for node in range(len(nodes)):
        sums.fill(0.0)
        while term < nodes[node, 1]:
            product, curved = products[term], False
            product.fill(1.0)
            exponent.fill(0.0)
            while factor < terms[term, 0]:
                atom, power = factors[factor, 0], constants[len(terms) + factor]
                if not factors[factor, 1] and power == math.floor(power) and abs(power) <= 8:
                    for _ in range(int(power)):
                        for row in range(rows):
                            product[row] *= values[atom, row]
                    for _ in range(int(-power)):
                        for row in range(rows):
                            product[row] /= values[atom, row]
                else:
                    if atom >= first and not logged[atom]:
                        for row in range(rows):
                            logs[atom, row] = math.log(abs(values[atom, row]))
                    curved = logged[atom] = True
                    for row in range(rows):
                        exponent[row] += power * logs[atom, row]
                factor += 1
            for row in range(rows if curved else 0):
                product[row] *= math.exp(exponent[row])
            for row in range(rows):
                sums[row] += constants[term] * product[row]
            term += 1
        _apply(nodes[node, 0], sums, values[first + node], slopes[first + node])


@_kernel
def _backward(
    nodes: Array, terms: Array, factors: Array, constants: Array, atoms: Array, products: Array, weights: Array
) -> tuple[Array, Array, Array]:
    """The weighted output's slope in each constant, and in each node's sum; and the mean logarithm under each power.

    A power's slope is taken about that mean where the term's scale is free, since the two would otherwise form a
    long bent valley. `_moved` makes up for it.
    """
    values, logs, slopes = atoms[0], atoms[1], atoms[2]
    first, rows = len(values) - len(nodes), values.shape[1]
    effects, centres = np.zeros((len(nodes), rows)), np.zeros(len(constants))
    jacobian = np.empty((len(constants), rows))
    for row in range(rows):
        effects[-1, row] = weights[row]
    for node in range(len(nodes) - 1, -1, -1):
        for row in range(rows):
            effects[node, row] *= slopes[first + node, row]
        for term in range(nodes[node - 1, 1] if node else 0, nodes[node, 1]):
            own, scale = jacobian[term], constants[term]
            for row in range(rows):
                own[row] = effects[node, row] * products[term, row]
            for factor in range(terms[term - 1, 0] if term else 0, terms[term, 0]):
                atom, place = factors[factor, 0], len(terms) + factor
                if factors[factor, 1]:
                    centres[place] = centre = logs[atom].sum() / rows if terms[term, 1] else 0.0
                    for row in range(rows):
                        jacobian[place, row] = scale * own[row] * (logs[atom, row] - centre)
                if atom >= first:
                    gain = scale * constants[place]
                    for row in range(rows):
                        effects[atom - first, row] += gain * own[row] / values[atom, row]
    return jacobian, effects, centres


@_kernel
def _workspace(nodes: Array, terms: Array, columns: Array) -> tuple[Array, Array]:
    _, count, rows = columns.shape
    atoms = np.empty((3, count + len(nodes), rows))
    for kind in range(2):
        for column in range(count):
            for row in range(rows):
                atoms[kind, column, row] = columns[kind, column, row]
    return atoms, np.empty((len(terms), rows))


@_kernel
def traced(
    nodes: Array, terms: Array, factors: Array, constants: Array, columns: Array, weights: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """Each atom's value, each term without its scale, and what `_backward` gives. ``columns`` is x and ln|x|."""
    atoms, products = _workspace(nodes, terms, columns)
    _forward(nodes, terms, factors, constants, atoms, products)
    jacobian, effects, centres = _backward(nodes, terms, factors, constants, atoms, products, weights)
    return atoms[0], products, jacobian, effects, centres


@_kernel
def _solved(curvature: Array, gradient: Array, damping: float) -> Array:
    """By Cholesky's method, with Marquardt's scaling."""
    count = len(gradient)
    lower, step = np.zeros((count, count)), gradient.copy()
    for i in range(count):
        for j in range(i + 1):
            total = curvature[i, j] * (1 + damping) if i == j else curvature[i, j]
            for k in range(j):
                total -= lower[i, k] * lower[j, k]
            lower[i, j] = math.sqrt(max(total, damping * curvature[i, i]) + 1e-290) if i == j else total / lower[j, j]
        for k in range(i):
            step[i] -= lower[i, k] * step[k]
        step[i] /= lower[i, i]
    for i in range(count - 1, -1, -1):
        for k in range(i + 1, count):
            step[i] -= lower[k, i] * step[k]
        step[i] /= lower[i, i]
    return step


@_kernel
def _moved(terms: Array, constants: Array, free: Array, step: Array, centres: Array) -> Array:
    moved = constants.copy()
    for k in range(len(free)):
        moved[free[k]] += step[k]
    for term in range(len(terms)):
        shift = 0.0
        for place in range(len(terms) + (terms[term - 1, 0] if term else 0), len(terms) + terms[term, 0]):
            shift += (constants[place] - moved[place]) * centres[place]
        moved[term] *= math.exp(shift)
    return moved


@_kernel
def _spread(residuals: Array, variance: float, floor: float, tails: float, rounds: int) -> float:
    """The squared scale of the residuals, by a few rounds of a fixed point."""
    for _ in range(rounds):
        above = below = 0.0
        for residual in residuals:
            share = 1 / (tails * variance + residual * residual)
            above, below = above + share * residual * residual, below + share
        variance = max(above / below, floor * floor)
    return variance


@_kernel
def fit(
    nodes: Array,
    terms: Array,
    factors: Array,
    constants: Array,
    free: Array,
    columns: Array,
    y: Array,
    weights: Array,
    floor: float,
    tails: float,
    steps: int,
) -> tuple[Array, float, float, int]:
    """Better constants, their negative log-likelihood for each row, the residuals' scale, and the evaluations made.

    A scale below ``floor`` counts as that.
    """
    (atoms, products), rows, count = _workspace(nodes, terms, columns), len(y), len(free)
    residuals, shares = np.empty(rows), np.empty(rows)
    curvature, gradient, weighted = np.empty((count, count)), np.empty(count), np.empty(rows)
    _forward(nodes, terms, factors, constants, atoms, products)
    output, variance = atoms[0, -1], floor * floor
    for row in range(rows):
        residuals[row] = (y[row] - output[row]) * weights[row]
        variance += residuals[row] ** 2 / rows
    if not variance < 1e200:
        return constants, np.inf, np.inf, 1
    damping, evaluations, slow = 1e-4, 1, 0
    for _ in range(steps if count else 0):
        before, variance = variance, _spread(residuals, variance, floor, tails, 2)
        error = 0.0
        for row in range(rows):
            shares[row] = 1 / (tails + residuals[row] ** 2 / variance)
            error += shares[row] * residuals[row] ** 2
        jacobian, _, centres = _backward(nodes, terms, factors, constants, atoms, products, weights)
        for i in range(count):
            own, total = jacobian[free[i]], 0.0
            for row in range(rows):
                weighted[row] = own[row] * shares[row]
                total += weighted[row] * residuals[row]
            gradient[i] = total
            for j in range(i + 1):
                other, total = jacobian[free[j]], 0.0
                for row in range(rows):
                    total += weighted[row] * other[row]
                curvature[i, j] = total
        tried, moved = np.inf, constants
        for _ in range(7):
            moved = _moved(terms, constants, free, _solved(curvature, gradient, damping), centres)
            _forward(nodes, terms, factors, moved, atoms, products)
            evaluations, tried = evaluations + 1, 0.0
            for row in range(rows):
                tried += shares[row] * ((y[row] - output[row]) * weights[row]) ** 2
            if tried < error:
                break
            damping = max(10 * damping, 1e-9)
        if not tried < error:
            break
        constants, damping = moved, max(damping / 8, 1e-15)
        for row in range(rows):
            residuals[row] = (y[row] - output[row]) * weights[row]
        # A long fit is one that should get to the very bottom.
        slow = slow + 1 if error - tried < error * 0.3 / steps**1.6 and variance > 0.9 * before else 0
        if slow == 2 or error < 1e-5 * floor * floor * rows:
            break
    for _ in range(40):
        before, variance = variance, _spread(residuals, variance, floor, tails, 1)
        if abs(variance - before) < 0.003 * before:
            break
    loss = 0.0
    for row in range(rows):
        loss += math.log1p(residuals[row] ** 2 / (tails * variance))
    return constants, math.log(variance) / 2 + (tails + 1) / 2 * loss / rows, math.sqrt(variance), evaluations
