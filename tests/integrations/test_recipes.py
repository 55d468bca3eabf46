"""The examples that docs/clients.md shows."""

import contextlib
import re
import runpy
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
import requests

import tripcoil
from tripcoil.testing import ManualClock

from ..servers import gunicorn
from .scripted import Answer

EXAMPLES = Path(__file__).parents[2] / "examples"
FAILURE_RUN = 14
ENDLESS = (
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n WHERE i < 4"
)


@pytest.mark.parametrize(
    ("module", "worker"), [("fastapi_503", "asgi"), ("flask_503", "sync"), ("django_503", "sync")]
)
def test_a_rejection_becomes_a_503_with_retry_after(server, monkeypatch, module, worker):
    monkeypatch.setenv("UPSTREAM_URL", f"{server.url}/status/500")
    with gunicorn("-k", worker, f"{module}:app", cwd=EXAMPLES) as (_, port):
        url = f"http://127.0.0.1:{port}"
        answers = [requests.get(url, timeout=60) for _ in range(FAILURE_RUN + 6)]
    failed = [answer for answer in answers if answer.status_code == 502]
    rejected = [answer for answer in answers if answer.status_code == 503]
    assert (len(failed), len(rejected)) == (len(server.requests), len(answers) - len(failed))
    assert int(rejected[0].headers["Retry-After"]) >= 1


def test_the_clients_example_counts_a_call_with_each(server):
    command = [sys.executable, EXAMPLES / "http_clients.py", f"{server.url}/status/500"]
    output = subprocess.check_output(command, text=True)
    assert re.findall(r" failures=(\d)", output) == ["1", "2", "3"]


def test_slow_queries_give_partial_results_and_then_open_the_circuit():
    example = runpy.run_path(EXAMPLES / "slow_query.py")
    rows_within, breaker = example["rows_within"], example["reports"]
    breaker.configure(failure_threshold=3)
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        assert rows_within(database, "SELECT 1", 60) == [(1,)]
        for _ in range(3):
            assert rows_within(database, ENDLESS, 0.01)[0] == (1,)
        with pytest.raises(tripcoil.CircuitOpenError):
            rows_within(database, "SELECT 1", 60)
    assert (breaker.stats().successes, breaker.stats().failures) == (1, 3)


def test_a_second_provider_answers_in_an_outage_but_not_after_a_mistake(scripted, monkeypatch):
    for provider in "OPENAI", "ANTHROPIC":
        monkeypatch.setenv(f"{provider}_BASE_URL", scripted.url)
        monkeypatch.setenv(f"{provider}_API_KEY", "dummy")
        monkeypatch.setenv(f"{provider}_MODEL", "model")
    example = runpy.run_path(EXAMPLES / "second_provider.py")
    down, spare = Answer(503, {}), Answer(200, {"content": [{"type": "text", "text": "spare"}]})
    scripted.gives(Answer(400, {}), *[down, spare] * FAILURE_RUN)
    with example["first"], example["second"], ManualClock():
        with pytest.raises(example["openai"].BadRequestError):
            example["ask"]("?")
        assert [example["ask"]("?") for _ in range(20)] == ["spare"] * 20
    assert scripted.requests.count("/responses") == 1 + FAILURE_RUN
