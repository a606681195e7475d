"""Quantising a real graph for the fabric, whose every value is one word with its own offset and step."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sheffer.cells import Design, Graph, IntegerBuilder, Port, kinds
from sheffer.cells.elementary import ELEMENTARY
from sheffer.cells.intervals import TooWideError
from sheffer.cells.kinds import Array
from sheffer.cells.rewrites import between, outside_limits, split_eml
from sheffer.cells.words import Word
from sheffer.quantise.affine import Affine, History, Rounded, Words
from sheffer.quantise.expansions import expanded
from sheffer.quantise.fixed import Fixed
from sheffer.quantise.ports import aligned_port, filled_input, output_port
from sheffer.quantise.ranges import EVERYTHING, Reach, Span, reach_of, telling_spans, widest
from sheffer.quantise.wires import Variable, box_of

_LN2 = math.log(2)
_LOOSE = 4  # a range that is this many times too wide is worth the instructions of a clamp
_EXPANSION_ROWS = 2049
_FLOOR_LOSS = 0.45  # of exp's shift, on average, in steps


def word_design(
    real: Graph,
    variables: Sequence[Variable],
    rows: Array,
    outputs: Sequence[Port | str],
    word: Word,
    *,
    observed: bool = False,
) -> Design:
    """The real graph on words. An output is a port to keep, or the name of one to choose.

    ``rows`` are samples of the variables: measurements if ``observed``, and otherwise from all over their box.
    """
    return quantised_on_words(real, variables, rows, outputs, word, observed)[0]


def quantised_on_words(
    real: Graph, variables: Sequence[Variable], rows: Array, outputs: Sequence[Port | str], word: Word, observed: bool
) -> tuple[Design, WordQuantiser]:
    ports = [variable.port or aligned_port(variable, word.bits - 1) for variable in variables]
    for port in (*ports, *outputs):
        if isinstance(port, Port) and port.bits > word.bits:
            raise TooWideError(f"the port of {port.name!r} has {port.bits} bits")
    words = Words(IntegerBuilder([port.code_range for port in ports]), word)
    with np.errstate(all="ignore"):
        try:
            quantiser = WordQuantiser(
                split_eml(real), variables, ports, rows, list(map(_held_by, outputs)), words, observed
            )
        except (OverflowError, ZeroDivisionError) as error:
            raise TooWideError("the ranges of its values are too far apart") from error
    places, output_ports = zip(*map(quantiser.output, quantiser.graph.outputs, outputs), strict=True)
    return Design(inputs=tuple(ports), outputs=output_ports, real=real, integer=words.builder.graph(places)), quantiser


class WordQuantiser:
    """Gives each cell of a real graph an affine form. A function's expansion has an ``argument`` for its input."""

    def __init__(
        self,
        graph: Graph,
        variables: Sequence[Variable],
        ports: Sequence[Port],
        rows: Array,
        output_spans: Sequence[Span],
        words: Words,
        observed: bool,
        argument: Affine | None = None,
    ) -> None:
        self.graph, self.variables, self.ports, self.argument = graph, variables, ports, argument
        self.words, self.builder, self.word = words, words.builder, words.word
        self.box = box_of(variables)
        self.log_step = _LN2 / 2**self.word.fraction_bits
        self.reaches = self._reaches(rows, observed)
        self.telling = telling_spans(graph, self.reaches, output_spans, self.word.bits - 1)
        self.logarithms: dict[int, Affine] = {}
        self.operands: dict[int, Sequence[Rounded]] = {}
        """The words that each cell's sources became."""
        self.output_histories: list[History] = []
        self.forms: dict[int, Affine] = {}
        for place in sorted(outside_limits(graph)):
            self.builder.origin = self.builder.origin if argument else graph.origin(place)
            self.forms[place] = self._form(place, graph.cells[place])

    def _reaches(self, rows: Array, observed: bool) -> list[Reach]:
        graph, values, box = self.graph, self.graph.trace(rows), self.box
        rounding = kinds.Exp | kinds.Ln | kinds.Mul | kinds.Function | kinds.Limit
        operands = {source for cell in graph.cells if isinstance(cell, rounding) for source in cell.sources}
        reaches: list[Reach] = []
        for place, cell in enumerate(graph.cells):
            if isinstance(cell, kinds.Input):
                low, high = box[:, cell.port]
            elif isinstance(cell, kinds.Const):
                low = high = cell.value
            else:
                low, high = cell.bounds(
                    *((np.array([reaches[s].low]), np.array([reaches[s].high])) for s in cell.sources)
                )
            bounds = widest(np.min(low), np.max(high))
            tighten = place in operands and cell.sources and np.isfinite(values[place]).any()
            reaches.append(
                reach_of(graph, place, values[place], bounds, box, observed=observed) if tighten else Reach(*bounds)
            )
        return reaches

    def _form(self, place: int, cell: kinds.Cell) -> Affine:
        if isinstance(cell, kinds.Function | kinds.Limit):
            return self._function(place, cell)
        builder, words, sources = self.builder, self.words, list(map(self._source, cell.sources))
        match cell:
            case kinds.Input():
                return self.argument or self._input(place, cell.port, None)
            case kinds.Fill():
                column = self.graph.cells[cell.sources[0]]
                return self._input(place, column.port, cell.value) if isinstance(column, kinds.Input) else sources[0]
            case kinds.Const():
                return Affine({}, cell.value)
            case kinds.Sum():
                return Affine.weighted(zip(sources, cell.weights, strict=True), cell.bias)
            case kinds.Exp():
                return self._exp(sources[0], self._wanted(cell.sources[0]), place)
            case kinds.Ln():
                return self.logarithms.get(cell.sources[0]) or self._ln(place, cell)
            case kinds.Mul():
                return self._product(place, *(self._tightened(source) for source in cell.sources))
            case kinds.Compare():
                return Affine({self._compare(place, cell): 1.0})
            case kinds.Gate():
                return Affine({builder.add(replace(cell, sources=tuple(map(self._whole, sources)))): 1.0})
            case kinds.Select():
                if_true, if_false = self.operands[place] = words.alike(sources[1:])
                chosen = builder.select(self._whole(sources[0]), if_true.place, if_false.place)
                return Affine(
                    {chosen: if_true.step},
                    (if_true.offset + if_false.offset) / 2,
                    (abs(if_true.offset - if_false.offset) / 2,),
                )
            case kinds.Argmax():
                return Affine({builder.add(kinds.Argmax(tuple(score.place for score in words.alike(sources)))): 1.0})
            case kinds.Table():
                address, size = self._whole(sources[0]), max(map(abs, cell.entries))
                exact = size <= self.word.largest and all(float(entry).is_integer() for entry in cell.entries)
                step, last = 1.0 if exact else size / self.word.largest, len(cell.entries) - 1
                entries = (
                    round(cell.entries[min(code, last)] / step) for code in range(builder.ranges[address][1] + 1)
                )
                return Affine({builder.table(address, entries): step})
        raise ValueError(f"a {cell.kind} cell cannot be quantised")

    def _source(self, place: int) -> Affine:
        return replace(self.forms[place], history=())

    def _whole(self, form: Affine) -> int:
        return self.words.at(form, 1.0, 0.0).place

    def _input(self, place: int, number: int, fill: float | None) -> Affine:
        builder, port, variable = self.builder, self.ports[number], self.variables[number]
        form = Affine.of(self.words.freely(Affine({filled_input(builder, number, port, fill): 1.0})))
        if port.labels is not None:
            return form
        if variable.port and (fill is not None or port.missing_code is None):
            # The user's port may reach beyond the range that the words are sized for.
            form = self.words.clamped(form, port.encode(np.array([variable.low, variable.high])).tolist(), (True, True))
        if port.mantissa_bits is None:
            return form.line(port.step or 1, port.offset or 0)
        code = self._whole(form)
        exponent = builder.slice(code, port.mantissa_bits)
        doublings = builder.clamp(builder.sum([(exponent, 1)], -1), 0, self.word.largest, flagged=False)
        significand = builder.sum([(code, 1), (doublings, -(1 << port.mantissa_bits))])
        significand = builder.clamp(significand, 1, (2 << port.mantissa_bits) - 1, flagged=False)
        logarithm = Affine.weighted(
            [(self._log_of(Fixed(significand, 0, port.step or 1)), 1), (Affine({doublings: _LN2}), 1)]
        )
        if not port.offset:
            self.logarithms[place] = logarithm
        return Affine.weighted([(self._exp(logarithm, (EVERYTHING, (False, False)), place), 1)], port.offset or 0)

    def _wanted(self, place: int) -> tuple[Span, tuple[bool, bool]]:
        """The ends that a cell may be clamped to, and whether passing each is a fault."""
        reach, (low, high) = self.reaches[place], self.telling[place]
        ends = min(max(reach.low, low), reach.high), max(min(reach.high, high), reach.low)
        return ends, (reach.held and reach.low > low, reach.held and reach.high < high)

    def _tightened(self, place: int) -> Affine:
        form, (ends, flagged) = self._source(place), self._wanted(place)
        loose = max(map(abs, self.words.span(form))) > _LOOSE * max(map(abs, ends))
        return self.words.clamped(form, ends, flagged) if loose else form

    def _exp(self, form: Affine, wanted: tuple[Span, tuple[bool, bool]], place: int) -> Affine:
        words, word, ((low, high), flagged) = self.words, self.word, wanted
        least, most = words.span(form)
        high = high if most > high + math.log(_LOOSE) else most
        codes = words.usable(2 * word.largest, len(form.terms))
        # Clamping may overstep each end by one of its own steps.
        room = codes * self.log_step - 4 * (most - least) / word.largest
        if room < _LN2:
            raise TooWideError(f"the argument of an exp spans {most - least:.3g}")
        low = max(low, high - room) if high - least > room else least
        form = words.clamped(form, (low, high), flagged, self.log_step)
        (power,) = self.operands[place] = [words.at(form, self.log_step)]
        # Any offset only scales the result, so take the one that fills the word.
        spare = word.largest - self.builder.ranges[power.place][1]
        raised = self.builder.add(kinds.Exp2((self.builder.sum([(power.place, 1)], spare),), word.bits))
        step = math.exp(power.offset - spare * self.log_step - word.unit_octave * _LN2)
        return Affine({raised: step}, _FLOOR_LOSS * step)

    def _ln(self, place: int, cell: kinds.Ln) -> Affine:
        builder, largest, ((low, high), flagged) = self.builder, self.word.largest, self._wanted(cell.sources[0])
        form, floor = self._source(cell.sources[0]), self.telling[place][0]  # below which its value no longer matters
        if negated := high <= 0:
            form, (low, high), flagged = form.line(-1), (-high, -low), flagged[::-1]
        least, most = self.words.span(form)
        ends = low if 0 < low > least * _LOOSE**2 else least, high if most > _LOOSE * high else most
        value = self.words.from_zero(self.words.clamped(form, ends, flagged), largest // 2 if low < 0 else largest)
        # Zero counts as the least code, which should then be far below the others.
        value = self._filling(value, largest // 2 if low < 0 else largest) if cell.floor else value
        signed = Affine.of(value).line(-1 if negated else 1)
        self.operands[place] = [Rounded(value.place, signed.bias, signed.terms[value.place], signed.history)]
        size, has_pole = self._size(value.place) if low < 0 else value.place, low <= 0
        positive = builder.clamp(size, 1, largest, flagged=has_pole and floor == -math.inf and not cell.floor)
        logarithm = self._log_of(replace(value, place=positive))
        if has_pole and -math.inf < floor < math.log(value.step):
            is_zero = Affine({builder.compare(size, 1): -1.0}, 1.0)
            return Affine.weighted([(logarithm, 1), (is_zero, floor - math.log(value.step))])
        return logarithm

    def _log_of(self, value: Fixed) -> Affine:
        code = self.builder.add(kinds.Log2((value.place,), self.word.bits))
        return Affine({code: self.log_step}, math.log(value.step) + self.word.unit_octave * _LN2)

    def _size(self, place: int) -> int:
        """The magnitude of a word that has a bit to spare."""
        halves = [
            self.builder.clamp(self.builder.sum([(place, sign)]), 0, self.word.largest, flagged=False)
            for sign in (1, -1)
        ]
        return self.builder.sum([(half, 1) for half in halves])

    def _function(self, place: int, cell: kinds.Function | kinds.Limit) -> Affine:
        builder, words, source = self.builder, self.words, cell.sources[-1]
        form, (low, high), name = self._tightened(source), self._wanted(source)[0], getattr(cell, "name", "")
        if name in ("abs", "ramp"):
            (value,) = self.operands[place] = [words.from_zero(form, self.word.largest // (1 + (name == "abs")))]
            size = self._size(value.place) if name == "abs" else value.place
            return Affine({builder.clamp(size, 0, words.size(value.place), flagged=False): value.step})
        period = ELEMENTARY[name].period if name else None
        if period and high - low > 2 * period:
            # The low bits of a word that counts in fractions of the period are the phase.
            bits = math.floor(
                math.log2(words.usable(self.word.largest, len(form.terms)) * period / np.ptp(words.span(form)))
            )
            if bits < 3:
                raise TooWideError(f"the argument of a {name} spans {high - low:.3g}")
            value = words.at(
                form, period / 2**bits, period * math.floor(words.span(form)[0] / period) + (ELEMENTARY[name].turn or 0)
            )
            # Taking one period off changes no phase, and keeps the slice from merging with one that made the word.
            phase = builder.slice(builder.sum([(value.place, 1)], -(1 << bits)), 0, bits)
            argument = Affine({phase: value.step}, value.offset % period)
            low, high = words.span(argument)
        else:
            value = words.freely(form)
            argument = Affine({value.place: value.step}, value.offset)
        self.operands[place] = [value]
        graph = expanded(between(self.graph.cells, source, [place]), low, high, self.word.bits - 2)
        rows = np.linspace(low, high, _EXPANSION_ROWS)[:, None]
        inner = WordQuantiser(graph, [Variable("", low, high)], [], rows, [EVERYTHING], words, False, argument)
        return inner.forms[graph.outputs[0]]

    def _product(self, place: int, *factors: Affine) -> Affine:
        words, builder, largest = self.words, self.builder, self.word.largest
        a, b = (words.from_zero(factor, largest) for factor in factors)
        drop = 0 if words.size(a.place) * words.size(b.place) <= largest else self.word.point
        if drop:
            # The multiplier always drops the same bits, so the factors must fill it without spilling over.
            a = self._filling(a, largest)
            allowed = min((largest << drop) // words.size(a.place), largest)
            b = self._filling(words.from_zero(factors[1], allowed), allowed)
        step = a.step * b.step * 2**drop
        self.operands[place] = [replace(factor, history=(*factor.history, abs(factor.offset))) for factor in (a, b)]
        result = builder.slice(builder.add(kinds.Mul((a.place, b.place))), drop)
        return Affine({result: step}, _FLOOR_LOSS * step * bool(drop), ((1 - _FLOOR_LOSS) * step * bool(drop),))

    def _filling(self, value: Rounded, largest: int) -> Rounded:
        times = max(largest // max(self.words.size(value.place), 1), 1)
        return replace(value, place=self.builder.sum([(value.place, times)]), step=value.step / times)

    def _compare(self, place: int, cell: kinds.Compare) -> int:
        (value,) = self.operands[place] = [self.words.freely(self._source(cell.sources[0]))]
        source = self.graph.cells[cell.sources[0]]
        low, high = self.builder.ranges[value.place]
        low += (
            isinstance(source, kinds.Input) and not self.argument and self.ports[source.port].missing_code is not None
        )
        code = np.clip(np.ceil((np.float64(cell.threshold) - value.offset) / value.step - 1e-9), low, high + 1)
        return self.builder.compare(value.place, int(code))

    def output(self, place: int, port: Port | str) -> tuple[int, Port]:
        form, builder = self._source(place), self.builder
        if isinstance(port, str):
            value = self.words.freely(form)
            self.output_histories.append(value.history)
            return value.place, output_port(builder, port, value)
        (low, high), step, offset = port.value_codes, port.step or 1, port.offset or 0
        value = self.words.nearest(form, step, offset)
        least, most = builder.ranges[value.place]
        if low <= least and most <= high:
            self.output_histories.append((*value.history, abs(value.offset - offset)))
            return value.place, port
        # A clamp needs a word with a bit to spare, so it may have to count in several of the port's steps.
        times = -(-(most - least + 1) // self.words.usable(self.word.largest, len(form.terms)))
        value = self.words.nearest(form, step * times, offset)
        code, first, last = value.place, -(-low // times), high // times
        self.output_histories.append(
            (*value.history, abs(value.offset - offset), (offset + low * step, offset + high * step))
        )
        to_ends = [
            (builder.compare(code, first), first * times - low),
            (builder.compare(code, last + 1), high - last * times),
        ]
        return builder.sum([(builder.clamp(code, first, last), times), *to_ends], low - first * times), port


def _held_by(port: Port | str) -> Span:
    """A little more than a port can hold, so that a value beyond it still raises `saturated`."""
    if isinstance(port, str) or port.labels:
        return EVERYTHING
    low, high = port.value_range
    return low - (high - low) / 16, high + (high - low) / 16
