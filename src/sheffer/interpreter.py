"""The integer model on many rows at once: a short program, each step of which is one vector loop in Numba.

It works in the narrowest integers that hold every wire. A sum may wrap on its way, since its end is known to fit.
"""

import numpy as np
from numba import njit

from sheffer.cells import Design, Port, kinds
from sheffer.cells.intervals import integer_ranges, width
from sheffer.cells.kinds import Array
from sheffer.cells.lowering import unfolded

_ROWS = 1024  # at a time, so that the live wires stay in the processor's cache
_INPUT, _OUTPUT, _LINE, _ADD, _MUL, _COMPARE, _GATE, _SELECT, _BEST, _TABLE, _CLAMP, _SLICE, _SHIFT, _ROW = range(14)
_digit_rows = njit(inline="always")(kinds.digit_rows)


class Interpreter:
    """Gives what ``design.circuit.evaluate`` gives."""

    def __init__(self, design: Design) -> None:
        graph = unfolded(design.circuit, design.code_ranges, kept=(kinds.Argmax, kinds.Clamp, kinds.Mul))
        ranges = integer_ranges(graph, design.code_ranges)
        limits = [(cell.low, cell.high) for cell in graph.cells if isinstance(cell, kinds.Clamp)]
        bits = max(width(min(low, -1), high + 1) for low, high in (*ranges, *limits, *design.code_ranges))
        self.kind = np.int16 if bits <= 16 else np.int32 if bits <= 32 else np.int64
        self._steps, self._entries = list[list[int]](), list[int]()
        # A slot holds a wire until its last reader is done, and is then free for another.
        readers, slots, free, self._slots = graph.readers(), list[int](), list[int](), 1
        for cell in graph.cells:
            slots.append(free.pop() if free else self._slots)
            self._slots = max(self._slots, slots[-1] + 1)
            self._add(cell, slots[-1], [slots[source] for source in cell.sources])
            for source in cell.sources:
                readers[source] -= 1
                free += [slots[source]] * (not readers[source])
        for number, output in enumerate(graph.outputs):
            self._step(_OUTPUT, slots[output], number=number)
        program, self._outputs = np.array(self._steps, np.int64), len(graph.outputs)
        self._program = (
            program[:, :6].copy(),
            program[:, 6:].astype(self.kind),
            np.array(self._entries).astype(self.kind),
        )

    def _step(self, op: int, to: int, *slots: int, number: int = 0, values: tuple[float, ...] = ()) -> None:
        self._steps.append([op, to, *(*slots, 0, 0, 0)[:3], number, *map(int, (*values, 0, 0, 0, 0)[:4])])

    def _add(self, cell: kinds.Cell, to: int, slots: list[int]) -> None:
        match cell:
            case kinds.Input():
                self._step(_INPUT, to, number=cell.port)
            case kinds.Const():
                self._step(_LINE, to, values=(0, 0, cell.value))
            case kinds.Sum() | kinds.Known():
                weights, bias = (cell.weights, cell.bias) if isinstance(cell, kinds.Sum) else ((1,), 0)
                self._step(_LINE, to, *slots[:2], values=(*(*weights, 0)[:2], bias))
                for slot, weight in zip(slots[2:], weights[2:], strict=True):
                    self._step(_ADD, to, slot, values=(weight,))
            case kinds.Argmax():  # Slot 0 holds the best score so far.
                self._step(_LINE, 0, slots[0], slots[0], values=(1,))
                self._step(_LINE, to)
                for place, slot in enumerate(slots[1:], 1):
                    self._step(_BEST, to, 0, slot, values=(place,))
            case kinds.Gate():  # As an XOR of 1, a, b and a·b, each of which is there or not.
                none, first, second, both = cell.apply(np.array([0, 1, 0, 1]), np.array([0, 0, 1, 1])).tolist()
                self._step(_GATE, to, *slots, values=(none, none ^ first, none ^ second, none ^ first ^ second ^ both))
            case kinds.Compare():
                self._step(_COMPARE, to, *slots, values=(cell.threshold,))
            case kinds.Table():
                self._step(_TABLE, to, *slots, number=len(self._entries))
                self._entries += map(int, cell.entries)
            case kinds.Clamp():
                self._step(_CLAMP, to, *slots, values=(cell.low, cell.high))
            case kinds.Slice():
                mask = -1 if cell.width is None else (1 << min(cell.width, 63)) - 1
                self._step(_SLICE, to, *slots, number=min(cell.low, np.iinfo(self.kind).bits - 1), values=(mask,))
            case _:
                self._step({"mul": _MUL, "select": _SELECT, "shift": _SHIFT, "row": _ROW}[cell.kind], to, *slots)

    def __call__(self, codes: Array) -> Array:
        """``codes`` has a row for each port, of the interpreter's ``kind``, and so has the result."""
        results = np.empty((self._outputs, codes.shape[1]), self.kind)
        _run(*self._program, codes, np.zeros((self._slots, _ROWS), self.kind), results)
        return results


