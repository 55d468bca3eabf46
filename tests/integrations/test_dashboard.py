"""The example's dashboard, queried on a real Prometheus that holds real breakers' series."""

import json
import re
import subprocess
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from tripcoil import Breaker, RejectedError, _core

from ..servers import Server

DASHBOARD = json.loads((Path(__file__).parents[2] / "examples/grafana.json").read_text())
QUERIES = {
    (panel["title"], target["refId"]): target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel["targets"]
}
SECONDS = 600

# For each query, one breaker's value at the end. There are two hosts.
EXPECTED = {
    ("Not closed", "A"): (None, 1),
    ("Forced open or disabled", "A"): (None, 0),
    ("State", "A"): ("down", 2),
    ("Calls", "A"): ("api[eu]", 2),
    ("Rejections", "A"): ("down", 2),
    ("Failed", "A"): ("api[eu]", 0.1),
    ("Slow", "A"): ("api[eu]", 0.2),
    ("Latency", "A"): ("api[eu]", 0.08125),
    ("Latency", "B"): ("api[eu]", 0.4875),
    ("Openings", "A"): ("api[eu]", 0),
    ("Calls running", "A"): ("api[eu]", 2),
    ("Calls running", "B"): ("api[eu]", 2),
    ("Calls running", "C"): ("limited", 2),
    ("Time since the last fleet sync", "A"): ("api[eu]", 0),
}


def scrapes():
    """Seconds, and the core's text then."""
    now = [0.0]
    api = Breaker("api[eu]", slow_call=0.2, clock=lambda: now[0])
    down = Breaker("down", failure_threshold=1, cooldown=3600, clock=lambda: now[0])
    limited = Breaker("limited", adaptive=True, clock=lambda: now[0])
    stalled = api.acquire()
    for second in range(SECONDS + 1):
        now[0] = second
        call, other = api.acquire(), limited.acquire()
        now[0] += 0.4 if second % 5 == 1 else 0.06
        call.fail() if second % 10 == 0 else call.succeed()
        other.succeed()
        with suppress(RejectedError):
            down.acquire().fail()
        api._fleet_synced()
        if second == SECONDS:
            while limited.state == "closed":
                limited.acquire().fail()
            now[0] += 5
            limited.acquire().succeed()
            api._fleet_synced()
        if second % 10 == 0:
            yield second, _core.metrics_text([api, down, limited])
    stalled.ignore()


class Prometheus(Server):
    def __init__(self, series):
        super().__init__()
        (self.folder / "series").write_text(series + "# EOF\n")
        (self.folder / "prometheus.yml").write_text("")
        backfill = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "series", "data"]
        self.run(subprocess.run, backfill, check=True)
        self.command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        self.command += [f"--web.listen-address={self.address}"]
        self.start()

    def is_ready(self):
        with suppress(OSError):
            return self.query("vector(1)", 0)

    def query(self, expression, at):
        url = f"http://{self.address}/api/v1/query?{urlencode({'query': expression, 'time': at})}"
        with build_opener(ProxyHandler({})).open(url) as answer:
            return json.load(answer)["data"]


@pytest.fixture(scope="module")
def query():
    start = int(time.time()) - 2 * SECONDS
    series = defaultdict(list)
    for second, text in scrapes():
        for name, labels, value in re.findall(r"^(\w+){(.*)} (\S+)$", text, re.MULTILINE):
            for instance in "a", "b":
                labelled = f'{name}{{{labels},instance="{instance}"}}'
                series[labelled].append(f"{labelled} {value} {start + second}\n")
    with Prometheus("".join(map("".join, series.values()))) as server:

        def ask(expression, breakers=".*"):
            for name, value in {"$__rate_interval": "5m", "$breaker": breakers}.items():
                expression = expression.replace(name, value)
            results = server.query(expression, start + SECONDS)["result"]
            return {each["metric"].get("breaker"): float(each["value"][1]) for each in results}

        yield ask


@pytest.mark.parametrize("target", QUERIES, ids=" ".join)
def test_each_query_gives_the_breakers_figure(query, target):
    breaker, value = EXPECTED[target]
    assert query(QUERIES[target])[breaker] == pytest.approx(value, rel=0.02)


def test_the_variable_lists_the_breakers_and_narrows_each_panel(query):
    [variable] = [each for each in DASHBOARD["templating"]["list"] if each["name"] == "breaker"]
    selector = re.fullmatch(r"label_values\((.*), breaker\)", variable["query"])[1]
    assert set(query(selector)) == {"api[eu]", "down", "limited"}
    for expression in QUERIES.values():
        assert set(query(expression, r"api\\[eu\\]")) <= {"api[eu]", None}
