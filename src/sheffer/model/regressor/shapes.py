"""The search over networks of smooth steps: many small ones, fitted and then pruned."""

from collections.abc import Iterator

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.model.regressor.fitting import Net, fit, pruned, stepped_net
from sheffer.progress import working

_SEARCH_ROWS = 1500
_FITTING_ROWS = 8000
_MOST_STEPS = 32
# For each column, and across them.
_STEPS = ((0, 0), (1, 0), (2, 0), (4, 0), (7, 0), (0, 2), (0, 4), (2, 2), (5, 2), (1, 6))
_EXACT = 1e-14  # mean squared error, of a target whose variance is about 1


def search(
    leaves: Array, columns: Array, is_log: Array, y: Array, positive: bool, random: np.random.Generator
) -> list[Net]:
    """Nets of every size, each the most accurate found at that size, fitted to the rows.

    Leaf k is a function of column ``columns[k]``. With ``positive``, nets that end in an exp are tried too.
    Rows are expected in random order.
    """
    few = leaves[:, :_SEARCH_ROWS], y[:_SEARCH_ROWS]
    endings = ["line", "exp"] if positive else ["line"]
    found = _fitted(_step_starts(*few, columns, is_log, endings, random), *few)

    many = leaves[:, :_FITTING_ROWS], y[:_FITTING_ROWS]
    leaders = _front(found, columns)
    chains: list[Net] = []
    for number, net in enumerate(leaders):
        working(f"train: pruning shape {number + 1} of {len(leaders)}")
        link: Net | None = fit(net, *many, 40)
        while link is not None and np.isfinite(link.error):
            chains.append(link)
            link = pruned(link, *many)
    return _front(chains, columns)


def _fitted(shapes: Iterator[list[Net]], leaves: Array, y: Array) -> list[Net]:
    """The best fit from each shape's starts, until one is exact. A shape needs three rows for each weight."""
    found: list[Net] = []
    for starts in shapes:
        if 3 * starts[0].mask.sum() <= len(y) or len(starts[0].weights) == 1:
            working(f"train: fitting a network of {len(starts[0].weights)} cell(s)")
            leader = min((fit(start, leaves, y, 20) for start in starts), key=lambda net: net.error)
            found.append(fit(leader, leaves, y, 100))
            if found[-1].error <= _EXACT:
                break
    return found


def _step_starts(
    leaves: Array, y: Array, columns: Array, is_log: Array, endings: list[str], random: np.random.Generator
) -> Iterator[list[Net]]:
    """Steps that read one column cost no more than that column's table. A few more steps can join columns."""
    firsts = np.unique(columns, return_index=True)[1]
    own = np.eye(len(leaves))[[leaf for leaf in firsts if len(np.unique(leaves[leaf])) > 2]]
    for steps, joins in _STEPS:
        steps = min(steps, _MOST_STEPS // max(len(own), 1))
        places = np.append(np.tile(np.arange(steps) + 0.5, len(own)) / max(steps, 1), random.uniform(0.2, 0.8, joins))
        for last in endings:
            mixes = random.normal(size=(2 if joins else 1, joins, len(leaves))) * ~is_log / np.sqrt(len(firsts))
            alone = np.repeat(own, steps, axis=0) * (1 + steps / 2)
            yield [stepped_net(last, leaves, np.vstack([alone, mix]), places, y) for mix in mixes]


def _front(nets: list[Net], columns: Array) -> list[Net]:
    """Those that are clearly more accurate than every smaller one."""
    front: list[Net] = []
    for net in sorted(nets, key=lambda net: (net.size(columns), net.error)):
        if np.isfinite(net.error) and (not front or _EXACT < front[-1].error > 1.003 * net.error):
            front.append(net)
    return front
