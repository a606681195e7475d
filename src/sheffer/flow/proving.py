"""The prove step: must-rules and other properties, on the Verilog."""

import csv
import io
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sheffer.cells import Builder, Design, IntegerBuilder, Port
from sheffer.cells.kinds import Array
from sheffer.cells.ports import described
from sheffer.errors import CheckError, InputError, ProofError, TimeLimitError
from sheffer.flow.stages import record_tools
from sheffer.hdl import Pipeline, describe_ports, to_verilog
from sheffer.logic.formulas import Formula, calls_in, comparisons_of
from sheffer.logic.gates import CodeGates, Wire
from sheffer.logic.knowledge import Knowledge, Known, stored_in
from sheffer.logic.ports import dividing_port
from sheffer.logic.rows import is_broken
from sheffer.logic.rulebook import Rulebook
from sheffer.logic.solving import witness
from sheffer.logic.syntax import found_name, suggestion
from sheffer.progress import working
from sheffer.project import Hardware
from sheffer.reporting.text import printable, proof_line
from sheffer.sim import rejected_row, rtl_engine
from sheffer.tools import yowasp_version
from sheffer.workspace import COUNTEREXAMPLES, Workspace, digest

DEFAULT_LIMIT_S = 120.0
_SATURATED = Port.category("saturated", ("false", "true"))

Proof = dict[str, Any]


@dataclass(frozen=True)
class Asked:
    """Beside the must-rules. A trend is an input's name, and whether the output should rise with it."""

    rules: Sequence[str] = ()
    trends: Sequence[tuple[str, bool]] = ()
    output: str | None = None
    limit_s: float = DEFAULT_LIMIT_S


def has_musts(design: Design) -> bool:
    return bool((knowledge := stored_in(design, Knowledge)) and any(rule.must for rule in knowledge.rules))


def prove(space: Workspace, options: Hardware, asked: Asked) -> list[Proof]:
    """Record and return each verdict. Earlier ones stay while they are of the same Verilog."""
    prover = _Prover(space, options, asked.limit_s)
    book, musts = prover.book, prover.book.musts()
    rules = [(text, book.exact(book.formula(text, "The rule"), f"`{text}`")) for text in asked.rules]
    trends = [prover.trend(name, rising, asked.output) for name, rising in asked.trends]
    if not (musts or rules or trends):
        raise InputError("The design has no must-rule. Say what to prove with --rule, --increasing or --decreasing.")
    record_tools(space, yosys=yowasp_version("yosys"))
    together = prover.verdict(prover.rules("the must-rules", [rule for _, rule in musts])) if len(musts) > 1 else {}
    proofs: list[Proof] = [
        (together if together.get("verdict") == "proved" else prover.verdict(prover.rules(title, [rule])))
        | {"property": title, "must": True}
        for title, rule in musts
    ]
    proofs += [prover.verdict(prover.rules(text, [rule])) | {"asked": {"rule": text}} for text, rule in rules]
    output = {"output": asked.output} if asked.output else {}
    proofs += [
        prover.verdict(own) | {"asked": {"increasing" if rising else "decreasing": name} | output}
        for own, (name, rising) in zip(trends, asked.trends, strict=True)
    ]
    proofs = [{"property": proof["property"], **proof, **prover.subject} for proof in proofs]
    earlier = [own for own in space.report.get("proofs", []) if prover.subject.items() <= own.items()]
    space.report["proofs"] = list({own["property"]: own for own in earlier + proofs}.values())
    space.discard(COUNTEREXAMPLES)
    if rows := [row["inputs"] for proof in proofs for row in proof.get("counterexample", ())]:
        text = io.StringIO()
        writer = csv.DictWriter(text, dict.fromkeys(name for row in rows for name in row), lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: "NA" if value is None else value for name, value in row.items()} for row in rows)
        space.write(COUNTEREXAMPLES, text.getvalue())
    return proofs


def check_proofs(proofs: list[Proof]) -> None:
    if failed := [proof for proof in proofs if proof["verdict"] != "proved"]:
        lines = "".join(f"\n  {printable(proof_line(proof))}" for proof in proofs)
        raise ProofError(f"{len(failed)} of {len(proofs)} properties could not be proved.{lines}", proofs)


