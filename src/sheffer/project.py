"""The options of a job: the same names on the command line, in a project file and in Python."""

import difflib
import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from sheffer.cells import Port
from sheffer.cells.names import is_module_name
from sheffer.errors import InputError
from sheffer.parts import DEFAULT_PART, PARTS

DEFAULT_MAX_NRMSE = 1e-3


class _Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        arbitrary_types_allowed=True,
    )


class PortFormat(_Strict):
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


class Hardware(_Strict):
    """The options that the steps after training use."""

    name: str | None = None
    part: str = DEFAULT_PART
    clock_mhz: float | None = Field(default=None, ge=1, le=2000)
    max_luts: int | None = Field(default=None, ge=1)
    backend: Literal["pipeline"] = "pipeline"
    seed: int = Field(default=0, ge=0, lt=2**32)

    @field_validator("name")
    @classmethod
    def _legal_name(cls, name: str | None) -> str | None:
        if name is not None and not is_module_name(name):
            raise ValueError(f"{name!r} cannot name a Verilog module; use letters, digits and _, and no keyword")
        return name

    @field_validator("part")
    @classmethod
    def _known_part(cls, part: str) -> str:
        wanted = re.sub("[^a-z0-9]", "", part.lower())
        for name in PARTS:
            family, device = name.split("-", 1)
            if wanted in (device.replace("-", ""), family + device.replace("-", "")):
                return name
        if wanted in ("ecp5", "ice40"):
            return DEFAULT_PART if wanted == "ecp5" else "ice40-up5k"
        raise ValueError(f"{part!r} is not one of {', '.join(PARTS)}")


Options = TypeVar("Options", bound=Hardware)


class Project(Hardware):
    """A whole job. ``data`` and ``test`` are paths or, from Python, pandas DataFrames."""

    data: Any = None
    test: Any = None
    target: str | None = None
    task: Literal["classify", "regress"] | None = None
    ignore: tuple[str, ...] = ()
    formula: str | None = None
    ranges: dict[str, tuple[float, float]] = {}
    max_nrmse: Annotated[float, Field(ge=1e-9, lt=1)] | None = None
    ports: dict[str, PortFormat] = {}
    out: Path = Path("out")

    @field_validator("ignore", mode="before")
    @classmethod
    def _one_or_many(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names

    @field_validator("ranges", mode="before")
    @classmethod
    def _read_ranges(cls, ranges: Any) -> Any:
        if isinstance(ranges, str) or (isinstance(ranges, list | tuple) and all(isinstance(r, str) for r in ranges)):
            words = re.sub(r"\s*([=:])\s*", r"\1", ranges if isinstance(ranges, str) else " ".join(ranges)).split()
            pairs = [word.strip(",").partition("=")[::2] for word in words]
            ranges = dict(pairs)
            if len(ranges) < len(pairs):
                raise ValueError("a variable has two ranges")
        if not isinstance(ranges, dict):
            raise ValueError("write each as NAME=LOW:HIGH")
        return {name: _read_range(name, ends) for name, ends in ranges.items()}

    @model_validator(mode="after")
    def _one_kind_of_job(self) -> Self:
        if (self.data is None) == (self.formula is None):
            raise ValueError("Give either a table with --target, or --formula with a --range for each variable")
        if self.data is not None and self.target is None:
            raise ValueError("Name the column to predict with --target")
        misplaced = ("ranges",) if self.formula is None else ("target", "task", "test", "ignore")
        for option in misplaced:
            if option in self.model_fields_set:
                raise ValueError(f"{_flag(option)} is for a {'formula' if self.formula is None else 'table'}")
        return self


def _read_range(name: str, ends: Any) -> tuple[float, float]:
    try:
        low, high = map(float, ends.split(":") if isinstance(ends, str) else ends)
    except (TypeError, ValueError):
        raise ValueError(f"write the range of {name} as {name}=LOW:HIGH, with two numbers") from None
    if not (low < high and math.isfinite(high - low)):
        raise ValueError(f"the range of {name} needs finite ends with LOW below HIGH, not {low:g}:{high:g}")
    return low, high


def _flag(option: str) -> str:
    return "--range" if option == "ranges" else "--" + option.replace("_", "-")


def load_project(source: Any = None, **options: Any) -> Project:
    """The job for a table or a project file. Options that are not None override the file's."""
    given = {key: value for key, value in options.items() if value is not None}
    if isinstance(source, str | Path) and Path(source).suffix.lower() in (".yaml", ".yml"):
        given = _read_project_file(Path(source)) | given
    elif source is not None:
        given["data"] = source
    return validated(Project, given)


def _read_project_file(path: Path) -> dict[str, Any]:
    try:
        # Every scalar stays text, or YAML would read the range 1:5 as 65 and the column `no` as false.
        fields = yaml.load(path.read_bytes(), Loader=yaml.BaseLoader)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(fields, dict):
        raise InputError(f"{path} must hold options, such as `data: table.csv`.")
    spellings = {"range": "ranges", "output": "out"}
    fields = {
        spellings.get(key.lower(), key.lower().replace("-", "_")): value
        for key, value in fields.items()
        if value not in ("", "~", "null")
    }
    for key in ("data", "test", "out"):
        if isinstance(fields.get(key), str):
            fields[key] = path.parent / Path(fields[key]).expanduser()
    return fields


def validated(model: type[Options], fields: dict[str, Any]) -> Options:
    """Check options, and say what is wrong with the first bad one."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        path, reason = [str(key) for key in first["loc"]], first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            known = PortFormat.model_fields if len(path) > 1 else model.model_fields
            close = difflib.get_close_matches(path[-1], known, 1)
            hint = f"Did you mean {close[0]}?" if close else f"The options are {', '.join(known)}."
            raise InputError(f"There is no option {'.'.join(path)}. {hint}") from error
        where = _flag(path[0]) if len(path) == 1 and path != ["ports"] else ".".join(path)
        raise InputError(f"{where}: {reason}." if path else f"{reason}.") from error
