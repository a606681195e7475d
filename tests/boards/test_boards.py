import os
import re
from importlib import import_module
from pathlib import Path

import pytest
import yaml
from support import cli, snapshot

import sheffer
from sheffer import CheckError, InputError
from sheffer.board_file import load_board
from sheffer.boards import clock_for
from sheffer.parts import PARTS

LAW = {"formula": "a*sqrt(b)", "ranges": "a=1:4 b=1:9", "max_nrmse": 0.03}
pytestmark = pytest.mark.usefixtures("little_refining", "few_vectors")
ONE_CIRCUIT = {"max_luts": 500}  # With no budget, `build` synthesizes several.
OWN = "Part: iCE40-HX8K\npackage: ct256\noscillator-mhz: 12\nclock_pin: j3\nrx_pin: B10\ntx_pin: B12\n"


@pytest.mark.parametrize(
    "path", sorted((Path(sheffer.__file__).parent / "boards" / "known").iterdir()), ids=lambda path: path.stem
)
def test_each_board_has_its_platforms_part(path):
    module, name = yaml.safe_load(path.read_text())["platform"].split(".")
    platform, board = getattr(import_module(f"amaranth_boards.{module}"), name), load_board(path.stem)
    if PARTS[board.part].family == "gowin":
        assert board.package == platform.part
    else:
        size = re.search(r"UP5K|\d\dF", platform.device)[0]
        assert size in PARTS[board.part].title and PARTS[board.part].title.endswith(getattr(platform, "speed", "K"))
        assert re.sub(r"\D", "", board.package) == re.sub(r"\D", "", platform.package)


@pytest.mark.parametrize(
    ("board", "options", "marker"),
    [
        ("iCEBreaker", {"tiles": "1x1", "clock_mhz": 24}, b"\x7e\xaa\x99\x7e"),
        ("ulx3s", ONE_CIRCUIT | {"clock_mhz": 60}, b"Part: LFE5U-85F"),
        ("OrangeCrab", ONE_CIRCUIT, b"Part: LFE5U-25F"),
        ("tang-nano-9k", ONE_CIRCUIT | {"clock_mhz": 54}, b"1010010111000011"),
    ],
)
def test_a_bitstream_for_each_board(tmp_path, board, options, marker):
    report = sheffer.build(**LAW, board=board, out=tmp_path, **options).report
    assert marker in (tmp_path / report["board"]["bitstream"]).read_bytes()[:400]
    assert report["timing"]["fmax_mhz"] >= report["board"]["clock_mhz"] == options.get("clock_mhz", 48)
    assert all(0 < used <= available for used, available in report["board"]["use"].values())
    assert report["simulation"]["serial_vectors"] > 10
    assert "not run on a board" in (tmp_path / "report.md").read_text()


def test_a_board_of_ones_own_from_project_file_to_flash(tmp_path, monkeypatch):
    (tmp_path / "mine.yaml").write_text(OWN + "programmer: ice40_generic\n")
    (tmp_path / "project.yaml").write_text(yaml.safe_dump(LAW | {"board": "mine.yaml", "out": "out"}))
    out = sheffer.export(sheffer.train(tmp_path / "project.yaml")).folder
    assert "set_io oscillator J3" in (out / "board" / "pins.pcf").read_text()
    assert "no bitstream" in cli("flash", out).stderr
    before = snapshot(out)
    with pytest.raises(CheckError, match=r"clock of 252 MHz was not met.*reaches [\d.]+ MHz.*ns too slow"):
        sheffer.synth(out, clock_mhz=252)
    assert snapshot(out) == before
    bitstream = out / sheffer.synth(out).report["board"]["bitstream"]

    loader = tmp_path / "bin" / "openFPGALoader"
    loader.parent.mkdir()
    loader.write_text(
        f'#!/bin/sh\necho "$@" > "{tmp_path}/words"\nfor last; do :; done\ncat "$last" > "{tmp_path}/sent"\n'
    )
    loader.chmod(0o755)
    monkeypatch.setenv("PATH", f"{loader.parent}{os.pathsep}{os.environ['PATH']}")
    assert cli("flash", out, "--permanent").returncode == 0
    assert (tmp_path / "words").read_text().split()[:3] == ["--board", "ice40_generic", "--write-flash"]
    assert (tmp_path / "sent").read_bytes() == bitstream.read_bytes()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "openFPGALoader is not on PATH" in cli("flash", out).stderr
    monkeypatch.undo()

    assert "board" not in sheffer.export(out, name="renamed").report and not bitstream.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OWN.replace("rx_pin", "rx_pim"), "no option rx_pim. Did you mean rx_pin"),
        (OWN.replace("tx_pin: B12\n", ""), "tx_pin: Field required"),
        (OWN.replace("B12", '"B12; exec"'), "tx_pin"),
        (OWN.replace("B12", "B10"), "must differ"),
        ("platform: os.SystemPlatform\n", "not a platform of amaranth-boards"),
        ("- a list\n", "must hold options"),
    ],
)
def test_a_bad_board_file_is_refused_with_its_name(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=f"mine.yaml.*{message}"):
        load_board(tmp_path / "mine.yaml")


def test_what_a_board_cannot_do_is_refused_before_training(tmp_path):
    for options, error, message in [
        ({"board": "icebraker"}, InputError, "one of icebreaker, orangecrab"),
        ({"board": "icebreaker", "part": "ecp5"}, InputError, "has the part ice40-up5k"),
        ({"board": "icebreaker", "clock_mhz": 5}, InputError, "cannot make 5 MHz"),
        ({"board": "icebreaker", "tiles": "3x2"}, CheckError, "room for 4 tiles"),
    ]:
        with pytest.raises(error, match=message):
            sheffer.build(tmp_path / "absent.csv", target="y", out=tmp_path / "out", **options)


def test_a_pll_gives_the_clock_that_its_dividers_make():
    clock = clock_for(load_board("icebreaker"), 25)
    divide_in, multiply, octaves = (int(re.search(rf"DIV{name} = +(\d+)", clock.pll)[1]) for name in "RFQ")
    assert clock.mhz == 12 * (multiply + 1) / (divide_in + 1) / 2**octaves == 25.125
    assert clock.clocks_per_bit == 25 and "SB_PLL40_PAD" in clock.pll


def test_ultrascale_gets_an_area_and_a_script_that_was_not_run(tmp_path):
    report = sheffer.build(**LAW, **ONE_CIRCUIT, part="zynq", clock_mhz=250, axi=True, out=tmp_path).report
    assert 10 < report["area"]["lut4"] < 200 and report["area"]["ff"] > 0
    assert "timing" not in report and report["vivado"] == {"script": "vivado/build.tcl", "run": False}
    script = (tmp_path / "vivado" / "build.tcl").read_text()
    assert "-top formula_axi -part xczu3eg" in script
    assert all((tmp_path / "vivado" / path).is_file() for path in re.findall(r"list \$here/(\S+)]", script))
    assert "-period 4.000" in (tmp_path / "vivado" / "timing.xdc").read_text()
