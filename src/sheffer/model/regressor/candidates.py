"""Real models of a quantity before they have circuits, and the choice of those that are worth one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sheffer.cells import Builder, Graph
from sheffer.cells.kinds import Array
from sheffer.data.dataset import Rows
from sheffer.model.front import as_good

_MOST_BLENDED = 3


@dataclass(frozen=True, eq=False)
class Candidate:
    """``graphs`` mean the same. ``size`` is about their tables. Each output has a kind, and may have a text."""

    graphs: tuple[Graph, ...]
    size: float
    kinds: tuple[str, ...]
    texts: tuple[str | None, ...] = (None,)


def squared_errors(predicted: Array, y: Array, deviations: Array) -> Array:
    """For each row, in variances, as a mean over the outputs. A wild or undefined prediction stays finite."""
    return np.mean(np.nan_to_num((predicted - y) / deviations, nan=np.inf).clip(-1e6, 1e6) ** 2, axis=1)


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


def joined(lists: Sequence[Sequence[Candidate]]) -> list[Candidate]:
    """Candidates for all the targets together, each made of theirs at the same height on their lists."""
    count, made = max(map(len, lists)), []
    for level in range(1, count + 1):
        parts = [own[-(-level * len(own) // count) - 1] for own in lists]
        graphs = dict.fromkeys(_side_by_side([part.graphs[style] for part in parts]) for style in (0, -1))
        kinds, texts = tuple(part.kinds[0] for part in parts), tuple(part.texts[0] for part in parts)
        made.append(Candidate(tuple(graphs), sum(part.size for part in parts), kinds, texts))
    return made


def _side_by_side(graphs: Sequence[Graph]) -> Graph:
    builder = Builder()
    return builder.graph([output for graph in graphs for output in builder.copy(graph, lambda *_: None)])
