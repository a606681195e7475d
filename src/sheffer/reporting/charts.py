"""The plots of report.html, as SVG. They hold none of the user's text: that stands beside them."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from markupsafe import Markup

from sheffer.cells.kinds import Array
from sheffer.reporting.fronts import draw_fronts

_GREY, _BLUE, _ORANGE = "#77828e", "#2f7ed8", "#e8751a"
_STYLE: dict[Any, Any] = dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor"), _GREY)
_STYLE |= {"xtick.color": _GREY, "ytick.color": _GREY, "axes.spines.top": False, "axes.spines.right": False}
_STYLE |= {"svg.fonttype": "none", "svg.hashsalt": "sheffer", "legend.frameon": False, "text.usetex": False}


@contextmanager
def _axes() -> Iterator[Any]:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):
        yield Figure((5.4, 3.3)).add_axes((0.16, 0.15, 0.81, 0.75))


def _svg(axes: Any, markerscale: float = 1) -> Markup:
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, markerscale=markerscale)
    stored, metadata = io.StringIO(), dict.fromkeys(("Date", "Creator", "Format", "Type"))
    axes.figure.savefig(stored, format="svg", transparent=True, metadata=metadata)
    return Markup("<svg" + stored.getvalue().partition("<svg")[2])


def front_plot(front: Sequence[Mapping[str, Any]], key: str, title: str, *, target: float | None = None) -> Markup:
    """``key`` is each point's score. With a ``target``, that is an error."""
    with _axes() as axes:
        draw_fronts(axes, {"a size": [(own["lut4"], own[key], True) for own in front]}, is_error=bool(target))
        (chosen,) = (own for own in front if own["chosen"])
        ring = {"marker": "o", "markersize": 14, "markeredgewidth": 2.5, "markerfacecolor": "none", "linestyle": ""}
        axes.plot(max(chosen["lut4"], 1), chosen[key], color=_ORANGE, label="chosen", gid="chosen", **ring)
        if target:
            axes.axhline(target, color=_GREY, linestyle="--", linewidth=0.8, label="target")
            low, high = axes.get_ylim()
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("{x:g}" if high < 5 * low else "")
        axes.set(xlabel="LUT4, estimated", ylabel=title)
        return _svg(axes)


def error_plot(reference: Array, errors: Mapping[str, Array], against: str) -> Markup:
    """The circuit's errors come first, and any others are drawn over them."""
    with _axes() as axes:
        axes.axhline(0, color=_GREY, linewidth=0.6)
        for (name, own), colour, size in zip(errors.items(), (_BLUE, _ORANGE), (4, 2.5), strict=False):
            axes.plot(reference, own, ".", color=colour, markersize=size, markeredgewidth=0, label=name)
        axes.set(xlabel=against, ylabel="error")
        axes.locator_params(nbins=6)
        axes.ticklabel_format(scilimits=(-3, 5))
        axes.grid(alpha=0.25)
        return _svg(axes, 3)
