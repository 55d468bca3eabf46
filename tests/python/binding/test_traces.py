"""Replays the recorded traces."""

import ast
from pathlib import Path

import pytest

from tripcoil import CircuitOpenError

CASES = [
    pytest.param(case.splitlines(), id=f"{path.stem}-{case.split()[1]}")
    for path in sorted((Path(__file__).parents[2] / "traces").glob("*.txt"))
    for case in path.read_text().strip().split("\n\n")
]


def test_the_traces_were_found():
    assert len(CASES) >= 70


@pytest.mark.parametrize("lines", CASES)
def test_every_decision_agrees(lines, make, clock):
    _, name, *pairs = lines[0].split()
    settings = (pair.split("=") for pair in pairs)
    breaker = make(name, **{key: ast.literal_eval(value.title()) for key, value in settings})
    permits = {}
    for line in lines[1:]:
        milliseconds, verb, call, expected = line.split()
        clock.now = int(milliseconds) / 1000
        if verb == "acquire":
            try:
                permits[call] = breaker.acquire()
                answer = "admitted"
            except CircuitOpenError:
                answer = "rejected"
        else:
            getattr(permits.pop(call), verb)()
            answer = breaker.state
        assert answer == expected, line
