"""A classifier as rules, in the user's own column names and units."""

from sheffer.cells import Design, kinds


def rules_of(design: Design) -> list[str]:
    """For each class, its starting score and then one line for each vote."""
    cells, labels = design.real.cells, design.outputs[0].labels or ()
    winner = cells[design.real.outputs[0]]
    if isinstance(winner, kinds.Const):
        return [f"always {labels[int(winner.value)]}"]
    lines = []
    for label, place in zip(labels, winner.sources, strict=True):
        score = cells[place]
        if isinstance(score, kinds.Const):
            bias, votes = score.value, []
        elif isinstance(score, kinds.Sum):
            bias, votes = score.bias, list(zip(score.sources, score.weights, strict=True))
        else:
            bias, votes = 0, [(place, 1)]
        lines.append(f"{label}: start at {bias}")
        lines += [
            f"  {vote:+} if {_truth(design, source, False, '')}"
            for source, vote in sorted(votes, key=lambda v: -abs(v[1]))
        ]
    return lines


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
