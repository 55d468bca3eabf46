"""The private hooks that the integrations, the command line and the fleet are built on."""

import gc

import pytest

from tripcoil import Breaker, Group, Store, _core, _live


def test_a_failure_can_name_its_own_delay(make):
    breaker = make(cooldown_max=100)
    with breaker as call:
        call._fail(retry_after=500)
    assert (breaker.stats().reason, breaker.stats().retry_after) == ("retry_after", 100)


def test_a_cancelled_permit_fails_only_past_slow_call(make, clock, counts):
    breaker = make(slow_call=1)
    quick, answered, slow = (breaker.acquire() for _ in range(3))
    quick._cancel()
    answered._answered()
    clock.advance(2)
    answered._cancel()
    slow._cancel()
    assert counts(breaker) == (0, 1, 2)


def test_a_call_that_must_run_is_counted_but_decides_nothing_while_open(make, counts):
    breaker = make(failure_threshold=1)
    breaker._acquire_anyway().fail()
    breaker._acquire_anyway().succeed()
    assert (breaker.state, counts(breaker), breaker.stats().rejected) == ("open", (1, 1, 0), 0)


def test_attaching_never_creates_and_a_view_never_writes(tmp_path):
    path = tmp_path / "breakers"
    for open_store in (Store._attach, Store._view):
        with pytest.raises(FileNotFoundError):
            open_store(path)
    breaker = Breaker("db", store=Store(path, capacity=4))
    Store._view(path).get("db").force_open()
    assert breaker.state == "closed"
    Store._attach(path).get("db").force_open()
    view = Store._view(path)
    assert (view.get("db").state, view._id, view._capacity) == (
        "forced_open",
        breaker._store._id,
        4,
    )


def test_metrics_use_each_breakers_clock(make, clock):
    breaker = make("a\0b")
    breaker.trip(5)
    assert ("tripcoil_state", "a\0b", "open", 1) in _core.metrics_read([breaker])
    clock.advance(5)
    assert ("tripcoil_state", "a\0b", "half_open", 1) in _core.metrics_read(iter([breaker]))
    assert f"# TYPE {_core.METRICS[0][0]} gauge" in _core.metrics_text([breaker])
    assert _core.metrics_read([]) == []
    with pytest.raises(TypeError, match="expected a Breaker"):
        _core.metrics_text(["db"])


def test_the_fleet_takes_judges_and_orders(make, clock):
    breaker = make(min_calls=4, cooldown=2, cooldown_factor=3)
    reasons = []
    breaker.on("state", lambda event: reasons.append(event.reason))
    breaker.acquire().fail()
    assert [breaker._fleet_take(60) for _ in range(2)] == [((1, 1, 0), True), ((0, 0, 0), False)]
    assert [breaker._fleet_judge(((2, 1, 0),) * n) for n in (0, 1, 2)] == [
        None,
        None,
        "failure_rate",
    ]
    assert breaker._cooldown(2) == 18
    assert breaker._fleet_order("open", 10)
    assert breaker._fleet_probe(0, 0)
    _probe = breaker.acquire()
    breaker._fleet_synced()
    clock.advance(3)
    assert (breaker._fleet_probes(), breaker.stats().sync_age) == ((1, 0, 0), 3)
    assert reasons == ["fleet_trip", "cooldown"]


def test_quote_escapes_what_a_terminal_would_obey():
    assert _core.quote('"\x1b[2J\ud800').isprintable()


def test_each_open_file_is_listed_once_while_anything_uses_it(tmp_path):
    def listed():
        gc.collect()
        return [store._path for store in _live.stores()].count(str(path))

    path = tmp_path / "breakers"
    users = [Store(path), Group("hosts", store=path)]
    for expected in (1, 0):
        del users[0]
        assert listed() == expected


def test_a_handle_can_be_kept_out_of_the_list(make):
    breaker = make()
    _live.untrack(breaker)
    assert breaker not in _live.breakers()
