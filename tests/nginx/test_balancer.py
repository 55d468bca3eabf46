"""A pool that drives balancer_by_lua."""

import pytest

from ..servers import wait_for
from .recipes import FOLLOW, RECORD, admit, upstream

ADMIT = admit("pool")
RETRY = "proxy_next_upstream error timeout http_500 http_404;"


@pytest.fixture
def hosts(backends):
    return backends[:3]


@pytest.fixture
def balanced(nginx, hosts):
    def run(settings, location=ADMIT + RETRY, addresses=None, server="", options="nil", **parts):
        listed = ", ".join(repr(address) for address in addresses or [h.address for h in hosts])
        init = f"""
            pool = tripcoil.pool("pool", {{ {listed} }}, {{ store = STORE, {settings} }})
            function host(i) return pool:get(pool:hosts()[i]) end
        """
        http = upstream("0.0.0.1", f"pool, {options}", "pool")
        server += f"""{RECORD}
            location / {{ {location} proxy_pass http://pool; }}
            location = /ejected {{
                content_by_lua_block {{ ngx.print(table.concat(pool:ejected(), " ")) }}
            }}
        """
        return nginx("", server, init, http=http, **parts)

    return run


def test_a_failing_host_is_ejected_for_all_workers(balanced, hosts):
    hosts[1].status = 500
    gateway = balanced("failure_threshold = 5, cooldown = 600")
    assert {gateway.get_recorded("/") for _ in range(100)} == {200}
    assert len(hosts[1].hits) == 5
    assert {gateway.get("/ejected").text for _ in range(20)} == {hosts[1].address}


def test_an_ejected_host_returns_after_it_recovers(balanced, hosts):
    hosts[1].status = 500
    gateway = balanced("failure_threshold = 1, cooldown = 0.2, cooldown_factor = 1")
    wait_for(lambda: gateway.get_recorded("/") and gateway.get("/ejected").text)
    hosts[1].status = 200
    wait_for(lambda: gateway.get_recorded("/") and not gateway.get("/ejected").text)
    hosts[1].hits.clear()
    for _ in range(60):
        gateway.get_recorded("/")
    assert len(hosts[1].hits) >= 15


def test_with_every_host_failing_no_more_than_the_cap_is_ejected(balanced, hosts):
    for host in hosts:
        host.status = 500
    gateway = balanced("failure_threshold = 2, cooldown = 600, max_ejected = 0.5")
    assert {gateway.get_recorded("/") for _ in range(30)} == {500}
    [ejected] = gateway.get("/ejected").text.split()
    assert [len(host.hits) for host in hosts if host.address == ejected] == [2]
    # Two requests try every host. After that, no retry goes to a host that only the cap keeps in.
    # OpenResty's spare try may ask each of those two once more in each of four workers.
    assert sum(len(host.hits) for host in hosts) - (2 * 3 + 28) in range(2 * 4 + 1)


@pytest.mark.parametrize("access", [ADMIT, ""], ids=["admitted", "balancer only"])
def test_every_try_is_recorded_against_its_own_host(balanced, hosts, access):
    hosts[0].close()
    hosts[1].status, hosts[2].status = 500, 404
    gateway = balanced("failure_threshold = 99", access + RETRY)
    for _ in range(12):
        gateway.get_recorded("/")
    assert [len(host.hits) for host in hosts] == [0, 12, 12]
    gateway.expect("host(1)", failures=12, successes=0, ignored=0)
    gateway.expect("host(2)", failures=12, successes=0, ignored=0)
    gateway.expect("host(3)", failures=0, successes=12, ignored=0)


def test_the_last_try_is_not_credited_with_a_later_upstreams_answer(balanced, backends):
    backends[0].status = 500
    location = ADMIT + "proxy_intercept_errors on; error_page 500 = /spare;"
    spare = f"location /spare {{ proxy_pass http://{backends[3].address}; }}"
    gateway = balanced("", location, [backends[0].address], spare)
    assert gateway.get_recorded("/") == 200
    gateway.expect("host(1)", failures=1, successes=0)


def test_a_redirect_into_the_same_pool_gets_its_own_tries(balanced, hosts):
    again = f"location /again {{ {ADMIT} {RETRY} proxy_pass http://pool/?status=500; }}"
    gateway = balanced("", server=again)
    assert gateway.get_recorded("/?redirect=/again") == 500
    stats = [gateway.stats(f"host({i})") for i in (1, 2, 3)]
    assert sum(s["successes"] for s in stats) == 1
    assert [s["failures"] for s in stats] == [1, 1, 1]


