"""Second-order fitting of small EML networks: Levenberg–Marquardt, and pruning by the same curvature."""

from dataclasses import dataclass, replace

import numpy as np

from sheffer.cells.kinds import Array

_RIDGE = 1e-5  # as a share of the error: enough to keep cells from cancelling each other with huge weights


@dataclass(frozen=True)
class Net:
    """One row of weights for each cell, over 1, the leaves and the cells before it."""

    kinds: tuple[str, ...]
    """Each cell is an "exp", but the last may be a "line"."""
    weights: Array
    mask: Array
    error: float = np.inf
    """Mean squared, on the rows that it was last fitted to."""

    def size(self, columns: Array) -> float:
        """A stand-in for its area: the tables that it needs, where leaf k is a function of ``columns[k]``.

        All that one sum takes from one wire is a single table, however many cells it passes through.
        """
        wires: list[set[int]] = [set(), *({column} for column in columns.tolist())]
        tables = 0
        for cell, kind in enumerate(self.kinds):
            read = set[int]().union(*(wires[source] for source in np.flatnonzero(self.mask[cell])))
            tables += len(read) + 2 * (kind != "line") if len(read) > 1 else 0
            wires.append(read if len(read) <= 1 else {-1 - cell})
        return tables + 0.05 * int(self.mask[:, 1:].sum())

    def trace(self, leaves: Array) -> tuple[Array, Array]:
        """The values of 1, the leaves and each cell; and each cell's derivative. Rows run along the last axis."""
        first = 1 + len(leaves)
        values = np.concatenate([np.ones_like(leaves[:1]), leaves, np.empty((len(self.weights), leaves.shape[1]))])
        slopes = np.ones((len(self.weights), leaves.shape[1]))
        for cell, kind in enumerate(self.kinds):
            total = self.weights[cell, : first + cell] @ values[: first + cell]
            if kind == "exp":
                total = slopes[cell] = np.exp(total)
            values[first + cell] = total
        return values, slopes

    def jacobian(self, values: Array, slopes: Array) -> Array:
        first, effects = len(values) - len(slopes), slopes.copy()
        for cell in reversed(range(len(slopes) - 1)):
            effects[cell] *= self.weights[cell + 1 :, first + cell] @ effects[cell + 1 :]
        cells, sources = np.nonzero(self.mask)
        return effects[cells] * values[sources]


def stepped_net(last: str, leaves: Array, directions: Array, places: Array, y: Array) -> Net:
    """A start made of smooth steps, ``exp(-exp(u))``, which are bounded and so need no wide wires.

    Step k rises along row k of ``directions`` over the leaves, at that quantile ``places[k]`` of the rows.
    """
    count, first = len(directions), 1 + len(leaves)
    weights, cells = np.zeros((2 * count + 1, first + 2 * count + 1)), np.arange(count)
    weights[:count, 1:first] = directions
    weights[:count, 0] = [-np.quantile(along, place) for along, place in zip(directions @ leaves, places, strict=True)]
    weights[count + cells, first + cells] = -1
    net = Net((*["exp"] * 2 * count, last), weights, weights != 0)
    net.mask[:, 0] = net.mask[-1, :first] = net.mask[-1, first + count : -1] = True
    _fit_output(net, leaves, y)
    return net


def _fit_output(net: Net, leaves: Array, y: Array) -> None:
    with np.errstate(all="ignore"):
        values = np.nan_to_num(net.trace(leaves)[0][net.mask[-1]], posinf=0, neginf=0)
    net.weights[-1, net.mask[-1]] = np.linalg.lstsq(values.T, np.log(y) if net.kinds[-1] == "exp" else y, rcond=1e-3)[0]


def fit(net: Net, leaves: Array, y: Array, steps: int) -> Net:
    """Levenberg–Marquardt on the weights that the mask allows."""
    damping, weights = 1e-3, net.weights.copy()
    net = replace(net, weights=weights)
    with np.errstate(all="ignore"):
        values, slopes = net.trace(leaves)
        error = float(np.mean((values[-1] - y) ** 2))
        for _ in range(steps if np.isfinite(error) else 0):
            jacobian, start = net.jacobian(values, slopes), weights[net.mask]
            ridge = _RIDGE * error
            curvature = jacobian @ jacobian.T / len(y) + ridge * np.eye(len(start))
            gradient = jacobian @ (values[-1] - y) / len(y) + ridge * start
            for _ in range(10):
                weights[net.mask] = start - _solved(curvature + damping * np.diag(np.diag(curvature) + 1e-6), gradient)
                values, slopes = net.trace(leaves)
                tried = float(np.mean((values[-1] - y) ** 2))
                gain = error - tried + ridge * (start @ start - np.sum(weights**2))
                if gain > 0:
                    break
                damping *= 6
            else:
                weights[net.mask] = start
                break
            error, damping = tried, max(damping / 5, 1e-14)
            if gain < 1e-5 * error or error < 1e-22:
                break
    return replace(net, error=error if np.isfinite(error) else np.inf)


def _solved(matrix: Array, right: Array) -> Array:
    try:
        return np.linalg.solve(matrix, right)
    except np.linalg.LinAlgError:
        return right * np.nan


def pruned(net: Net, leaves: Array, y: Array) -> Net | None:
    """The best of a few nets with fewer weights, or None if it has one left.

    The curvature says which weights the others can best make up for (optimal brain surgeon).
    """
    cells, sources = np.nonzero(net.mask)
    if np.count_nonzero(sources) <= 1:
        return None
    with np.errstate(all="ignore"):
        jacobian = net.jacobian(*net.trace(leaves))
    curvature = np.nan_to_num(jacobian @ jacobian.T / len(y))
    covariance = np.linalg.pinv(curvature + (1e-13 + _RIDGE * net.error) * np.eye(len(cells)), hermitian=True)
    weights = net.weights[net.mask]
    order = np.argsort(np.where(sources > 0, weights**2 / (np.diag(covariance) + 1e-300), np.inf), kind="stable")
    removable = int(np.count_nonzero(sources))
    tries = [order[[k]] for k in range(min(removable, 3))] if removable < 24 else [order[: removable // 10]]
    nets = []
    for removed in tries:
        made_up = weights - covariance[:, removed] @ _solved(covariance[np.ix_(removed, removed)], weights[removed])
        starts = [fit(_without(net, start, removed, leaves), leaves, y, 0) for start in (made_up, weights)]
        nets.append(fit(min(starts, key=lambda start: start.error), leaves, y, 25))
    best = min(nets, key=lambda found: found.error)
    return best if np.isfinite(best.error) and best.mask[-1, 1:].any() else None


def _without(net: Net, values: Array, removed: Array, leaves: Array) -> Net:
    """Remove weights, then cells that are left constant, whose value joins their readers' biases, or unread."""
    weights, mask, first = net.weights.copy(), net.mask.copy(), 1 + len(leaves)
    weights[mask] = values
    mask[tuple(index[removed] for index in np.nonzero(net.mask))] = False
    weights *= mask
    for cell in range(len(mask) - 1):
        if mask[cell, 0] and not mask[cell, 1:].any():
            with np.errstate(all="ignore"):
                weights[:, 0] += weights[:, first + cell] * np.exp(weights[cell, 0])
            mask[:, first + cell] = False
    for cell in reversed(range(len(mask) - 1)):
        mask[cell] &= mask[:, first + cell].any()
    return Net(net.kinds, np.where(mask, weights, 0), mask)
