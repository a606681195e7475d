"""Formulas: parsing, translation to EML cells, compiling to a Design, and printing."""
