"""The files in examples/, with only their addresses and paths changed."""

import signal
import subprocess

import pytest

from .harness import ROOT, configuration
from .recipes import CLIENTS
from .test_access import DENIED


@pytest.fixture
def example(run_conf, backends):
    conf = (ROOT / "examples/nginx.conf").read_text()
    conf = conf.replace("listen 8080", "listen 127.0.0.1:@PORT@ reuseport")
    conf = conf.replace("/run/nginx.tripcoil", "@FOLDER@/store")
    for port, backend in enumerate(backends, 9000):
        conf = conf.replace(f"127.0.0.1:{port}", backend.address)
    return run_conf(conf)


def test_the_gateway_guards_payments_and_reports_it(example, backends):
    backends[0].status = 500
    answers = (example.get("/payments/") for _ in range(100))
    assert "Retry-After" in next(answer for answer in answers if answer.status != 500).headers
    metrics = example.get("/metrics").text
    assert 'tripcoil_opened_total{breaker="payments"} 1\n' in metrics
    subprocess.run(["promtool", "check", "metrics"], input=metrics.encode(), check=True)


def test_the_gateway_hides_a_failing_search_host(example, backends):
    backends[2].status = 500
    assert {example.get_recorded("/search/") for _ in range(300)} == {200}
    assert len(backends[2].hits) < 30


@pytest.mark.parametrize("outage", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "frozen"])
def test_the_cache_is_skipped_while_redis_is_out(run_conf, redis, outage):
    redis.tell("SET user ada")
    redis.tell("LPUSH list item")
    init = f"get = require('cache')('127.0.0.1', {redis.port}, STORE)"
    location = """location / { content_by_lua_block {
        local value, err = get(ngx.var.arg_key)
        ngx.print(value or err or "miss")
    } }"""
    files = {"cache.lua": (ROOT / "examples/openresty/cache.lua").read_text(), **CLIENTS}
    gateway = run_conf(configuration(init, location), files)
    for _ in range(6):
        assert gateway.get("/?key=list").text.startswith("WRONGTYPE")
    assert [gateway.get(f"/?key={key}").text for key in ("nobody", "user")] == ["miss", "ada"]

    redis.process.send_signal(outage)
    assert "circuit open" in (gateway.get("/?key=user").text for _ in range(30))


def test_a_plugin_takes_a_permit_in_the_access_phase_and_records_it(run_conf, backend):
    way = f"""
        access_by_lua_block {{ plugin.access() ngx.exit(ngx.DECLINED) }}
        log_by_lua_block {{ plugin.log() }}
        proxy_pass http://{backend.address};"""
    server = f"location / {{ {way} }} location /denied {{ {DENIED} {way} }}"
    init = "tripcoil.breaker('upstream', { failure_threshold = 2 }) plugin = require 'plugin'"
    files = {"plugin.lua": (ROOT / "examples/openresty/plugin.lua").read_text()}
    gateway = run_conf(configuration(init, server, workers=1), files)
    paths = ["/denied", "/", "/?status=429", "/?status=500", "/?status=502", "/"]
    assert [gateway.get_recorded(path) for path in paths] == [403, 200, 429, 500, 502, 503]