@dataclass(frozen=True)
class _Property:
    """``rejects`` gives the cell that is 1 where it fails for some value of the codes, or ``surely`` for all.

    ``shown`` gives the rows of values that break it, from free codes and each copy's results, if there are any.
    """

    title: str
    free: list[Port]
    reads: list[list[int]]
    rejects: Callable[[Builder, list[Wire], bool], int]
    shown: Callable[[list[int], Array], Array | None]


class _Prover:
    def __init__(self, space: Workspace, options: Hardware, limit_s: float) -> None:
        self.design, self.limit_s = space.design, limit_s
        self.verilog, self.ports = space.rtl()
        self.program, self.core = space.program(self.ports), (self.verilog, self.ports)
        self.subject: Proof = {"on": "rtl", "rtl_sha256": digest(self.verilog)}
        if self.program:
            # A solver cannot unroll the thousands of clocks that load and run a program.
            twin = Pipeline(self.design)
            self.core = to_verilog(twin), describe_ports(twin)
            self.subject |= {"on": "design", "program_sha256": digest(self.program)}
        self.outputs = [*self.design.outputs, _SATURATED]
        self.book = _rulebook(self.design, space.report.get("unread", {}))

    def rules(self, title: str, rules: Sequence[Formula]) -> _Property:
        design, book = self.design, self.book
        read = dict.fromkeys(call.name for rule in rules for call in calls_in(rule))
        have = {port.name for port in (*design.inputs, *self.outputs)}
        free = [*design.inputs, *(_unread_port(book.columns[name], rules) for name in read if name not in have)]

        def rejects(builder: Builder, wires: list[Wire], surely: bool) -> int:
            named = {wire.port.name: wire for wire in reversed(wires)}
            gates = CodeGates(builder, named, slack=book.knowledge.slack, surely=surely)
            return builder.joined("or", map(gates.broken, rules))

        def shown(codes: list[int], results: Array) -> Array | None:
            def breaks(rows: Array) -> Array:
                outputs = zip(self.outputs[::-1], results[0, ::-1], strict=True)
                values = {port.name: port.decode(np.full(len(rows), code)) for port, code in outputs}
                values |= {port.name: own for port, own in zip(free, rows.T, strict=True)}
                return np.any([is_broken(book, rule, values) for rule in rules], axis=0)

            return None if (row := witness(free, codes, rules, breaks)) is None else row[None]

        return _Property(title, free, [list(range(len(design.inputs)))], rejects, shown)

    def trend(self, name: str, rising: bool, output: str | None) -> _Property:
        """Enough to hold from each code to the next. Classes are in the order of their labels."""
        inputs, count = self.design.inputs, len(self.design.inputs)
        numbers = [column.name for column in self.book.columns.values() if not (column.is_output or column.labels)]
        names = [port.name for port in self.design.outputs]
        for wanted, known, what in (
            (name, numbers, "an input that is a number"),
            (output or names[0], names, "an output"),
        ):
            if not found_name(wanted, known):
                raise InputError(f"{wanted!r} is not {what}. {suggestion(wanted, known)}")
        name, result = found_name(name, numbers), names.index(found_name(output or names[0], names))
        own = next((k for k, port in enumerate(inputs) if port.name == name), None)
        free = [*inputs, inputs[own]] if own is not None else [*inputs]
        reads = [list(range(count)), [count if k == own else k for k in range(count)]]

        def rejects(builder: Builder, wires: list[Wire], _: bool) -> int:
            low, high = (wires[len(free) + copy * len(self.outputs) + result].place for copy in (0, 1))
            falls = [builder.compare(builder.sum([(low, 1), (high, -1)] if rising else [(low, -1), (high, 1)]), 1)]
            if own is not None:
                step = builder.sum([(wires[count].place, 1), (wires[own].place, -1)])
                falls += [builder.compare(step, 1), builder.negate(builder.compare(step, 2))]
                falls.append(builder.compare(wires[own].place, inputs[own].value_codes[0]))
            return builder.joined("and", falls)

        def shown(codes: list[int], results: Array) -> Array | None:
            rows = np.array([[free[k].typical(codes[k]) for k in copy] for copy in reads])
            return rows if (results[0, result] - results[1, result]) * (1 if rising else -1) > 0 else None

        title = f"{names[result]} never {'falls' if rising else 'rises'} as {name} rises"
        return _Property(title, free, reads, rejects, shown)

    def verdict(self, own: _Property) -> Proof:
        """A counterexample counts only once Verilator has shown it too."""
        working(f"prove: {own.title}")
        end = time.monotonic() + self.limit_s
        reason = "it fails only for codes on which no value was found to break it"
        for surely in (False, True):
            try:
                codes = rejected_row(
                    self.core, self._checker(own, surely), own.reads, max(end - time.monotonic(), 1e-3)
                )
            except TimeLimitError:
                return {"property": own.title, "verdict": "unknown", "reason": f"no answer in {self.limit_s:g} s"}
            if codes is None and not surely:
                return {"property": own.title, "verdict": "proved"}
            if codes is None:
                break
            rows = np.array([[codes[k] for k in copy] for copy in own.reads], np.int64)
            try:
                results = rtl_engine(self.verilog, self.ports, self.program)(rows)
            except CheckError as error:
                return {"property": own.title, "verdict": "unknown", "reason": str(error).rstrip(".")}
            if any(code > port.value_codes[1] for row in results for port, code in zip(self.outputs, row, strict=True)):
                return {"property": own.title, "verdict": "unknown", "reason": "an output's code stands for no label"}
            if (values := own.shown(codes, results)) is not None:
                example = [
                    {"inputs": described(own.free[: len(row)], row)}
                    | {"outputs": described(self.design.outputs, answer), "codes": given.tolist()}
                    for row, answer, given in zip(values, self.design.decode(results), rows, strict=True)
                ]
                return {"property": own.title, "verdict": "counterexample", "counterexample": example}
            reason = "the solver found inputs that might break it, and they do not in simulation"
        return {"property": own.title, "verdict": "unknown", "reason": reason}

    def _checker(self, own: _Property, surely: bool) -> tuple[str, dict[str, Any]]:
        ports = [*own.free, *self.outputs * len(own.reads)]
        builder, real = IntegerBuilder([port.code_range for port in ports]), Builder()
        wires = [Wire(builder.input(k), port, k >= len(own.free)) for k, port in enumerate(ports)]
        legal = [CodeGates(builder, {}).is_legal(wire) for wire in wires]
        fails = builder.joined(
            "or", [own.rejects(builder, wires, surely), *map(builder.negate, legal[len(own.free) :])]
        )
        checker = Design(
            name="checker_1" if self.core[1]["top"] == "checker_0" else "checker_0",
            inputs=tuple(replace(port, name=f"x{k}") for k, port in enumerate(ports)),
            outputs=(_SATURATED,),
            real=real.graph([real.const(0)]),
            integer=builder.graph([builder.joined("and", [fails, *legal[: len(own.free)]])]),
        )
        core = Pipeline(checker, period_ns=1e6)
        return to_verilog(core), describe_ports(core)


