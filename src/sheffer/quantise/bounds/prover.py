"""Branch and bound over a circuit's inputs, for the largest share of a tolerance that its error can take."""

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.quantise.bounds.propagation import Analyses, shares
from sheffer.quantise.bounds.tolerance import ROUNDING, Tolerance
from sheffer.quantise.record import Circuit

_TRIALS_AT_ONCE = 192  # halves of boxes
_MOST_BOXES = 3000
_CLOSE_ENOUGH = 1.04


class Prover:
    """It keeps its boxes from one circuit to the next, since those of one search go wrong in the same places."""

    def __init__(self, box: Array, tolerance: Tolerance, analyses: Analyses | None = None) -> None:
        self.tolerance, self.analyses = tolerance, analyses or Analyses()
        self._lows, self._highs = box[:1].astype(float), box[1:].astype(float)
        self._widths = box[1] - box[0]
        self.weakest = box[0]
        """The middle of the box in which the last circuit's bound was largest."""

    def at(self, circuit: Circuit, rows: Array) -> Array:
        """For each row and output, the bound right there."""
        return shares(circuit, self.tolerance, self.analyses, rows, rows)

    @np.errstate(all="ignore")
    def bound(self, circuit: Circuit, rounds: int) -> Array:
        """One share for each output, after at most so many rounds of halving the worst boxes."""
        found, axes = shares(circuit, self.tolerance, self.analyses, self._lows, self._highs), len(self._widths)
        for _ in range(rounds if len(found) < _MOST_BOXES else 0):
            # Each output's worst boxes take their turn.
            scores = np.nan_to_num(found / found.max(axis=0), nan=2).max(axis=1)
            worst = np.argsort(-scores, kind="stable")[: max(_TRIALS_AT_ONCE // (2 * axes), 4)]
            worst = worst[scores[worst] >= 0.7 * scores.max()]
            lows, highs = self._lows[worst], self._highs[worst]
            middles, cut = (lows + highs) / 2, np.eye(axes, dtype=bool)[:, None]
            # Axes: half, the input that is cut, box, input.
            half_lows = np.array(np.broadcast_arrays(lows, np.where(cut, middles, lows)))
            half_highs = np.array(np.broadcast_arrays(np.where(cut, middles, highs), highs))
            ends = (np.concatenate([middles, half.reshape(-1, axes)]) for half in (half_lows, half_highs))
            at_middles, halves = np.split(shares(circuit, self.tolerance, self.analyses, *ends), [len(worst)])
            if (found.max(axis=0) <= _CLOSE_ENOUGH * at_middles.max(axis=0)).all():
                break
            halves = np.minimum(halves.reshape(2, axes, len(worst), -1), found[worst])
            gains = (
                np.log(np.nan_to_num(halves, posinf=1e100) + 1e-100)
                .clip(np.log(at_middles.clip(1e-100, 1e99)))
                .sum(axis=(0, 3))
            )
            # Cut along the input that lowers the bound most. Among equals, the one in which the box is longest.
            axis = (gains - 0.02 * np.log2((highs - lows) / self._widths + 1e-300).T).argmin(axis=0)
            each = np.arange(len(worst))
            self._lows, self._highs, found = (
                np.concatenate([np.delete(old, worst, axis=0), *new[:, axis, each]])
                for old, new in ((self._lows, half_lows), (self._highs, half_highs), (found, halves))
            )
        self.weakest = (self._lows + self._highs)[found.max(axis=1).argmax()] / 2
        return ROUNDING * found.max(axis=0)
