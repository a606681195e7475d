"""A table's rules as formulas, and what can be asked of each."""

from sheffer.data.table import fold
from sheffer.errors import InputError
from sheffer.logic.formulas import AtLeast, Formula, Quantified, calls_in, pieces
from sheffer.logic.knowledge import Knowledge
from sheffer.logic.resolving import Resolver
from sheffer.logic.syntax import found_name, parse, spelled, suggestion
from sheffer.rule_options import RuleOptions, Symbol


def names_in(options: RuleOptions, *, must: bool = False) -> set[str]:
    """Every name that the rules use, or the ``must`` ones, with those of the predicates that they use."""
    waiting = [parse(rule.rule, f"Rule {k}") for k, rule in enumerate(options.rules, 1) if rule.must or not must]
    symbols: dict[str, Symbol] = {fold(name): own for name, own in (options.functions | options.predicates).items()}
    found: set[str] = set()
    fresh = set() if must else set(options.functions | options.predicates)
    while waiting or fresh:
        if waiting:
            fresh |= {node.words[0] for node in waiting.pop().nodes() if node.kind in ("name", "call")} - found
            continue
        found.add(name := fresh.pop())
        if symbol := symbols.get(fold(name)):
            found |= set(symbol.neural)
            waiting += [parse(when, f"Predicate {name}")] if (when := getattr(symbol, "when", None)) else []
    return found


class Rulebook:
    """``formulas`` are the rules, closed. ``thresholds`` is by key: a predicate, a text and a trainable comparison."""

    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge, self._resolver = knowledge, Resolver(knowledge)
        self.columns, self.thresholds = self._resolver.columns, self._resolver.thresholds
        self.learned: dict[str, Symbol] = {}
        for name, symbol in (*knowledge.functions.items(), *knowledge.predicates.items()):
            self._declare(name, symbol)
        self.predicates = {
            name: self.formula(spelled(name), f"Predicate {name}")
            for name, predicate in knowledge.predicates.items()
            if predicate.arity == 1
        }
        self.formulas = [self.formula(rule.rule, f"Rule {k}") for k, rule in enumerate(knowledge.rules, 1)]

    def _declare(self, name: str, symbol: Symbol) -> None:
        taken = [*self.columns, *self.knowledge.functions, *self.knowledge.predicates]
        if sum(fold(other) == fold(name) for other in taken) > 1:
            raise InputError(f"{name!r} names more than one column, predicate or function. Rename it.")
        if getattr(symbol, "when", None) is not None:
            return
        if not symbol.neural:
            raise InputError(f"{name!r} needs a condition under `when`, or the columns that it reads under `neural`.")
        inputs = [column.name for column in self.columns.values() if not column.is_output]
        read = {own: found_name(own, inputs) for own in symbol.neural}
        for own, found in read.items():
            if not found:
                raise InputError(f"{name!r} reads {own!r}, which is not an input column. {suggestion(own, inputs)}")
        self.learned[name] = symbol.model_copy(update={"neural": tuple(read.values())})

    def formula(self, text: str, where: str) -> Formula:
        return self._resolver.formula(text, where)

    def exact(self, formula: Formula, what: str) -> Formula:
        """A formula's statement about one row, which a circuit can be held to."""
        if isinstance(formula, Quantified) and (formula.op, len(formula.variables)) == ("forall", 1):
            formula = formula.body
        for piece in pieces(formula):
            if isinstance(piece, Quantified):
                raise InputError(f"{what} speaks of several rows, and a circuit sees one. Only a soft rule can.")
            if isinstance(piece, AtLeast) and piece.key:
                name = self.thresholds[piece.key][0]
                raise InputError(f"{what} uses {name}, whose threshold is trainable. Give it a fixed one.")
        if learned := [call.name for call in calls_in(formula) if call.name in self.learned]:
            raise InputError(f"{what} uses {learned[0]}, which is learned. Only a soft rule can.")
        return formula

    def musts(self) -> list[tuple[str, Formula]]:
        rules = zip(self.knowledge.rules, self.formulas, strict=True)
        return [(rule.title, self.exact(own, f"The must-rule `{rule.title}`")) for rule, own in rules if rule.must]

    def learns(self, formula: Formula) -> bool:
        """Whether it has a trainable threshold, or a learned predicate or function."""
        moves = any(isinstance(piece, AtLeast) and piece.key for piece in pieces(formula))
        return moves or any(call.name in self.learned for call in calls_in(formula))

    def outputs_in(self, formula: Formula) -> list[str]:
        names = dict.fromkeys(call.name for call in calls_in(formula))
        return [name for name in names if name in self.columns and self.columns[name].is_output]
