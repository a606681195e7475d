"""The command line: a thin shell over the steps."""

import io
import json
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import sheffer
from sheffer.terminal import progress_shown, show_summary, show_sweep

app = typer.Typer(
    help="Turn a table or a formula into a small, fast, verified FPGA circuit.\n\n"
    "Exit status: 0 done, 1 a check failed, 2 bad input.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Folder = Annotated[Path, Argument(metavar="FOLDER", help="The folder that `train` or `build` wrote.")]
Name = Annotated[str | None, Option(metavar="TOP", help="The Verilog module's name.")]
Part = Annotated[
    str | None, Option(help="The FPGA, such as ecp5-85f (the default), ecp5-25f-6, ice40-up5k or zynq-zu3eg.")
]
Clock = Annotated[
    float | None, Option(help="Pipeline for this clock. By default: the fewest stages that reach 50 MHz.")
]
Budget = Annotated[int | None, Option(help="The most LUT4s that the circuit may take, as a pipeline.")]
Backend = Annotated[
    str | None, Option(metavar="pipeline|fabric", help="A circuit for this model, or a grid that loads any model.")
]
Tiles = Annotated[str | None, Option(metavar="RxC", help="The fabric's rows and columns. By default: 2x2.")]
WordBits = Annotated[int | None, Option(help="The fabric's word, from 12 to 24 bits. By default: 16.")]
Board = Annotated[
    str | None,
    Option(metavar="NAME", help="Make a bitstream: icebreaker, ulx3s, orangecrab, tangnano9k, or a YAML file."),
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
Rows = Annotated[Path, Argument(metavar="ROWS.csv", help="Its columns are matched by name.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"sheffer {version('sheffer')}")
        raise typer.Exit


@app.callback()
def _start(
    _: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command("build", help="Train, export, synthesize, simulate, prove any must-rules, and report.")
@app.command("train", help="Make design.json and report.json. This needs no FPGA tool.")
def _job(
    context: typer.Context,
    words: Annotated[list[str] | None, Argument(metavar="[TABLE.csv | PROJECT.yaml]", show_default=False)] = None,
    out: Annotated[Path | None, Option("-o", "--out", help="The output folder. By default: out.")] = None,
    target: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="The column to predict. May be repeated, for quantities.")
    ] = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Rows with the same value here stay on one side of each split.")
    ] = None,
    test: Annotated[
        Path | None, Option(help="A table to score on. By default a fifth of the rows is held out.")
    ] = None,
    task: Annotated[str | None, Option(metavar="classify|regress", help="By default the target decides.")] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column to leave out. May be repeated.")
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="accuracy|balanced-accuracy|f1", help="What a classifier is trained and chosen for.")
    ] = None,
    scores: Annotated[
        bool | None, Option("--scores", help="Also output each class's score, so that `predict` gives probabilities.")
    ] = None,
    effort: Annotated[
        float | None, Option(help="How long to search for a quantity's law and hybrid. By default: 1.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column to use, though it looks like an id or a date.")
    ] = None,
    drop_bad_rows: DropBadRows = None,
    missing: Missing = None,
    rule: Annotated[
        list[str] | None, Option(help="A rule that guides training, such as 'bmi >= 30 -> outcome'. May be repeated.")
    ] = None,
    must: Annotated[list[str] | None, Option(help="A rule that holds on every input, and is proved.")] = None,
    alpha: Annotated[float | None, Option(help="With rules, the share of the plain loss. By default: 0.2.")] = None,
    lambda_: Annotated[
        float | None, Option("--lambda", help="The weight of the rules against the labels. By default: 3.")
    ] = None,
    tnorm: Annotated[str | None, Option(metavar="product|godel|lukasiewicz", help="The rules' logic.")] = None,
    folds: Annotated[int | None, Option(metavar="K", help="Also cross-validate, which trains K more times.")] = None,
    facts: Annotated[Path | None, Option(help="Facts and axioms to learn relations from, one on each line.")] = None,
    closed_world: Annotated[
        bool | None,
        Option(
            "--closed-world/--open-world",
            help="Whether what does not follow from the facts is false, as by default.",
            show_default=False,
        ),
    ] = None,
    formula: Annotated[
        list[str] | None, Option(help="Such as 'a*sin(b)'. For several outputs: 'u = a + b; v = a - b'.")
    ] = None,
    rpn: Annotated[str | None, Option(help="A formula in reverse Polish notation, such as '1 x eml'.")] = None,
    ranges: Annotated[
        list[str] | None, Option("--range", metavar="NAME=LOW:HIGH", help="One for each variable.")
    ] = None,
    max_nrmse: Annotated[
        float | None, Option(help="The most RMSE / std(y). For a formula with no other target: 1e-3.")
    ] = None,
    max_abs_error: Annotated[
        float | None, Option(metavar="ABS", help="Prove |error| <= ABS + REL·|y| for a formula.")
    ] = None,
    max_rel_error: Annotated[
        float | None, Option(metavar="REL", help="See --max-abs-error. Either may be given alone.")
    ] = None,
    pure: Annotated[
        bool | None, Option("--pure", help="Build a formula from its tree of eml and 1, and write that out.")
    ] = None,
    dsp: Annotated[bool | None, Option("--dsp/--no-dsp", help="Let a formula use DSPs.", show_default=False)] = None,
    bram: Annotated[
        bool | None, Option("--bram/--no-bram", help="Let a formula use block RAM.", show_default=False)
    ] = None,
    max_luts: Budget = None,
    max_latency_ns: Annotated[float | None, Option(help="The longest that a pipeline may take to answer.")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same files. By default: 0.")] = None,
    name: Name = None,
    part: Part = None,
    clock_mhz: Clock = None,
    backend: Backend = None,
    tiles: Tiles = None,
    word_bits: WordBits = None,
    board: Board = None,
    axi: Axi = None,
    placements: Placements = None,
    device: Annotated[str | None, Option(metavar="cpu|cuda", help="Where torch trains. By default: cpu.")] = None,
    force: Annotated[bool | None, Option("--force", help="Also repeat steps whose inputs have not changed.")] = None,
) -> None:
    sources, options = _job_arguments(context.params)
    with progress_shown():
        result = getattr(sheffer, context.command.name or "")(*sources, **options)
    show_summary(result)


def _job_arguments(given: dict[str, Any]) -> tuple[list[str], dict[str, Any]]:
    words, ranges = given["words"], given["ranges"]
    # One --range may be followed by several.
    more_ranges = [word for word in words or [] if ranges and "=" in word]
    sources = [word for word in words or [] if word not in more_ranges]
    if len(sources) > 1:
        raise sheffer.InputError(f"Give one table or project file, not {len(sources)}: {', '.join(sources)}.")
    options = {key: value for key, value in given.items() if key != "words" and value not in ((), [])}
    options["ranges"] = [*ranges, *more_ranges] if ranges else None
    return sources, options


def _values(text: str) -> Any:
    return Option(metavar="A,B,...", help=text, show_default=False)


@app.command(context_settings={"ignore_unknown_options": True})
def sweep(
    context: typer.Context,
    job: Annotated[
        list[str] | None, Argument(metavar="JOB...", help="As for `build`, with any of its options.")
    ] = None,
    max_luts: Annotated[list[str] | None, _values("Budgets.")] = None,
    max_nrmse: Annotated[list[str] | None, _values("Error targets.")] = None,
    max_abs_error: Annotated[list[str] | None, _values("A formula's absolute errors.")] = None,
    max_rel_error: Annotated[list[str] | None, _values("A formula's relative errors.")] = None,
    word_bits: Annotated[list[str] | None, _values("The fabric's words.")] = None,
    tiles: Annotated[list[str] | None, _values("The fabric's grids.")] = None,
    clock_mhz: Annotated[list[str] | None, _values("Clocks.")] = None,
    seed: Annotated[list[str] | None, _values("Seeds.")] = None,
    part: Annotated[list[str] | None, _values("Parts.")] = None,
    board: Annotated[list[str] | None, _values("Boards.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    workers: Annotated[
        int | None, Option(help="Points at once on this machine. By default: one for each core.")
    ] = None,
) -> None:
    """Build every combination of some options, and give the measured front as a table and a plot."""
    build = typer.main.get_group(app).commands["build"]
    sources, options = _job_arguments(build.make_context("sweep", list(job or ()), parent=context.parent).params)
    own = {key: value for key, value in context.params.items() if key != "job" and value not in (None, (), [])}
    with progress_shown():
        result = sheffer.sweep(*sources, **options | own)
    show_sweep(result)
    raise typer.Exit(any(point["error"] for point in result.points))


@app.command()
def pick(
    out: Folder,
    point: Annotated[int | None, Option(metavar="N", help="Its number in the report's list of sizes.")] = None,
    max_luts: Annotated[int | None, Option(help="Take the best point that fits in so many LUT4s.")] = None,
) -> None:
    """Take another point of the front, with no new training, and repeat the steps that had run."""
    with progress_shown():
        result = sheffer.pick(out, point=point, max_luts=max_luts)
    show_summary(result)


@app.command()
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
) -> None:
    """Write the Verilog, ports.json and the testbench, and a fabric's program."""
    with progress_shown():
        result = sheffer.export(**context.params)
    show_summary(result)


@app.command()
def simulate(
    out: Folder,
    netlist: Annotated[bool, Option("--netlist", help="Also replay the vectors on the synthesized netlist.")] = False,
    icarus: Annotated[bool, Option("--icarus", help="Also run them in Icarus Verilog, which shows X values.")] = False,
    force: Annotated[bool, Option("--force", help="Run again, though these files have passed.")] = False,
) -> None:
    """Check the Verilog against the integer model in Verilator."""
    with progress_shown():
        result = sheffer.simulate(out, netlist=netlist, icarus=icarus, force=force)
    show_summary(result)


@app.command()
def synth(
    out: Folder,
    part: Part = None,
    clock_mhz: Clock = None,
    max_luts: Budget = None,
    board: Board = None,
    placements: Placements = None,
) -> None:
    """Measure area and Fmax with Yosys and nextpnr, and make a board's bitstream."""
    with progress_shown():
        result = sheffer.synth(
            out, part=part, clock_mhz=clock_mhz, max_luts=max_luts, board=board, placements=placements
        )
    show_summary(result)


@app.command()
def report(out: Folder) -> None:
    """Write report.md."""
    show_summary(sheffer.report(out))


@app.command()
def predict(
    out: Folder,
    rows: Rows,
    engine: Annotated[
        str | None,
        Option(metavar="float|integer|rtl", help="The real model, the circuit's (the default), or its Verilog."),
    ] = None,
    port: Annotated[str | None, Option(metavar="DEVICE", help="Run on the board at this serial port.")] = None,
    baud: Annotated[int | None, Option(help="The port's speed, for a folder that was made with no --board.")] = None,
) -> None:
    """Print the outputs for each row, as CSV."""
    from sheffer.prediction import csv_text

    with progress_shown():
        answers = sheffer.predict(out, rows, engine=engine, port=port, baud=baud)
    sys.stdout.write(csv_text(answers))


@app.command()
def explain(
    out: Folder, rows: Rows, as_json: Annotated[bool, Option("--json", help="One object on each line.")] = False
) -> None:
    """Say what each row's answer is made of, how it meets the rules, and what would change it."""
    from sheffer.reporting.explained import explained

    with progress_shown():
        found = sheffer.explain(out, rows)
    sys.stdout.writelines(json.dumps(row) + "\n" if as_json else explained(row) for row in found)


@app.command()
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
) -> None:
    """Prove the must-rules, and other properties, on the Verilog."""
    with progress_shown():
        result = sheffer.prove(**{key: value for key, value in context.params.items() if value is not None})
    show_summary(result)


