"""The steps, in order. Each either succeeds and writes its files, or leaves the folder as it was."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from sheffer.cells import Design
from sheffer.errors import CheckError, InputError
from sheffer.flow import exporting, measuring, pages, recipes, reuse, simulating, stages
from sheffer.flow.building import first_that_fits
from sheffer.flow.fronts import stored_points
from sheffer.flow.stages import Trained
from sheffer.parts import PARTS
from sheffer.progress import log, step
from sheffer.project import Hardware, Project, load_project
from sheffer.sim import MismatchError
from sheffer.workspace import DESIGN, PORTS, PROGRAM, REPORT, Workspace

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Result:
    """A folder after a step. It can stand for its folder in any later step."""

    folder: Path
    report: dict[str, Any] = field(repr=False)
    design: Design = field(repr=False)
    _module: nn.Module | Project | None = field(default=None, repr=False)
    columns: tuple[str, ...] = ()

    @cached_property
    def module(self) -> nn.Module | None:
        """After training on a table: the same function as ``design``, on the values of ``columns``.

        A folder stores no module, so where training was not needed, asking for this one trains.
        """
        if not isinstance(self._module, Project):
            return self._module
        from sheffer.flow.jobs import run_job

        for trained in run_job(self._module):
            if trained.design.to_json() == self.design.to_json():
                return trained.module
        raise InputError(f"The table has changed since {self.folder} was trained on it. Train again.")

    def __fspath__(self) -> str:
        return str(self.folder)

    def _repr_html_(self) -> str:
        return pages.notebook_html(self.design, self.report)


Folder = str | Path | Result


def _finish(space: Workspace, *, with_pages: bool = False) -> Result:
    stages.drop_stale(space)
    pages.write_pages(space, are_wanted=with_pages)
    space.commit()
    return Result(space.folder, space.report, space.design)


def _with_module(result: Result, trained: Trained | None, project: Project) -> Result:
    if trained:
        return replace(result, _module=trained.module, columns=trained.columns)
    return replace(
        result, _module=None if project.data is None else project, columns=tuple(result.report["made"]["columns"])
    )


def opened(out: Folder, **changes: Any) -> tuple[Workspace, Hardware]:
    space = Workspace(Path(out))
    space.design  # noqa: B018 - a missing or damaged design is the first thing to say
    return space, stages.settings(space, **changes)


def _trained(
    project: Project, space: Workspace, synthesized: Callable[[Design], int] | None = None
) -> Iterator[Trained]:
    from sheffer.flow.jobs import run_job

    space.claim([DESIGN, REPORT, stages.TEST_ROWS, *stages.PURE_FILES * project.pure])
    with step("train"):
        return run_job(project, synthesized)


def train(source: Any = None, out: str | Path | None = None, *, force: bool | None = False, **options: Any) -> Result:
    """Make a design from a table, a project file, or ``formula=``. This needs no FPGA tool.

    ``options`` are those of the project file. ``max_luts`` is held to by estimate. A folder that holds this job's
    design already is left as it is, unless you ``force`` it.
    """
    project = load_project(source, out=out, **options)
    space, job = Workspace(project.out), reuse.job_print(project, synthesizes=False)
    same_settings = stages.stored_settings(project).items() <= space.report.items()
    if not force and same_settings and reuse.is_trained(space, job, project, may_fall_back=False):
        log.info("train: nothing has changed")
        return _with_module(_finish(space), None, project)
    trained = next(_trained(project, space))
    stages.adopt(space, trained, project)
    reuse.record(space, job, project, trained.columns, fell_back=False)
    measuring.check_budget(space.report.get("estimate", {}).get("lut4", 0), project, estimated=True)
    recipes.record(space, "train", project)
    return _with_module(_finish(space), trained, project)


@overload
def export(source: nn.Module, rows: Any = None, /, *, out: Folder | None = None, **options: Any) -> Design: ...
@overload
def export(source: Folder | None = None, /, *, out: Folder | None = None, **options: Any) -> Result: ...
def export(source: Any = None, rows: Any = None, /, *, out: Folder | None = None, **options: Any) -> Result | Design:
    """Write a trained folder's Verilog, ports.json and testbench, and a fabric's program.

    ``options`` are name, part, clock_mhz, backend, tiles, word_bits, board and axi. They are kept for later steps.

    For a torch module and typical ``rows`` of its input, return its Design, and with ``out`` write that folder too.
    ``options`` may then hold those of `sheffer.model.quantised`.
    """
    if source is None or isinstance(source, str | os.PathLike):
        if (source is None) == (out is None) or rows is not None:
            raise InputError("`export` takes one folder, or a torch module and its rows.")
        return exported(*opened(Path(out or "" if source is None else source), **options))
    from sheffer.flow.importing import imported

    trained, hardware = imported(source, rows, options)
    if out is None:
        return trained.design
    space = Workspace(Path(out))
    stages.adopt(space, trained, hardware)
    return exported(space, hardware).design


def exported(space: Workspace, hardware: Hardware) -> Result:
    with step("export"):
        exporting.export(space, hardware)
        measuring.record_latency(space)
    return _finish(space)


def simulate(
    out: Folder, *, netlist: bool = False, icarus: bool = False, waves: bool = False, force: bool = False
) -> Result:
    """Check the exported Verilog against the integer model, bit for bit, in Verilator.

    The vectors can also be replayed on the synthesized ``netlist``, and in ``icarus``, which shows X values.
    With ``waves`` it writes waves.vcd, even if a row is wrong. Files that have passed are not checked again, unless
    you ``force`` it.
    """
    space, options = opened(out)
    with step("simulate"):
        try:
            simulating.simulate(space, options, netlist=netlist, icarus=icarus, force=force)
        except MismatchError as error:
            if not waves:
                raise
            simulating.record_waves(space, error.row)
            _finish(space)
            ending = " They end with that row." * bool(error.row)
            raise CheckError(f"{error} The waves are in {space.folder / stages.WAVES}.{ending}") from error
        if waves:
            simulating.record_waves(space)
    return _finish(space)


def synth(
    out: Folder,
    *,
    part: str | None = None,
    clock_mhz: float | None = None,
    max_luts: int | None = None,
    board: str | Path | None = None,
    placements: int | None = None,
) -> Result:
    """Measure the exported Verilog's area and Fmax, and hold them to the budget and the clock.

    For a board it also makes the bitstream, after exporting again if the board or its clock has changed.
    """
    space, options = opened(out, part=part, clock_mhz=clock_mhz, max_luts=max_luts, board=board, placements=placements)
    measuring.check_grid(options)
    space.rtl()
    surrounded = (
        options.board or PARTS[options.part].family == "xcup" or space.names("board/") or space.names("vivado/")
    )
    with step("synth"):
        if surrounded and space.report["export"]["for"] != exporting.goal(options):
            exporting.export(space, options)
        measuring.check_budget(measuring.measure(space, options) or 0, options)
        measuring.check_clock(space, options)
    return _finish(space)


def report(out: Folder) -> Result:
    """Write report.html and report.md from the steps that have run."""
    space, _ = opened(out)
    space.discard(stages.MARKDOWN)
    space.discard(stages.HTML)
    return _finish(space, with_pages=True)


def build(source: Any = None, out: str | Path | None = None, *, force: bool | None = False, **options: Any) -> Result:
    """Train, export, synthesize, simulate, prove any must-rules, and report. It takes the arguments of `train`.

    If synthesis finds a pipeline over the budget, a smaller one takes its place. If it misses the clock, it
    is cut again. A step whose inputs have not changed does not run again, unless you ``force`` it.
    """
    project = load_project(source, out=out, **options)
    space, job = Workspace(project.out), reuse.job_print(project, synthesizes=True)
    space.claim([PORTS, stages.VECTORS, stages.TESTBENCH, stages.MARKDOWN, stages.HTML])
    space.claim([PROGRAM, exporting.LISTING] if project.grid else [])
    measuring.check_grid(project)
    exporting.clock_mhz(project)  # A clock that the board cannot make is refused before training.

    def fresh() -> Iterator[tuple[int, Trained | None]]:
        return enumerate(_trained(project, space, partial(measuring.quick_luts, options=project)))

    def stored_then_fresh() -> Iterator[tuple[int, Trained | None]]:
        log.info("train: nothing has changed")
        space.report |= stages.stored_settings(project)
        yield 0, None
        yield from fresh()

    def adopt(choice: tuple[int, Trained | None]) -> None:
        if trained := choice[1]:
            stages.adopt(space, trained, project)
            reuse.record(space, job, project, trained.columns, fell_back=choice[0] > 0)

    is_stored = not force and reuse.is_trained(space, job, project, may_fall_back=True)
    _, trained = first_that_fits(space, stored_then_fresh() if is_stored else fresh(), adopt, project)
    with step("simulate"):
        simulating.simulate(space, project)
    _prove_musts(space, project)
    recipes.record(space, "build", project)
    return _with_module(_finish(space, with_pages=True), trained, project)


def pick(out: Folder, *, point: int | None = None, max_luts: int | None = None) -> Result:
    """Take another point of a table's front: by its number in the report, or the best within a budget.

    Nothing is trained. The steps that had run on the folder run again, and the new choice replaces the old budget.
    """
    space, _ = opened(out)
    stages.drop_stale(space)
    choices = stored_points(space, point, max_luts)
    space.report["settings"] |= {"max_luts": None, "max_latency_ns": None}
    options = stages.settings(space, max_luts=max_luts)
    done, has_ports, written = set(space.report), space.has(PORTS), space.has(stages.MARKDOWN)
    if "area" in done:
        first_that_fits(space, choices, lambda choice: stages.adopt(space, choice, options), options)
    else:
        stages.adopt(space, next(choices), options)
        if has_ports:
            with step("export"):
                exporting.export(space, options)
    if "simulation" in done:
        with step("simulate"):
            simulating.simulate(space, options)
    if "proofs" in done:
        _prove_musts(space, options)
    return _finish(space, with_pages=written)


def _prove_musts(space: Workspace, options: Hardware) -> None:
    from sheffer.flow import proving

    if not proving.has_musts(space.design):
        return
    stages.drop_stale(space)
    if {proof["verdict"] for proof in space.report.get("proofs", ())} != {"proved"}:
        with step("prove"):
            proving.check_proofs(proving.prove(space, options, proving.Asked()))


def prove(
    out: Folder,
    rule: str | Sequence[str] = (),
    *,
    increasing: str | Sequence[str] = (),
    decreasing: str | Sequence[str] = (),
    output: str | None = None,
    timeout: float | None = None,
) -> Result:
    """Prove the must-rules on the exported Verilog, and any other ``rule``, and that an output follows some inputs.

    Every verdict is written to the report. If one is a counterexample or unknown, it then raises ProofError.
    ``timeout`` is in seconds, for each property: 120 by default.
    """
    from sheffer.flow import proving

    rules, rising, falling = ([own] if isinstance(own, str) else list(own) for own in (rule, increasing, decreasing))
    timeout = proving.DEFAULT_LIMIT_S if timeout is None else timeout
    if not 0 < timeout <= 1e6:
        raise InputError(f"--timeout is a number of seconds, above 0 and up to a million, not {timeout:g}.")
    if output and not (rising or falling):
        raise InputError("--output is for --increasing and --decreasing.")
    trends = [(name, True) for name in rising] + [(name, False) for name in falling]
    space, options = opened(out)
    with step("prove"):
        proofs = proving.prove(space, options, proving.Asked(rules, trends, output, timeout))
    result = _finish(space)
    proving.check_proofs(proofs)
    return result
