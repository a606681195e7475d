"""What an output may be off by."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sheffer.cells.elementary import ELEMENTARY

ROUNDING = 1 + 1e-6  # times each bound, for the floating-point arithmetic of the analysis itself
sizes = ELEMENTARY["abs"].bounds
"""The least and the largest magnitude in an interval."""


@dataclass(frozen=True)
class Tolerance:
    """``|error| <= absolute + relative · |y|``.

    It is for all real inputs or, with ``on_codes``, only for those that a code stands for exactly. With ``saturating``,
    y is held to what its port can carry.
    """

    absolute: float = 0.0
    relative: float = 0.0
    on_codes: bool = False
    saturating: bool = False

    def allowed(self, y: Any) -> Any:
        return self.absolute + self.relative * np.abs(y)
