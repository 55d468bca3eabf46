"""resty.check, the ready-made health checker."""

import os
import signal
import subprocess
import tempfile

import pytest

from ..servers import free_port, wait_for
from .harness import configuration
from .recipes import FOLLOW, upstream

# Each worker asks for a path of its own, so a host knows who checks it.
SIGNED = 'path = "/health?by=" .. ngx.worker.pid()'


@pytest.fixture
def hosts(backends):
    return backends[:2]


@pytest.fixture
def checked(nginx, hosts):
    def run(options=SIGNED, settings="cooldown = 600", addresses=None, http="", workers=3):
        listed = ", ".join(map(repr, addresses or [host.address for host in hosts]))
        init = f"""
            pool = resty.pool("pool", {{ {listed} }}, {{
                store = STORE, max_ejected = 1, {settings}
            }})
            function host(i) return pool:get(pool:hosts()[i]) end"""
        http += f"""{upstream("0.0.0.1", "pool")}
            init_worker_by_lua_block {{ resty.check(pool, {{ interval = 0.03, {options} }}) }}"""
        server = FOLLOW + "location / { proxy_pass http://origin; }"
        return nginx("", server, init, http=http, workers=workers)

    return run


def checkers(host, count=5):
    """The workers that make the host's next checks."""
    host.hits.clear()
    wait_for(lambda: len(host.hits) >= count)
    return {int(path.partition("=")[2]) for path in host.hits}


def test_a_host_leaves_and_returns_on_checks_alone_and_then_ramps(checked, hosts):
    gateway = checked(settings="cooldown = 600, ramp = 600")
    hosts[0].status = 503
    gateway.expect("host(1)", state="open", reason="check_failed")
    assert f'"{hosts[0].address}" fails its checks: status 503' in gateway.log()
    assert {gateway.get_recorded("/user") for _ in range(10)} == {200}
    hosts[0].status = 200
    gateway.expect("host(1)", state="closed", successes=0, failures=0)
    assert "/user" not in hosts[0].hits
    for _ in range(60):
        gateway.get_recorded("/user")
    assert hosts[0].hits.count("/user") < 20


def test_a_host_that_traffic_ejected_returns_without_a_probe(checked, hosts):
    gateway = checked(
        settings="cooldown = 0.3, failure_threshold = 1", addresses=[hosts[0].address]
    )
    assert gateway.get_recorded("/?status=500") == 500
    gateway.expect("host(1)", state="closed", opened=1, successes=0)


def test_checks_leave_an_operators_state(checked, hosts):
    gateway = checked()
    gateway.stats("host(1):force_open()%20or%20b")
    checkers(hosts[0])
    gateway.expect("host(1)", state="forced_open")


@pytest.mark.parametrize("end", ["killed", "frozen", "reloaded"])
def test_one_worker_checks_and_another_takes_over(checked, hosts, end):
    gateway = checked()
    [first] = checkers(hosts[0]) | checkers(hosts[1])
    try:
        if end == "reloaded":
            gateway.reload()
        else:
            gateway.expected_trouble = "exited on signal 9"
            os.kill(first, signal.SIGKILL if end == "killed" else signal.SIGSTOP)
        wait_for(lambda: first not in checkers(hosts[0], 1))
        assert len(checkers(hosts[0])) == 1
    finally:
        if end == "frozen":
            os.kill(first, signal.SIGCONT)
    hosts[1].status = 500
    gateway.expect("host(2)", reason="check_failed")


def test_a_tcp_check_only_connects(checked, hosts):
    hosts[0].status = 500
    hosts[1].close()
    gateway = checked('type = "tcp"')
    gateway.expect("host(2)", reason="check_failed")
    gateway.expect("host(1)", state="closed")
    assert hosts[0].hits == []


def test_a_host_that_hangs_fails(checked):
    gateway = checked('path = "/?hang=1", timeout = 0.05, concurrency = 1')
    gateway.expect("host(1)", reason="check_failed")
    gateway.expect("host(2)", reason="check_failed")
    assert "fails its checks: timeout" in gateway.log()


def test_the_healthy_statuses_and_the_port_can_be_chosen(checked, backends):
    other = backends[2]
    gateway = checked(f"healthy_statuses = {{ 401 }}, port = {other.server_port}")
    gateway.expect("host(1)", reason="check_failed")
    other.status = 401
    gateway.expect("host(1)", state="closed")


@pytest.fixture
def certificate():
    """For good.test, with its key, in a folder that the workers may enter."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        pem, key = f"{folder}/host.pem", f"{folder}/host.key"
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
        command += ["-subj", "/CN=good.test", "-keyout", key, "-out", pem]
        subprocess.run(command, check=True, capture_output=True)
        os.chmod(pem, 0o644)
        yield pem, key


@pytest.mark.parametrize(("name", "state"), [("good.test", "closed"), ("other.test", "open")])
def test_a_check_over_tls_verifies_the_name(checked, certificate, name, state):
    (pem, key), address = certificate, f"127.0.0.1:{free_port()}"
    http = f"""lua_ssl_trusted_certificate {pem}; server {{
        listen {address} ssl; ssl_certificate {pem}; ssl_certificate_key {key};
        location / {{ content_by_lua_block {{ ngx.log(ngx.WARN, "checked as ", ngx.var.host) }} }}
    }}"""
    gateway = checked(f'tls = true, host = "{name}"', addresses=[address], http=http)
    if state == "closed":
        wait_for(lambda: gateway.log().count("checked as good.test") > 3)
    gateway.expect("host(1)", state=state)


def test_wrong_options_are_refused_with_their_cause(run_conf):
    causes = {
        "pool, { intervall = 1 }": 'check has no option "intervall"',
        "pool, { interval = 0 }": "interval must be seconds from 0.001 to 86400, not 0",
        "pool, { interval = 10 }": "must be less than the pool's cooldown (10)",
        "pool, { fall = 1.5 }": "fall must be a whole number",
        "pool, { path = '/a b' }": "path must be printable ASCII",
        "pool, { type = 'udp' }": 'type must be "http" or "tcp"',
        "pool, { type = 'tcp', path = '/' }": 'are for type = "http"',
        "pool, { healthy_statuses = { 99 } }": "each of healthy_statuses must be",
        "'pool'": 'check takes a pool, not "pool"',
    }
    calls = "".join(f"ngx.log(ngx.WARN, select(2, pcall(resty.check, {it})))\n" for it in causes)
    http = f"init_worker_by_lua_block {{ {calls} ngx.log(ngx.WARN, 'all tried') }}"
    init = 'pool = resty.pool("pool", {}, { cooldown = 10 })'
    gateway = run_conf(configuration(init, http=http, workers=1))
    wait_for(lambda: "all tried" in gateway.log())
    assert [cause for cause in causes.values() if cause not in gateway.log()] == []


def test_a_pool_with_no_settings_follows_its_checks(checked, hosts):
    gateway = checked(settings="")
    hosts[0].status = 503
    gateway.expect("host(1)", state="open", reason="check_failed")
    hosts[0].status = 200
    gateway.expect("host(1)", state="closed")
