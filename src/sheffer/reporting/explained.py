"""An explanation, as the terminal shows it."""

from collections.abc import Iterator, Mapping
from typing import Any

from sheffer.reporting.text import printable

_LONGEST = 100


def _value(value: object) -> str:
    return "missing" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST else text[:_LONGEST] + " ..."


def explained(row: Mapping[str, Any]) -> str:
    answers = ", ".join(f"{name} = {_value(value)}" for name, value in row["outputs"].items())
    return "".join(f"{printable(line)}\n" for line in (f"Row {row['row']}: {answers}", *_lines(row)))


def reasons(row: Mapping[str, Any]) -> str:
    """The same without its first line, and with the highest scores first."""
    scores = dict(sorted(row.get("scores", {}).items(), key=lambda pair: -pair[1]))
    return "".join(f"{printable(line)[2:]}\n" for line in _lines({**row, "scores": scores}))


def _lines(row: Mapping[str, Any]) -> Iterator[str]:
    for label, score in row.get("scores", {}).items():
        yield f"  {label} scores {score}" + (f", from {row['starts'][label]}" if "starts" in row else "")
        yield from (f"    {own['vote']:+} as {own['rule']}" for own in row.get("votes", ()) if own["class"] == label)
    for name, terms in row.get("terms", {}).items():
        yield f"  {name} is the sum of"
        for text, value in terms.items():
            yield f"    {'undefined' if value is None else _value(value):>12}  {_short(text)}"
        if factors := row["factors"][name]:
            yield "  with the factors"
            yield from (f"    {_value(value):>12}  {_short(text)}" for text, value in factors.items())
    for own in row.get("overrides", ()):
        cause = " and ".join(f"`{title}`" for title in own["rules"]) or "rounding to the rules' port"
        yield f"  Overridden from {_value(own['from'])} to {_value(own['to'])} by {cause}"
    if fired := row.get("fired"):
        yield f"  Tests that hold: {'; '.join(fired)}"
    if held := [f"{name} ({truth:.2f})" for name, truth in row.get("predicates", {}).items() if (truth or 0) >= 0.5]:
        yield f"  Predicates that hold: {', '.join(held)}"
    if rules := row.get("satisfaction"):
        yield "  Satisfaction"
        for title, truth in rules.items():
            yield f"    {truth:.2f}  {title}" if truth is not None else f"    ?     {title} (a column is not given)"
    if flip := row.get("flip"):
        change = f"{flip['relation']} {flip['edge']:.10g}" if "edge" in flip else f"= {_value(flip['to'])}"
        yield f"  {flip['input']} {change} would give {flip['answer']}; it is {_value(row['inputs'][flip['input']])}"
    elif "flip" in row:
        yield "  No change of one input gives another answer"
