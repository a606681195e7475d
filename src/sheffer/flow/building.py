"""From trained designs to the first that meets its budget and its clock in real synthesis."""

from collections.abc import Callable, Iterable

from sheffer.flow import exporting, measuring
from sheffer.flow.closing import closed
from sheffer.hdl.schedule import Schedule
from sheffer.progress import step
from sheffer.project import Hardware
from sheffer.synthesis import Timing
from sheffer.workspace import Workspace


def first_that_fits[Choice](
    space: Workspace, choices: Iterable[Choice], adopt: Callable[[Choice], None], options: Hardware
) -> Choice:
    """``adopt`` makes a choice the workspace's design."""
    with step("export and synth"):
        for choice in choices:
            adopt(choice)
            if (luts := _implemented(space, options)) is None and not measuring.is_too_slow(space, options):
                break
        measuring.check_budget(luts or 0, options)
        measuring.check_clock(space, options)
    return choice


def _implemented(space: Workspace, options: Hardware) -> int | None:
    """Export and measure, in as many stages as the clock takes. Returns the LUTs if they are too many."""

    def routed(cut: Schedule) -> Timing | None:
        exporting.write_rtl(space, options, cut)
        timing = space.report.get("timing") if measuring.measure(space, options) is None else None
        return Timing(tuple(timing["fmax_by_seed"]), "", tuple(timing.get("stage_ns", ()))) if timing else None

    cut, settled = None, [exporting.goal(options), options.placements]
    if not options.grid and space.report.get("export", {}).get("closed") != settled:
        cut = closed(exporting.first_cut(space.design, options), exporting.clock_mhz(options), routed)
        exporting.write_rtl(space, options, cut)
        if luts := measuring.measure(space, options):
            return luts
    exporting.export(space, options)
    space.report["export"]["closed"] = settled
    return measuring.measure(space, options)
