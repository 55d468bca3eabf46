import enum
import gc
import os
import signal
import sys
import sysconfig
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from tripcoil import Group, Store


def touch(group, keys):
    for key in keys:
        group[key]


def test_each_key_has_its_own_breaker():
    group = Group("hosts", failure_threshold=1, errors=OSError)
    group["a"].acquire().record(OSError())
    group["b"].acquire().record(KeyError())
    assert (group["a"].state, group["b"].state, group["a"].name) == ("open", "closed", "hosts[a]")
    assert (len(group), sorted(group), "a" in group, "c" in group) == (2, ["a", "b"], True, False)


def test_bad_settings_and_keys_are_refused():
    with pytest.raises(ValueError, match="failure_rate"):
        Group("hosts", failure_rate=50)
    with pytest.raises(ValueError, match="max_size"):
        Group("hosts", 0)
    group = Group("hosts")
    with pytest.raises(TypeError, match="key must be a string"):
        group[5]
    with pytest.raises(ValueError, match="255"):
        group["x" * 255]
    assert len(group) == 0


def test_a_full_group_drops_the_longest_idle():
    group = Group("hosts", max_size=3)
    touch(group, "abcad")
    assert sorted(group) == ["a", "c", "d"]


def test_closed_breakers_are_dropped_first():
    group = Group("hosts", max_size=3)
    group["open"].trip()
    group["disabled"].disable()
    touch(group, "abcdef")
    assert sorted(group) == ["disabled", "f", "open"]


def test_a_group_of_open_breakers_stays_bounded():
    group = Group("hosts", max_size=2)
    for key in "abcd":
        group[key].trip()
    assert sorted(group) == ["c", "d"]


def test_a_spared_breaker_that_closes_is_the_next_to_go():
    group = Group("hosts", max_size=3)
    old = group["old"]
    old.trip()
    touch(group, "abc")
    old.reset()
    touch(group, "d")
    assert sorted(group) == ["b", "c", "d"]


def test_a_dropped_breaker_that_is_in_use_is_found_again():
    group = Group("hosts", max_size=1, max_concurrent=5)
    held, _permit = group["held"], group["busy"].acquire()
    touch(group, "ab")
    assert (group["held"] is held, group["busy"].stats().in_flight) == (True, 1)


def test_a_dropped_breaker_that_opens_is_taken_back():
    group = Group("hosts", max_size=2, failure_threshold=1)
    permit = group["slow"].acquire()
    touch(group, "abc")
    permit.fail()
    del permit
    touch(group, "def")
    assert group["slow"].state == "open"


def test_a_groups_listener_hears_every_member():
    group = Group("hosts")
    heard, own = [], []
    group["early"].on("state", own.append)
    unsubscribe = group.on("state", lambda event: heard.append(event.breaker.name))
    group["early"].trip()
    group["late"].trip()
    unsubscribe()
    group["late"].reset()
    assert (heard, len(own)) == (["hosts[early]", "hosts[late]"], 1)


def test_a_key_that_finds_the_store_full_still_has_a_breaker(tmp_path, caplog):
    store = Store(tmp_path / "breakers", capacity=1)
    group = Group("hosts", max_size=1, store=store, failure_threshold=1)
    members = [group[key] for key in "aba"]
    members[1].acquire().fail()
    assert [member.stats().unshared for member in members] == [None, 1, None]
    assert (members[1].state, store.names()) == ("open", ["hosts[a]"])
    assert "hosts[b]" in caplog.records[0].getMessage()


@pytest.mark.skipif(
    sysconfig.get_config_var("Py_GIL_DISABLED"), reason="a dropped member waits for the collector"
)
def test_a_group_as_large_as_its_store_keeps_every_key_in_it(tmp_path, caplog):
    group = Group("hosts", max_size=2, store=Store(tmp_path / "breakers", capacity=2))
    assert [group[key].stats().unshared for key in "abcdefg"] == [None] * 7
    assert not caplog.records


def test_threads_agree_on_each_keys_breaker():
    group = Group("hosts", max_size=20)
    keys = [str(number // 8 % 100) for number in range(8000)]
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(group.__getitem__, keys))
    assert len(set(found)) == 100
    assert len(group) <= 20


def test_a_member_does_not_keep_its_group_alive():
    group = Group("hosts")
    member, reference = group["a"], weakref.ref(group)
    del group
    gc.collect()
    member.trip()
    assert reference() is None


def test_a_dropped_member_is_freed_without_the_collector():
    group = Group("hosts", max_size=1)
    gc.disable()
    try:
        group["a"].call(int)
        reference = weakref.ref(group["a"])
        touch(group, "b")
        assert reference() is None
    finally:
        gc.enable()


def test_a_key_may_be_any_kind_of_string():
    Region = enum.StrEnum("Region", "eu us")
    group = Group("regions", max_size=1)
    assert group[Region.eu] is group["eu"]
    assert [type(key) for key in group] == [Region]
    touch(group, [Region.us])
    assert ("eu" in group, "us" in group) == (False, True)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_among_busy_threads_has_a_whole_group():
    group, done = Group("hosts", max_size=5), threading.Event()

    # Without the GIL, CPython can leave any dict that threads write to locked in a child.
    keys = "abcdefgh" if getattr(sys, "_is_gil_enabled", lambda: True)() else "abcde"
    touch(group, keys)

    def churn():
        while not done.is_set():
            touch(group, keys)

    def check():
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        touch(group, "vwxyz")
        return sorted(group) == list("vwxyz") and not any(key in group for key in "abcdefgh")

    with ThreadPoolExecutor(3) as threads:
        running = [threads.submit(churn) for _ in range(3)]
        try:
            for _ in range(10):
                if (child := os.fork()) == 0:
                    try:
                        os._exit(not check())
                    finally:
                        os._exit(2)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            done.set()
    assert [thread.exception() for thread in running] == [None] * 3
