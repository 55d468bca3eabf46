import functools
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from tripcoil import Breaker, Group, breaker, breakers


@pytest.fixture
def name(request):
    return request.node.nodeid


def test_a_name_has_one_breaker(name):
    first = breaker(name, cooldown=5)
    assert breaker(name) is breaker(name=name, cooldown=5.0, probes=1) is first
    assert pickle.loads(pickle.dumps(first)) is first


def test_other_settings_for_a_name_are_refused(name, tmp_path):
    breaker(name, cooldown=5)
    with pytest.raises(ValueError, match=r"cooldown=5\.0, not 6\.0"):
        breaker(name, cooldown=6)
    with pytest.raises(ValueError, match="store=None"):
        breaker(name, cooldown=5, store=tmp_path / "store")


def above(limit):
    return lambda status: status > limit


class Above:
    def __init__(self, limit):
        self.limit = limit

    def __call__(self, status):
        return status > self.limit

    def judge(self, status):
        return self(status)


@pytest.mark.parametrize(
    ("setting", "first", "second"),
    [
        ("errors", OSError, KeyError),
        ("errors", OSError, [OSError, KeyError]),
        ("errors", [OSError, KeyError], OSError),
        ("errors", None, OSError),
        ("ignore", None, KeyError),
        ("ignore", lambda error: error.errno == 1, lambda error: error.errno == 2),
        ("is_failure", None, bool),
        ("is_failure", len, callable),
        ("is_failure", above(499), above(399)),
        ("is_failure", Above(499), Above(399)),
        ("is_failure", functools.partial(max, 1), functools.partial(max, 2)),
        ("clock", None, float),
    ],
)
def test_a_conflicting_filter_is_refused(name, setting, first, second):
    kept = breaker(name, **{setting: first}).settings
    with pytest.raises(ValueError, match=f"already exists with {setting}="):
        breaker(name, **{setting: second})
    assert breaker(name).settings == kept


@pytest.mark.parametrize(
    ("setting", "first", "second"),
    [
        ("errors", [OSError, KeyError], (KeyError, [OSError])),
        ("errors", None, Exception),
        ("errors", OSError, None),
        ("ignore", lambda error: error.errno == 1, lambda other: other.errno == 1),
        ("is_failure", above(499), above(499)),
        ("is_failure", Above(499), Above(499)),
        ("is_failure", Above(499).judge, Above(499).judge),
        ("is_failure", functools.partial(max, 1), functools.partial(max, 1)),
    ],
)
def test_a_filter_may_be_repeated_or_left_out(name, setting, first, second):
    assert breaker(name, **{setting: first}) is breaker(name, **{setting: second})


def test_refused_settings_leave_a_shared_window_alone(name, tmp_path):
    first = breaker(name, store=tmp_path / "store")
    first.call(int)
    with pytest.raises(ValueError, match="window"):
        breaker(name, store=tmp_path / "store", window=10)
    assert first.stats().calls_in_window == 1


def test_threads_that_race_for_a_name_get_one_breaker(name):
    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(breaker, [name] * 200))) == 1


def test_a_decorated_function_has_its_own_breaker():
    def in_module(module):
        def ping():
            pass

        ping.__module__, ping.__qualname__ = module, "ping"
        return breaker(ping)

    billing, search, again = in_module("billing"), in_module("search"), in_module("search")
    assert (billing.breaker.name, search.breaker.name) == ("billing.ping", "search.ping")
    assert again.breaker is not search.breaker
    assert breaker("billing.ping") is billing.breaker


def test_the_decorator_takes_settings_and_options():
    @breaker(failure_threshold=1, fallback=lambda error: "spare")
    def pong():
        raise OSError

    with pytest.raises(OSError):
        pong()
    assert pong() == "spare"


def test_a_named_breaker_takes_options_too(name):
    breaker(name).trip()
    assert breaker(name, fallback=lambda error: "spare")(int)() == "spare"


def test_any_callable_gets_a_name():
    class Client:
        @breaker
        @classmethod
        def fetch(cls):
            pass

        def __call__(self):
            pass

    assert Client.fetch.breaker.name.endswith("<locals>.Client.fetch")
    assert breaker(Client()).breaker.name.endswith("<locals>.Client")
    assert breaker(functools.partial(max, 1)).breaker.name == "builtins.max"
    with pytest.raises(TypeError, match="a name or a function"):
        breaker(5)


def test_breakers_lists_the_live_ones(name):
    def listed():
        gc.collect()
        return [each.name for each in breakers() if each.name.startswith(name)]

    held = [Breaker(name), Breaker(name), Group(name)["key"]]
    assert listed() == [name, name, f"{name}[key]"]
    held.clear()
    assert listed() == []
