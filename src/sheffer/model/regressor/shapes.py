"""The search over shapes of EML network: many small ones, fitted with restarts and then pruned."""

from collections.abc import Iterator

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.model.regressor.fitting import Net, Shape, fit, pruned, random_net
from sheffer.progress import working

MAX_LEAVES = 40
_SEARCH_ROWS = 1500
_FITTING_ROWS = 8000
_RESTARTS = 3
_MOST_BENDS = 40
_EXACT = 1e-14  # mean squared error, of a target whose variance is about 1

# Monomials and their sums, then the ln of sums, then an exp of those.
_HIDDEN: tuple[Shape, ...] = (
    (),
    ((1, 0),),
    ((0, 1),),
    ((2, 0),),
    ((0, 2),),
    ((1, 1),),
    ((3, 0),),
    ((1, 0), (0, 1)),
    ((2, 0), (0, 1)),
    ((0, 1), (1, 0)),
    ((2, 2),),
    ((1, 1), (1, 1)),
    ((3, 0), (0, 1)),
    ((0, 2), (2, 0)),
    ((3, 3),),
    ((3, 0), (0, 2)),
)


def search(
    leaves: Array, columns: Array, is_log: Array, y: Array, positive: bool, random: np.random.Generator
) -> list[Net]:
    """Nets of every size, each the most accurate found at that size, fitted to the rows.

    Leaf k is a function of column ``columns[k]``. With ``positive``, nets that end in an exp are tried too.
    Rows are expected in random order.
    """
    few = leaves[:, :_SEARCH_ROWS], y[:_SEARCH_ROWS]
    found: list[Net] = []
    for shape, reads in _plans(columns, is_log, positive):
        working(f"train: fitting shapes; {len(found)} so far")
        starts = [random_net(shape, few[0], reads, few[1], random) for _ in range(_RESTARTS if len(shape) > 1 else 1)]
        if 3 * starts[0].mask.sum() > len(few[1]) and found:
            continue
        leader = min((fit(start, *few, 20) for start in starts), key=lambda net: net.error)
        found.append(fit(leader, *few, 100))
        if found[-1].error < _EXACT:
            break

    many = leaves[:, :_FITTING_ROWS], y[:_FITTING_ROWS]
    leaders = _front(found, columns)
    chains: list[Net] = []
    for number, net in enumerate(leaders):
        working(f"train: pruning shape {number + 1} of {len(leaders)}")
        link: Net | None = fit(_defined(net, many[0]), *many, 40)
        while link is not None and np.isfinite(link.error):
            chains.append(link)
            link = pruned(link, *many)
    return _front(chains, columns)


def _plans(columns: Array, is_log: Array, positive: bool) -> Iterator[tuple[Shape, Array]]:
    """Shapes, each with the leaves that each of its cells reads."""
    everything, endings = np.ones_like(is_log), [(0, 0), (1, 0)] if positive else [(0, 0)]
    for hidden in _HIDDEN:
        for last in endings:
            shape = (*hidden, last)
            cells = [(depth, k < exps) for depth, (exps, lns) in enumerate(shape) for k in range(max(exps + lns, 1))]
            if is_log.any():
                yield shape, np.array([is_log if is_exp else ~is_log & (depth == 0) for depth, is_exp in cells])
            yield shape, np.array([everything] * len(cells))
    # Cells that read one column cost no more than that column's table. A few others can join columns.
    alone = [columns == column for column in np.unique(columns)]
    for bends, joins in ((1, 0), (2, 0), (3, 0), (2, 1), (2, 2), (2, 4)):
        if 0 < bends * len(alone) <= _MOST_BENDS:
            for last in endings:
                yield ((bends * len(alone) + joins, 0), last), np.array(alone * bends + [everything] * (joins + 1))


def _defined(net: Net, leaves: Array) -> Net:
    """Raise the bias of any ln cell whose argument is not positive on rows that the net has not yet seen."""
    net = Net(net.shape, net.weights.copy(), net.mask)
    for cell in np.flatnonzero(np.array(net.kinds) == "ln"):
        with np.errstate(all="ignore"):
            known = 1 + len(leaves) + cell
            total = net.weights[cell, :known] @ net.trace(leaves)[0][:known]
        if total.min() <= 0:
            net.weights[cell, 0] += 0.05 * total.std() - total.min()
    return net


def _front(nets: list[Net], columns: Array) -> list[Net]:
    """Those that are clearly more accurate than every smaller one."""
    front: list[Net] = []
    for net in sorted(nets, key=lambda net: (net.size(columns), net.error)):
        if np.isfinite(net.error) and (not front or _EXACT < front[-1].error > 1.003 * net.error):
            front.append(net)
    return front
