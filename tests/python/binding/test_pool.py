import asyncio
import pickle
import weakref
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from tripcoil import BulkheadFullError, CircuitOpenError, Host, Pool, Store, _core, _metrics


@pytest.fixture
def make_pool(clock):
    def build(hosts="abc", **settings):
        return Pool("api", list(hosts), **{"failure_threshold": 1, "clock": clock, **settings})

    return build


def serve(pool, calls, failing=""):
    served = ""
    for _ in range(calls):
        with pool.acquire() as call:
            served += call.host
            if call.host in failing:
                call.fail()
    return served


def test_hosts_take_turns(make_pool):
    pool = make_pool()
    assert serve(pool, 6) in "abcabcab"
    assert (pool.hosts, pool["b"].name, pool["b"].stats().successes) == (list("abc"), "api[b]", 2)


def test_call_passes_the_host_and_then_the_arguments(make_pool):
    pool = make_pool("a")
    found = pool.call(lambda *args, **kwargs: (args, kwargs), 1, key=2, function=3, self=4)
    assert found == (("a", 1), {"key": 2, "function": 3, "self": 4})
    with pytest.raises(TypeError, match="guards a callable"):
        pool.call("a")
    assert (pool["a"].stats().successes, pool["a"].stats().ignored) == (1, 0)


async def answer_later(host, act):
    await asyncio.sleep(0)
    return act()


def answer_at_the_end(host, act):
    yield host
    return act()


@pytest.mark.parametrize(
    "run",
    [
        lambda pool, act: pool.call(lambda host: act()),
        lambda pool, act: asyncio.run(pool.call(answer_later, act)),
        lambda pool, act: asyncio.run(pool.call(lambda host: answer_later(host, act))),
        lambda pool, act: list(pool.call(answer_at_the_end, act)),
    ],
)
def test_call_is_judged_by_the_filters_when_its_work_ends(make_pool, counts, run):
    pool = make_pool(
        "a", failure_threshold=9, errors=ArithmeticError, ignore=KeyError, is_failure=bool
    )
    run(pool, lambda: 0), run(pool, lambda: 1)
    for act, error in (lambda: 1 / 0, ZeroDivisionError), ({}.popitem, KeyError):
        with pytest.raises(error):
            run(pool, act)
    assert counts(pool["a"]) == (1, 2, 1)


def test_an_async_call_picks_its_host_when_it_is_awaited(make_pool):
    async def name(host):
        return host

    pool = make_pool("ab")
    first, second = pool.call(name), pool.call(name)
    pool["a"].force_open()
    assert asyncio.run(first) == "b"
    pool["b"].force_open()
    with pytest.raises(CircuitOpenError):
        asyncio.run(second)


def test_a_call_that_returns_a_future_keeps_its_place_until_that_is_done(make_pool):
    pool, future = make_pool("a", max_concurrent=1), Future()
    served = []
    future.add_done_callback(lambda _: served.append(pool.call(str)))
    assert pool.call(lambda host: future) is future
    with pytest.raises(BulkheadFullError):
        pool.call(str)
    future.set_result(None)
    assert served == ["a"]


def test_a_pool_says_why_it_cannot_be_pickled(make_pool):
    with pytest.raises(TypeError, match="make one in each process"):
        pickle.dumps(make_pool())


def test_a_failing_host_is_ejected_and_returns(make_pool, clock):
    pool = make_pool()
    events = []
    pool.on("state", lambda event: events.append((event.breaker.name, event.new)))
    assert (serve(pool, 30, failing="b").count("b"), pool.ejected()) == (1, ["b"])
    clock.advance(30)
    assert ("b" in serve(pool, 3), pool.ejected()) == (True, [])
    assert events == [("api[b]", state) for state in ("open", "half_open", "closed")]


def test_repeated_ejections_last_longer(make_pool, clock):
    pool = make_pool()
    serve(pool, 3, failing="b")
    clock.advance(30)
    serve(pool, 3, failing="b")
    assert pool["b"].stats().retry_after == 60


def test_no_more_than_the_cap_is_ejected(make_pool):
    pool = make_pool(max_ejected=0.5)
    serve(pool, 9, failing="abc")
    assert (len(pool.ejected()), len(set(serve(pool, 9, failing="abc")))) == (1, 2)


def test_a_pool_rejects_when_no_host_will_serve(make_pool):
    pool = make_pool()
    serve(pool, 3, failing="abc")
    with pytest.raises(CircuitOpenError):
        pool.acquire()
    busy = make_pool(max_concurrent=1)
    _held = [busy.acquire() for _ in busy.hosts]
    with pytest.raises(BulkheadFullError):
        busy.acquire()


def test_an_outlier_is_ejected():
    pool = Pool("api", list("abcde"), outlier_stdev=1.9, outlier_min_calls=20)
    for number in range(5000):
        with pool.acquire() as call:
            if call.host == "c" and number % 3 == 0:
                call.fail()
    assert (pool.ejected(), pool["c"].stats().reason) == (["c"], "outlier")


def test_replacing_hosts_keeps_the_others_state_and_calls_in_flight(make_pool):
    pool = make_pool()
    leaving = pool["a"]
    permit = leaving.acquire()
    pool["b"].trip()
    pool.set_hosts(iter("bcd"))
    permit.succeed()
    assert (set(serve(pool, 6)), pool.ejected()) == ({"c", "d"}, ["b"])
    assert leaving.stats().successes == 1
    with pytest.raises(KeyError):
        pool["a"]


