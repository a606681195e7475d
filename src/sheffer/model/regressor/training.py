"""Training a regressor: look for a law, turn to networks where there is none, and give the best their circuits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sheffer.cells import Port
from sheffer.cells.estimate import estimate
from sheffer.cells.kinds import Array
from sheffer.data.columns import Column
from sheffer.data.dataset import Dataset, Rows
from sheffer.errors import CheckError
from sheffer.model.front import Point, Wishes, preferred
from sheffer.model.logic.guide import Guide
from sheffer.model.regressor.candidates import Candidate, joined, shortlist, squared_errors, under, with_blends
from sheffer.model.regressor.hybrids import HybridRegressor, hybrids
from sheffer.model.regressor.lawful import Account, account
from sheffer.model.regressor.leaves import plain_leaves
from sheffer.model.regressor.network import EmlNetwork
from sheffer.model.regressor.quantising import QUANTISING_ROWS, Quantiser, on_words, quantised, tuned
from sheffer.model.regressor.stepped import stepped_networks
from sheffer.progress import working
from sheffer.quantise import Variable

_FEW_ROWS = 3000
_GUIDED_SHARE = 0.5
_MOST_REFINED_LUTS = 5000
# Of a model's squared error: what rounding may add. A budget needs coarser circuits to choose from.
_SHARES, _BUDGET_SHARES = (0.004, 0.012, 0.03), (0.002, 0.008, 0.03, 0.12, 0.5)
_FINEST_NRMSE = 1e-3  # where an exact law stops gaining bits, unless the user asks for more


def error_ceiling(data: Dataset, max_nrmse: float | None) -> float | None:
    """The mean of `squared_errors` that keeps each target to an NRMSE, with room for the luck of the test rows."""
    if max_nrmse is None:
        return None
    narrower = np.min(data.validation.y.var(axis=0) / data.train.y.var(axis=0))
    return 0.9 * max_nrmse**2 * min(float(narrower), 1)


def train_regressor(
    data: Dataset, wishes: Wishes, random: np.random.Generator, guide: Guide | None = None
) -> tuple[list[Point], list[dict[str, Any]]]:
    """Regressors of many sizes, and an account of each target's law.

    For the fabric, a point's size is that of its model as a pipeline. Unless the laws are clear and follow the
    rules, the rows of a ``guide`` join those that networks are fitted to, and those that choose among all models.
    """
    order = random.permutation(len(data.train))
    train = Rows(data.train.x[order], data.train.y[order].reshape(len(order), -1))
    checks = Rows(data.validation.x, data.validation.y.reshape(len(data.validation), -1))
    leaves, seed = plain_leaves(data.features, train.x), int(random.integers(2**32))
    accounts = [
        account(target.name, data.features, leaves, Rows(train.x, y), Rows(checks.x, truth), wishes.effort, seed)
        for target, y, truth in zip(data.targets, train.y.T, checks.y.T, strict=True)
    ]
    wild = (np.any([own.outliers[side] for own in accounts], axis=0) for side in (0, 1))
    train, checks = (
        Rows(rows.x[~odd], rows.y[~odd]) if (~odd).sum() > 1 else rows
        for rows, odd in zip((train, checks), wild, strict=True)
    )
    trusted = not guide or _follow_rules(accounts, guide, random)
    if guide and not trusted:
        train, checks = (guide.extended(rows, _GUIDED_SHARE, random) for rows in (train, checks))
    variables = [_variable(column, x, wishes.ports) for column, x in zip(data.features, train.x.T, strict=True)]
    outputs = [wishes.ports.get(target.name, target.name) for target in data.targets]
    trainer = _Circuits(
        train,
        checks,
        Quantiser(variables, train.x[:QUANTISING_ROWS], outputs),
        wishes,
        error_ceiling(data, wishes.max_nrmse),
    )

    def points(trusting: bool) -> list[Point]:
        lists, enough, lawful = [], [], [trusting and own.is_clear for own in accounts]
        for number, own in enumerate(accounts):
            if lawful[number] and not wishes.has_budget:
                lists.append(own.candidates[:1])
                enough.append(lists[-1])
                continue
            candidates = own.candidates + stepped_networks(leaves, train.x, train.y[:, number], random)
            step = 1.3 if wishes.has_budget else 1.6
            rows = Rows(checks.x, checks.y[:, [number]])
            if len(train) < _FEW_ROWS and not lawful[number]:
                candidates = with_blends(candidates, rows, trainer.deviations[[number]])
            lists.append(shortlist(candidates, rows, trainer.deviations[[number]], trainer.floor, step))
            enough.append(
                under(candidates, rows, trainer.deviations[[number]], trainer.ceiling) if trainer.ceiling else []
            )
        found = trainer.points(joined(lists, enough))
        if not all(lawful) and not wishes.word:
            kinds = ("hybrid",) * len(outputs)
            found += [
                trainer.point(module, kinds) for module in hybrids(leaves, variables, outputs, train, checks, wishes)
            ]
        return found

    if not (found := points(trusted) or points(False)):
        remedy = " Raise --word-bits." * bool(wishes.word)
        raise CheckError(f"No model that fits the table could be quantised: its wires grow too wide.{remedy}")
    found += trainer.improved((preferred(found, wishes, trainer.ceiling) or found)[0])
    return found, [own.facts for own in accounts]


def _follow_rules(accounts: Sequence[Account], guide: Guide, random: np.random.Generator) -> bool:
    def laws(rows: Array) -> Array:
        return np.hstack([own.candidates[0].graphs[0].evaluate(rows) for own in accounts])

    return all(own.is_clear for own in accounts) and guide.shortfall(laws, guide.made_up(2000, random)) < 0.03


class _Circuits:
    """Turns candidates into points."""

    def __init__(self, train: Rows, checks: Rows, quantiser: Quantiser, wishes: Wishes, ceiling: float | None) -> None:
        self.train, self.checks, self.quantiser, self.wishes, self.ceiling = train, checks, quantiser, wishes, ceiling
        self.deviations = train.y.std(axis=0) + 1e-150
        self.floor = min((ceiling or math.inf) / 2, _FINEST_NRMSE**2)

    def point(
        self,
        module: EmlNetwork | HybridRegressor,
        kinds: Sequence[str],
        texts: Sequence[str | None] = (),
        luts: float | None = None,
    ) -> Point:
        design = module.design()
        errors = squared_errors(design.predict(self.checks.x), self.checks.y, self.deviations, worst=bool(self.ceiling))
        luts = estimate(design, self.wishes.technology).luts if luts is None else luts
        return Point(design, module.eval(), luts, errors, float(errors.mean()), tuple(kinds), tuple(texts))

    def points(self, candidates: Sequence[Candidate]) -> list[Point]:
        points, word = list[Point](), self.wishes.word
        for count, candidate in enumerate(candidates):
            working(f"train: quantising model {count + 1} of {len(candidates)}")
            allowances = self._allowances(candidate)
            firsts = {g: n for g in candidate.graphs if (n := quantised(g, self.quantiser, allowances[-1]))}
            if not firsts:
                continue
            costs = {graph: estimate(network.design()) for graph, network in firsts.items()}
            graph = min(costs, key=lambda graph: costs[graph].luts * costs[graph].delay_ns)
            finer = allowances[:-1] if not points or costs[graph].luts <= self._largest_of_use(points) else []
            others = (quantised(graph, self.quantiser, allowed) for allowed in finer)
            for network in filter(None, [on_words(graph, self.quantiser, word)] if word else [*others, firsts[graph]]):
                points.append(
                    self.point(network, candidate.kinds, candidate.texts, costs[graph].luts if word else None)
                )
        return points

    def _largest_of_use(self, points: Sequence[Point]) -> float:
        """In LUTs. A model that is larger at its coarsest is not worth rounding more finely."""
        enough = [point.luts for point in points if point.loss < 0.8 * (self.ceiling or 0)]
        return min([self.wishes.max_luts or _MOST_REFINED_LUTS, *enough])

    def _allowances(self, candidate: Candidate) -> list[Array]:
        """Ever larger errors that rounding may bring, mostly as shares of what the real model already has."""
        rows, budget, floor, ceiling = slice(4 * QUANTISING_ROWS), self.wishes.has_budget, self.floor, self.ceiling
        misses = (candidate.graphs[0].evaluate(self.train.x[rows]) - self.train.y[rows]) / self.deviations
        residual = np.mean(np.nan_to_num(misses).clip(-1e6, 1e6) ** 2, axis=0)
        shares = _BUDGET_SHARES if budget else _SHARES
        squares = [np.maximum(share * residual, 0.8 * floor) for share in shares]
        squares += [floor * 10**k + 0 * residual for k in range(1, 6) if budget and floor * 10**k > residual.min()]
        squares += [share * (ceiling - residual) for share in (0.4, 0.7) if ceiling and ceiling > residual.max()]
        return [np.sqrt(square) * self.deviations for square in np.unique(squares, axis=0)]

    def improved(self, first: Point) -> list[Point]:
        """With a longer search for its word lengths. Unless it has a law's text, it also trains through its tables."""
        chosen, word = first.module, self.wishes.word
        if not isinstance(chosen, EmlNetwork):
            return []
        working("train: refining the chosen circuit")
        made = []
        if not word:
            rows = self.quantiser.rows
            rounding = np.sqrt(np.mean((first.design.predict(rows) - chosen.graph().evaluate(rows)) ** 2, axis=0))
            tries = round(100 * min(self.wishes.effort, 1))
            made.append(chosen := quantised(chosen.graph(), self.quantiser, rounding * (1 + 1e-9), tries) or chosen)
        if not any(first.texts):
            made.append(tuned(chosen, self.train, lambda design: 0 if word else estimate(design).luts))
        points = [self.point(network, first.kinds, first.texts) for network in made]
        return [replace(point, luts=first.luts) if word else point for point in points]


def _variable(column: Column, values: Array, fixed: Mapping[str, Port]) -> Variable:
    name, gaps = column.name, column.gaps
    if column.labels is not None:
        port = Port.category(name, column.labels, gaps=gaps)
        return Variable(name, *port.code_range, port)
    # New rows reach further than the training rows did, and the more so the fewer those were.
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    room = 0 if len(np.unique(values)) in (2, 3) else (high - low or abs(high) or 1) * min(0.03 + 20 / len(values), 1)
    return Variable(name, max(low - room, low / 4) if low >= 0 else low - room, high + room, fixed.get(name), gaps)
