"""Reading a board's YAML file. What it leaves out comes from its platform in amaranth-boards."""

import re
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from sheffer.errors import InputError
from sheffer.options import PartName, Strict, read_options, validated
from sheffer.parts import PARTS

_KNOWN = Path(__file__).parent / "boards" / "known"
Pin = Annotated[str, Field(pattern=r"^[A-Za-z]{0,2}[0-9]{1,3}$"), AfterValidator(str.upper)]


class Board(Strict):
    """A board: its FPGA, its three pins, and its name in openFPGALoader."""

    title: str
    part: PartName
    package: str = Field(pattern=r"^\w[-\w/:]*$")
    oscillator_mhz: float = Field(ge=1, le=800)
    clock_pin: Pin
    clock_at_pll: bool = False
    """Whether an iCE40's clock pin is the one that its PLL takes over."""
    rx_pin: Pin
    tx_pin: Pin
    baud: int = Field(default=115_200, ge=300, le=12_000_000)
    programmer: str | None = Field(default=None, pattern=r"^\w[-\w]*$")
    flash_only: bool = False
    """Whether the programmer reaches the FPGA only through the flash memory."""

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if PARTS[self.part].family == "xcup":
            raise ValueError(f"no open tool makes a bitstream for {self.part}")
        if len({self.clock_pin, self.rx_pin, self.tx_pin}) < 3:
            raise ValueError("clock_pin, rx_pin and tx_pin must differ")
        return self


def known_boards() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_KNOWN.glob("*.yaml"))}


def board_name(board: Board | None) -> str | None:
    """If it is one of sheffer's."""
    return next((name for name in known_boards() if load_board(name) == board), None)


def load_board(name: str | Path) -> Board:
    """One of sheffer's boards by name, or the user's own by its path."""
    known = known_boards()
    path = known.get(re.sub(r"[-_ ]", "", str(name).lower()), Path(name))
    if not path.is_file() and not path.suffix:
        raise InputError(f"--board: {str(name)!r} is neither a YAML file nor one of {', '.join(known)}.")
    fields = {"title": path.stem} | read_options(path, "`part: ice40-up5k`")
    if "platform" in fields:
        fields = _platform_pins(str(fields.pop("platform")), path) | fields
    return validated(Board, fields, source=path)


def _platform_pins(name: str, path: Path) -> dict[str, Any]:
    found = re.fullmatch(r"(?:amaranth_boards\.)?([a-z]\w*)\.(\w+Platform)", name)
    try:
        platform = getattr(import_module(f"amaranth_boards.{found[1]}"), found[2]) if found else None
    except ImportError, AttributeError:
        platform = None
    if platform is None or not isinstance(platform.resources, list):
        raise InputError(
            f"{path}: {name!r} is not a platform of amaranth-boards, such as icebreaker.ICEBreakerPlatform."
        )
    pins: dict[str, Any] = {}
    for resource in reversed(platform.resources):
        if resource.name == platform.default_clk and hasattr(resource.ios[0], "names"):
            pins |= {"clock_pin": resource.ios[0].names[0], "oscillator_mhz": resource.clock.frequency / 1e6}
        elif resource.name == "uart":
            pins |= {f"{wire.name}_pin": wire.ios[0].names[0] for wire in resource.ios if wire.name in ("rx", "tx")}
    return pins
