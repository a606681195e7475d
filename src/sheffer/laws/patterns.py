"""What a forest of randomised trees can see in the rows, with no law in mind."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesRegressor

from sheffer.cells.kinds import Array

MOST_COLUMNS = 10
_ROWS = 2000
_FAR = 8  # times the median residual, which is 5.4 standard deviations
_MOST_STRAYS = 0.15
_FEWEST_ROWS = 30


def _forest(x: Array, y: Array, trees: int, leaf: int) -> ExtraTreesRegressor:
    """On ranks, which no scale or outlier can upset."""
    forest = ExtraTreesRegressor(trees, min_samples_leaf=leaf, max_features=0.5, random_state=0)
    return forest.fit(rankdata(x, axis=0), rankdata(y))


def telling_columns(x: Array, y: Array, wanted: Sequence[int] = (), most: int = MOST_COLUMNS) -> list[int]:
    """The columns that say the most about y or its size, after those that are ``wanted``."""
    varying = np.ptp(x, axis=0) > 0
    if varying.sum() <= most:
        return np.flatnonzero(varying).tolist() or [0]
    x, y = x[:_ROWS], y[:_ROWS]
    worth = sum(_forest(x, target, 16, 5).feature_importances_ for target in (y, np.abs(y))) + varying
    worth[list(wanted)] += 2
    return sorted(np.argsort(-worth, kind="stable")[: max(most, len(wanted) + 2)].tolist())


def pattern_in(x: Array, values: Array) -> float:
    """The correlation of half the rows' values with what the others predict. It is 0 within three standard errors."""
    x, values = rankdata(x[: 2 * _ROWS], axis=0), rankdata(np.nan_to_num(values[: 2 * _ROWS]))
    forest = ExtraTreesRegressor(12, min_samples_leaf=max(len(x) // 400, 2), random_state=0).fit(x[::2], values[::2])
    guesses, truth = forest.predict(x[1::2]), values[1::2]
    guesses, truth = guesses - guesses.mean(), truth - truth.mean()
    if not guesses @ truth > 3 * np.sqrt(guesses**2 @ truth**2):
        return 0.0
    return float(guesses @ truth / np.sqrt((guesses @ guesses) * (truth @ truth)))


def strays(x: Array, y: Array, predicted: Array) -> Array:
    """The rows that are far off, if they are few and scattered. Those that keep together are no accident."""
    with np.errstate(all="ignore"):
        misses = np.nan_to_num(np.abs(y - predicted), nan=np.inf)
        typical = np.median(np.abs(y)) + 1e-300
        shares = np.nan_to_num(misses / (np.abs(predicted) + 0.05 * typical), nan=np.inf)
        # Far, whether the noise is the same everywhere or grows with y.
        sizes = np.minimum(misses / (np.median(misses) + 1e-10 * typical), shares / (np.median(shares) + 1e-10))
    far = sizes > _FAR
    if len(x) < _FEWEST_ROWS or not 0 < far.mean() <= _MOST_STRAYS:
        return np.zeros(len(x), bool)
    # The tail of a misfit, or of noise that grows in some corner, has no gap before it.
    apart = np.median(sizes[far]) > 4 * np.quantile(sizes[~far], 0.99)
    return far & ((apart or not pattern_in(x, sizes)) and not pattern_in(x, far))
