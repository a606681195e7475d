"""Sums of terms, and cutting them into nodes that are short enough to place.

Words add modulo their size, so a sum may be cut anywhere, and only its total has to fit.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from sheffer.cells.words import Word
from sheffer.fabric.instructions import Dataflow, Instruction, Node, Run
from sheffer.fabric.machine import OPERATIONS, VOTES, Join, Operation

_LOOK_AHEAD = 48  # terms, when choosing those that share operands


@dataclass(frozen=True)
class Total:
    """``bias + Σ count · term``, which lies in ``low..high``. A term is one instruction, or a chain of gates."""

    terms: Mapping[Run, int] = field(default_factory=dict)
    bias: int = 0
    low: int = 0
    high: int = 0

    @classmethod
    def constant(cls, value: int) -> Total:
        return cls({}, value, value, value)

    @classmethod
    def weighted(cls, parts: Sequence[tuple[Total, int]], bias: int = 0) -> Total:
        terms: Counter[Run] = Counter()
        low = high = bias
        for part, weight in parts:
            for term, count in part.terms.items():
                terms[term] += weight * count
            least, most = sorted((weight * part.low, weight * part.high))
            bias, low, high = bias + weight * part.bias, low + least, high + most
        return cls({term: count for term, count in terms.items() if count}, bias, low, high)

    def plus(self, constant: int) -> Total:
        return Total(self.terms, self.bias + constant, self.low + constant, self.high + constant)

    def minus(self, other: Total) -> Total:
        return Total.weighted([(self, 1), (other, -1)])


def reading(node: int) -> Run:
    return (Instruction(node, weight=1),)


def negated(chain: Run) -> Run:
    """The opposite truth, by De Morgan's laws."""
    *before, last = chain
    if last.join in (Join.AND, Join.OR):
        before, last = list(negated(tuple(before))), replace(last, join=Join(Join.AND + Join.OR - last.join))
    return (*before, replace(last, gate=last.gate ^ 0b1111))


