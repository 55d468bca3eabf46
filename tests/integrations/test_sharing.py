"""Guards with the same name and settings have the same breakers, as long as the process lives."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import tripcoil
from tripcoil._clients import sharing
from tripcoil.requests import BreakerAdapter

from .clients import ALL


def group_of(**options):
    return BreakerAdapter(**options).group


@pytest.mark.parametrize(
    "options",
    [dict, lambda: {"key": lambda request: "all", "ignore": [KeyError, lambda error: False]}],
)
def test_a_client_for_each_request_is_protected(kind, server, options):
    rejected = 0
    for _ in range(5):
        client = kind(failure_threshold=2, **options())
        try:
            client.get(f"{server.url}/status/503")
        except tripcoil.CircuitOpenError:
            rejected += 1
        client.close()
        del client
        gc.collect(0)
    assert (len(server.requests), rejected) == (2, 3)


def test_every_http_client_learns_from_the_others(request):
    clients = [kind() for kind in ALL]
    for client in clients:
        request.addfinalizer(client.close)
    assert all(client.group is clients[0].group for client in clients)


def test_a_setting_may_be_spelt_in_any_way(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = group_of(cooldown=5, store="store", statuses=[500, 503])
    second = group_of(
        statuses={503, 500}, store=tmp_path / "store", cooldown=timedelta(seconds=5), name="http"
    )
    assert first is second


@pytest.mark.parametrize(
    "options",
    [
        {"name": "other"},
        {"failure_threshold": 9},
        {"statuses": [404]},
        {"ignore_statuses": [500]},
        {"retry_after": True},
        {"key": str},
    ],
)
def test_a_guard_that_differs_has_its_own(options):
    assert group_of(**options) is not group_of()


def test_filters_that_capture_different_values_stay_apart():
    def excusing(kind):
        return group_of(ignore=lambda error: isinstance(error, kind))

    assert excusing(KeyError) is not excusing(OSError)


def test_a_listener_that_each_client_adds_is_called_once():
    heard, others = [], []

    def note(event):
        heard.append("function")

    for _ in range(3):
        group = group_of()
        group.on("state", note)
        group.on("state", lambda event: heard.append("lambda"))
        group.on("state", others.append)
    for word in "ab":
        group.on("state", lambda event, word=word: heard.append(word))
    group["http://shop.test"].trip()
    assert (heard, len(others)) == (["function", "lambda", "a", "b"], 1)


def test_it_stays_until_each_has_unsubscribed():
    heard, breaker = [], group_of()["http://shop.test"]
    first, second = (group_of().on("state", heard.append) for _ in range(2))
    first(), first()
    breaker.trip()
    second()
    breaker.reset()
    assert [event.new for event in heard] == ["open"]


def test_the_groups_are_bounded_but_one_in_use_is_never_lost(monkeypatch):
    monkeypatch.setattr(sharing, "KEPT", 3)
    in_use, busy = group_of(name="in use"), weakref.ref(group_of(name="busy"))
    others = []
    for number in range(10):
        others.append(weakref.ref(group_of(name=f"tenant {number}")))
        assert group_of(name="busy") is busy()
    gc.collect()
    assert sum(other() is not None for other in others) == 2
    assert group_of(name="in use") is in_use


def test_threads_that_begin_together_share_one():
    together = threading.Barrier(8)

    def begin(_):
        together.wait()
        return group_of(failure_threshold=3)

    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(begin, range(8)))) == 1
