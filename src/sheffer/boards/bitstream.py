"""From a core and its shell to a bitstream, and from that to the board."""

import json
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from sheffer.board_file import Board
from sheffer.boards.clocks import Clock
from sheffer.errors import CheckError, ToolError
from sheffer.parts import LOGIC_TABLES, PARTS, Part, synthesis_script
from sheffer.progress import working
from sheffer.tools import run, run_yowasp, scratch, yowasp_version

SUFFIXES = {"ice40": ".bin", "ecp5": ".bit", "gowin": ".fs"}
_GOWIN_DIE = "GW1N-9C"


@dataclass(frozen=True)
class Bitstream:
    """``use`` holds, for each kind of cell that the whole top takes, how many it takes and how many there are."""

    content: bytes
    fmax_mhz: float
    use: dict[str, list[int]]
    flags: dict[str, str]


def board_sources(board: Board, clock: Clock, shell: str) -> dict[str, str]:
    """The top module around the module ``shell``, and its pins."""
    environment = Environment(loader=PackageLoader("sheffer.boards"), keep_trailing_newline=True)
    family = PARTS[board.part].family
    values = {"board": board, "clock": clock, "shell": shell, "family": family}
    names = {"top.v": "top.v.j2", _pins_file(family): "pins.j2"}
    return {name: environment.get_template(template).render(values) for name, template in names.items()}


def _pins_file(family: str) -> str:
    return {"ice40": "pins.pcf", "ecp5": "pins.lpf", "gowin": "pins.cst"}[family]


def build_bitstream(
    board: Board, clock: Clock, core: str, sources: dict[str, str], placements: int, *, fabric: bool
) -> Bitstream:
    """Tries so many placements, until one meets the clock. The best is returned even if none does."""
    part = PARTS[board.part]
    script = f"read_verilog core.v; {LOGIC_TABLES * (not fabric)}read_verilog shell.v top.v; "
    script += f"{synthesis_script(part.full_recipe, 'sheffer_board')} -json top.json"
    flags = [*_device_flags(part, board), "--json", "top.json", "--freq", f"{clock.mhz:g}", "--timing-allow-fail"]
    with scratch(sources | {"core.v": core}) as folder:
        working(f"synth: the whole top for the {board.title}, in Yosys {yowasp_version('yosys')}")
        run_yowasp("yosys", ["-q", "-p", script], folder)
        reached = {}
        for seed in range(1, placements + 1):
            working(f"synth: placing and routing for the {board.title}, in nextpnr {yowasp_version(part.nextpnr)}")
            report = _routed(part, board, [*flags, "--seed", str(seed)], f"routed{seed}", folder)
            reached[seed] = min(found["achieved"] for found in report["fmax"].values())
            if not 0.85 * clock.mhz < reached[seed] < clock.mhz:
                break
        best = max(reached, key=reached.__getitem__)
        working("synth: packing the bitstream")
        content = _packed(part, f"routed{best}", folder)
    use = {kind: [count["used"], count["available"]] for kind, count in report["utilization"].items() if count["used"]}
    return Bitstream(
        content, reached[best], use, {"yosys": script, "nextpnr": " ".join([part.nextpnr, *flags, f"--seed {best}"])}
    )


def _device_flags(part: Part, board: Board) -> list[str]:
    pins = _pins_file(part.family)
    if part.family == "gowin":
        return ["--device", board.package, "--vopt", f"family={_GOWIN_DIE}", "--vopt", f"cst={pins}"]
    return [*part.device_flags, "--package", board.package, f"--{pins.partition('.')[2]}", pins]


def _routed(part: Part, board: Board, flags: list[str], output: str, folder: Path) -> dict[str, Any]:
    write = {"ice40": "--asc", "ecp5": "--textcfg", "gowin": "--write"}[part.family]
    try:
        run_yowasp(part.nextpnr, [*flags, write, output, "--report", "report.json"], folder)
    except ToolError as error:
        counts = re.findall(r"(\w+): +(\d+)/ *(\d+) +\d+%", error.printed)
        over = [f"{used} {kind} of {available}" for kind, used, available in counts if int(used) > int(available)]
        if over:
            raise CheckError(
                f"The circuit and its shell do not fit the {board.title}: they take {', and '.join(over)}. "
                "Lower --tiles or --max-luts, or choose a larger board."
            ) from error
        raise
    return dict(json.loads((folder / "report.json").read_bytes()))


def _packed(part: Part, routed: str, folder: Path) -> bytes:
    if part.family == "gowin":
        run(
            "gowin_pack",
            [sys.executable, "-P", "-m", "apycula.gowin_pack", "-d", _GOWIN_DIE, "-o", "packed", routed],
            folder,
        )
    elif part.family == "ice40":
        run_yowasp(part.nextpnr, [routed, "packed"], folder, "icepack")
    else:
        run_yowasp(part.nextpnr, ["--compress", routed, "packed"], folder, "ecppack")
    return (folder / "packed").read_bytes()


def flash_bitstream(board: Board, path: Path, *, permanent: bool) -> None:
    if not board.programmer:
        raise ToolError(
            f"The file of the {board.title} names no programmer. Add one from `openFPGALoader --list-boards`."
        )
    if not shutil.which("openFPGALoader"):
        raise ToolError("openFPGALoader is not on PATH. On Debian or Ubuntu, install the package openfpgaloader.")
    run(
        "openFPGALoader",
        [
            "openFPGALoader",
            "--board",
            board.programmer,
            *["--write-flash"] * (permanent or board.flash_only),
            f"./{path.name}",
        ],
        path.parent,
    )
