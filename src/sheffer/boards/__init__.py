"""Boards: their clocks and bitstreams, and the host's end of the serial link."""

from sheffer.boards.bitstream import SUFFIXES, Bitstream, board_sources, build_bitstream, flash_bitstream
from sheffer.boards.client import Client
from sheffer.boards.clocks import Clock, clock_for

__all__ = [
    "SUFFIXES",
    "Bitstream",
    "Client",
    "Clock",
    "board_sources",
    "build_bitstream",
    "clock_for",
    "flash_bitstream",
]