def _rulebook(design: Design, unread: dict[str, list[str] | None]) -> Rulebook:
    """The design's own rules, over its ports, the table's other columns, and `saturated`."""
    knowledge = stored_in(design, Knowledge) or Knowledge()
    columns = {name: Known(name=name, labels=tuple(labels) if labels else None) for name, labels in unread.items()}
    columns |= {port.name: Known.of_port(port, is_output=True) for port in design.outputs}
    columns |= {port.name: Known.of_port(port) for port in design.inputs}
    columns |= {column.name: column for column in knowledge.columns}
    if not found_name(_SATURATED.name, [*columns, *knowledge.predicates, *knowledge.functions]):
        columns[_SATURATED.name] = Known.of_port(_SATURATED, is_output=True)
    return Rulebook(knowledge.model_copy(update={"columns": tuple(columns.values())}))


def _unread_port(column: Known, rules: Sequence[Formula]) -> Port:
    """A column that the circuit does not read can hold anything."""
    if column.labels:
        return Port.category(column.name, column.labels, gaps=True)
    atoms = [atom for atom in comparisons_of(column.name, rules) if len(atom.terms) == 1]
    span = column.mean - column.deviation, column.mean + column.deviation
    return dividing_port(column.name, span, column.deviation / 16, atoms, gaps=True, most_bits=24)
