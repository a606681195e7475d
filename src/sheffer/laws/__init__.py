"""Finding the law behind measurements. It sees numbers alone."""

from sheffer.laws.finding import Finding, Law, find_law

__all__ = ["Finding", "Law", "find_law"]
