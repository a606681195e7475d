"""Layers, and the trainers that use them. Every path ends in a Design. This is the only room that uses torch."""

from sheffer.model.classifier.network import PredicateNetwork
from sheffer.model.eml import EmlLayer, EmlNetwork, Leaf
from sheffer.model.predicates import Feature, PredicateLayer, Thresholds

__all__ = ["EmlLayer", "EmlNetwork", "Feature", "Leaf", "PredicateLayer", "PredicateNetwork", "Thresholds"]
