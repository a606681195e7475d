"""A user's model in fixed point: a torch module that can be trained on, and the Design that is the same function."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sheffer.cells import Design, IntegerBuilder, Port
from sheffer.cells.identities import RealBuilder
from sheffer.cells.intervals import TooWideError, width
from sheffer.cells.kinds import Argmax, Array
from sheffer.cells.ports import encoded
from sheffer.errors import CheckError, InputError
from sheffer.model.exact import as_doubles
from sheffer.model.importing.rounding import Word, point_for
from sheffer.model.importing.steps import Precision, Step
from sheffer.model.importing.tracing import trace

_DOUBLE_BITS = 53  # beyond these, torch would no longer be exact
_SCORE_BITS = 3  # more for the scores of classes, which would often tie
_VALUES_AT_ONCE = 1 << 24  # of the rows that choose the formats


class QuantisedNetwork(nn.Module):
    """Takes the model's rows, and gives its outputs side by side as doubles: exactly those of `design`'s circuit.

    Its parameters are copies of the model's. Gradients pass straight through every rounding. Batch norms keep their
    running statistics, and dropout is gone.
    """

    def __init__(
        self,
        model: nn.Module,
        rows: Array,
        precision: Precision,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        labels: Sequence[str] | None = None,
        ports: Mapping[str, Port] | None = None,
    ) -> None:
        super().__init__()
        flat, fixed = rows.reshape(len(rows), -1), ports or {}
        names = _names(inputs, "x", flat.shape[1], "inputs")
        if unknown := set(fixed) - set(names):
            raise InputError(f"ports: {min(unknown)!r} is not one of the model's inputs.")
        self.precision, self.labels = precision, None if labels is None else tuple(map(str, labels))
        self.inputs = tuple(
            fixed.get(name) or _port(name, x, precision.bits) for name, x in zip(names, flat.T, strict=True)
        )
        if odd := [port.name for port in self.inputs if not port.is_linear]:
            raise InputError(f"ports: {odd[0]!r} cannot be floating-point in a torch model.")
        gains, offsets = torch.tensor([(port.step, port.offset) for port in self.inputs], dtype=torch.float64).T
        steps, results = trace(model, rows.shape[1:], gains, offsets)
        self.steps, self.last = nn.ModuleList(steps), Step(results, 0)
        if self.labels:
            _names(self.labels, "", len(results), "labels")
        self.outputs = _names(outputs, "class" if self.labels else "y", 1 if self.labels else len(results), "outputs")
        most = max(_VALUES_AT_ONCE // sum(len(step.sources) + step.size for step in self._all()), 256)
        extremes = np.union1d(flat.argmin(axis=0), flat.argmax(axis=0))
        self.rows = flat[np.union1d(extremes, np.arange(0, len(flat), -(-len(flat) // most)))]
        with torch.no_grad():
            self._words(self._codes(torch.from_numpy(self.rows)))

    def _all(self) -> Iterator[Step]:
        return (step for step in (*self.steps, self.last) if isinstance(step, Step))

    def _codes(self, rows: Tensor) -> Tensor:
        values = as_doubles(rows).reshape(len(rows), -1)
        return self.last.sources.new_tensor(encoded(self.inputs, values)).double()

    def forward(self, rows: Tensor) -> Tensor:
        values = self._codes(rows)
        for step in self._all():
            operands = step.rounder(values[:, step.sources])
            values = operands if step is self.last else torch.cat([values, step(operands)], 1)
        return values

    def _words(self, seen: Tensor | None = None) -> tuple[IntegerBuilder, list[Word], list[Word]]:
        """All words, and the outputs'. With the inputs' codes on some rows, each step first chooses its formats."""
        builder = IntegerBuilder([port.code_range for port in self.inputs])
        words = [Word(builder.input(number), 0) for number in range(len(self.inputs))]
        try:
            for step in self._all():
                read = [words[source] for source in step.sources.tolist()]
                if seen is not None and step is self.last:
                    bits = self.precision.bits + _SCORE_BITS * bool(self.labels)
                    step.rounder.fit(builder, read, seen[:, step.sources], bits, shared=bool(self.labels))
                elif seen is not None:
                    step.fit(builder, read, seen[:, step.sources], self.precision)
                    seen = torch.cat([seen, step(step.rounder(seen[:, step.sources]))], 1)
                read = step.rounder.integer(builder, read)
                words += [] if step is self.last else step.integer(builder, read)
            if (widest := max(width(*ends) for ends in builder.ranges)) > _DOUBLE_BITS:
                raise TooWideError(f"a wire needs {widest} bits, and the limit is {_DOUBLE_BITS}")
        except TooWideError as error:
            raise CheckError(f"The model cannot be built: {error}. Lower `bits`, or centre its inputs.") from error
        return builder, words, read

    @torch.no_grad()
    def design(self) -> Design:
        """The circuit of the weights as they now stand. Its real graph has them unrounded, unless narrowed."""
        if not all(weights.isfinite().all() for weights in self.parameters()):
            raise InputError("The model has a weight that is not a finite number.")
        (integer, all_words, words), real = self._words(), RealBuilder()
        values = [
            real.line(real.input(number), 1 / (port.step or 1), -(port.offset or 0) / (port.step or 1))
            for number, port in enumerate(self.inputs)
        ]
        for step in self._all():
            read = [values[source] for source in step.sources.tolist()]
            values += [] if step is self.last else step.real(real, read)
        twins = {word.place: value for word, value in zip(all_words + words, values + read, strict=True)}
        values = read
        if self.labels:
            point = max(word.point for word in words)
            scores = tuple(integer.sum([(word.place, 1 << point - word.point)]) for word in words)
            values, places = [real.add(Argmax(tuple(values)))], [integer.add(Argmax(scores))]
            twins[places[0]] = values[0]
            outputs = [Port.category(self.outputs[0], self.labels)]
        else:
            places, outputs = [word.place for word in words], []
            for name, word in zip(self.outputs, words, strict=True):
                low, high = integer.ranges[word.place]
                outputs.append(
                    Port(name=name, bits=width(low, high), signed=low < 0, offset=0.0, step=2.0**-word.point)
                )
        kept = real.final_places(values)
        integer.attribute({place: kept[twin] for place, twin in twins.items() if twin in kept})
        return Design(
            inputs=self.inputs, outputs=tuple(outputs), real=real.graph(values), integer=integer.graph(places)
        )


def _names(given: Sequence[str] | None, stem: str, count: int, option: str) -> list[str]:
    names = [f"{stem}{number}" if count > 1 else stem for number in range(count)] if given is None else given
    names = [names] if isinstance(names, str) else list(map(str, names))
    if len(set(names)) != count or len(names) != count:
        raise InputError(f"`{option}` needs {count} different name(s) for this model, not {names}.")
    return names


def _port(name: str, values: Array, bits: int) -> Port:
    """Whole numbers keep their own codes if those fit. Any other step is a power of two."""
    low, high = float(values.min()), float(values.max())
    point = point_for(high - low or abs(high) or 1.0, bits)
    point = min(point, 0) if (values % 1 == 0).all() else point
    first, last = (math.floor(end * 2.0**point + 0.5) for end in (low, high))
    if (own := width(min(first, 0), max(last, 0))) <= bits + (first < 0):
        return Port(name=name, bits=own, signed=first < 0, offset=0.0, step=2.0**-point)
    return Port(name=name, bits=width(0, last - first), offset=first * 2.0**-point, step=2.0**-point)
