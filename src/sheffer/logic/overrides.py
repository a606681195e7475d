"""Building must-rules into a design, as an override after its answer.

An output's values fall into zones: its classes, or the stretches between the rules' thresholds. A zone is forbidden
on the inputs where it would break a rule. An answer in such a zone moves to one that is not.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from sheffer.cells import Builder, Design, Graph, IntegerBuilder, Port, kinds
from sheffer.cells.design import Unruled
from sheffer.cells.intervals import width
from sheffer.cells.kinds import Array
from sheffer.cells.ports import described, in_words
from sheffer.errors import InputError
from sheffer.logic.formulas import Formula, calls_in, comparisons_of
from sheffer.logic.gates import CodeGates, RealGates, Wire, first_code, least_true
from sheffer.logic.ports import SLACK
from sheffer.logic.rows import is_broken
from sheffer.logic.rulebook import Rulebook
from sheffer.logic.solving import raising_codes, witness

_FINE_BITS = 12  # an output of fewer gains some before it is moved so that a code meets a threshold

GatesFor = Callable[[Mapping[str, float]], RealGates]


@dataclass(frozen=True)
class _Demands:
    """The must-rules on one output, and a value in each zone: its lowest, but for the first zone of a quantity."""

    output: str
    rules: list[tuple[str, Formula]]
    zones: list[float]

    def forbidden(self, builder: Builder, gates: GatesFor) -> list[int]:
        return [
            builder.joined("or", [gates({self.output: zone}).broken(rule) for _, rule in self.rules])
            for zone in self.zones
        ]


def _demands(book: Rulebook) -> list[_Demands]:
    by_output: dict[str, list[tuple[str, Formula]]] = {}
    for title, rule in book.musts():
        outputs = book.outputs_in(rule)
        if len(outputs) != 1:
            raise InputError(f"The must-rule `{title}` has to speak of one target, and it speaks of {len(outputs)}.")
        if any(len(atom.terms) > 1 for atom in comparisons_of(outputs[0], [rule])):
            raise InputError(
                f"The must-rule `{title}` can compare {outputs[0]} only with a number. `sheffer prove` can check it."
            )
        by_output.setdefault(outputs[0], []).append((title, rule))
    demands = []
    for name, rules in by_output.items():
        cuts = sorted({least_true(atom) for atom in comparisons_of(name, [rule for _, rule in rules])})
        zones = range(len(labels)) if (labels := book.columns[name].labels) else [-math.inf, *cuts]
        demands.append(_Demands(name, rules, list(zones)))
    return demands


def _wires(builder: Builder, ports: Sequence[Port]) -> dict[str, Wire]:
    return {port.name: Wire(builder.input(number), port) for number, port in enumerate(ports)}


def _codes_where(
    demands: _Demands,
    ports: Sequence[Port],
    wanted: Callable[[Builder, list[int]], int],
    slack: float,
    surely: bool = False,
) -> list[int] | None:
    """Legal codes on which the forbidden zones are as ``wanted``."""
    builder = IntegerBuilder([port.code_range for port in ports])
    wires = _wires(builder, ports)
    gates = partial(CodeGates, builder, wires, slack=slack, surely=surely)
    found = wanted(builder, demands.forbidden(builder, gates))
    legal = [gates().is_legal(wire) for wire in wires.values()]
    return raising_codes(builder.graph([builder.joined("and", [found, *legal])]), builder.code_ranges)


def _all_of(builder: Builder, truths: list[int]) -> int:
    return builder.joined("and", truths)


def needed_slack(book: Rulebook, ports: Sequence[Port]) -> float:
    """Refuse must-rules that leave no answer for some input. Rules that only touch may need a hair of slack."""
    slack = 0.0
    for demands in _demands(book):
        touching = _codes_where(demands, ports, _all_of, slack=0.0)
        if touching is None:
            continue
        plain = _codes_where(demands, ports, _all_of, slack=0.0, surely=True)
        near = _codes_where(demands, ports, _all_of, slack=SLACK)
        for codes in filter(None, (plain, near, touching)) if ports else [[]]:
            _refuse_contradiction(book, demands, ports, codes)
        if near is not None:
            place = in_words(described(ports, (port.typical(code) for port, code in zip(ports, near, strict=True))))
            raise InputError(
                f"The must-rules ask for different answers on values that have the same codes, near {place}. Leave a "
                "gap between their conditions, or give those columns finer formats under `ports`."
            )
        slack = SLACK
    return slack


def _refuse_contradiction(book: Rulebook, demands: _Demands, ports: Sequence[Port], codes: list[int]) -> None:
    def no_answer(rules: Sequence[tuple[str, Formula]], rows: Array) -> Array:
        values = {port.name: own for port, own in zip(ports, rows.T, strict=True)}
        worlds = [values | {demands.output: np.full(len(rows), float(zone))} for zone in demands.zones]
        return np.all([np.any([is_broken(book, rule, own) for _, rule in rules], axis=0) for own in worlds], axis=0)

    row = witness(ports, codes, [rule for _, rule in demands.rules], partial(no_answer, demands.rules))
    if row is None:
        return
    guilty = list(demands.rules)
    for rule in demands.rules:
        if (rest := [other for other in guilty if other is not rule]) and no_answer(rest, row[None])[0]:
            guilty = rest
    read = {call.name for _, rule in guilty for call in calls_in(rule)}
    place = in_words({name: value for name, value in described(ports, row).items() if name in read})
    raise InputError(
        f"The must-rules contradict each other: {f'where {place}, ' * bool(place)}no {demands.output} meets "
        + " and ".join(f"`{title}`" for title, _ in guilty)
        + "."
    )


def overridden(model: Design, book: Rulebook, fixed: Sequence[str] = ()) -> Design:
    """The design that keeps its rules, and obeys the must-rules. Outputs that are not ``fixed`` may get other ports."""
    all_demands = {demands.output: demands for demands in _demands(book)}
    design = replace(model, knowledge=book.knowledge.stored())
    if not all_demands:
        return design
    real, integer = Builder(), IntegerBuilder(model.code_ranges)
    twins = _copied(real, model.real)
    copies = _copied(integer, model.integer)
    integer.origin, ports, slack = None, list(model.outputs), book.knowledge.slack
    values, codes = [twins[place] for place in model.real.outputs], [copies[place] for place in model.integer.outputs]
    on_values = partial(RealGates, real, _wires(real, model.inputs))
    on_codes = partial(CodeGates, integer, _wires(integer, model.inputs), slack=slack)
    for number, port in enumerate(ports):
        if not (demands := all_demands.get(port.name)):
            continue
        real_bans, code_bans = demands.forbidden(real, on_values), demands.forbidden(integer, on_codes)
        if port.labels:
            choosing = _codes_where(demands, model.inputs, _leaves_a_choice, slack=slack) is not None
            values[number] = _class(on_values(), Wire(values[number], port), real_bans, choosing)
            codes[number] = _class(on_codes(), Wire(codes[number], port), code_bans, choosing)
            continue
        if port.name not in fixed:
            port, codes[number] = _reaching(integer, port, codes[number], demands.zones[1:])
            ports[number] = port
        spans = _code_spans(port, demands.zones[1:])
        _check_codes(demands, model.inputs, [low <= high for low, high in spans], slack)
        codes[number] = _quantity(integer, codes[number], spans, code_bans)
        ends = pairwise([*demands.zones, math.inf])
        values[number] = _quantity(
            real, values[number], [(a, math.nextafter(b, -math.inf)) for a, b in ends], real_bans
        )
    places, graph = real.final_places(values), integer.graph(codes)
    origins = tuple(None if origin is None else places.get(twins[origin]) for origin in graph.origins)
    return replace(
        design,
        outputs=tuple(ports),
        real=real.graph(values),
        integer=replace(graph, origins=origins),
        unruled=Unruled(model.outputs, model.real, model.integer),
    )


def _copied(builder: Builder, graph: Graph) -> list[int]:
    """The new place of every cell."""
    return builder.copy(replace(graph, outputs=tuple(range(len(graph.cells)))), lambda *_: None)


def _leaves_a_choice(builder: Builder, bans: list[int]) -> int:
    count = builder.sum((ban, 1) for ban in bans)
    return builder.gate("and", builder.compare(count, 1), builder.compare(count, len(bans) - 1), (False, True))


def _class(gates: RealGates, answer: Wire, bans: list[int], choosing: bool) -> int:
    """Where the rules leave a choice, the best score among the allowed classes makes it."""
    builder, winner = gates.builder, gates.builder.cells[answer.place]
    if choosing and isinstance(winner, kinds.Argmax):
        ranges = getattr(builder, "ranges", None)
        last = builder.const(min(ranges[score][0] for score in winner.sources) - 1 if ranges else -1e300)
        scores = (builder.select(ban, last, score) for ban, score in zip(bans, winner.sources, strict=True))
        answer = replace(answer, place=builder.add(kinds.Argmax(tuple(scores))))
    fallback = builder.const(len(bans) - 1)
    for label in reversed(range(len(bans) - 1)):
        fallback = builder.select(bans[label], fallback, builder.const(label))
    groups = {ban: [label for label, own in enumerate(bans) if own == ban] for ban in bans}
    breaks = [builder.gate("and", ban, gates.among(answer, labels)) for ban, labels in groups.items()]
    return builder.select(builder.joined("or", breaks), fallback, answer.place)


def _quantity(builder: Builder, value: int, spans: Sequence[tuple[float, float]], bans: list[int]) -> int:
    """A forbidden value moves to the near end of the nearest zone that is allowed. Upwards wins a tie."""
    zones = [(span, ban) for span, ban in zip(spans, bans, strict=True) if span[0] <= span[1]]
    reached = [builder.const(1), *(builder.compare(value, low) for (low, _), _ in zones[1:]), builder.const(0)]
    result = value
    for own, (_, ban) in enumerate(zones):
        others = sorted(set(range(len(zones))) - {own}, key=lambda other: (abs(other - own), -other))
        moved = None
        for other in reversed(others):
            end = builder.const(zones[other][0][other < own])
            moved = end if moved is None else builder.select(zones[other][1], moved, end)
        inside = builder.gate("and", reached[own], reached[own + 1], (False, True))
        result = result if moved is None else builder.select(builder.gate("and", inside, ban), moved, result)
    return result


def _code_spans(port: Port, cuts: Sequence[float]) -> list[tuple[int, int]]:
    """Each zone's first and last code. The last is below the first in a zone that has none."""
    starts = [port.value_codes[0], *(first_code(port, cut) for cut in cuts), port.value_codes[1] + 1]
    return [(low, after - 1) for low, after in pairwise(starts)]


