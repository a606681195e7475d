"""From a Design's integer graph to instructions that give the same codes, bit for bit."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from sheffer.cells import Design, kinds
from sheffer.cells.intervals import TooWideError, integer_ranges, width
from sheffer.cells.words import Word
from sheffer.fabric.instructions import FIRST_HOLDS, Dataflow, Instruction, Run
from sheffer.fabric.machine import Join, Operation
from sheffer.fabric.sums import Nodes, Total, negated, reading

_GATES = {"and": (operator.and_, Join.AND), "or": (operator.or_, Join.OR), "xor": (operator.xor, Join.XOR)}


def lower(design: Design, word: Word, longest: int) -> Dataflow:
    """Nodes of at most ``longest`` instructions. Raises TooWideError if a word cannot hold what it must."""
    for port in design.inputs + design.outputs:
        if port.bits > word.bits:
            raise TooWideError(f"the port of {port.name!r} has {port.bits} bits")
    return _Lowering(design, word, longest).dataflow()


class _Lowering:
    def __init__(self, design: Design, word: Word, longest: int) -> None:
        self.graph, self.word = design.circuit, word
        self.nodes = Nodes(word, len(design.inputs), longest)
        self.totals: list[Total] = []
        readers = self.graph.readers()
        for cell, (low, high) in zip(self.graph.cells, integer_ranges(self.graph, design.code_ranges), strict=True):
            total = replace(self._cell(cell, [self.totals[source] for source in cell.sources]), low=low, high=high)
            # One instruction costs no more to repeat than to read.
            shared = readers[len(self.totals)] > 1 and sum(map(len, total.terms)) > 1
            self.totals.append(self._held(total) if shared else total)

    def dataflow(self) -> Dataflow:
        *outputs, flag = (self.totals[place] for place in self.graph.outputs)
        return self.nodes.finished(
            [self.nodes.of(total) for total in outputs], self.nodes.of(flag) if flag.high else None
        )

    def _cell(self, cell: kinds.Cell, sources: list[Total]) -> Total:
        match cell:
            case kinds.Input():
                return Total({reading(cell.port): 1})
            case kinds.Const():
                return Total.constant(int(cell.value))
            case kinds.Sum():
                return Total.weighted(list(zip(sources, map(int, cell.weights), strict=True)), int(cell.bias))
            case kinds.Mul():
                return self._product(*sources)
            case kinds.Product():
                raise TooWideError("its multipliers were made for a pipeline")
            case kinds.Compare():
                return self._at_least(sources[0], int(cell.threshold))
            case kinds.Gate():
                chains = [self._chain(source) for source in sources]
                a, b = (negated(chain) if invert else chain for chain, invert in zip(chains, cell.invert, strict=True))
                return _truth(self._gate(cell.op, a, b))
            case kinds.Select():
                return self._select(*sources)
            case kinds.Argmax():
                return self._argmax(sources)
            case kinds.Table():
                return self._table(sources[0], [int(entry) for entry in cell.entries])
            case kinds.Clamp():
                return self._clamp(sources[0], cell.low, cell.high)
            case kinds.Slice():
                upper = self._cell_shifted(cell.sources[0], cell.low)
                if cell.width is None:
                    return upper
                above = self._cell_shifted(cell.sources[0], cell.low + cell.width)
                return Total.weighted([(upper, 1), (above, -(1 << cell.width))])
            case kinds.Shift():
                return self._shift(*sources)
            case kinds.Exp2() | kinds.Log2() if cell.bits == self.word.bits:
                half = Operation("exp" if isinstance(cell, kinds.Exp2) else "log", fixed_point=True)
                return Total({(Instruction(self._exact(sources[0]), operation=half),): 1})
        raise TooWideError(f"its {cell.kind} cells were made for words of another size")

    def _held(self, total: Total) -> Total:
        return Total({reading(self.nodes.of(total)): 1}, 0, total.low, total.high)

    def _exact(self, total: Total) -> int:
        """The node of a total whose sign and upper bits matter."""
        if not self.word.holds(total.low, total.high):
            raise TooWideError(f"a wire has {width(min(total.low, -1), total.high)} bits, with its sign")
        return self.nodes.of(total)

    def _centre(self, total: Total) -> int:
        """What to take from a total so that it fits a signed word, as an unsigned word does not."""
        return 0 if self.word.holds(total.low, total.high) else total.low + self.word.largest + 1

    def _product(self, a: Total, b: Total) -> Total:
        if not (a.terms and b.terms):
            return Total.weighted([(a, b.bias) if a.terms else (b, a.bias)])
        return Total({(Instruction(self.nodes.of(a), self.nodes.of(b), operation=Operation(times_b=True)),): 1})

    def _at_least(self, total: Total, threshold: int) -> Total:
        if not total.low < threshold <= total.high:
            return Total.constant(int(threshold <= total.low))
        centre = total.bias if self.word.holds(total.low - total.bias, total.high - total.bias) else self._centre(total)
        return _truth((Instruction(self._exact(total.plus(-centre)), weight=threshold - centre, gate=FIRST_HOLDS),))

    def _chain(self, truth: Total) -> Run:
        if len(truth.terms) == 1:
            ((term, count),) = truth.terms.items()
            if term[0].gate and (count, truth.bias) in ((1, 0), (-1, 1)):
                return term if count == 1 else negated(term)
        return (Instruction(self.nodes.of(truth), weight=1, gate=FIRST_HOLDS),)

    def _gate(self, op: str, a: Run, b: Run) -> Run:
        combine, join = _GATES[op]
        a, b = sorted((a, b), key=lambda chain: (len(chain), chain[0].b is not None), reverse=True)
        if len(a) == 1 and a[0].b is None:
            return (replace(a[0], b=b[0].a, bias=b[0].weight, gate=combine(a[0].gate, b[0].swapped().gate)),)
        if len(b) == 1 and len(a) < self.nodes.longest:
            return (*a, replace(b[0], join=join))
        return self._gate(op, self._chain(self._held(_truth(a))), b)

    def _select(self, condition: Total, if_true: Total, if_false: Total) -> Total:
        if if_true.minus(if_false).terms and sum(map(len, if_false.terms)) > 1:
            if_false = self._held(if_false)
        chosen = Total.weighted([(if_false, 1), (self._product(condition, if_true.minus(if_false)), 1)])
        return replace(chosen, low=min(if_true.low, if_false.low), high=max(if_true.high, if_false.high))

    def _rectified(self, total: Total) -> Total:
        if total.low >= 0 or total.high <= 0:
            return total if total.low >= 0 else Total()
        term = Instruction(self._exact(total), weight=1, operation=Operation("rectified"))
        return Total({(term,): 1}, 0, 0, total.high)

    def _clamp(self, total: Total, low: int, high: int) -> Total:
        if total.low < low:
            total = self._rectified(total.plus(-low)).plus(low)
        if total.high > high:
            total = Total.constant(high).minus(self._rectified(Total.constant(high).minus(total)))
        return total

    def _argmax(self, scores: Sequence[Total]) -> Total:
        """A tournament, in which the later of two scores must be the greater to win."""
        if len(scores) == 2:
            return self._at_least(scores[1].minus(scores[0]), 1)
        field = [(self._held(score) if score.terms else score, Total.constant(k)) for k, score in enumerate(scores)]
        while len(field) > 1:
            winners = []
            for (left, left_place), (right, right_place) in zip(field[::2], field[1::2], strict=False):
                lead = right.minus(left)
                lead = self._held(lead) if lead.terms else lead
                best = Total.weighted([(left, 1), (self._rectified(lead), 1)])
                best = replace(best, low=max(left.low, right.low), high=max(left.high, right.high))
                place = self._select(self._at_least(lead, 1), right_place, left_place)
                winners.append((self._held(best) if best.terms else best, place))
            field = winners + field[2 * len(winners) :]
        return field[0][1]

    def _table(self, address: Total, entries: list[int]) -> Total:
        """A step wherever the entries change. A step up and down again, as for a label, is one gate."""
        reached = entries[address.low : address.high + 1]
        changes = [(code, b - a) for code, (a, b) in enumerate(pairwise(reached), address.low + 1) if a != b]
        steps = [(self._at_least(address, code), rise) for code, rise in changes]
        if len(steps) == 2 and steps[0][1] == -steps[1][1]:
            inside = self._gate("and", self._chain(steps[0][0]), negated(self._chain(steps[1][0])))
            steps = [(_truth(inside), steps[0][1])]
        return Total.weighted(steps, reached[0])

    def _cell_shifted(self, place: int, bits: int) -> Total:
        """A product need not fit a word if the multiplier drops its low bits."""
        cell, total, point = self.graph.cells[place], self.totals[place], self.word.point
        sources, first = [self.totals[source] for source in cell.sources], min(bits, point)
        fit = all(self.word.holds(source.low, source.high) for source in sources)
        if fit and isinstance(cell, kinds.Mul) and first == point:
            a, b = map(self._exact, sources)
            term = Instruction(a, b, operation=Operation(times_b=True, fixed_point=True))
        elif (
            fit
            and isinstance(cell, kinds.Sum)
            and len(sources) == 1
            and not cell.bias
            and self.word.holds(*[weight := int(cell.weights[0]) << point - first] * 2)
        ):
            term = Instruction(self._exact(sources[0]), weight=weight, operation=Operation(fixed_point=True))
        else:
            return self._shifted(total, bits)
        return self._shifted(Total({(term,): 1}, 0, total.low >> first, total.high >> first), bits - first)

    def _shifted(self, total: Total, bits: int) -> Total:
        """``floor(total / 2**bits)``."""
        if total.low >> bits == total.high >> bits:
            return Total.constant(total.low >> bits)
        if not bits:
            return total
        first = min(bits, self.word.point)
        centre = self._centre(total) >> first << first
        node, weight = self._exact(total.plus(-centre)), 1 << self.word.point - first
        term = Instruction(node, weight=weight, operation=Operation(fixed_point=True))
        return self._shifted(
            Total({(term,): 1}, centre >> first, total.low >> first, total.high >> first), bits - first
        )

    def _shift(self, total: Total, amount: Total) -> Total:
        for bit in range(amount.high.bit_length()):
            is_set = Total.weighted([(self._shifted(amount, bit), 1), (self._shifted(amount, bit + 1), -2)])
            total = self._held(total) if total.terms else total
            total = self._select(is_set, self._shifted(total, min(1 << bit, 64)), total)
        return total


def _truth(chain: Run) -> Total:
    return Total({chain: 1}, 0, 0, 1)
