"""A large model's opinion of the training rows and of made-up rows near them.

A circuit this small has no room for label noise, and generalises better from these than from the labels.
"""

from collections.abc import Callable

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import QuantileTransformer
from torch import nn

from sheffer.cells.kinds import Array
from sheffer.data.dataset import Dataset

_FEWEST_ROWS, _USUAL_ROWS, _MOST_ROWS = 6000, 40_000, 100_000
_MOST_CELLS = 20_000_000  # a wide table gets fewer made-up rows
_NEIGHBOURS = 10
_SHARPNESS = 4  # a power on the probabilities, so that the circuit spends its LUTs on the boundary


def lessons(data: Dataset, random: np.random.Generator) -> tuple[Array, Array]:
    """Rows of real values, and for each the probability of every class."""
    classes = len(data.target.labels or ())
    prepare = _preparation(data)
    x, y, checks = prepare(data.train.x), data.train.y, prepare(data.validation.x)
    teachers = [_network(x, y, classes, random), _boosting(x, y, classes)]
    opinions = np.array([teacher(checks)[np.arange(len(checks)), data.validation.y] for teacher in teachers])
    blends = np.array([[0.5, 0.5], [1, 0], [0, 1]])
    blend = blends[np.log(blends @ opinions + 1e-3).mean(axis=1).argmax()]

    real = np.sort(random.permutation(len(x))[:_MOST_ROWS])
    count = min(max(3 * len(x), _FEWEST_ROWS), _USUAL_ROWS, _MOST_CELLS // x.shape[1]) - len(real)
    rows = np.concatenate([data.train.x[real], _made_up_rows(data, x, count, random)])
    prepared = prepare(rows)
    sharpened = (
        sum(share * teacher(prepared) for share, teacher in zip(blend, teachers, strict=True) if share) ** _SHARPNESS
    )
    return rows, (sharpened / sharpened.sum(axis=1, keepdims=True)).astype(np.float32)


def _preparation(data: Dataset) -> Callable[[Array], Array]:
    """Numbers as standard scores and as ranks, with flags for gaps and for labels."""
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


def _network(x: Array, y: Array, classes: int, random: np.random.Generator) -> Callable[[Array], Array]:
    model = nn.Sequential(
        nn.Linear(x.shape[1], 128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU(), nn.Linear(128, classes)
    )
    steps = int(np.clip(len(x) / 6, 100, 6000))
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for batch in random.integers(len(x), size=(steps, 256)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(torch.from_numpy(x[batch])), torch.from_numpy(y[batch])).backward()
        optimiser.step()
        rates.step()
    model.requires_grad_(False)
    return lambda rows: torch.cat([model(part).softmax(-1) for part in torch.from_numpy(rows).split(8192)]).numpy()


def _boosting(x: Array, y: Array, classes: int) -> Callable[[Array], Array]:
    rounds = int(np.clip(3e9 / (x.size * (1 if classes == 2 else classes)), 10, 100))
    model = HistGradientBoostingClassifier(
        max_iter=rounds,
        learning_rate=min(10 / rounds, 0.3),
        min_samples_leaf=int(np.clip(len(x) // 20, 2, 20)),
        l2_regularization=1.0,
        early_stopping=False,
        random_state=0,
    ).fit(x, y)
    return lambda rows: model.predict_proba(rows) @ np.eye(classes)[model.classes_]


def _made_up_rows(data: Dataset, prepared: Array, count: int, random: np.random.Generator) -> Array:
    """Each is a training row, moved part of the way to or from two of its neighbours. Labels and gaps stay."""
    x = data.train.x
    if count <= 0:
        return x[:0]
    neighbours = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(x) - 1), algorithm="brute")
    near = neighbours.fit(prepared).kneighbors(return_distance=False)
    starts = random.permutation(np.resize(np.arange(len(x)), count))
    rows = x[starts]
    is_number = np.array([column.labels is None for column in data.features])
    for _ in range(2):
        towards = x[near[starts, random.integers(near.shape[1], size=count)]] - x[starts]
        rows += random.normal(0, 0.6, (count, 1)) * np.nan_to_num(towards) * is_number
    return rows
