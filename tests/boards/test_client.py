"""The real client, through a pseudo-terminal, against the Verilated shell."""

import os
from contextlib import contextmanager

import numpy as np
import pytest
from support import builder_for, by_hand, cli, design_of, plain_port, random_codes, rule_design

import sheffer
from sheffer import CheckError, InputError, ToolError
from sheffer.boards import Client
from sheffer.fabric import Grid, compile_design
from sheffer.sim.board import SimulatedBoard
from sheffer.workspace import Workspace


class Lossy(SimulatedBoard):
    """Does ``harm`` to the byte that is ``countdown`` bytes away, in the direction ``to_board``."""

    countdown, to_board, harm = -1, True, None

    def carry(self, content, *, to_board):
        place = self.countdown
        if to_board == self.to_board:
            self.countdown -= len(content)
            if 0 <= place < len(content):
                return content[:place] + self.harm(content[place]) + content[place + 1 :]
        return content


def exported(folder, design, **options):
    folder.mkdir(exist_ok=True)
    (folder / "design.json").write_text(design.to_json())
    return Workspace(sheffer.export(folder, board="icebreaker", **options).folder)


def board_of(space):
    verilog, ports = space.rtl()
    return Lossy(verilog + space.text("board/shell.v"), f"{ports['top']}_shell", 12, ports["baud"])


@contextmanager
def client_of(space, board, program=None):
    verilog, ports = space.rtl()
    program = space.program(ports) if program is None else program
    with Client(board.device, ports["baud"], verilog, ports, program, patience_s=0.004, now=board.now) as client:
        yield client


def answers_rightly(client, design, count=70):
    codes = random_codes(design.inputs, count)
    return client(codes).tolist() == [by_hand(design.integer, row) for row in codes]


@pytest.mark.parametrize("options", [{}, {"tiles": "2x2"}], ids=["pipeline", "fabric"])
def test_a_lost_changed_or_added_byte_costs_one_retry(tmp_path, options):
    space = exported(tmp_path, rule_design(), **options)
    harms = [
        lambda byte: b"",
        lambda byte: bytes([byte ^ 16]),
        lambda byte: bytes([0xC0, byte]),
        lambda byte: bytes([0xDB]),
    ]
    with board_of(space) as board, client_of(space, board) as client:
        assert answers_rightly(client, space.design) and client.retries == 0
        for to_board in (True, False):
            # Each byte of the shortest frames, from the first END to the last.
            for place in range(14):
                board.to_board, board.harm, board.countdown = to_board, harms[place % 4 * (place % 3 > 0)], place
                assert answers_rightly(client, space.design, 0)
                assert board.countdown < 0
            for place in range(14, 40):
                board.harm, board.countdown = harms[0], place
                assert answers_rightly(client, space.design, 0) and answers_rightly(client, space.design, 0)
        assert 60 < client.retries <= 80


def test_a_running_fabric_takes_new_models_and_gets_one_back_after_a_reset(tmp_path):
    first, second = (exported(tmp_path / str(k), rule_design(k), tiles="2x2") for k in (40, 90))
    with board_of(first) as board:
        for space in (first, second):
            board.harm, board.countdown = lambda byte: b"", 100
            with client_of(space, board) as client:
                assert client.retries == 1 and answers_rightly(client, space.design)
                board.reset()
                assert answers_rightly(client, space.design)
        other = compile_design(rule_design(), Grid(2, 1)).program.to_bytes()
        with pytest.raises(CheckError, match="refused the program"), client_of(first, board, other):
            pass
        with (
            pytest.raises(InputError, match="another circuit"),
            client_of(exported(tmp_path / "p", rule_design()), board),
        ):
            pass


def test_a_row_wider_than_the_buffer_goes_alone(tmp_path):
    ports = [plain_port(f"x{k}", 9) for k in range(20)]
    builder, codes = builder_for(ports)
    space = exported(tmp_path, design_of(builder, ports, [builder.sum(zip(codes, range(-9, 11), strict=True))]))
    with board_of(space) as board, client_of(space, board) as client:
        assert answers_rightly(client, space.design, 5)


def test_predict_on_a_port_prints_what_the_model_does(tmp_path):
    space = exported(tmp_path / "out", rule_design(), tiles="2x2")
    np.savetxt(tmp_path / "rows.csv", random_codes(space.design.inputs, 100), "%d", ",", header="a,b,c", comments="")
    with board_of(space) as board:
        done = cli("predict", space.folder, tmp_path / "rows.csv", "--port", board.device)
    modelled = cli("predict", space.folder, tmp_path / "rows.csv")
    assert (done.returncode, done.stdout, done.stderr) == (0, modelled.stdout, modelled.stderr)
    assert "saturated" in done.stderr and len(done.stdout.splitlines()) == 103


def test_a_silent_or_missing_port_gets_a_clear_message(tmp_path):
    verilog, ports = exported(tmp_path, rule_design()).rtl()
    near, far = os.openpty()
    with (
        pytest.raises(ToolError, match=r"did not answer in 5 tries.*sheffer flash"),
        Client(os.ttyname(far), 115_200, verilog, ports, patience_s=0.01),
    ):
        pass
    assert os.read(near, 4096).count(0xC0) >= 10
    os.close(near)
    os.close(far)
    done = cli("predict", tmp_path, "rows.csv", "--port", tmp_path / "nothing")
    assert done.returncode == 2 and "Cannot open the serial port" in done.stderr
