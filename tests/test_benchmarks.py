import json
import re
import runpy
from pathlib import Path

RUN = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/run.py"))


def test_the_page_shows_every_part_as_the_results_file_has_it():
    page, results = RUN["PAGE"].read_text(encoding="utf-8"), json.loads(RUN["RESULTS"].read_bytes())
    assert set(re.findall(r"<!-- ([\w-]+) -->", page)) - {"end"} == set(results) == set(RUN["PARTS"])
    assert RUN["filled"](page, results) == page


def test_a_scripts_tables_and_targets_reach_the_page():
    printed = "noise\n| A | B |\n|---|---|\n| 1 |  |\n\n| C |\n|---|\n| 2 |\nmet     small\nMISSED  fast\n"
    page = RUN["filled"](
        "a\n<!-- own -->\nold\n<!-- end -->\nb", {"own": RUN["parsed"](printed) | {"commit": "abc", "machine": "a PC"}}
    )
    assert page == (
        "a\n<!-- own -->\n| A | B |\n|---|---|\n| 1 |  |\n\n| C |\n|---|\n| 2 |\n\n"
        "Met: small. **Missed**: fast. Part `own`, at commit abc, on a PC.\n<!-- end -->\nb"
    )
