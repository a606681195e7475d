"""A report in words: the lines that the terminal and both pages share."""

import re
from collections.abc import Mapping
from decimal import ROUND_CEILING, Context
from typing import Any

from sheffer.cells import Design, Port
from sheffer.cells.names import wire_names
from sheffer.cells.ports import in_words, point_text

Report = Mapping[str, Any]
_LONGEST_LAW = 300
_MODELS = {
    "law": "a short formula",
    "pieces": "thresholds that switch between formulas",
    "network": "a network of EML cells",
    "hybrid": "a dense trunk and its head",
}
_MAIN_CELLS = {"_LC$|COMB|^LUT4": "logic cells", "RAM$|DP16KD": "block RAMs", "DSP|MULT": "DSPs"}


def figure(number: float | None, spec: str = ".3g") -> str:
    return "undefined" if number is None else format(number, spec)


def place_text(inputs: Mapping[str, float]) -> str:
    return printable(point_text(inputs, inputs.values()))


def rounded_up(bound: float) -> str:
    """To three figures, so that it is still a bound."""
    return f"{float(Context(prec=3, rounding=ROUND_CEILING).create_decimal(repr(bound))):g}"


def bound_text(bound: Mapping[str, Any]) -> str:
    units = {"abs_error": "absolute", "rel_error": "relative", "share_of_target": "of the target"}
    known = [f"{rounded_up(bound[key])} {unit}" for key, unit in units.items() if bound.get(key) is not None]
    return ", ".join(known) or "none"


def main_cells(board: Mapping[str, Any]) -> list[tuple[str, int, int]]:
    """Of the part's logic, RAM and DSPs: how many the whole top takes, and how many there are."""
    return [
        (word, used, there)
        for pattern, word in _MAIN_CELLS.items()
        for kind, (used, there) in board["use"].items()
        if re.search(pattern, kind)
    ]


def verdict(law: Mapping[str, Any]) -> str:
    words = {"exact": "an exact fit", "noise": "no pattern is left in its errors", "approximation": "an approximation"}
    return f"{words[law['fit']]}; NRMSE {law['validation']:.2g} on the validation rows"


def proof_line(proof: Mapping[str, Any]) -> str:
    rows = [
        f"{in_words(row['inputs']) or 'any row'} gives {in_words(row['outputs'])}"
        for row in proof.get("counterexample", ())
    ]
    detail = "; ".join(rows) or proof.get("reason") or "on the design as a pipeline" * (proof["on"] == "design")
    return f"{proof['verdict']}: {proof['property']}" + f" ({detail})" * bool(detail)


def _spread(scores: Mapping[str, Any]) -> str:
    names = {"auc": "AUC", "f1": "F1", "nrmse": "NRMSE", "r2": "R²"}
    return ", ".join(
        f"{names.get(name, name.replace('_', ' '))} {own['mean']:.3f} ± {own['std']:.3f}"
        for name, own in scores.items()
    )


def _coverage(coverage: Mapping[str, Any]) -> str:
    if coverage["exhaustive"]:
        return "every input code"
    kinds = {name.replace("_", " "): own for name, own in coverage.items() if name != "exhaustive"}
    counts = ", ".join(f"{own['shown']:,} of {own['faults']:,} in {name}" for name, own in kinds.items())
    return f"faults that would show: {counts}" if counts else "corners and random codes"


