"""How much a guide has to say in a classifier's lessons."""

import math

import numpy as np

from sheffer.cells.kinds import Array
from sheffer.data.dataset import Rows
from sheffer.logic.rows import row_truths
from sheffer.model.logic.guide import Guide
from sheffer.model.preparation import Model

_TRUST = 30  # in validation rows that would all speak for the guide
_OWN_ROWS = 0.2
_DECISIVE = 0.4  # a gain in some rule's truth


class Advice:
    """The guide has the say that the validation rows give it, and all of it where only it follows a rule."""

    def __init__(self, guide: Guide, teacher: Model) -> None:
        self.guide, self.teacher, data = guide, teacher, guide.data
        x, y = data.validation.x[:5000, : len(data.features)], data.validation.y[:5000]
        guided, plain = (model(x)[np.arange(len(y)), y] for model in (guide, teacher))
        best = max(np.linspace(0, 1, 11), key=lambda say: np.log(say * guided + (1 - say) * plain + 1e-3).sum())
        self.say = (best * len(y) + _TRUST) / (len(y) + _TRUST)
        self.share = _OWN_ROWS + (1 - 2 * _OWN_ROWS) * len(data.unlabelled) / (len(data.unlabelled) + len(data.train))

    def lessons(self, rows: Array, random: np.random.Generator) -> tuple[Array, Array]:
        """The rows, a share of which give way to unlabelled and made-up ones, and the opinions of them."""
        rows, places = rows.copy(), random.permutation(len(rows))[: math.ceil(self.share * len(rows))]
        opinions = self.say * self.guide(rows) + (1 - self.say) * self.teacher(rows)
        rows[places], opinions[places], _ = self._made_up(len(places), random)
        return rows, opinions

    def checks(self, random: np.random.Generator) -> Rows:
        """Rows on which a rule changes the answer. Without them, the choice would drop it to save LUTs."""
        made, opinions, changed = self._made_up(4096, random)
        chosen = np.flatnonzero(changed)[: round(min(changed.mean(), _OWN_ROWS) * len(self.guide.data.validation))]
        return Rows(made[chosen], opinions[chosen].argmax(axis=1))

    def _made_up(self, count: int, random: np.random.Generator) -> tuple[Array, Array, Array]:
        guide, book = self.guide, self.guide.book
        whole = guide.made_up(count, random)
        rows = whole[:, : len(guide.data.features)]
        guided, plain = guide(rows), self.teacher(rows)
        own, other = (
            np.array([row_truths(book, rule, guide.values(whole, opinions))[1] for rule in book.formulas])
            for opinions in (guided, plain)
        )
        gain = (own - other).max(axis=0)
        say = np.clip(gain / _DECISIVE, self.say, 1)[:, None]
        changed = (gain >= _DECISIVE) & (guided.argmax(axis=1) != plain.argmax(axis=1))
        return rows, say * guided + (1 - say) * plain, changed
