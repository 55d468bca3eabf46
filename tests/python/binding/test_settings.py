import asyncio
import copy
import pickle
import re
from datetime import timedelta
from fractions import Fraction
from unittest import mock

import pytest

from tripcoil import Breaker, Group, Pool, State


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"failure_rate": 50}, ValueError, "not 50; did you mean 0.5?"),
        ({"failure_treshold": 5}, TypeError, "did you mean failure_threshold?"),
        ({"failure_threshold": True}, TypeError, "not True"),
        ({"failure_threshold": 2.5}, ValueError, "not 2.5"),
        ({"failure_threshold": 10**400}, ValueError, "failure_threshold must be"),
        ({"failure_threshold": timedelta(1)}, TypeError, "failure_threshold must be"),
        ({"cooldown": "30"}, TypeError, "not '30'"),
        ({"cooldown": 1j}, TypeError, "not 1j"),
        ({"cooldown": float("nan")}, ValueError, "not nan"),
        ({"slow_rate": 0.5}, ValueError, "no effect without slow_call"),
        ({"max_size": 5}, TypeError, "unknown setting"),
        ({"errors": "OSError"}, TypeError, "errors must be"),
        ({"errors": [OSError, [int]]}, TypeError, "not <class 'int'>"),
        ({"ignore": OSError()}, TypeError, "not OSError()"),
        ({"is_failure": OSError}, TypeError, "is_failure must be"),
        ({"is_failure": asyncio.sleep}, TypeError, "is_failure cannot be async"),
        ({"ignore": [OSError, asyncio.sleep]}, TypeError, "ignore cannot be async"),
        ({"clock": 5}, TypeError, "clock must be"),
        ({"store": 5}, TypeError, "store must be"),
        ({"store": "never", "clock": float}, ValueError, "clock cannot be used with store"),
    ],
)
def test_a_bad_setting_is_refused_by_name(settings, error, message):
    with pytest.raises(error, match=re.escape(message)):
        Breaker("test", **settings)


def test_a_filter_that_contains_itself_is_refused():
    errors = [OSError]
    errors.append(errors)
    with pytest.raises(RecursionError):
        Breaker("test", errors=errors)


@pytest.mark.parametrize("name", ["", "é" * 128, "\ud800", b"bytes", None])
def test_a_bad_name_is_refused(name):
    with pytest.raises((TypeError, ValueError)):
        Breaker(name)


@pytest.mark.parametrize("name", ["x" * 255, 'a\0"\n☃'])
def test_a_name_is_kept_whole(name):
    assert Breaker(name).name == Breaker(name=name).name == name


def test_a_name_cannot_be_given_twice():
    with pytest.raises(TypeError, match="multiple values"):
        Breaker("one", name="two")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"failure_threshold": 3},
        {"window": 10, "slow_call": 0.25, "stall_threshold": 4, "max_concurrent": 9},
        {"cooldown": 900, "jitter": 0.1, "shadow": True, "probes": 3, "probe_tolerance": 1},
        {"errors": (OSError,), "ignore": (KeyError, bool.__bool__), "is_failure": callable},
    ],
)
def test_settings_round_trip(settings):
    breaker = Breaker("test", **settings)
    assert breaker.settings.items() >= settings.items()
    assert Breaker(**breaker.settings).settings == breaker.settings
    assert pickle.loads(pickle.dumps(breaker)).settings == breaker.settings


def test_durations_and_other_numbers_are_converted():
    settings = Breaker(cooldown=timedelta(minutes=1), failure_rate=Fraction(1, 4)).settings
    assert (settings["cooldown"], settings["failure_rate"]) == (60, 0.25)


def test_settings_never_change():
    errors = [OSError]
    breaker = Breaker(errors=errors, cooldown=30)
    errors.append(KeyError)
    breaker.settings["cooldown"] = 1
    assert (breaker.settings["errors"], breaker.settings["cooldown"]) == ((OSError,), 30)
    with pytest.raises(AttributeError):
        breaker.name = "other"


@pytest.mark.parametrize("build", [Breaker, lambda: Group("g"), lambda: Pool("p", ["a"])])
def test_a_copy_of_a_client_keeps_its_breaker(build):
    breaker = build()
    assert copy.deepcopy({"breaker": breaker})["breaker"] is copy.copy(breaker) is breaker


def test_a_state_is_a_string():
    assert f"{Breaker().state}" == State.CLOSED == "closed"


def test_trip_refuses_a_bad_duration():
    with pytest.raises(ValueError, match="seconds must be"):
        Breaker().trip(-1)


@pytest.mark.parametrize("time", ["noon", None, float("nan"), float("inf")])
def test_a_clock_must_give_a_number(time):
    with pytest.raises((TypeError, ValueError), match="clock must return"):
        Breaker(clock=lambda: time).call(int)


def test_a_clock_that_fails_after_the_call_costs_neither_the_result_nor_a_slot(unraisable):
    clock = mock.MagicMock(return_value=0)
    breaker = Breaker(max_concurrent=1, clock=clock)
    clock.side_effect = [0, OSError, 1, 2]
    assert breaker.call(int, "1") == breaker.call(int, "1") == 1
    assert unraisable == [OSError]
