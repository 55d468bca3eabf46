"""The recipe for Celery that docs/clients.md shows."""

import importlib
import sys
import time
from pathlib import Path

import pytest
import requests
from celery.contrib.testing.worker import start_worker

from ..servers import wait_for
from .databases import counts
from .scripted import Answer

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def tasks(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("CELERY_BROKER_URL", "memory://")
    monkeypatch.setenv("CELERY_RESULT_BACKEND", "cache+memory://")
    module = importlib.import_module("celery_tasks")
    monkeypatch.setattr(module.random, "random", lambda: 0.01)
    module.app.conf.update(
        broker_transport_options={"polling_interval": 0.01}, worker_hijack_root_logger=False
    )
    # Celery sets the root logger's level, and leaves it so for later tests.
    with start_worker(
        module.app, loglevel="WARNING", perform_ping_check=False, shutdown_timeout=60
    ):
        yield module


def test_celery_retries_are_no_failures_and_a_rejected_task_comes_back(tasks, scripted):
    scripted.answers += [Answer(202), Answer(200), Answer(500), Answer(200)]
    assert tasks.fetch_report.delay(scripted.url).get(60, interval=0.01) is not None
    assert counts(tasks.reports) == (1, 0)
    with pytest.raises(requests.HTTPError):
        tasks.fetch_report.delay(scripted.url).get(60, interval=0.01)
    assert counts(tasks.reports) == (1, 1)

    tasks.reports.force_open()
    result = tasks.fetch_report.apply_async([scripted.url], retries=100)  # its last try
    wait_for(lambda: result.state == "RETRY")
    tasks.reports.reset()
    start = time.monotonic()
    tasks.reports.trip(1.5)
    result.get(60, interval=0.01)
    assert time.monotonic() - start >= 1.5
    assert tasks.reports.stats().rejected <= 3
