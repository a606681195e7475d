"""Classifiers: threshold predicates, trees of gates, votes and an argmax."""