@njit(cache=True, nogil=True)
def _run(steps: Array, values: Array, entries: Array, codes: Array, wires: Array, results: Array) -> None:
    top = np.iinfo(wires.dtype).bits - 1  # A shift that is known to be short stays in narrow lanes.
    for start in range(0, codes.shape[1], _ROWS):
        count = min(_ROWS, codes.shape[1] - start)
        for place in range(len(steps)):
            op, number = steps[place, 0], steps[place, 5]
            to, a, b, c = wires[steps[place, 1]], wires[steps[place, 2]], wires[steps[place, 3]], wires[steps[place, 4]]
            p, q, r, s = values[place, 0], values[place, 1], values[place, 2], values[place, 3]
            if op == _GATE:
                for row in range(count):
                    to[row] = p ^ q & a[row] ^ r & b[row] ^ s & a[row] & b[row]
            elif op == _COMPARE:
                for row in range(count):
                    to[row] = a[row] >= p
            elif op == _ADD:
                for row in range(count):
                    to[row] += p * a[row]
            elif op == _LINE:
                for row in range(count):
                    to[row] = p * a[row] + q * b[row] + r
            elif op == _SLICE:
                for row in range(count):
                    to[row] = a[row] >> (number & top) & p
            elif op == _TABLE:
                table = entries[number:]
                for row in range(count):
                    to[row] = table[np.uint32(a[row])]
            elif op == _BEST:
                for row in range(count):
                    best, other, leader = a[row], b[row], to[row]
                    to[row], a[row] = p if other > best else leader, max(best, other)
            elif op == _SELECT:
                for row in range(count):
                    if_true, if_false = b[row], c[row]
                    to[row] = if_true if a[row] else if_false
            elif op == _CLAMP:
                for row in range(count):
                    to[row] = min(max(a[row], p), q)
            elif op == _SHIFT:
                for row in range(count):
                    to[row] = a[row] >> (min(b[row], top) & top)
            elif op == _MUL:
                for row in range(count):
                    to[row] = a[row] * b[row]
            elif op == _ROW:
                for row in range(count):
                    to[row] = _digit_rows(a[row], b[row])
            elif op == _INPUT:
                given = codes[number, start:]
                for row in range(count):
                    to[row] = given[row]
            else:
                result = results[number, start:]
                for row in range(count):
                    result[row] = to[row]


def encode_into(codes: Array, port: Port, values: Array) -> tuple[int, int]:
    """`Port.encode` for a linear port, in one pass. Returns how many values are clipped, and how many not finite."""
    values = np.ascontiguousarray(values, float).view()
    values.flags.writeable = False  # Numba would compile again for each kind of array.
    return _encode(
        codes, values, float(port.offset or 0), float(port.step or 1), *map(float, port.value_codes), *port.reach
    )


@njit(cache=True, nogil=True, error_model="numpy")
def _encode(
    codes: Array, values: Array, offset: float, step: float, low: float, high: float, least: float, most: float
) -> tuple[int, int]:
    clipped = odd = 0
    for row in range(len(values)):
        value = values[row]
        nearest = np.floor((value - offset) / step + 0.5)
        nearest = nearest if nearest > low else low
        codes[row] = np.int32(nearest if nearest < high else high)
        clipped += (value < least) | (value > most)
        odd += not abs(value) < np.inf
    return clipped, odd
