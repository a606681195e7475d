"""A classifier as rules, in the user's own column names and units."""

from sheffer.cells import Design, kinds
from sheffer.cells.intervals import integer_ranges
from sheffer.reporting.ballots import terms_of


def rules_of(design: Design) -> list[str]:
    """For each class, its starting score and then one line for each vote."""
    cells, labels = design.real.cells, design.outputs[0].labels or ()
    winner = cells[design.real.outputs[0]]
    if isinstance(winner, kinds.Const):
        return [f"always {labels[int(winner.value)]}"]
    lines = []
    for label, place in zip(labels, winner.sources, strict=True):
        bias, votes = terms_of(design.real, place)
        lines.append(f"{label}: start at {bias}")
        lines += [
            f"  {vote:+} if {_truth(design, source, False, '')}"
            for source, vote in sorted(votes, key=lambda v: -abs(v[1]))
        ]
    return lines


def has_rules(design: Design) -> bool:
    """Whether `rules_of` can put it in words, as it can any classifier that was trained on a table."""
    winner = design.real.cells[design.real.outputs[0]]
    if not isinstance(winner, kinds.Argmax) or len(winner.sources) != len(design.outputs[0].labels or ()):
        return False
    voters = {voter for place in winner.sources for voter, _ in terms_of(design.real, place)[1]}
    return voters <= _readable_cells(design)


def _readable_cells(design: Design) -> set[int]:
    cells, readable = design.real.cells, set[int]()
    for place, cell in enumerate(cells):
        read = cells[cell.sources[0]] if cell.sources else None
        match cell:
            case kinds.Gate() | kinds.Sum(weights=(-1,), bias=1) if readable.issuperset(cell.sources):
                readable.add(place)
            case kinds.Table() if isinstance(read, kinds.Input):
                labels = design.inputs[read.port].labels or ()
                readable |= {place} if sum(cell.entries) == 1 and 1 in cell.entries[: len(labels)] else set()
            case kinds.Compare() if isinstance(read, kinds.Input | kinds.Sum) and len(read.sources) in (0, 2):
                readable |= {place} if all(cells[source].kind == "input" for source in read.sources) else set()
    return readable


def readable_truths(design: Design) -> set[int]:
    """The cells of the integer graph that `truth_text` can put in words."""
    readable = _readable_cells(design)
    return {
        place
        for place, (cell, ends) in enumerate(
            zip(design.integer.cells, integer_ranges(design.integer, design.code_ranges), strict=True)
        )
        if ends == (0, 1) and (isinstance(cell, kinds.Input) or design.integer.origin(place) in readable)
    }


def truth_text(design: Design, place: int) -> str:
    """Of a truth in the integer graph."""
    cell, origin = design.integer.cells[place], design.integer.origin(place)
    if isinstance(cell, kinds.Input):  # A port of one bit is its own predicate.
        port = design.inputs[cell.port]
        if port.labels:
            return f"{port.name} is {(*port.labels, 'missing')[1]}"
        return (
            f"{port.name} is present"
            if port.missing_code == 0
            else f"{port.name} >= {repr(port.edge(1)).removesuffix('.0')}"
        )
    assert origin is not None
    return _truth(design, origin, False, "")


def _truth(design: Design, place: int, negated: bool, within: str) -> str:
    """``within`` is the word that joins this truth to its neighbour, which decides whether it needs brackets."""
    cell = design.real.cells[place]
    if isinstance(cell, kinds.Sum):
        return _truth(design, cell.sources[0], not negated, within)
    if isinstance(cell, kinds.Gate):
        word: str = {"and": "or", "or": "and"}.get(cell.op, "xor") if negated else cell.op
        flips = (negated, negated and word != "xor")
        parts = [_truth(design, s, i != f, word) for s, i, f in zip(cell.sources, cell.invert, flips, strict=True)]
        return f" {word} ".join(parts) if within in ("", word) else "(" + f" {word} ".join(parts) + ")"
    source = design.real.cells[cell.sources[0]]
    if isinstance(cell, kinds.Table):
        assert isinstance(source, kinds.Input)
        port = design.inputs[source.port]
        return f"{port.name} is {'not ' * negated}{(port.labels or ())[cell.entries.index(1)]}"
    assert isinstance(cell, kinds.Compare)
    relation = "<" if negated else ">="
    if isinstance(source, kinds.Sum):
        first, second = (
            f"{'-+'[weight > 0]} {f'{abs(weight):.6g}*'.removeprefix('1*')}{_column(design, place)}"
            for place, weight in sorted(zip(source.sources, source.weights, strict=True), key=lambda t: t[1] != 1)
        )
        return f"~({first[2:]} {second}) {relation} {cell.threshold:.6g}"
    assert isinstance(source, kinds.Input)
    port, threshold = design.inputs[source.port], repr(cell.threshold).removesuffix(".0")
    if port.missing_code is None:
        return f"{port.name} {relation} {threshold}"
    if cell.threshold < port.edge(port.missing_code):
        return f"{port.name} is {'missing' if negated else 'present'}"
    return f"({port.name} < {threshold} or missing)" if negated else f"{port.name} >= {threshold}"


def _column(design: Design, place: int) -> str:
    cell = design.real.cells[place]
    assert isinstance(cell, kinds.Input)
    return design.inputs[cell.port].name
