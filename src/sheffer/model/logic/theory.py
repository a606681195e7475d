"""First-order formulas over your own torch modules."""

from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sheffer.cells.kinds import Array
from sheffer.errors import InputError
from sheffer.logic.formulas import Atom, Call, Constant, Formula, Same, atom_of, resolved
from sheffer.logic.fuzzy import Places, Semantics, Truth, groundings, spread, sure
from sheffer.logic.syntax import Node, parse
from sheffer.options import validated
from sheffer.rule_options import Logic

Symbols = Mapping[str, Callable[..., Tensor]]
_MOST_GROUNDINGS = 50_000_000
_parsed = lru_cache(1024)(parse)


class Theory(nn.Module):
    """Gives a formula's truth, with gradients. ``logic`` takes `tnorm`, `forall`, `exists` and `p`.

    A predicate or a function is a module or any callable. It gets one tensor for each argument, with a row for each
    grounding. A predicate returns one truth from 0 to 1 for each row. A constant that is a Parameter is trained.
    """

    def __init__(
        self,
        predicates: Symbols,
        functions: Symbols | None = None,
        constants: Mapping[str, Tensor] | None = None,
        **logic: Any,
    ) -> None:
        super().__init__()
        self.predicates, self.functions, self.constants = dict(predicates), dict(functions or {}), dict(constants or {})
        self.logic = validated(Logic, logic)
        symbols = (*self.predicates.values(), *self.functions.values())
        self.networks = nn.ModuleList(own for own in symbols if isinstance(own, nn.Module))
        self.embeddings = nn.ParameterList(own for own in self.constants.values() if isinstance(own, nn.Parameter))

    def forward(self, formula: str, /, **variables: Tensor) -> Tensor:
        """Each variable's tensor has a row for each individual. The truth has an axis for each that is free."""
        free: set[str] = set()
        bound = self._resolved(_parsed(formula, "The formula"), variables, free)
        world = _ModuleWorld(self, variables)
        sizes = {name: len(own) for name, own in variables.items() if name in free}
        if not all(map(len, variables.values())):
            raise InputError("A variable has no individuals.")
        count = groundings(bound, world.size) * int(np.prod(list(sizes.values())))
        if count > _MOST_GROUNDINGS and torch.is_grad_enabled():
            raise InputError(
                f"The formula has {count:,} groundings, and the limit is {_MOST_GROUNDINGS:,}. Use batches."
            )
        at = spread({}, {name: np.arange(sizes[name]) for name in reversed(sizes)})
        return Semantics(world, self.logic)(bound, at).broadcast_to(tuple(sizes.values()))

    def satisfaction(self, *formulas: str, **variables: Tensor) -> Tensor:
        """Of several closed formulas together, by the p-mean of their errors."""
        truths = [self(formula, **variables) for formula in formulas]
        if not truths or any(truth.ndim for truth in truths):
            raise InputError("`satisfaction` takes formulas with no free variable.")
        return Semantics(_ModuleWorld(self, variables), self.logic).of_all(truths, [1.0] * len(truths))

    def _resolved(self, whole: Node, variables: Collection[str], free: set[str]) -> Formula:
        def symbol(node: Node, symbols: Collection[str], what: str) -> str:
            if node.words[0] not in symbols:
                raise node.unknown(what, symbols)
            return node.words[0]

        def term(node: Node, bound: Collection[str]) -> str | Constant | Call:
            if node.kind == "call":
                return Call(symbol(node, self.functions, "a function"), tuple(term(own, bound) for own in node.parts))
            if node.kind != "name":
                raise node.error(f"{node.text} is not a variable, a constant or a function of those.")
            if node.words[0] in variables:
                free.update({node.words[0]} - set(bound))
                return node.words[0]
            return Constant(symbol(node, [*variables, *self.constants], "a constant, or a variable that was given"))

        for node in whole.nodes():
            if node.kind == "variables" and (absent := set(node.words) - set(variables)):
                raise node.error(f"give the individuals of {min(absent)}, as {min(absent)}=tensor.")
        return resolved(
            whole,
            lambda node, bound: atom_of(
                node, lambda own: symbol(own, self.predicates, "a predicate"), lambda own: term(own, bound)
            ),
        )


class _ModuleWorld:
    xp: Any = torch

    def __init__(self, theory: Theory, variables: Mapping[str, Tensor]) -> None:
        self.theory, self.variables = theory, variables
        tensors = (*variables.values(), *theory.parameters(), *theory.constants.values())
        self.device = tensors[0].device if tensors else None

    def size(self, variable: str) -> int:
        return len(self.variables[variable])

    def array(self, values: Array) -> Tensor:
        return torch.as_tensor(values, dtype=torch.get_default_dtype(), device=self.device)

    def truth(self, atom: Atom, at: Places) -> Truth:
        assert isinstance(atom, Call | Same)
        equal = isinstance(atom, Same)
        function = _equal if isinstance(atom, Same) else self.theory.predicates[atom.name]
        values, shape = self._applied(function, atom, at)
        if values.numel() != np.prod(shape) or not (equal or bool(((values >= 0) & (values <= 1)).all())):
            raise InputError(f"{getattr(atom, 'name', '')} must give one truth from 0 to 1 for each row.")
        return sure((values if values.is_floating_point() else values.to(torch.get_default_dtype())).reshape(shape))

    def _applied(
        self, function: Callable[..., Tensor], call: Call | Same, at: Places
    ) -> tuple[Tensor, tuple[int, ...]]:
        """Its values on one row for each grounding, and the shape of those groundings."""
        terms = [self._term(term, at) for term in call.terms]
        shape = np.broadcast_shapes(*(own for _, own in terms))
        rows = (values[np.broadcast_to(np.arange(len(values)).reshape(own), shape).flatten()] for values, own in terms)
        return function(*rows), shape

    def _term(self, term: str | Constant | Call, at: Places) -> tuple[Tensor, tuple[int, ...]]:
        if isinstance(term, Call):
            return self._applied(self.theory.functions[term.name], term, at)
        if isinstance(term, Constant):
            return self.theory.constants[term.name][None].to(self.device), ()
        return self.variables[term][at[term].ravel()], at[term].shape


def _equal(a: Tensor, b: Tensor) -> Tensor:
    return (a == b).reshape(len(a), -1).all(-1)