class Nodes:
    """Makes nodes of at most ``longest`` instructions, each once."""

    def __init__(self, word: Word, ports: int, longest: int) -> None:
        self.word, self.longest = word, longest
        self._nodes = [Node(port=port) for port in range(ports)]
        self._made: dict[tuple[frozenset[tuple[Run, int]], int], int] = {}

    def of(self, total: Total) -> int:
        """The node that holds a total, modulo the size of a word."""
        key = frozenset(total.terms.items()), self.word.wrapped(total.bias)
        if key not in self._made:
            self._made[key] = self._sum(total.terms, total.bias)
        return self._made[key]

    def _sum(self, terms: Mapping[Run, int], bias: int) -> int:
        runs, bias = self._instructions(terms, bias)
        runs, bias = self._paired(runs), self.word.wrapped(bias)
        carrier = next((place for place, run in enumerate(runs) if _takes_bias(run[0])), None)
        if carrier is not None:
            (instruction,) = runs[carrier]
            runs[carrier], bias = (replace(instruction, bias=-bias if instruction.operation.inverted else bias),), 0
        if not runs or (bias and sum(map(len, runs)) < self.longest):
            runs, bias = [*runs, (Instruction(bias=bias),)], 0
        parts = [self._add(run) for run in self._cut(runs)]
        return parts[0] if len(parts) == 1 and not bias else self._sum(Counter(map(reading, parts)), bias)

    def _instructions(self, terms: Mapping[Run, int], bias: int) -> tuple[list[Run], int]:
        """Each term with its count built in. One that has no room for its count becomes a node first."""
        runs = []
        for term, count in terms.items():
            first, operation = term[0], term[0].operation
            if first.gate and abs(count) in VOTES:
                chain = term if count > 0 else negated(term)
                runs.append((*chain[:-1], replace(chain[-1], vote=abs(count))))
                bias += min(count, 0)
            elif not (first.gate or operation.fixed_point or operation.times_b):
                runs.append((replace(first, weight=self.word.wrapped(count)),))
            elif abs(count) == 1:
                runs.append((replace(first, operation=replace(operation, inverted=count < 0)),))
                bias += count < 0
            else:
                runs.append((Instruction(self.of(Total({term: 1})), weight=self.word.wrapped(count)),))
        return runs, bias

    @staticmethod
    def _paired(runs: list[Run]) -> list[Run]:
        """Let instructions add the plain nodes, from store b, so that those take no slot of their own."""
        plain = {
            sign: [place for place, (first, *_) in enumerate(runs) if first == Instruction(first.a, weight=sign)]
            for sign in (1, -1)
        }
        paired = dict(enumerate(runs))
        for place in sorted(paired, key=lambda place: runs[place][0] == Instruction(runs[place][0].a, weight=1)):
            first = runs[place][0]
            adding = replace(first.operation, plus_b=True)
            spare = plain[-1 if adding.inverted else 1]
            if place in paired and not first.gate and adding in OPERATIONS and spare not in ([], [place]):
                for waiting in plain.values():
                    if place in waiting:
                        waiting.remove(place)
                paired[place] = (replace(first, operation=adding, b=paired.pop(spare.pop(0))[0].a),)
        return list(paired.values())

    def _cut(self, runs: list[Run]) -> list[Run]:
        """Even pieces, whose terms share as many operands as a quick look finds."""
        size = sum(map(len, runs))
        wanted = -(-size // -(-size // self.longest))
        pieces: list[Run] = []
        waiting = [(run, {node for instruction in run for node, _ in instruction.operands}) for run in runs]
        while waiting:
            piece: Run = ()
            held: set[int] = set()
            while len(piece) < wanted:
                fitting = [k for k, (run, _) in enumerate(waiting[:_LOOK_AHEAD]) if len(piece + run) <= self.longest]
                if not fitting:
                    break
                run, nodes = waiting.pop(max(fitting, key=lambda k: len(waiting[k][1] & held)))
                piece, held = piece + run, held | nodes
            pieces.append(piece)
        return pieces

    def _add(self, run: Run) -> int:
        if run[0].a is not None and run == reading(run[0].a):
            return run[0].a
        self._nodes.append(Node(run))
        return len(self._nodes) - 1

    def finished(self, outputs: Sequence[int], flag: int | None) -> Dataflow:
        """The nodes that the results need, in depth-first order, which keeps few words waiting."""
        results = [*outputs] if flag is None else [*outputs, flag]
        uses = Counter([*results, *(source for node in self._nodes for source, _, _ in node.reads())])
        for place, result in enumerate(results):
            # A result may have to wait for the others, so nothing else may depend on its timing.
            if uses[result] > 1 or not self._nodes[result].run:
                self._nodes.append(Node(reading(result)))
                results[place] = len(self._nodes) - 1
        order = self._depth_first(results)
        new: dict[int | None, int] = {old: number for number, old in enumerate(order)}
        nodes = tuple(
            replace(node, run=tuple(replace(one, a=new.get(one.a), b=new.get(one.b)) for one in node.run))
            for node in map(self._nodes.__getitem__, order)
        )
        results = [new[result] for result in results]
        return Dataflow(nodes, tuple(results[: len(outputs)]), None if flag is None else results[-1])

    def _depth_first(self, results: Sequence[int]) -> list[int]:
        """Inputs that nothing reads come last, since they still need a lane."""
        done: dict[int, None] = {}
        stack = [(port, True) for port, node in enumerate(self._nodes) if not node.run]
        stack += [(result, False) for result in reversed(results)]
        while stack:
            node, visited = stack.pop()
            if visited:
                done[node] = None
            elif node not in done:
                sources = sorted({source for source, _, _ in self._nodes[node].reads()}, reverse=True)
                stack += [(node, True), *((source, False) for source in sources)]
        return list(done)


def _takes_bias(instruction: Instruction) -> bool:
    operation: Operation = instruction.operation
    return not (instruction.gate or operation.plus_b or operation.first in ("exp", "log"))
