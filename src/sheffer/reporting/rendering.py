"""Filling the templates. Users' text is escaped, in Markdown and in HTML."""

import re
from functools import cache, partial
from typing import Any

from jinja2 import Environment, PackageLoader, select_autoescape
from markupsafe import Markup

from sheffer.cells import Design
from sheffer.reporting import text
from sheffer.reporting.answers import answers
from sheffer.reporting.mathml import typeset
from sheffer.reporting.text import Report


def _for_markdown(words: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~#!$])", r"\\\1", text.printable(words))


def _marked(pattern: str, tag: str, words: str) -> Markup:
    """Escaped, with that tag around each match's one group."""
    parts = re.split(pattern, text.printable(words))
    return Markup().join(Markup("<{0}>{1}</{0}>").format(tag, own) if k % 2 else own for k, own in enumerate(parts))


@cache
def _environment() -> Environment:
    found = Environment(
        loader=PackageLoader("sheffer.reporting"),
        autoescape=select_autoescape(["html.j2"]),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    found.filters |= {"text": _for_markdown, "code": text.printable, "typeset": typeset}
    found.filters |= {"figure": text.figure, "bound": text.bound_text, "verdict": text.verdict}
    found.filters |= {"code_text": text.code_text, "proof_line": text.proof_line, "place": text.place_text}
    found.filters |= {"whole": "{:,.0f}".format, "code_range": text.range_text}
    found.filters["commands"] = partial(_marked, r"`(sheffer \w+)`", "code")
    found.filters["connectives"] = partial(_marked, r"(?<= )(if|and|or|xor)(?= )", "b")
    return found


def rendered(template: str, report: Report, design: Design, **more: Any) -> str:
    """A template sees the report's keys as names of its own."""
    shared = {"design": design, "summary": text.summary(report), "ports": text.wired_ports(report, design)}
    return _environment().get_template(f"{template}.j2").render({**report, "answers": answers(report)} | shared | more)
