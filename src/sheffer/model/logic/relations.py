"""Training the embeddings and tensor networks of a knowledge base, to the best satisfaction."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from sheffer.cells.kinds import Array
from sheffer.logic.formulas import Atom, Call, Formula, Joined, Quantified
from sheffer.logic.fuzzy import GROUNDINGS_AT_ONCE, Places, Semantics, Truth, groundings, sure
from sheffer.logic.knowledge import Relations
from sheffer.logic.relations import KnowledgeBase
from sheffer.logic.tensors import TensorWorld, first_weights
from sheffer.model.repeating import repeatable
from sheffer.progress import working

# The pulls on one atom's logit. An axiom that concludes it pulls with 1.
_FACT, _PRIOR, _DOUBT, _BAN = 5.0, 0.1, 0.3, 3.0
_SURE_LOGIT, _SETTLED_LOGIT = 0.2, 2.0
_RATE, _BLOCK_RATE = 0.03, 0.02
_STEPS = 200

_array = partial(torch.as_tensor, dtype=torch.float32)


class _Deducing(TensorWorld):
    """Truths for the axioms, with gradients that deduce.

    Plain ones do not: it is cheaper to doubt one premise than to raise its many conclusions, and a conclusion that
    is near 0 has no slope. Here an atom counts only once it is believed, and each pull on it is capped.

    With ``asked``, it must also have been stated or lifted by an axiom, or false beliefs would hold each other up.
    """

    lifting = lowering = 1.0
    asked: Mapping[str, Array] | None = None

    def is_settled(self) -> bool:
        """Whether it is sure of just the atoms that were asked for."""
        signs = {name: _array(2 * own - 1) for name, own in (self.asked or {}).items()}
        return all((self.logits[name] * own).min() > _SETTLED_LOGIT for name, own in signs.items())

    def truth(self, atom: Atom, at: Places) -> Truth:
        if not isinstance(atom, Call):
            return super().truth(atom, at)
        logits, lifting, lowering, ids = self.logits_of(atom, at), self.lifting, self.lowering, self.ids_of(atom, at)
        still, asked = logits.detach(), self.asked[atom.name] if self.asked and ids else None
        soft, moved, believed = still.sigmoid(), logits - still, (still / _SURE_LOGIT).clamp(0, 1)

        def pull(slope: Tensor) -> Tensor:
            if asked is not None:
                np.logical_or.at(asked, ids, slope.numpy(force=True) < 0)
            return slope.clamp(-1, 1) * torch.where(slope < 0, lifting * (1 - soft), lowering * soft)

        moved.register_hook(pull)
        return sure((believed if asked is None else believed * _array(asked[ids])) + moved)


def optimiser_for(weights: Mapping[str, Tensor]) -> torch.optim.Optimizer:
    """A block's many weights all move one value, so each takes smaller steps, or the tanh would saturate."""
    blocks = {name for name in weights if name.endswith((".W", ".V", ".M"))}
    groups = [
        {"params": [own for name, own in weights.items() if (name in blocks) == is_block], "lr": rate}
        for is_block, rate in ((False, _RATE), (True, _BLOCK_RATE / weights["constants"].shape[1]))
    ]
    return torch.optim.Adam(groups, betas=(0.7, 0.95), fused=True)


def steps_for(relations: Relations, effort: float) -> int:
    return max(round(effort * _STEPS * max(len(relations.constants) / 25, 1) ** 0.5), 1)


def train_relations(
    base: KnowledgeBase, closed_world: bool, effort: float, seed: int, device: str = "cpu"
) -> Relations:
    """With a ``closed_world``, whatever no fact or axiom asks for tends to false."""
    relations, random = base.relations, np.random.default_rng(seed)
    counts = [groundings(axiom, lambda _: len(relations.constants)) for axiom in base.axioms]
    at_once = max(GROUNDINGS_AT_ONCE // max(sum(count > 1 << 16 for count in counts), 1), 1 << 16)
    steps, asked = steps_for(relations, effort), {name: table > 0 for name, table in base.facts.items()}
    # An axiom that is only sampled pulls the harder, on the steps where it pulls.
    pulls = [rule.weight * max(1.5 * count / at_once, 1) for rule, count in zip(relations.rules, counts, strict=True)]
    axioms = list(zip(base.axioms, counts, pulls, map(_concludes, base.axioms), strict=True))
    may_stop = closed_world and max(counts, default=0) <= at_once
    with repeatable(seed, device):
        stated = {name: _array(_FACT * (table > 0)) for name, table in base.facts.items()}
        denied = {name: _array(_FACT * (t < 0) + _PRIOR * closed_world * (t == 0)) for name, t in base.facts.items()}
        first = first_weights(relations, closed_world, random)
        weights = {name: _array(own).requires_grad_() for name, own in first.items()}
        optimiser = optimiser_for(weights)
        rates = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 10, 1, 3 - 3 * step / steps))
        for step in range(steps):
            world = _Deducing(relations, weights, torch, _array)
            world.asked = asked if closed_world else None
            semantics = Semantics(world, relations, random, at_once)
            losses = [
                (stated[name] * softplus(-logits) + denied[name] * softplus(logits)).sum()
                for name, logits in world.logits.items()
            ]
            truths = []
            for axiom, count, pull, concludes in axioms:
                world.lifting, world.lowering = pull, pull * (_DOUBT if concludes else _BAN)
                # So that one grounding still pulls in full, however many it is averaged with.
                truths.append(semantics(axiom))
                losses.append(-float(count) * (truths[-1] + 1e-6).log())
            if may_stop and min(truths, default=1) == 1 and world.is_settled():
                break
            optimiser.zero_grad()
            torch.stack(losses).sum().backward()
            optimiser.step()
            rates.step()
            if step % 20 == 0:
                working(f"train: step {step} of {steps}")
    return relations.with_weights({name: own.numpy(force=True) for name, own in weights.items()})


def _concludes(formula: Formula, positive: bool = True) -> bool:
    """Whether some atom's truth can mend it. If not, it only forbids."""
    if isinstance(formula, Quantified):
        return _concludes(formula.body, positive)
    if not isinstance(formula, Joined):
        return positive and isinstance(formula, Call)
    turned = formula.op in ("not", "implies")
    parts = (_concludes(part, positive != (turned and not k)) for k, part in enumerate(formula.parts))
    return formula.op in ("xor", "iff") or any(parts)
