"""More rows for a small table, labelled by trees, which keep a network from bending between the true ones."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor

from sheffer.data.dataset import Rows
from sheffer.model.regressor.leaves import Leaf, leaf_graph

_FEWEST_ROWS, _ENOUGH_ROWS = 100, 3000


def with_taught_rows(train: Rows, leaves: Sequence[Leaf], effort: float, random: np.random.Generator) -> Rows:
    """Half are copies of true rows. Each other is a true row that has moved a little towards another."""
    if not _FEWEST_ROWS <= len(train) < _ENOUGH_ROWS or effort < 0.1:
        return train
    copies = _ENOUGH_ROWS // len(train)
    first, second = train.x[random.integers(len(train), size=(2, copies * len(train)))]
    moving = np.isin(np.arange(first.shape[1]), [leaf.column for leaf in leaves if leaf.kind == "value"])
    made = first + np.nan_to_num(second - first) * moving * random.random(first.shape) ** 2 / 2
    x, made_x = (leaf_graph(leaves).evaluate(rows) for rows in (train.x, made))
    x, made_x = ((rows - x.mean(axis=0)) / (x.std(axis=0) + 1e-150) for rows in (x, made_x))
    teachers = (
        ExtraTreesRegressor(60, random_state=0),
        GradientBoostingRegressor(n_estimators=400, max_depth=4, subsample=0.6, max_features=0.5, random_state=0),
    )
    labels = [
        np.mean([t.fit(x, y / (y.std() or 1)).predict(made_x) for t in teachers], axis=0) * (y.std() or 1)
        for y in train.y.T
    ]
    order = random.permutation(2 * len(made))
    return Rows(
        np.vstack([*[train.x] * copies, made])[order], np.vstack([*[train.y] * copies, np.transpose(labels)])[order]
    )
