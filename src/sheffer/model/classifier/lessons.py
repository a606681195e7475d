"""What the search learns from: the teacher's opinion of the training rows, and of made-up rows near them.

A circuit this small has no room for label noise, and generalises better from these than from the labels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import NearestNeighbors

from sheffer.cells import Port
from sheffer.cells.kinds import Array
from sheffer.cells.ports import encoded
from sheffer.data.dataset import Dataset
from sheffer.model.classifier.bits import WORD
from sheffer.model.classifier.features import Candidate, Pairs, single_candidates
from sheffer.model.classifier.teacher import Teacher
from sheffer.model.logic.advice import Advice
from sheffer.threads import in_parallel

_FEWEST_ROWS, _MOST_ROWS, _ROWS_PER_ROW = 4096, 400_000, 24
_USUAL_ROWS = 160_000
_MOST_CELLS, _MOST_TARGETS = 300_000_000, 30_000_000
_CELLS_AT_ONCE = 1 << 20
_NEIGHBOURS, _MOST_NEIGHBOUR_CELLS = 11, 600_000
_SHARPNESS = 2  # a power on the probabilities, so that the circuit spends its LUTs on the boundary
_SPREAD = 0.6


@dataclass(frozen=True)
class Lessons:
    """Whole words of rows, in random order. ``targets`` has a row for each class, and ``values`` for each single."""

    targets: Array
    singles: Sequence[Candidate]
    values: Array
    pairs: Pairs

    @property
    def scored(self) -> int:
        """Of two classes, only the second gets votes."""
        return 1 if len(self.targets) == 2 else len(self.targets)


def lessons_from(
    teacher: Teacher,
    data: Dataset,
    ports: Sequence[Port],
    class_weights: Array,
    random: np.random.Generator,
    advice: Advice | None = None,
) -> Lessons:
    """Training rows are drawn by their class's weight. One that is drawn again is moved."""
    x, classes = data.train.x, len(class_weights)
    count = min(max(_ROWS_PER_ROW * len(x), _FEWEST_ROWS), _MOST_ROWS if teacher.picture else _USUAL_ROWS)
    count = min(count, _MOST_CELLS // x.shape[1], _MOST_TARGETS // classes) // WORD * WORD
    reached = np.cumsum(class_weights[data.train.y])
    starts = random.permutation(np.searchsorted(reached, (np.arange(count) + 0.5) * reached[-1] / count))
    order = random.permutation(count)
    again = np.ones(count, bool)
    again[order[np.unique(starts[order], return_index=True)[1]]] = False
    moved = _mover(teacher, data, starts, again)

    singles = single_candidates(ports, encoded(ports, x[starts[:20_000]]))
    pairs = Pairs(() if teacher.picture else ports, encoded(ports, x[starts[:5000]]), count)
    targets, values = np.empty((classes, count), np.float32), np.empty((len(singles), count), np.uint8)
    step = max(_CELLS_AT_ONCE // max(x.shape[1], 64), 2048)

    def fill(job: tuple[int, np.random.Generator]) -> None:
        part, own = slice(job[0], job[0] + step), job[1]
        rows = x[starts[part]]
        if again[part].any():
            rows[again[part]] = moved(starts[part][again[part]], own)
        rows, opinions = advice.lessons(rows, own) if advice else (rows, teacher(rows))
        sharpened = (opinions * class_weights + 1e-9) ** _SHARPNESS
        targets[:, part] = (sharpened / sharpened.sum(axis=1, keepdims=True)).T
        codes = encoded(ports, rows)
        values[:, part] = [candidate.values(codes) for candidate in singles]
        pairs.remember(part, codes)

    firsts = range(0, count, step)
    in_parallel(fill, list(zip(firsts, random.spawn(len(firsts)), strict=True)))
    return Lessons(targets, singles, values, pairs)


def _mover(
    teacher: Teacher, data: Dataset, starts: Array, again: Array
) -> Callable[[Array, np.random.Generator], Array]:
    """A picture is jittered. Another row moves part of the way to or from some neighbours; labels and gaps stay."""
    x, picture = data.train.x, teacher.picture
    if picture or not again.any():
        return lambda rows, random: picture.jittered(x[rows], random) if picture else x[rows]
    known = starts[np.sort(np.unique(starts, return_index=True)[1])][: max(_MOST_NEIGHBOUR_CELLS // x.shape[1], 2000)]
    finder = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(known)), algorithm="brute").fit(
        teacher.prepare(x[known])
    )
    near, moving = np.zeros((len(x), finder.n_neighbors), int), np.unique(starts[again])
    near[moving] = known[finder.kneighbors(teacher.prepare(x[moving]), return_distance=False)]
    is_number = np.array([column.labels is None for column in data.features])

    def moved(rows: Array, random: np.random.Generator) -> Array:
        made = x[rows]
        for _ in range(2):
            towards = x[near[rows, random.integers(near.shape[1], size=len(rows))]] - x[rows]
            made += random.normal(0, _SPREAD, (len(rows), 1)) * np.nan_to_num(towards) * is_number
        return made

    return moved
