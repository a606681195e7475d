"""A law as a SymPy expression, with its short numbers exact."""

from collections.abc import Mapping, Sequence

import sympy

from sheffer.cells.kinds import Array
from sheffer.laws.expression import Atom, Node, nodes_of
from sheffer.laws.numbers import ShortNumbers, powers, scales

_FUNCTIONS = {"group": lambda total: total, "ln": sympy.log}


def expression_of(law: Node, symbols: Sequence[sympy.Expr], values: Mapping[Atom, Array]) -> sympy.Expr:
    """``values`` are the atoms' on some rows. Abs appears only around what changes sign there."""
    written: dict[Atom, sympy.Expr] = dict(enumerate(symbols))

    def number(value: float, free: bool, short: ShortNumbers) -> sympy.Expr:
        return sympy.Float(repr(value)) if free or short.cost(value) is None else short.exact(value)

    def magnitude(expression: sympy.Expr, seen: Array) -> sympy.Expr:
        return expression if seen.min() >= 0 else -expression if seen.max() <= 0 else sympy.Abs(expression)

    for node in nodes_of(law):
        total, seen = sympy.Integer(0), 0 * values[node]
        for scale, free, factors in node.terms:
            term, own = number(scale, free, scales()), scale + 0 * seen
            for atom, power, loose in factors:
                whole = not loose and power % 1 == 0
                term *= (written[atom] if whole else magnitude(written[atom], values[atom])) ** number(
                    power, loose, powers()
                )
                own = own * (values[atom] if whole else abs(values[atom])) ** power
            total, seen = total + term, seen + own
        total = _shortest(total)
        function = _FUNCTIONS.get(node.function) or getattr(sympy, node.function)
        written[node] = function(magnitude(total, seen) if node.function == "ln" else total)
    return written[law]


def _shortest(total: sympy.Expr) -> sympy.Expr:
    """With common factors taken out, or over one divisor, where that is shorter."""
    if not total.is_Add or sympy.count_ops(total) > 40:
        return total
    forms = [total, sympy.factor_terms(total, clear=False)]
    if not total.has(sympy.Float):
        atoms = {atom: sympy.Dummy() for atom in total.atoms(sympy.Function)}
        atoms |= {root: sympy.Dummy() for root in total.atoms(sympy.Pow) if not root.exp.is_Integer}
        forms.append(sympy.factor(total.xreplace(atoms)).xreplace({new: old for old, new in atoms.items()}))
    return min(forms, key=sympy.count_ops)
