"""Interval arithmetic on errors: how far each wire of a circuit can be from the truth, in each box of inputs."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, reduce

import numpy as np

from sheffer.cells import Graph, Port, kinds
from sheffer.cells.elementary import Interval, hull, product_bounds
from sheffer.cells.intervals import real_bounds
from sheffer.cells.kinds import Array
from sheffer.cells.slopes import values_and_slopes
from sheffer.quantise.bounds.stages import Pieces, StageErrors
from sheffer.quantise.bounds.tolerance import Tolerance, sizes
from sheffer.quantise.ports import SLIVER
from sheffer.quantise.record import Circuit, Part
from sheffer.quantise.wires import Wire


@dataclass(frozen=True)
class Doubt:
    """A wire's two values, which differ by at most ``absolute``, and at most ``relative · (floor + |true|)``.

    A truth has ``flips``: for each comparison that may make it wrong, how far from its threshold that may happen.
    """

    true: Interval
    computed: Interval
    absolute: Array
    relative: Array
    floor: float = 0.0
    flips: dict[Wire, Array] = field(default_factory=dict)

    def tightened(self) -> Doubt:
        """Each bound, where one of the others gives a better one."""
        (least, most), (low, high) = sizes(self.true), self.computed
        apart = np.maximum(high - self.true[0], self.true[1] - low)
        absolute = _least([self.absolute, apart, self.relative * (self.floor + most)])
        relative = np.where(absolute == 0, 0, _least([self.relative, absolute / (self.floor + least)]))
        computed = np.fmax(low, self.true[0] - absolute), np.fmin(high, self.true[1] + absolute)
        return replace(self, computed=computed, absolute=absolute, relative=relative)

    def slipped(self, slip: Array | float) -> Doubt:
        relative = self.relative + np.where(slip == 0, 0, slip / (self.floor + sizes(self.true)[0]))
        return replace(
            self,
            computed=(self.computed[0] - slip, self.computed[1] + slip),
            absolute=self.absolute + slip,
            relative=relative,
        )

    def clamped(self, low: float, high: float) -> Doubt:
        beyond = np.maximum(np.maximum(low - self.true[0], self.true[1] - high), 0)
        relative = np.maximum(self.relative, np.where(beyond == 0, 0, beyond / (self.floor + sizes(self.true)[0])))
        computed = np.clip(self.computed[0], low, high), np.clip(self.computed[1], low, high)
        return replace(self, computed=computed, absolute=np.maximum(self.absolute, beyond), relative=relative)

    def against(self, tolerance: Tolerance) -> Array:
        """The largest share of the tolerance that the error can take."""
        least, most = sizes(self.true)
        crossing = np.clip(np.nan_to_num(self.absolute / self.relative) - self.floor, least, most)
        errors = [(_least([self.absolute, self.relative * (self.floor + size)]), size) for size in (least, crossing)]
        return np.max([np.where(error == 0, 0, error / tolerance.allowed(size)) for error, size in errors], axis=0)


def _least(bounds: Iterable[Array]) -> Array:
    """A bound that is undefined, as zero times infinity is, says nothing."""
    return reduce(np.fmin, bounds, np.array(np.inf))


class Analyses:
    """The analyses of curves and stages, which the circuits of one search mostly share."""

    def __init__(self) -> None:
        self.pieces, self.errors = cache(Pieces), cache(StageErrors)


def shares(circuit: Circuit, tolerance: Tolerance, analyses: Analyses, lows: Array, highs: Array) -> Array:
    """For each box and output, the largest share of the tolerance that the error can take."""
    with np.errstate(all="ignore"):
        walk = _Walk(circuit, tolerance, analyses, lows, highs)
        return np.column_stack(
            [
                walk.output(wire, port).against(tolerance)
                for wire, port in zip(circuit.outputs, circuit.design.outputs, strict=True)
            ]
        )


class _Walk:
    def __init__(self, circuit: Circuit, tolerance: Tolerance, analyses: Analyses, lows: Array, highs: Array) -> None:
        self.circuit, self.tolerance, self.analyses, self.lows, self.highs = circuit, tolerance, analyses, lows, highs
        self.bounds = real_bounds(circuit.graph, lows, highs, rounded=True)
        self.doubts: dict[Wire, Doubt] = {}
        for wire in circuit.wires:
            low, high = self.bounds[wire.place]
            zero = np.zeros(len(low))
            floor = tolerance.absolute / tolerance.relative if tolerance.relative and wire in circuit.outputs else 0.0
            blank = Doubt(
                (low.clip(*wire.span), high.clip(*wire.span)),
                (zero - np.inf, zero + np.inf),
                zero + np.inf,
                zero + np.inf,
                floor,
            )
            doubt = getattr(self, f"_{wire.kind}")(wire, blank).slipped(circuit.slips.get(wire, 0.0)).tightened()
            self.doubts[wire] = doubt.clamped(*circuit.clamps[wire]).tightened() if wire in circuit.clamps else doubt

    def output(self, wire: Wire, port: Port) -> Doubt:
        doubt = self._read((wire, wire)) if (wire, wire) in self.circuit.stages else self.doubts[wire]
        ends = port.value_range
        if self.tolerance.saturating:
            doubt = replace(doubt, true=(doubt.true[0].clip(*ends), doubt.true[1].clip(*ends)))
        return doubt.clamped(*ends).tightened() if (wire, wire) in self.circuit.stages else doubt

    def _input(self, wire: Wire, blank: Doubt) -> Doubt:
        port = self.circuit.design.inputs[wire.port]
        half = 0.0 if self.tolerance.on_codes else (port.step or 1) / 2 if port.is_linear else 0.5
        if not port.is_linear:
            # Its wire carries the code.
            low, high = (port.encode(end[:, wire.port]) for end in (self.lows, self.highs))
            blank = replace(blank, true=(low - half, high + half))
        return replace(blank, absolute=np.full(len(self.lows), half))

    def _read(self, part: Part, bias: float = 0.0, floor: float | None = None) -> Doubt:
        """A term plus ``bias``, or a factor."""
        wire, source = part[0], self.doubts[part[1]]
        floor = source.floor if floor is None else floor
        if part not in self.circuit.stages:
            line = kinds.Sum((0,), (wire.terms[part[1]].gain if wire.terms else 1,), bias)
            relative = source.relative + (np.inf if bias else 0)
            return Doubt(
                line.bounds(source.true),
                line.bounds(source.computed),
                abs(line.weights[0]) * source.absolute,
                relative,
                floor,
            ).tightened()
        stage, port = self.circuit.stages[part], self.circuit.design.inputs[part[1].port]
        dropped = (
            round(np.log2((port.step or 1) / stage.source.step)) if part[1].kind == "input" and port.is_linear else 0
        )
        pieces = self.analyses.pieces(stage.curve, part[1])
        table = self.analyses.errors(stage, pieces, dropped)
        # One entry for each piece that each box reaches.
        firsts, lasts = pieces.within(*source.true)
        counts = lasts - firsts + 1
        starts, box = np.cumsum(counts) - counts, np.repeat(np.arange(len(counts)), counts)
        piece = np.arange(counts.sum()) + (firsts - starts)[box]
        size = np.maximum(np.abs(pieces.starts), np.abs(pieces.ends))[piece]
        error = _least([source.absolute[box], source.relative[box] * (source.floor + size)])
        level = pieces.level(error)
        # The source's error comes through the curve by its slope, or at most by how far the curve moves near there.
        by_slope = pieces.steepest[level, piece] * error
        by_swing = pieces.swing[level, piece] + pieces.overshoot.max() * error
        error = table.errors[level, piece] + np.where(error == 0, 0, _least([by_slope, by_swing]))
        low, high = (end[piece] + bias for end in pieces.values)
        relative = np.where(error == 0, 0, _least([error / (floor + sizes((low, high))[0])]))
        true = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
        computed = table.results(source.computed)
        return Doubt(
            true,
            (computed[0] + bias, computed[1] + bias),
            np.maximum.reduceat(error, starts),
            np.maximum.reduceat(relative, starts),
            floor,
        )

    def _sum(self, wire: Wire, blank: Doubt) -> Doubt:
        if len(wire.terms) == 1:
            return replace(self._read((wire, *wire.terms), wire.bias, blank.floor), true=blank.true)  # type: ignore[arg-type]
        terms, zero = [self._read((wire, source), floor=0.0) for source in wire.terms], np.zeros(len(self.lows))
        low, high = (sum((term.computed[end] for term in terms), zero + wire.bias) for end in (0, 1))
        # Terms of one sign cannot cancel, so the sum is as good as the worst of them.
        alike = [
            np.all([side * end >= 0 for term in terms for end in term.true], axis=0) & (side * wire.bias >= 0)
            for side in (1, -1)
        ]
        return replace(
            blank,
            computed=(low, high),
            absolute=sum((term.absolute for term in terms), zero),
            relative=np.where(alike[0] | alike[1], reduce(np.maximum, (term.relative for term in terms), zero), np.inf),
        )

    def _product(self, wire: Wire, blank: Doubt) -> Doubt:
        a, b = (
            replace(self._read((wire, factor)), true=self.doubts[factor].true).tightened() for factor in wire.operands
        )
        absolute = sizes(a.true)[1] * b.absolute + sizes(b.true)[1] * a.absolute + a.absolute * b.absolute
        return replace(
            blank,
            computed=product_bounds(a.computed, b.computed),
            absolute=absolute,
            relative=(1 + a.relative) * (1 + b.relative) - 1,
        )

    def _compare(self, wire: Wire, blank: Doubt) -> Doubt:
        ((source, curve),) = wire.terms.items()
        threshold, doubt = -wire.bias / curve.gain, self.doubts[source]
        band = doubt.absolute + abs(self.circuit.edges[wire] - threshold)
        if source.kind == "input":
            # A port's edge is met exactly, and no code stands for a value within half a step of it.
            step, gap = self.circuit.design.inputs[source.port].step or 1, abs(self.circuit.edges[wire] - threshold)
            band = np.full(
                len(band),
                gap * (gap > max(SLIVER * max(map(abs, source.span)), 0.499 * step * self.tolerance.on_codes)),
            )
        near = (doubt.true[0] <= threshold + band) & (doubt.true[1] >= threshold - band)
        return self._truth(blank, {wire: np.where(near, band, 0)})

    def _gate(self, wire: Wire, blank: Doubt) -> Doubt:
        assert wire.gate
        operands = [self.doubts[operand] for operand in wire.operands]
        least, most = wire.gate.bounds(*(operand.computed for operand in operands))
        return self._truth(
            blank,
            {test: np.where(least == most, 0, band) for operand in operands for test, band in operand.flips.items()},
        )

    def _truth(self, blank: Doubt, flips: dict[Wire, Array]) -> Doubt:
        wrong = np.any([band > 0 for band in flips.values()], axis=0)
        return replace(
            blank,
            computed=(np.where(wrong, 0, blank.true[0]), np.where(wrong, 1, blank.true[1])),
            absolute=wrong * 1.0,
            flips=flips,
        )

    def _select(self, wire: Wire, blank: Doubt) -> Doubt:
        condition, *branches = (self.doubts[operand] for operand in wire.operands)
        absolute, relative = (
            kinds.either(condition.computed, *((getattr(branch, kind),) * 2 for branch in branches))[1]
            for kind in ("absolute", "relative")
        )
        jump = reduce(np.maximum, (self._jump(wire, test, band) for test, band in condition.flips.items()))
        computed = kinds.either(condition.computed, *(branch.computed for branch in branches))
        return replace(
            blank, computed=computed, absolute=absolute, relative=np.where(jump > 0, np.inf, relative)
        ).slipped(jump)

    def _jump(self, wire: Wire, test: Wire, band: Array) -> Array:
        """The most by which the branches differ near a threshold. What is linear in the distance from it drops out."""
        jump, near = np.zeros(len(band)), band > 0
        if not near.any():
            return jump
        ((source, curve),) = test.terms.items()
        places = tuple(operand.place for operand in (*wire.operands[1:], source))
        graph, lows, highs = Graph.pruned(self.circuit.graph.cells, places), self.lows[near], self.highs[near]
        (a, b, _), slopes = values_and_slopes(graph, lows, highs)
        # Axes: cell, input, end of the interval, box.
        slope_a, slope_b, slope_source = np.array(
            [[np.broadcast_arrays(*ends, lows[:, 0])[:2] for ends in cell] for cell in slopes]
        )
        gaps, middle = slope_a - slope_b[:, ::-1], graph.evaluate((lows + highs) / 2).T
        rate = np.nan_to_num(
            (gaps.mean(axis=1) * slope_source.mean(axis=1)).sum(axis=0) / (slope_source.mean(axis=1) ** 2).sum(axis=0)
        )
        steepest = np.abs(gaps[:, :, None] - rate * slope_source[:, None]).max(axis=(1, 2))
        linear = np.abs(middle[0] - middle[1] - rate * (middle[2] + test.bias / curve.gain)) + np.abs(rate) * band[near]
        jump[near] = _least(
            [linear + (steepest * (highs - lows).T / 2).sum(axis=0), sizes(hull(a[0] - b[1], a[1] - b[0]))[1]]
        )
        return jump
