"""The guide: a dense network trained on the labels and the rules, which then teaches the circuit's trainers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sheffer.cells.kinds import Array
from sheffer.data.dataset import Dataset, Rows
from sheffer.logic.formulas import calls_in, comparisons_of
from sheffer.logic.fuzzy import Semantics
from sheffer.logic.rows import SLOPE, RowWorld, first_weights, satisfaction
from sheffer.logic.rulebook import Rulebook
from sheffer.model.preparation import Model, preparation
from sheffer.model.repeating import repeatable
from sheffer.progress import working

_WIDTHS = (64, 32)
_DROPOUT = 0.2
_BATCH = 128
_GROUNDINGS = 1 << 15  # of one rule, in one step
_RATE = 0.01
_ANCHOR = 2e-3  # the loss of a threshold that has moved by one standard deviation
_BEYOND = 0.5  # in standard deviations: how far past a threshold made-up rows reach
_BLUR, _MOST_BLUR = 10.0, 1.4  # in standard deviations: the first over the root of the rows


class RuleNetwork(nn.Sequential):
    """Two hidden layers, each with batch normalisation, ELU and dropout."""

    def __init__(self, inputs: int, outputs: int, dropout: float = _DROPOUT) -> None:
        layers: list[nn.Module] = []
        for before, width in zip((inputs, *_WIDTHS), _WIDTHS, strict=False):
            layers += [nn.Linear(before, width, bias=False), nn.BatchNorm1d(width), nn.ELU(), nn.Dropout(dropout)]
        super().__init__(*layers, nn.Linear(_WIDTHS[-1], outputs))


def hybrid_loss(plain: Tensor, labels: Tensor, axioms: Tensor, alpha: float, lambda_: float) -> Tensor:
    """``α · plain + (1 - α) · (1 - S)``, where S is the mean of the labels' and the axioms' satisfaction, 1 to λ."""
    return alpha * plain + (1 - alpha) * (1 - (labels + lambda_ * axioms) / (1 + lambda_))


@dataclass(frozen=True)
class Guide:
    """Its rows have a column for each of ``data``'s inputs. ``book`` holds the thresholds as they were trained."""

    data: Dataset
    book: Rulebook
    network: RuleNetwork
    prepare: Model

    def __call__(self, rows: Array) -> Array:
        """The probability of each class, or each target's value."""
        with torch.no_grad():
            return self.answers(self.network(torch.from_numpy(self.prepare(rows)))).numpy()

    def answers(self, outputs: Tensor) -> Tensor:
        if self.data.target.labels:
            return outputs.softmax(-1)
        targets = [self.book.columns[target.name] for target in self.data.targets]
        means, deviations = torch.tensor([(own.mean, own.deviation) for own in targets], dtype=torch.float64).T
        return means + deviations * outputs

    def values(self, rows: Array, answers: Array | Tensor) -> dict[str, Any]:
        named = zip(self.data.targets, [answers] if self.data.target.labels else answers.T, strict=True)
        return {**self.data.by_name(rows), **{target.name: own for target, own in named}}

    def made_up(self, count: int, random: np.random.Generator) -> Array:
        """Rows with or without a label. In half, the columns of one rule are drawn afresh, to reach where no row is."""
        seen, others = self.data.train.x, self.data.unlabelled
        picks = random.integers(len(seen) + len(others), size=count)
        rows = np.empty((count, seen.shape[1]))
        rows[picks < len(seen)] = seen[picks[picks < len(seen)]]
        rows[picks >= len(seen)] = others.reshape(-1, seen.shape[1])[picks[picks >= len(seen)] - len(seen)]
        rules = random.integers(2 * len(self._spans), size=count)
        for number, spans in enumerate(self._spans):
            chosen = np.flatnonzero(rules == number)
            for place, (edges, whole) in spans.items():
                drawn = np.interp(random.random(len(chosen)), np.linspace(0, 1, len(edges)), edges)
                rows[chosen, place] = np.floor(drawn) if whole else drawn
        return rows

    @cached_property
    def _spans(self) -> list[dict[int, tuple[list[float], bool]]]:
        """For each rule and each of its columns: the edges of stretches that are drawn equally often; and if whole."""
        places, spans = {column.name: k for k, column in enumerate(self.data.inputs)}, []
        for formula in self.book.formulas:
            own = {}
            for name in dict.fromkeys(call.name for call in calls_in(formula) if call.name in places):
                column, values = self.book.columns[name], self.data.train.x[:20_000, places[name]]
                levels = [atom.threshold for atom in comparisons_of(name, [formula]) if len(atom.terms) == 1]
                ends = [level + side * _BEYOND * column.deviation for level in levels for side in (-1, 1)]
                if np.isfinite(values).any():
                    ends += np.nanquantile(values, [0.01, 0.99]).tolist()
                if column.labels or column.is_flag:
                    own[places[name]] = [0.0, float(len(column.labels or "01"))], True
                elif ends:
                    own[places[name]] = sorted({min(ends), *levels, max(ends)}), False
            spans.append(own)
        return spans or [{}]

    def shortfall(self, model: Model, rows: Array) -> float:
        """How much less than the guide a model of the quantities satisfies the rule that it is worst at."""
        own, other = (self.values(rows, np.nan_to_num(answers)) for answers in (self(rows), model(rows)))
        return max(satisfaction(self.book, f, own) - satisfaction(self.book, f, other) for f in self.book.formulas)

    def extended(self, rows: Rows, share: float, random: np.random.Generator) -> Rows:
        """With made-up rows too, which it labels. They have only the features."""
        made = self.made_up(max(round(share * len(rows)), 8), random)
        order = random.permutation(len(rows) + len(made))
        return Rows(np.vstack([rows.x, made[:, : rows.x.shape[1]]])[order], np.vstack([rows.y, self(made)])[order])


