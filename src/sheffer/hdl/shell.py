"""The serial shell around either core: the board's end of the protocol in sheffer/protocol.py."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from sheffer.hdl.fabric import Fabric
from sheffer.hdl.feeder import Core, Feeder
from sheffer.hdl.loader import settling_clocks
from sheffer.hdl.registers import NO_COLLISIONS, register
from sheffer.hdl.serial import Receiver, Transmitter
from sheffer.protocol import MOST_ROWS, REPLY, REQUEST, Command, buffer_beats


class SerialShell(wiring.Component):
    """Stores a request's rows, runs them once its checksum is known to be right, and sends the results back.

    One RAM holds the rows and, after them, the results. A program goes straight to the fabric, which checks it.
    """

    def __init__(self, core: Core, *, clocks_per_bit: int, identity: int, module: str | None = None) -> None:
        self._feeder, self._clocks_per_bit, self._identity = Feeder(core, module), clocks_per_bit, identity
        super().__init__({"rx": In(1, init=1), "tx": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.feeder = feeder = self._feeder
        m.submodules.receiver = receiver = Receiver(self._clocks_per_bit)
        m.submodules.transmitter = transmitter = Transmitter(self._clocks_per_bit)
        m.submodules.checksum = crc = CRC32_ISO_HDLC(data_width=8).create()
        m.d.comb += [receiver.rx.eq(self.rx), self.tx.eq(transmitter.tx)]
        core, size = feeder.core, max(feeder.bytes_in, feeder.bytes_out)
        depth = buffer_beats(size, fabric=isinstance(core, Fabric))
        m.submodules.buffer = buffer = Memory(shape=8 * size, depth=depth, init=[], attrs=NO_COLLISIONS)
        write, read = buffer.write_port(), buffer.read_port()

        request, heard, payload = Signal(8 * REQUEST.size), Signal(range(REQUEST.size + 1)), Signal()
        sequence, command, rows = (request.word_select(k, 8) for k in range(REQUEST.size))
        to_start, to_finish = Signal(range(MOST_ROWS + 1)), Signal(range(MOST_ROWS + 1))
        flags, intact, owed, first_result = Signal(MOST_ROWS), Signal(), Signal(9), Signal.like(write.addr)
        beat, byte = Signal(8 * size, reset_less=True), Signal(8, reset_less=True)
        fetched = Signal.like(beat)  # A RAM's output is slow, so it is read one beat ahead.
        settling = settling_clocks(core.grid) if isinstance(core, Fabric) else 4
        count = Signal(range(max(size, REPLY.size, settling) + 1))
        is_program = register(m, "is_program", command == Command.PROGRAM)
        may_send = transmitter.idle & ~transmitter.valid & ~transmitter.ends

        m.d.comb += [write.data.eq(beat), feeder.data_in.eq(fetched), read.en.eq(0)]
        m.d.comb += [crc.data.eq(byte), transmitter.data.eq(byte)]
        m.d.sync += Cat(write.en, crc.valid, crc.start, transmitter.valid, transmitter.ends).eq(0)
        m.d.sync += [write.addr.eq(write.addr + write.en), read.addr.eq(read.addr + read.en)]
        with m.If(read.en):
            m.d.sync += fetched.eq(read.data)
        if isinstance(core, Fabric):
            m.d.comb += core.config_data.eq(byte)
            m.d.sync += core.config_valid.eq(0)

        def send(value: Value, then: str, *, checked: bool = True) -> None:
            with m.If(may_send):
                m.d.sync += [
                    byte.eq(value.word_select(count[: (len(value) // 8 - 1).bit_length()], 8)),
                    count.eq(count + 1),
                ]
                m.d.sync += [transmitter.valid.eq(1), crc.valid.eq(checked)]
                with m.If(count == len(value) // 8 - 1):
                    m.d.sync += count.eq(0)
                    m.next = then

        with m.FSM():
            with m.State("forget"):
                m.d.sync += [Cat(heard, payload, count, write.addr, read.addr).eq(0), crc.start.eq(1)]
                m.next = "listen"
            with m.State("listen"):
                with m.If(receiver.valid):
                    m.d.sync += [byte.eq(receiver.data), crc.valid.eq(1)]
                    with m.If(heard != REQUEST.size):
                        m.d.sync += [request.eq(Cat(request[8:], receiver.data)), heard.eq(heard + 1)]
                    with m.Else():
                        m.d.sync += [
                            beat[: 8 * feeder.bytes_in].eq(Cat(beat[8 : 8 * feeder.bytes_in], receiver.data)),
                            payload.eq(1),
                        ]
                        m.d.sync += count.eq(count + 1)
                        with m.If(count == feeder.bytes_in - 1):
                            m.d.sync += [count.eq(0), write.en.eq(1)]
                        if isinstance(core, Fabric):
                            m.d.sync += [core.config_valid.eq(is_program), core.config_start.eq(~payload)]
                with m.If(receiver.ends):
                    m.d.sync += count.eq(0)
                    m.next = "forget"
                    with m.If(payload):
                        m.next = "judge"
            with m.State("judge"):
                m.d.sync += [count.eq(count + 1), intact.eq(crc.match_detected)]
                with m.If(count == settling):
                    m.next = "prime"
            with m.State("prime"):
                runnable = Mux(intact & feeder.loaded & ~is_program, rows, 0)
                m.d.comb += read.en.eq(1)
                m.d.sync += [
                    to_start.eq(runnable),
                    to_finish.eq(runnable),
                    first_result.eq(write.addr),
                    Cat(count, owed).eq(0),
                ]
                m.next = "first_row"
            with m.State("first_row"):
                m.d.comb += read.en.eq(1)
                m.next = "run"
            with m.State("run"):
                m.d.comb += [feeder.offer.eq(to_start.any()), read.en.eq(feeder.takes)]
                m.d.sync += [to_start.eq(to_start - feeder.starts), to_finish.eq(to_finish - feeder.last_out)]
                m.d.sync += [beat.eq(feeder.data_out), write.en.eq(feeder.valid_out), owed.eq(owed + feeder.valid_out)]
                with m.If(feeder.last_out):
                    m.d.sync += flags.eq(Cat(feeder.saturated, flags))
                with m.If(~to_finish.any()):
                    m.next = "open"
            with m.State("open"), m.If(may_send):
                m.d.sync += [transmitter.ends.eq(1), crc.start.eq(1), read.addr.eq(first_result)]
                m.next = "first_result"
            with m.State("first_result"):
                m.d.comb += read.en.eq(1)
                m.next = "header"
            with m.State("header"):
                send(Cat(sequence, intact, feeder.loaded, Const(0, 6), Const(self._identity, 32), flags), "fetch")
            with m.State("fetch"):
                m.d.comb += read.en.eq(1)
                m.d.sync += owed.eq(owed - 1)
                m.next = "results"
                with m.If(~owed.any()):
                    m.next = "checksum"
            with m.State("results"):
                send(fetched[: 8 * feeder.bytes_out], "fetch")
            with m.State("checksum"):
                send(crc.crc, "close", checked=False)
            with m.State("close"), m.If(may_send):
                m.d.sync += transmitter.ends.eq(1)
                m.next = "forget"
        return m
