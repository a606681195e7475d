"""The arithmetic inside a tile."""

from collections.abc import Callable
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from sheffer.cells.words import Word, exp_lines, log_lines
from sheffer.fabric import machine
from sheffer.fabric.machine import OPERATIONS, SLOTS, VOTES, Join, Operation
from sheffer.hdl.registers import NO_COLLISIONS, register

SLOT_BITS = (SLOTS - 1).bit_length()


def wrapping_sum(a: Value, b: Value) -> Value:
    return (a + b)[: len(a)]


class Unit(wiring.Component):
    """A tile's arithmetic: the halves of an EML cell, the affine accumulator, two comparators and two gates.

    One multiplier serves them all. It draws a line, whose slope and intercept come from one RAM: an
    instruction's own constants, or a segment of the exp or ln table.
    """

    def __init__(self, word: Word) -> None:
        self._word = word
        members = {"instruction": In(9), "a": In(word.bits), "b": In(word.bits), "result": Out(word.bits)}
        super().__init__(members | {"slot": In(SLOT_BITS), "write": In(1), "constants": In(2 * word.bits)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        word = self._word
        # Keyed by the clocks since issue.
        instructions = {machine.OPERATION_DELAY: self.instruction}
        for stage in range(machine.OPERATION_DELAY + 1, machine.RESULT_DELAY):
            instructions[stage] = register(m, f"instruction{stage}", instructions[stage - 1])
        computes = {1: self.instruction[:4] == 0}
        for stage in range(2, machine.RESULT_DELAY):
            computes[stage] = register(m, f"computes{stage}", computes[stage - 1])

        def does(stage: int, name: str, test: Callable[[Operation], Any]) -> Value:
            table = Const(sum(bool(test(operation)) << code for code, operation in enumerate(OPERATIONS)), 16)
            return register(
                m, f"{name}{stage}", computes[stage - 1] & table.bit_select(instructions[stage - 1][4:8], 1)
            )

        mantissa, zeros = self._normalised(m, does(2, "exp", _is_exp), does(2, "log", _is_log))
        logs = does(4, "log", _is_log)
        weight, bias = self._constants(m, mantissa, does(4, "looks_up", lambda op: _is_exp(op) or _is_log(op)), logs)
        a = register(m, "a6", mantissa, 2)
        truth = self._truth(m, a, weight, bias, instructions[7])

        first = register(m, "first", Mux(does(6, "rectifies", lambda op: op.first == "rectified") & a[-1], 0, a))
        second = register(m, "second", Mux(does(6, "times_b", lambda op: op.times_b), self.b, weight))
        addend = register(m, "addend", Mux(does(6, "plus_b", lambda op: op.plus_b), self.b, bias), 2)
        product = register(m, "product", (first.as_signed() * second.as_signed())[: word.point + word.bits])
        kept = Mux(does(8, "fixed_point", lambda op: op.fixed_point), product[word.point :], product[: word.bits])
        line = register(m, "line", Mux(computes[8], wrapping_sum(kept, addend), 0))

        # An octave counts down from the top one, as exp's shift and as the zeros that log shifted out.
        octave = register(m, "octave4", self.a[word.fraction_bits :] ^ word.top_octave, 2)
        octave = register(m, "octave8", Mux(logs, zeros, octave), 4)
        shift = register(m, "shift9", Mux(does(8, "exp", _is_exp), octave, 0))
        whole = register(m, "whole", Mux(does(8, "log", _is_log), octave ^ word.top_octave, 0), 2)
        vote = Cat(truth & (instructions[8][6:8] == VOTES.index(1 << bit)) for bit in range(3)) & ~computes[
            8
        ].replicate(3)
        term = register(m, "shifted", line >> Cat(Const(0, 2), shift[2:])) >> register(m, "shift10", shift[:2])
        term |= register(m, "vote", vote, 2) | whole << word.fraction_bits
        term = register(m, "term", term[: word.bits] ^ does(10, "inverts", lambda op: op.inverted).replicate(word.bits))

        # A second register, cleared a clock ahead, saves a row of AND gates before the adder.
        carried = Signal(word.bits, reset_less=True)
        total = wrapping_sum(carried, term)
        m.d.sync += carried.eq(Mux(instructions[machine.RESULT_DELAY - 2][8], total, 0))
        m.d.comb += self.result.eq(register(m, "total", total))
        return m

    def _normalised(self, m: Module, is_exp: Value, is_log: Value) -> tuple[Value, Value]:
        """Operand a at clock 4, as a mantissa from 1 to 2 for exp and log; and how far log shifted it."""
        word, size = self._word, self._word.bits - 1
        value, sign, zeros = self.a[:-1], self.a[-1], Const(0, 0)
        for bit in reversed(range(word.octave_bits)):
            shifts = is_log & (value[size - (1 << bit) :] == 0) | is_exp & (word.point - word.fraction_bits >> bit & 1)
            value, zeros = Mux(shifts, value << (1 << bit), value)[:size], Cat(shifts, zeros)
            if bit == 2:
                value, zeros, sign = (
                    register(m, "coarse", value),
                    register(m, "zeros3", zeros),
                    register(m, "sign", sign),
                )
                is_exp, is_log = register(m, "exp3", is_exp), register(m, "log3", is_log)
        half = is_exp | is_log
        return register(m, "mantissa", Cat(value[:-1], value[-1] | half, sign & ~half)), register(m, "zeros4", zeros)

    def _constants(self, m: Module, mantissa: Value, looks_up: Value, is_log: Value) -> tuple[Value, Value]:
        """The weight and the bias at clock 6."""
        word = self._word
        mask = (1 << word.bits) - 1
        lines = [
            slope & mask | (intercept & mask) << word.bits
            for slope, intercept in exp_lines(word).tolist() + log_lines(word).tolist()
        ]
        depth = 1 << (SLOTS + len(lines) - 1).bit_length()
        m.submodules.ram = ram = Memory(
            shape=2 * word.bits, depth=depth, init=[0] * (depth - len(lines)) + lines, attrs=NO_COLLISIONS
        )
        write, read = ram.write_port(), ram.read_port()
        segment = Cat(mantissa[word.point - word.segment_bits : word.point], is_log)
        m.d.comb += [
            write.en.eq(self.write),
            write.addr.eq(self.slot),
            write.data.eq(self.constants),
            read.addr.eq(Mux(looks_up, segment | depth - len(lines), self.slot)),
        ]
        both = register(m, "line_constants", read.data)
        return both[: word.bits], both[word.bits :]

    def _truth(self, m: Module, a: Value, weight: Value, bias: Value, instruction: Value) -> Value:
        """The joined truth at clock 8. A threshold is stored negated, so that comparing is adding."""
        sums = (value.as_signed() + constant.as_signed() for value, constant in ((a, weight), (self.b, bias)))
        below = register(m, "below", Cat(total[-1] for total in sums))
        gate, truth = instruction[:4].bit_select(~below, 1), Signal(reset_less=True)
        joined = {Join.START: gate, Join.AND: truth & gate, Join.OR: truth | gate, Join.XOR: truth ^ gate}
        m.d.sync += truth.eq(Cat(joined[join] for join in Join).bit_select(instruction[4:6], 1))
        return truth


def _is_exp(operation: Operation) -> bool:
    return operation.first == "exp"


def _is_log(operation: Operation) -> bool:
    return operation.first == "log"
