"""Kept connections that the upstream has closed, which cost no request and no failure."""

import contextlib
import socketserver
import threading

import pytest

from .recipes import FOLLOW, upstream

KEEP = 'proxy_http_version 1.1; proxy_set_header Connection "";'


class Handler(socketserver.StreamRequestHandler):
    """Answers as many requests as the server's `answers`, and closes the connection on the next, as
    if it had just timed out. The path is the status, or /hang."""

    def handle(self):
        for number in range(self.server.answers + 1):
            lines = list(iter(lambda: self.rfile.readline().strip(), b""))
            if not lines:
                return
            path = lines[0].split()[1]
            self.server.hits.append(path.decode())
            if path == b"/hang":
                self.rfile.read()
            elif number < self.server.answers:
                self.wfile.write(b"HTTP/1.1 %s -\r\nContent-Length: 3\r\n\r\nown" % path[1:])


@pytest.fixture
def hosts():
    with contextlib.ExitStack() as stack:
        made = []
        for _ in range(3):
            host = stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))
            host.daemon_threads, host.answers, host.hits = True, 1, []
            threading.Thread(target=host.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(host.shutdown)
            made.append(host)
        yield made


@pytest.fixture
def proxy(nginx, hosts):
    """Start a gateway with a breaker, or a pool of so many hosts. `total` adds up their counts."""

    def run(size, location=""):
        addresses = [f"127.0.0.1:{host.server_address[1]}" for host in hosts[: size or 1]]
        init = f"""
            pool = resty.pool("pool", {{ {str(addresses)[1:-1]} }}, {{ failure_threshold = 99 }})
            total = {{ stats = function()
                local sums = {{ successes = 0, failures = 0 }}
                for _, each in ipairs(tripcoil.breakers()) do
                    for name, sum in pairs(sums) do sums[name] = sum + each:stats()[name] end
                end
                return sums
            end }}"""
        http = upstream("0.0.0.1", "pool") if size else upstream(addresses[0])
        server = f"{FOLLOW} location / {{ {KEEP} {location} proxy_pass http://origin; }}"
        return nginx("failure_threshold = 99", server, init, http=http, workers=1)

    return run


EACH_GUARD = pytest.mark.parametrize("size", [0, 1, 3], ids=["breaker", "one host", "three hosts"])
ONE_SERVER = pytest.mark.parametrize("size", [0, 1], ids=["breaker", "pool"])


@EACH_GUARD
def test_a_closed_connection_costs_no_request_and_no_failure(proxy, hosts, size):
    gateway = proxy(size)
    assert [gateway.get_recorded("/200") for _ in range(40)] == [200] * 40
    assert sum(len(host.hits) for host in hosts) > 70
    gateway.expect("total", successes=40, failures=0)


@EACH_GUARD
def test_a_post_that_nginx_may_not_send_again_is_no_failure(proxy, size):
    gateway = proxy(size)
    statuses = [gateway.get_recorded("/200", "POST") for _ in range(12)]
    assert statuses.count(502) == 6
    gateway.expect("total", successes=6, failures=0)


@ONE_SERVER
@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_server_that_closes_new_connections_fails(proxy, hosts, size, method):
    gateway = proxy(size)
    hosts[0].answers = 0
    assert {gateway.get_recorded("/200", method) for _ in range(5)} == {502}
    assert len(hosts[0].hits) == 5
    gateway.expect("total", successes=0, failures=5)


@ONE_SERVER
def test_a_timeout_on_a_kept_connection_is_not_waited_for_twice(proxy, hosts, size):
    gateway = proxy(size, "proxy_read_timeout 1s;")
    assert [gateway.get_recorded(path) for path in ("/200", "/hang")] == [200, 504]
    assert hosts[0].hits == ["/200", "/hang"]
    gateway.expect("total", successes=1, failures=1)


@ONE_SERVER
def test_the_only_servers_own_answer_stands_and_counts_once(proxy, hosts, size):
    hosts[0].answers = 99
    gateway = proxy(size, "proxy_next_upstream error http_503;")
    gateway.get_recorded("/200")
    answer = gateway.get("/503")
    assert (answer.status, answer.text) == (503, "own")
    gateway.expect("total", successes=1, failures=1)


@pytest.mark.parametrize("order", ["{balance} {own}", "{own} {balance}"], ids=["after", "before"])
def test_a_breaker_leaves_the_peer_and_the_retries_to_code_that_chooses_them(
    nginx, backends, order
):
    own = f"""local balancer = require "ngx.balancer"
        local is_retry = balancer.get_last_failure()
        balancer.set_current_peer(is_retry and "{backends[1].address}" or "{backends[0].address}")
        balancer.set_more_tries(1)"""
    code = order.format(balance="resty.balance(b)", own=own)
    http = f"upstream origin {{ server {backends[2].address}; balancer_by_lua_block {{ {code} }} }}"
    gateway = nginx("", FOLLOW + "location / { proxy_pass http://origin; }", http=http, workers=1)
    assert [gateway.get_recorded("/") for _ in range(3)] == [200] * 3
    backends[0].close()
    assert [gateway.get_recorded("/") for _ in range(3)] == [200] * 3
    assert [len(backend.hits) for backend in backends[:3]] == [3, 3, 0]
