"""Measured circuits side by side: their figures, which of them no other beats, and a plot of that."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

Row = Mapping[str, Any]


def figures_of(report: Row) -> dict[str, Any]:
    """Of a built folder. For a table, choose by ``validation``, and quote the test rows' ``score``."""
    score, area, timing = report.get("score", {}), report["area"], report.get("timing", {})
    metric = report["job"].get("metric") or score.get("metric")
    chosen = next((point["validation"] for point in report.get("front", ()) if point["chosen"]), None)
    return {
        "fpga": area["part"],
        "metric": metric,
        "validation": chosen,
        "score": score.get(metric, score.get("fixed")),
        **{key: area[key] for key in ("lut4", "ff")},
        **{key: timing.get(key) for key in ("latency_cycles", "fmax_mhz", "latency_ns")},
    }


def _losses(row: Row) -> list[float]:
    score = row["score"] if row["validation"] is None else row["validation"]
    losses = [(score or 0) * (1 if row["metric"] == "nrmse" else -1), row["lut4"], row["latency_ns"] or 0]
    return [*losses, -(row["fmax_mhz"] or 0)] if "clock_mhz" in row else losses


def on_front(rows: Sequence[Row]) -> list[bool]:
    """Whether no other on its FPGA is as good in score, area and latency, and in Fmax where clocks were asked for."""
    done = [(row["fpga"], _losses(row)) for row in rows if not row["error"]]

    def is_beaten(row: Row) -> bool:
        own = _losses(row)
        rivals = (other for fpga, other in done if fpga == row["fpga"] and other != own)
        return any(all(a <= b for a, b in zip(other, own, strict=True)) for other in rivals)

    return [not row["error"] and not is_beaten(row) for row in rows]


def draw_fronts(axes: Any, series: Mapping[str, Sequence[tuple[float, float, bool]]], *, is_error: bool) -> None:
    """Each series has points of cost, score, and whether on its front. Those that are not are hollow."""
    from matplotlib.ticker import LogLocator

    for number, (name, points) in enumerate(series.items()):
        style = {"color": f"C{number}", "marker": "os^Dv"[number % 5], "linestyle": ""}
        for is_on, look in ((True, {"label": name}), (False, {"markerfacecolor": "none", "alpha": 0.6})):
            own = [point for point in points if point[2] == is_on]
            axes.plot([max(point[0], 1) for point in own], [point[1] for point in own], **style, **look)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, high / 3), max(high, 1.5 * low))  # so that a tick is in view
    axes.xaxis.set_minor_locator(LogLocator(subs=(2, 5)))
    axes.xaxis.set_minor_formatter("{x:,.0f}" if high < 30 * low else "")
    if is_error and all(point[1] > 0 for points in series.values() for point in points):
        axes.set_yscale("log")
    axes.grid(alpha=0.25)


def sweep_plot(rows: Sequence[Row]) -> bytes:
    """The score against area, and against latency, as a PNG file."""
    from matplotlib.figure import Figure

    done = [row for row in rows if not row["error"]]
    figure, metric = Figure((10, 4.2), layout="constrained"), done[0]["metric"] if done else None
    for axes, key, title in zip(
        figure.subplots(1, 2, sharey=True), ("lut4", "latency_ns"), ("LUT4", "ns"), strict=True
    ):
        series: dict[str, list[tuple[float, float, bool]]] = {}
        for row in (row for row in done if row[key] is not None):
            series.setdefault(row["fpga"], []).append((row[key], row["score"] or 0, row["front"]))
        axes.set_xlabel(title)
        if series:
            draw_fronts(axes, series, is_error=metric == "nrmse")
            axes.legend(fontsize="small")
    figure.axes[0].set_ylabel(f"{metric or 'no score'}, on the test rows")
    figure.suptitle("Filled points are on the front")
    figure.savefig(stored := io.BytesIO(), format="png", dpi=110, metadata={"Software": None})
    return stored.getvalue()
