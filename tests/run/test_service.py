"""An unchanged service with several workers outlives a hang of the API that it calls."""

import collections
import contextlib
import http.client
import os
import threading
import time
from pathlib import Path

import pytest

from ..integrations.conftest import cache, postgresql  # noqa: F401
from ..servers import gunicorn, wait_for

WORKERS = 4
CALLERS = 12  # more than the service has threads


# A kind of worker, and the service's timeout for the API. gunicorn ends a sync worker after 8 s.
SERVICES = {
    "sync": ("sync --preload", 3),
    "sync-killed": ("sync --preload", 600),
    "sync-killed-outright": ("sync --preload", 600),
    "threads": ("gthread --threads 2", 3),
    "gevent": ("gevent --worker-connections 2", 3),
}


@pytest.fixture(params=SERVICES)
def get(request, launcher, server, cache, postgresql):  # noqa: F811
    """Starts the service. Gives the status of one of its paths, or None if there is no answer."""
    kind, timeout = SERVICES[request.param]
    settings = {
        "SHOP_TIMEOUT": str(timeout),
        "SHOP_API": f"{server.url}/hang",
        "SHOP_DATABASE": postgresql.dsn,
        "SHOP_REDIS": cache.url,
        "HOME": os.getcwd(),
    }
    if request.param.endswith("outright"):
        settings["SHOP_DEAF"] = "1"
    server.resume.set()
    arguments = f"--workers {WORKERS} --timeout 8 -k {kind} shop:app".split()
    arguments += ["--pythonpath", Path(__file__).parent]
    under = [*launcher, "--store", "store", "--"]

    def get(path):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 60)) as connection:
            with contextlib.suppress(OSError):
                connection.request("GET", path)
                return connection.getresponse().status
            return None

    with gunicorn(*arguments, under=under, **settings) as (master, port):
        yield get
        server.resume.set()
        master.terminate()
        assert master.wait(60) == 0


@contextlib.contextmanager
def asking_for_prices(get, server):
    """Callers who each ask again soon after an answer. Gives the count of each status."""
    statuses, stop = collections.Counter(), threading.Event()

    def ask():
        while not stop.wait(0.2):
            statuses[get("/price")] += 1

    callers = [threading.Thread(target=ask) for _ in range(CALLERS)]
    for caller in callers:
        caller.start()
        time.sleep(0.2 / CALLERS)
    try:
        yield statuses
    finally:
        stop.set()
        server.resume.set()
        for caller in callers:
            caller.join()


def test_the_other_endpoints_keep_answering_and_the_api_comes_back(get, server, counted):
    with asking_for_prices(get, server) as statuses:
        wait_for(lambda: statuses[200] >= 300)
        assert statuses.keys() == {200}

        server.resume.clear()
        wait_for(lambda: statuses[502])
        sent, refused = len(server.requests), statuses[502]
        while statuses[502] < refused + 200:
            assert (get("/orders"), get("/visits")) == (200, 200)
        assert len(server.requests) - sent <= WORKERS

        server.resume.set()
        wait_for(lambda: all(get("/price") == 200 for _ in range(20)))
    counts = {name.partition("[")[0]: each for name, each in counted().items()}
    assert counts.keys() == {"http", "sql", "redis"}
    assert counts["sql"] == counts["redis"]
