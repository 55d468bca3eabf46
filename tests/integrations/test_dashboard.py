"""The example's dashboard, queried on a real Prometheus that holds real breakers' series."""

import json
import re
import socket
import subprocess
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from tripcoil import Breaker, RejectedError, _core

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


@pytest.fixture(scope="module")
def query(tmp_path_factory):
    folder, start = tmp_path_factory.mktemp("prometheus"), int(time.time()) - 2 * SECONDS
    series = defaultdict(list)
    for second, text in scrapes():
        for name, labels, value in re.findall(r"^(\w+){(.*)} (\S+)$", text, re.MULTILINE):
            for instance in "a", "b":
                labelled = f'{name}{{{labels},instance="{instance}"}}'
                series[labelled].append(f"{labelled} {value} {start + second}\n")
    (folder / "series").write_text("".join(map("".join, series.values())) + "# EOF\n")
    (folder / "prometheus.yml").write_text("")
    backfill = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "series", "data"]
    subprocess.run(backfill, cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def ask(expression, breakers=".*"):
        variables = {"$__rate_interval": "5m", "$breaker": breakers}
        for name, value in variables.items():
            expression = expression.replace(name, value)
        arguments = urlencode({"query": expression, "time": start + SECONDS})
        with build_opener(ProxyHandler({})).open(f"http://{address}/api/v1/query?{arguments}") as r:
            results = json.load(r)["data"]["result"]
        return {each["metric"].get("breaker"): float(each["value"][1]) for each in results}

    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command = ["prometheus", *options, f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + 120
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(OSError):
                    ask("vector(1)")
                    break
                time.sleep(0.05)
            yield ask
        finally:
            server.kill()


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
