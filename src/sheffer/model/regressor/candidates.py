"""Real models of a quantity before they have circuits, and the choice of those that are worth one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product

import numpy as np

from sheffer.cells import Builder, Graph
from sheffer.cells.kinds import Array
from sheffer.data.dataset import Rows
from sheffer.model.front import as_good

_MOST_BLENDED, _MOST_MIXES = 3, 9


@dataclass(frozen=True, eq=False)
class Candidate:
    """``graphs`` mean the same. ``size`` is about their tables. Each output has a kind, and may have a text."""

    graphs: tuple[Graph, ...]
    size: float
    kinds: tuple[str, ...]
    texts: tuple[str | None, ...] = (None,)


def squared_errors(predicted: Array, y: Array, deviations: Array, *, worst: bool = False) -> Array:
    """For each row, in variances: the outputs' mean, or the ``worst`` output's. A wild prediction stays finite."""
    errors = np.nan_to_num((predicted - y) / deviations, nan=np.inf).clip(-1e6, 1e6) ** 2
    return errors[:, errors.mean(axis=0).argmax()] if worst else errors.mean(axis=1)


def shortlist(
    candidates: Sequence[Candidate], checks: Rows, deviation: Array, floor: float, step: float
) -> list[Candidate]:
    """By size: the best, the smallest that is as good, and below that the best of each class of size."""
    ordered = sorted(candidates, key=lambda candidate: candidate.size)
    errors = [squared_errors(each.graphs[0].evaluate(checks.x), checks.y, deviation) for each in ordered]
    means = np.array([error.mean() for error in errors])
    improving = np.flatnonzero(means <= np.minimum.accumulate(means)).tolist()
    last = len(improving) - 1
    enough = next(
        n for n, k in enumerate(improving) if as_good(errors[k], errors[improving[-1]]) or means[k] < floor / 100
    )
    classes = np.floor(np.log([1 + ordered[k].size for k in improving[: enough + 1]]) / math.log(step))
    return [
        ordered[improving[n]] for n in sorted({enough, min(enough + 1, last), last, *np.flatnonzero(np.diff(classes))})
    ]


def under(candidates: Sequence[Candidate], checks: Rows, deviation: Array, ceiling: float) -> list[Candidate]:
    """Of each kind, the smallest that leaves a little room for rounding under a ceiling, and plenty."""
    errors = {
        each: squared_errors(each.graphs[0].evaluate(checks.x), checks.y, deviation).mean() for each in candidates
    }
    found = (
        min(
            (c for c in candidates if c.kinds == kinds and errors[c] < share * ceiling),
            key=lambda c: c.size,
            default=None,
        )
        for kinds in dict.fromkeys(each.kinds for each in candidates)
        for share in (0.7, 0.35)
    )
    return [each for each in dict.fromkeys(found) if each]


def with_blends(candidates: list[Candidate], checks: Rows, deviation: Array) -> list[Candidate]:
    """Also the means of the two and the three that do best together. On few rows, each errs in its own way."""
    answers = {each: each.graphs[0].evaluate(checks.x) for each in candidates}
    members, blends = list[Candidate](), []
    while len(members) < min(_MOST_BLENDED, len(candidates)):
        total = sum(answers[member] for member in members)
        errors = {
            each: squared_errors((total + own) / (len(members) + 1), checks.y, deviation).mean()
            for each, own in answers.items()
            if each not in members
        }
        members.append(min(errors, key=errors.__getitem__))
        builder = Builder()
        parts = [(builder.copy(member.graphs[0], lambda *_: None)[0], 1 / len(members)) for member in members]
        blends.append(Candidate((builder.graph([builder.sum(parts)]),), sum(m.size for m in members), ("network",)))
    return candidates + blends[1:]


def joined(lists: Sequence[Sequence[Candidate]], enough: Sequence[Sequence[Candidate]]) -> list[Candidate]:
    """For all the targets together: those at the same height on their lists, and mixes of those that are ``enough``."""
    count, made = max(map(len, lists)), []
    levels = [tuple(own[-(-level * len(own) // count) - 1] for own in lists) for level in range(1, count + 1)]
    for parts in dict.fromkeys([*levels, *islice(product(*enough), _MOST_MIXES)]):
        graphs = dict.fromkeys(_side_by_side([part.graphs[style] for part in parts]) for style in (0, -1))
        kinds, texts = tuple(part.kinds[0] for part in parts), tuple(part.texts[0] for part in parts)
        made.append(Candidate(tuple(graphs), sum(part.size for part in parts), kinds, texts))
    return made


def _side_by_side(graphs: Sequence[Graph]) -> Graph:
    builder = Builder()
    return builder.graph([output for graph in graphs for output in builder.copy(graph, lambda *_: None)])
