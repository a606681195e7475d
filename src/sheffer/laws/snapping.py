"""Pruning and snapping: fixing fitted constants at zero or at short numbers, where that shortens the description.

The fit's curvature says how well the other constants can make up for each one (optimal brain surgeon).
"""

import math

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.laws.expression import Node, Term, rebuilt
from sheffer.laws.fitting import FREE_POWER, FREE_SCALE, TERM_COST, Fit, Program, Sample, Trace
from sheffer.laws.numbers import powers, scales
from sheffer.laws.tidying import tidy

_MOST_DOUBT = 4.5  # nats, or three standard errors: no constant snaps further, whatever that would save
_MOST_ROUNDS = 14


def settled(sample: Sample, law: Node, relative: bool, steps: int = 40) -> Fit | None:
    """Tidied, fitted and priced. None if it is not finite."""
    plain = tidy(law, sample.positive)
    if plain is None or not plain.terms:
        return None
    fit = sample.fit(plain, relative, steps)
    if not math.isfinite(fit.loss):
        return None
    sample.meter.seconds += 2e-4
    fit.cost = sample.cost(fit.law, sample.trace(Program(fit.law, sample.width)).atoms)
    return fit


def snapped(sample: Sample, fit: Fit, rows: float, steps: int = 30) -> list[Fit]:
    """Ever shorter fits, starting with this one, if the sample counts as so many rows."""
    path, refused = [fit], 0
    for _ in range(_MOST_ROUNDS):
        program = Program(path[-1].law, sample.width)
        trace = sample.trace(program, fit.relative, path[-1].spread)
        plan = _plan(sample, program, trace, rows, path[-1].digits, refused)
        if not plan:
            break
        for count in sorted({len(plan), (len(plan) + 1) // 2, (len(plan) + 3) // 4, 1}, reverse=True):
            law = program.law(plan[count - 1][1], (place for place, _ in plan[:count]))
            found = settled(sample, _upright(law, program, trace), fit.relative, steps)
            if found and found.length(rows) < path[-1].length(rows):
                path.append(found)
                refused = 0
                break
        else:
            if (refused := refused + 1) == 3:
                break
    return path


def _upright(law: Node, before: Program, trace: Trace) -> Node:
    """A free power is that of the magnitude. Where it has become odd, an atom that is negative flips its term."""
    old = iter(before.nodes)

    def signed(_: Node, terms: tuple[Term, ...]) -> list[Term]:
        made = []
        for was, term in zip(next(old).terms, terms, strict=False):
            for a, b in zip(was.factors, term.factors, strict=False):
                term = term.scaled(-1) if a.free and b.keeps_sign and trace.atoms[a.atom].mean() < 0 else term
            made.append(term)
        return made if len(made) == len(terms) else list(terms)

    return rebuilt(law, signed)


def _plan(
    sample: Sample, program: Program, trace: Trace, rows: float, digits: float, skipped: int
) -> list[tuple[int, Array]]:
    """Constants to fix, the surest first, each with all the constants as they should then be."""
    free, count = program.free.tolist(), len(program.free)
    sizes = np.sqrt(np.einsum("ij,ij->i", trace.jacobian, trace.jacobian))
    if not count or not np.isfinite(sizes).all():
        return []
    sizes = np.maximum(sizes, 1e-100)
    unit = trace.jacobian / sizes[:, None]
    # A constant that the data leave open is taken to be sure to within about its own size.
    values = program.constants[program.free]
    vague = 1 / (sizes * np.where(program.free < program.terms, np.abs(values) + 1e-100, 1.0)) ** 2
    curvature = unit @ unit.T * (0.75 * rows / len(sample)) + np.diag(np.minimum(0.05 * vague, 1e100) + 1e-14)
    covariance = np.linalg.inv(curvature) / np.outer(sizes, sizes)
    lengths = np.diff(program.tables[1][:, 0], prepend=0)
    owners = np.concatenate([np.arange(program.terms), np.repeat(np.arange(program.terms), lengths)])
    owners, centres = owners[program.free], trace.centres[program.free]
    steps, waiting, plan = np.zeros(count), set(range(count)), list[tuple[int, Array]]()

    def choice(k: int, constants: Array) -> tuple[float, float, float]:
        """The gain, the target, and the step that takes a constant there."""
        place, value = free[k], values[k] + steps[k]
        if place >= program.terms:
            variance = max(covariance[k, k], 1e-290)
            target, price = powers().nearest(value, variance)
            options = [(FREE_POWER - price, target), (FREE_POWER + sample.column_cost - value**2 / 2 / variance, 0.0)]
            gain, target = max(options)
            return gain - 0.3 * (target - value) ** 2, target, target - value
        saved = FREE_SCALE + TERM_COST + lengths[place] * (sample.column_cost + 2)
        removal = saved - value**2 / 2 / max(covariance[k, k], 1e-290), 0.0, -value
        if any(owners[other] == place for other in waiting if other != k):
            return removal
        scale, variance = constants[place], max(covariance[k, k] * (constants[place] / (value or 1)) ** 2, 1e-290)
        target, price = scales().nearest(scale, variance)
        if (target - scale) ** 2 / 2 / variance > _MOST_DOUBT or removal[0] > FREE_SCALE - price or not scale:
            return removal
        return FREE_SCALE - price - 0.3 * math.log(target / scale) ** 2, target, value * (target / scale - 1)

    constants = program.constants
    while waiting:
        choices = sorted(((*choice(k, constants), k) for k in waiting), reverse=True)[0 if plan else skipped :]
        sample.meter.seconds += 1.2e-5 * len(waiting) + 3e-5
        if not choices or not choices[0][0] + digits > 0:
            break
        _, target, move, k = choices[0]
        column = covariance[:, k] / max(covariance[k, k], 1e-290)
        steps += column * move
        covariance -= np.outer(column, covariance[k])
        waiting -= {k} if target or free[k] >= program.terms else set(np.flatnonzero(owners == free[k]).tolist())
        fixed, constants = {place: made[place] for place, made in plan} | {free[k]: target}, program.constants.copy()
        constants[program.free] += steps
        constants[: program.terms] *= np.exp(-np.bincount(owners, steps * centres, program.terms))
        constants[list(fixed)] = list(fixed.values())
        plan.append((free[k], constants))
    return plan
