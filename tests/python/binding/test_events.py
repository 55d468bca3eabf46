import asyncio
import gc
import logging
import weakref

import pytest

from tripcoil import Breaker, CallEvent, CircuitOpenError, State, StateEvent


def test_each_transition_is_one_event_and_one_log_line(make, clock, caplog):
    caplog.set_level(logging.INFO, "tripcoil")
    breaker = make("a\nb %s", failure_threshold=1)
    events = []
    breaker.on("state", events.append)
    breaker.acquire().fail()
    clock.advance(30)
    breaker.call(int)
    assert events == [
        StateEvent(breaker, State.CLOSED, State.OPEN, "failure_threshold"),
        StateEvent(breaker, State.OPEN, State.HALF_OPEN, "cooldown"),
        StateEvent(breaker, State.HALF_OPEN, State.CLOSED, "recovered"),
    ]
    assert [record.levelname for record in caplog.records] == ["WARNING", "INFO", "INFO"]
    assert caplog.messages[0] == r'breaker "a\nb %s": closed -> open (failure_threshold)'


def test_call_events_carry_the_error(make):
    breaker = make(failure_threshold=1, errors=OSError)
    heard = []
    for name in ("success", "failure", "rejected"):
        breaker.on(name, lambda event, name=name: heard.append((name, event)))
    answer, outage = KeyError(), OSError()
    breaker.acquire().ignore()
    for error in (None, answer, outage):
        breaker.acquire().record(error)
    with pytest.raises(CircuitOpenError) as raised:
        breaker.acquire()
    assert heard == [
        ("success", CallEvent(breaker, None)),
        ("success", CallEvent(breaker, answer)),
        ("failure", CallEvent(breaker, outage)),
        ("rejected", CallEvent(breaker, raised.value)),
    ]


def test_unsubscribing_removes_one_subscription_even_during_an_event(make):
    breaker = make()
    heard = []
    breaker.on("success", lambda event: unsubscribe())
    unsubscribe = breaker.on("success", heard.append)
    breaker.on("success", heard.append)
    breaker.call(int)
    heard.clear()
    breaker.call(int)
    assert len(heard) == 1


@pytest.mark.parametrize(
    ("event", "listener", "message"),
    [
        ("opened", print, "'state', 'success'"),
        ("state", 5, "callable"),
        ("state", asyncio.sleep, "async"),
    ],
)
def test_a_bad_subscription_is_refused(make, event, listener, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make().on(event, listener)


def test_a_listener_that_raises_stops_nothing(make, unraisable):
    breaker = make(failure_threshold=1)
    heard = []
    for event in ("failure", "state", "rejected"):
        breaker.on(event, lambda event: {}["key"])
        breaker.on(event, heard.append)
    for error in (ZeroDivisionError, CircuitOpenError):
        with pytest.raises(error):
            breaker.call(divmod, 1, 0)
    assert (len(heard), unraisable) == (3, [KeyError] * 3)


def test_a_log_handler_that_raises_stops_nothing(make, unraisable, monkeypatch):
    monkeypatch.setattr(logging.getLogger("tripcoil"), "handle", lambda record: 1 / 0)
    breaker = make()
    heard = []
    breaker.on("state", heard.append)
    breaker.trip()
    assert (len(heard), unraisable) == (1, [ZeroDivisionError])


def test_a_listener_may_read_reset_and_call_the_breaker(make, counts):
    breaker = make(failure_threshold=1)
    seen = []

    def listener(event):
        seen.append(breaker.stats().state)
        if event.new == "open":
            breaker.reset()
            breaker.call(int)

    breaker.on("state", listener)
    with breaker as call:
        breaker.on("failure", lambda event: call.succeed())
        call.fail()
    assert (seen, counts(breaker)) == (["open", "closed"], (1, 1, 0))


@pytest.mark.parametrize("dropped_by", ["failure", "state", "filter", "call"])
@pytest.mark.parametrize("through", ["decorator", "call", "block"])
def test_user_code_may_drop_the_last_reference_to_the_breaker(dropped_by, through):
    held = {}

    def drop(where):
        if where == dropped_by:
            held.clear()
            gc.collect()
        return True

    def body():
        drop("call")
        raise OSError

    held["breaker"] = Breaker(failure_threshold=1, errors=lambda error: drop("filter"))
    held["guarded"] = held["breaker"](body)
    for event in ("failure", "state"):
        held["breaker"].on(event, lambda _, event=event: drop(event))
    reference = weakref.ref(held["breaker"])
    with pytest.raises(OSError):
        if through == "decorator":
            held["guarded"]()
        elif through == "call":
            held["breaker"].call(body)
        else:
            with held["breaker"]:
                body()
    gc.collect()
    assert reference() is None
