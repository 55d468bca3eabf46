import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import tripcoil

from ..integrations.conftest import plain_environment, scripted, serve, server  # noqa: F401


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """Commands run in a new folder, with one of their own for temporary files."""
    for name in list(os.environ):
        if name.startswith(("TRIPCOIL_", "OTEL_", "SENTRY_")) or name == "PYTHONPATH":
            monkeypatch.delenv(name)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def launcher():
    return [Path(sys.executable).with_name("tripcoil"), "run"]


@pytest.fixture
def launch(launcher):
    """Runs a command under `tripcoil run`, with the store ./store unless options are given."""

    def launch(*command, options=("--store", "store"), **how):
        words = [*launcher, *options, "--", *command]
        return subprocess.run(words, capture_output=True, text=True, timeout=120, **how)

    return launch


@pytest.fixture
def python(launch):
    """Runs a program that must succeed, as the file program.py, under `tripcoil run` or alone."""

    def python(source, *arguments, alone=False, before=(sys.executable,), **how):
        Path("program.py").write_text(textwrap.dedent(source))
        command = [*before, "program.py", *arguments]
        if alone:
            done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        else:
            done = launch(*command, **how)
        assert done.returncode == 0, done.stderr
        return done

    return python


@pytest.fixture
def counted():
    """The successes and the failures of each breaker in a store."""

    def counted(path="store"):
        store = tripcoil.Store(os.path.abspath(path))
        stats = {name: store.get(name).stats() for name in store.names()}
        return {name: (each.successes, each.failures) for name, each in stats.items()}

    return counted
