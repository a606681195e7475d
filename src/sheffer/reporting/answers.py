"""The five answers on a report's first screen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from sheffer.parts import DEFAULT_PART, PARTS
from sheffer.reporting.text import Report, figure, main_cells, rounded_up


@dataclass(frozen=True)
class Answer:
    headline: str
    detail: str
    mood: Literal["plain", "good", "bad", "open"] = "plain"


def answers(report: Report) -> dict[str, Answer]:
    return {
        "How accurate": _accuracy(report),
        "How large": _size(report),
        "How fast": _speed(report),
        "Was it verified": _checks(report),
        "Does it fit": _fit(report),
    }


def _accuracy(report: Report) -> Answer:
    if not (score := report.get("score")):
        return Answer("Not scored", "It was made with no test rows.", "open")
    rows = f"on {score['rows']:,} test rows"
    if score["metric"] == "accuracy":
        return Answer(f"{score['fixed']:.1%}", f"accuracy {rows}; balanced, {score['balanced_accuracy']:.1%}")
    more = f"R² {figure(score['r2'], '.6g')}"
    if len(errors := report.get("error", [])) == 1 and (bound := errors[0]["bound"].get("abs_error")) is not None:
        more = f"the error is at most {rounded_up(bound)}"
    return Answer(figure(score["fixed"]), f"NRMSE {rows}; {more}")


def _size(report: Report) -> Answer:
    if area := report.get("area"):
        rest = f"{area['ff']:,} flip-flops, {area['bram']} block RAM, {area['dsp']} DSP"
        return Answer(f"{area['lut4']:,} LUT{6 if 'vivado' in report else 4}", rest)
    if estimate := report.get("estimate"):
        return Answer(f"about {estimate['lut4']:,} LUT4", "Estimated. Run `sheffer synth`.", "open")
    return Answer("Not measured", "Run `sheffer synth`.", "open")


def _speed(report: Report) -> Answer:
    if not (timing := report.get("timing")):
        return Answer(
            "Not timed", "No open tool times this part." if "vivado" in report else "Run `sheffer synth`.", "open"
        )
    cycles, interval, board = timing["latency_cycles"], timing["interval_cycles"], report.get("board")
    mhz = board["clock_mhz"] if board else timing["fmax_mhz"]
    clock = f"the board's {mhz:g} MHz ({timing['latency_ns']:,.1f} ns at Fmax)" if board else f"{mhz:.0f} MHz"
    pace = "every clock" if interval == 1 else f"every {interval} clocks"
    return Answer(f"{1000 * cycles / mhz:,.1f} ns", f"{cycles} cycle{'s' * (cycles > 1)} at {clock}; a row {pace}")


def _checks(report: Report) -> Answer:
    proofs, simulation = report.get("proofs", []), report.get("simulation")
    proved = sum(proof["verdict"] == "proved" for proof in proofs)
    has_musts = any(rule.get("must") for rule in report.get("logic", {}).get("rules", ()))
    logic = f"; {proved} of {len(proofs)} properties proved" if proofs else "; must-rules not yet proved" * has_musts
    if not simulation:
        return Answer("Not simulated", f"Run `sheffer simulate`{logic}.", "bad" if proved < len(proofs) else "open")
    detail = f"{simulation['mismatches']} mismatches in {simulation['vectors']:,} simulated vectors{logic}"
    if proved < len(proofs):
        return Answer("In part", detail, "bad")
    return Answer("In part", detail, "open") if has_musts and not proofs else Answer("Bit for bit", detail, "good")


def _fit(report: Report) -> Answer:
    settings: Mapping[str, Any] = report.get("settings", {})
    part = PARTS[settings.get("part", DEFAULT_PART)]
    if board := report.get("board"):
        kind, used, available = main_cells(board)[0]
        return Answer("Yes", f"{used:,} of {available:,} {kind} on the {board['title']}. Not run on a board", "good")
    if not (area := report.get("area")) or settings.get("board"):
        return Answer("Not checked", "Run `sheffer synth`.", "open")
    return Answer("Yes", f"{area['lut4']:,} of {part.luts:,} LUTs on the {part.title}. No board chosen", "good")
