"""The options of a job: the same names on the command line, in a project file and in Python."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from sheffer.board_file import Board, load_board
from sheffer.cells import Port
from sheffer.cells.names import is_module_name
from sheffer.cells.words import FEWEST_WORD_BITS, MOST_WORD_BITS
from sheffer.fabric.machine import Grid
from sheffer.metrics import Metric
from sheffer.options import PartName, Strict, flag, read_options, validated
from sheffer.parts import DEFAULT_PART, PARTS
from sheffer.rule_options import RuleOptions, statement

DEFAULT_MAX_NRMSE = 1e-3
DEFAULT_TILES = "2x2"
_JOBS_THAT_TAKE = {
    ("a formula",): ("ranges", "max_abs_error", "max_rel_error", "pure", "dsp", "bram"),
    ("a table",): (
        "task",
        "test",
        "ignore",
        "metric",
        "scores",
        "group",
        "missing",
        "folds",
        "alpha",
        "lambda_",
        "keep",
        "drop_bad_rows",
    ),
    ("a table", "a formula"): ("max_nrmse", "ports"),
    ("a table", "facts"): (
        "target",
        "effort",
        "rules",
        "predicates",
        "functions",
        "tnorm",
        "forall",
        "exists",
        "p",
        "device",
    ),
    ("facts",): ("closed_world",),
}


class PortFormat(Strict):
    """A port's format, fixed by the user."""

    bits: int = Field(ge=1, le=32)
    signed: bool = False
    offset: float = 0.0
    step: float = Field(default=1.0, gt=0)
    mantissa_bits: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _float_fits(self) -> Self:
        if self.mantissa_bits is not None and (self.signed or not 1 <= self.bits - self.mantissa_bits <= 8):
            raise ValueError("a floating-point port is unsigned, and has 1 to 8 more bits than mantissa_bits")
        return self

    def port(self, name: str) -> Port:
        return Port(name=name, **self.model_dump())


class Hardware(Strict):
    """The options that the steps after training use. A grid implies the fabric, and a board its part."""

    name: str | None = None
    part: PartName = DEFAULT_PART
    board: Board | None = None
    clock_mhz: float | None = Field(default=None, ge=1, le=2000)
    max_luts: int | None = Field(default=None, ge=1)
    max_latency_ns: float | None = Field(default=None, gt=0)
    backend: Literal["pipeline", "fabric"] = "pipeline"
    tiles: str | None = None
    word_bits: int | None = Field(default=None, ge=FEWEST_WORD_BITS, le=MOST_WORD_BITS)
    axi: bool = False
    placements: int | None = Field(default=None, ge=1, le=100)
    seed: int = Field(default=0, ge=0, lt=2**32)

    @property
    def grid(self) -> Grid | None:
        return Grid.parse(self.tiles or DEFAULT_TILES, self.word_bits or 16) if self.backend == "fabric" else None

    @model_validator(mode="before")
    @classmethod
    def _implied(cls, fields: dict[str, Any]) -> dict[str, Any]:
        implied = {"backend": "fabric"} if fields.get("tiles") or fields.get("word_bits") else {}
        if board := fields.get("board"):
            fields = fields | {"board": load_board(board) if isinstance(board, str | Path) else validated(Board, board)}
            implied["part"] = fields["board"].part
        return implied | fields | ({"backend": str(fields["backend"]).lower()} if "backend" in fields else {})

    @field_validator("name")
    @classmethod
    def _legal_name(cls, name: str | None) -> str | None:
        if name is not None and not is_module_name(name):
            raise ValueError(f"{name!r} cannot name a Verilog module; use letters, digits and _, and no keyword")
        return name

    @field_validator("tiles")
    @classmethod
    def _legal_grid(cls, tiles: str | None) -> str | None:
        return None if tiles is None else Grid.parse(tiles).size

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.backend == "pipeline" and (self.tiles or self.word_bits):
            raise ValueError(f"{'--tiles' if self.tiles else '--word-bits'} is for --backend fabric")
        if self.grid and self.max_latency_ns:
            raise ValueError("--max-latency-ns is for the pipeline")
        if self.grid and self.name in self.grid.ports_in | self.grid.ports_out:
            raise ValueError(f"--name: {self.name!r} is one of the fabric's ports")
        if self.board and self.part != self.board.part:
            raise ValueError(f"The {self.board.title} has the part {self.board.part}, not {self.part}")
        if PARTS[self.part].family == "gowin" and not self.board:
            raise ValueError(f"The part {self.part} is timed only on a board. Use --board tangnano9k")
        return self


