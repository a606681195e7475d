"""Formulas as text that SymPy reads, in the user's own names."""

import builtins
import keyword
from collections.abc import Collection, Mapping, Sequence

import sympy

from sheffer.cells import Graph, Port, kinds
from sheffer.errors import InputError
from sheffer.formula.calculator import DERIVED
from sheffer.formula.syntax import PARAMETERS, Expression, Formula, body_of

_LONGEST_TEXT = 1_000_000
_CONSTANTS = {"e": "E", "E": "E", "tau": "(2*pi)"}
_CALLS = {
    "ln": "log({})",
    "log2": "log({}, 2)",
    "log10": "log({}, 10)",
    "logb": "log({}, {})",
    "eml": "(exp({}) - log(Abs({})))",
    "where": "Piecewise(({1}, {0}), ({2}, True))",
    "sinc": "sinc({})",
    "sign": "sign({})",
}
_FUNCTIONS = {"abs": "Abs({})", "ramp": "Max({}, 0)"}
_RENAMED = {"abs": "Abs", "min": "Min", "max": "Max", "any": "Or", "all": "And", "inverse": "Not"}
_BRACKETED = {
    "sum": ("sum",),
    "product": ("sum", "product"),
    "signed": ("sum", "product"),  # since it may follow a division sign
    "power": ("sum", "product", "signed", "power"),
}
"""For each kind of node, the kinds of operand that need brackets."""


def symbol(name: str) -> str:
    """The name itself, or a call of Symbol where SymPy would take it for something else."""
    taken = keyword.iskeyword(name) or hasattr(sympy, name) or hasattr(builtins, name)
    return name if name.isascii() and name.isidentifier() and not taken else f"Symbol({name!r})"


def formula_texts(formula: Formula, variables: Collection[str]) -> list[str]:
    """Each output of a parsed formula, in terms of the variables alone."""
    names, texts = {name: symbol(name) for name in variables}, []
    for name, node in formula.items():
        texts.append(_text(node, names))
        names.setdefault(name, f"({texts[-1]})")
    return texts


def _text(node: Expression, names: Mapping[str, str]) -> str:
    parts = [_text(part, names) for part in node.operands]
    if sum(map(len, parts)) > _LONGEST_TEXT:
        raise InputError(f"With its definitions written out, the formula has over {_LONGEST_TEXT:,} characters.")
    parts = [
        f"({text})" if part.kind in _BRACKETED.get(node.kind, ()) else text
        for part, text in zip(node.operands, parts, strict=True)
    ]
    match node.kind:
        case "number":
            return repr(float(node.word)).removesuffix(".0")
        case "name":
            return names.get(node.word) or _CONSTANTS.get(node.word, "pi")
        case "call" if node.word in _CALLS:
            return _CALLS[node.word].format(*parts)
        case "call" if node.word in DERIVED:
            arguments = {
                name: part if part.isalnum() else f"({part})" for name, part in zip(PARAMETERS, parts, strict=False)
            }
            return f"({_text(body_of(node.word), arguments)})"
        case "call" | "any" | "all" | "inverse":
            return f"{_RENAMED.get(node.word or node.kind, node.word)}({', '.join(parts)})"
        case "power" | "comparison":
            return (f" {node.word} " if node.word else "**").join(parts)
        case "signed":
            return node.word + parts[0]
    joints = [f" {op} " if node.kind == "sum" else op for op in node.word[1:]]
    return parts[0] + "".join(joint + part for joint, part in zip(joints, parts[1:], strict=True))


def graph_texts(graph: Graph, ports: Sequence[Port], positive: Collection[int]) -> list[str]:
    """Each output of a regressor's real graph. ``positive`` are the cells that need no Abs inside a log.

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

    def base(log: kinds.Ln) -> str:
        text = magnitude(log.sources[0])
        return f"Max({text}, {log.floor!r})" if log.floor else text

    def exp_text(place: int) -> str:
        """Weighted logarithms inside an exp are powers."""
        inner = graph.cells[place]
        if not isinstance(inner, kinds.Sum):
            return f"exp({texts[place]})"
        powers, rest = [], []
        for source, weight in zip(inner.sources, inner.weights, strict=True):
            if isinstance(log := graph.cells[source], kinds.Ln):
                powers.append(f"{base(log)}**{weight!r}")
            else:
                rest.append((source, weight))
        product = "*".join(([f"exp({sum_text(rest, inner.bias)})"] if rest or inner.bias else []) + powers)
        return f"({product})" if powers else product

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
                inside = base(cell)
                text = f"log{inside}" if inside[0] == "(" else f"log({inside})"
            case kinds.Mul():
                text = "({}*{})".format(*(texts[source] for source in cell.sources))
            case kinds.Function():
                text = _FUNCTIONS.get(cell.name, f"{cell.name}({{}})").format(texts[cell.sources[0]])
            case kinds.Compare():
                text = f"{texts[cell.sources[0]]} >= {cell.threshold!r}"
            case kinds.Select():
                text = _CALLS["where"].format(*(texts[source] for source in cell.sources))
            case kinds.Limit():
                text = texts[cell.sources[0]]
            case _:
                raise ValueError(f"a {cell.kind} cell has no formula")
        texts.append(text)
    return [texts[k][1:-1] if isinstance(graph.cells[k], kinds.Sum) else texts[k] for k in graph.outputs]
