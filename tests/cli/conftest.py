"""Runs the installed command as a real process, in a temporary folder."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tripcoil import Breaker

COMMAND = Path(sys.executable).with_name("tripcoil")

# Without these capabilities, root is held to a file's mode like any other owner.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]


class Command:
    def start(self, *args, env=(), unprivileged=False, **options):
        prefix = UNPRIVILEGED if unprivileged and os.geteuid() == 0 else []
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [*prefix, COMMAND, *args],
            env={"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", **dict(env)},
            encoding="utf-8",
            **pipes | options,
        )

    def __call__(self, *args, status=0, **options):
        with self.start(*args, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=60)
            finally:
                process.kill()
        assert "Traceback" not in stderr
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(args, status, stdout, stderr)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command()


@pytest.fixture
def make(cli):
    """Makes a breaker in the file "store", with some successes and then some failures."""

    def make(name, successes=0, failures=0, **settings):
        breaker = Breaker(name, store="store", **{"cooldown": 600} | settings)
        for _ in range(successes):
            breaker.acquire().succeed()
        for _ in range(failures):
            breaker.acquire().fail()
        return breaker

    return make


@pytest.fixture
def awkward_names():
    return [
        "\x1b[2J\x1b]0;title\x07",
        "two\nlines\r",
        "nul\x00\x7f\x9b",
        "\u202eright to left",
        "[bold red]markup[/] [/oops] :smile:",
        'quote" and \\',
        "支払い",
        " padded ",
        "%s {0}",
    ]