def summary(report: Report) -> dict[str, str]:
    """One line for each step that has run."""
    lines = {}
    if score := report.get("score"):
        if score["metric"] == "accuracy":
            lines["Score"] = f"accuracy {score['fixed']:.2%} (float model {score['float']:.2%})"
            if "f1" in score:
                lines["Score"] += f", balanced accuracy {score['balanced_accuracy']:.2%}, F1 {score['f1']:.3f}"
        else:
            lines["Score"] = (
                f"NRMSE {figure(score['fixed'])} (float model {figure(score['float'])}), "
                f"R² {figure(score['r2'], '.6g')}"
            )
        lines["Score"] += f" on {score['rows']:,} test rows"
    if folds := report.get("folds"):
        lines[f"{folds['count']} folds"] = _spread(folds["circuit"])
        lines |= {"Its guide": _spread(folds["guide"])} if "guide" in folds else {}
    if relations := report.get("relations"):
        counts = [f"{name}: {own['stated']:,} stated, {own['inferred']:,} inferred" for name, own in relations.items()]
        lines["Relations"] = "; ".join(counts)
    if rules := report.get("logic", {}).get("rules"):
        least = min(rules, key=lambda rule: rule["after"])
        lines["Rules"] = f"{len(rules)}; the least satisfied, at {least['after']:.3f}, is {least['rule']}"
        if (musts := sum(rule.get("must", 0) for rule in rules)) and "proofs" not in report:
            lines["Must-rules"] = f"{musts} built in, and not yet proved: run `sheffer prove`"
    for number, proof in enumerate(report.get("proofs", []), 1):
        lines[f"Proof {number}"] = proof_line(proof)
    for law in report.get("laws", []):
        title = f" of {printable(law['name'])}" * (len(report["laws"]) > 1)
        text = printable(law["formula"]) if len(law["formula"]) <= _LONGEST_LAW else "see the report"
        lines[f"Law{title}"] = f"{text} ({verdict(law)})"
    if models := report.get("models"):
        lines["Circuit"] = ", ".join(_MODELS[kind] for kind in dict.fromkeys(models))
    for output in report.get("error", []):
        title, bound = f" of {printable(output['name'])}" * (len(report["error"]) > 1), output["bound"]
        lines[f"Error{title}"] = (
            f"at worst {output['worst']['abs_error']:.3g}, at {place_text(output['worst']['at'])}; relative: median "
            f"{figure(output['median_rel_error'])}, 99th percentile {figure(output['p99_rel_error'])}"
        )
        lines[f"Bound{title}"] = f"{bound_text(bound)}, by {bound['method']}"
    if len(front := report.get("front", [])) > 1 and "point" in front[0]:
        lines["Front"] = (
            f"{len(front)} sizes, from {front[0]['lut4']} to {front[-1]['lut4']} LUT4; `sheffer pick` takes another"
        )
    if trees := report.get("pure"):
        lines["Pure form"] = f"{sum(tree['nodes'] for tree in trees):,} eml node(s), in pure.txt and pure.rpn"
    if fabric := report.get("fabric"):
        lines["Fabric"] = (
            f"one row each {fabric['interval_cycles']} clock(s) on {fabric['tiles']} tiles of "
            f"{fabric['word_bits']} bits; {fabric['instructions']} instructions on {fabric['tiles_used']} tile(s) fill "
            f"{fabric['slot_use']:.0%} of the slots"
        )
    if simulation := report.get("simulation"):
        lines["Simulation"] = f"{simulation['mismatches']} mismatches in {simulation['vectors']:,} vectors"
        if serial := simulation.get("serial_vectors"):
            lines["Simulation"] += f", and in {serial} through the serial shell"
        lines["Simulation"] += "; also in Icarus" * ("icarus" in simulation)
        if netlist := simulation.get("netlist"):
            lines["Simulation"] += f"; also on the netlist of {netlist['recipe'].split()[0]}"
        if coverage := simulation.get("coverage"):
            lines["Coverage"] = _coverage(coverage)
    if waves := report.get("waves"):
        lines["Waves"] = "waves.vcd, of rows {} to {} of tb/vectors.csv".format(*waves["rows"])
    if area := report.get("area"):
        luts = f"{area['lut4']} LUT{6 if 'vivado' in report else 4}"
        lines["Area"] = f"{luts}, {area['ff']} FF, {area['bram']} block RAM, {area['dsp']} DSP on {area['part']}"
    elif estimate := report.get("estimate"):
        lines["Area"] = f"about {estimate['lut4']} LUT4 (estimated)"
    if vivado := report.get("vivado"):
        lines["Timing"] = f"unknown: {vivado['script']} is written, and has not been run"
    if area and (timing := report.get("timing")):
        lines["Latency"] = (
            f"{timing['latency_ns']:.2f} ns: {timing['latency_cycles']} cycle(s) at {timing['fmax_mhz']:.1f} MHz"
        )
        lines["Area x latency"] = f"{area['lut4'] * timing['latency_ns']:,.0f} LUT4·ns"
    if board := report.get("board"):
        lines["Board"] = (
            f"{board['bitstream']} for the {printable(board['title'])}, at {board['clock_mhz']:g} MHz and "
            f"{board['baud']:,} baud; not run on a board"
        )
        lines["Use of the part"] = ", ".join(f"{used} of {there} {kind}" for kind, used, there in main_cells(board))
    return lines


def printable(text: object) -> str:
    return "".join(character if character.isprintable() else " " for character in str(text))


def wired_ports(report: Report, design: Design) -> list[tuple[str, Port]]:
    """Each input and output, after the place where the core carries it."""
    wires = wire_names("in", design.inputs) + wire_names("out", design.outputs)
    if fabric := report.get("fabric"):
        places = [(side, *place) for side in ("in", "out") for place in fabric[f"places_{side}"]]
        wires = [f"lanes_{side}, lane {lane}, slot {slot}" for side, lane, slot in places]
    return list(zip(wires, design.inputs + design.outputs, strict=True))


def code_text(port: Port) -> str:
    """What a port's codes stand for."""
    parts = [", ".join(port.labels) if port.labels else f"offset {port.offset:.12g}, step {port.step:.12g}"]
    parts += [f"floating point with {port.mantissa_bits} mantissa bits"] * bool(port.mantissa_bits)
    if port.missing_code is not None:
        declared = " or ".join(map(str, port.missing_values or ()))
        parts.append(f"{port.missing_code} is missing" + f", as is a value of {declared}" * bool(declared))
    return "; ".join(parts)


def range_text(port: Port) -> str:
    """The values that a port for numbers takes with no clipping."""
    return "" if port.labels else "{:.6g} to {:.6g}".format(*port.span)
