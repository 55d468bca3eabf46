"""`top`, `status` and `metrics` on a pseudo-terminal."""

import os
import select
import signal
import termios
import time
from pathlib import Path

import pytest

ENTER_SCREEN, LEAVE_SCREEN, SHOW_CURSOR = "\x1b[?1049h", "\x1b[?1049l", "\x1b[?25h"


class Terminal:
    def __init__(self, cli):
        self.cli = cli
        self.keyboard, self.device = os.openpty()
        self.modes = termios.tcgetattr(self.device)
        self.process = None
        self.unread = b""

    def run(self, *args, columns=100, **options):
        termios.tcsetwinsize(self.device, (24, columns))
        streams = {"stdin": self.device, "stdout": self.device}
        self.process = self.cli.start(
            *args, env={"TERM": "xterm"}, process_group=0, **streams | options
        )

    def expect(self, text):
        """Returns the output up to this text."""
        deadline = time.monotonic() + 60
        while text.encode() not in self.unread:
            left = max(0, deadline - time.monotonic())
            assert left and select.select([self.keyboard], [], [], left)[0], self.unread[-3000:]
            self.unread += os.read(self.keyboard, 65536)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def expect_handed_back(self):
        self.expect(LEAVE_SCREEN)
        self.expect(SHOW_CURSOR)

    def finish(self):
        _, stderr = self.process.communicate(timeout=60)
        assert (self.process.returncode, stderr) == (0, "")
        assert termios.tcgetattr(self.device) == self.modes


@pytest.fixture
def terminal(cli):
    terminal = Terminal(cli)
    yield terminal
    with terminal.process:
        terminal.process.kill()
    os.close(terminal.keyboard)
    os.close(terminal.device)


def test_top_follows_a_store_that_it_may_only_read(terminal, make):
    payments = make("payments")
    Path("store").chmod(0o400)
    terminal.run("top", "store", "--interval", "0.1", unprivileged=True)
    terminal.expect("1 closed")
    payments.force_open()
    terminal.expect("1 forced_open")
    os.write(terminal.keyboard, b"s")
    terminal.expect("sort (calls)")
    os.write(terminal.keyboard, b"q")
    terminal.expect_handed_back()
    terminal.finish()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_top_and_restores_the_terminal(terminal, make, number):
    make("payments")
    terminal.run("top", "store", "--interval", "3600")
    terminal.expect("payments")
    terminal.process.send_signal(number)
    terminal.expect_handed_back()
    terminal.finish()


def test_top_hands_the_terminal_back_while_it_is_suspended(terminal, make):
    make("payments")
    terminal.run("top", "store", "--interval", "3600")
    terminal.expect("payments")
    terminal.process.send_signal(signal.SIGTSTP)
    terminal.expect_handed_back()
    os.waitpid(terminal.process.pid, os.WUNTRACED)
    assert termios.tcgetattr(terminal.device) == terminal.modes
    terminal.process.send_signal(signal.SIGCONT)
    terminal.expect(ENTER_SCREEN)
    terminal.expect("payments")


def test_top_redraws_on_a_resize_and_needs_no_keyboard(terminal, make):
    make("payments")
    with open(os.devnull) as nothing:
        terminal.run("top", "store", "--interval", "3600", columns=30, stdin=nothing)
    assert "REASON" not in terminal.expect("q quit")
    termios.tcsetwinsize(terminal.device, (24, 120))
    terminal.process.send_signal(signal.SIGWINCH)
    terminal.expect("REASON")


def test_top_refuses_a_pipe(cli, make):
    make("payments")
    assert "needs a terminal" in cli("top", "store", status=2).stderr


def test_status_drops_the_lesser_columns_on_a_narrow_terminal(terminal, make):
    make("payments", failures=5, failure_threshold=5)
    terminal.run("status", "store", columns=40)
    headings, row = terminal.expect("payments").splitlines()
    assert headings.split() == ["STATE", "PROBE-IN", "FAIL%", "NAME"]
    assert len(row + "payments") <= 40
    terminal.finish()


def test_metrics_spell_out_control_characters_on_a_terminal(terminal, make):
    make("支払い\x1b[2J\r\x9b\u202e")
    terminal.run("metrics", "store")
    terminal.expect(r'{breaker="支払い\\x1b[2J\\x0d\\u009b\\u202e",state="closed"} 1')
    terminal.finish()
