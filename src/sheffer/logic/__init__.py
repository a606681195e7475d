"""First-order rules: their syntax, their fuzzy and exact meanings, and their circuits. It needs no torch."""
