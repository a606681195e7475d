"""Tables whose rows are pictures, as flat pixels: finding their shape from the values, and jittering them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from sheffer.cells.kinds import Array
from sheffer.data.dataset import Dataset

_SHORTEST_SIDE = 6
_LEAST_LIKENESS = 0.4  # the mean correlation of neighbouring pixels
_TURN, _SHIFT = 0.06, 0.03  # standard deviations: of each entry of the affine map, and of the move as a share of a side


@dataclass(frozen=True)
class Picture:
    """``places`` says where each feature lies, row by row. The other pixels never change."""

    height: int
    width: int
    places: Array
    background: float

    def jittered(self, rows: Array, random: np.random.Generator) -> Array:
        """Each moved, turned and stretched a little."""
        flat = np.full((len(rows), self.height * self.width), self.background, np.float32)
        flat[:, self.places] = rows
        pictures = torch.from_numpy(flat).view(-1, 1, self.height, self.width)
        maps = np.eye(2, 3) + random.normal(0, [_TURN, _TURN, 2 * _SHIFT], (len(rows), 2, 3))
        grid = functional.affine_grid(torch.from_numpy(maps).float(), list(pictures.shape), align_corners=False)
        moved = functional.grid_sample(pictures, grid, padding_mode="border", align_corners=False)
        return moved.flatten(1).numpy()[:, self.places]


def picture_in(data: Dataset) -> Picture | None:
    """A pixel is like the next one, and like the one a whole width on, more than like those beside that."""
    size, x = len(data.layout), data.train.x[:2000]
    widths = [width for width in range(_SHORTEST_SIDE, size // _SHORTEST_SIDE + 1) if size % width == 0]
    if not widths or any(column.labels or column.gaps for column in data.features):
        return None
    order = {name: place for place, name in enumerate(data.layout)}
    places = np.array([order[column.name] for column in data.features])
    standard = np.zeros((size, len(x)), np.float32)
    standard[places] = ((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-300)).T

    def likeness(lag: int) -> float:
        return float(np.vdot(standard[lag:], standard[:-lag])) / x.size

    width = max(widths, key=lambda width: 2 * likeness(width) - likeness(width - 1) - likeness(width + 1))
    if likeness(1) < _LEAST_LIKENESS or likeness(width) < max(_LEAST_LIKENESS, *map(likeness, (width - 1, width + 1))):
        return None
    return Picture(size // width, width, places, float(np.median(x.min(axis=0))))
