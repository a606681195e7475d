"""Laws on rows: their fit, and the length of their description."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.laws import kernels
from sheffer.laws.expression import FUNCTIONS, ONE, Atom, Factor, Node, Term, group, nodes_of
from sheffer.laws.numbers import powers, scales

FREE_SCALE, FREE_POWER = 7.5, 6.5
"""In nats, like every cost."""
TERM_COST = 1.5
_FUNCTION_COSTS = dict.fromkeys(FUNCTIONS, 5.0) | {"group": 1.0, "exp": 3.0, "ln": 3.5, "sin": 4.0, "cos": 4.0}
_REPEAT_COST = 0.6  # of a factor that its sum already has
_POLE_COST = 12.0
_USUAL_ROWS = 600
_FLOOR = 2e-13  # of the target's size: a smaller error is rounding
_CODES = {name: code for code, name in enumerate(FUNCTIONS)}


class Meter:
    """Work, counted in about the seconds that it takes. A clock would make the result depend on the machine."""

    def __init__(self) -> None:
        self.seconds = 0.0


class Trace(NamedTuple):
    """A law's insides on some rows. ``effects`` has each node's; the Jacobian is of the free constants."""

    atoms: dict[Atom, Array]
    products: Array
    jacobian: Array
    effects: Array
    centres: Array
    residuals: Array


class Program:
    """A law as the kernels' tables."""

    def __init__(self, law: Node, columns: int) -> None:
        self.nodes = nodes_of(law)
        self.places: dict[Atom, int] = {node: columns + place for place, node in enumerate(self.nodes)}
        nodes, terms, factors, scales, powers = [], [], [], [], []
        for node in self.nodes:
            for scale, free, own in node.terms:
                for atom, power, loose in own:
                    factors.append((atom if type(atom) is int else self.places[atom], loose))
                    powers.append(power)
                terms.append((len(factors), free))
                scales.append(scale)
            nodes.append((_CODES[node.function], len(terms)))
        self.tables = tuple(np.array(table, np.int64).reshape(-1, 2) for table in (nodes, terms, factors))
        self.constants = np.array(scales + powers, float)
        self.free = np.array([place for place, (_, free) in enumerate(terms + factors) if free], np.int64)
        self.terms, self.columns = len(terms), columns

    def law(self, constants: Array, fixed: Iterable[int] = ()) -> Node:
        """With other constants, of which those at the places ``fixed`` are no longer free."""
        values, fixed, (_, terms, factors) = constants.tolist(), set(fixed), (t.tolist() for t in self.tables)
        atoms: list[Atom] = list(range(self.columns))
        term = start = 0
        for node in self.nodes:
            made = []
            for _ in node.terms:
                end, free = terms[term]
                own = tuple(
                    Factor(atoms[atom], values[place], bool(loose) and place not in fixed)
                    for place, (atom, loose) in enumerate(factors[start:end], self.terms + start)
                )
                made.append(Term(values[term], bool(free) and term not in fixed, own))
                term, start = term + 1, end
            atoms.append(Node(node.function, tuple(made)))
        assert isinstance(atoms[-1], Node)
        return atoms[-1]


@dataclass(eq=False)
class Fit:
    """``loss`` is the negative log-likelihood of a row, and ``relative`` whether the noise is taken to grow with y."""

    law: Node
    loss: float
    spread: float
    relative: bool
    cost: float = 0.0
    constants: int = 0
    """How many are free."""
    digits: float = 0.0
    """What each of those costs beyond its usual price, since a closer fit or more rows take more digits."""
    visits: int = field(default=0, repr=False)

    def length(self, rows: float) -> float:
        """Of the description of the law and of so many rows."""
        return self.cost + min(self.constants, 0.8 * rows) * self.digits + rows * self.loss


