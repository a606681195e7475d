"""A UART of eight data bits and one stop bit, and SLIP framing on top of it."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from sheffer.protocol import END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE


class Receiver(wiring.Component):
    """``valid`` comes with each byte of a frame, and ``ends`` at each END."""

    def __init__(self, clocks_per_bit: int) -> None:
        self._clocks = clocks_per_bit
        super().__init__({"rx": In(1, init=1), "data": Out(8), "valid": Out(1), "ends": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        line, timer, left = Signal(init=1), Signal(range(self._clocks)), Signal(range(11))
        byte, arrived, escaped = Signal(8), Signal(), Signal()
        m.submodules.synchroniser = FFSynchronizer(self.rx, line, init=1)
        m.d.sync += [timer.eq(timer - 1), arrived.eq(0)]
        with m.If(left == 0):
            m.d.sync += [timer.eq(self._clocks // 2 - 1), left.eq(Mux(line, 0, 10))]
        with m.Elif(timer == 0):
            m.d.sync += [timer.eq(self._clocks - 1), left.eq(Mux((left == 10) & line, 0, left - 1))]
            with m.If(left == 1):
                m.d.sync += arrived.eq(line)
            with m.Else():
                m.d.sync += byte.eq(Cat(byte[1:], line))
        m.d.sync += [self.valid.eq(arrived & (byte != END) & (byte != ESCAPE)), self.ends.eq(arrived & (byte == END))]
        with m.If(arrived):
            m.d.sync += escaped.eq(byte == ESCAPE)
            m.d.sync += self.data.eq(Mux(escaped, Mux(byte == ESCAPED_END, END, ESCAPE), byte))
        return m


class Transmitter(wiring.Component):
    """While ``idle``, takes a byte of a frame with ``valid``, or sends an END with ``ends``."""

    def __init__(self, clocks_per_bit: int) -> None:
        self._clocks = clocks_per_bit
        super().__init__({"tx": Out(1, init=1), "data": In(8), "valid": In(1), "ends": In(1), "idle": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        timer, left, bits = Signal(range(self._clocks)), Signal(range(11)), Signal(8)
        byte, waiting, escapes, escaped = Signal(8), Signal(), Signal(), Signal()
        m.d.comb += self.idle.eq(~waiting)
        with m.If(self.idle & (self.valid | self.ends)):
            m.d.sync += [byte.eq(Mux(self.ends, END, self.data)), waiting.eq(1)]
            m.d.sync += [escapes.eq(self.valid & ((self.data == END) | (self.data == ESCAPE))), escaped.eq(0)]
        m.d.sync += timer.eq(Mux((left == 0) | (timer == 0), self._clocks - 1, timer - 1))
        with m.If((left == 0) & waiting):
            stand_in = Mux(byte[0], ESCAPED_ESCAPE, ESCAPED_END)
            m.d.sync += [bits.eq(Mux(escapes, ESCAPE, Mux(escaped, stand_in, byte))), left.eq(10), self.tx.eq(0)]
            m.d.sync += [waiting.eq(escapes), escaped.eq(escapes), escapes.eq(0)]
        with m.Elif((left != 0) & (timer == 0)):
            m.d.sync += [Cat(self.tx, bits).eq(Cat(bits, 1)), left.eq(left - 1)]
        return m
