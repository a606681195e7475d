"""What each FPGA family makes of the cost model's figures. `benchmarks/hardware.py` fits it to real synthesis."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from sheffer.parts import PARTS

Resource = Literal["gates", "compares", "adders", "tables", "selects", "blocks"]


class Factors(NamedTuple):
    gates: float = 1.0
    compares: float = 1.0
    adders: float = 1.0
    tables: float = 1.0
    selects: float = 1.0
    blocks: float = 1.0


@dataclass(frozen=True)
class Technology:
    lut_inputs: int
    area: Factors
    delay: Factors
    register_ns: float
    """Clock to output, one more wire, and set-up."""
    spread: float
    """Wires grow longer as this power of the circuit's area."""

    def slowed(self, factor: float) -> Self:
        delay = Factors(*(factor * own for own in self.delay))
        return replace(self, delay=delay, register_ns=factor * self.register_ns)


ECP5 = Technology(4, Factors(1.03, 0.97, 0.95, 1.1, 1.0), Factors(0.96, 1.18, 0.96, 0.81, 1.1, 1.0), 0.7, 0.098)
FAMILIES = {
    "ecp5": ECP5,
    "ice40": Technology(
        4, Factors(1.09, 0.91, 0.98, 1.45, 0.83), Factors(4.19, 5.61, 3.32, 3.51, 4.26, 4.1), 3.12, 0.111
    ),
    # These delays are rough: nextpnr leaves some paths untimed in a Gowin core that stands alone.
    "gowin": Technology(
        4, Factors(1.1, 0.94, 0.97, 1.42, 0.96), Factors(1.55, 1.86, 1.79, 1.43, 1.78, 1.7), 1.2, 0.145
    ),
    # No open tool times this family, so its delays are a guess.
    "xcup": replace(ECP5.slowed(0.5), lut_inputs=6, area=Factors(1.07, 1.05, 0.64, 0.84, 0.73)),
}


def technology_of(part: str) -> Technology:
    return FAMILIES[PARTS[part].family].slowed(PARTS[part].slowness)
