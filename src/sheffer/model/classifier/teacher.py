"""The teacher: a blend of large models, which gives the probability of each class for any row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from operator import call

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from torch import nn

from sheffer.cells.kinds import Array
from sheffer.data.dataset import Dataset
from sheffer.model.classifier.pictures import Picture, picture_in
from sheffer.model.preparation import Model, preparation
from sheffer.threads import in_parallel, is_stopping

_BATCH = 256
_BLUR = 0.15  # noise on a network's inputs, in standard deviations
_MOST_FOREST_ROWS, _MOST_FOREST_CELLS = 40_000, 2_000_000
_BOOSTING_WORK = 1e9


@dataclass(frozen=True)
class Teacher:
    prepare: Model
    members: list[tuple[float, Model]]
    picture: Picture | None
    """The rows' shape, if they are pictures whose class survives a jitter."""

    def __call__(self, rows: Array) -> Array:
        prepared = self.prepare(rows)
        return sum(share * model(prepared) for share, model in self.members)  # type: ignore[return-value]


def fit_teacher(data: Dataset, class_weights: Array, random: np.random.Generator, device: str) -> Teacher:
    """The blend is chosen on the validation rows, weighted by class."""
    classes, picture, y = len(class_weights), picture_in(data), data.train.y
    prepare = _scaling(data.train.x) if picture else preparation(data)
    x, checks, truth = prepare(data.train.x), prepare(data.validation.x), data.validation.y
    first, second = random.spawn(2)
    steps = int(np.clip(len(x) / 4, 150, 6000))

    def blurred(batch: Array) -> Array:
        return x[batch] + _BLUR * first.standard_normal((len(batch), x.shape[1]), np.float32)

    def jittered(batch: Array) -> Array:
        assert picture
        return prepare(picture.jittered(data.train.x[batch], second))

    def trees() -> list[Model]:
        return [_forest(x, y, classes, second), *_boosting(x, y, classes)]

    plain = partial(_trained, _network(x.shape[1], 128, classes), blurred, y, steps, first, device)
    wide = partial(_trained, _network(x.shape[1], 384, classes), jittered, y, 2 * steps, second, device)
    jobs: list[Callable[[], list[Model]]] = [wide if picture else trees, plain]
    others, networks = in_parallel(call, jobs)
    models = networks + others
    opinions = np.array([model(checks)[np.arange(len(checks)), truth] for model in models])
    blends = np.array([shares for shares in product(range(3), repeat=len(models)) if any(shares)], float)
    blends /= blends.sum(axis=1, keepdims=True)
    # A small pull towards equal shares, for when there are few rows to choose on.
    merits = np.log(blends @ opinions + 0.02) @ class_weights[truth] - 3 * (blends**2).sum(axis=1)
    blend = blends[merits.argmax()]
    members = [(share, model) for share, model in zip(blend.tolist(), models, strict=True) if share]
    return Teacher(prepare, members, picture if blend[-1] >= 0.5 else None)


def _scaling(seen: Array) -> Model:
    """One scale for all pixels, so that a rare one is not magnified."""
    mean, deviation = seen.mean(axis=0), np.sqrt(seen[:5000].var(axis=0).mean())
    return lambda rows: ((rows - mean) / (2 * deviation)).astype(np.float32)


def _network(inputs: int, width: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, 128), nn.SiLU(), nn.Linear(128, classes))


def _trained(
    network: nn.Module, rows: Model, y: Array, steps: int, random: np.random.Generator, device: str
) -> list[Model]:
    network, tensor = network.to(device), partial(torch.as_tensor, device=device)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    rate = min(0.02, 0.15 / next(network.parameters()).shape[1] ** 0.5)
    rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps)
    for batch in random.integers(len(y), size=(steps, _BATCH)):
        if is_stopping():
            break
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(tensor(rows(batch))), tensor(y[batch])).backward()
        optimiser.step()
        rates.step()
    network.requires_grad_(False)
    return [lambda rows: network(tensor(rows)).softmax(-1).numpy(force=True)]


def _of_all_classes(model: ExtraTreesClassifier | HistGradientBoostingClassifier, classes: int) -> Model:
    def probabilities(rows: Array) -> Array:
        found = np.zeros((len(rows), classes), np.float32)
        found[:, model.classes_] = model.predict_proba(rows)
        return found

    return probabilities


def _forest(x: Array, y: Array, classes: int, random: np.random.Generator) -> Model:
    rows = random.permutation(len(x))[: min(_MOST_FOREST_ROWS, _MOST_FOREST_CELLS // classes)]
    model = ExtraTreesClassifier(
        60,
        max_features=int(np.clip(0.35 * x.shape[1], 1, 40)),
        min_samples_leaf=1 + len(rows) * classes // 200_000,  # every node holds a number for each class
        random_state=0,
    )
    return _of_all_classes(model.fit(x[rows], y[rows]), classes)


def _boosting(x: Array, y: Array, classes: int) -> list[Model]:
    """It grows a tree for each class, so with many it costs more than it adds."""
    rounds = min(int(_BOOSTING_WORK / x.size), 100)
    if classes > 3 or rounds < 30:
        return []
    model = HistGradientBoostingClassifier(
        max_iter=rounds,
        learning_rate=10 / rounds,
        min_samples_leaf=int(np.clip(len(x) // 20, 2, 20)),
        l2_regularization=1.0,
        early_stopping=False,
        random_state=0,
    )
    return [_of_all_classes(model.fit(x, y), classes)]
