"""The options that state what a user knows: predicates, functions, rules, and the logic that they are read in."""

import re
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from sheffer.options import Strict

MOST_RULES = 1000
_SPELLINGS = {"gödel": "godel", "goedel": "godel", "łukasiewicz": "lukasiewicz", "harmonicmean": "hmean"}
_SPELLINGS |= {"harmonic": "hmean", "prod": "product"}


class Logic(Strict):
    """A t-norm, and how each quantifier aggregates. `exists` is the dual of the `forall` of the same name."""

    tnorm: Literal["product", "godel", "lukasiewicz"] = "product"
    forall: Literal["mean", "hmean", "pmean", "min"] = "pmean"
    exists: Literal["mean", "hmean", "pmean", "max"] = "max"
    p: float = Field(default=2.0, ge=1, le=20)

    @field_validator("tnorm", "forall", "exists", mode="before")
    @classmethod
    def _any_logic_spelling(cls, name: Any, info: Any) -> Any:
        word = re.sub(r"[-_\s]", "", str(name).lower())
        return "max" if (info.field_name, word) == ("exists", "min") else _SPELLINGS.get(word, word)


class Symbol(Strict):
    """A learned function or predicate. In a table it reads the ``neural`` columns of ``arity`` rows."""

    neural: tuple[str, ...] = ()
    hidden: int = Field(default=8, ge=1, le=256)
    arity: int = Field(default=1, ge=1, le=3)

    @field_validator("neural", mode="before")
    @classmethod
    def _one_column_or_many(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names


class Predicate(Symbol):
    """Learned, or else true ``when`` a condition is."""

    when: str | None = None
    trainable: bool = False

    @model_validator(mode="before")
    @classmethod
    def _bare_condition(cls, fields: Any) -> Any:
        return {"when": fields} if isinstance(fields, str) else fields

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.when is not None and (self.neural or self.arity > 1):
            raise ValueError("a predicate has either `when`, or `neural` and `arity`")
        return self


class Rule(Strict):
    rule: str
    must: bool = False
    weight: float = Field(default=1.0, gt=0, le=1e6)
    name: str | None = None

    @property
    def title(self) -> str:
        return self.name or " ".join(self.rule.split())

    @model_validator(mode="before")
    @classmethod
    def _bare_rule(cls, fields: Any) -> Any:
        return {"rule": fields} if isinstance(fields, str) else fields


def statement(entry: Any) -> Any:
    """YAML takes the colon of `forall x: ...` for that of a mapping. This joins the two sides again."""
    if isinstance(entry, dict) and len(entry) == 1:
        ((start, rest),) = entry.items()
        if isinstance(rest, str) and re.search(r"(?i)\b(for ?all|exists)\s|[∀∃]", str(start)):
            return f"{start}: {rest}"
    return entry


def _listed(rules: Any) -> list[Any]:
    rules = statement(rules)
    if isinstance(rules, dict) and "rule" not in rules:
        return [{"name": name} | (rule if isinstance(rule, dict) else {"rule": rule}) for name, rule in rules.items()]
    return [statement(rule) for rule in (rules if isinstance(rules, list | tuple) else [rules])]


class RuleOptions(Logic):
    """``alpha`` is the share of the plain loss, and ``lambda_`` the weight of the rules against the labels."""

    predicates: dict[str, Predicate] = Field(default_factory=dict)
    functions: dict[str, Symbol] = Field(default_factory=dict)
    rules: tuple[Rule, ...] = Field(default=(), max_length=MOST_RULES)
    alpha: float = Field(default=0.2, ge=0, le=1)
    lambda_: float = Field(default=3.0, ge=0, le=1e6)

    @model_validator(mode="before")
    @classmethod
    def _gathered(cls, fields: Any) -> Any:
        """`rule` and `must` add to `rules`, so that the command line never drops a file's must-rule."""
        if not isinstance(fields, dict):
            return fields
        fields = {"lambda_" if key == "lambda" else key: value for key, value in fields.items()}
        rules = _listed(fields.pop("rules", ())) + _listed(fields.pop("rule", ()))
        rules += [
            (rule if isinstance(rule, dict) else {"rule": rule}) | {"must": True}
            for rule in _listed(fields.pop("must", ()))
        ]
        return fields | ({"rules": rules} if rules else {})
