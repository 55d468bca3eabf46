"""`make demo` tells the story that it promises. It is played here in virtual time."""

import asyncio
import contextlib
import io
import re
import runpy
import selectors
from pathlib import Path

import pytest

from tripcoil.testing import ManualClock

DEMO = Path(__file__).parents[2] / "examples/demo"


class VirtualLoop(asyncio.SelectorEventLoop):
    """Moves the breakers' clock where another loop would wait."""

    def __init__(self, clock):
        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                if timeout:
                    clock.advance(max(timeout, 1e-6))
                return super().select(0)

        super().__init__(Selector())
        start = clock.now()
        self.time = lambda: clock.now() - start


@pytest.fixture(scope="module")
def demo():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(DEMO)
        return runpy.run_path(str(DEMO / "run.py"))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("demo") / "breakers"


@pytest.fixture(scope="module")
def output(demo, store):
    with (
        contextlib.redirect_stdout(io.StringIO()) as printed,
        ManualClock() as clock,
        asyncio.Runner(loop_factory=lambda: VirtualLoop(clock)) as runner,
    ):
        runner.run(demo["compare"](store))
    return printed.getvalue()


def bars(output, title):
    """A phase's rows, each with the bars of no breaker, the classic one and the adaptive one."""
    [phase] = [part for part in output.split("\n\n") if part.startswith(title)]
    return [re.findall(r"[#x.]{10}", row) for row in phase.splitlines()[2:]]


def test_both_breakers_reject_in_the_outage_and_the_adaptive_one_returns_first(output):
    none, classic, adaptive = bars(output, "Outage")[-1]
    assert none == "x" * 10
    assert classic.count(".") >= 9 and adaptive.count(".") >= 9

    none, classic, adaptive = bars(output, "Healthy again")[0]
    assert adaptive.count("#") > classic.count("#")


def test_only_the_adaptive_breaker_keeps_serving_in_the_brown_out(output):
    for none, _, adaptive in bars(output, "Brown-out")[-5:]:
        assert none == "x" * 10
        assert adaptive.count("#") >= 4 and "x" not in adaptive
    assert any(classic == "." * 10 for _, classic, _ in bars(output, "Brown-out"))
    assert "at a time (queueing)" in output
    assert bars(output, "Recovery")[-1] == ["#" * 10] * 3


def test_lua_goes_on_with_the_same_breaker(output, demo, store, capfd):
    demo["show_from_lua"](store)
    good = int(re.search(r"^no settings +(\d+)", output, re.MULTILINE)[1])
    first, second = map(int, re.findall(r"good call number (\d+)", capfd.readouterr().out))
    assert good < first == second - 1


def test_it_fits_a_terminal(output):
    assert max(map(len, output.splitlines())) <= 80
    assert "\x1b" not in output
