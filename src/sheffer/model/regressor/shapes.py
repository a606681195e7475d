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


def search(leaves: Array, is_log: Array, y: Array, positive: bool, random: np.random.Generator) -> list[Net]:
    """Nets of every size, each the most accurate found at that size, fitted to the rows.

    With ``positive``, nets that end in an exp are tried too. Rows are expected in random order.
    """
    few = leaves[:, :_SEARCH_ROWS], y[:_SEARCH_ROWS]
    found: list[Net] = []
    for shape, reads in _plans(is_log, positive):
        working(f"train: fitting shapes; {len(found)} so far")
        starts = [random_net(shape, few[0], reads, few[1], random) for _ in range(_RESTARTS if len(shape) > 1 else 1)]
        if 3 * starts[0].mask.sum() > len(few[1]) and found:
            continue
        leader = min((fit(start, *few, 20) for start in starts), key=lambda net: net.error)
        found.append(fit(leader, *few, 100))
        if found[-1].error < _EXACT:
            break

    many = leaves[:, :_FITTING_ROWS], y[:_FITTING_ROWS]
    leaders = _front(found)
    chains: list[Net] = []
    for number, net in enumerate(leaders):
        working(f"train: pruning shape {number + 1} of {len(leaders)}")
        link: Net | None = fit(_defined(net, many[0]), *many, 40)
        while link is not None and np.isfinite(link.error):
            chains.append(link)
            link = pruned(link, *many)
    return _front(chains)


def _plans(is_log: Array, positive: bool) -> Iterator[tuple[Shape, Array]]:
    """Each shape, with all leaves and, where there are logarithms, with those alone under each exp."""
    everything = np.ones_like(is_log)
    for hidden in _HIDDEN:
        for last in [(0, 0), (1, 0)] if positive else [(0, 0)]:
            shape = (*hidden, last)
            if is_log.any():
                reads = [is_log if exps else ~is_log & (place == 0) for place, (exps, _) in enumerate(shape)]
                yield shape, np.array(reads)
            yield shape, np.array([everything] * len(shape))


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


def _front(nets: list[Net]) -> list[Net]:
    """Those that are clearly more accurate than every smaller one."""
    front: list[Net] = []
    for net in sorted(nets, key=lambda net: (net.size, net.error)):
        if np.isfinite(net.error) and (not front or _EXACT < front[-1].error > 1.005 * net.error):
            front.append(net)
    return front
