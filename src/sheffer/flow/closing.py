"""Meeting a clock in the fewest stages: route, correct the delay of each stage by what it took, and cut again."""

from collections import Counter
from collections.abc import Callable

from sheffer.hdl.schedule import Schedule
from sheffer.progress import working
from sheffer.reporting.anatomy import counted, hardware_of
from sheffer.synthesis import Timing

_MOST_CUTS = 7
_CUTS_FOR_A_COUNT = 2
_HOPELESS = 1.15
_HOPE = 1.04  # Placement varies by this much, so a cut that is estimated to miss by less is worth a try.


def closed(first: Schedule, clock_mhz: float, routed: Callable[[Schedule], Timing | None]) -> Schedule:
    """Of the cuts that met the clock the shortest, or else the fastest. ``routed`` gives None for one too large."""
    tried, counts, cut, period = list[tuple[Schedule, float]](), Counter[int](), first, 1000 / clock_mhz
    while len(tried) < _MOST_CUTS and (timing := routed(cut)):
        tried.append((cut, timing.fmax_mhz))
        counts[cut.latency] += 1
        working(f"synth: {cut.latency} stage(s) reach {timing.fmax_mhz:.0f} MHz")
        if cut.latency == 1 and timing.fmax_mhz >= clock_mhz:
            break
        known = cut.corrected(cut.ratios(timing.stage_ns or [1000 / timing.fmax_mhz]))
        met = [own.latency for own, fmax in tried if fmax >= clock_mhz]
        fewest = known.fewest_stages(_HOPE * period)
        hopefuls = (known.cut(count) for count in range(fewest, min(met, default=max(fewest, *counts) + 2)))
        fresh = (
            own
            for own in hopefuls
            if counts[own.latency] < _CUTS_FOR_A_COUNT and all(own.stages != other.stages for other, _ in tried)
        )
        hopeless = len(tried) > 1 and not met and max(known.delays) + known.register_ns > _HOPELESS * period
        if hopeless or not (following := next(fresh, None)):
            break
        cut = following
    return min(tried, key=lambda pair: (-min(pair[1], clock_mhz), pair[0].latency), default=(first, 0))[0]


def limit_of(cut: Schedule, stage_ns: list[float]) -> str:
    """A sentence on what the slowest stage holds."""
    stage = cut.slowest_stage(stage_ns)
    parts = [hardware_of(cut.mapped, place) for place in cut.longest_path(stage)]
    if len(parts) <= 1:
        return f"Stage {stage + 1} limits it, with only {parts[0] if parts else 'wires'}, which no register can split."
    return f"Stage {stage + 1} limits it, by a path through {counted(parts)}."
