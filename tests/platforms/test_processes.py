"""Separate processes on one store: counting, racing and being killed."""

import os

from tripcoil import Breaker, Group, RejectedError, Store

from ..servers import wait_for


def admits(breaker):
    try:
        breaker.acquire().ignore()
    except RejectedError:
        return False
    return True


def hold_a_call(process, settings=""):
    process(f"bool(breaker := Breaker('api', store=store, {settings}))")
    process("bool(permit := breaker.acquire())")
    return process


def test_processes_that_start_together_make_one_file_and_count_exactly(store, worker, tmp_path):
    workers = [worker() for _ in range(4)]
    for expression in (
        "None",
        "bool(breaker := Breaker('api', store=store, failure_rate=1))",
        "any((breaker.acquire().succeed(), breaker.acquire().fail()) == 0 for _ in range(20_000))",
    ):
        for each in workers:
            each.begin(expression)
        for each in workers:
            each.result()
    stats = Store(store).get("api").stats()
    assert (stats.successes, stats.failures) == (80_000, 80_000)
    assert os.listdir(tmp_path) == ["store"]


def test_a_cool_down_is_the_same_in_a_process_that_starts_later(store, worker):
    breaker = Breaker("api", store=store)
    breaker.trip(600)
    later = worker()
    later("None")
    before = breaker.stats().retry_after
    theirs = later("Breaker('api', store=store).stats().retry_after")
    assert 600 > before >= theirs >= breaker.stats().retry_after


def test_a_place_is_kept_until_its_process_is_killed(store, worker):
    breaker = Breaker("api", store=store, max_concurrent=1)
    holder = hold_a_call(worker(), "max_concurrent=1")
    holder("open(store, 'rb').close()")
    assert holder("Store._view(store).names()") == ["api"]
    assert not admits(breaker)
    assert breaker.stats().in_flight == 1
    holder.kill()
    wait_for(lambda: admits(breaker))
    assert breaker.stats().in_flight == 0


def test_a_killed_probe_is_replaced_without_waiting_for_its_timeout(store, worker):
    breaker = Breaker("api", store=store, probe_timeout=3600)
    breaker.trip(0)
    prober = hold_a_call(worker(), "probe_timeout=3600")
    assert not admits(breaker)
    prober.kill()
    wait_for(lambda: admits(breaker))


def test_a_killed_process_causes_no_stall(store, worker):
    breaker = Breaker("api", store=store, slow_call=0.05, stall_threshold=1)
    holder = hold_a_call(worker(), "slow_call=0.05, stall_threshold=1")
    wait_for(lambda: breaker.stats().stalled == 1)
    holder.kill()
    wait_for(lambda: breaker.stats().stalled == 0)
    assert admits(breaker)


def test_a_killed_process_gives_up_its_room_in_a_full_store(store, worker):
    shared = Store(store, capacity=1)
    holder = worker()
    holder("bool(group := Group('hosts', store=store))")
    holder("bool(member := group['a'])")

    def names_after_asking():
        Group("hosts", store=shared)["b"]
        return shared.names()

    assert names_after_asking() == ["hosts[a]"]
    holder.kill()
    wait_for(lambda: names_after_asking() == ["hosts[b]"])


def test_kills_in_the_middle_of_calls_leave_it_deciding_correctly(store, worker):
    breaker = Breaker("api", store=store, max_concurrent=4, failure_threshold=3)
    for _ in range(3):
        before = breaker.stats().successes
        busy = worker()
        busy("bool(breaker := Breaker('api', store=store, max_concurrent=4, failure_threshold=3))")
        busy.begin("any(breaker.call(int) for _ in iter(int, 1))")
        wait_for(lambda before=before: breaker.stats().successes > before + 100)
        busy.kill()
    wait_for(lambda: breaker.stats().in_flight == 0)
    for _ in range(3):
        assert breaker.state == "closed"
        breaker.acquire().fail()
    assert breaker.state == "open"
