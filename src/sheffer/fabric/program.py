"""program.bin: what a fabric loads."""

import struct
import zlib
from dataclasses import astuple, dataclass
from typing import Self

from sheffer.errors import InputError
from sheffer.fabric.machine import CONTROL_BITS, SLOTS, Grid

MAGIC = b"SHFR"
FORMAT = 1
NO_FLAG = 255
SETTING_FIELDS = {
    "last_slot": 8,
    "last_beat_in": 8,
    "last_beat_out": 8,
    "flag_beat": 8,
    "out_slot": 8,
    "out_periods": 16,
}
_SETTINGS = struct.Struct("<5BH")
_SLOT_LEAD = 3  # clocks from the slot that starts a result to its first beat
_HISTORY_LEAD = 6  # the same for the record of which periods held a row


def signature(grid: Grid) -> bytes:
    """The first bytes of every program for that grid."""
    return MAGIC + bytes([FORMAT, *astuple(grid)])


def entry_bytes(grid: Grid) -> int:
    """The size of a control word in the file, and of a pair of constants."""
    return (max(CONTROL_BITS, 2 * grid.word_bits) + 7) // 8


@dataclass(frozen=True)
class Program:
    """A row takes ``beats_in`` clocks to enter, one row each ``interval``, and ``beats_out`` to leave."""

    grid: Grid
    interval: int
    beats_in: int
    beats_out: int
    first_out: int
    """Clocks from a row's first beat to the first beat of its result."""
    flag_beat: int
    entries: tuple[int, ...]
    """A control word and a pair of constants for each slot, tile after tile along the chain."""

    @property
    def latency(self) -> int:
        return self.first_out + self.beats_out - 1

    @property
    def out_periods(self) -> int:
        return (self.first_out - _HISTORY_LEAD) // self.interval

    def to_bytes(self) -> bytes:
        counts = (self.interval - 1, self.beats_in - 1, self.beats_out - 1)
        out_slot = (self.first_out - _SLOT_LEAD) % self.interval
        content = signature(self.grid) + _SETTINGS.pack(*counts, self.flag_beat, out_slot, self.out_periods)
        content += b"".join(entry.to_bytes(entry_bytes(self.grid), "little") for entry in self.entries)
        return content + zlib.crc32(content).to_bytes(4, "little")

    @classmethod
    def from_bytes(cls, content: bytes, source: str = "The program") -> Self:
        """Read a program, and check it as a fabric would."""
        start = len(MAGIC) + 4
        if not content.startswith(MAGIC) or len(content) < start + _SETTINGS.size:
            raise InputError(f"{source} is not a fabric program.")
        version, *sizes = content[len(MAGIC) : start]
        if version != FORMAT:
            raise InputError(f"{source} has format {version}, and this sheffer reads format {FORMAT}.")
        if zlib.crc32(content[:-4]).to_bytes(4, "little") != content[-4:]:
            raise InputError(f"{source} is damaged or cut short: its checksum is wrong.")
        last_slot, last_in, last_out, flag_beat, out_slot, periods = _SETTINGS.unpack_from(content, start)
        try:
            grid = Grid(*sizes)
        except ValueError as error:
            raise InputError(f"{source} is damaged: {error}.") from error
        interval, size, body = last_slot + 1, entry_bytes(grid), content[start + _SETTINGS.size : -4]
        if interval > SLOTS or len(body) != 2 * size * interval * grid.tiles:
            raise InputError(f"{source} is damaged: its length does not match its header.")
        first_out = periods * interval + _HISTORY_LEAD + (out_slot + _SLOT_LEAD - _HISTORY_LEAD) % interval
        entries = tuple(int.from_bytes(body[at : at + size], "little") for at in range(0, len(body), size))
        return cls(grid, interval, last_in + 1, last_out + 1, first_out, flag_beat, entries)