class Project(Hardware, RuleOptions):
    """A whole job. ``data`` and ``test`` are paths or, from Python, pandas DataFrames."""

    data: Any = None
    test: Any = None
    target: tuple[str, ...] | None = Field(default=None, min_length=1)
    group: str | None = None
    task: Literal["classify", "regress"] | None = None
    ignore: tuple[str, ...] = ()
    metric: Metric | None = None
    scores: bool = False
    effort: float = Field(default=1.0, ge=0, le=100)
    device: str = "cpu"
    keep: tuple[str, ...] = ()
    drop_bad_rows: bool = False
    missing: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    folds: int | None = Field(default=None, ge=2, le=100)
    facts: Path | tuple[str, ...] | None = None
    closed_world: bool = True
    formula: str | None = None
    rpn: str | None = None
    ranges: dict[str, tuple[float, float]] = Field(default_factory=dict)
    max_nrmse: Annotated[float, Field(ge=1e-9, lt=1)] | None = None
    max_abs_error: Annotated[float, Field(ge=0)] | None = None
    max_rel_error: Annotated[float, Field(ge=0, lt=1)] | None = None
    pure: bool = False
    dsp: bool = False
    bram: bool = False
    ports: dict[str, PortFormat] = Field(default_factory=dict)
    out: Path = Path("out")

    @property
    def targets(self) -> dict[str, float | None]:
        targets = {
            "max_nrmse": self.max_nrmse,
            "max_abs_error": self.max_abs_error,
            "max_rel_error": self.max_rel_error,
        }
        return targets | ({"max_nrmse": DEFAULT_MAX_NRMSE} if self.data is None and not any(targets.values()) else {})

    @field_validator("formula", mode="before")
    @classmethod
    def _several_outputs(cls, formula: Any) -> Any:
        if isinstance(formula, dict):
            formula = [f"`{str(name).strip('`')}` = {text}" for name, text in formula.items()]
        return "; ".join(map(str, formula)) if isinstance(formula, list | tuple) else formula

    @field_validator("missing", mode="before")
    @classmethod
    def _read_missing(cls, missing: Any) -> Any:
        if isinstance(missing, dict):
            return {str(name): own if isinstance(own, list | tuple) else [own] for name, own in missing.items()}
        found: dict[str, list[str]] = {}
        for entry in missing if isinstance(missing, list | tuple) else [missing]:
            name, _, value = str(entry).rpartition("=")
            if not (name.strip() and value.strip()):
                raise ValueError("write each as COLUMN=VALUE")
            found.setdefault(name.strip().strip("`"), []).append(value.strip())
        return found

    @field_validator("facts", mode="before")
    @classmethod
    def _file_or_statements(cls, facts: Any) -> Any:
        if isinstance(facts, list | tuple):
            return tuple(map(statement, facts))
        return tuple(facts.splitlines()) if _are_statements(facts) else facts

    @field_validator("metric", mode="before")
    @classmethod
    def _any_spelling(cls, metric: Any) -> Any:
        return re.sub(r"[-\s]+", "_", str(metric).strip().lower())

    @field_validator("device", mode="before")
    @classmethod
    def _known_device(cls, device: Any) -> str:
        if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name := str(device).strip().lower()):
            raise ValueError(f"it is cpu, cuda or cuda:N, not {device!r}")
        return name

    @field_validator("ignore", "keep", "target", mode="before")
    @classmethod
    def _one_or_many(cls, names: Any) -> Any:
        return [names] if isinstance(names, str | int | float) else names

    @field_validator("ranges", mode="before")
    @classmethod
    def _read_ranges(cls, ranges: Any) -> Any:
        if isinstance(ranges, str) or (isinstance(ranges, list | tuple) and all(isinstance(r, str) for r in ranges)):
            text = re.sub(r"(`[^`]*`)|\s*([=:])\s*", r"\1\2", ranges if isinstance(ranges, str) else " ".join(ranges))
            words = [word.strip(",") for word in re.findall(r"(?:`[^`]*`|\S)+", text)]
            pairs = [word.rpartition("=")[::2] if "=" in word else (word, "") for word in words]
            ranges = dict(pairs)
            if len(ranges) < len(pairs):
                raise ValueError("a variable has two ranges")
        if not isinstance(ranges, dict):
            raise ValueError("write each as NAME=LOW:HIGH")
        return {str(name).strip("`"): _read_range(name, ends) for name, ends in ranges.items()}

    @model_validator(mode="after")
    def _one_kind_of_job(self) -> Self:
        if [self.data is None, self.formula is None, self.rpn is None, self.facts is None].count(False) != 1:
            raise ValueError(
                "Give either a table with --target, or --formula with a --range for each variable, or --facts"
            )
        if self.data is not None and self.target is None:
            raise ValueError("Name the column to predict with --target")
        if self.data is None and self.facts is None and self.grid and self.max_luts:
            raise ValueError("--max-luts has no meaning for a formula on the fabric, whose size is set by --tiles")
        for name, fixed in self.ports.items():
            if self.grid and fixed.bits > self.grid.word_bits:
                raise ValueError(
                    f"ports: {name} has {fixed.bits} bits, and a word has {self.grid.word_bits}. Raise --word-bits"
                )
        if self.grid and (self.dsp or self.bram):
            raise ValueError("--dsp and --bram are for the pipeline. A tile always has its own")
        if 0 in (self.max_abs_error, self.max_rel_error) and not (self.max_abs_error or self.max_rel_error):
            raise ValueError("A circuit cannot have no error at all. Give --max-abs-error or --max-rel-error above 0")
        job = "a table" if self.data is not None else "a formula" if self.facts is None else "facts"
        for jobs, options in _JOBS_THAT_TAKE.items():
            for option in options:
                is_off = getattr(self, option) is False and not type(self).model_fields[option].default
                if job not in jobs and option in self.model_fields_set and not is_off:
                    raise ValueError(f"{flag(option)} is for {' or '.join(jobs)}")
        return self


