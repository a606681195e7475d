"""How many wrong versions of the emitted Verilog the default vectors catch.

Usage: python benchmarks/mutants.py DATA_FOLDER WORK_FOLDER [JOB ...]

All of a design's mutants are compiled into one core, with an input that chooses among them. Yosys's SAT solver says
whether each survivor changes behaviour at all. The mutant of each kind that the fewest rows catch is then written out
alone, and given to `sheffer simulate`. Designs that WORK_FOLDER already holds are not trained again.
"""

import json
import random
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from measuring import Targets, print_head, print_row, verdicts

import sheffer
from sheffer.errors import CheckError, TimeLimitError
from sheffer.sim import rtl_engine
from sheffer.tools import run_yowasp, scratch

EACH_KIND, SOLVER_SECONDS = 100, 30
JOBS = {
    "magic": {"max_luts": 200},
    "spambase": {"max_luts": 300},
    "letter": {"max_luts": 1000},
    "power_plant": {"max_luts": 150, "effort": 0},
    "coulomb": {"formula": "q1*q2/(4*pi*eps*r**2)", "ranges": "q1=1:5 q2=1:5 eps=1:5 r=1:5", "max_nrmse": 1e-2},
    "wave": {"formula": "a*exp(-t)*sin(5*t)", "ranges": "a=-2:2 t=0:3", "max_nrmse": 1e-3},
    "pieces": {"formula": "Max(sqrt(a), b/c) + Piecewise((1, a > b), (0, True))", "ranges": "a=0:9 b=0:9 c=1:4"},
}
SWAPS = {"&": "|^", "|": "&^", "^": "&|", "+": "-", "-": "+"}
MITER = (
    "read_verilog {0}.v; hierarchy -top {1}; proc; flatten; setattr -unset keep; memory; rename {1} {0}; "
    "design -stash {0}; "
)


@dataclass(frozen=True)
class Mutant:
    """The Verilog at ``start:end`` becomes ``alone``, or ``switched``, in which CHOSEN turns the change on."""

    kind: str
    start: int
    end: int
    alone: str
    switched: str


def mutants_of(verilog: str, pick: random.Random) -> Iterator[Mutant]:
    def expression(kind: str, found: re.Match[str], wrong: str) -> Mutant:
        return Mutant(kind, *found.span(1), wrong, f"CHOSEN ? ({wrong}) : ({found[1]})")

    for found in re.finditer(r" (?:data =|assign \S+ +=) ((\d+)'h(\w+)( >> .*)?);", verilog):
        if found[4] or found[0].startswith(" data"):
            flipped = int(found[3], 16) ^ 1 << pick.randrange(int(found[2]))
            yield expression("table entry", found, f"{found[2]}'h{flipped:x}{found[4] or ''}")
    for found in re.finditer(r"assign \S+ += ((.*) >= (\d+)'h(\w+));", verilog):
        yield expression("comparison", found, f"{found[2]} >= 64'd{int(found[4], 16) + pick.choice([-1, 1])}")
    for found in re.finditer(r"assign (?:\S+ +)= ((.*\S) +([&|^+-]) (.*));", verilog):
        # A short comparison is emitted as a chain of gates over the bits of a number.
        kind = "adder" if found[3] in "+-" else "comparison" if found[2].endswith("]") else "gate"
        yield expression(kind, found, f"{found[2]} {pick.choice(SWAPS[found[3]])} {found[4]}")
    for found in re.finditer(r"assign \S+ += (~ (.*));", verilog):
        yield expression("gate", found, found[2])
    for found in re.finditer(r"assign \S+ += ((.*) \? (.*) : (.*));", verilog):
        yield expression("gate", found, f"{pick.choice('01')} ? {found[3]} : {found[4]}")
    for found in re.finditer(r"always @\(posedge clk\)\n +(\S+ +)<= (.*);", verilog):
        wire, held = found[1], f"held{found.start()}"
        switched = f"reg [63:0] {held}; always @(posedge clk) {held} <= {found[2]};\n"
        switched += f"always @* {wire}= CHOSEN ? {found[2]} : {held};"
        yield Mutant("register", *found.span(), f"always @* {wire}= {found[2]};", switched)


def with_all(verilog: str, top: str, mutants: list[Mutant]) -> str:
    for number, own in sorted(enumerate(mutants, 1), key=lambda pair: -pair[1].start):
        switched = own.switched.replace("CHOSEN", f"({top}.mutant == {number})")
        verilog = verilog[: own.start] + switched + verilog[own.end :]
    return re.sub(rf"(module {top}\()([^;]*;)", r"\1mutant, \2 input [15:0] mutant;", verilog)


