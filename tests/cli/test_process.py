"""The command among other programs: pipes, signals, and packages that are not installed."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import tripcoil

VIEWS = [["status", "store"], ["status", "store", "--json"], ["metrics", "store"]]


def without_packages(*args):
    """With -S, Python finds only the standard library and what is in the current folder."""
    Path("tripcoil").symlink_to(Path(tripcoil.__file__).parent)
    command = [sys.executable, "-S", "-m", "tripcoil", *args]
    return subprocess.run(command, env={}, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("args", VIEWS)
@pytest.mark.parametrize("breakers", [1, 1000])
def test_a_closed_pipe_ends_the_command_quietly(cli, make, args, breakers):
    for number in range(breakers):
        make(f"host-{number}")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as closed:
        assert cli(*args, stdout=closed, status=141).stderr == ""


def test_output_that_cannot_be_written_is_an_error(cli, make):
    make("payments")
    with open("/dev/full", "w") as full:
        done = cli("metrics", "store", stdout=full, status=1)
    assert done.stderr == "tripcoil: No space left on device\n"


@pytest.mark.parametrize("args", [*VIEWS, ["trip", "store", "payments"]])
def test_standard_output_may_be_closed(cli, make, args):
    make("payments")
    assert cli(*args, preexec_fn=lambda: os.close(1)).stderr == ""


def test_ctrl_c_ends_the_command_quietly(cli, make):
    for number in range(1000):
        make(f"host-{number}")

    def heed_interrupts():  # a shell starts background jobs with them ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with cli.start("metrics", "store", preexec_fn=heed_interrupts) as process:
        process.stdout.readline()  # it has more to write than the pipe holds
        process.send_signal(signal.SIGINT)
        _, stderr = process.communicate(timeout=60)
    assert (process.returncode, stderr) == (130, "")


@pytest.mark.parametrize("args", [*VIEWS, ["trip", "store", "payments"]])
def test_the_standard_library_is_enough(make, args):
    make("payments")
    done = without_packages(*args)
    assert (done.returncode, done.stderr) == (0, "")
    assert "payments" in done.stdout


@pytest.mark.parametrize(
    ("args", "extra"),
    [
        (["top", "store"], "top"),
        (["status", "--redis", "unix://./absent"], "redis"),
        (["sync", "store", "--redis", "unix://./absent"], "redis"),
    ],
)
def test_a_missing_extra_is_named(make, tmp_path, args, extra):
    make("payments")
    done = without_packages(*(arg.replace("./", f"{tmp_path}/") for arg in args))
    assert done.returncode == 1
    assert f"pip install '.[{extra}]'" in done.stderr
    assert "Traceback" not in done.stderr
