"""The cheapest circuit that meets an error goal, of several real graphs that mean the same."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from sheffer.cells import Design, Graph, Port, kinds
from sheffer.cells.intervals import TooWideError
from sheffer.cells.kinds import Array
from sheffer.cells.ports import point_text
from sheffer.cells.rewrites import split_eml
from sheffer.cells.technology import ECP5, Technology
from sheffer.cells.words import MOST_WORD_BITS, Word
from sheffer.errors import CheckError, InputError
from sheffer.progress import working
from sheffer.quantise.datapath import Datapath, shared_functions
from sheffer.quantise.goals import Goal, Judge, Trial
from sheffer.quantise.record import Circuit
from sheffer.quantise.search import Candidate, Search
from sheffer.quantise.wires import Variable, box_of
from sheffer.quantise.word_record import word_circuit
from sheffer.threads import in_parallel

_REFINING_WORK = 70_000  # tries times LUTs, which takes a few seconds
_MOST_REFINEMENTS = 240
_RIVALRY = 2000  # LUTs, over all the circuits that are synthesized only to choose among them
_MOST_RIVALS = 6
_CONTENDER = 1.35  # times the best merit, after a first look
_REWEIGHINGS = 3


@dataclass(frozen=True)
class Compiled:
    """A circuit that meets its goal. ``proved`` is each output's share of the tolerance, if there is one."""

    circuit: Circuit
    proved: Array | None
    tried: Sequence[dict[str, float]] = ()
    """This circuit, and those of its search that no other beats in both estimated LUTs and error."""


def _front(chosen: Candidate, searches: Iterable[Search]) -> list[dict[str, float]]:
    tried = [own for search in searches for own in search.candidates]
    front, least = [], math.inf
    for own in sorted(tried, key=lambda own: (round(own.cost.luts), own.error)):
        if own.error < least or own is chosen:
            front.append({"lut4": round(own.cost.luts), "share_of_target": own.error, "chosen": own is chosen})
            least = min(least, own.error)
    return front


