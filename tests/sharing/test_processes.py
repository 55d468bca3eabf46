"""Forked Python processes on one store: counting, dying, stopping and losing their rights."""

import gc
import grp
import os
import shutil
import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tripcoil import Breaker, Group, Pool, RejectedError, Store

from ..servers import wait_for

NOBODY = 65534


def admits(breaker):
    try:
        breaker.acquire().ignore()
    except RejectedError:
        return False
    return True


def holding(breaker):
    def steps():
        with breaker.acquire():
            yield

    return steps


def together(children):
    for child in children:
        child.begin()
    return [child.result() for child in children]


@pytest.mark.parametrize(
    "settings",
    [
        {"failure_rate": 1},
        {"failure_rate": 1, "window": 0.1, "min_calls": 10_000, "slow_call": 600},
        {"failure_threshold": 2, "cooldown": 0.0001, "probes": 3, "max_concurrent": 3},
    ],
    ids=["closed", "timed", "flapping"],
)
def test_lifetime_counts_are_exact_over_four_processes_of_four_threads(store, fork, settings):
    def steps():
        breaker = Breaker("payments", store=store, **settings)
        verdicts = ["succeed", "fail", "fail", "succeed", "ignore"]

        def call(times):
            tally = dict.fromkeys([*verdicts, "rejected"], 0)
            for verdict in verdicts * times:
                try:
                    getattr(breaker.acquire(), verdict)()
                    tally[verdict] += 1
                except RejectedError:
                    tally["rejected"] += 1
            return tally

        yield
        with ThreadPoolExecutor(4) as threads:
            yield list(threads.map(call, [10_000] * 4))

    children = [fork(steps) for _ in range(4)]
    together(children)
    tallies = [tally for result in together(children) for tally in result]
    expected = [sum(tally[key] for tally in tallies) for key in tallies[0]]
    stats = Store(store).get("payments").stats()
    assert [stats.successes, stats.failures, stats.ignored, stats.rejected] == expected
    assert sum(expected) == 4 * 4 * 50_000
    assert not stats.in_flight


def test_a_state_event_fires_only_in_the_process_that_made_the_transition(store, fork):
    payments = Breaker("payments", store=store, failure_threshold=4, cooldown=600)
    events = []
    payments.on("state", lambda event: events.append(str(event.new)))

    def steps():
        permits = [payments.acquire() for _ in range(8)]
        yield
        for permit in permits:
            permit.fail()
        yield events

    children = [fork(steps) for _ in range(4)]
    together(children)
    assert sorted(together(children)) == [[], [], [], ["open"]]
    assert (payments.state, payments.stats().opened, events) == ("open", 1, [])


def test_a_worker_that_drops_its_handles_leaves_the_others_theirs(store, fork):
    handles = [Breaker("payments", store=store, max_concurrent=1)]
    handles.append(handles[0].acquire())

    def steps():
        handles.clear()
        gc.collect()
        yield admits(Store(store).get("payments"))

    assert next(fork(steps)) is False
    assert handles[0].stats().in_flight == 1
    handles[1].succeed()
    assert admits(handles[0])


def test_a_killed_worker_frees_its_slot_while_it_is_still_a_zombie(store, fork):
    payments = Breaker("payments", store=store, max_concurrent=1)
    assert admits(payments)
    worker = fork(holding(payments))
    next(worker)
    assert not admits(payments)
    worker.signal(signal.SIGKILL)
    os.kill(worker.process.pid, 0)
    wait_for(lambda: admits(payments))


def test_a_killed_worker_frees_its_slot_while_its_own_child_lives(store, fork):
    payments = Breaker("payments", store=store, max_concurrent=1)

    def steps():
        with payments.acquire():
            pid = os.fork()
            if pid == 0:
                signal.pause()
            yield pid

    worker = fork(steps)
    orphan = next(worker)
    try:
        assert not admits(payments)
        worker.signal(signal.SIGKILL)
        wait_for(lambda: admits(payments))
    finally:
        os.kill(orphan, signal.SIGKILL)


def test_a_worker_that_opens_and_closes_the_file_is_not_taken_for_dead(store, fork):
    payments = Breaker("payments", store=store, max_concurrent=1)

    def steps():
        with payments.acquire():
            shutil.copy(store, store + ".backup")
            Store._view(store).names()
            Store(store).names()
            yield

    next(fork(steps))
    assert not admits(payments)
    assert payments.stats().in_flight == 1


