"""report.html and its server, in headless Chromium."""

import http.client
import json
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from sklearn.metrics import confusion_matrix
from support import cli, lint, plain_port, rule_table, snapshot

import sheffer
from sheffer.cells import Builder, Design, IntegerBuilder, Port, kinds
from sheffer.workspace import digest

HEAT, SITE, STATE = '<img src=x onerror="alert(1)">', "</textarea>{{7*7}}$\\frac$", "温度<b>"
ALARM, NORTH = "</script><script>alert(2)</script>", '"><svg onload=alert(3)>'
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a folder's report or an address. No page may log an error, raise a dialog or fetch from elsewhere."""
    context, faults = browser.new_context(), []

    def opened(place, width=1200):
        url = place if isinstance(place, str) else (place / "report.html").as_uri()
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 740})
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield opened
    context.close()
    assert not faults


def cells_of(page, table):
    return [row.locator("td").all_inner_texts() for row in page.locator(f"{table} tr:has(td)").all()]


@pytest.mark.parametrize("width", [1200, 360])
def test_the_first_screen_answers_the_five_questions(built_classifier, visit, width):
    page, report = visit(built_classifier[1], width), json.loads((built_classifier[1] / "report.json").read_text())
    assert page.locator(".answers b").all_inner_texts() == [
        f"{100 * report['score']['fixed']:.1f}%",
        f"{report['area']['lut4']} LUT4",
        f"{1000 / report['timing']['fmax_mhz']:.1f} ns",
        "Bit for bit",
        "Yes",
    ]
    box = page.locator(".answers").bounding_box()
    assert box["y"] + box["height"] < 740


def test_the_page_holds_the_folder_s_own_facts(built_classifier, visit):
    table, out, _ = built_classifier
    page, report = visit(out), json.loads((out / "report.json").read_text())
    assert page.locator(".rules").text_content().splitlines() == report["rules"]
    assert page.locator(".front #chosen").count() == 1

    design, rows = Design.load(out / "design.json"), np.load(out / "test_rows.npy")
    frame = pd.DataFrame(rows, columns=[port.name for port in design.inputs])
    truth = np.where((frame.heat > 4) & (frame.load < 7), "alarm", "fine")
    expected = confusion_matrix(truth, sheffer.predict(out, frame, engine="rtl").state).tolist()
    assert [[int(cell.split()[0]) for cell in row] for row in cells_of(page, ".matrix")] == expected

    assert sum(int(row[2]) for row in cells_of(page, ".kinds")) == pytest.approx(report["estimate"]["lut4"], abs=2)
    assert float(cells_of(page, ".stages")[0][2]) == pytest.approx(report["timing"]["latency_ns"], abs=0.01)
    assert re.search("heat|load", cells_of(page, ".path")[0][0])
    hashes = dict(cells_of(page, ".hashes"))
    assert hashes.pop("pump.csv") == digest(table.read_bytes()) and {"design.json", "rtl/pump.v"} <= set(hashes)
    assert all(digest((out / name).read_bytes()) == own for name, own in hashes.items())
    assert page.locator("#commands").inner_text() == "sheffer build pump.csv --target state -o out"
    assert "not a certification" in page.locator("#evidence").inner_text() and str(table.parent) not in page.content()


@pytest.mark.parametrize("options", [{"clock_mhz": 300}, {"tiles": "2x1"}], ids=["pipeline", "fabric"])
def test_a_formula_s_page_and_its_instance(exported_formula, visit, options):
    report = sheffer.report(sheffer.export(exported_formula, **options)).report
    page, ports = visit(exported_formula, 360), json.loads((exported_formula / "rtl/ports.json").read_text())
    assert page.locator("mfrac msqrt").text_content() == "b" and page.locator(".error svg").count() == 1
    assert page.locator(".answers b").all_inner_texts()[2:] == ["Not timed", "Not simulated", "Not checked"]
    if "tiles" in options:
        shown = page.locator(".tiles b").all_inner_texts()
        assert [[int(count)] for count in shown] == report["fabric"]["instructions_by_tile"]
    else:
        (chosen,) = (own for own in report["tried"] if own["chosen"])
        assert chosen["lut4"] == report["estimate"]["lut4"] and page.locator(".front #chosen").count() == 1
        assert 0.03 * chosen["share_of_target"] == pytest.approx(report["score"]["fixed"], rel=0.1)
        stages = page.locator(".diagram > text").all_text_contents()
        assert stages == [f"Stage {k + 1}" for k in range(ports["latency_cycles"])] and len(stages) > 1
    waivers = "/* verilator lint_off UNDRIVEN */ /* verilator lint_off UNUSED */ /* verilator lint_off DECLFILENAME */"
    around = f"{waivers} module around(input clk, input rst);\n{page.locator('#instance').inner_text()}\nendmodule\n"
    lint((exported_formula / f"rtl/{ports['top']}.v").read_text(), around)


