"""Rules that the training rows suggest: the best paths of some shallow trees."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import yaml
from sklearn.tree import DecisionTreeClassifier

from sheffer.cells.kinds import Array
from sheffer.cells.names import identifier
from sheffer.cells.ports import decimal_between
from sheffer.data.dataset import Dataset
from sheffer.data.table import fold
from sheffer.logic.syntax import spelled

_TREES, _DEPTH, _MOST_ROWS = 30, 3, 20_000
_SURENESS = 2.5  # standard errors
_WORTH_A_TEST = 0.9  # a rule with one more test must be this much better


@dataclass(frozen=True, order=True)
class _Test:
    """A column is above or below a threshold, or is or is not a label."""

    column: int
    above: bool
    level: float
    is_label: bool = False

    def holds(self, rows: Array) -> Array:
        values = rows[:, self.column]
        return ((values == self.level if self.is_label else values >= self.level) == self.above) & ~np.isnan(values)


Path = tuple[_Test, ...]


def proposals(data: Dataset, count: int, seed: int, taken: Sequence[str] = ()) -> str:
    """YAML for a project file. A comment says how often each rule is right, on the validation rows too."""
    goals = _conclusions(data)
    x, truths = data.train.x[:_MOST_ROWS], np.array([goal(data.train.y[:_MOST_ROWS]) for goal in goals.values()])
    paths = sorted(set(_paths(data, x, np.vstack([truths, ~truths.any(axis=0)]).argmax(axis=0), seed)))
    fires = np.array([_fires(path, x) for path in paths]).reshape(len(paths), len(x))
    hits, sizes = fires.astype(np.float32) @ truths.T, fires.sum(axis=1, keepdims=True)
    precision = (hits + 1) / (sizes + 2)
    lift = precision - _SURENESS * np.sqrt(precision * (1 - precision) / (sizes + 2)) - truths.mean(axis=1)
    worth = (lift.clip(0) / (1 - truths.mean(axis=1))) ** 2 * (precision > 0.5)
    worth *= _WORTH_A_TEST ** np.array([[len(path)] for path in paths]).reshape(-1, 1)
    fresh, names, lines = truths / truths.sum(axis=1, keepdims=True), dict[_Test, str](), list[str]()
    while len(lines) < count and paths and (gains := worth * np.sqrt(fires @ fresh.T)).max() > 0.02:
        place, goal = np.unravel_index(gains.argmax(), gains.shape)
        fresh[goal] *= ~fires[place]
        conclusion, checks = list(goals)[goal], _fires(paths[place], data.validation.x)
        right = np.count_nonzero(checks & goals[conclusion](data.validation.y))
        rule = " and ".join(_named(test, data, names, taken) for test in paths[place]) + f" -> {conclusion}"
        lines.append(
            f"  - {_scalar(rule)}  # right on {hits[place, goal]:.0f} of {sizes[place, 0]} training rows, "
            f"and {right} of {checks.sum()} validation rows\n"
        )
    if not lines:
        return "# No short rule is clearly better than chance.\n"
    predicates = [
        f"  {name}:\n    when: {_scalar(_condition(test, data))}\n    trainable: true\n" for test, name in names.items()
    ]
    return "predicates:\n" * bool(names) + "".join(predicates) + "rules:\n" + "".join(lines)


def _scalar(text: str) -> str:
    return yaml.safe_dump([text], allow_unicode=True, width=10**9)[2:-1]


def _fires(path: Path, rows: Array) -> Array:
    return np.all([test.holds(rows) for test in path], axis=0)


def _conclusions(data: Dataset) -> dict[str, Callable[[Array], Array]]:
    """Each class, or a quantity's lowest and highest third."""
    name = spelled(data.target.name)
    if labels := data.target.labels:
        present = np.unique(data.train.y[:_MOST_ROWS]).tolist()
        return {f"{name} is {_label(labels[k])}": partial(np.equal, k) for k in present}
    low, high = (decimal_between(*np.quantile(data.train.y, [q - 0.03, q + 0.03])) for q in (1 / 3, 2 / 3))
    goals = {f"{name} < {low:.15g}": partial(np.greater, low), f"{name} >= {high:.15g}": partial(np.less_equal, high)}
    return {text: goal for text, goal in goals.items() if 0 < goal(data.train.y[:_MOST_ROWS]).mean() < 1} or {
        f"{name} > {low:.15g}": partial(np.less, low)
    }


def _label(text: str) -> str:
    return text if text.isdecimal() and text.isascii() else f'"{text}"' if "`" in text else spelled(text)


def _paths(data: Dataset, x: Array, y: Array, seed: int) -> Iterator[Path]:
    columns = [
        (place, label) for place, own in enumerate(data.features) for label in range(len(own.labels or ())) or [None]
    ]
    values = np.column_stack([x[:, place] if label is None else x[:, place] == label for place, label in columns])
    # The trees see ranks, so that they split between the same few short decimals, and a gap as the middle.
    cuts = [
        np.array([0.5]) if label is not None else _cuts(own) for (_, label), own in zip(columns, values.T, strict=True)
    ]
    ranks = np.column_stack(
        [
            np.where(np.isnan(own), len(c) // 2, np.searchsorted(c, own, "right"))
            for c, own in zip(cuts, values.T, strict=True)
        ]
    )
    for number in range(_TREES):
        tree = DecisionTreeClassifier(
            max_depth=_DEPTH + max(int(np.log2(y.max() + 1)) - 1, 0),
            max_features=0.5 if number else None,
            min_samples_leaf=0.01,
            random_state=(seed + number) % 2**32,
        )
        nodes = tree.fit(ranks, y).tree_
        waiting: list[tuple[int, Path]] = [(0, ())]
        while waiting:
            node, path = waiting.pop()
            if (feature := nodes.feature[node]) < 0:
                continue
            place, label = columns[feature]
            level = float(cuts[feature][int(nodes.threshold[node])] if label is None else label)
            for above, child in enumerate((nodes.children_left[node], nodes.children_right[node])):
                test = _Test(place, bool(above), level, label is not None)
                kept = [own for own in path if own.column != place or not _implies(test, own)]
                waiting.append((child, longer := tuple(sorted([*kept, test]))))
                yield longer


def _implies(later: _Test, earlier: _Test) -> bool:
    return later.above if later.is_label else later.above == earlier.above


def _cuts(values: Array) -> Array:
    seen = np.sort(values[~np.isnan(values)])
    marks = np.unique(seen[np.linspace(0, len(seen) - 1, 200).astype(int)]) if len(seen) else seen
    return np.array([decimal_between(low, high) for low, high in pairwise(marks.tolist())])


def _condition(test: _Test, data: Dataset) -> str:
    column = data.features[test.column]
    if column.labels:
        return f"{spelled(column.name)} is {'not ' * (not test.above)}{_label(column.labels[int(test.level)])}"
    return f"{spelled(column.name)} {'>=' if test.above else '<'} {test.level:.15g}"


def _named(test: _Test, data: Dataset, names: dict[_Test, str], others: Sequence[str]) -> str:
    """A threshold gets a predicate, so that it can be trained."""
    if test.is_label:
        return _condition(test, data)
    if test not in names:
        stem = f"{'high' if test.above else 'low'}_{identifier(data.features[test.column].name) or 'x'}"
        taken = {*names.values(), *map(fold, others), *(fold(column.name) for column in (*data.features, data.target))}
        names[test] = next(name for k in range(1, len(taken) + 2) if (name := stem + f"_{k}" * (k > 1)) not in taken)
    return names[test]
