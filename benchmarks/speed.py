"""The tool's own speed, through the command line and from Python, on generated inputs and against alkaid's emulator."""

import subprocess
import time
import timeit
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import contests
import numpy as np
import pandas as pd
from measuring import Targets, print_head, print_row, run_parts
from measuring import sheffer as command
from scipy.stats import gmean

import sheffer
from sheffer.cells import Builder, Design, IntegerBuilder, Port
from sheffer.cells.kinds import Argmax
from sheffer.cells.lowering import lower
from sheffer.tools import cache_folder

COLUMNS = [f"x{number}" for number in range(10)]
SIZES = {"small": (500, 1000), "large": (20_000, 1_000_000)}  # rows to train on, and to predict
EMULATED_ROWS = 2_000_000


def table(rows: int, *, classes: bool = True) -> pd.DataFrame:
    random = np.random.default_rng(rows)
    frame = pd.DataFrame(random.uniform(1, 5, (rows, len(COLUMNS))).round(3), columns=COLUMNS)
    level = frame.x0 * frame.x1 / frame.x2 + np.sqrt(frame[COLUMNS[3:]].sum(axis=1) * frame.x3)
    level = (level + random.normal(0, 0.3, rows)).round(3)
    return frame.assign(y=level > level.median() if classes else level)


def in_python(step: str, *arguments: object, **options: object) -> float:
    start = time.perf_counter()
    getattr(sheffer, step)(*arguments, **options)
    return time.perf_counter() - start


def in_shell(step: str, *arguments: object, **options: object) -> float:
    flags = (f"--{name.replace('_', '-')}={value}" for name, value in options.items())
    return command(step, *arguments, *flags).seconds


