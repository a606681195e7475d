"""A table's features as a dense network takes them. All is fitted on the training rows."""

from collections.abc import Callable

import numpy as np
from sklearn.preprocessing import QuantileTransformer

from sheffer.cells.kinds import Array
from sheffer.data.dataset import Dataset

Model = Callable[[Array], Array]


def preparation(data: Dataset) -> Model:
    """Numbers as standard scores and as ranks, with flags for gaps and for labels. A gap is put in the middle."""
    numbers = [place for place, column in enumerate(data.features) if column.labels is None]
    seen = data.train.x[:, numbers]
    mean, deviation = np.nanmean(seen, axis=0), np.nanstd(seen, axis=0)

    def standard(rows: Array) -> Array:
        # Single precision hides the last-digit differences between one table in two units.
        return ((rows[:, numbers] - mean) / deviation).astype(np.float32)

    ranks = QuantileTransformer(n_quantiles=min(200, len(seen)), output_distribution="normal", random_state=0)
    if numbers:
        ranks.fit(standard(data.train.x))

    def prepare(rows: Array) -> Array:
        parts = [standard(rows).clip(-20, 20), ranks.transform(standard(rows)).clip(-3, 3)] if numbers else []
        for place, column in enumerate(data.features):
            parts += [np.isnan(rows[:, [place]])] * column.gaps
            parts += [rows[:, [place]] == np.arange(len(column.labels))] if column.labels else []
        return np.nan_to_num(np.hstack(parts, dtype=np.float32), copy=False)

    return prepare
