"""The commands that start from a table, a formula or a project file."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import sheffer
from sheffer.cli.options import (
    Axi,
    Backend,
    Board,
    Budget,
    Clock,
    DropBadRows,
    Ignore,
    Json,
    Missing,
    Name,
    Part,
    Placements,
    Task,
    Tiles,
    WordBits,
    choice,
    examples,
    given,
)
from sheffer.cli.terminal import progress_shown, show_json, show_summary, show_sweep

app = typer.Typer(add_completion=False)


@app.command(
    "build",
    help="Run every step. They are train, export, synth, simulate, prove if there are must-rules, and report.",
    epilog=examples(
        "build data.csv --target y --max-luts 200 -o out/mine",
        "build data.csv --target y --board icebreaker -o out/board",
        "build --formula 'r*sin(a)' --range r=0:1 a=-pi:pi --max-abs-error 1e-3",
        "build project.yaml --clock-mhz 200",
    ),
)
@app.command(
    "train",
    help="Make design.json and report.json. This needs no FPGA tool.",
    epilog=examples("train data.csv --target y -o out/mine", "train project.yaml --seed 1 --json"),
)
def _job(
    context: typer.Context,
    words: Annotated[
        list[str] | None, Argument(metavar="TABLE.csv | PROJECT.yaml", help="Or give --formula.", show_default=False)
    ] = None,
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
    task: Task = None,
    ignore: Ignore = None,
    metric: Annotated[
        str | None, choice("accuracy|balanced-accuracy|f1", "What a classifier is trained and chosen for.")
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
    tnorm: Annotated[str | None, choice("product|godel|lukasiewicz", "The rules' logic.")] = None,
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
    device: Annotated[str | None, choice("cpu|cuda", "Where torch trains. By default: cpu.")] = None,
    force: Annotated[bool | None, Option("--force", help="Also repeat steps whose inputs have not changed.")] = None,
    as_json: Json = False,
) -> None:
    sources, options = job_arguments(context)
    with progress_shown():
        result = getattr(sheffer, context.command.name or "")(*sources, **options)
    show_summary(result, as_json)


def job_arguments(context: Any) -> tuple[list[str], dict[str, Any]]:
    options = given(context)
    words, ranges = options.pop("words", ()), options.get("ranges")
    # One --range may be followed by several.
    more_ranges = [word for word in words if ranges and "=" in word]
    sources = [word for word in words if word not in more_ranges]
    if len(sources) > 1:
        raise sheffer.InputError(f"Give one table or project file, not {len(sources)}: {', '.join(sources)}.")
    options["ranges"] = [*ranges, *more_ranges] if ranges else None
    return sources, options


def _values(text: str) -> Any:
    return Option(metavar="A,B,...", help=text, show_default=False)


@app.command(
    context_settings={"ignore_unknown_options": True},
    epilog=examples(
        "sweep data.csv --target y --max-luts 50,200 --clock-mhz 100,300 -o out/sweep",
        "sweep project.yaml --seed 0,1,2 --scheduler tcp://HOST:8786",
    ),
)
def sweep(
    context: typer.Context,
    job: Annotated[list[str] | None, Argument(metavar="JOB", help="As for `build`, with any of its options.")] = None,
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
    as_json: Json = False,
) -> None:
    """Build every combination of some options. It gives the measured front as a table and a plot."""
    build = typer.main.get_group(app).commands["build"]
    sources, options = job_arguments(build.make_context("sweep", list(job or ()), parent=context.parent))
    own = {key: value for key, value in given(context).items() if key != "job"}
    with progress_shown():
        result = sheffer.sweep(*sources, **options | own)
    show_sweep(result, as_json)
    raise typer.Exit(any(point["error"] for point in result.points))


@app.command(epilog=examples("init data.csv --target y", "init book.xlsx#Sheet2 -o pump.yaml"))
def init(
    context: typer.Context,
    source: Annotated[Path, Argument(metavar="TABLE.csv")],
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column to predict. By default: the last.")] = None,
    out: Annotated[Path, Option("-o", "--out", help="The file to write.")] = Path("project.yaml"),
    task: Task = None,
    ignore: Ignore = None,
    drop_bad_rows: DropBadRows = None,
    missing: Missing = None,
    as_json: Json = False,
) -> None:
    """Write a commented project file for a table."""
    path = sheffer.init(**given(context))
    if as_json:
        return show_json({"project": str(path)})
    print(f"Wrote {path}. Read it, and then run: {shlex.join(['sheffer', 'build', str(path)])}")


@app.command(epilog=examples("propose data.csv --target y --count 4"))
def propose(
    context: typer.Context,
    source: Annotated[Path, Argument(metavar="TABLE.csv | PROJECT.yaml")],
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column to predict.")] = None,
    count: Annotated[int, Option(help="The most rules.")] = 8,
    task: Task = None,
    ignore: Ignore = None,
    drop_bad_rows: DropBadRows = None,
    missing: Missing = None,
    seed: Annotated[int | None, Option(help="Give training's seed, so that its test rows stay unseen.")] = None,
    as_json: Json = False,
) -> None:
    """Print rules that the training rows suggest. They are YAML, for a project file."""
    import yaml

    text = sheffer.propose(**given(context))
    if as_json:
        return show_json(yaml.safe_load(text) or {})
    print(text, end="")
