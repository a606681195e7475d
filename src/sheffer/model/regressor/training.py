"""Training a regressor: fit real EML networks, quantise them, and train on through the tables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from sheffer.cells import Port
from sheffer.cells.estimate import estimate
from sheffer.cells.kinds import Array
from sheffer.cells.words import Word
from sheffer.data.dataset import Dataset, Rows
from sheffer.errors import CheckError
from sheffer.model.eml import EmlLayer, EmlNetwork, Leaf, leaf_graph
from sheffer.model.front import Point, as_good, ranked
from sheffer.model.regressor.fitting import Net
from sheffer.model.regressor.quantising import QUANTISING_ROWS, Quantiser, on_words, quantised, tuned
from sheffer.model.regressor.shapes import MAX_LEAVES, search
from sheffer.progress import working
from sheffer.quantise import Variable

_FINEST_NRMSE = 1e-3  # where an exact law stops gaining bits, unless the user asks for more


def error_ceiling(data: Dataset, max_nrmse: float | None) -> float | None:
    """The mean squared error that a target for NRMSE allows, with room for the luck of the test rows."""
    return None if max_nrmse is None else 0.9 * max_nrmse**2 * min(data.train.y.var(), data.validation.y.var())


def train_regressor(
    data: Dataset,
    fixed: Mapping[str, Port],
    max_luts: int | None,
    max_nrmse: float | None,
    random: np.random.Generator,
    word: Word | None = None,
) -> list[Point]:
    """Regressors of many sizes. ``fixed`` holds the ports that the user fixed, by name.

    With ``word`` they are for the fabric, and a point's size is that of its network as a pipeline.
    """
    order = random.permutation(len(data.train))
    train, checks = Rows(data.train.x[order], data.train.y[order]), data.validation
    networks, sizes = _real_networks(data, train, random)
    errors = [_squared_errors(network.graph().evaluate(checks.x)[:, 0], checks.y, train.y) for network in networks]
    means = np.array([error.mean() for error in errors])
    improving = np.flatnonzero(means <= np.minimum.accumulate(means))
    networks, errors, best = [networks[k] for k in improving], [errors[k] for k in improving], len(improving) - 1
    ceiling = error_ceiling(data, max_nrmse)
    floor = min((ceiling or math.inf) / 2, _FINEST_NRMSE**2 * train.y.var())
    enough = next(k for k in range(best + 1) if as_good(errors[k], errors[best]) or errors[k].mean() < floor / 100)

    variables = [
        _variable(column.name, column.labels, column.gaps, x, fixed)
        for column, x in zip(data.features, train.x.T, strict=True)
    ]
    quantiser = Quantiser(variables, train.x[:QUANTISING_ROWS], data.target.name, fixed.get(data.target.name))
    # Also the best of each class of size below it, which rounding or a budget may favour.
    classes = np.floor(np.log(1 + sizes[improving[: enough + 1]]) / math.log(1.3 if max_luts or ceiling else 1.6))
    places = {enough, min(enough + 1, best), best, *np.flatnonzero(np.diff(classes))}
    points: list[Point] = []
    for count, place in enumerate(sorted(places)):
        working(f"train: quantising network {count + 1} of {len(places)}")
        residual = float(np.mean((networks[place].graph().evaluate(train.x)[:, 0] - train.y) ** 2))
        # Rounding may add these shares of the error that the real network already has.
        shares = (0.002, 0.008, 0.03, 0.12, 0.5) if max_luts else (0.004, 0.012, 0.03)
        allowances = {max(share * residual, 0.8 * floor) for share in shares}
        allowances |= {floor * 10**k for k in range(1, 6) if max_luts and floor * 10**k > residual}
        allowances |= {share * (ceiling - residual) for share in (0.4, 0.7) if ceiling and ceiling > residual}
        for allowed in [max(allowances)] if word else sorted(allowances):
            network = quantised(networks[place], quantiser, math.sqrt(allowed), 0)
            built = on_words(network, quantiser, word) if network and word else network
            if network and built:
                points.append(_point(built, data, estimate(network.design()).luts))
    if not points:
        remedy = " Raise --word-bits." * bool(word)
        raise CheckError(f"No network that fits the table could be quantised: its wires grow too wide.{remedy}")

    first = (ranked(points, max_luts, ceiling) or points[:1])[0]
    chosen = first.module
    assert isinstance(chosen, EmlNetwork)
    working("train: training through the tables")
    if word:
        return [*points, _point(tuned(chosen, train, lambda design: 0), data, first.luts)]
    rounding = np.sqrt(
        np.mean((chosen.design().predict(quantiser.rows) - chosen.graph().evaluate(quantiser.rows)) ** 2)
    )
    refined = quantised(chosen, quantiser, float(rounding) * (1 + 1e-9), 100) or chosen
    return [*points, _point(refined, data), _point(tuned(refined, train, lambda design: estimate(design).luts), data)]


def _variable(
    name: str, labels: Sequence[str] | None, gaps: bool, values: Array, fixed: Mapping[str, Port]
) -> Variable:
    if labels is not None:
        port = Port.category(name, labels, gaps=gaps)
        return Variable(name, *port.code_range, port)
    # New rows reach further than the training rows did, and the more so the fewer those were.
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    room = 0 if len(np.unique(values)) <= 3 else (high - low) * min(0.03 + 20 / len(values), 1)
    return Variable(name, max(low - room, low / 4) if low >= 0 else low - room, high + room, fixed.get(name), gaps)


def _leaves(data: Dataset, train: Rows) -> list[Leaf]:
    """Each number and, where it is positive and spans enough to bend, its logarithm; and each label but one."""
    plain = []
    for place, (column, values) in enumerate(zip(data.features, train.x.T, strict=True)):
        if column.labels is not None:
            count = len(column.labels)
            plain += [Leaf(place, "label", label=label, labels=count) for label in range(not column.gaps, count)]
            continue
        fill = float(np.nanmedian(values)) if column.gaps else None
        plain.append(Leaf(place, "value", fill=fill))
        if np.nanmax(values) > 1.2 * np.nanmin(values) > 0:
            plain.append(Leaf(place, "log", fill=fill))
    values = leaf_graph(plain).evaluate(train.x[:20_000])
    means, deviations = values.mean(axis=0), values.std(axis=0)
    varying = np.flatnonzero(deviations > 0)
    if len(varying) > MAX_LEAVES:
        varying = varying[_most_telling((values - means)[:, varying] / deviations[varying], train.y[:20_000])]
    return [replace(plain[k], centre=float(means[k]), scale=float(deviations[k])) for k in varying]


def _most_telling(values: Array, y: Array) -> Array:
    """The leaves that a forest of randomised trees leans on most, which sees products and bends too."""
    from sklearn.ensemble import ExtraTreesRegressor

    forest = ExtraTreesRegressor(40, max_features=0.3, min_samples_leaf=3, random_state=0).fit(values[:5000], y[:5000])
    return np.sort(np.argsort(-forest.feature_importances_, kind="stable")[:MAX_LEAVES])


def _real_networks(data: Dataset, train: Rows, random: np.random.Generator) -> tuple[list[EmlNetwork], Array]:
    """Fitted networks, smallest first, and their sizes."""
    leaves = _leaves(data, train)
    one_sign = bool((train.y > 0).all() or (train.y < 0).all()) and abs(train.y.mean()) < 50 * train.y.std()
    centre, scale = (
        (0.0, math.copysign(float(f"{train.y.std():.2g}"), train.y[0])) if one_sign else (train.y.mean(), train.y.std())
    )
    values = np.ascontiguousarray(leaf_graph(leaves).evaluate(train.x).T)
    columns, is_log = np.array([leaf.column for leaf in leaves]), np.array([leaf.kind == "log" for leaf in leaves])
    nets = search(values, columns, is_log, (train.y - centre) / scale, one_sign, random)
    networks = [_network(net, leaves, float(centre), float(scale), train) for net in nets]
    return networks, np.array([net.size(columns) for net in nets])


def _network(net: Net, leaves: Sequence[Leaf], centre: float, scale: float, train: Rows) -> EmlNetwork:
    """The net as a torch module, with the fewest digits in its constants that cost it nothing."""
    layers, first = [], 0
    for exps, lns in net.shape:
        layer = EmlLayer(len(leaves) + first, exps, lns)
        rows, columns = (
            slice(first, first + layer.affine.out_features),
            slice(1, 1 + layer.affine.in_features),
        )
        state = {
            "affine.weight": net.weights[rows, columns],
            "affine.bias": net.weights[rows, 0],
            "mask": net.mask[rows, columns],
        }
        layer.load_state_dict({name: torch.from_numpy(array) for name, array in state.items()})
        layers.append(layer)
        first = rows.stop
    network = EmlNetwork(leaves, layers, centre, scale).eval()
    sample = train.x[:2000]
    exact = network.graph().evaluate(sample)
    for network.digits in range(3, 18):
        if np.mean((network.graph().evaluate(sample) - exact) ** 2) <= scale**2 * max(1e-4 * net.error, 1e-14):
            break
    return network


def _squared_errors(predicted: Array, y: Array, trained_on: Array) -> Array:
    """A wild or undefined prediction counts as very far off, and stays finite."""
    farthest = 1e6 * trained_on.std()
    return np.nan_to_num(predicted - y, nan=np.inf).clip(-farthest, farthest) ** 2


def _point(network: EmlNetwork, data: Dataset, luts: float | None = None) -> Point:
    design = network.design()
    errors = _squared_errors(design.predict(data.validation.x)[:, 0], data.validation.y, data.train.y)
    return Point(design, network, estimate(design).luts if luts is None else luts, errors, float(errors.mean()))
