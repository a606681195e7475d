"""The search over shapes: change a short law, fit the changes on a few rows, and prune the best on many."""

import math
from collections.abc import Iterable
from itertools import chain

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.laws.expression import Node, columns_of, constants_in, nodes_of, outline, rebuilt
from sheffer.laws.fitting import Fit, Meter, Program, Sample
from sheffer.laws.library import Library, motifs_of
from sheffer.laws.moves import Moves
from sheffer.laws.patterns import pattern_in, telling_columns
from sheffer.laws.pool import Pool
from sheffer.laws.screening import pursued, screened
from sheffer.laws.snapping import settled, snapped
from sheffer.laws.starts import exponential_start, monomial, peeled_starts, plain_starts
from sheffer.laws.trees import tree_starts
from sheffer.progress import working

_FEW_ROWS, _MANY_ROWS, _ALL_ROWS = 100, 600, 8000
_MOST_COST = 260.0
_MOST_CONSTANTS = 45
_PURSUED = 4
_MOST_TREE_COLUMNS = 4
_ROUNDS_A_LIBRARY = 10
_FIRST_EPOCH = 1.0  # seconds
_PLAIN_PATTERN = 0.6  # residuals that are this predictable are not mostly noise, and are worth all the effort
_SURELY_SHORT = 36.0


