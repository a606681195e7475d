"""A board's clock: its oscillator, or a PLL that its family's own calculator sets up."""

import re
import sys
from dataclasses import dataclass
from functools import cache

from sheffer.board_file import Board
from sheffer.errors import InputError, ToolError
from sheffer.extras import require
from sheffer.parts import PARTS
from sheffer.tools import run, run_yowasp, scratch

_PLL_TOLERANCE = 0.05
_BAUD_TOLERANCE = 0.02
_FEWEST_CLOCKS_PER_BIT = 4


@dataclass(frozen=True)
class Clock:
    """``pll`` is the Verilog of a module ``sheffer_pll (input, output, locked)``, or empty."""

    mhz: float
    baud: int
    pll: str = ""

    @property
    def clocks_per_bit(self) -> int:
        return round(1e6 * self.mhz / self.baud)


@cache
def clock_for(board: Board, wanted_mhz: float | None) -> Clock:
    """The nearest clock that the board can make, with the board's baud rate or else the fastest usual one below it."""
    if PARTS[board.part].family == "gowin":
        require("gowin", f"The {board.title}")
    mhz, pll = board.oscillator_mhz, ""
    if wanted_mhz not in (None, mhz):
        mhz, pll = _pll(board, wanted_mhz or mhz)
    for baud in (board.baud, *(usual for usual in (500_000, 115_200, 9600) if usual < board.baud)):
        clock = Clock(mhz, baud, pll)
        if (
            clock.clocks_per_bit >= _FEWEST_CLOCKS_PER_BIT
            and abs(clock.clocks_per_bit * baud / 1e6 / mhz - 1) <= _BAUD_TOLERANCE
        ):
            return clock
    raise InputError(f"A clock of {mhz:g} MHz cannot time a serial link of {board.baud} baud.")


def _pll(board: Board, wanted_mhz: float) -> tuple[float, str]:
    family, flags = (
        PARTS[board.part].family,
        ["-i", f"{board.oscillator_mhz:g}", "-o", f"{wanted_mhz:g}", "-f", "pll.v"],
    )
    refusal = (
        f"--clock-mhz: the PLL of the {board.title} cannot make {wanted_mhz:g} MHz from {board.oscillator_mhz:g} MHz"
    )
    with scratch({}) as folder:
        try:
            if family == "gowin":
                printed = run(
                    "gowin_pll",
                    [sys.executable, "-P", "-m", "apycula.gowin_pll", *flags, "-d", "GW1NR-9 C6/I5"],
                    folder,
                )
            elif family == "ice40":
                printed = run_yowasp("nextpnr-ice40", [*flags, "-m", *["-p"] * board.clock_at_pll], folder, "icepll")
            else:
                printed = run_yowasp("nextpnr-ecp5", flags, folder, "ecppll")
        except ToolError as error:
            raise InputError(f"{refusal}: {str(error).splitlines()[-1]}") from error
        verilog = (folder / "pll.v").read_text(encoding="utf-8") if (folder / "pll.v").exists() else ""
    found = re.search(r"(?:Achieved output|clkout0) frequency: +([\d.]+) MHz", printed + verilog)
    if not found or abs(float(found[1]) / wanted_mhz - 1) > _PLL_TOLERANCE:
        raise InputError(f"{refusal}{f'; the nearest is {float(found[1]):g}' if found and float(found[1]) else ''}.")
    return float(found[1]), verilog.replace("module pll", "module sheffer_pll")
