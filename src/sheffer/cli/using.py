"""The commands that use a folder, or check the machine, and change nothing."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import sheffer
from sheffer.cli.options import (
    Folder,
    Json,
    choice,
    examples,
    given,
)
from sheffer.cli.terminal import progress_shown, show_json, show_table, show_until_stopped

app = typer.Typer()


@app.command(
    epilog=examples(
        "predict out rows.csv", "predict out rows.csv --engine rtl", "predict out rows.csv --port /dev/ttyUSB1"
    )
)
def predict(
    context: typer.Context,
    out: Folder,
    rows: Annotated[Path, Argument(metavar="ROWS.csv", help="Its columns are matched by name.")],
    engine: Annotated[
        str | None, choice("float|integer|rtl", "The real model, the circuit's (the default), or its Verilog.")
    ] = None,
    port: Annotated[str | None, Option(metavar="DEVICE", help="Run on the board at this serial port.")] = None,
    baud: Annotated[int | None, Option(help="The port's speed, for a folder that was made with no --board.")] = None,
    as_json: Json = False,
) -> None:
    """Print the outputs for each row, as CSV."""
    with progress_shown():
        answers = sheffer.predict(**given(context))
    show_table(answers, as_json)


@app.command(epilog=examples("explain out rows.csv", "explain out --serve"))
def explain(
    out: Folder,
    rows: Annotated[Path | None, Argument(metavar="ROWS.csv", help="With --serve, rows to start from.")] = None,
    serve: Annotated[bool, Option("--serve", help="Serve the report on this machine, to try values in.")] = False,
    port: Annotated[int | None, Option(help="The port for --serve. By default: a free one.")] = None,
    as_json: Json = False,
) -> None:
    """Say what each row's answer is made of. It also says how the row meets the rules, and what would change it."""
    from sheffer.reporting.explained import explained

    if serve:
        return show_until_stopped(sheffer.serve(out, rows, port=port or 0), "url", as_json)
    if rows is None or port is not None:
        raise sheffer.InputError("--port is for --serve." if rows else "Give a table of rows to explain, or --serve.")
    with progress_shown():
        found = sheffer.explain(out, rows)
    sys.stdout.writelines(json.dumps(row) + "\n" if as_json else explained(row) for row in found)


@app.command(epilog=examples("query out 'ancestor(x, Ann)'"))
def query(
    out: Folder,
    formula: Annotated[str, Argument(help="Such as 'ancestor(x, Ann)' or 'forall x: not parent(x, x)'.")],
    everything: Annotated[bool, Option("--all", help="Also list the constants that it does not hold for.")] = False,
    as_json: Json = False,
) -> None:
    """Ask a design that was trained on facts. It prints the formula's truth as CSV."""
    show_table(sheffer.query(out, formula, everything=everything), as_json)


@app.command(epilog=examples("flash out", "flash out --permanent"))
def flash(
    out: Folder,
    permanent: Annotated[
        bool, Option("--permanent", help="Write the board's flash memory, not only the FPGA.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Send the bitstream to the board, with openFPGALoader."""
    with progress_shown():
        sheffer.flash(out, permanent=permanent)
    if as_json:
        show_json({"folder": str(out)})


@app.command(epilog=examples("emulate out"))
def emulate(out: Folder, as_json: Json = False) -> None:
    """Stand in for a flashed board. It prints a serial device for `predict --port`."""
    show_until_stopped(sheffer.emulate(out), "device", as_json)


@app.command(epilog=examples("doctor"))
def doctor(as_json: Json = False) -> None:
    """Check the tools, and set up those that are missing."""
    with progress_shown():
        findings = sheffer.doctor()
    if as_json:
        show_json({"findings": list(map(asdict, findings))})
    else:
        for finding in findings:
            print(f"{'ok' if finding.ok else 'FAILED':7}{finding.name:15}{finding.detail}")
    raise typer.Exit(0 if all(finding.ok for finding in findings) else 1)
