"""Formulas as text that SymPy reads, in the user's own names."""

import builtins
import keyword
from collections.abc import Collection, Sequence

import sympy

from sheffer.cells import Graph, Port, kinds
from sheffer.formula.syntax import Expression

_CALLS = {"ln": "log({})", "log2": "log({}, 2)", "log10": "log({}, 10)", "eml": "(exp({}) - log(Abs({})))"}


def symbol(name: str) -> str:
    """The name itself, or a call of Symbol where SymPy would take it for something else."""
    taken = keyword.iskeyword(name) or hasattr(sympy, name) or hasattr(builtins, name)
    return name if name.isascii() and name.isidentifier() and not taken else f"Symbol({name!r})"


def expression_text(node: Expression, variables: Collection[str]) -> str:
    """A parsed formula, in Python's spelling."""
    tighter = {"sum": ("sum",), "product": ("sum", "product"), "signed": ("sum",), "call": ()}
    bracketed = tighter.get(node.kind, ("sum", "product", "signed", "power"))
    parts = [
        f"({expression_text(part, variables)})" if part.kind in bracketed else expression_text(part, variables)
        for part in node.operands
    ]
    match node.kind:
        case "number":
            return repr(float(node.word)).removesuffix(".0")
        case "name":
            return symbol(node.word) if node.word in variables else "E" if node.word in "eE" else "pi"
        case "call":
            return _CALLS.get(node.word, node.word + "({})").format(*parts)
        case "power":
            return "**".join(parts)
        case "signed":
            return node.word + parts[0]
    joints = [f" {op} " if node.kind == "sum" else op for op in node.word[1:]]
    return parts[0] + "".join(joint + part for joint, part in zip(joints, parts[1:], strict=True))


def graph_text(graph: Graph, ports: Sequence[Port], positive: Collection[int]) -> str:
    """A real graph of Sum, Exp and Ln cells. ``positive`` are the cells that need no Abs inside a log.

    A category stands for its place in the port's labels.
    """
    texts: list[str] = []

    def sum_text(terms: Sequence[tuple[int, float]], bias: float) -> str:
        parts = [repr(bias)] * bool(bias) + [
            f"{weight!r}*{texts[source]}".removeprefix("1.0*") for source, weight in terms
        ]
        return parts[0] + "".join(f" - {part[1:]}" if part[0] == "-" else f" + {part}" for part in parts[1:])

    def magnitude(place: int) -> str:
        return texts[place] if place in positive else f"Abs({texts[place]})"

    def exp_text(place: int) -> str:
        """Weighted logarithms inside an exp are powers."""
        inner = graph.cells[place]
        if not isinstance(inner, kinds.Sum):
            return f"exp({texts[place]})"
        powers, rest = [], []
        for source, weight in zip(inner.sources, inner.weights, strict=True):
            if isinstance(log := graph.cells[source], kinds.Ln):
                powers.append(f"{magnitude(log.sources[0])}**{weight!r}")
            else:
                rest.append((source, weight))
        return "*".join(([f"exp({sum_text(rest, inner.bias)})"] if rest or inner.bias else []) + powers)

    for cell in graph.cells:
        match cell:
            case kinds.Input():
                text = symbol(ports[cell.port].name)
            case kinds.Const():
                text = repr(cell.value)
            case kinds.Fill():
                text = texts[cell.sources[0]]
            case kinds.Table():
                cases = [f"({v!r}, Eq({texts[cell.sources[0]]}, {k}))" for k, v in enumerate(cell.entries) if v]
                text = f"Piecewise({', '.join(cases)}, (0, True))"
            case kinds.Sum():
                text = f"({sum_text(list(zip(cell.sources, cell.weights, strict=True)), cell.bias)})"
            case kinds.Exp():
                text = exp_text(cell.sources[0])
            case kinds.Ln():
                inside = magnitude(cell.sources[0])
                text = f"log{inside}" if inside[0] == "(" else f"log({inside})"
            case _:
                raise ValueError(f"a {cell.kind} cell has no formula")
        texts.append(text)
    whole = texts[graph.outputs[0]]
    return whole[1:-1] if isinstance(graph.cells[graph.outputs[0]], kinds.Sum) else whole