def test_a_large_design_s_page_stays_short(tmp_path, visit, monkeypatch):
    """As many inputs as a picture has, and more classes than a matrix can show."""
    monkeypatch.setattr("sheffer.sim.directing._MOST_ROUNDS", 0)
    pixels, labels = [plain_port(f"pixel {k}", 3) for k in range(196)], [f"sign {k}" for k in range(28)]

    def graph(builder, edge):
        votes = [builder.compare(builder.input(k), edge) for k in range(len(pixels))]
        scores = tuple(builder.sum((vote, 1) for vote in votes[k :: len(labels)]) for k in range(len(labels)))
        return builder.graph([builder.add(kinds.Argmax(scores))])

    design = Design(
        inputs=tuple(pixels),
        outputs=(Port.category("sign", labels),),
        real=graph(Builder(), 2.5),
        integer=graph(IntegerBuilder([port.code_range for port in pixels]), 3),
    )
    (tmp_path / "design.json").write_text(design.to_json())
    page = visit(sheffer.report(sheffer.export(tmp_path, clock_mhz=100)).folder, 360)
    assert page.evaluate("document.documentElement.scrollHeight") < 7000 and page.locator(".diagram g").count() < 20
    assert len(cells_of(page, ".path")) > 0 and page.locator(".ports tr").count() == 198


@pytest.mark.parametrize("kind", ["classifier", "formula", "fabric", "rules", "relations"])
def test_a_stored_design_alone_gets_a_page_that_answers(tmp_path, visit, kind):
    shutil.copy(Path(__file__).parents[1] / f"fixtures/{kind}-1.json", tmp_path / "design.json")
    design = sheffer.report(tmp_path).design
    with sheffer.serve(tmp_path) as url:
        page = visit(url)
        expect(page.locator("#answer .result span")).to_have_text([port.name for port in design.outputs])
        assert page.locator(".answers b").first.inner_text() == "Not scored"


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    frame = rule_table(300).drop(columns=["noise", "state"])
    frame[SITE] = np.where(frame.pop("load") < 6, NORTH, "south")
    frame[STATE] = np.where((frame.heat > 4) & (frame[SITE] == NORTH), ALARM, "fine")
    frame = frame.rename(columns={"heat": HEAT})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sheffer.model.classifier.training._MOST_SWEEPS", 30)
        result = sheffer.train(frame, target=STATE, max_luts=10, out=tmp_path_factory.mktemp("hostile"))
    return sheffer.report(sheffer.export(result)), frame


def test_names_and_labels_stay_text(hostile, visit, browser):
    page = visit(hostile[0].folder)
    assert [row[1] for row in cells_of(page, ".ports")] == [HEAT, SITE, STATE]
    assert ALARM in page.locator(".matrix").inner_text() and HEAT in page.locator(".diagram").text_content()
    for html in (page.content(), hostile[0]._repr_html_(), hostile[0].design._repr_html_()):
        page.goto("about:blank")
        page.set_content(html)
        assert page.locator("script, img, [onload]").count() == 0 and ALARM in page.locator(".rules").text_content()


def test_the_panel_gives_the_circuit_s_answers(hostile, visit):
    result, frame = hostile
    before, expected = snapshot(result.folder), sheffer.predict(result, frame, engine="rtl")[STATE]
    with sheffer.serve(result, frame) as url:
        page = visit(url, 360)
        answer, heat = page.locator("#answer .result b"), page.locator(".fields input")
        for label in (ALARM, "fine"):
            row = int(np.flatnonzero(expected == label)[1])
            page.locator("#row").fill(str(row + 1))
            expect(heat).to_have_value(f"{frame[HEAT][row]:g}")
            expect(answer).to_have_text(label)
        page.locator("select").select_option(NORTH)
        for typed, label in (("9.125", ALARM), ("1.095", "fine"), ("9,5", ALARM)):
            heat.fill(typed)
            expect(answer).to_have_text(label)
        expect(page.locator("#answer")).to_contain_text(f"{HEAT} >=")
        for typed, message in (("<i>hot", "'<i>hot' is not a number"), ("", "needs a value"), ("1e9", "is clipped")):
            heat.fill(typed)
            expect(page.locator("#answer .problem")).to_contain_text(message)
        assert page.locator("#answer img, #answer script, #answer i").count() == 0
    assert snapshot(result.folder) == before


def test_the_command_serves_a_formula_on_loopback_alone(exported_formula, visit):
    command = [sys.executable, "-m", "sheffer", "explain", exported_formula, "--serve", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            page, port = visit(url), urlsplit(url).port
            for name, value in zip("abc", ("2", "4", "2.5"), strict=True):
                page.locator(f"label:text-matches('^{name} ') input").fill(value)
            y = sheffer.predict(exported_formula, pd.DataFrame({"a": [2], "b": [4], "c": [2.5]}), engine="rtl").y[0]
            expect(page.locator("#answer .result b")).to_have_text(f"{y:.15g}")

            def status(method, path, body=None, **headers):
                connection = http.client.HTTPConnection("127.0.0.1", port)
                connection.request(method, path, body, {key.replace("_", "-"): own for key, own in headers.items()})
                return connection.getresponse().status

            assert status("GET", "/", Host="elsewhere.invalid") == 403
            assert status("GET", "/test_rows.npy") == status("GET", "/rows/1") == 404
            for body, kind in (('["1","1","2"]', "text/plain"), ("[1]", "application/json"), ("{", "application/json")):
                assert status("POST", "/explain", body, Content_Type=kind) == 400
            with socket.socket() as other:
                other.bind(("127.0.0.2", port))  # This would fail if the server listened on every address.
            done = cli("explain", exported_formula, "--serve", "--port", port)
            assert done.returncode == 2 and f"Cannot serve on port {port}" in done.stderr
        finally:
            server.terminate()
        assert server.wait() == 0 and "Traceback" not in server.stderr.read()