@app.command()
def query(
    out: Folder,
    formula: Annotated[str, Argument(help="Such as 'ancestor(x, Ann)' or 'forall x: not parent(x, x)'.")],
    everything: Annotated[bool, Option("--all", help="Also list the constants that it does not hold for.")] = False,
) -> None:
    """Print a formula's truth in a design that was trained on facts, as CSV."""
    from sheffer.prediction import csv_text

    sys.stdout.write(csv_text(sheffer.query(out, formula, everything=everything)))


@app.command()
def propose(
    context: typer.Context,
    source: Annotated[Path, Argument(metavar="TABLE.csv | PROJECT.yaml")],
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column to predict.")] = None,
    count: Annotated[int, Option(help="The most rules.")] = 8,
    task: Annotated[str | None, Option(metavar="classify|regress", help="By default the target decides.")] = None,
    ignore: Annotated[list[str] | None, Option(metavar="COLUMN", help="A column to leave out.")] = None,
    drop_bad_rows: DropBadRows = None,
    missing: Missing = None,
    seed: Annotated[int | None, Option(help="Give training's seed, so that its test rows stay unseen.")] = None,
) -> None:
    """Print rules that the training rows suggest, as YAML for a project file."""
    sys.stdout.write(sheffer.propose(**{key: value for key, value in context.params.items() if value not in ((), [])}))


@app.command()
def flash(
    out: Folder,
    permanent: Annotated[
        bool, Option("--permanent", help="Write the board's flash memory, not only the FPGA.")
    ] = False,
) -> None:
    """Send the bitstream to the board, with openFPGALoader."""
    with progress_shown():
        sheffer.flash(out, permanent=permanent)


@app.command()
def doctor() -> None:
    """Check the tools, and set up those that are missing."""
    with progress_shown():
        findings = sheffer.doctor()
    for finding in findings:
        print(f"{'ok' if finding.ok else 'FAILED':7}{finding.name:15}{finding.detail}")
    raise typer.Exit(0 if all(finding.ok for finding in findings) else 1)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        app(prog_name="sheffer")
    except sheffer.ShefferError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except (OSError, MemoryError) as error:
        print(f"Error: {error if isinstance(error, OSError) else 'The job ran out of memory'}.", file=sys.stderr)
        sys.exit(1)
