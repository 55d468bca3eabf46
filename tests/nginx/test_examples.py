"""The files in examples/, with only their addresses and paths changed."""

import signal
import socket
import subprocess
from pathlib import Path

import pytest

from .harness import ROOT, configuration, free_port, wait_for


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
    assert [example.get_recorded("/payments/") for _ in range(6)] == [500] * 5 + [503]
    assert "Retry-After" in example.get("/payments/").headers
    metrics = example.get("/metrics").text
    assert 'tripcoil_opened_total{breaker="payments"} 1\n' in metrics
    subprocess.run(["promtool", "check", "metrics"], input=metrics.encode(), check=True)


def test_the_gateway_hides_a_failing_search_host(example, backends):
    backends[2].status = 500
    assert {example.get_recorded("/search/") for _ in range(60)} == {200}
    assert len(backends[2].hits) == 5


@pytest.fixture
def redis(tmp_path):
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as server:

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_for(listening)
            for words in (["set", "user", "ada"], ["lpush", "list", "item"]):
                subprocess.run(["redis-cli", "-p", str(port), *words], check=True)
            yield server, port
        finally:
            server.kill()


@pytest.mark.parametrize("outage", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "frozen"])
def test_the_cache_is_skipped_while_redis_is_out(run_conf, redis, outage):
    server, port = redis
    init = f"get = require('cache')('127.0.0.1', {port}, STORE)"
    location = """location / { content_by_lua_block {
        local value, err = get(ngx.var.arg_key)
        ngx.print(value or err or "miss")
    } }"""
    files = {
        "cache.lua": (ROOT / "examples/openresty/cache.lua").read_text(),
        # Debian installs lua-resty-redis under another name.
        "resty/redis.lua": Path("/usr/share/lua/5.1/nginx/redis.lua").read_text(),
    }
    gateway = run_conf(configuration(init, location), files)
    for _ in range(6):
        assert gateway.get("/?key=list").text.startswith("WRONGTYPE")
    assert [gateway.get(f"/?key={key}").text for key in ("nobody", "user")] == ["miss", "ada"]

    server.send_signal(outage)
    answers = [gateway.get("/?key=user").text for _ in range(7)]
    assert [answer == "circuit open" for answer in answers] == [False] * 5 + [True] * 2
