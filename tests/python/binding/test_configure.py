"""Changing a breaker's settings from code."""

import pickle

import pytest

import tripcoil
from tripcoil import Breaker, BulkheadFullError, CircuitOpenError


def test_a_change_reaches_functions_that_are_already_decorated():
    breaker = Breaker("api", failure_threshold=5)
    parse = breaker(int)
    for _ in range(2):
        with pytest.raises(ValueError, match="invalid literal"):
            parse("x")
        breaker.configure(failure_threshold=2)
    with pytest.raises(CircuitOpenError):
        parse("1")
    breaker.configure(shadow=True)
    assert (parse("1"), breaker.state) == (1, "open")


def test_the_bulkhead_can_be_turned_on_and_off_around_running_calls():
    breaker = Breaker("api", adaptive=False)
    with breaker:
        breaker.configure(max_concurrent=1)
        with breaker:
            with pytest.raises(BulkheadFullError):
                breaker.acquire()
            breaker.configure(max_concurrent=None)
    breaker.configure(max_concurrent=1)
    assert (breaker.stats().in_flight, breaker.stats().successes) == (0, 2)


@pytest.mark.parametrize(
    ("wrong", "kind"),
    [({"coldown": 1}, TypeError), ({"store": None}, TypeError), ({"slow_rate": 1}, ValueError)],
)
def test_a_mistake_changes_nothing(wrong, kind):
    breaker = Breaker("api")
    with pytest.raises(kind, match=next(iter(wrong))):
        breaker.configure(probes=2, **wrong)
    assert breaker.settings == Breaker("api").settings


def test_a_named_breaker_is_found_by_its_old_settings_and_its_new_ones():
    breaker = tripcoil.breaker("configured", cooldown=5)
    breaker.configure(cooldown=6)
    assert tripcoil.breaker("configured", cooldown=5) is tripcoil.breaker("configured", cooldown=6)


def test_a_pickle_has_the_changes_but_not_the_overrides(tmp_path):
    breaker = Breaker("api", store=tmp_path / "store")
    breaker.configure(probes=2)
    breaker._store._override("api", {"cooldown": 5}, ())
    copy = pickle.loads(pickle.dumps(breaker))
    breaker._store._override("api", {}, None)
    assert (copy.settings["probes"], copy.settings["cooldown"]) == (2, 30)


def test_a_pickled_breaker_takes_changes_as_the_original_does():
    for original in Breaker("api"), Breaker("api", cooldown=5):
        copy = pickle.loads(pickle.dumps(original))
        for each in original, copy:
            each.configure(failure_threshold=3)
        assert copy.settings == original.settings


def test_an_override_that_does_not_fit_is_logged_at_once(caplog):
    breaker = Breaker("api", probes=2)
    breaker._fleet_override({"probe_tolerance": 5, "max_concurrent": 9})
    assert "probe_tolerance=5" in caplog.text
    assert (breaker.settings["max_concurrent"], breaker.stats().ignored_overrides) == (9, 1)