class Search:
    """It stops at an exact law, after ``seconds`` of work, or when a share of that has brought nothing."""

    def __init__(self, x: Array, y: Array, random: np.random.Generator, seconds: float) -> None:
        order = random.permutation(len(y))[:_ALL_ROWS]
        self.meter, self.random, self.seconds = Meter(), random, seconds
        self.all = Sample(x[order], y[order], self.meter)
        self.many = self.all.part(np.arange(min(len(y), _MANY_ROWS)))
        self.archive, self.pool, self.finals = Pool(), Pool(), Pool()
        self.columns = telling_columns(self.all.x, self.all.y)
        self._exact: Fit | None = None
        self._patterned = True
        self._polished: set[str] = set()
        self._restock()

    def run(self) -> list[Fit]:
        """The front, fitted to all the rows."""
        self._start()
        epoch, deadline, record, exact = 0, math.inf, math.inf, None
        while self._exact is not exact or self.meter.seconds < min(self.seconds, deadline):
            if self._exact is not exact:
                self._shorten()
                exact = self._exact
                assert exact
                # A long formula can match a short one to the last digit.
                doubt = max((exact.cost - _SURELY_SHORT) / 80, 0.03 * (len(nodes_of(exact.law)) - 2))
                deadline = self.meter.seconds + self.seconds * doubt
                continue
            working(f"train: searching for a law, {self.meter.seconds / self.seconds:.0%} of the effort spent")
            self._epoch(epoch)
            best, epoch = self._polish(), epoch + 1
            rows = len(self.all)
            if not self._exact and best.length(rows) < record - 2:
                residuals = self.all.y - self.all.values(best.law)
                pattern = pattern_in(self.all.x, residuals)
                self._patterned = pattern > 0
                self.meter.seconds += 0.1
                if not self._patterned:
                    convincing = best.cost < 40 and rows > _MANY_ROWS
                    deadline = self.meter.seconds + self.seconds * (0.01 if convincing else 0.1)
                elif pattern > _PLAIN_PATTERN:
                    deadline = math.inf
                elif best.length(rows) < record - 0.1 * rows:
                    deadline = self.meter.seconds + max(0.25 * self.seconds, 0.7 * self.meter.seconds)
                record = best.length(rows)
                self.columns = telling_columns(self.all.x, residuals, columns_of(best.law))
        self._polish(everything=True)
        return self.finals.front()

    def _start(self) -> None:
        for law in plain_starts(self.many, self.columns):
            for relative in (False, True):
                fit = settled(self.many, law, relative, 600)
                for found in snapped(self.many, fit, len(self.many)) if fit else ():
                    self._keep(found)
        if not self._exact and len(self.columns) <= _MOST_TREE_COLUMNS:
            self._offer(tree_starts(self.few, self.columns), False, 2)

    def _shortest_exact(self) -> float:
        return self._exact.cost if self._exact else math.inf

    def _restock(self) -> None:
        rows = self.random.permutation(len(self.many))[: _FEW_ROWS * (1 + (self.random.random() < 0.3))]
        self.few = self.many.part(rows)
        self.library = Library(self.few, self.columns, motifs_of(fit.law for fit in self.archive.front()), self.random)

    def _epoch(self, number: int) -> None:
        """Every other one begins afresh, since a pool fills with the relatives of its first good law."""
        end = min(self.meter.seconds + _FIRST_EPOCH * (1 + number / 4), self.seconds)
        self.pool = self.archive if number % 2 else Pool()
        if not number % 2:
            self._offer(plain_starts(self.many, self.columns), None, 10)
            self._offer([exponential_start(self.few, self.columns, self.library.monomials)], True, 1)
            self._pursue()
            whole, leading = monomial(self.many, self.columns), self.archive.parent(30, 60).law.terms[0]
            for product in [whole, leading, whole, whole, whole][: 1 + number]:
                if number:
                    self._restock()  # Which pieces are chosen depends much on the rows.
                self._offer(peeled_starts(self.few, product, self.library, self.random), None, 3)
        rounds, most_cost = 0, _MOST_COST if number % 4 == 3 else self.random.uniform(45, 80 + 3 * number)
        known = self._shortest_exact()
        while self.meter.seconds < end and self._shortest_exact() >= known:
            if (rounds := rounds + 1) % _ROUNDS_A_LIBRARY == 0:
                self._restock()
            self._grow(
                self.pool.parent(self._temper(), min(most_cost * self.random.uniform(0.3, 1), self._shortest_exact()))
            )

    def _pursue(self) -> None:
        """Add term after term with no pruning between, as a sum of peaks or of waves needs."""
        rows = self.many if len(self.many) <= 3 * _FEW_ROWS else self.few
        library = self.library if rows is self.few else Library(rows, self.columns, [], self.random)
        starts = (settled(rows, law, False) for law in plain_starts(rows, self.columns))
        sums = [fit for fit in starts if fit and fit.constants <= 2]
        fit = sums[self.random.integers(len(sums))] if sums else None
        for _ in range(_PURSUED):
            laws = pursued(Moves(rows, fit, self.columns, library, self.random)) if fit else ()
            fit = min(
                filter(None, (settled(rows, law, False, 100) for law in laws)),
                key=lambda f: f.length(len(rows)),
                default=None,
            )
            if fit and (whole := settled(self.many, fit.law, False)):
                for found in snapped(self.many, whole, len(self.many)):
                    self._keep(found)

    def _temper(self) -> float:
        """How many rows the sample counts as. Few keep laws short, while their misfit is not yet noise."""
        return min(
            math.exp(self.random.uniform(math.log(6), math.log(100 if self._patterned else 500))), len(self.many)
        )

    def _grow(self, parent: Fit) -> None:
        relative = parent.relative ^ (self.random.random() < 0.25)
        local = self.few.fit(parent.law, relative, 8)
        if math.isfinite(local.loss):
            moves = Moves(self.few, local, self.columns, self.library, self.random)
            self._offer(screened(moves, 3, 2), relative, 1)
            self._offer(moves.drawn(16), relative, 2)

    def _offer(self, laws: Iterable[Node], relative: bool | None, keep: int) -> None:
        """Fit each on the few rows, and take the best into the pools."""
        tried, rows = list[tuple[float, int, Program, Array, bool]](), self._temper()
        for law in laws:
            program = Program(law, self.few.width)
            self.meter.seconds += 1e-4
            if len(program.free) <= min(_MOST_CONSTANTS, 0.7 * len(self.few)):
                noise = self.random.random() < 0.5 if relative is None else relative
                constants, loss, _ = self.few.solve(program, program.constants, noise, 25)
                if math.isfinite(loss):
                    price = 1.5 * len(program.free) + len(program.constants) + 2 * len(program.nodes)
                    tried.append((loss * min(rows, 0.5 * len(self.few)) + price, len(tried), program, constants, noise))
        for *_, program, constants, noise in sorted(tried)[:keep]:
            if fit := settled(self.many, program.law(constants), noise, 60):
                path = snapped(self.many, fit, min(2 * rows, len(self.many)))
                path += snapped(self.many, path[-1], rows / 3)[1:] if self.random.random() < 0.5 else []
                for found in path:
                    self._keep(found)

    def _keep(self, fit: Fit) -> None:
        if fit.cost <= _MOST_COST and 2 * constants_in(fit.law) <= max(len(self.many), 2):
            key = outline(fit.law)
            self.pool.add(fit, key)
            self.archive.add(fit, key)
            record = self._exact.length(1e3) if self._exact else math.inf
            if fit.spread < 3 * self.many.floor and fit.length(1e3) < record - 1:
                self._exact = fit

    def _shorten(self) -> None:
        """Look for a shorter way to write an exact law."""
        fruitless = 0
        while fruitless < 4:
            best = self.archive.best(len(self.many))
            if nested := len(nodes_of(best.law)) > 2:
                self._restock()
            moves = Moves(self.few, best, self.columns, self.library, self.random)
            afresh = peeled_starts(self.few, best.law.terms[0], self.library, self.random) if nested else ()
            for law in chain(moves.drawn(20, shorter=True), afresh):
                if (fit := settled(self.few, law, best.relative)) and fit.spread < 1e4 * self.few.floor:
                    fit = settled(self.many, snapped(self.few, fit, len(self.few))[-1].law, best.relative)
                    if fit:
                        self._keep(fit)
            fruitless = 0 if self.archive.best(len(self.many)).cost < best.cost - 0.01 else fruitless + 1

    def _polish(self, everything: bool = False) -> Fit:
        """Fit the best to all the rows, where fewer constants can snap and more terms can pay."""
        rows = len(self.all)
        leaders = sorted(self.archive.fits.values(), key=lambda fit: fit.length(len(self.many)))[:4]
        front = self.archive.front()
        for fit in leaders + (front[:: 1 + len(front) // 10] if everything else [self.archive.best(rows)]):
            if (key := outline(fit.law)) not in self._polished:
                self._polished.add(key)
                options = [settled(self.all, _unsnapped(fit.law), relative, 200) for relative in (False, True)]
                if found := min(filter(None, options), key=lambda option: option.loss, default=None):
                    path = snapped(self.all, found, rows, 100)
                    # As it came, it stands only if all the rows agree with its snaps.
                    kept = settled(self.all, fit.law, found.relative, 200)
                    if kept and rows * (kept.loss - found.loss) < 2 * (found.constants - kept.constants) + 2:
                        path += snapped(self.all, kept, rows, 100)
                    for final in path:
                        self.finals.add(final, outline(final.law))
        return self.finals.best(rows)


def _unsnapped(law: Node) -> Node:
    """With every scale but ±1 free again."""
    return rebuilt(law, lambda _, terms: (term.scaled(1, abs(term.scale) != 1) for term in terms))
