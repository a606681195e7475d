"""Pure trees of eml, 1 and a few columns, as starts. Gradients seldom find a deep one, but there are few of them."""

from collections.abc import Iterator, Sequence

import numpy as np

from sheffer.laws.expression import ONE, Factor, Node, Term, group
from sheffer.laws.fitting import Sample

_ROWS = 12
_MOST_TREES = 400_000
_STARTS = 4


def tree_starts(sample: Sample, columns: Sequence[int]) -> Iterator[Node]:
    """The trees that come nearest to the rows, after a gain and an offset. Of trees with equal values, one is kept."""
    y = sample.y[:_ROWS]
    levels = [np.vstack([np.ones(len(y)), sample.x[:_ROWS, columns].T])]
    sources = [np.zeros((len(levels[0]), 3), int)]  # the left tree's size and number, and the right tree's number
    seen = np.zeros(0)
    while sum(len(a) * len(b) for a, b in zip(levels, levels[::-1], strict=True)) <= _MOST_TREES:
        pairs = list(enumerate(zip(levels, levels[::-1], strict=True)))
        values = np.vstack([(np.exp(a)[:, None] - np.log(np.abs(b))).reshape(-1, len(y)) for _, (a, b) in pairs])
        places = [np.indices((1, len(a), len(b))).reshape(3, -1).T + np.array([size, 0, 0]) for size, (a, b) in pairs]
        marks, firsts = np.unique(np.arcsinh(values).sum(axis=1).round(9), return_index=True)
        fresh = np.isfinite(marks) & ~np.isin(marks, seen)
        if not fresh.any():
            break
        levels.append(values[firsts[fresh]])
        sources.append(np.vstack(places)[firsts[fresh]])
        seen = np.append(seen, marks[fresh])
        sample.meter.seconds += 1e-6 * len(values)

    def terms(size: int, number: int) -> tuple[Term, ...]:
        if not size:
            return (Term(1.0, False, (Factor(columns[number - 1]),)) if number else ONE,)
        left_size, left, right = sources[size][number].tolist()
        halves = Node("exp", terms(left_size, left)), Node("ln", terms(size - 1 - left_size, right))
        return tuple(Term(sign, False, (Factor(half),)) for sign, half in zip((1.0, -1.0), halves, strict=True))

    values, ends = np.vstack(levels), np.cumsum([0, *map(len, levels)])
    centred = values - values.mean(axis=1, keepdims=True)
    overlaps, squares = centred @ (y - y.mean()), (centred**2).sum(axis=1) + 1e-12 * (values**2).sum(axis=1)
    for place in np.argsort(-np.nan_to_num(overlaps**2 / squares, posinf=0), kind="stable")[:_STARTS]:
        size, gain = int(np.searchsorted(ends, place, "right")) - 1, float(overlaps[place] / squares[place])
        offset = Term(float(y.mean() - gain * values[place].mean()) or sample.floor)
        yield group(*(term.scaled(gain, True) for term in terms(size, place - ends[size])), offset)