def _reaching(builder: IntegerBuilder, port: Port, code: int, cuts: Sequence[float]) -> tuple[Port, int]:
    """The port and its cell or, if some zone has no code, a wider and finer port with one on a threshold."""
    if all(low <= high for low, high in _code_spans(port, cuts)):
        return port, code
    assert port.step and port.offset is not None
    anchor = min(pairwise([*cuts, math.inf]), key=lambda ends: ends[1] - ends[0])[0]
    finer = 2 ** min(max(_FINE_BITS - port.bits, 0), 4)
    step = port.step / finer
    moved = builder.sum([(code, finer)], round((port.offset - anchor) / step))
    low, high = builder.ranges[moved]
    low, high = (
        min(low, math.floor((cuts[0] - anchor) / step) - 1),
        max(high, math.ceil((cuts[-1] - anchor) / step) + 1),
    )
    return replace(port, bits=width(low, high), signed=True, offset=anchor, step=step), moved


def _check_codes(demands: _Demands, inputs: Sequence[Port], has_codes: list[bool], slack: float) -> None:
    def none_left(builder: Builder, bans: list[int]) -> int:
        return _all_of(builder, [ban for ban, usable in zip(bans, has_codes, strict=True) if usable])

    if not all(has_codes) and _codes_where(demands, inputs, none_left, slack=slack) is not None:
        raise InputError(
            f"The must-rules ask for a value of {demands.output} that its port has no code for. Give it a format "
            "under `ports` that has one, or allow a range of values."
        )
