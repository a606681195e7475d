"""What a build tells people: scores, rules, the terminal's summary, report.md and report.html."""

from sheffer.reporting.rules import rules_of
from sheffer.reporting.scores import against_float, score
from sheffer.reporting.text import printable, summary

__all__ = ["against_float", "printable", "rules_of", "score", "summary"]