class Sample:
    """Rows to fit on."""

    def __init__(self, x: Array, y: Array, meter: Meter) -> None:
        self.x, self.y, self.meter, self.width = x, np.ascontiguousarray(y, float), meter, x.shape[1]
        values = np.where(x == 0, 1e-100, x).T
        self.columns = np.ascontiguousarray([values, np.log(np.abs(values))])
        self.positive = frozenset(np.flatnonzero((x >= 0).all(axis=0)).tolist())
        self.column_cost = math.log(self.width) + 1.2
        self.floor = _FLOOR * float(np.quantile(np.abs(y), 0.8) or np.abs(y).max()) + 1e-140
        self.size = float(np.ptp(np.quantile(y, [0.2, 0.8]))) + self.floor

    def __len__(self) -> int:
        return len(self.y)

    def part(self, rows: Array) -> Sample:
        return Sample(self.x[rows], self.y[rows], self.meter)

    @cached_property
    def logged(self) -> frozenset[int]:
        """The positive columns that are never zero, and so have a logarithm."""
        return frozenset(column for column in self.positive if self.columns[1, column].min() > -200)

    @cached_property
    def weights(self) -> tuple[Array, Array]:
        """For plain and for relative noise. Both have a geometric mean of 1, so that their losses compare."""
        sizes = np.log(np.abs(self.y) + 0.05 * np.median(np.abs(self.y)) + self.floor)
        return np.ones(len(self.y)), np.exp(sizes.mean() - sizes)

    def solve(
        self, program: Program, constants: Array, relative: bool, steps: int, tails: float = kernels.TAILS
    ) -> tuple[Array, float, float]:
        """Constants, loss and spread."""
        found, loss, spread, evaluations = kernels.fit(
            *program.tables,
            constants,
            program.free,
            self.columns,
            self.y,
            self.weights[relative],
            self.floor,
            tails,
            steps,
        )
        each = 8 + 14 * len(program.nodes) + 1.5 * len(constants) + 0.1 * len(program.free) ** 2
        self.meter.seconds += 1e-9 * (evaluations + 3) * (len(self) + 20) * each + 6e-6 * len(constants) + 3e-5
        return found, loss, spread

    def fit(self, law: Node, relative: bool, steps: int = 40, tails: float = kernels.TAILS) -> Fit:
        program = Program(law, self.width)
        constants, loss, spread = self.solve(program, program.constants, relative, steps, tails)
        digits = max(math.log(self.size / spread) - 3, 0) if spread < self.size else 0
        digits += 0.8 * math.log(min(len(self) / _USUAL_ROWS, 1))
        return Fit(program.law(constants), loss, spread, relative, 0.0, len(program.free), digits)

    def trace(self, program: Program, relative: bool = False, spread: float | None = None) -> Trace:
        """With a ``spread``, rows are weighted as in a step of the fit, in units of their noise."""
        values, products, jacobian, effects, centres = kernels.traced(
            *program.tables, program.constants, self.columns, self.weights[relative]
        )
        residuals = (self.y - values[-1]) * self.weights[relative]
        shares = 1.0 if spread is None else np.sqrt((kernels.TAILS + 1) / (kernels.TAILS * spread**2 + residuals**2))
        self.meter.seconds += 6e-9 * len(self) * (len(program.constants) + 3 * len(program.nodes)) + 1e-4
        atoms: dict[Atom, Array] = dict(zip([*range(self.width), *program.nodes], values, strict=True))
        return Trace(atoms, products, jacobian[program.free] * shares, effects * shares, centres, residuals * shares)

    def values(self, law: Node) -> Array:
        return self.trace(Program(law, self.width)).atoms[law]

    def product(self, *factors: Factor) -> Array:
        return self.values(group(ONE.times(*factors)))

    def cost(self, law: Node, atoms: dict[Atom, Array]) -> float:
        """By the atoms' values, a pole or a kink among the rows costs more."""
        total, seen = 0.0, set[Atom]()
        for node in nodes_of(law):
            total += _FUNCTION_COSTS[node.function]
            stated = set[tuple[Atom, float]]()
            for scale, free, factors in node.terms:
                short = None if free else scales().cost(scale)
                total += TERM_COST + (FREE_SCALE if short is None else short)
                for atom, power, loose in factors:
                    short = None if loose else powers().cost(power)
                    if short is not None and (atom, power) in stated:
                        total += _REPEAT_COST
                        continue
                    total += (FREE_POWER if short is None else short) + 0.2 * (power < 0)
                    total += self.column_cost if type(atom) is int or atom in seen else 0
                    stated.add((atom, power))
                    seen.add(atom)
                    if (loose or power < 0 or power % 1) and atoms[atom].min() <= 1e-100 < atoms[atom].max():
                        total += _POLE_COST if power < 0.25 else 2 * (atom not in self.positive)
        return total
