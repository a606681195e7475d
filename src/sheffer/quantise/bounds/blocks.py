"""Affine arithmetic on an integer graph of one input, over blocks of consecutive codes.

The bit fields of a code add up to the code, and what each rounding loses is a symbol that its readers share. So the
slope tables of a multipartite table, which are saw-toothed one by one, are together found to be a line.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from sheffer.cells import Graph, kinds
from sheffer.cells.kinds import Array

CODE = "code"
DOUBT = "doubt"
_LONGEST_RUN = 32  # of a table's entries, to fit a line to


@dataclass(frozen=True)
class Form:
    """``centre + Σ radius · symbol``, where each symbol lies in -1..1, and the value also lies in ``low..high``.

    The symbol CODE is the place in the block. DOUBT is a new one each time: what smaller blocks would make less.
    """

    centre: Array
    radii: dict[Hashable, Array]
    low: Array
    high: Array

    @property
    def radius(self) -> Array:
        return sum(map(np.abs, self.radii.values()), np.zeros(len(self.centre)))

    @classmethod
    def between(cls, low: Array, high: Array, symbol: Hashable = DOUBT) -> Form:
        return cls(low / 2 + high / 2, {symbol: (high - low) / 2}, low, high)


def combined(parts: Iterable[tuple[Form, Array | float]], bias: Array | float, low: Array, high: Array) -> Form:
    """A weighted sum, which is known to lie between those ends."""
    centre, radii = np.zeros(len(low)) + bias, dict[Hashable, Array]()
    for form, weight in parts:
        centre = centre + weight * form.centre
        for symbol, radius in form.radii.items():
            radii[symbol] = radii.get(symbol, 0) + (np.abs(weight) if symbol == DOUBT else weight) * radius
    return Form(centre, radii, low, high)


def forms_of(graph: Graph, firsts: Array, lasts: Array) -> Form:
    """The graph's output, on each block."""
    forms: list[Form] = []

    @cache
    def floor(place: int, bits: int) -> Form:
        return _shifted(forms[place], np.full(len(firsts), bits), (place, bits)) if bits else forms[place]

    for place, cell in enumerate(graph.cells):
        sources = [forms[source] for source in cell.sources]
        if isinstance(cell, kinds.Input):
            form = Form.between(firsts, lasts, CODE)
        elif isinstance(cell, kinds.Const):
            form = Form.between(firsts * 0 + cell.value, firsts * 0 + cell.value)
        elif isinstance(cell, kinds.Slice):
            form = floor(cell.sources[0], cell.low)
            if cell.width is not None:
                above, size = floor(cell.sources[0], cell.low + cell.width), 1 << cell.width
                wraps = above.low != above.high
                form = combined(
                    [(form, 1), (above, -size)],
                    0,
                    np.where(wraps, 0, form.low % size),
                    np.where(wraps, size - 1, form.high % size),
                )
        elif isinstance(cell, kinds.Table):
            form = _looked_up(np.array(cell.entries), sources[0], place)
        else:
            form = _computed(cell, sources, place)
        forms.append(_either(form.low == form.high, Form.between(form.low, form.low), form))
    return forms[graph.outputs[0]]


def _either(first: Array, a: Form, b: Form) -> Form:
    if first.all() or not first.any():
        return a if first.all() else b
    return combined(
        [(a, first * 1.0), (b, ~first * 1.0)], 0, np.where(first, a.low, b.low), np.where(first, a.high, b.high)
    )


def _noisy(form: Form, symbol: Hashable, radius: Array | float, shift: Array | float = 0.0) -> Form:
    return replace(
        form, centre=form.centre + shift, radii=form.radii | {symbol: form.radii.get(symbol, 0 * form.centre) + radius}
    )


def _shifted(form: Form, bits: Array, symbol: Hashable) -> Form:
    scale = 0.5**bits
    upper = _noisy(
        combined([(form, scale)], 0, form.low >> bits, form.high >> bits), symbol, (1 - scale) / 2, (scale - 1) / 2
    )
    return _either(upper.low == upper.high, Form.between(upper.low, upper.low), upper)


def _computed(cell: kinds.Cell, sources: list[Form], place: int) -> Form:
    first = sources[0]
    low, high = cell.bounds(*((source.low, source.high) for source in sources))
    if (still := np.all([source.low == source.high for source in sources], axis=0)).any():
        exact = cell.apply(*(source.low for source in sources))
        low, high = np.where(still, exact, low), np.where(still, exact, high)
    anywhere = Form.between(low, high)
    match cell:
        case kinds.Sum():
            return combined(zip(sources, map(float, cell.weights), strict=True), cell.bias, low, high)
        case kinds.Mul() | kinds.Product():
            drop, digits = (cell.drop, cell.digits) if isinstance(cell, kinds.Product) else (0, 0)
            a, b = first.centre / 2**drop, sources[1].centre / 2**drop
            line = combined([(first, b), (sources[1], a)], -a * sources[1].centre, low, high)
            return _noisy(
                _noisy(line, DOUBT, first.radius * sources[1].radius / 2**drop), place, digits / 2, -digits / 2
            )
        case kinds.Select():
            return _either(first.low == first.high, _either(first.low != 0, sources[1], sources[2]), anywhere)
        case kinds.Clamp():
            return _either((first.low == low) & (first.high == high), first, anywhere)
        case kinds.Shift():
            return _either(
                sources[1].low == sources[1].high, _shifted(first, np.minimum(sources[1].low, 63), place), anywhere
            )
    return anywhere


def _looked_up(entries: Array, address: Form, place: int) -> Form:
    """A line through the entries that each block reaches, and how far they stray from it."""
    ends = np.clip([address.low, address.high], 0, len(entries) - 1)
    keys, which = np.unique(ends[0] * len(entries) + ends[1], return_inverse=True)
    firsts, lasts = np.divmod(keys, len(entries))
    steps = np.minimum(np.arange(min((lasts - firsts).max() + 1, _LONGEST_RUN)), (lasts - firsts)[:, None])
    runs, centred = entries[firsts[:, None] + steps], steps - steps.mean(axis=1, keepdims=True)
    slopes = (centred * (runs - runs[:, :1])).sum(axis=1) / np.maximum((centred**2).sum(axis=1), 1e-9)
    rests = runs - slopes[:, None] * (firsts[:, None] + steps)
    strays = np.ptp(rests, axis=1)[which] / 2
    line = combined(
        [(address, slopes[which])], rests.min(axis=1)[which] + strays, runs.min(axis=1)[which], runs.max(axis=1)[which]
    )
    line = _noisy(_noisy(line, place, strays * (strays <= 1)), DOUBT, strays * (strays > 1))
    return _either(
        (lasts - firsts < _LONGEST_RUN)[which],
        line,
        Form.between(which * 0 + entries.min(), which * 0 + entries.max()),
    )
