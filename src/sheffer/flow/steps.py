"""The steps, in order. Each either succeeds and writes its files, or leaves the folder as it was."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sheffer.cells import Design
from sheffer.errors import InputError
from sheffer.flow import stages
from sheffer.hdl import DEFAULT_CLOCK_MHZ
from sheffer.parts import PARTS
from sheffer.progress import step
from sheffer.project import Hardware, Project, load_project
from sheffer.sim import rtl_engine
from sheffer.workspace import DESIGN, PORTS, REPORT, Workspace

if TYPE_CHECKING:
    import pandas as pd
    from torch import nn

    from sheffer.flow.jobs import Trained

_TIMING_TRIES = 4


@dataclass(frozen=True)
class Result:
    """A folder after a step. It can stand for its folder in any later step.

    After training on a table, ``module`` is the same function as ``design``, on the values of ``columns``.
    """

    folder: Path
    report: dict[str, Any] = field(repr=False)
    design: Design = field(repr=False)
    module: "nn.Module | None" = field(default=None, repr=False)
    columns: tuple[str, ...] = ()

    def __fspath__(self) -> str:
        return str(self.folder)


Folder = str | Path | Result


def _finish(space: Workspace, trained: "Trained | None" = None, *, write_markdown: bool = False) -> Result:
    stages.refresh_report(space, write_markdown=write_markdown)
    space.commit()
    module, columns = (trained.module, trained.columns) if trained else (None, ())
    return Result(space.folder, space.report, space.design, module, columns)


def _opened(out: Folder, **changes: Any) -> tuple[Workspace, Hardware]:
    space = Workspace(Path(out))
    space.design  # noqa: B018 - a missing or damaged design is the first thing to say
    return space, stages.settings(space, **changes)


def _trained(project: Project, space: Workspace) -> list["Trained"]:
    from sheffer.flow.jobs import run_job

    space.claim([DESIGN, REPORT, stages.TEST_ROWS])
    with step("train"):
        return run_job(project)


def train(source: Any = None, out: str | Path | None = None, **options: Any) -> Result:
    """Make a design from a table, a project file, or ``formula=``. This needs no FPGA tool.

    ``options`` are those of the project file. ``max_luts`` is held to by estimate.
    """
    project = load_project(source, out=out, **options)
    space = Workspace(project.out)
    trained = _trained(project, space)[0]
    stages.adopt(space, trained, project)
    stages.check_budget(space.report["estimate"]["lut4"], project, estimated=True)
    return _finish(space, trained)


def export(out: Folder, *, name: str | None = None, part: str | None = None, clock_mhz: float | None = None) -> Result:
    """Write a trained design's Verilog, ports.json and testbench."""
    space, options = _opened(out, name=name, part=part, clock_mhz=clock_mhz)
    with step("export"):
        stages.export(space, options)
    return _finish(space)


def simulate(out: Folder) -> Result:
    """Check the exported Verilog against the integer model, bit for bit, in Verilator."""
    space, _ = _opened(out)
    with step("simulate"):
        stages.simulate(space)
    return _finish(space)


def synth(
    out: Folder, *, part: str | None = None, clock_mhz: float | None = None, max_luts: int | None = None
) -> Result:
    """Measure the exported Verilog's area and Fmax, and hold them to the budget and the clock."""
    space, options = _opened(out, part=part, clock_mhz=clock_mhz, max_luts=max_luts)
    with step("synth"):
        netlist = stages.map_to_luts(space, options)
        stages.check_budget(netlist.area.lut4, options)
        stages.route(space, netlist, options)
        stages.check_clock(space, options)
    return _finish(space)


def report(out: Folder) -> Result:
    """Write report.md from the steps that have run."""
    return _finish(_opened(out)[0], write_markdown=True)


def build(source: Any = None, out: str | Path | None = None, **options: Any) -> Result:
    """Train, export, synthesize, simulate and report. It takes the arguments of `train`.

    If synthesis finds a design over the budget, a smaller one takes its place. If it misses the clock, it
    is cut into more stages.
    """
    project = load_project(source, out=out, **options)
    space = Workspace(project.out)
    space.claim([PORTS, stages.VECTORS, stages.TESTBENCH, stages.MARKDOWN])
    choices = _trained(project, space)
    with step("export and synth"):
        for trained in choices:
            stages.adopt(space, trained, project)
            luts = _implement(space, project)
            if project.max_luts is None or luts <= project.max_luts:
                break
        stages.check_budget(luts, project)
        stages.check_clock(space, project)
    with step("simulate"):
        stages.simulate(space)
    return _finish(space, trained, write_markdown=True)


def _implement(space: Workspace, options: Hardware) -> int:
    """Export and route in more and more stages until the clock is met. Returns the LUTs, early if too many."""
    clock, squeeze, tried = options.clock_mhz or DEFAULT_CLOCK_MHZ, 1.0, None
    for _ in range(_TIMING_TRIES):
        schedule = stages.export(space, options, squeeze).schedule
        if schedule.stages == tried:
            break
        netlist, tried = stages.map_to_luts(space, options), schedule.stages
        if options.max_luts is not None and netlist.area.lut4 > options.max_luts:
            break
        fmax = stages.route(space, netlist, options)
        if fmax >= clock:
            break
        squeeze = 0.97 * schedule.period_ns * PARTS[options.part].slowness * fmax / 1000
    return netlist.area.lut4


def predict(out: Folder, rows: Any, *, engine: str = "integer") -> "pd.DataFrame":
    """A design's outputs for a CSV file or a DataFrame, whose columns are matched by name.

    The engine is ``float`` for the real model, ``integer`` for the circuit's model, or ``rtl`` for its Verilog.
    """
    from sheffer.prediction import predictions

    if engine not in ("float", "integer", "rtl"):
        raise InputError(f"--engine is float, integer or rtl, not {engine!r}.")
    space = Workspace(Path(out))
    design = space.design
    if engine == "rtl":
        return predictions(design, rows, rtl_engine(*space.rtl()))
    return predictions(design, rows, design.circuit.evaluate if engine == "integer" else None)
