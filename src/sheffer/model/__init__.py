"""Layers, and the trainers that use them. Every path ends in a Design. This is the only room that uses torch."""

from sheffer.model.classifier.network import PredicateNetwork
from sheffer.model.classifier.thresholds import Feature, Thresholds
from sheffer.model.eml import EmlNode, EmlTree, HybridNetwork
from sheffer.model.importing.network import QuantisedNetwork
from sheffer.model.importing.precision import fine_tune, quantised
from sheffer.model.importing.widths import narrowing
from sheffer.model.logic.guide import RuleNetwork, hybrid_loss
from sheffer.model.logic.ruled import RuledNetwork
from sheffer.model.logic.theory import Theory
from sheffer.model.predicates import (
    LogicCore,
    MaximalPredicateLayer,
    MinimalPredicateLayer,
    PredicateNeuron,
    copy_logic,
    freeze_logic,
    harden,
)
from sheffer.model.regressor.hybrids import HybridRegressor
from sheffer.model.regressor.network import EmlNetwork

__all__ = [
    "EmlNetwork",
    "EmlNode",
    "EmlTree",
    "Feature",
    "HybridNetwork",
    "HybridRegressor",
    "LogicCore",
    "MaximalPredicateLayer",
    "MinimalPredicateLayer",
    "PredicateNetwork",
    "PredicateNeuron",
    "QuantisedNetwork",
    "RuleNetwork",
    "RuledNetwork",
    "Theory",
    "Thresholds",
    "copy_logic",
    "fine_tune",
    "freeze_logic",
    "harden",
    "hybrid_loss",
    "narrowing",
    "quantised",
]
