"""The FPGA parts that sheffer can measure."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Part:
    """One device, package and speed grade."""

    title: str
    family: Literal["ecp5", "ice40"]
    luts: int
    nextpnr_flags: tuple[str, ...]
    slowness: float
    """Its delays as a multiple of the default part's, for placing registers."""


def _ecp5(size: int, luts: int, grade: int) -> Part:
    flags = (f"--{size}k", "--package", "CABGA381", "--speed", str(grade), "--out-of-context")
    return Part(f"ECP5-{size}F, speed grade {grade}", "ecp5", luts, flags, {6: 1.3, 7: 1.15, 8: 1.0}[grade])


def _ice40(device: str, package: str, luts: int, slowness: float) -> Part:
    flags = (f"--{device}", "--package", package, "--pcf-allow-unconstrained")
    return Part(f"iCE40-{device.upper()}", "ice40", luts, flags, slowness)


DEFAULT_PART = "ecp5-85f"
PARTS = {
    f"ecp5-{size}f{suffix}": _ecp5(size, luts, grade)
    for size, luts in ((25, 24288), (45, 43848), (85, 83640))
    for suffix, grade in (("", 8), ("-7", 7), ("-6", 6))
} | {
    "ice40-hx1k": _ice40("hx1k", "tq144", 1280, 1.4),
    "ice40-hx8k": _ice40("hx8k", "ct256", 7680, 1.4),
    "ice40-lp8k": _ice40("lp8k", "cm225", 7680, 2.0),
    "ice40-up5k": _ice40("up5k", "sg48", 5280, 3.6),
}