def fit_guide(data: Dataset, book: Rulebook, seed: int, device: str = "cpu") -> Guide:
    random, knowledge, classes = np.random.default_rng(seed), book.knowledge, data.target.labels
    array = partial(torch.as_tensor, dtype=torch.float32)
    working("train: fitting a network to the labels and the rules")
    with repeatable(seed, device):
        prepare = preparation(data)
        x = prepare(data.train.x)
        network = RuleNetwork(x.shape[1], len(classes or data.targets), _DROPOUT if classes else 0.0)
        guide = Guide(data, book, network, prepare)
        weights = {name: array(own).requires_grad_() for name, own in first_weights(book, random).items()}
        groups: list[dict[str, Any]] = [
            {"params": network.parameters()},
            {"params": weights.values(), "weight_decay": 0.0},
        ]
        optimiser = torch.optim.AdamW(groups, weight_decay=0.1, fused=True)
        steps = int(np.clip(len(x) / 4, 300 if classes else 1000, 2000))
        # Noise on the inputs keeps a network smooth where the rows are few.
        blur = min(_BLUR / len(x) ** 0.5, _MOST_BLUR) * (1 if classes else 0.1)
        made = guide.made_up(min(steps * _BATCH, 1 + 4_000_000 // x.shape[1]), random)
        prepared, y = prepare(made), torch.as_tensor(data.train.y)
        for step in range(steps):
            for group in optimiser.param_groups:
                group["lr"] = _RATE * min((step + 1) / 20, 1 - step / steps)
            labelled, others = random.integers(len(x), size=_BATCH), random.integers(len(made), size=_BATCH)
            noisy = x[labelled] + blur * random.standard_normal((_BATCH, x.shape[1]), np.float32)
            outputs = network(torch.as_tensor(np.vstack([noisy, prepared[others]])))
            plain, errors = _label_losses(guide, outputs[:_BATCH], y[labelled])
            # A steep threshold gives no gradient to an answer that is far on its wrong side.
            slope = SLOPE * min(0.1 + 2 * step / steps, 1)
            worlds = partial(RowWorld, book, weights=weights, slope=slope, xp=torch, array=array)
            axioms, spurious = _rule_losses(guide, worlds, made[others], guide.answers(outputs[_BATCH:]), random)
            labels = 1 - errors.pow(knowledge.p).mean().add(1e-30).pow(1 / knowledge.p)
            loss = hybrid_loss(plain, labels, axioms, knowledge.alpha, knowledge.lambda_)
            optimiser.zero_grad()
            loss.backward(inputs=list(network.parameters()), retain_graph=bool(weights))
            if spurious is not None:
                anchors = _ANCHOR * sum(weights[key] ** 2 for key in book.thresholds)
                (spurious + anchors).backward(inputs=list(weights.values()))
            optimiser.step()
    trained = knowledge.with_weights({name: own.numpy(force=True) for name, own in weights.items()})
    return Guide(data, Rulebook(trained), network.cpu().eval().requires_grad_(False), prepare)


def _label_losses(guide: Guide, outputs: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The plain loss, and how far each row's label is from true."""
    if guide.data.target.labels:
        surprises = nn.functional.cross_entropy(outputs, y, reduction="none")
    else:
        deviations = torch.tensor([guide.book.columns[own.name].deviation for own in guide.data.targets])
        surprises = ((guide.answers(outputs) - y.reshape(len(y), -1)) / deviations).square().mean(-1)
    return surprises.mean(), 1 - (-surprises).exp()


def _rule_losses(
    guide: Guide, worlds: Callable[..., RowWorld], rows: Array, answers: Tensor, random: np.random.Generator
) -> tuple[Tensor, Tensor | None]:
    """The axioms' satisfaction, and the loss of the thresholds and learned predicates.

    Satisfaction alone would move those until no rule applied to any row. So they gain only from the part of it that
    is lost when the answers are shuffled, and a threshold settles where the answer changes.
    """
    book = guide.book
    semantics = Semantics(world := worlds(guide.values(rows, answers)), book.knowledge, random, _GROUNDINGS)
    truths = [semantics(formula) for formula in book.formulas]
    if not truths:
        return torch.ones(()), None
    axioms = semantics.of_all(truths, [rule.weight for rule in book.knowledge.rules])
    learning = [(formula, truth) for formula, truth in zip(book.formulas, truths, strict=True) if book.learns(formula)]
    if not learning or not world.weights:
        return axioms, None
    shuffled = worlds(guide.values(rows, answers.detach().roll(1, 0)))
    chance = Semantics(shuffled, book.knowledge, random, _GROUNDINGS)
    return axioms, torch.stack([(chance(f) if book.outputs_in(f) else 1) - truth for f, truth in learning]).sum()
