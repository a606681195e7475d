"""The laws that a search has found, and the choice of the next one to change."""

from sheffer.laws.fitting import Fit

_VISIT_LOSS = 0.12


class Pool:
    """Fits, one of each outline."""

    def __init__(self) -> None:
        self.fits: dict[str, Fit] = {}

    def add(self, fit: Fit, key: str) -> None:
        old = self.fits.get(key)
        if old is None or fit.loss < old.loss - 1e-9:
            fit.visits = old.visits if old and fit.loss > old.loss - 0.05 else 0
            self.fits[key] = fit

    def best(self, rows: float) -> Fit:
        return min(self.fits.values(), key=lambda fit: fit.length(rows))

    def front(self) -> list[Fit]:
        """Each that fits better than all shorter ones."""
        front: list[Fit] = []
        for fit in sorted(self.fits.values(), key=lambda fit: (fit.cost, fit.loss)):
            if not front or fit.loss < front[-1].loss - 1e-6:
                front.append(fit)
        return front

    def parent(self, rows: float, most_cost: float) -> Fit:
        """One that is short for so many rows, and has not been tried too often."""
        if len(self.fits) > 400:
            ranks = [sorted(self.fits, key=lambda key: self.fits[key].length(n))[:60] for n in (5, 20, 80, 1000)]
            kept = {id(fit) for fit in self.front()}
            keys = [key for rank in ranks for key in rank] + [k for k, fit in self.fits.items() if id(fit) in kept]
            self.fits = {key: self.fits[key] for key in keys}
        chosen = min(
            self.fits.values(),
            key=lambda fit: fit.length(rows) + rows * (_VISIT_LOSS * fit.visits + max(fit.cost - most_cost, 0)),
        )
        chosen.visits += 1
        return chosen
