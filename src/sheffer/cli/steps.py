"""The commands that take a folder one step further."""

from typing import Annotated

import typer
from typer import Option

import sheffer
from sheffer.cli.options import (
    Axi,
    Backend,
    Board,
    Budget,
    Clock,
    Folder,
    Json,
    Name,
    Part,
    Placements,
    Tiles,
    WordBits,
    examples,
    given,
)
from sheffer.cli.terminal import progress_shown, show_summary

app = typer.Typer()


def _run(context: typer.Context) -> None:
    """The step of the command's name."""
    with progress_shown():
        result = getattr(sheffer, context.command.name or "")(**given(context))
    show_summary(result, context.params["as_json"])


@app.command(epilog=examples("pick out --point 7", "pick out --max-luts 150"))
def pick(
    context: typer.Context,
    out: Folder,
    point: Annotated[int | None, Option(metavar="N", help="Its number in the report's list of sizes.")] = None,
    max_luts: Annotated[int | None, Option(help="Take the best point that fits in so many LUT4s.")] = None,
    as_json: Json = False,
) -> None:
    """Take another point of the front. Nothing is trained, and the steps that had run are repeated."""
    _run(context)


@app.command(epilog=examples("export out --name pump --clock-mhz 200 --axi", "export out --tiles 2x2"))
def export(
    context: typer.Context,
    out: Folder,
    name: Name = None,
    part: Part = None,
    clock_mhz: Clock = None,
    backend: Backend = None,
    tiles: Tiles = None,
    word_bits: WordBits = None,
    board: Board = None,
    axi: Axi = None,
    as_json: Json = False,
) -> None:
    """Write the Verilog and its testbench. With them come ports.json, a FuseSoC core, and a fabric's program."""
    _run(context)


@app.command(epilog=examples("simulate out --waves", "simulate out --netlist --icarus"))
def simulate(
    context: typer.Context,
    out: Folder,
    netlist: Annotated[bool, Option("--netlist", help="Also replay the vectors on the synthesized netlist.")] = False,
    icarus: Annotated[bool, Option("--icarus", help="Also run them in Icarus Verilog, which shows X values.")] = False,
    waves: Annotated[bool, Option("--waves", help="Write waves.vcd, of the first rows or up to a wrong one.")] = False,
    force: Annotated[bool, Option("--force", help="Run again, though these files have passed.")] = False,
    as_json: Json = False,
) -> None:
    """Check the Verilog against the integer model in Verilator."""
    _run(context)


@app.command(epilog=examples("synth out --part ice40-up5k", "synth out --board ulx3s --clock-mhz 100"))
def synth(
    context: typer.Context,
    out: Folder,
    part: Part = None,
    clock_mhz: Clock = None,
    max_luts: Budget = None,
    board: Board = None,
    placements: Placements = None,
    as_json: Json = False,
) -> None:
    """Measure area and Fmax with Yosys and nextpnr. For a board, it also makes the bitstream."""
    _run(context)


@app.command(epilog=examples("prove out --rule 'heat > 90 -> alarm'", "prove out --increasing heat"))
def prove(
    context: typer.Context,
    out: Folder,
    rule: Annotated[
        list[str] | None, Option(help="Such as 'heat > 90 -> alarm' or '0 <= y <= 5'. May be repeated.")
    ] = None,
    increasing: Annotated[
        list[str] | None, Option(metavar="INPUT", help="The output never falls as this input rises.")
    ] = None,
    decreasing: Annotated[
        list[str] | None, Option(metavar="INPUT", help="The output never rises as this input does.")
    ] = None,
    output: Annotated[str | None, Option(help="The output for those two. By default: the first.")] = None,
    timeout: Annotated[float, Option(help="Seconds for each property, after which it is unknown.")] = 120,
    as_json: Json = False,
) -> None:
    """Prove the must-rules, and other properties, on the Verilog."""
    _run(context)


@app.command(epilog=examples("report out", "report out --json"))
def report(context: typer.Context, out: Folder, as_json: Json = False) -> None:
    """Write report.html and report.md."""
    _run(context)
