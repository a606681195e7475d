"""Proving a pipeline's Verilog against a checker, with the SAT solver in Yosys."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader

from sheffer.errors import ToolError
from sheffer.tools import run_yowasp, scratch

Core = tuple[str, Mapping[str, Any]]
"""Verilog, and its ports.json."""

# With no initial values, the registers start in any state, so that one window of clocks stands for every one.
_SCRIPT = """\
read_verilog core.v checker.v proof.v
hierarchy -check -top {name}
proc
flatten
setattr -unset init
setattr -unset keep
memory
opt -keepdc -nodffe -nosdff
setundef -undriven -anyseq
sat -seq {steps} -set rst 0 -set-at 1 valid_in 1 -prove-skip {skipped} -prove bad 0 -show-inputs
"""


def rejected_row(core: Core, checker: Core, reads: Sequence[Sequence[int]], limit_s: float) -> list[int] | None:
    """Free inputs on which the checker rejects the core's results, or None if it is proved that there are none.

    The checker's inputs are the free ones, and then the outputs and `saturated` of each copy of the core. ``reads``
    says for each copy which of the free inputs it gets. The other rows in the pipeline are free too.
    """
    ports = core[1]
    outputs = [*ports["outputs"], {"port": "saturated", "bits": 1}]
    free = checker[1]["inputs"][: -len(reads) * len(outputs)]
    name, steps = f"{ports['top']}__proof", ports["latency_cycles"] + checker[1]["latency_cycles"] + 1
    template = Environment(loader=PackageLoader("sheffer.sim"), trim_blocks=True).get_template("proof.v.j2")
    harness = template.render(
        name=name, ports=ports, checker=checker[1], cores=reads, outputs=outputs, free=[own["bits"] for own in free]
    )
    script = _SCRIPT.format(name=name, steps=steps, skipped=steps - 1)
    with scratch({"core.v": core[0], "checker.v": checker[0], "proof.v": harness, "proof.ys": script}) as folder:
        printed = run_yowasp("yosys", ["-s", "proof.ys"], folder, limit_s=limit_s)
    verdicts = re.findall(r"^SAT proof finished - (no model found: SUCCESS|model found: FAIL)!$", printed, re.MULTILINE)
    if verdicts == ["no model found: SUCCESS"]:
        return None
    found = dict(re.findall(r"^ +1 \\free(\d+) .* ([01]+)$", printed, re.MULTILINE))
    if not verdicts or len(found) != len(free):
        raise ToolError("Yosys gave neither a proof nor a counterexample.", printed)
    words = [found[str(number)] for number in range(len(free))]
    return [int(word, 2) - (own["signed"] * int(word[0]) << len(word)) for word, own in zip(words, free, strict=True)]
