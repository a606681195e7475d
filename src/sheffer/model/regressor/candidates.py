"""Real models of a quantity before they have circuits, and the choice of those that are worth one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sheffer.cells import Builder, Graph
from sheffer.cells.kinds import Array
from sheffer.data.dataset import Rows
from sheffer.model.front import as_good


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
