"""The command line: a thin shell over the steps."""

import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from sheffer.cli import jobs, steps, using
from sheffer.cli.options import examples
from sheffer.cli.terminal import show_json
from sheffer.errors import ProofError, ShefferError

app = typer.Typer(
    help="Turn a table or a formula into a small, fast, verified FPGA circuit.\n\n"
    "Exit status: 0 done, 1 a check failed, 2 bad input.",
    epilog=examples("build data.csv --target y -o out", "explain out --serve", "build --help"),
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (jobs, steps, using):
    app.add_typer(commands.app)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"sheffer {version('sheffer')}")
        raise typer.Exit


@app.callback()
def _start(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        app(prog_name="sheffer")
    except ShefferError as error:
        _fail(str(error), error.exit_status, **({"proofs": error.proofs} if isinstance(error, ProofError) else {}))
    except (OSError, MemoryError) as error:
        _fail(f"{error if isinstance(error, OSError) else 'The job ran out of memory'}.", 1)


def _fail(message: str, status: int, **details: object) -> None:
    print(f"Error: {message}", file=sys.stderr)
    if "--json" in sys.argv:
        show_json({"error": message, "exit_status": status, **details})
    sys.exit(status)
