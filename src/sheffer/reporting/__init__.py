"""What a build tells people: scores, rules, report.md and the terminal's summary."""

from sheffer.reporting.rules import rules_of
from sheffer.reporting.scores import against_float, score
from sheffer.reporting.text import markdown, printable, summary

__all__ = ["against_float", "markdown", "printable", "rules_of", "score", "summary"]