class Compiler:
    """An output is a port to keep, or the name of one to choose."""

    def __init__(
        self,
        graphs: Sequence[Graph],
        variables: Sequence[Variable],
        outputs: Sequence[Port | str],
        goal: Goal,
        random: np.random.Generator,
    ) -> None:
        self._graphs, self._variables, self._outputs = list(dict.fromkeys(graphs)), variables, outputs
        self.judge = Judge(graphs[0], box_of(variables), goal, random)

    def for_pipeline(
        self,
        max_luts: int | None = None,
        *,
        dsp: bool = False,
        bram: bool = False,
        technology: Technology = ECP5,
        synthesized: Callable[[Design], int] | None = None,
    ) -> list[Compiled]:
        """The best circuit. With a budget, ever smaller ones follow, to fall back on.

        ``synthesized`` gives a design's true LUTs, which then decide among the best few.
        """
        working("train: choosing word lengths and tables")
        trials = {}
        for datapath in self._datapaths():
            trial = Trial(self.judge)
            trials[search := Search(datapath, trial, 1.0, max_luts, dsp=dsp, bram=bram, technology=technology)] = trial
            search.settle(3)
        least = min(search.promise for search in trials)
        for hopefuls in (_CONTENDER * least, math.inf):
            for search in [search for search in trials if (search.promise <= hopefuls) and not search.settled]:
                self._settle(search, trials[search])
            search = min(
                trials,
                key=lambda search: (max(search.best.error, 1), search.best.merit) if search.best else (math.inf, 0),
            )
            if search.best and search.best.error <= 1:
                break
        if search.best:
            tries = min(_REFINING_WORK / (search.best.cost.luts + 1), _MOST_REFINEMENTS)
            search.refine(int(tries / (3 if self.judge.goal.tolerance else 1)))
        found = search.best
        if found is None or found.error > 1:
            raise self._missed(
                found.circuit if found else None, found.error if found else math.inf, trials[search], self._remedy()
            )
        rivals = search.rivals(min(int(_RIVALRY / (found.cost.luts + 1)), _MOST_RIVALS))
        if synthesized and len(rivals) > 1 and not max_luts:
            working(f"train: synthesizing the best {len(rivals)} circuits")
            merits = in_parallel(lambda rival: synthesized(rival.circuit.design) * rival.cost.delay_ns, rivals)
            found = rivals[merits.index(min(merits))]
        return [
            Compiled(each.circuit, trials[search].proved.get(each.circuit.design), _front(each, trials))
            for each in (found, *search.smaller_than(found) * bool(max_luts))
        ]

    def _datapaths(self) -> Iterator[Datapath]:
        rows, weights = self.judge.design_rows()
        ways = [(graph, share) for graph in self._graphs for share in {False, bool(shared_functions(split_eml(graph)))}]
        faults = []
        for graph, share in ways:
            try:
                with np.errstate(all="ignore"):
                    datapath = Datapath(
                        graph,
                        self._variables,
                        rows,
                        self._outputs,
                        weights,
                        worst_case=bool(self.judge.goal.tolerance),
                        share=share,
                    )
                yield datapath
            except TooWideError as error:
                faults.append(error)
        if len(faults) == len(ways):
            raise InputError(f"The formula cannot be built on these ranges: {faults[0]}.")

    def _settle(self, search: Search, trial: Trial) -> None:
        for _ in range(_REWEIGHINGS if trial.prover or len(self._outputs) > 1 else 0):
            if search.latest and not search.stuck:
                search.reweigh(trial.reweighed(search.latest.circuit, search.datapath.rows, search.datapath.weights))
                search.settle(3)
        search.settle()
        search.settled = True

    def for_fabric(self, word: Word) -> Compiled:
        """The circuit with the fewest cells on those words. If none will do, the error names a word that would."""
        rows = self.judge.design_rows()[0]
        error, circuit, trial = self._on_words(word, rows)
        if circuit and error <= 1:
            return Compiled(circuit, trial.proved.get(circuit.design))
        fewest = word.bits + max(math.floor(math.log2(min(error, 1e9))) - 1, 1) if circuit else word.bits + 1
        enough = next(
            (bits for bits in range(fewest, MOST_WORD_BITS + 1) if self._on_words(Word(bits), rows)[0] <= 1), None
        )
        raise self._missed(
            circuit, error, trial, f"set --word-bits {enough}" if enough else f"{self._remedy()}, or use the pipeline"
        )

    def _on_words(self, word: Word, rows: Array) -> tuple[float, Circuit | None, Trial]:
        found = []
        for graph in self._graphs:
            with suppress(TooWideError):
                circuit, trial = word_circuit(graph, self._variables, rows, self._outputs, word), Trial(self.judge)
                found.append((trial(circuit), circuit, trial))
        return min(
            found,
            key=lambda each: (max(each[0], 1), len(each[1].design.integer.cells)),
            default=(math.inf, None, Trial(self.judge)),
        )

    def _remedy(self) -> str:
        fixed = any(v.port for v in self._variables) or any(isinstance(port, Port) for port in self._outputs)
        return "widen the fixed ports" if fixed else "narrow the ranges"

    def _missed(self, circuit: Circuit | None, share: float, trial: Trial, remedy: str) -> CheckError:
        goal, option = self.judge.goal, "--max-nrmse"
        if circuit is None:
            reason = "its wires grow too wide"
        elif not trial.prover or trial.proved[circuit.design].max() <= 1:
            reason = f"the best circuit reaches {share * (goal.nrmse or 1):.2g}"
        else:
            trial.prover.bound(circuit, 0)
            place = point_text((variable.name for variable in self._variables), trial.prover.weakest)
            reason = (
                f"the best bound that can be proved is {share:.2g} times that"
                if share < 1e9
                else "no bound can be proved"
            )
            reason, option = f"{reason}, near {place}", "--max-abs-error"
            if any(isinstance(cell, kinds.Select) for cell in circuit.graph.cells):
                remedy += (
                    ". If the formula jumps there, a rounded input may fall on the wrong side: use --max-nrmse alone"
                )
        return CheckError(f"The error target of {goal} cannot be met: {reason}. Raise {option}, or {remedy}.")
