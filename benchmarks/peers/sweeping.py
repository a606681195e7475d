"""What every peer's sweep shares. These scripts run in the peers' own environment, each as

python SCRIPT ROWS.npz FOLDER SECONDS

ROWS.npz holds standardised x and y for train, validation and test. Every setting is run, and then again with other
seeds until SECONDS of processor time have gone. FOLDER gets a folder of Verilog for each point that the validation rows
choose, and then result.json.
"""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

MOST_EBOPS = 5000  # Yosys takes half an hour over a circuit that is much larger


@dataclass(frozen=True)
class Checkpoint:
    size: float
    validation: float
    settings: str
    model: Any


class Sweep:
    def __init__(self) -> None:
        self.rows, self.folder, self._least = dict(np.load(sys.argv[1])), Path(sys.argv[2]), float(sys.argv[3])
        self._start, self._runs, self._points = time.process_time(), 0, []

    def runs(self, settings: Sequence[Any]) -> Iterator[tuple[Any, int]]:
        """Each setting with a seed."""
        for self._runs in count():
            self._seconds = time.process_time() - self._start
            if self._runs >= len(settings) and self._seconds >= self._least:
                return
            yield settings[self._runs % len(settings)], self._runs + 1

    def next_folder(self) -> Path:
        return self.folder / str(len(self._points) + 1)

    def record(self, point: Checkpoint, scores: dict[str, float]) -> None:
        self._points.append({"folder": self.next_folder().name, "settings": point.settings, **scores})

    def finish(self, checkpoints: Sequence[Checkpoint]) -> None:
        result = {"runs": self._runs, "seconds": self._seconds, "points": self._points}
        (self.folder / "result.json").write_text(json.dumps(result | {"checkpoints": len(checkpoints)}))


def chosen(checkpoints: Sequence[Checkpoint], gaps: Sequence[float]) -> list[Checkpoint]:
    """The smallest within each gap of the best accuracy on the validation rows."""
    best, by_size = max(point.validation for point in checkpoints), sorted(checkpoints, key=lambda point: point.size)
    places = {next(k for k, point in enumerate(by_size) if point.validation >= best - gap) for gap in gaps}
    return [by_size[place] for place in sorted(places)]
