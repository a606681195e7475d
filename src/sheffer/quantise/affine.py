"""Affine forms over the fabric's words, and turning one into a single word that cannot wrap."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sheffer.cells import IntegerBuilder
from sheffer.cells.intervals import TooWideError
from sheffer.cells.rewrites import trailing_zeros
from sheffer.cells.words import Word
from sheffer.quantise.fixed import Fixed
from sheffer.quantise.ranges import Span

_GUARD_BITS = 4

History = tuple[float | Span, ...]
"""What has happened to a value, in order: the most that a rounding moved it, or the ends that it was clamped to."""


@dataclass(frozen=True)
class Rounded(Fixed):
    history: History = ()


@dataclass(frozen=True)
class Affine:
    """The real value ``bias + Σ coefficient · code``, keyed by the places of integer cells."""

    terms: Mapping[int, float] = field(default_factory=dict)
    bias: float = 0.0
    history: History = ()

    @classmethod
    def of(cls, value: Rounded) -> Affine:
        return cls({value.place: value.step}, value.offset, value.history)

    def line(self, gain: float, bias: float = 0.0) -> Affine:
        history = (
            (min(ends := [gain * end + bias for end in event]), max(ends))
            if isinstance(event, tuple)
            else abs(gain) * event
            for event in self.history
        )
        return replace(self.weighted([(self, gain)], bias), history=tuple(history))

    @classmethod
    def weighted(cls, parts: Iterable[tuple[Affine, float]], bias: float = 0.0) -> Affine:
        terms: dict[int, float] = {}
        for part, weight in parts:
            bias += weight * part.bias
            for place, coefficient in part.terms.items():
                terms[place] = terms.get(place, 0.0) + weight * coefficient
        return cls({place: coefficient for place, coefficient in terms.items() if coefficient}, bias)


class Words:
    """Adds words to an integer graph. Each gets its own step, from its range over every input code."""

    def __init__(self, builder: IntegerBuilder, word: Word) -> None:
        self.builder, self.word = builder, word

    def span(self, form: Affine) -> Span:
        ends = [sorted(c * end for end in self.builder.ranges[place]) for place, c in form.terms.items()]
        return form.bias + sum(low for low, _ in ends), form.bias + sum(high for _, high in ends)

    def size(self, place: int) -> int:
        return max(map(abs, self.builder.ranges[place]))

    def step_for(self, forms: Sequence[Affine], extent: float, codes: int) -> float:
        """A fine step of which ``codes`` cover ``extent``. It makes weights whole where that costs little."""
        terms = [(abs(c), abs(c) * self.size(place)) for form in forms for place, c in form.terms.items()]
        least = min((coefficient for coefficient, _ in terms), default=max(extent, 1e-300) / codes / 4)
        multiples = [coefficient / least for coefficient, _ in terms] + [
            (f.bias - forms[0].bias) / least for f in forms
        ]
        if extent <= codes * least * (1 + 1e-12) and all(abs(m - round(m)) < 1e-9 for m in multiples):
            return least
        finest = extent / self.usable(codes, len(terms))
        leading = max(terms, key=lambda term: term[1], default=(0, 0))[0]
        return leading / math.floor(leading / finest) if leading >= finest else finest

    @staticmethod
    def usable(codes: int, terms: int) -> int:
        """What is left of a number of codes, once rounding has its room."""
        if 6 * terms > codes:
            raise TooWideError(f"a sum has {terms} terms")
        return codes - 3 * terms - 3

    def at(self, form: Affine, step: float, offset: float | None = None) -> Rounded:
        """The form in that step, with about that offset. With none, the word is left as it falls, if it fits."""
        builder, point = self.builder, self.word.point
        terms: list[tuple[int, int]] = []
        rest, slip = form.bias / step, 0.0
        for place, coefficient in form.terms.items():
            (low, high), weight = builder.ranges[place], coefficient / step
            whole, scaled = round(weight), 0
            if abs(weight - whole) * (high - low) > 0.5:
                # Both parts have one sign, or their ranges would add up to more than that of their sum.
                whole = 0 if abs(weight) < 1.999 else math.trunc(weight)
                scaled = round((weight - whole) * 2**point)
                terms.append((builder.slice(builder.sum([(place, scaled)]), point), 1))
                lost = (1 - 2.0 ** min(trailing_zeros(scaled) - point, 0)) / 2  # by the floor, on average
                rest, slip = rest + lost, slip + lost
            terms.append((place, whole))
            rest += (weight - whole - scaled / 2**point) * (low + high) / 2
            slip += abs(weight - whole - scaled / 2**point) * (high - low) / 2
        total = builder.sum(terms)
        low, high = builder.ranges[total]
        centring = 0 if self.word.holds(low, high) else -((low + high + 1) // 2)
        bias = centring if offset is None else round(rest - offset / step)
        return Rounded(builder.sum(terms, bias), (rest - bias) * step, step, (*form.history, slip * step))

    def nearest(self, form: Affine, step: float, offset: float) -> Rounded:
        """As `at`, but the terms are added in finer steps where the word has room, so that there is one rounding."""
        value = self.at(form, step, offset)
        spare = min((self.word.largest // (self.size(value.place) + 4)).bit_length() - 1, _GUARD_BITS)
        if spare < 1 or value.history[-1] == 0:
            return value
        middle = step * (1 - 0.5**spare) / 2
        fine = self.at(form, step / 2**spare, offset - middle)
        return Rounded(self.builder.slice(fine.place, spare), fine.offset + middle, step, (*fine.history, middle))

    def freely(self, form: Affine) -> Rounded:
        low, high = self.span(form)
        return self.at(form, self.step_for([form], high - low, 2 * self.word.largest + 1))

    def from_zero(self, form: Affine, largest: int) -> Rounded:
        """A word that is in proportion to the value, and at most ``largest`` in size."""
        size = max(map(abs, self.span(form)))
        step = self.step_for([form], size, largest)
        # A step that suits the terms may be far too coarse for the bias.
        if abs(form.bias / step - round(form.bias / step)) > 0.01:
            step /= max(math.floor(self.usable(largest, len(form.terms)) * step / size / 2), 1)
        value = self.at(form, step, 0.0)
        return value if self.size(value.place) <= largest else self.from_zero(form, largest - 2)

    def alike(self, forms: Sequence[Affine]) -> list[Rounded]:
        """Words of one format, whose differences fit a word too."""
        spans = [self.span(form) for form in forms]
        low, high = min(low for low, _ in spans), max(high for _, high in spans)
        step = self.step_for(forms, high - low, self.word.largest)
        return [self.at(form, step, low) for form in forms]

    def clamped(self, form: Affine, ends: Span, flagged: tuple[bool, bool], unit: float | None = None) -> Affine:
        """The form, held just outside those ends. Its step is a multiple of ``unit``."""
        (least, most), builder = self.span(form), self.builder
        low, high = min(max(ends[0], least), most), max(min(ends[1], most), least)
        if (low, high) == (least, most):
            return form
        # A clamp subtracts its ends from the word, which takes a bit.
        step = self.step_for([form], most - least, self.word.largest)
        if unit:
            step = unit * math.ceil((most - least) / self.usable(self.word.largest, len(form.terms)) / unit)
        value = self.at(form, step, low if low > least else high)
        place, (first, last) = value.place, ((end - value.offset) / step for end in (low, high))
        if low > least:
            place = builder.clamp(place, math.floor(first + 1e-6), builder.ranges[place][1], flagged=flagged[0])
        if high < most:
            place = builder.clamp(place, builder.ranges[place][0], math.ceil(last - 1e-6), flagged=flagged[1])
        least, most = (value.offset + step * code for code in builder.ranges[place])
        return Affine({place: step}, value.offset, (*value.history, (least, most)))
