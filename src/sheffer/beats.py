"""Rows as beats of whole bytes, as the AXI4-Stream wrapper and the serial link carry them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


def whole_bytes(bits: int) -> int:
    return (bits + 7) // 8


@dataclass(frozen=True)
class Beats:
    """The inputs or the outputs of one row: ``count`` beats of ``size`` bytes, little-endian.

    A pipeline has one beat, with its values in order. A fabric's beat holds a word for each lane.
    """

    entries: Sequence[Mapping[str, Any]]
    count: int
    size: int
    spans: Sequence[range]
    """The bytes of each value, counted from the row's first."""

    @classmethod
    def of(cls, ports: Mapping[str, Any], side: str) -> Self:
        """For the side ``in`` or ``out`` of the core that ports.json describes."""
        entries = ports[f"{side}puts"]
        if fabric := ports.get("fabric"):
            lane = whole_bytes(fabric["word_bits"])
            starts = [(entry["slot"] * fabric["lanes"] + entry["lane"]) * lane for entry in entries]
            return cls(entries, fabric[f"beats_{side}"], fabric["lanes"] * lane, [range(s, s + lane) for s in starts])
        edges = list(accumulate((whole_bytes(entry["bits"]) for entry in entries), initial=0))
        return cls(entries, 1, max(edges[-1], 1), list(map(range, edges, edges[1:])))

    def pack(self, codes: NDArray[Any]) -> NDArray[np.uint8]:
        """A row of bytes for each row of codes."""
        packed = np.zeros((len(codes), self.count * self.size), np.uint8)
        for column, span in enumerate(self.spans):
            for shift, byte in enumerate(span):
                packed[:, byte] = codes[:, column] >> 8 * shift & 255
        return packed

    def unpack(self, packed: NDArray[np.uint8]) -> NDArray[np.int64]:
        codes = np.zeros((len(packed), len(self.entries)), np.int64)
        for column, (entry, span) in enumerate(zip(self.entries, self.spans, strict=True)):
            code = sum(packed[:, byte].astype(np.int64) << 8 * shift for shift, byte in enumerate(span))
            half = entry["signed"] << entry["bits"] - 1
            codes[:, column] = (code + half & (1 << entry["bits"]) - 1) - half
        return codes
