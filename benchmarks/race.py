"""Sheffer against its peers, at equal accuracy and through one flow."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import contests
from contests import PEERS, QUICK, Contest, product
from matplotlib.figure import Figure
from measuring import Targets, print_head, print_row, run_parts
from scipy.stats import gmean

from sheffer.reporting.fronts import draw_fronts

Results = dict[str, dict[str, Any]]


def raced(entries: Sequence[Contest], quick: bool) -> Results:
    chosen = sorted((own for own in entries if own.name in QUICK or not quick), key=lambda own: not own.is_tuning)
    return {own.name: own.result() | {"half": "tuning" if own.is_tuning else "held out"} for own in chosen}


def ratios(result: dict[str, Any]) -> list[float]:
    """The peers' over ours, as geometric means: area x latency, area, latency, and the first with no luck."""
    pairs = [(match["peer"], match["ours"], match["luck"]) for match in result["matches"]]
    rows = [
        [product(peer) / product(own), peer["lut4"] / max(own["lut4"], 1), peer["ns"] / own["ns"]]
        for peer, own, _ in pairs
    ]
    return gmean([[*row, row[0] / luck] for row, (*_, luck) in zip(rows, pairs, strict=True)]).tolist()


def losses(results: Results) -> list[str]:
    return [
        name
        for name, result in results.items()
        for own in result["matches"]
        if own["short"] or (own["peer"]["lut4"] < own["ours"]["lut4"] and own["peer"]["ns"] < own["ours"]["ns"])
    ]


def summarised(results: Results, kind: str, goal: float, luck: bool) -> Targets:
    columns = 3 + luck
    heads = ("Area × latency", "Area", "Latency", "With no luck, estimated")[:columns]
    print_head(
        kind.title(),
        "Half",
        *heads,
        "Training: ours",
        *(PEERS[peer] for peer in next(iter(results.values()))["sweeps"]),
    )
    for name, result in results.items():
        efforts = [f"{own['seconds']:.0f} s, {own['runs']} runs" for own in result["sweeps"].values()]
        figures = (f"{ratio:.1f}" for ratio in ratios(result)[:columns])
        print_row(name, result["half"], *figures, f"{result['seconds']:.0f} s", *efforts)
    for half in ("tuning", "held out", "all"):
        if rows := [ratios(result) for result in results.values() if half in (result["half"], "all")]:
            means = gmean(rows)
            print_row(
                "**Geometric mean**", half, *(f"**{mean:.1f}**" for mean in means[:columns]), *[""] * (1 + len(efforts))
            )
    yield f"{goal:g} times below the best peer in area × latency", means[0] >= goal
    yield "a quarter of its area", means[1] >= 4
    if luck:
        yield "two thirds of its latency", means[2] >= 1.5
    yield f"no {kind} on which a peer wins on both, or is out of reach", not losses(results)


def print_matches(results: Results, kind: str, score: str, spec: str) -> None:
    print()
    print_head(kind.title(), "Peer", score, "LUT4", "FF", "ns", "Sheffer", "LUT4", "FF", "ns", "Ratio")
    for name, result in results.items():
        for match in result["matches"]:
            peer, ours = (
                [f"{own['test']:{spec}}", f"{own['lut4']:,}", own["ff"], f"{own['ns']:.1f}"]
                for own in (match["peer"], match["ours"])
            )
            ours[0] += ", short of it" * match["short"]
            print_row(
                name, match["peer"]["peer"], *peer, *ours, f"{product(match['peer']) / product(match['ours']):.1f}"
            )


def plot(results: Results, path: Path, score: str) -> None:
    columns = min(len(results), 4 if len(results) % 4 == 0 else 3)
    rows = -(-len(results) // columns)
    figure = Figure((3.2 * columns, 2.7 * rows + 0.4), layout="constrained")
    for axes, (name, result) in zip(figure.subplots(rows, columns, squeeze=False).flat, results.items(), strict=False):
        series = {"sheffer": [(product(own["ours"]), own["ours"]["test"], True) for own in result["matches"]]}
        series["sheffer"] += [(own["estimate"], own["test"], False) for own in result.get("front", ()) if own["lut4"]]
        for peer, sweep in result["sweeps"].items():
            series[PEERS[peer]] = [(product(own), own["test"], True) for own in sweep["points"]]
        draw_fronts(axes, series, is_error=False)
        axes.set_title(f"{name} ({result['half']})", fontsize="medium")
        axes.tick_params(labelsize="small", which="both")
        if score == "NRMSE":
            axes.set_ylim(0, 2 * series["sheffer"][0][1])
    figure.axes[0].legend(fontsize="small")
    figure.supxlabel("LUT4 · ns" + ". Hollow points are estimated" * (score != "NRMSE"))
    figure.supylabel(f"{score} on the test rows")
    figure.savefig(path, dpi=80, metadata={"Software": None})


def reported(results: Results, work: Path, part: str, kind: str, score: str, spec: str, goal: float) -> Targets:
    (work / f"{part}.data.json").write_text(json.dumps(results))
    plot(results, work / f"{part}.png", score)
    yield from summarised(results, kind, goal, luck=kind == "table")
    print_matches(results, kind, score, spec)


def classifiers(arguments: Any) -> Targets:
    results = raced(contests.tables(arguments.data, arguments.work, arguments.peer_python), arguments.quick)
    return reported(results, arguments.work, "classifiers", "table", "Accuracy", ".1%", 10)


def formulas(arguments: Any) -> Targets:
    results = raced(contests.formulas(arguments.data, arguments.work, arguments.peer_python), arguments.quick)
    return reported(results, arguments.work, "formulas", "equation", "NRMSE", ".4f", 5)


if __name__ == "__main__":
    raise SystemExit(run_parts(classifiers, formulas))
