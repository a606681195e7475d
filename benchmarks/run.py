"""Every benchmark, into results.json and the tables and plots of docs/benchmarks.md.

A part that has finished in the work folder is not run again, and the long ones keep each of their steps there too.
With --quick it runs a small share, and writes only in the work folder. The exit status is 1 if a part broke.
"""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
RESULTS, PAGE = HERE / "results.json", HERE.parent / "docs/benchmarks.md"
_ALL = "{data} {work} --peer-python {peers}"
PARTS = {
    "classifiers": f"race.py {_ALL} classifiers",
    "formulas": f"race.py {_ALL} formulas",
    "cost-model": f"hardware.py {_ALL} cost_model",
    "clocks": f"hardware.py {_ALL} clocks",
    "commands": f"speed.py {_ALL} commands",
    "exports": f"speed.py {_ALL} exports",
    "emulator": f"speed.py {_ALL} emulator",
    "headline": "headline.py {data}",
    "boosting": f"classifiers.py {_ALL} boosting",
    "mnist": f"classifiers.py {_ALL} mnist",
    "training-time": f"classifiers.py {_ALL} training_time",
    "logic-tasks": "logic_tasks.py {work}",
    "logic-cores": "logic_cores.py {data}",
    "layers": "layer_speed.py",
    "feynman": f"formulas.py {_ALL} all_equations",
    "tanh": f"formulas.py {_ALL} mlp",
    "plain": f"formulas.py {_ALL} plain",
    "recovery": f"recovery.py {_ALL} feynman noisy",
    "symbolic": f"recovery.py {_ALL} peers",
    "nist": f"recovery.py {_ALL} nist",
    "pure-trees": "pure_trees.py",
    "heads": "heads.py {data}",
    "surrogates": "surrogates.py {data} {work}",
    "regressors": "tables.py {data}",
    **{f"fabric-{part}": f"fabric.py {{data}} --only {part}" for part in ("grids", "compiler", "models", "boards")},
    "rules": "rules.py {data} ablation few_labels circuit",
    "proofs": "rules.py {data} proofs",
    "closure": "relations.py closure",
    "growth": "relations.py growth",
    "mutants": "mutants.py {data} {work}",
    "scale": "scale.py",
}
QUICK_PARTS = ("classifiers", "formulas")


def parsed(printed: str) -> dict[str, Any]:
    """A script's tables, as rows of cells with the head first, and its targets."""
    blocks = re.findall(r"(?m)(?:^\|.*\n)+", printed)
    rows = [[line for line in block.splitlines() if not line.startswith("|---")] for block in blocks]
    tables = [[[cell.strip() for cell in line[1:-1].split("|")] for line in table] for table in rows]
    return {
        "tables": tables,
        "targets": {name: word == "met" for word, name in re.findall(r"(?m)^(met|MISSED) +(.*)", printed)},
    }


def markdown(part: str, result: dict[str, Any]) -> str:
    blocks = []
    for head, *rows in result["tables"]:
        lines = ["| " + " | ".join(row) + " |" for row in (head, *rows)]
        blocks.append("\n".join([lines[0], "|" + "---|" * len(head), *lines[1:]]))
    verdicts = [
        f"{word}: {'; '.join(names)}."
        for word, met in (("Met", True), ("**Missed**", False))
        if (names := [name for name, own in result["targets"].items() if own == met])
    ]
    return "\n\n".join(
        [*blocks, " ".join([*verdicts, f"Part `{part}`, at commit {result['commit']}, on {result['machine']}."])]
    )


def filled(page: str, results: dict[str, Any]) -> str:
    def region(found: re.Match[str]) -> str:
        if found[1] not in results:
            return found[0]
        return f"<!-- {found[1]} -->\n{markdown(found[1], results[found[1]])}\n<!-- end -->"

    return re.sub(r"(?s)<!-- ([\w-]+) -->\n.*?<!-- end -->", region, page)


def measured(part: str, arguments: argparse.Namespace) -> dict[str, Any] | None:
    script, *words = PARTS[part].split()
    places = {"data": arguments.data, "work": arguments.work, "peers": arguments.peer_python}
    command = [
        sys.executable,
        HERE / script,
        *(word.format(**places) for word in words),
        *["--quick"] * arguments.quick,
    ]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    result = parsed(done.stdout)
    # A script lists its targets last, and its status is 1 if it missed one.
    if done.returncode and all(result["targets"].values()):
        return None
    commit = subprocess.run(["git", "describe", "--always"], cwd=HERE, capture_output=True, text=True).stdout.strip()
    data = arguments.work / f"{part}.data.json"
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"{os.process_cpu_count()} cores of {processor[1] if processor else platform.machine()}"
    return (
        {"commit": commit, "machine": machine}
        | result
        | ({"data": json.loads(data.read_bytes())} if data.exists() else {})
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", choices=list(PARTS), metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--peer-python", type=Path, required=True)
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_intermixed_args()
    if not (arguments.data / "tabular").is_dir():
        parser.error(f"{arguments.data} holds no folder `tabular`. docs/benchmarks.md says what the data folder needs")
    if arguments.quick and arguments.parts:
        parser.error("--quick chooses its own parts")
    arguments.work.mkdir(parents=True, exist_ok=True)
    store, broken = arguments.work / "quick.json" if arguments.quick else RESULTS, []
    for part in QUICK_PARTS if arguments.quick else arguments.parts or PARTS:
        print(f"## {part}\n", flush=True)
        finished = arguments.work / f"{part}.part.json"
        is_done = finished.exists() and not arguments.quick
        result = json.loads(finished.read_bytes()) if is_done else measured(part, arguments)
        if result is None:
            broken.append(part)
            continue
        print(markdown(part, result), end="\n\n", flush=True)
        results = (json.loads(store.read_bytes()) if store.exists() else {}) | {part: result}
        lines = (
            f"{json.dumps(name)}: {json.dumps(results[name], ensure_ascii=False)}" for name in PARTS if name in results
        )
        store.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
        if not arguments.quick:
            finished.write_text(json.dumps(result))
            PAGE.write_text(filled(PAGE.read_text(encoding="utf-8"), results), encoding="utf-8")
            if (picture := arguments.work / f"{part}.png").exists() and not is_done:
                shutil.copy(picture, PAGE.parent)
    if broken:
        print(f"These broke: {', '.join(broken)}", file=sys.stderr)
    return bool(broken)


if __name__ == "__main__":
    raise SystemExit(main())
