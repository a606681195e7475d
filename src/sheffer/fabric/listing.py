"""A program as text: what each tile does to one row, clock by clock."""

import json
from collections.abc import Sequence

from sheffer.fabric.compiler import Compiled
from sheffer.fabric.instructions import Instruction
from sheffer.fabric.machine import RESULT_DELAY, Join

_HEADER = """\
# {grid.size} tiles, {grid.word_bits}-bit words, one row each {interval} clock(s). Clocks count from a row's first beat.
# Sums wrap at {grid.word_bits} bits, and every word that is read or leaves is known to fit. ~x is -x - 1.
# exp2(u) is 2**(u/{one} + {unit}), and log2 is its inverse.
"""


def listing(compiled: Compiled) -> str:
    design, plan, grid = compiled.design, compiled.schedule, compiled.program.grid
    word, first_out = grid.word, compiled.program.first_out
    names = [f"w{number}" if node.run else f"x{node.port}" for number, node in enumerate(plan.dataflow.nodes)]
    lines = [_HEADER.format(grid=grid, interval=plan.interval, one=1 << word.fraction_bits, unit=word.unit_octave)]
    for number, (port, (lane, slot)) in enumerate(zip(design.inputs, compiled.input_places, strict=True)):
        lines.append(f"{slot:5}  x{number} = {json.dumps(port.name)}, from lane {lane}")
    for tile in range(grid.tiles):
        here = sorted((plan.times[number], number) for number, route in enumerate(plan.routes) if route.tile == tile)
        lines += [f"\ntile {tile // grid.columns},{tile % grid.columns}"] * bool(here)
        for time, number in here:
            run = plan.dataflow.nodes[number].run
            for count, instruction in enumerate(run):
                text = _text(instruction, names, f"{names[number]} {'+=' if count else '='}", word.point)
                lines.append(f"{time - RESULT_DELAY - len(run) + 1 + count:5}  {text}")
    lines.append("")
    for port, node, (lane, slot) in zip(design.outputs, plan.dataflow.outputs, compiled.output_places, strict=True):
        lines.append(f"{first_out + slot:5}  {json.dumps(port.name)} = {names[node]}, on lane {lane}")
    if plan.dataflow.flag is not None:
        lines.append(f"{compiled.program.latency:5}  saturated = {names[plan.dataflow.flag]}")
    return "\n".join(lines) + "\n"


def _text(instruction: Instruction, names: Sequence[str], assigns: str, point: int) -> str:
    a, b = ("0" if node is None else names[node] for node in (instruction.a, instruction.b))
    operation = instruction.operation
    if instruction.gate:
        test = _gate_text(instruction.gate, (a, instruction.weight), (b, instruction.bias))
        truth = f"t = {test}" if instruction.join == Join.START else f"t = t {instruction.join.name.lower()} ({test})"
        return truth + f"; {assigns} {instruction.vote} * t" * bool(instruction.vote or not assigns.endswith("+="))
    if operation.first in ("exp", "log"):
        term = f"{operation.first}2({a})"
    else:
        term = f"max({a}, 0)" if operation.first == "rectified" else a
        factor = b if operation.times_b else instruction.weight
        if operation.fixed_point:
            term = f"({term} * {factor} >> {point})"
        elif factor != 1:
            term = f"{term} * {factor}"
        if operation.plus_b:
            term += f" + {b}"
        elif instruction.bias:
            term += f" {'-' if instruction.bias < 0 else '+'} {abs(instruction.bias)}"
    return f"{assigns} ~({term})" if operation.inverted else f"{assigns} {term}"


def _gate_text(gate: int, *tests: tuple[str, int]) -> str:
    def test(which: int, holds: int) -> str:
        return f"{tests[which][0]} {'>=' if holds else '<'} {tests[which][1]}"

    ones = [case for case in range(4) if gate >> case & 1]
    if len(ones) == 2:
        differing = ones[0] ^ ones[1]
        if differing == 3:
            return f"{test(0, 1)} xor {test(1, ones[0])}"
        return test(2 - differing, ones[0])
    # An AND has one true case. An OR has one false case, and tests for the opposite of that.
    case = ones[0] if len(ones) == 1 else 3 - next(case for case in range(4) if case not in ones)
    return f"{test(0, case & 1)} {'and' if len(ones) == 1 else 'or'} {test(1, case >> 1)}"