def _are_statements(facts: Any) -> bool:
    """As against the name of their file."""
    return isinstance(facts, str) and ("\n" in facts or facts.rstrip(". ").endswith(")"))


def _read_end(end: Any) -> float:
    """A number, or a multiple of π such as -pi/2 or 2*pi."""
    if multiple := re.fullmatch(r"([-+]?)(?:([\d.]+)\*?)?(?:pi|π)(?:/([\d.]+))?", str(end).replace(" ", "").lower()):
        return float(multiple[1] + (multiple[2] or "1")) * math.pi / float(multiple[3] or 1)
    return float(end)


def _read_range(name: str, ends: Any) -> tuple[float, float]:
    try:
        low, high = map(_read_end, ends.split(":") if isinstance(ends, str) else ends)
    except TypeError, ValueError, ZeroDivisionError:
        raise ValueError(f"write the range of {name} as {name}=LOW:HIGH, with two numbers") from None
    if not (low < high and math.isfinite(high - low)):
        raise ValueError(f"the range of {name} needs finite ends with LOW below HIGH, not {low:g}:{high:g}")
    return low, high


def load_project(source: Any = None, **options: Any) -> Project:
    return validated(Project, given_options(source, **options))


def is_project_file(source: Any) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() in (".yaml", ".yml", ".rpn")


def given_options(source: Any = None, **options: Any) -> dict[str, Any]:
    """Those of a table or a project file, not yet checked. Options that are not None override the file's."""
    given = {key: value for key, value in options.items() if value is not None}
    if is_project_file(source):
        given = overridden(_read_project_file(Path(source)), given)
    elif source is not None:
        given["data"] = source
    return given


def overridden(fields: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Options after some have changed, without those that belonged to the old back end or board."""
    outdated = {"tiles", "word_bits"} if str(changes.get("backend")).lower() == "pipeline" else set()
    outdated |= {"backend"} if {"tiles", "word_bits"} & set(changes) else set()
    outdated |= {"part", "board"} if {"part", "board"} & set(changes) else set()
    return {key: value for key, value in fields.items() if key not in outdated} | changes


def _read_project_file(path: Path) -> dict[str, Any]:
    def beside(key: str, name: str) -> str | Path:
        return path.parent / Path(name).expanduser() if key != "board" or Path(name).suffix else name

    spellings = {"range": "ranges", "output": "out"}
    fields = {spellings.get(key, key): value for key, value in read_options(path, "`data: table.csv`").items()}
    for key in ("data", "test", "out", "board", "facts"):
        if key == "facts" and _are_statements(fields.get(key)):
            continue
        if isinstance(fields.get(key), str):
            fields[key] = beside(key, fields[key])
    if isinstance(fields.get("board"), list):  # for a sweep
        fields["board"] = [beside("board", own) if isinstance(own, str) else own for own in fields["board"]]
    return fields
