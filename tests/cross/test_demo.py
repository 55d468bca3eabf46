"""What `make demo` says of each scene is what its figures show."""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

DEMO = Path(__file__).parents[2] / "examples/demo/run.py"


class Row(NamedTuple):
    marks: str
    good: float
    failed: float
    rejected: float
    wait: float
    at_once: float


@pytest.fixture(scope="module")
def output():
    return subprocess.check_output([sys.executable, "-B", DEMO], text=True)


def rows(output, title):
    """A scene's rows: no breaker, fixed rules and no settings."""
    [scene] = [part for part in output.split("\n\n") if part.startswith(title)]
    words = [line.replace(" s ", " ").split()[2:] for line in scene.splitlines()[2:5]]
    return [Row(marks, *map(float, figures)) for marks, *figures in words]


def test_both_breakers_spare_the_dependency_in_the_outage(output):
    none, *breakers = rows(output, "An outage")
    for each in breakers:
        assert each.failed < none.failed / 10
        assert none.good * 0.8 < each.good < none.good
        assert each.marks.endswith("#####")


def test_only_no_settings_keeps_serving_in_the_overload(output):
    none, fixed, default = rows(output, "An overload")
    assert "xxxxx" in none.marks and ".." in fixed.marks and "+++++" in default.marks
    assert default.good > 1.1 * max(none.good, fixed.good)


def test_only_no_settings_trades_good_calls_for_shorter_waits_when_it_is_slow(output):
    none, fixed, default = rows(output, "Only slow")
    assert fixed == none and (none.failed, none.rejected, default.failed) == (0, 0, 0)
    assert default.rejected and default.wait < none.wait / 2 and default.at_once < none.at_once


def test_lua_goes_on_with_the_same_breaker(output):
    good = rows(output, "Only slow")[-1].good
    assert list(map(int, re.findall(r"good call number (\d+)", output))) == [good + 1, good + 2]


def test_it_fits_a_terminal(output):
    assert max(map(len, output.splitlines())) <= 80
