"""Legal Verilog names for users' text."""

import re
import unicodedata
from collections.abc import Sequence

from sheffer.cells.ports import Port

# IEEE 1800-2017, which takes in Verilog's; the classes that it builds in; and the core's own control ports.
_RESERVED = frozenset(
    """accept_on alias always always_comb always_ff always_latch and assert assign assume automatic before begin
    bind bins binsof bit break buf bufif0 bufif1 byte case casex casez cell chandle checker class clocking cmos
    config const constraint context continue cover covergroup coverpoint cross deassign default defparam design
    disable dist do edge else end endcase endchecker endclass endclocking endconfig endfunction endgenerate
    endgroup endinterface endmodule endpackage endprimitive endprogram endproperty endspecify endsequence
    endtable endtask enum event eventually expect export extends extern final first_match for force foreach
    forever fork forkjoin function generate genvar global highz0 highz1 if iff ifnone ignore_bins illegal_bins
    implements implies import incdir include initial inout input inside instance int integer interconnect
    interface intersect join join_any join_none large let liblist library local localparam logic longint
    macromodule matches medium modport module nand negedge nettype new nexttime nmos nor noshowcancelled not
    notif0 notif1 null or output package packed parameter pmos posedge primitive priority program property
    protected pull0 pull1 pulldown pullup pulsestyle_ondetect pulsestyle_onevent pure rand randc randcase
    randsequence rcmos real realtime ref reg reject_on release repeat restrict return rnmos rpmos rtran rtranif0
    rtranif1 s_always s_eventually s_nexttime s_until s_until_with scalared sequence shortint shortreal
    showcancelled signed small soft solve specify specparam static string strong strong0 strong1 struct super
    supply0 supply1 sync_accept_on sync_reject_on table tagged task this throughout time timeprecision timeunit
    tran tranif0 tranif1 tri tri0 tri1 triand trior trireg type typedef union unique unique0 unsigned until
    until_with untyped use uwire var vectored virtual void wait wait_order wand weak weak0 weak1 while wildcard
    wire with within wor xnor xor
    mailbox process semaphore std
    clk rst saturated valid_in valid_out""".split()  # noqa: SIM905
)


def is_module_name(name: str) -> bool:
    return len(name) <= 64 and name not in _RESERVED and bool(re.fullmatch("[A-Za-z](_?[A-Za-z0-9])*_?", name))


def module_name(text: str) -> str:
    """A module name that resembles any text."""
    name = identifier(text)
    return name if is_module_name(name) and not name.startswith(("in_", "out_")) else f"core_{name}".rstrip("_")


def identifier(text: str) -> str:
    """A stand-in for any text, in lower-case ASCII letters, digits and single underscores."""
    plain = unicodedata.normalize("NFKD", text.casefold()).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[a-z0-9]+", plain))[:48].strip("_")


def wire_names(prefix: str, ports: Sequence[Port]) -> list[str]:
    """A legal and distinct Verilog name for each port."""
    names: dict[str, None] = {}
    for port in ports:
        name = base = f"{prefix}_{identifier(port.name) or 'x'}"
        copy = 1
        while name in names:
            copy += 1
            name = f"{base}_{copy}"
        names[name] = None
    return list(names)
