"""The options that several commands share, and their help."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from sheffer.parts import PARTS


def examples(*commands: str) -> str:
    """For the end of a command's help. The first character keeps the lines as they are."""
    return "\b\nExamples:\n" + "\n".join(f"  sheffer {command}" for command in commands)


def offering(*values: str) -> Callable[[], list[str]]:
    """What the shell completes an option with."""
    return lambda: list(values)


def choice(values: str, text: str) -> Any:
    """The step checks the value, and allows for other spellings."""
    return Option(metavar=values, help=text, autocompletion=offering(*values.split("|")))


def _boards() -> list[str]:
    from sheffer.board_file import known_boards

    return list(known_boards())


def given(context: Context) -> dict[str, Any]:
    """The arguments for the step of the same name."""
    return {key: value for key, value in context.params.items() if key != "as_json" and value not in (None, (), [])}


Folder = Annotated[Path, Argument(metavar="FOLDER", help="The folder that `train` or `build` wrote.")]
Name = Annotated[str | None, Option(metavar="TOP", help="The Verilog module's name.")]
Part = Annotated[
    str | None,
    Option(
        help="The FPGA, such as ecp5-85f (the default), ecp5-25f-6, ice40-up5k or zynq-zu3eg.",
        autocompletion=offering(*PARTS),
    ),
]
Clock = Annotated[
    float | None, Option(help="Pipeline for this clock. By default: the fewest stages that reach 50 MHz.")
]
Budget = Annotated[int | None, Option(help="The most LUT4s that the circuit may take, as a pipeline.")]
Backend = Annotated[str | None, choice("pipeline|fabric", "A circuit for this model, or a grid that loads any model.")]
Tiles = Annotated[str | None, Option(metavar="RxC", help="The fabric's rows and columns. By default: 2x2.")]
WordBits = Annotated[int | None, Option(help="The fabric's word, from 12 to 24 bits. By default: 16.")]
Board = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Make a bitstream: icebreaker, ulx3s, orangecrab, tangnano9k, or a YAML file.",
        autocompletion=_boards,
    ),
]
Axi = Annotated[bool | None, Option("--axi/--no-axi", help="Also write an AXI4-Stream wrapper.", show_default=False)]
Placements = Annotated[
    int | None, Option(metavar="N", help="Route with so many seeds, and report the median. By default: 3.")
]
Missing = Annotated[
    list[str] | None, Option(metavar="COLUMN=VALUE", help="A value that means a missing one. May be repeated.")
]
DropBadRows = Annotated[
    bool | None, Option("--drop-bad-rows", help="Leave out rows of the wrong length, or with text for a number.")
]
Task = Annotated[str | None, choice("classify|regress", "By default the target decides.")]
Ignore = Annotated[list[str] | None, Option(metavar="COLUMN", help="A column to leave out. May be repeated.")]
Json = Annotated[bool, Option("--json", help="Print JSON, for a script to read.")]