def timings(run: Callable[..., float], size: str, folder: Path) -> dict[str, float]:
    """The tools are warm, and no result of theirs is."""
    training, predicted = SIZES[size]
    rows, few, out = folder / "rows.csv", folder / "few.csv", folder / "out"
    table(training).to_csv(classes := folder / "classes.csv", index=False)
    table(predicted).to_csv(rows, index=False)
    table(predicted // 1000).to_csv(few, index=False)
    found = {"train": run("train", classes, target="y", out=out)}
    found |= {step: run(step, out) for step in ("export", "simulate", "synth", "report")}
    for engine in ("float", "integer", "rtl"):
        run("predict", out, few, engine=engine)
        found[f"predict --engine {engine}"] = run("predict", out, rows, engine=engine)
    found["explain"] = run("explain", out, few)
    found["prove"] = run("prove", out, rule="y or not y")
    found["propose"] = run("propose", classes, target="y")
    found["build, with nothing changed"] = min(run("build", classes, target="y", out=out) for _ in range(2))
    found["pick"] = run("pick", out, point=2)
    if size == "small":
        forget_results()
        found["build"] = run("build", classes, target="y", out=folder / "built")
        table(training, classes=False).to_csv(amounts := folder / "amounts.csv", index=False)
        found["build, a quantity"] = run("build", amounts, target="y", out=folder / "amounts")
    return found


def forget_results() -> None:
    for path in cache_folder("results").iterdir():
        path.unlink()


def large_classifier(cells: int = 20_000) -> Design:
    """Random trees of eight thresholds each, which vote for ten classes."""
    ports = tuple(Port(name=f"x{k}", bits=8, offset=0.0, step=1.0) for k in range(200))
    graphs = []
    for builder in (Builder(), IntegerBuilder([port.code_range for port in ports])):
        random, votes = np.random.default_rng(0), []
        while len(builder.cells) < cells:
            tests = random.integers((0, 1), (len(ports), 256), (8, 2)).tolist()
            truths = [builder.compare(builder.input(port), threshold) for port, threshold in tests]
            while len(truths) > 1:
                truths = [*truths[2:], builder.gate(str(random.choice(["and", "or", "xor"])), *truths[:2])]
            votes.append((truths[0], int(random.choice([1, 2, 4]))))
        graphs.append(builder.graph([builder.add(Argmax(tuple(builder.sum(votes[k::10]) for k in range(10))))]))
    return Design(inputs=ports, outputs=(Port.category("y", list("0123456789")),), real=graphs[0], integer=graphs[1])


def dense_network() -> Design:
    """Each of its sums is many adders, so it has several times the hardware that its cells suggest."""
    import torch

    torch.manual_seed(0)
    sides = (32, 48, 32, 10)
    layers = [own for a, b in pairwise(sides) for own in (torch.nn.Linear(a, b), torch.nn.ReLU())]
    return sheffer.export(torch.nn.Sequential(*layers[:-1]), torch.randn(500, sides[0]))


def exports(arguments: Namespace) -> Targets:
    print_head("Design", "Cells", "After lowering", "`export`")
    for name, design in (("A classifier", large_classifier()), ("A dense network", dense_network())):
        forget_results()
        with TemporaryDirectory() as folder:
            Path(folder, "design.json").write_text(design.to_json())
            run, cells = command("export", folder), len(design.integer.cells)
        lowered = len(lower(design.circuit, design.code_ranges).cells)
        print_row(name, f"{cells:,}", f"{lowered:,}", f"{run.seconds:.0f} s")
        if cells >= 20_000:
            yield "20,000 cells in 60 s", run.seconds <= 60


def commands(arguments: Namespace) -> Targets:
    columns = {}
    for size in SIZES:
        for name, run in (("command", in_shell), ("Python", in_python)):
            forget_results()
            with TemporaryDirectory() as folder:
                columns[f"{size.title()}: {name}"] = timings(run, size, Path(folder))
    print_head("Seconds", *columns)
    small = columns["Small: command"]
    for step in small:
        name, _, note = step.partition(", ")
        print_row(
            f"`{name}`{note and f', {note}'}", *(f"{own[step]:.2f}" if step in own else "" for own in columns.values())
        )
    print_row("`--help`", f"{(start := min(command('--help').seconds for _ in range(3))):.2f}", "", "", "")
    yield "`--help` in 0.3 s", start < 0.3
    yield "a small table of classes built in 30 s", small["build"] <= 30
    yield "one of a quantity in 30 s", small["build, a quantity"] <= 30


def emulator(arguments: Namespace) -> Targets:
    """On each contest's most accurate pair of an HGQ-LUT point and ours, from real values to answers."""
    print_head("Model", "alkaid, million rows/s", "`predict`", "Ratio")
    places, ratios = (arguments.data, arguments.work, arguments.peer_python), []
    for contest in (*contests.tables(*places), *contests.formulas(*places)):
        result = contest.result()
        peer = max(result["sweeps"]["hgq"]["points"], key=lambda point: point["test"])
        if isinstance(contest, contests.TableContest):
            front = result["front"]
            design = contest.design(next((own for own in front if own["test"] >= peer["test"]), front[-1]))
            frame = pd.read_csv(contest.table).sample(EMULATED_ROWS, replace=True, random_state=0, ignore_index=True)
        else:
            design = sheffer.Design.load(contest.folder / result["matches"][0]["ours"]["folder"] / "design.json")
            rows = contest.equation.sample(EMULATED_ROWS, np.random.default_rng(0))[0]
            frame = pd.DataFrame(rows, columns=list(contest.equation.ranges))
        words = [contest.folder / f"hgq/{peer['folder']}/logic.json", contest.saved_rows(), str(EMULATED_ROWS)]
        theirs = float(subprocess.check_output([contest.python, Path(__file__).parent / "peers/emulator.py", *words]))
        with TemporaryDirectory() as folder:
            Path(folder, "design.json").write_text(design.to_json())
            ours = EMULATED_ROWS / min(timeit.repeat(partial(sheffer.predict, folder, frame), number=1, repeat=3))
        ratios.append(ours / theirs)
        print_row(contest.name, f"{theirs / 1e6:.1f}", f"{ours / 1e6:.1f}", f"{ratios[-1]:.1f}")
    print_row("**Geometric mean**", "", "", f"**{gmean(ratios):.1f}**")
    yield "twice as fast on each", min(ratios) >= 2


if __name__ == "__main__":
    raise SystemExit(run_parts(commands, exports, emulator))