def test_a_pool_with_no_host_left_answers_503_from_admit(balanced, hosts):
    for host in hosts:
        host.status = 500
    gateway = balanced("failure_threshold = 1, max_ejected = 1, cooldown = 600")
    assert gateway.get_recorded("/") == 500
    rejected = gateway.get("/")
    assert rejected.status == 503
    assert int(rejected.headers["Retry-After"]) > 500


def test_running_out_of_hosts_in_the_balancer_is_a_502(balanced, hosts):
    gateway = balanced("failure_threshold = 1, max_ejected = 1, cooldown = 600", RETRY)
    assert gateway.get_recorded("/?status=500") == 500
    assert gateway.get_recorded("/") == 502
    gateway.expect("host(1)", failures=1)


def test_an_aborted_try_frees_its_host(balanced, hosts):
    gateway = balanced("max_concurrent = 1", addresses=[hosts[0].address])
    with gateway.send("/?hang=1"):
        wait_for(lambda: hosts[0].hits)
        assert gateway.get("/").status == 503
    gateway.expect("host(1)", in_flight=0, ignored=1, failures=0)


def test_a_host_that_is_no_address_is_named_in_the_log(balanced):
    gateway = balanced("max_concurrent = 1", addresses=["127.0.0.1:port"])
    gateway.expected_trouble = 'the host "127.0.0.1:port" must be an IP address with a port'
    assert gateway.get_recorded("/") == 500
    assert gateway.expected_trouble in gateway.log()
    gateway.expect("host(1)", in_flight=0, failures=0)


def test_with_the_filters_a_pool_with_no_host_left_answers_503(balanced):
    gateway = balanced("failure_threshold = 1, max_ejected = 1, cooldown = 600", FOLLOW + RETRY)
    assert gateway.get_recorded("/?status=500") == 500
    rejected = gateway.get("/")
    assert rejected.status == 503
    assert int(rejected.headers["Retry-After"]) > 500


def test_the_last_host_gets_one_try_and_its_answer_stands(balanced, hosts):
    gateway = balanced("max_ejected = 1", FOLLOW + RETRY)
    for i in (2, 3):
        gateway.stats(f"host({i}):trip(600)%20or%20b")
    assert gateway.get_recorded("/?status=500") == 500
    assert [len(host.hits) for host in hosts] == [1, 0, 0]
    gateway.expect("host(1)", failures=1)


def test_nginxs_limit_on_tries_holds(balanced, hosts):
    gateway = balanced("", FOLLOW + RETRY + "proxy_next_upstream_tries 2;")
    assert gateway.get_recorded("/?status=500") == 500
    assert sorted(len(host.hits) for host in hosts) == [0, 1, 1]


def test_a_host_that_asks_for_a_pause_is_ejected_though_another_answers(balanced, hosts):
    hosts[0].status, hosts[0].headers = 503, {"Retry-After": "100"}
    retry = "proxy_next_upstream http_503;"
    gateway = balanced("", FOLLOW + retry, options="{ retry_after = true }")
    assert {gateway.get_recorded("/") for _ in range(9)} == {200}
    assert len(hosts[0].hits) == 1
    gateway.expect("host(1)", state="open", reason="retry_after")


@pytest.mark.parametrize("access", ["", ADMIT], ids=["balancer only", "admitted without it"])
def test_a_key_keeps_its_host_in_every_worker_until_that_fails(balanced, hosts, access):
    location = FOLLOW + access + RETRY + "add_header X-Host $upstream_addr;"
    gateway = balanced("failure_threshold = 1", location, options="{ key = ngx.var.arg_user }")

    def homes():
        answers = [gateway.get(f"/?user={user}") for user in range(40)]
        return [answer.headers["X-Host"].split(", ")[-1] for answer in answers]

    before = homes()
    assert set(before) == {host.address for host in hosts}
    assert homes() == before
    hosts[0].status = 500
    after = homes()
    assert [a != b for a, b in zip(before, after, strict=True)] == [
        home == hosts[0].address for home in before
    ]
    assert homes() == after
    assert gateway.get("/").status == 200


@pytest.mark.parametrize(
    ("guard", "cause"),
    [
        ("b, { key = 'a' }", 'key chooses among a pool\'s hosts, and "b" is a breaker'),
        ("b, { key = 7 }", "key must be a string, not 7"),
    ],
)
def test_a_wrong_key_is_refused(guarded, guard, cause):
    gateway = guarded(guard=guard)
    gateway.expected_trouble = cause
    assert [gateway.get_recorded("/") for _ in range(3)] == [500] * 3
    assert gateway.log().count(cause) == 3
