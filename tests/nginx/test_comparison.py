"""The example gateway under the faults that bench/nginx_upstreams.py compares, in shorter runs."""

import asyncio

import pytest

from .comparison import ROWS, count


def run(name, gateway="pool", **changes):
    return asyncio.run(count(ROWS[name]._replace(**changes), gateway))


@pytest.mark.parametrize(("name", "failing"), [("one fails", 1), ("two fail", 2)])
def test_hosts_that_fail_posts_are_ejected_as_an_upstream_block_never_does(name, failing):
    assert run(name, requests=300) <= 30 * failing
    assert run(name, "stock", requests=300) >= 100 * failing - 2


def test_hosts_that_hang_soon_get_no_requests():
    assert run("two hang", requests=300) < 300 // 4


def test_a_slow_host_gets_less_than_its_turns():
    assert run("slow", requests=120) < 120 // 4


def test_a_quick_rolling_restart_loses_nothing():
    assert run("restart two", requests=240, down=[(0, 0.2, 1.5), (1, 2, 3.5)]) == 0


def test_one_clients_429s_cost_the_others_nothing():
    assert run("quota") == 0


def test_a_host_that_hangs_until_its_clients_leave_is_passed_over():
    assert run("clients leave", requests=200) < 200 // 6


def test_requests_are_served_soon_after_an_outage():
    down = [(host, 0.2, 1.5) for host in range(3)]
    assert run("outage", requests=240, down=down, counted_from=5) == 0
