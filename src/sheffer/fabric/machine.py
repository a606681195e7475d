"""What the compiler and the hardware agree on: the grid, the instruction set and its timing."""

import re
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, Self

from sheffer.cells.words import Word

MAX_SIDE = 16
SLOTS = 192
"""Instructions in a tile. Their constants share a 256-word RAM with the exp and ln tables."""
STORE_BITS = 5
STORE_WORDS = 1 << STORE_BITS

# Clocks after an instruction's issue, at which a tile reads each of its parts.
OPERATION_DELAY = 1
B_DELAY = 4
CONSTANTS_DELAY = 4
RESULT_DELAY = 12

# The slot number passes from tile to tile, so the first tile sees it this late and each other one a clock later.
FIRST_TILE_LAG = 2
FETCH_DELAY = 2

CONTROL_FIELDS = {
    "gate": 4,  # a truth table of the two comparisons, or 0 for arithmetic
    "code": 4,  # a place in OPERATIONS, or a Join and a place in VOTES
    "keep": 1,  # add to the last result
    "read_a": STORE_BITS,
    "read_b": STORE_BITS,
    "write_a": STORE_BITS,
    "write_b": STORE_BITS,
    "a_takes_result": 1,  # or else the link from the west
    "b_takes_result": 1,  # or else the link from the north
    "east": 2,  # a Source
    "south": 2,
    "takes_lane": 1,  # or else the link that wraps round from the east edge
}
CONTROL_BITS = sum(CONTROL_FIELDS.values())


class Source(IntEnum):
    WEST = 0
    NORTH = 1
    RESULT = 2


class Join(IntEnum):
    """How a gate's output joins the truth of the instruction before it."""

    START = 0
    AND = 1
    OR = 2
    XOR = 3


VOTES = (0, 1, 2, 4)


@dataclass(frozen=True)
class Operation:
    """The term ``first · second + addend``, where the first factor comes from store a and the rest are constants."""

    first: Literal["a", "rectified", "exp", "log"] = "a"
    times_b: bool = False
    plus_b: bool = False
    fixed_point: bool = False
    """Whether the product drops ``Word.point`` bits."""
    inverted: bool = False
    """Whether every bit of the term is flipped, which gives ``-term - 1``."""


OPERATIONS = (
    *(Operation(plus_b=plus_b) for plus_b in (False, True)),
    *(Operation("rectified", plus_b=plus_b) for plus_b in (False, True)),
    *(
        Operation(fixed_point=True, plus_b=plus_b, inverted=inverted)
        for inverted in (False, True)
        for plus_b in (False, True)
    ),
    *(
        Operation(times_b=True, fixed_point=fixed, inverted=inverted)
        for inverted in (False, True)
        for fixed in (False, True)
    ),
    *(Operation(half, fixed_point=True, inverted=inverted) for inverted in (False, True) for half in ("exp", "log")),
)


@dataclass(frozen=True)
class Grid:
    """All that a fabric's Verilog depends on. Tiles are numbered along the rows."""

    rows: int
    columns: int
    word_bits: int = 16

    def __post_init__(self) -> None:
        if not (1 <= self.rows <= MAX_SIDE and 1 <= self.columns <= MAX_SIDE):
            raise ValueError(f"a grid has 1 to {MAX_SIDE} rows and columns, not {self.size}")
        Word(self.word_bits)

    @classmethod
    def parse(cls, size: str, word_bits: int = 16) -> Self:
        if not (found := re.fullmatch(r"\s*(\d{1,4})\s*[xX×*]\s*(\d{1,4})\s*", size)):
            raise ValueError(f"write the grid as ROWSxCOLUMNS, such as 4x4, not {size!r}")
        return cls(int(found[1]), int(found[2]), word_bits)

    @property
    def size(self) -> str:
        return f"{self.rows}x{self.columns}"

    @property
    def name(self) -> str:
        return f"fabric_{self.size}_w{self.word_bits}"

    @property
    def tiles(self) -> int:
        return self.rows * self.columns

    @property
    def word(self) -> Word:
        return Word(self.word_bits)

    @property
    def rows_in_flight(self) -> int:
        return 16 * (self.rows + self.columns)

    @property
    def ports_in(self) -> dict[str, int]:
        """The widths of the fabric's inputs, but for its clock and reset."""
        lanes = self.rows * self.word_bits
        return {"config_data": 8, "config_valid": 1, "config_start": 1, "valid_in": 1, "lanes_in": lanes}

    @property
    def ports_out(self) -> dict[str, int]:
        flags = dict.fromkeys(("loaded", "refused", "ready_in", "valid_out", "last_out", "saturated"), 1)
        return flags | {"lanes_out": self.rows * self.word_bits, "last_beat_in": 8, "last_beat_out": 8}

    def turn(self, tile: int) -> int:
        """The tile's place in the chain that snakes through the grid with the slot number and the program."""
        row, column = divmod(tile, self.columns)
        return row * self.columns + (self.columns - 1 - column if row % 2 else column)
