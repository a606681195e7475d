"""Looking up the names in a table's rules: its columns and labels, and the user's predicates and functions."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction

from sheffer.data.columns import label_key
from sheffer.data.table import fold
from sheffer.logic.formulas import (
    TRUE,
    Among,
    AtLeast,
    Call,
    Formula,
    Joined,
    Missing,
    Same,
    calls_in,
    closed,
    negated,
    resolved,
)
from sheffer.logic.knowledge import Knowledge, Known
from sheffer.logic.syntax import Node, found_name, parse, spelled

ROW = ""
"""The variable of a name that has none: the row."""
_MOST_ATOMS, _MOST_NESTED_PREDICATES = 2000, 4
_LARGEST = 10**150
_YES = {"1", "true", "yes", "y", "t", "on", "pos", "positive"}
_NO = {"0", "-1", "false", "no", "n", "f", "off", "neg", "negative"}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

Line = dict[Call | None, Fraction]
"""A weight for each value, and under None a constant."""


class Resolver:
    """Turns a rule's text into a closed formula. ``thresholds`` gathers the trainable comparisons that it meets."""

    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge, self.columns = knowledge, {column.name: column for column in knowledge.columns}
        self.thresholds: dict[str, tuple[str, str, AtLeast]] = {}
        self._within: list[str] = []
        self._atoms = 0

    def formula(self, text: str, where: str) -> Formula:
        self._atoms = 0
        formula = resolved(parse(text, where), lambda node, bound: self._atom(node, bound, bound or (ROW,)))
        return closed(formula, [ROW] * any(ROW in call.terms for call in calls_in(formula)))

    def _rows(self, node: Node, bound: tuple[str, ...], usual: tuple[str, ...], arity: int = 1) -> tuple[str, ...]:
        """The variables that a name is applied to. ``usual`` are those that a bare name could mean."""
        if node.kind == "name" and arity == len(usual) == 1:
            return usual
        if len(node.parts) != arity:
            example = ", ".join((bound or ("x", "y", "z"))[:arity])
            raise node.error(f"{node.words[0]} takes {arity} row(s), as in {node.words[0]}({example}).")
        for part in node.parts:
            if part.kind != "name" or part.words[0] not in bound:
                raise part.unknown("a variable of a `forall` or an `exists`", bound)
        return tuple(part.words[0] for part in node.parts)

    def _column(self, node: Node) -> Known | None:
        return self.columns.get(found_name(node.words[0], self.columns)) if node.kind in ("name", "call") else None

    @contextmanager
    def _inside(self, name: str, node: Node) -> Iterator[None]:
        if name in self._within:
            raise node.error(f"{name} is defined by itself.")
        if len(self._within) == _MOST_NESTED_PREDICATES:
            raise node.error(f"predicates are defined by each other more than {_MOST_NESTED_PREDICATES} deep.")
        self._within.append(name)
        try:
            yield
        finally:
            self._within.pop()

    def _atom(self, node: Node, bound: tuple[str, ...], usual: tuple[str, ...]) -> Formula:
        self._atoms += 1
        if self._atoms > _MOST_ATOMS:
            raise node.error(f"with its predicates written out, the rule has over {_MOST_ATOMS:,} conditions.")
        if node.kind == "comparison":
            links = zip(node.parts, node.words, node.parts[1:], strict=False)
            return Joined("and", tuple(self._comparison(node, *link, bound, usual) for link in links))
        if node.kind in ("is", "is_not"):
            values = node.parts[1].parts if node.parts[1].kind == "list" else node.parts[1:]
            either = Joined("or", tuple(self._comparison(node, node.parts[0], "==", v, bound, usual) for v in values))
            return either if node.kind == "is" else negated(either)
        if node.kind not in ("name", "call"):
            raise node.error(f"{node.text} is a value, where a condition must stand.")
        if name := found_name(node.words[0], self.knowledge.predicates):
            predicate = self.knowledge.predicates[name]
            rows = self._rows(node, bound, usual, predicate.arity)
            if predicate.when is None:
                return Call(name, rows)
            with self._inside(name, node):
                definition = parse(predicate.when, f"Predicate {name}")
                if nested := next((own for own in definition.nodes() if own.kind in ("forall", "exists")), None):
                    raise nested.error("a predicate speaks of one row, and so has no quantifier.")
                return resolved(definition, lambda part, _: self._atom(part, (), rows))
        return self._flag(node, bound, usual)

    def _flag(self, node: Node, bound: tuple[str, ...], usual: tuple[str, ...]) -> Formula:
        """A name that stands alone: a column of yes and no, or one of an output's labels."""
        word, classes = node.words[0], [c for c in self.columns.values() if c.is_output and c.labels]
        if column := self._column(node):
            value, keys = Call(column.name, self._rows(node, bound, usual)), list(map(label_key, column.labels or ()))
            if column.is_flag:
                return AtLeast(((value, 1.0),), 0.5)
            if keys and len(keys) <= 2 and set(keys) <= _YES | _NO and len({key in _YES for key in keys}) == len(keys):
                return Among(value, tuple(place for place, key in enumerate(keys) if key in _YES))
            example = f"is {spelled(column.labels[-1])}" if column.labels else ">= 1"
            raise node.error(f"{word} is not a column of yes and no. Write a condition, such as {node.text} {example}.")
        owners = [(c, place) for c in classes if (place := _label_place(word, c.labels or ())) is not None]
        if len(owners) == 1:
            return Among(Call(owners[0][0].name, self._rows(node, bound, usual)), (owners[0][1],))
        if node.kind == "name" and fold(word) in ("true", "false"):
            return TRUE if fold(word) == "true" else negated(TRUE)
        if found_name(word, self.knowledge.functions):
            raise node.error(f"{word} is a function. Write a condition, such as {node.text} >= 0.")
        labels = [label for column in classes for label in column.labels or ()]
        raise node.unknown("a predicate, a column or a class", [*self.knowledge.predicates, *self.columns, *labels])

    def _comparison(
        self, whole: Node, left: Node, relation: str, right: Node, bound: tuple[str, ...], usual: tuple[str, ...]
    ) -> Formula:
        if relation == "!=":
            return negated(self._comparison(whole, left, "==", right, bound, usual))
        if relation == "==" and all(side.kind == "name" and side.words[0] in bound for side in (left, right)):
            return Same((left.words[0], right.words[0]))
        for subject, other, turned in ((left, right, False), (right, left, True)):
            if column := self._column(subject):
                value, word = Call(column.name, self._rows(subject, bound, usual)), fold(other.text)
                is_label = _label_place(word, column.labels or ()) is not None
                if relation == "==" and word in ("missing", "present") and not is_label:
                    return Missing(value) if word == "missing" else negated(Missing(value))
                if column.labels:
                    return Among(value, _labels(column, relation, other, turned))
        line = _added(self._line(left, bound, usual), self._line(right, bound, usual), -1)
        threshold, terms = -line.pop(None, Fraction(0)), {call: w for call, w in line.items() if call and w}
        if not terms:
            raise whole.error("it compares no column.")
        lead = next(iter(terms.values()))
        if max(abs(number / lead) for number in (threshold, *terms.values())) > _LARGEST:
            raise whole.error("its numbers are too large.")
        weights, level = tuple((call, float(w / lead)) for call, w in terms.items()), float(threshold / lead)
        if relation == "==":
            return Joined("and", (AtLeast(weights, level), negated(AtLeast(weights, level, True))))
        above, key = (relation[0] == ">") == (lead > 0), None
        if self._within and self.knowledge.predicates[self._within[-1]].trainable:
            key = f"{self._within[-1]}@{left.start}"
        atom = AtLeast(weights, level, above == (len(relation) == 1), key)
        if key:
            self.thresholds[key] = self._within[-1], f"{left.text} {relation} {right.text}", atom
        return atom if above else negated(atom)

    def _line(self, node: Node, bound: tuple[str, ...], usual: tuple[str, ...]) -> Line:
        if node.kind == "number":
            if len(node.words[0]) > 400:
                raise node.error("the number is too long.")
            return {None: Fraction(node.words[0])}
        if node.kind in ("name", "call"):
            column, function = self._column(node), found_name(node.words[0], self.knowledge.functions)
            if column and column.labels:
                raise node.error(f"{column.name} holds labels, which cannot be added or multiplied.")
            if not (column or function):
                raise node.unknown("a column or a function", [*self.columns, *self.knowledge.functions])
            arity = self.knowledge.functions[function].arity if function else 1
            return {Call(column.name if column else function, self._rows(node, bound, usual, arity)): Fraction(1)}
        if node.kind not in ("sum", "signed", "product"):
            raise node.error(f"{node.text} stands where a number must.")
        lines = [self._line(part, bound, usual) for part in node.parts]
        line = {} if node.kind == "signed" else lines.pop(0)
        for word, other in zip(node.words, lines, strict=True):
            if word in "+-":
                line = _added(line, other, 1 if word == "+" else -1)
                continue
            line, other = (other, line) if word == "*" and set(other) != {None} else (line, other)
            if set(other) != {None} or (word == "/" and not other[None]):
                raise node.error("a column can only be multiplied or divided by a number, and not divided by 0.")
            line = _added({}, line, other[None] if word == "*" else 1 / other[None])
        return line


def _added(line: Line, other: Line, gain: Fraction | int) -> Line:
    return line | {key: line.get(key, 0) + gain * weight for key, weight in other.items()}


def _label_place(word: str, labels: tuple[str, ...]) -> int | None:
    places = [k for k, own in enumerate(labels) if own == word] or [
        k for k, own in enumerate(labels) if label_key(own) == label_key(word)
    ]
    return places[0] if len(places) == 1 else None


def _labels(column: Known, relation: str, other: Node, turned: bool) -> tuple[int, ...]:
    labels = column.labels or ()
    word = other.words[0] if other.kind in ("name", "text") else other.text.replace(" ", "")
    if relation == "==":
        if (place := _label_place(word, labels)) is None:
            raise other.unknown(f"a label of {column.name} in the training rows", labels)
        return (place,)
    try:
        pairs = [(float(label), float(word)) for label in labels]
    except ValueError:
        raise other.error(f"{column.name} holds labels, which have no order. Use `is` or `in`.") from None
    return tuple(place for place, pair in enumerate(pairs) if _ORDERS[relation](*pair[:: -1 if turned else 1]))