@pytest.mark.parametrize("hosts", ["abc", ["a", "a"], [5], None, map(str, range(1001))])
def test_bad_hosts_are_refused_and_change_nothing(make_pool, hosts):
    pool = make_pool()
    with pytest.raises((TypeError, ValueError), match="host"):
        pool.set_hosts(hosts)
    assert set(serve(pool, 3)) == set(pool) == set("abc")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"weight": "3"}, "must be a number"),
        ({"weight": True}, "must be a number"),
        ({"weight": -1}, "whole number from 1"),
        ({"weight": 10**400}, "whole number from 1"),
        ({"backup": "no"}, "must be a bool"),
    ],
)
def test_a_wrong_field_is_refused_with_its_cause(make_pool, fields, cause):
    pool = make_pool()
    with pytest.raises((TypeError, ValueError), match=cause):
        pool.set_hosts([Host("d", **fields)])
    assert pool.hosts == list("abc")


@pytest.mark.parametrize("options", [{"key": 7}, {"exclude": "a"}, {"exclude": [7]}])
def test_a_wrong_key_or_exclusion_is_refused(make_pool, options):
    with pytest.raises(TypeError, match="must be a"):
        make_pool().acquire(**options)


def test_a_key_is_the_same_as_text_and_as_bytes(make_pool):
    pool = make_pool()
    for key in ["", "\0", *map("é{}".format, range(20))]:
        assert pool.acquire(key=key).host == pool.acquire(key=key.encode()).host


def test_an_empty_pool_says_why_it_rejects(make_pool):
    with pytest.raises(CircuitOpenError, match="'api' has no host to try"):
        make_pool("").acquire()


def test_pools_in_one_store_share_ejections(tmp_path):
    first, second = (Pool("api", ["a", "b"], store=tmp_path / "breakers") for _ in range(2))
    first["a"].trip()
    assert serve(second, 4) == "bbbb"


def test_only_a_pools_permit_has_a_host(make):
    assert not hasattr(make().acquire(), "host")


def test_any_member_can_be_pickled():
    pool = Pool("api", ["a", "b"], failure_threshold=3, outlier_stdev=1.9)
    copy = pickle.loads(pickle.dumps(pool["a"]))
    assert (copy.name, copy.settings) == ("api[a]", pool["a"].settings)


def test_too_many_hosts_are_refused_before_any_is_made(tmp_path):
    store = Store(tmp_path / "breakers")
    pool = Pool("api", ["a", "b"], store=store)
    with pytest.raises(ValueError, match="1000 hosts, not 1500"):
        pool.set_hosts(map(str, range(1500)))
    assert store.names() == ["api[a]", "api[b]"]


def test_a_host_that_left_is_freed_at_once(make_pool):
    pool = make_pool()
    reference = weakref.ref(pool["a"])
    pool.set_hosts(["b", "c"])
    assert reference() is None


def reported_hosts():
    names = {labels["breaker"] for series in _metrics.read().values() for labels, _ in series}
    return {host for host in "abcd" if f"racing[{host}]" in names}


@pytest.mark.parametrize("stored", [False, True])
def test_a_list_that_is_slow_in_coming_builds_on_the_latest_hosts(tmp_path, stored):
    pool = Pool("racing", ["a", "b"], store=tmp_path / "breakers" if stored else None)

    def look_up():
        pool.set_hosts(["a", "c"])
        pool["c"].trip()
        yield from "abc"

    pool.set_hosts(look_up())
    assert pool.ejected() == ["c"]
    assert reported_hosts() == set("abc")


@pytest.mark.parametrize("stored", [False, True])
def test_the_last_of_two_lists_set_at_once_is_reported(tmp_path, monkeypatch, stored):
    pool = Pool("racing", ["a", "b"], store=tmp_path / "breakers" if stored else None)

    def overtaken(*arguments):
        monkeypatch.undo()
        pool.set_hosts(["a", "c"])
        return _core.pool_new(*arguments)

    def overtaken_later(*arguments):
        monkeypatch.undo()
        made = _core.pool_new(*arguments)
        pool.set_hosts(["b", "c"])
        return made

    def overtaken_and_dropping(parent, hosts, old):
        monkeypatch.undo()
        pool.set_hosts(["a", "b"])
        _core.pool_new(parent, hosts[:1], old)  # as a third thread would, which then tries again
        return _core.pool_new(parent, hosts, old)

    for race in overtaken, overtaken_later, overtaken_and_dropping:
        monkeypatch.setattr(_core, "pool_new", race)
        pool.set_hosts(["a", "b"])
        assert pool.hosts == ["a", "b"]
        assert reported_hosts() == set("ab")


def test_threads_may_pick_while_the_hosts_change(make_pool):
    pool = make_pool()
    with ThreadPoolExecutor(4) as threads:
        serving = [threads.submit(serve, pool, 5000) for _ in range(4)]
        while not all(thread.done() for thread in serving):
            for hosts in ("ab", "acd"):
                pool.set_hosts(list(hosts))
    assert pool["a"].stats().successes == sum(thread.result().count("a") for thread in serving)
