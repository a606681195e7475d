"""The FPGA parts that sheffer can measure."""

from dataclasses import dataclass
from typing import Literal

Family = Literal["ecp5", "ice40", "gowin", "xcup"]

# A pipeline's tables were sized and timed as logic, unless they ask for block RAM. This tells Yosys.
LOGIC_TABLES = 'proc; setattr -set rom_style "logic" m:* a:rom_style %d; '


@dataclass(frozen=True)
class Part:
    """One device and speed grade."""

    title: str
    family: Family
    luts: int
    block_rams: int
    slowness: float
    """Its delays as a multiple of those of the part that its family's model was fitted to."""
    full_recipe: str
    """Yosys's command where block RAM and DSPs may be used."""
    device_flags: tuple[str, ...] = ()
    package: str = ""
    """The one in which a core is timed, away from a board."""

    @property
    def alone_flags(self) -> list[str]:
        """nextpnr's, for a core with no pins of its own."""
        return ["--package", self.package, "--out-of-context" if self.family == "ecp5" else "--pcf-allow-unconstrained"]

    @property
    def nextpnr(self) -> str:
        return "nextpnr-himbaechel-gowin" if self.family == "gowin" else f"nextpnr-{self.family}"


def _ecp5(size: int, luts: int, rams: int, grade: int) -> Part:
    slowness, flags = {6: 1.3, 7: 1.15, 8: 1.0}[grade], (f"--{size}k", "--speed", str(grade))
    return Part(
        f"ECP5-{size}F, speed grade {grade}", "ecp5", luts, rams, slowness, "synth_ecp5 -nowidelut", flags, "CABGA381"
    )


def _ice40(device: str, package: str, luts: int, rams: int, slowness: float) -> Part:
    recipe = "synth_ice40 -dsp" if device == "up5k" else "synth_ice40"
    return Part(f"iCE40-{device.upper()}", "ice40", luts, rams, slowness, recipe, (f"--{device}",), package)


DEFAULT_PART = "ecp5-85f"
PARTS = {
    f"ecp5-{size}f{suffix}": _ecp5(size, luts, rams, grade)
    for size, luts, rams in ((25, 24288, 56), (45, 43848, 108), (85, 83640, 208))
    for suffix, grade in (("", 8), ("-7", 7), ("-6", 6))
} | {
    "ice40-hx1k": _ice40("hx1k", "tq144", 1280, 16, 0.4),
    "ice40-hx8k": _ice40("hx8k", "ct256", 7680, 32, 0.4),
    "ice40-lp8k": _ice40("lp8k", "cm225", 7680, 32, 0.58),
    "ice40-up5k": _ice40("up5k", "sg48", 5280, 30, 1.0),
    "gw1nr-9": Part("GW1NR-9", "gowin", 8640, 26, 1.0, "synth_gowin -family gw1n -nowidelut"),
    "zynq-zu3eg": Part(
        "Zynq UltraScale+ ZU3EG",
        "xcup",
        70560,
        432,
        1.0,
        "synth_xilinx -family xcup -flatten -noiopad -noclkbuf",
        package="xczu3eg-sbva484-1-e",
    ),
}


def synthesis_script(recipe: str, top: str) -> str:
    """Yosys 0.71 spoils an iCE40 RAM's contents if some of its bits are unused, so those are set to 0 on the way."""
    if not recipe.startswith("synth_ice40") or "-nobram" in recipe:
        return f"{recipe} -top {top}"
    rams = "memory_libmap -lib +/ice40/brams.txt; setundef -zero -params t:$__ICE40_RAM4K_"
    return f"{recipe} -top {top} -run :map_ram; {rams}; {recipe} -top {top} -run map_ram:"
