"""Fixed-point words, and the rounding of a step's operands: once for torch, and once as cells."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sheffer.cells import IntegerBuilder
from sheffer.model.exact import straight_through

_MARGIN = 0.125  # of the range that was seen, on each side


class Word(NamedTuple):
    """The integer cell whose code, times ``2**-point``, is a value."""

    place: int
    point: int


def snapped(values: Tensor, point: Tensor | int) -> Tensor:
    """Rounded half up to so many binary places, with the gradient of the values."""
    return straight_through(torch.floor(values * 2.0**point + 0.5) / 2.0**point, values)


def _growth(error: Tensor, dropped: Tensor) -> Tensor:
    """For its gradient alone: a rounding error doubles with each bit that is dropped (Sun and others, HGQ)."""
    return error * math.log(2) * dropped


def coarsened(values: Tensor, point: Tensor, dropped: Tensor) -> Tensor:
    """Snapped to ``dropped`` fewer places, with a gradient for those too."""
    kept = snapped(values.detach(), point - dropped.detach().round())
    return straight_through(kept, values + _growth(kept - values.detach(), dropped))


def point_for(span: float, bits: int) -> int:
    """The most binary places at which a span has no more than ``2**bits`` codes."""
    return math.floor(math.log2((2**bits - 1) / span))


class Rounder(nn.Module):
    """Rounds and clamps each of some values. Beyond ``flat`` their reader does not change, so a clamp is no fault."""

    def __init__(self, count: int, flat: tuple[float, float] = (-math.inf, math.inf)) -> None:
        super().__init__()
        self.flat = flat
        self.fitted = nn.Buffer(torch.zeros(3, count, dtype=torch.int64))
        self.dropped = nn.Buffer(torch.zeros(count, dtype=torch.float64))
        """Low bits that `narrowing` gives up. It is no parameter, so that other training leaves it alone."""
        self.truncates = nn.Buffer(torch.tensor(False))
        """Once narrowed, values are truncated, which needs no adder."""

    @property
    def formats(self) -> Tensor:
        """Rows of points, lowest codes and highest codes."""
        if not self.truncates:
            return self.fitted
        dropped = torch.minimum(self.dropped.detach().round(), self._fitted_bits - 1).long().clamp(min=0)
        return torch.cat([self.fitted[:1] - dropped, self.fitted[1:] >> dropped])

    @property
    def _fitted_bits(self) -> Tensor:
        return (self.fitted[2] - self.fitted[1] + 1).double().log2()

    @property
    def bits(self) -> Tensor:
        """With their gradient."""
        return (self._fitted_bits - straight_through(self.dropped.round(), self.dropped)).clamp(min=1)

    @property
    def points(self) -> Tensor:
        return self.formats[0].double()

    def fit(
        self, builder: IntegerBuilder, words: Sequence[Word], seen: Tensor, bits: int, *, shared: bool = False
    ) -> None:
        """Give each ``bits`` of resolution over the range that it was seen to take, with a margin."""
        lows, highs = (seen.min().expand(len(words)), seen.max().expand(len(words))) if shared else seen.aminmax(dim=0)
        for number, (word, low, high) in enumerate(zip(words, lows.tolist(), highs.tolist(), strict=True)):
            unit, (least, most) = 2.0**-word.point, builder.ranges[word.place]
            margin = _MARGIN * (high - low) or abs(high) / 2 or (most - least) * unit / 16
            low, high = low - margin, high + margin
            if most - least < 2**bits:
                low, high = least * unit, most * unit
            low, high = (min(max(end, least * unit, self.flat[0]), most * unit, self.flat[1]) for end in (low, high))
            span = high - low or margin or unit
            point = min(point_for(span, bits), word.point)
            # Ends at powers of two make the cheapest clamps.
            first, last = math.floor(low * 2.0**point), math.ceil(high * 2.0**point)
            ends = -(1 << (~first).bit_length()) if first < 0 else 0, (1 << max(last, 1).bit_length()) - 1
            self.fitted[:, number] = torch.tensor([point, *ends])

    def forward(self, values: Tensor) -> Tensor:
        formats = self.formats.double()
        scale = 2.0 ** formats[0]
        if not self.truncates:
            return snapped(values, formats[0]).clamp(*formats[1:] / scale)
        kept = (values.detach() * scale).floor() / scale
        # The biases that follow make up for the mean of what is lost.
        lost = kept - values.detach()
        return straight_through(kept, values + _growth(lost - lost.mean(0), self.dropped)).clamp(*formats[1:] / scale)

    def integer(self, builder: IntegerBuilder, words: Sequence[Word]) -> list[Word]:
        rounded = []
        for word, (point, low, high) in zip(words, self.formats.T.tolist(), strict=True):
            # A gate that was hardened after its reader was fitted has fewer places than before.
            place = builder.sum([(word.place, 1 << max(point - word.point, 0))])
            place = (builder.slice if self.truncates else builder.round)(place, max(word.point - point, 0))
            least, most = builder.ranges[place]
            free_low, free_high = low <= self.flat[0] * 2.0**point, high + 1 >= self.flat[1] * 2.0**point
            place = builder.clamp(
                place, low if free_low else min(least, high), high if free_high else max(most, low), flagged=False
            )
            rounded.append(Word(builder.clamp(place, low, high), point))
        return rounded