def alone(verilog: str, mutant: Mutant) -> str:
    return verilog[: mutant.start] + mutant.alone + verilog[mutant.end :]


def fate_of_survivor(verilog: str, mutant: Mutant, ports: dict) -> str:
    steps = ports["latency_cycles"]
    script = "".join(MITER.format(name, ports["top"]) for name in ("gold", "gate"))
    script += "design -copy-from gold gold; design -copy-from gate gate; miter -equiv -flatten gold gate miter; "
    script += "hierarchy -top miter; opt -nodffe -nosdff; setundef -undriven -zero; "
    script += f"sat -seq {steps + 1} -set-init-zero -prove-skip {steps} -prove trigger 0"
    with scratch({"gold.v": verilog, "gate.v": alone(verilog, mutant)}) as folder:
        try:
            printed = run_yowasp("yosys", ["-p", script], folder, limit_s=SOLVER_SECONDS)
        except TimeLimitError:
            return "unknown"
    return "equivalent" if "no model found: SUCCESS" in printed else "missed"


def fails_simulate(out: Path, path: Path, mutant: Mutant) -> bool:
    verilog = path.read_text()
    path.write_text(alone(verilog, mutant))
    try:
        sheffer.simulate(out)
    except CheckError:
        return True
    finally:
        path.write_text(verilog)
    return False


def measured(out: Path) -> tuple[Counter[tuple[str, str]], bool]:
    ports, pick = json.loads((out / "rtl/ports.json").read_bytes()), random.Random(0)
    verilog = (path := out / f"rtl/{ports['top']}.v").read_text()
    every = list({own.start: own for own in mutants_of(verilog, pick)}.values())
    pick.shuffle(every)
    kinds = dict.fromkeys(own.kind for own in every)
    mutants = [own for kind in kinds for own in [own for own in every if own.kind == kind][:EACH_KIND]]
    switch = {"inputs": [*ports["inputs"], {"port": "mutant", "bits": 16}]}
    engine = rtl_engine(with_all(verilog, ports["top"], mutants), ports | switch)
    codes, wanted = np.hsplit(
        np.loadtxt(out / "tb/vectors.csv", int, delimiter=",", skiprows=1), [len(ports["inputs"])]
    )
    wrong = [
        int((engine(np.column_stack([codes, np.full(len(codes), number)])) != wanted).any(axis=1).sum())
        for number in range(len(mutants) + 1)
    ]
    assert not wrong.pop(0)
    fates, hardest = Counter[tuple[str, str]](), {}
    for rows, own in sorted(zip(wrong, mutants, strict=True), key=lambda pair: -pair[0]):
        fate = "caught" if rows else fate_of_survivor(verilog, own, ports)
        fates[own.kind, fate] += 1
        if fate in ("missed", "unknown"):
            print(f"{fate}: {verilog[own.start : own.end]!r} as {own.alone!r}", file=sys.stderr)
        hardest |= {own.kind: own} if rows else {}
    return fates, all(fails_simulate(out, path, own) for own in hardest.values())


def campaign(data: Path, work: Path, names: list[str]) -> Targets:
    columns, total = ("caught", "missed", "unknown", "equivalent"), Counter[tuple[str, str]]()
    print_head("Design", "Vectors", *map(str.title, columns), "Reported coverage")
    for name in names:
        out, options = work / name, JOBS[name]
        if not (out / "design.json").exists():
            table = None if "formula" in options else data / f"tabular/{name}.csv"
            target = {"target": table.read_text().partition("\n")[0].split(",")[-1]} if table else {}
            sheffer.train(table, out, **target | options)
        coverage = sheffer.export(out, clock_mhz=200).report["export"]["coverage"]
        fates, confirmed = measured(out)
        total += fates
        shown, faults = (sum(own[key] for own in coverage.values() if own is not False) for key in ("shown", "faults"))
        counts = (sum(count for (_, fate), count in fates.items() if fate == own) for own in columns)
        print_row(name, (out / "tb/vectors.csv").read_text().count("\n") - 1, *counts, f"{shown / faults:.1%}")
        yield f"{name}: `simulate` fails on the hardest mutant of each kind", confirmed
    print()
    print_head("Kind", *map(str.title, columns))
    for kind in sorted({kind for kind, _ in total}):
        print_row(kind, *(total[kind, fate] for fate in columns))
    caught, missed, unknown = (sum(n for (_, fate), n in total.items() if fate == own) for own in columns[:3])
    yield f"99% are caught: {caught / (caught + missed + unknown):.2%}", caught >= 99 * (missed + unknown)


if __name__ == "__main__":
    sys.exit(verdicts([lambda: campaign(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or list(JOBS))]))
