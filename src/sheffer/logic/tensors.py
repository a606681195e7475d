"""Constants as vectors, functions as linear maps and predicates as neural tensor networks; and those as a circuit."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from sheffer.cells import Builder, Design, Graph, IntegerBuilder, Port
from sheffer.cells.kinds import Array
from sheffer.logic.formulas import Atom, Call, Constant, Same
from sheffer.logic.fuzzy import Places, Truth, sigmoid, spread, sure
from sheffer.logic.knowledge import Relations

_SLICES = 8
_TABLE_BITS = 6
_ARGUMENTS = ("first", "second", "third")


def first_weights(relations: Relations, closed_world: bool, random: np.random.Generator) -> dict[str, Array]:
    """Each predicate starts where its tanh is nearly a line and, in a closed world, nearly false."""
    count = len(relations.constants)
    size = int(np.clip(3 * count**0.5 + len(relations.predicates), 12, 64))
    weights = {"constants": random.normal(0, 1, (count, size))}
    for name, function in relations.functions.items():
        weights[f"{name}.M"] = random.normal(0, (size * function.arity) ** -0.5, (function.arity, size, size))
        weights[f"{name}.b"] = np.zeros(size)
    for name, predicate in relations.predicates.items():
        pairs = predicate.arity * (predicate.arity + 1) // 2
        weights[f"{name}.W"] = random.normal(0, 0.03 / size, (pairs, size, _SLICES, size))
        weights[f"{name}.V"] = random.normal(0, 0.03 / size**0.5, (predicate.arity, size, _SLICES))
        weights[f"{name}.b"], weights[f"{name}.u"] = np.zeros(_SLICES), 3 * (-1.0) ** np.arange(_SLICES)
        weights[f"{name}.c"] = np.array(-3.0 * closed_world)
    return weights


class TensorWorld:
    """A predicate is computed once, as a table over all constants, however many atoms read it."""

    def __init__(
        self,
        relations: Relations,
        weights: Mapping[str, Any] | None = None,
        xp: Any = np,
        array: Callable[[Array], Any] = lambda values: np.asarray(values, float),
    ) -> None:
        self.relations, self.xp, self._array = relations, xp, array
        self.weights = relations.arrays() if weights is None else weights
        self._squash: Callable[[Any], Any] = sigmoid
        self.logits, everyone = {}, np.arange(len(relations.constants))
        for name, predicate in relations.predicates.items():
            at = spread({}, dict.fromkeys(_ARGUMENTS[: predicate.arity][::-1], everyone))
            self.logits[name] = self._logit(name, [self._vector(own, at) for own in _ARGUMENTS[: predicate.arity]])

    def crisp(self) -> TensorWorld:
        """With each atom true or false, as the circuit has it."""
        world = copy(self)
        world._squash = lambda logits: (logits >= 0) * np.float32(1)
        return world

    def size(self, variable: str) -> int:
        return len(self.relations.constants)

    def array(self, values: Array) -> Any:
        return self._array(values)

    def truth(self, atom: Atom, at: Places) -> Truth:
        if isinstance(atom, Same):
            return sure(self.array(np.equal(*(self._ids(term, at) for term in atom.terms))))
        assert isinstance(atom, Call)
        return sure(self._squash(self.logits_of(atom, at)))

    def logits_of(self, atom: Call, at: Places) -> Any:
        if ids := self.ids_of(atom, at):
            return self.logits[atom.name][ids]
        return self._logit(atom.name, [self._vector(term, at) for term in atom.terms])

    def ids_of(self, atom: Call, at: Places) -> tuple[Any, ...]:
        """Its places in its predicate's table. An atom with a function in it has none."""
        ids = tuple(self._ids(term, at) for term in atom.terms if not isinstance(term, Call))
        return ids if len(ids) == len(atom.terms) else ()

    def _ids(self, term: str | Constant, at: Places) -> Any:
        return self.relations.constants.index(term.name) if isinstance(term, Constant) else at[term]

    def _vector(self, term: str | Constant | Call, at: Places) -> Any:
        if not isinstance(term, Call):
            return self.weights["constants"][self._ids(term, at)]
        parts = zip(term.terms, self.weights[f"{term.name}.M"], strict=True)
        return sum((self._vector(own, at) @ matrix for own, matrix in parts), self.weights[f"{term.name}.b"])

    def _logit(self, name: str, vectors: Sequence[Any]) -> Any:
        """``u · tanh(v W v + V v + b) + c`` of the joined vectors v. A block of W meets only its two arguments."""
        blocks, lines, total, last, offset = (self.weights[f"{name}.{part}"] for part in "WVbuc")
        for (first, second), block in zip(combinations_with_replacement(range(len(vectors)), 2), blocks, strict=True):
            half = (vectors[first] @ block.reshape(len(block), -1)).reshape(
                *vectors[first].shape[:-1], *block.shape[1:]
            )
            term = self.xp.einsum("...ke,...e->...k", half, vectors[second])
            total = total + (term + vectors[first] @ lines[first] if first == second else term)
        return self.xp.tanh(total) @ last + offset


def _looked_up(builder: Builder, address: int, truths: Array) -> int:
    """In hardware, a choice among small tables, of which a sparse relation has few. One large table exports slowly."""
    if not isinstance(builder, IntegerBuilder):
        return builder.table(address, truths.astype(int).tolist())
    bits = len(truths).bit_length() - 1
    if truths.all() or not truths.any():
        return builder.const(int(truths[0]))
    if bits <= _TABLE_BITS:
        return builder.table(builder.slice(address, 0, bits), truths.astype(int).tolist())
    low, high = (_looked_up(builder, address, half) for half in np.split(truths, 2))
    return builder.select(builder.slice(address, bits - 1, 1), high, low)


def circuit_of(relations: Relations, names: Sequence[str]) -> Design:
    """Those predicates, over the constants' ids. An id that no constant has gives false."""
    tables, arities = TensorWorld(relations).logits, [relations.predicates[name].arity for name in names]
    inputs = tuple(Port.category(name, relations.constants) for name in _ARGUMENTS[: max(arities)])
    side = 1 << inputs[0].bits

    def graph(builder: Builder) -> Graph:
        outputs = []
        for name, arity in zip(names, arities, strict=True):
            address = builder.sum((builder.input(k), side ** (arity - 1 - k)) for k in range(arity))
            truths = np.pad(tables[name] >= 0, (0, side - len(relations.constants)))
            outputs.append(_looked_up(builder, address, truths.ravel()))
        return builder.graph(outputs)

    return Design(
        inputs=inputs,
        outputs=tuple(Port.category(name, ("false", "true")) for name in names),
        real=graph(Builder()),
        integer=graph(IntegerBuilder([port.code_range for port in inputs])),
        knowledge=relations.stored(),
    )
