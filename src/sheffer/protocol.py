"""The serial protocol between the host and a board's shell.

A frame is SLIP (RFC 1055) around its bytes and their CRC-32. Each request gets one reply:

    request   sequence, command, rows, then the rows' beats or a program
    reply     sequence, status, identity (4), `saturated` bits with the last row lowest (4), then the results' beats
"""

import hashlib
import struct
import zlib
from enum import IntEnum, IntFlag

END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = 0xC0, 0xDB, 0xDC, 0xDD
REQUEST = struct.Struct("<BBB")
REPLY = struct.Struct("<BBII")
CHECKSUM_BYTES = 4
MOST_ROWS = 32
_WIDEST_BUFFERED_BEAT = 32  # bytes


class Command(IntEnum):
    ROWS = 1
    PROGRAM = 2


class Status(IntFlag):
    INTACT = 1
    """The request's checksum was right."""
    LOADED = 2
    """The core can take rows. A pipeline always can."""


def identity(verilog: str) -> int:
    """What a board says of the core that it holds."""
    return int.from_bytes(hashlib.sha256(verilog.encode()).digest()[:4], "little")


def buffer_beats(beat_bytes: int, *, fabric: bool) -> int:
    """The beats of rows and results that a shell holds. A wide pipeline's would take many RAMs, so it holds one row."""
    return 256 if fabric or beat_bytes <= _WIDEST_BUFFERED_BEAT else 1


def framed(content: bytes) -> bytes:
    """The leading END closes whatever noise or broken frame came before."""
    content += zlib.crc32(content).to_bytes(CHECKSUM_BYTES, "little")
    content = content.replace(bytes([ESCAPE]), bytes([ESCAPE, ESCAPED_ESCAPE]))
    return bytes([END]) + content.replace(bytes([END]), bytes([ESCAPE, ESCAPED_END])) + bytes([END])


def unframed(frame: bytes) -> bytes | None:
    """The content of the bytes between two ENDs, or None if they are damaged."""
    frame = frame.replace(bytes([ESCAPE, ESCAPED_END]), bytes([END]))
    frame = frame.replace(bytes([ESCAPE, ESCAPED_ESCAPE]), bytes([ESCAPE]))
    content, checksum = frame[:-CHECKSUM_BYTES], frame[-CHECKSUM_BYTES:]
    return content if content and zlib.crc32(content).to_bytes(CHECKSUM_BYTES, "little") == checksum else None
