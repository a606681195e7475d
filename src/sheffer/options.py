"""Reading and checking options, from a YAML file, the command line or Python."""

import difflib
import re
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from sheffer.errors import InputError
from sheffer.files import limited_bytes
from sheffer.parts import DEFAULT_PART, PARTS

_MOST_YAML_MB, _MOST_VALUES = 1, 200_000


class Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        arbitrary_types_allowed=True,
    )


Options = TypeVar("Options", bound=Strict)


def _known_part(part: str) -> str:
    wanted = re.sub("[^a-z0-9]", "", part.lower())
    for name in PARTS:
        family, device = name.split("-", 1)
        if wanted in (device.replace("-", ""), family + device.replace("-", "")):
            return name
    families = {"ecp5": DEFAULT_PART, "ice40": "ice40-up5k"}
    families |= dict.fromkeys(("zynq", "xcup", "xczu3eg", "ultrascale", "zynqultrascale"), "zynq-zu3eg")
    if wanted not in families:
        raise ValueError(f"{part!r} is not one of {', '.join(PARTS)}")
    return families[wanted]


PartName = Annotated[str, AfterValidator(_known_part)]


def flag(option: str) -> str:
    return {"ranges": "--range", "rules": "--rule"}.get(option, "--" + option.rstrip("_").replace("_", "-"))


class _Loader(yaml.BaseLoader):
    """Every scalar stays text, or YAML would read the range 1:5 as 65 and the column `no` as false."""

    def construct_document(self, node: yaml.Node) -> Any:
        waiting = [node]
        for _ in range(_MOST_VALUES):
            if not waiting:
                return super().construct_document(node)
            if isinstance(own := waiting.pop(), yaml.CollectionNode):
                waiting += own.value if isinstance(own, yaml.SequenceNode) else chain(*own.value)
            if len(waiting) > _MOST_VALUES:
                break
        raise yaml.YAMLError(f"with its aliases written out, it has more than the limit of {_MOST_VALUES:,} values.")

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping, seen = super().construct_mapping(node, deep), set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return mapping


def read_options(path: Path, example: str) -> dict[str, Any]:
    """A YAML file's options that are not empty, by their names in lower case with underscores."""
    try:
        fields = yaml.load(limited_bytes(path, _MOST_YAML_MB), Loader=_Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(fields, dict):
        raise InputError(f"{path} must hold options, such as {example}.")
    return {key.lower().replace("-", "_"): value for key, value in fields.items() if value not in ("", "~", "null")}


def validated[Options: Strict](model: type[Options], fields: dict[str, Any], source: Path | None = None) -> Options:
    """Check options, and say what is wrong with the first bad one. Those from a ``source`` are no flags."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        first = min(error.errors(), key=lambda fault: fault["type"] == "missing")
        path, reason = (
            [str(key + 1 if isinstance(key, int) else key) for key in first["loc"]],
            first["msg"].removeprefix("Value error, "),
        )
        start = f"{source}: " if source else ""
        if first["type"] == "extra_forbidden":
            inner = get_args(model.model_fields[path[0]].annotation) if len(path) > 1 else [model]
            known = [name.rstrip("_") for own in inner for name in getattr(own, "model_fields", ())]
            close = difflib.get_close_matches(path[-1], known, 1)
            hint = f"Did you mean {close[0]}?" if close else f"The options are {', '.join(known)}."
            raise InputError(f"{start}There is no option {'.'.join(path)}. {hint}") from error
        where = (
            flag(path[0])
            if len(path) == 1 and path[0] not in ("ports", "predicates", "functions") and not source
            else ".".join(path)
        )
        raise InputError(f"{start}{where}: {reason}." if path else f"{start}{reason}.") from error