def test_a_stopped_worker_keeps_its_slot_and_blocks_nobody(store, fork):
    payments = Breaker("payments", store=store, max_concurrent=2, failure_threshold=3)
    worker = fork(holding(payments))
    next(worker)
    worker.signal(signal.SIGSTOP)
    with payments.acquire():
        assert not admits(payments)
    for _ in range(3):
        payments.acquire().fail()
    assert (payments.state, payments.stats().in_flight) == ("open", 1)
    assert admits(Breaker("search", store=store))


def test_calls_that_hang_in_several_workers_add_up_to_a_stall(store, fork):
    payments = Breaker("payments", store=store, slow_call=0.05, stall_threshold=3)
    together([fork(holding(payments)) for _ in range(2)])
    wait_for(lambda: payments.stats().stalled == 2)
    assert admits(payments)
    next(fork(holding(payments)))
    wait_for(lambda: not admits(payments))
    assert payments.stats().reason == "stall_threshold"


def test_a_killed_workers_calls_cause_no_stall(store, fork):
    payments = Breaker("payments", store=store, slow_call=0.05, stall_threshold=1)
    worker = fork(holding(payments))
    next(worker)
    wait_for(lambda: payments.stats().stalled == 1)
    worker.signal(signal.SIGKILL)
    assert admits(payments)
    assert payments.stats().opened == 0


def test_a_worker_that_may_not_open_the_file_uses_the_masters(store, fork, monkeypatch):
    monkeypatch.chdir(Path(store).parent)
    os.chmod(".", 0o755)
    payments = Breaker("payments", store="store", max_concurrent=1)

    def steps():
        if os.geteuid() == 0:
            os.setuid(NOBODY)
        else:
            os.chmod("store", 0)
        Breaker("search", store="store").trip()
        with payments.acquire():
            yield os.access("store", os.R_OK)

    worker = fork(steps)
    assert next(worker) is False
    assert Store("store").get("search").state == "open"
    assert not admits(payments)
    worker.signal(signal.SIGKILL)
    wait_for(lambda: admits(payments))


def test_a_worker_that_may_only_read_the_file_stays_alive_when_it_does(store, fork, monkeypatch):
    monkeypatch.chdir(Path(store).parent)
    os.chmod(".", 0o755)
    masters = Store("store", mode=0o644)

    def steps():
        if os.geteuid() == 0:
            os.setuid(NOBODY)
        else:
            os.chmod("store", 0o444)
        with Breaker("payments", store=masters, max_concurrent=1).acquire():
            yield len(Path("store").read_bytes())

    worker = fork(steps)
    assert next(worker) > 0
    assert not admits(masters.get("payments"))


@pytest.mark.parametrize(("umask", "mode"), [(0, None), (0o077, 0o660), (0o777, 0o640)])
def test_the_umask_has_no_say_in_the_mode(store, fork, umask, mode):
    group = grp.getgrgid(NOBODY if os.geteuid() == 0 else os.getegid())

    def steps():
        os.umask(umask)
        yield Store(store, unix_group=group.gr_name, **{"mode": mode} if mode else {}).names()

    next(fork(steps))
    status = os.stat(store)
    assert (stat.S_IMODE(status.st_mode), status.st_gid) == (mode or 0o600, group.gr_gid)


def test_every_worker_ejects_the_same_one_host_of_three(store, fork):
    def backends():
        return Pool("backends", ["a", "b", "c"], store=store, cooldown=600, max_ejected=0.5)

    def steps():
        pool = backends()
        yield pool.ejected(), {pool.acquire().host for _ in range(6)}

    for host in "bca":
        backends()[host].trip()
    assert together([fork(steps), fork(steps)]) == [(["b"], {"a", "c"})] * 2


def test_a_breaker_for_each_url_fills_neither_memory_nor_the_file(store, fork, caplog):
    Store(store, capacity=8)
    size = os.path.getsize(store)

    def steps():
        urls = Group("urls", max_size=20, store=store)
        for number in range(1000):
            urls[f"/item/{number}"].acquire().succeed()
        yield len(urls), len(caplog.records)

    assert together([fork(steps), fork(steps)]) == [(20, 1)] * 2
    assert (len(Store(store).names()), os.path.getsize(store)) == (8, size)
