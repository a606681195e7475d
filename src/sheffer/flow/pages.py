"""Gathering what report.html and a notebook show, from a folder or from a Design alone."""

from contextlib import suppress
from typing import Any

from sheffer.cells import Design
from sheffer.cells.estimate import map_design
from sheffer.cells.lowering import PLAIN
from sheffer.cells.technology import ECP5, technology_of
from sheffer.errors import InputError
from sheffer.flow import recipes
from sheffer.flow.exporting import stored_cut
from sheffer.flow.stages import HTML, MARKDOWN, TEST_ROWS, TEST_TARGETS, stored_array
from sheffer.reporting.anatomy import anatomy_of
from sheffer.reporting.charts import front_plot
from sheffer.reporting.comparison import compared
from sheffer.reporting.diagram import diagram_of
from sheffer.reporting.instantiation import instantiation
from sheffer.reporting.rendering import rendered
from sheffer.reporting.rules import has_rules, rules_of
from sheffer.reporting.text import Report
from sheffer.workspace import DESIGN, Workspace, digest

_EVIDENCE = ("rtl/", "tb/", "program.bin", "board/", "bitstream/")
_MOST_DRAWN_CELLS = 5000  # A notebook should not wait for a larger design to be lowered.


def write_pages(space: Workspace, *, are_wanted: bool) -> None:
    """Pages that are there already are kept in step with report.json."""
    for name, page in ((MARKDOWN, lambda: rendered(MARKDOWN, space.report, space.design)), (HTML, lambda: html(space))):
        if (are_wanted or space.has(name)) and (space.is_changed() or not space.is_intact(name)):
            space.write(name, page())


def html(space: Workspace, *, is_served: bool = False, row_count: int = 0) -> str:
    report, design = space.report, space.design
    hashes = report.get("recipe", {}).get("sha256", {}) | {DESIGN: space.design_digest()}
    hashes |= {name: digest(space.read(name)) for prefix in _EVIDENCE for name in space.names(prefix)}
    more = {"hashes": hashes, "recipe": recipes.recipe_of(report), "is_served": is_served, "row_count": row_count}
    with suppress(InputError):  # It has not been exported.
        ports = space.rtl()[1]
        more |= {"core": ports, "instantiation": instantiation(ports)} | _stages(space)
    if (rows := stored_array(space, TEST_ROWS)) is not None and len(rows):
        more["comparison"] = compared(design, rows, stored_array(space, TEST_TARGETS))
    if front := report.get("front"):
        metric = report["job"].get("metric") or report["score"]["metric"]
        title = {"nrmse": "NRMSE", "f1": "F1"}.get(metric, metric.replace("_", " "))
        more["front_plot"] = front_plot(front, "validation", f"validation {title}")
    elif tried := report.get("tried"):
        more["front_plot"] = front_plot(tried, "share_of_target", "error, as a share of the target", target=1)
    return rendered(HTML, report, design, **more)


def _stages(space: Workspace) -> dict[str, Any]:
    if not (cut := stored_cut(space)):
        return {}
    technology, timing = technology_of(space.report["export"]["for"][0]), space.report.get("timing", {})
    anatomy = anatomy_of(space.design, cut.mapped, cut.stages, technology)
    plain = cut.uncorrected(technology)
    routed = [1000 / timing["fmax_mhz"]] if timing and cut.latency == 1 else timing.get("stage_ns", [])
    routed = routed if len(routed) == cut.latency and "board" not in space.report else []
    slowest = plain.slowest_stage(routed)
    return {
        "diagram": diagram_of(anatomy),
        "kinds": anatomy.area_by_kind(),
        "estimated_ns": [own + cut.register_ns for own in plain.logic_ns()],
        "routed_ns": routed,
        "slowest": slowest,
        "path": anatomy.steps(plain.longest_path(slowest)),
    }


def notebook_html(design: Design, report: Report) -> str:
    """The report may be empty."""
    more: dict[str, Any] = {}
    if "rules" not in report and has_rules(design.model()):
        more["rules"] = rules_of(design.model())
    if len(design.integer.cells) <= _MOST_DRAWN_CELLS and "fabric" not in report:
        mapped = map_design(design, PLAIN)
        anatomy = anatomy_of(design, mapped, [0] * len(mapped.costs), ECP5)
        more |= {"diagram": diagram_of(anatomy), "luts": mapped.luts(ECP5)}
    return rendered("notebook.html", report, design, **more)
