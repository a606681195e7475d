"""Networks of smooth steps as candidates: scaling their leaves, and writing them as real graphs."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sheffer.cells import Builder, Graph, kinds
from sheffer.cells.kinds import Array
from sheffer.laws.patterns import telling_columns
from sheffer.model.regressor.candidates import Candidate
from sheffer.model.regressor.fitting import Net
from sheffer.model.regressor.leaves import Leaf, leaf_graph
from sheffer.model.regressor.shapes import search

MAX_LEAVES = 40
_ROWS = 8000


def stepped_networks(plain: Sequence[Leaf], x: Array, y: Array, random: np.random.Generator) -> list[Candidate]:
    """They also read the logarithm of each number that is positive and spans enough to bend."""
    x, y, leaves = x[:_ROWS], y[:_ROWS], list[Leaf]()
    for leaf, values in zip(plain, leaf_graph(plain).evaluate(x).T, strict=True):
        leaves += [leaf, replace(leaf, kind="log")] if values.max() > 1.2 * values.min() > 0 else [leaf]
    leaves = [leaves[k] for k in telling_columns(leaf_graph(leaves).evaluate(x), y, most=MAX_LEAVES)]
    values = leaf_graph(leaves).evaluate(x)
    means, deviations = values.mean(axis=0), values.std(axis=0) + 1e-300
    one_sign = bool(((y > 0).all() or (y < 0).all()) and abs(y.mean()) < 50 * y.std())
    centre, scale = (
        (0.0, math.copysign(float(f"{y.std():.2g}"), y[0])) if one_sign else (float(y.mean()), float(y.std()))
    )
    columns, is_log = np.array([leaf.column for leaf in leaves]), np.array([leaf.kind == "log" for leaf in leaves])
    nets = search(
        np.ascontiguousarray(((values - means) / deviations).T), columns, is_log, (y - centre) / scale, one_sign, random
    )

    def graph(net: Net, digits: int) -> Graph:
        builder = Builder()
        known = list(zip((leaf.cell(builder) for leaf in leaves), means.tolist(), deviations.tolist(), strict=True))
        for kind, (bias, *weights) in zip(net.kinds, (net.weights * net.mask).tolist(), strict=True):
            gain, bias = (scale, centre + scale * bias) if kind == "line" else (1.0, bias)
            short = [
                (cell, float(f"{gain * w / size:.{digits}g}"))
                for (cell, _, size), w in zip(known, weights, strict=False)
            ]
            # The bias makes up for the rounding of the weights, at the leaves' centres.
            moved = sum(weight * mean for (_, weight), (_, mean, _) in zip(short, known, strict=True))
            bias = bias - moved if abs(bias - moved) > 1e-13 * abs(moved) else 0.0
            total = builder.sum(short, float(f"{bias:.{min(digits + 1, 17)}g}"))
            if kind == "line":
                return builder.graph([total])
            known.append((builder.add(kinds.Exp((total,))), 0.0, 1.0))
        return builder.graph([builder.sum([(known[-1][0], scale)], centre)])

    def shortest(net: Net) -> Graph:
        """With the fewest digits in its constants that cost it nothing."""
        whole = graph(net, 17)
        exact, allowed = whole.evaluate(x[:2000]), scale**2 * max(1e-4 * net.error, 1e-14)
        rounded = (graph(net, digits) for digits in range(3, 17))
        return next((g for g in rounded if np.mean((g.evaluate(x[:2000]) - exact) ** 2) <= allowed), whole)

    return [Candidate((shortest(net),), net.size(columns), ("network",)) for net in nets]
