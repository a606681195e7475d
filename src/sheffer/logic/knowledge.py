"""What a design keeps of its rules, so that it can be explained, proved and queried from design.json alone."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
from pydantic import Field, ValidationError

from sheffer.cells import Design, Port
from sheffer.cells.kinds import Array
from sheffer.errors import InputError
from sheffer.options import Strict
from sheffer.rule_options import RuleOptions


class Known(Strict):
    """A column that a rule can name. Its figures are of the training rows."""

    name: str
    labels: tuple[str, ...] | None = None
    is_output: bool = False
    is_flag: bool = False
    """Whether it holds only 0 and 1."""
    missing: tuple[float | str, ...] = ()
    mean: float = 0.0
    deviation: float = Field(default=1.0, gt=0)

    @classmethod
    def of_port(cls, port: Port, *, is_output: bool = False) -> Self:
        values = None if port.labels else np.round(port.value_range).tolist()
        return cls(name=port.name, labels=port.labels, is_output=is_output, is_flag=port.bits < 3 and values == [0, 1])


class Learned(RuleOptions):
    weights: dict[str, Any] = Field(default_factory=dict)
    """Nested lists of numbers, by name."""

    def arrays(self) -> dict[str, Array]:
        return {name: np.array(values, float) for name, values in self.weights.items()}

    def check_weights(self, like: Mapping[str, Array]) -> None:
        with suppress(ValueError, TypeError):
            if {name: own.shape for name, own in self.arrays().items()} == {
                name: own.shape for name, own in like.items()
            }:
                return
        raise InputError("design.json is damaged: its weights are not those of its predicates.")

    def with_weights(self, arrays: Mapping[str, Array]) -> Self:
        """Seven digits keep all that single precision knows, and the file short."""
        short = {name: np.char.mod("%.7g", values).astype(float).tolist() for name, values in arrays.items()}
        return self.model_copy(update={"weights": short})

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


class Knowledge(Learned):
    """Of a table."""

    columns: tuple[Known, ...] = ()
    slack: float = Field(default=0.0, ge=0, le=1e-6)
    """In steps of a port: how near to a threshold a value counts as on it."""


class Relations(Learned):
    """Of facts. Every predicate and function is listed, with its arity."""

    constants: tuple[str, ...]


def stored_in[Kind: (Knowledge, Relations)](design: Design, kind: type[Kind]) -> Kind | None:
    if design.knowledge is None or ("constants" in design.knowledge) != (kind is Relations):
        return None
    try:
        return kind.model_validate(design.knowledge)
    except ValidationError as error:
        raise _damage(error) from error


def _damage(error: ValidationError) -> InputError:
    first = error.errors()[0]
    return InputError(f"design.json is damaged: {'.'.join(map(str, ('knowledge', *first['loc'])))}: {first['msg']}.")
